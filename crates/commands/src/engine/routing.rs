//! Whether a request for a slot runs here, waits, or is turned away.

use mortise_resp::Args;
use mortise_slot_map::{Route, Routes};

use super::first_key;
use crate::server::READ_ONLY;
use crate::{Client, Duty, Error, Role, Server, Session, table};

pub enum Routing {
    /// A read on a replica, which removes no expired key.
    Read,
    /// The slot is about to have a master. Several clients show errors to the application rather than
    /// retry, so the request waits a while.
    Hold,
    Refuse(Error),
}

pub const CLUSTER_DOWN: Error = Error::fixed("CLUSTERDOWN The cluster is down");

/// The error for a slot of another shard, for a request that does not wait.
pub fn redirection(slot: u16, routes: &Routes, client: &Client) -> Error {
    redirect("MOVED", slot, routes.route(slot), routes, client)
}

/// The redirect for a request that a loading node would not serve anyway. Some clients show
/// `LOADING` to the application.
pub fn redirect_while_loading(args: Args, server: &Server, session: &Session) -> Option<Error> {
    let command = table::resolve(args).ok()?;
    let key = first_key(command, args, &server.keyspace).ok()??;
    let (slot, routes) = (server.keyspace.slot_of(key), server.routes.load());
    let may_serve =
        session.readonly && routes.is_in_my_shard(slot) || server.keyspace.is_one_slot();
    let is_moved = matches!(routes.route(slot), Route::Moved(_)) && !may_serve;
    is_moved.then(|| redirection(slot, &routes, &session.client))
}

/// A `MOVED` or an `ASK` along `route`, if it leads anywhere.
pub fn redirect(kind: &str, slot: u16, route: &Route, routes: &Routes, client: &Client) -> Error {
    match route {
        Route::Unassigned => Error::fixed("CLUSTERDOWN Hash slot not served"),
        Route::Moved(endpoint) => {
            Error::new(format!("{kind} {slot} {}", routes.for_client(endpoint, client.is_tls())))
        }
        Route::Here | Route::Down => CLUSTER_DOWN,
    }
}

/// For a slot that this node is not serving as its master.
#[cold]
pub fn route(
    slot: u16,
    may_read_replica: bool,
    routes: &Routes,
    duty: &Duty,
    client: &Client,
) -> Routing {
    match (routes.route(slot), duty.role) {
        (Route::Unassigned, _) => Routing::Refuse(redirection(slot, routes, client)),
        (Route::Moved(_) | Route::Down, Role::Replica { readable: true })
            if may_read_replica && routes.is_in_my_shard(slot) && !routes.is_divided(slot) =>
        {
            Routing::Read
        }
        (_, Role::Changing) if routes.is_in_my_shard(slot) => Routing::Hold,
        (Route::Moved(_), Role::Replica { .. })
            if routes.is_single_shard() && routes.is_in_my_shard(slot) =>
        {
            let is_write = !may_read_replica && client.profile.lock().readonly;
            if is_write { Routing::Refuse(READ_ONLY) } else { Routing::Hold }
        }
        // The source of an open slot would only send it back.
        _ if routes.opening(slot).is_some() && !duty.is_serving() => Routing::Hold,
        (Route::Moved(_), _) => Routing::Refuse(redirection(slot, routes, client)),
        (Route::Here | Route::Down, _) => Routing::Hold,
    }
}
