//! The users that this node enforces: the cluster's, with the node's own settings laid over them.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Release};

use mortise_slot_map::{Account, Rules, UserName, Users};
use parking_lot::{Mutex, RwLock};

use super::log::Log;
use super::rename::Renames;
use super::selector::{Selector, Use};
use super::user::{DEFAULT_USER, PasswordHash, User, hash};
use crate::Server;

/// What a node is told at start.
#[derive(Default)]
pub struct AclOptions {
    /// It listens beyond loopback, so no user gets in without a password.
    pub is_exposed: bool,
    /// Its default user ignores the cluster's rules.
    pub is_rescue: bool,
    pub renames: Renames,
}

/// A user as connections hold it. A change makes a new one.
pub struct Identity {
    pub name: UserName,
    pub account: Account,
    pub user: User,
    pub is_restricted: bool,
}

impl Identity {
    fn new(name: &[u8], account: Account) -> Self {
        // Rules of a later release may restrict it in ways that this one cannot enforce.
        let user = User::from_stored(&account.rules).unwrap_or_default();
        let is_restricted = !user.all_selectors().any(Selector::allows_all);
        Self { name: name.into(), account, user, is_restricted }
    }

    /// Whether it may be told that this key or lock exists.
    pub fn may_read(&self, key: &[u8]) -> bool {
        self.user.all_selectors().any(|selector| selector.allows_key(key, Use::READ))
    }

    /// Whether it is what became of `earlier`, and not another user of that name.
    pub fn continues(&self, earlier: &Self) -> bool {
        let (own, earlier) = (&self.account, &earlier.account);
        own.created_by == earlier.created_by || own.rules == earlier.rules
    }
}

#[derive(Default)]
struct State {
    shared: Users,
    /// `requirepass`.
    node_password: Option<PasswordHash>,
    identities: BTreeMap<UserName, Arc<Identity>>,
}

pub struct Acl {
    pub(crate) options: AclOptions,
    /// Rises with each change, so that a connection can tell at a glance that it is up to date.
    version: AtomicU64,
    state: RwLock<State>,
    pub(super) log: Mutex<Log>,
}

impl Default for Acl {
    fn default() -> Self {
        Self::new(AclOptions::default())
    }
}

pub(super) fn shared_default(users: &Users) -> User {
    let stored = |account: &Account| User::from_stored(&account.rules).unwrap_or_default();
    users.accounts().get(DEFAULT_USER).map_or_else(User::unrestricted, stored)
}

/// Whether a node with these users and no `requirepass` serves anyone.
pub fn is_open(users: &Users) -> bool {
    shared_default(users).is_open()
}

impl Acl {
    pub fn new(options: AclOptions) -> Self {
        let acl =
            Self { options, version: 0.into(), state: RwLock::default(), log: Mutex::default() };
        acl.change(|_| {});
        acl
    }

    pub fn configure(&self, password: Option<&str>, log_len: usize) {
        self.log.lock().max_len = log_len;
        self.change(|state| state.node_password = password.map(|text| hash(text.as_bytes())));
    }

    /// Whether `requirepass` counts: the cluster has given the default user no passwords.
    pub fn heeds_node_password(&self) -> bool {
        self.options.is_rescue || shared_default(&self.state.read().shared).passwords.is_none()
    }

    pub(super) fn node_password(&self) -> Option<PasswordHash> {
        self.state.read().node_password
    }

    /// Returns the names of the users that have changed or gone.
    fn change(&self, edit: impl FnOnce(&mut State)) -> Vec<UserName> {
        let state = &mut *self.state.write();
        edit(state);
        let default = Account { created_by: 0, rules: self.default_rules(state) };
        let named = state.shared.accounts().iter().filter(|(name, _)| *name != DEFAULT_USER);
        let mut former = std::mem::take(&mut state.identities);
        for (name, account) in named.chain([(&DEFAULT_USER.into(), &default)]) {
            let is_same = former.get(name).is_some_and(|known| known.account == *account);
            let kept = if is_same { former.remove(name) } else { None };
            let identity = kept.unwrap_or_else(|| Identity::new(name, account.clone()).into());
            state.identities.insert(name.clone(), identity);
        }
        self.version.fetch_add(1, Release);
        former.into_keys().collect()
    }

    fn default_rules(&self, state: &State) -> Rules {
        let mut user = if self.options.is_rescue {
            User::unrestricted()
        } else {
            shared_default(&state.shared)
        };
        user.passwords = user.passwords.or(state.node_password.map(|hash| vec![hash]));
        user.rules()
    }

    /// Never 0.
    #[inline]
    pub(super) fn version(&self) -> u64 {
        self.version.load(Acquire)
    }

    pub(crate) fn find(&self, name: &[u8]) -> Option<Arc<Identity>> {
        self.state.read().identities.get(name).cloned()
    }

    /// In order of name.
    pub(super) fn all(&self) -> Vec<Arc<Identity>> {
        self.state.read().identities.values().cloned().collect()
    }

    /// The user of a connection that has not signed in, if there is one.
    pub(super) fn anonymous(&self) -> Option<Arc<Identity>> {
        self.find(DEFAULT_USER).filter(|default| default.user.is_open() && !self.options.is_exposed)
    }

    pub(super) fn verify(&self, name: &[u8], password: &[u8]) -> Option<Arc<Identity>> {
        let given = hash(password);
        let admits =
            |user: &User| user.accepts(&given) && !(user.is_open() && self.options.is_exposed);
        self.find(name).filter(|identity| admits(&identity.user))
    }
}

impl Server {
    /// Enforces `users` from now on. Calls must come in the order of the maps.
    pub fn adopt_users(&self, users: &Users) {
        if self.acl.state.read().shared == *users {
            return;
        }
        let changed = self.acl.change(|state| state.shared.clone_from(users));
        for client in self.clients.list() {
            if changed.binary_search(&client.user_name()).is_ok() {
                client.review_rights(self);
            }
        }
    }
}
