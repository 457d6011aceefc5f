use std::sync::Arc;

use mortise_slot_map::{Users, UsersChange};

use super::edit::edited;
use super::selector::Use;
use super::user::User;
use super::*;
use crate::command::Access;
use crate::testing::TestClient;
use crate::{Server, table};

const NO_KEY: &str = "-NOPERM No permissions to access a key";

/// A node whose users the test commits itself, and a connection as its default user.
struct Site {
    admin: TestClient,
    users: Users,
}

impl Site {
    fn new() -> Self {
        Self::with(AclOptions::default())
    }

    fn with(options: AclOptions) -> Self {
        let mut admin = TestClient::new();
        let server: &mut Server = Arc::get_mut(&mut admin.server).unwrap();
        server.acl = Acl::new(options).into();
        server.acl.configure(None, 128);
        Self { admin, users: Users::default() }
    }

    fn commit(&mut self, edits: mortise_slot_map::UserEdits) {
        let seen_revision = self.users.revision();
        self.users.apply(&UsersChange { stamp: seen_revision + 1, seen_revision, edits }).unwrap();
        self.admin.server.adopt_users(&self.users);
    }

    /// A selector has commas for spaces.
    fn try_set(&mut self, name: &str, rules: &str) -> Result<(), String> {
        let rules = rules.split(' ').map(|rule| rule.replace(',', " ").into()).collect();
        let edits = edited(&self.admin.server.acl, &self.users, name.as_bytes(), &rules);
        edits
            .map(|edits| self.commit(edits))
            .map_err(|error| error.message().escape_ascii().to_string())
    }

    fn set(&mut self, name: &str, rules: &str) {
        self.try_set(name, rules).unwrap();
    }

    /// A connection as a new user called `u`.
    fn sign_in(&mut self, rules: &str) -> TestClient {
        self.set("u", &format!("reset on >pw {rules}"));
        let mut client = self.admin.another();
        client.check("AUTH u pw => +OK");
        client
    }
}

#[test]
fn a_change_of_user_applies_from_the_next_request_of_a_pipeline() {
    let mut site = Site::new();
    site.set("u", "on >pw +get ~a");
    let replies = site.admin.send("SET b 1\nAUTH u pw\nGET a\nGET b\nGET a\nRESET\nGET b");
    assert_eq!(replies, format!("+OK +OK $-1 {NO_KEY} $-1 +RESET $1 1"));
    site.admin.server.acl.configure(Some("secret"), 128);
    let no_auth = "-NOAUTH Authentication required.";
    assert_eq!(site.admin.send("GET b\nRESET\nGET b"), format!("$1 1 +RESET {no_auth}"));
    let long = format!("*3\r\n$3\r\nSET\r\n$1\r\nb\r\n$20000\r\n{}\r", "x".repeat(20_000));
    assert_eq!(
        site.admin.send(&format!("GET b\nAUTH secret\n{long}")),
        format!("{no_auth} +OK +OK")
    );
}

#[test]
fn only_a_restricted_user_has_its_requests_checked() {
    let mut site = Site::new();
    site.admin.send("PING");
    assert!(!site.admin.session.rights.is_checked);
    assert!(!site.sign_in("~* &* +@all").session.rights.is_checked);
    for rules in ["~* +@all", "%R~* &* +@all", "~* &* +@all -keys"] {
        assert!(site.sign_in(rules).session.rights.is_checked, "{rules}");
    }
}

#[test]
fn a_request_must_fit_one_selector_whole() {
    let mut user = Site::new().sign_in("+@all %R~{t}r* %W~{t}w* ~{t}a* (+mget,~{t}x)");
    for allowed in
        ["GET {t}r", "SET {t}w 1", "STRLEN {t}w", "COPY {t}r {t}w", "MGET {t}x", "SET {t}a 1 GET"]
    {
        assert!(!user.send(allowed).starts_with('-'), "{allowed}");
    }
    for denied in [
        "SET {t}r 1",
        "GET {t}w",
        "SET {t}w 1 GET",
        "INCR {t}w",
        "MGET {t}x {t}r",
        "SORT {t}a STORE {t}a STORE {t}r",
        "GEORADIUS {t}a 0 0 1 m STORE {t}a STOREDIST {t}r",
        "XREAD COUNT 1 STREAMS {t}a {t}w 0 0",
        "EVAL return 1 {t}r",
        "WATCH other",
        "LOCK.ACQUIRE {t}r me 1000",
        "LOCK.INFO {t}w",
        "LOCK.FENCE {t}r 1",
        "CACHE.GET {t}r 100",
        "BF.ADD {t}r item",
    ] {
        assert_eq!(user.send(denied), NO_KEY, "{denied}");
    }
}

#[test]
fn every_key_of_a_write_needs_some_permission() {
    for command in table::all_with_subcommands() {
        let uses: Use = command.keys.iter().map(|spec| spec.access.into()).collect();
        assert!(command.keys.iter().all(|spec| spec.access != Access::empty()), "{}", command.name);
        let writes_keys = command.flags.contains(Flags::WRITE) && !command.keys.is_empty();
        // As in Redis, a group's reader needs only to read.
        assert!(
            !writes_keys || command.name == "xreadgroup" || uses.contains(Use::WRITE),
            "{}",
            command.name
        );
    }
}

#[test]
fn sort_follows_patterns_only_for_a_user_who_may_read_every_key() {
    let mut site = Site::new();
    site.sign_in("+@all ~{t}list").check(
        "SORT {t}list BY constant GET # LIMIT 0 1 => *0
         SORT {t}list BY {t}* => -ERR BY option of SORT denied due to insufficient ACL permissions.
         SORT_RO {t}list GET {t}* => -ERR GET option of SORT denied due to insufficient ACL permissions.",
    );
    site.sign_in("+@all %R~*").check("SORT {t}list BY {t}* GET {t}* => *0");
}

#[test]
fn a_transaction_is_checked_when_queued_and_again_when_it_runs() {
    let mut site = Site::new();
    let mut user = site.sign_in("+@all ~{t}*");
    let aborted = "-EXECABORT Transaction discarded because of previous errors.";
    assert_eq!(user.send("MULTI\nGET b\nEXEC"), format!("+OK {NO_KEY} {aborted}"));
    user.send("MULTI\nSET {t}a 1\nINCR {t}b");
    site.set("u", "-set");
    let replies = user.send("EXEC");
    assert!(
        replies.starts_with("*2 -NOPERM ACLs rules changed") && replies.ends_with(":1"),
        "{replies}"
    );
    // A write must not outlive the fence that guards it.
    user.send("MULTI\nLOCK.FENCE {t}f 1\nINCR {t}b");
    site.set("u", "-lock.fence");
    assert!(user.send("EXEC").starts_with("-NOPERM"));
    user.check("EXISTS {t}a => :0\nGET {t}b => $1 1");
}

#[test]
fn scripts_and_functions_run_as_their_caller() {
    let mut site = Site::new();
    site.admin.send(
        r##"FUNCTION LOAD "#!lua name=l\nredis.register_function('f', function() return redis.pcall('get', 'b') end)""##,
    );
    site.sign_in("+@all -del ~a &news").check(
        r#"EVAL "return redis.pcall('get', 'b')" 0 => -ERR ACL failure in script: No permissions to access a key
           FCALL f 0 => -ERR ACL failure in script: No permissions to access a key
           EVAL "return redis.pcall('publish', 'x', 1)" 0 => -ERR ACL failure in script: No permissions to access a channel
           EVAL "return redis.pcall('del', 'a')" 0 => -ERR ACL failure in script: User u has no permissions to run the 'del' command
           EVAL "return {redis.acl_check_cmd('get', 'a'), redis.acl_check_cmd('get', 'b')}" 0 => *2 :1 $-1"#,
    );
    let log = site.admin.send("ACL LOG 1");
    assert!(
        log.contains("$7 command $7 context $3 lua $6 object $3 del") && log.contains("cmd=eval"),
        "{log}"
    );
}

#[test]
fn a_blocked_request_is_checked_again() {
    let mut site = Site::new();
    let mut user = site.sign_in("+@all ~*");
    user.check("BLPOP list 0 =>");
    site.set("u", "-del");
    assert_eq!(user.receive(), "");
    site.set("u", "resetkeys");
    site.admin.check("RPUSH list x => :1\nLLEN list => :1");
    assert_eq!(user.receive(), NO_KEY);
}

#[test]
fn signing_in_costs_no_listener() {
    let mut site = Site::new();
    let mut user = site.sign_in("+get ~*");
    site.set("u", "+set");
    user.check("GET k => $-1");
    assert!(user.session.listener_if_any().is_none());
}

#[test]
fn a_listener_is_closed_when_it_loses_the_right_to_listen() {
    for request in ["SUBSCRIBE news", "PSUBSCRIBE n*", "SSUBSCRIBE news", "MONITOR"] {
        let mut site = Site::new();
        let mut user = site.sign_in("+@all &*");
        user.send(request);
        site.set("u", "resetchannels &n*");
        user.receive();
        assert!(!user.session.client.is_disconnected(), "{request}");
        site.set("u", "resetchannels &other -monitor");
        site.admin.send("PUBLISH news 1\nSPUBLISH news 1");
        assert_eq!(user.receive(), "", "{request}");
        assert!(user.session.client.is_disconnected(), "{request}");
    }
}

#[test]
fn a_listener_takes_to_another_user_only_what_that_may_hear() {
    for request in ["SUBSCRIBE news", "PSUBSCRIBE n*", "SSUBSCRIBE news", "MONITOR"] {
        let mut site = Site::new();
        site.set("equal", "on >pw +@all &n*");
        site.set("lesser", "on >pw +@all -monitor");
        let mut user = site.sign_in("+@all &*");
        user.send(&format!("HELLO 3\n{request}\nAUTH equal pw"));
        assert!(!user.session.client.is_disconnected(), "{request}");
        user.send("AUTH lesser pw");
        assert!(user.session.client.is_disconnected(), "{request}");
    }
}

#[test]
fn a_connection_does_not_pass_to_a_new_user_of_the_same_name() {
    let mut site = Site::new();
    let mut user = site.sign_in("+ping");
    site.commit([("u".into(), None)].into());
    site.set("u", "on >other +@all ~*");
    assert_eq!(user.send("GET a"), "");
    assert!(user.session.client.is_disconnected());
}

#[test]
fn a_broadcast_names_only_readable_keys() {
    let mut site = Site::new();
    let mut user = site.sign_in("+@all ~{t}a*");
    user.send("HELLO 3\nCLIENT TRACKING ON BCAST");
    site.admin.send("MSET {t}a 1 {t}secret 1\nSET secret 1");
    assert_eq!(user.receive(), ">2 $10 invalidate *1 $4 {t}a");
    site.set("u", "resetkeys");
    assert_eq!(user.receive(), ">2 $10 invalidate _");
}

#[test]
fn requirepass_counts_until_the_cluster_has_passwords_and_again_afterwards() {
    let mut site = Site::new();
    site.admin.server.acl.configure(Some("local"), 128);
    let accepted = |site: &Site| {
        ["local", "shared", "other"]
            .map(|it| site.admin.another().send(&format!("AUTH default {it}")) == "+OK")
    };
    for (rules, expected) in [
        ("-keys", [true, false, false]),
        (">shared", [true, true, false]),
        ("<local", [false, true, false]),
        ("nopass", [true, false, false]),
        ("resetpass >shared", [false, true, false]),
        ("off", [false; 3]),
    ] {
        site.set("default", rules);
        assert_eq!(accepted(&site), expected, "{rules}");
    }
    let rescue = Site::with(AclOptions { is_rescue: true, ..Default::default() });
    rescue.admin.server.acl.configure(Some("local"), 128);
    rescue.admin.server.adopt_users(&site.users);
    assert_eq!(accepted(&rescue), [true, false, false]);
}

#[test]
fn an_exposed_node_lets_nobody_in_without_a_password() {
    let mut exposed = Site::with(AclOptions { is_exposed: true, ..Default::default() });
    assert!(exposed.try_set("u", "on nopass").unwrap_err().contains("needs a password"));
    let mut on_loopback = Site::new();
    on_loopback.set("u", "on nopass");
    exposed.admin.server.adopt_users(&on_loopback.users);
    assert!(exposed.admin.send("AUTH u any").starts_with("-WRONGPASS"));
}

#[test]
fn an_error_repeats_no_password() {
    for rule in ["<hunter2", "#hunter2", "!hunter2", "(+get,>hunter2)"] {
        let error = Site::new().try_set("u", rule).unwrap_err();
        assert!(error.contains("(redacted)") && !error.contains("hunter2"), "{error}");
    }
}

#[test]
fn stored_rules_make_the_same_user_again() {
    let words = "on off nopass >a >b <a reset ~a ~b) %R~a %W~( %RW~* ~* resetkeys &a &* resetchannels +@all \
                 -@all +@read -@slow +get -get +config -config|set +config|get +select|0 -select -debug \
                 (~a),+get) (%R~b,&c,+select|1) () clearselectors";
    let (words, mut rng): (Vec<_>, _) = (words.split(' ').collect(), fastrand::Rng::with_seed(1));
    let calls = [
        "GET a",
        "SET b) 1",
        "CONFIG GET x",
        "CONFIG SET x y",
        "SELECT 0",
        "SELECT 1",
        "PUBLISH a 1",
    ];
    for _ in 0..300 {
        let mut user = User::default();
        for _ in 0..rng.usize(..16) {
            let rule = rng.choice(&words).unwrap().replace(',', " ");
            _ = user.apply(rule.as_bytes(), command_rules::Source::Client);
        }
        let again = User::from_stored(&user.rules()).unwrap();
        assert_eq!(again.rules(), user.rules());
        for call in calls {
            let request = mortise_resp::OwnedRequest::of(&call.split(' ').collect::<Vec<_>>());
            let check =
                |user: &User| user.check(table::resolve(request.args()).unwrap(), request.args());
            assert_eq!(check(&again), check(&user), "{call}");
        }
    }
}

#[test]
fn rules_of_a_later_release_never_grant_more() {
    let mut site = Site::new();
    let rules = |last: &str| Some(["on", "nopass", "+@all", last].map(Vec::from).into());
    site.commit([("a".into(), rules("-future")), ("b".into(), rules("-@future"))].into());
    site.set("a", "-get");
    assert!(site.admin.send("ACL LIST").contains("+@all -future -get"));
    assert!(site.admin.send("AUTH b any").starts_with("-WRONGPASS"));
}

#[test]
fn a_renamed_command_is_logged_under_its_own_name() {
    let renames = Renames::parse(r#"KEYS "", set Put, blpop take, DEBUG """#).unwrap();
    let mut site = Site::with(AclOptions { renames, ..Default::default() });
    site.admin.check(
        r#"KEYS * => -ERR unknown command 'KEYS', with args beginning with: '*'
           '""' => -ERR unknown command '""', with args beginning with:
           EVAL "return redis.pcall('set', 'a', 1)" 0 => -ERR Unknown command called from script"#,
    );
    assert!(site.admin.send("MULTI\nSET a 1\nEXEC").contains("EXECABORT"));
    site.admin.check_effects(
        r#"PUT a 1 => set a 1
           EVAL "redis.call('put', 'a', 2)" 0 => set a 2"#,
    );
    let replies = site.admin.send("GET a\nMULTI\nput a 3\nEXEC\nGET a\nTAKE list 0");
    assert_eq!(replies, "$1 2 +OK +QUEUED *1 +OK $1 3");
    site.set("default", "-set");
    site.admin.another().send("RPUSH list x");
    assert_eq!(site.admin.receive(), "*2 $4 list $1 x");
    site.admin.check("PUT a 4 => -NOPERM User default has no permissions to run the 'set' command");
    site.admin.replay(&["SET a 5"]);
    site.admin.check("GET a => $1 5");
    for bad in ["keys", "nothing x", "keys get", "keys x, get x", "keys x, keys y"] {
        assert!(Renames::parse(bad).is_err(), "{bad}");
    }
}
