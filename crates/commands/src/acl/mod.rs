//! Users, passwords and permissions.
//!
//! Users live in the slot map as the text of their rules. The [`Acl`] compiles them, and each
//! connection keeps its own in its [`Rights`], which it compares with the latest once per batch.

mod command_rules;
mod denial;
mod edit;
mod log;
mod redact;
mod registry;
mod rename;
mod reports;
mod rights;
mod selector;
#[cfg(test)]
mod tests;
mod user;

pub(crate) use denial::Context;
pub use edit::{PendingEdits, UserEditor};
pub use redact::redacted;
pub use registry::{Acl, AclOptions, is_open};
pub use rename::Renames;
pub(crate) use rights::Rights;
pub(crate) use user::DEFAULT_USER;

use crate::command::{Command, Flags, NodeHandler};

const fn plain(name: &'static str, arity: i32, handler: NodeHandler) -> Command {
    Command::node(name, arity, handler).flags(&[Flags::NOSCRIPT, Flags::LOADING, Flags::STALE])
}

const fn admin(name: &'static str, arity: i32, handler: NodeHandler) -> Command {
    plain(name, arity, handler).flags(&[Flags::ADMIN])
}

/// Unlike Redis's, none has the tip to send it to every node.
pub(crate) const COMMANDS: &[Command] = &[Command::container(
    "acl",
    &[
        plain("acl|cat", -2, reports::categories)
            .docs("[category]", "Lists the categories, or the commands in one."),
        admin("acl|deluser", -3, edit::delete_users)
            .docs("user ...", "Deletes users from the cluster, and closes their connections."),
        admin("acl|dryrun", -4, reports::dry_run)
            .docs("user command [argument ...]", "Says whether a user may run a command."),
        plain("acl|genpass", -2, reports::generate_password)
            .docs("[bits]", "Returns a random password, of 256 bits by default."),
        admin("acl|getuser", 3, reports::get_user).docs("user", "Describes a user."),
        admin("acl|list", 2, reports::list).docs("", "Lists every user with its rules."),
        admin("acl|load", 2, reports::load).docs("", "Fails, since users are not kept in a file."),
        admin("acl|log", -2, log::log)
            .docs("[count | RESET]", "Lists or clears this node's latest refusals."),
        admin("acl|save", 2, reports::save)
            .docs("", "Does nothing: every change is already stored."),
        admin("acl|setuser", -3, edit::set_user)
            .docs("user [rule ...]", "Creates or changes a user of the whole cluster."),
        admin("acl|users", 2, reports::users).docs("", "Lists the names of the users."),
        plain("acl|whoami", 2, reports::who_am_i).docs("", "Returns this connection's user."),
        Command::help("acl|help"),
    ],
)
.docs("", "Manages users and their permissions.")];
