use crate::command::Access;
use crate::testing::TestClient;
use crate::{string, table};

#[test]
fn an_entry_has_ten_elements_in_the_protocol_s_own_types() {
    TestClient::new().check(
        "COMMAND INFO nope get|x => *2 $-1 $-1
         COMMAND INFO Client|ID => *1 *10 $9 client|id :2 *3 +noscript +loading +stale :0 :0 :0 *2 +@slow +@connection *0 *0 *0",
    );
    let mut client = TestClient::new();
    client.send("HELLO 3");
    assert_eq!(
        client.send("COMMAND INFO mset"),
        "*1 *10 $4 mset :-3 ~2 +write +denyoom :1 :-1 :2 ~3 +@write +@string +@slow \
         ~2 $26 request_policy:multi_shard $29 response_policy:all_succeeded \
         ~1 %3 $5 flags ~2 +OW +update $12 begin_search %2 $4 type $5 index $4 spec %1 $5 index :1 \
         $9 find_keys %2 $4 type $5 range $4 spec %3 $7 lastkey :-1 $7 keystep :2 $5 limit :0 ~0"
    );
}

#[test]
fn keys_are_picked_out_of_a_call() {
    TestClient::new().check(
        "COMMAND GETKEYS mset a 1 b 2 => *2 $1 a $1 b
         COMMAND GETKEYS object encoding a => *1 $1 a
         COMMAND GETKEYSANDFLAGS rename a b => *2 *2 $1 a *3 +RW +access +delete *2 $1 b *2 +OW +update
         COMMAND GETKEYSANDFLAGS set a get => *1 *2 $1 a *2 +OW +update
         COMMAND GETKEYSANDFLAGS set a 1 get => *1 *2 $1 a *3 +RW +access +update
         COMMAND GETKEYS object nope a => -ERR Invalid command specified
         COMMAND GETKEYS ping => -ERR The command has no key arguments
         COMMAND GETKEYS get => -ERR Invalid number of arguments specified for command",
    );
}

#[test]
fn the_list_is_filtered() {
    TestClient::new().check(
        "COMMAND LIST FILTERBY PATTERN CONFIG?[gs]* => *2 $10 config|get $10 config|set
         COMMAND LIST FILTERBY MODULE any => *0
         COMMAND LIST FILTERBY ACLCAT nope => *0
         COMMAND LIST FILTERBY PATTERN => -ERR syntax error",
    );
    let strings = TestClient::new().send("COMMAND LIST FILTERBY ACLCAT String");
    let count = format!("*{} ", string::COMMANDS.len());
    assert!(strings.starts_with(&count) && strings.contains(" getex "), "{strings}");
}

#[test]
fn docs_and_help_come_from_the_usage_line() {
    let mut client = TestClient::new();
    assert_eq!(
        client.send("COMMAND DOCS nope copy").split_once("$5 group ").unwrap().1,
        "$7 generic $9 arguments *4 \
         *6 $4 name $10 source-key $4 type $3 key $14 key_spec_index :0 \
         *6 $4 name $10 target-key $4 type $3 key $14 key_spec_index :1 \
         *8 $4 name $8 database $4 type $6 string $5 token $2 DB $5 flags *1 +optional \
         *8 $4 name $7 replace $4 type $10 pure-token $5 token $7 REPLACE $5 flags *1 +optional"
    );
    let help = client.send("OBJECT HELP");
    let lines = 1 + 2 * table::find(b"object").unwrap().subcommands.len();
    assert!(
        help.starts_with(&format!("*{lines} +OBJECT <subcommand>"))
            && help.contains("+FREQ key +    ")
    );
}

#[test]
fn every_declaration_is_complete() {
    for command in table::all_with_subcommands() {
        let name = command.name;
        assert!(command.summary.ends_with('.'), "{name} needs a summary");
        assert!(command.keys.iter().all(|spec| !spec.access.is_empty()), "{name} needs its access");
        let docs = TestClient::new().send(&format!("COMMAND DOCS {name}"));
        if command.subcommands.is_empty() {
            let has_keys = command.keys.iter().any(|spec| !spec.access.contains(Access::NOT_KEY));
            assert_eq!(docs.contains("key_spec_index"), has_keys, "{name}");
        }
    }
}
