//! What it takes to be let in by a node.

use std::fmt;

use crate::Tls;

/// How to connect. The default sends no credentials, and uses no TLS.
#[derive(Clone, Debug, Default)]
pub struct Options {
    pub credentials: Option<Credentials>,
    pub tls: Option<Tls>,
}

#[derive(Clone, PartialEq, Eq)]
pub struct Credentials {
    /// `None` is the default user.
    pub user: Option<String>,
    pub password: String,
}

impl Credentials {
    /// The `AUTH` request.
    pub fn request(&self) -> Vec<&str> {
        ["AUTH"].into_iter().chain(self.user.as_deref()).chain([&*self.password]).collect()
    }
}

impl fmt::Debug for Credentials {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Credentials").field("user", &self.user).finish_non_exhaustive()
    }
}
