//! What one connection may do, and what becomes of it when its user changes.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Weak};

use mortise_resp::{Args, OwnedRequest};

use super::denial::{Context, NO_AUTH};
use super::log::{Event, Reason};
use super::registry::{Acl, Identity};
use super::user::DEFAULT_USER;
use crate::block::Answer;
use crate::command::{Command, Flags};
use crate::error::Outcome;
use crate::pubsub::Push;
use crate::{Client, Deferred, Error, Server, Session, table};

#[derive(Default)]
pub(crate) struct Rights {
    /// The [`Acl::version`] that the rest follows from.
    version: u64,
    /// `None` until it has signed in.
    identity: Option<Arc<Identity>>,
    /// Its requests must be looked at: for permission, or for renamed commands.
    pub is_checked: bool,
    /// A request that waits elsewhere than on keys, such as for a lock.
    awaited: Weak<(&'static Command, OwnedRequest)>,
}

impl Rights {
    #[inline]
    pub fn is_signed_in(&self) -> bool {
        self.identity.is_some()
    }

    pub fn allow(&self, command: &Command, args: Args) -> bool {
        match &self.identity {
            Some(identity) => !identity.is_restricted || identity.user.check(command, args).is_ok(),
            None => command.flags.contains(Flags::NO_AUTH),
        }
    }

    /// Picks the keys and locks whose names it may be told.
    pub fn key_filter(&self) -> impl Fn(&[u8]) -> bool + use<> {
        let identity = self.identity.clone();
        move |key| identity.as_ref().is_some_and(|identity| identity.may_read(key))
    }
}

impl Session {
    /// [`Self::review_rights`], if any user has changed since the last time.
    #[inline]
    pub fn keeps_rights(&mut self, server: &Server) -> bool {
        self.rights.version == server.acl.version() || self.review_rights(server)
    }

    /// Catches up with the users. Returns false, having closed the connection, if its user is gone
    /// or may no longer have what it listens to or waits for.
    #[cold]
    pub(crate) fn review_rights(&mut self, server: &Server) -> bool {
        let (acl, version) = (&server.acl, server.acl.version());
        let is_kept = match self.rights.identity.clone() {
            None => {
                self.act_as(acl, acl.anonymous());
                true
            }
            Some(earlier) => match acl.find(&earlier.name).filter(|now| now.continues(&earlier)) {
                // It may have begun to listen as another user.
                Some(now) if Arc::ptr_eq(&now, &earlier) => self.may_go_on_as(&now),
                Some(now) => {
                    self.act_as(acl, Some(now.clone()));
                    self.client.recheck_blocked(server);
                    self.may_go_on_as(&now)
                }
                None => false,
            },
        };
        if !is_kept {
            self.act_as(acl, None);
            self.close_inbox(&server.hub);
            self.client.disconnect();
        }
        self.rights.version = if is_kept { version } else { 0 };
        !self.client.is_disconnected()
    }

    fn may_go_on_as(&self, Identity { user, .. }: &Identity) -> bool {
        let may_hear = |(name, is_pattern)| {
            user.all_selectors().any(|selector| selector.allows_channel(name, is_pattern))
        };
        let awaited = self.rights.awaited.upgrade();
        let may_run = |request: &OwnedRequest| {
            table::resolve(request.args())
                .is_ok_and(|command| user.check(command, request.args()).is_ok())
        };
        self.subscriptions().all(may_hear)
            && (!self.client.is_monitor.load(SeqCst) || may_run(&OwnedRequest::of(&["monitor"])))
            && self.request_to_follow().is_none_or(may_run)
            && awaited.is_none_or(|call| user.check(call.0, call.1.args()).is_ok())
    }

    fn act_as(&mut self, acl: &Acl, identity: Option<Arc<Identity>>) {
        let is_restricted = identity.as_ref().is_none_or(|identity| identity.is_restricted);
        self.rights.is_checked = is_restricted || !acl.options.renames.is_empty();
        self.client.profile.lock().user = identity.as_ref().map(|identity| identity.name.clone());
        self.rights.identity = identity;
        if is_restricted {
            self.forget_broadcast_keys();
        }
    }

    /// The requests that follow in the same batch are judged afresh, since mail interrupts it.
    fn switch_user(&mut self, acl: &Acl, identity: Option<Arc<Identity>>) {
        self.act_as(acl, identity);
        self.rights.version = 0;
        self.client.inbox.post(Push::RightsChanged);
    }

    pub(crate) fn sign_in(
        &mut self,
        acl: &Acl,
        name: &[u8],
        password: &[u8],
        now_ms: u64,
    ) -> Outcome {
        let Some(identity) = acl.verify(name, password) else {
            acl.record(
                Event::new(Reason::Auth, Context::TopLevel, b"AUTH", name),
                &self.client,
                now_ms,
            );
            return Err(Error::fixed(
                "WRONGPASS invalid username-password pair or user is disabled.",
            ));
        };
        self.switch_user(acl, Some(identity));
        Ok(())
    }

    pub(crate) fn sign_out(&mut self, acl: &Acl) {
        self.switch_user(acl, acl.anonymous());
    }

    /// Checks a call whose arity is right, and logs a refusal.
    #[inline(never)]
    pub(crate) fn authorize(
        &self,
        acl: &Acl,
        (command, args): (&'static Command, Args),
        context: Context,
        now_ms: u64,
    ) -> Outcome {
        let Some(identity) = &self.rights.identity else {
            return self.rights.allow(command, args).then_some(()).ok_or(NO_AUTH);
        };
        identity.user.check(command, args).map_err(|denial| {
            if matches!(context, Context::TopLevel | Context::Queueing) {
                *self.client.last_command.lock() = Some(command);
            }
            let event =
                Event::new(denial.into(), context, denial.object(command, args), &identity.name);
            acl.record(event, &self.client, now_ms);
            denial.error(context, &identity.name, command, args)
        })
    }

    /// Remembers the call for as long as its reply is awaited, in case its user changes meanwhile.
    pub(crate) fn awaiting(
        &mut self,
        command: &'static Command,
        args: Args,
        reply: Deferred,
    ) -> Deferred {
        if !command.flags.contains(Flags::BLOCKING) {
            return reply;
        }
        let call = Arc::new((command, args.into()));
        self.rights.awaited = Arc::downgrade(&call);
        Box::pin(async move {
            let _call = call;
            reply.await
        })
    }
}

impl Client {
    pub(crate) fn user_name(&self) -> Vec<u8> {
        self.profile.lock().user.clone().unwrap_or_else(|| DEFAULT_USER.into())
    }

    /// Has its own thread call [`Session::review_rights`], once any change of its own is answered.
    pub(super) fn review_rights(&self, server: &Server) {
        self.recheck_blocked(server);
        if !self.is_editing_users.load(SeqCst) {
            self.inbox.post(Push::RightsChanged);
        }
    }

    /// Sends a request that is blocked on keys through the checks again. It keeps its place.
    fn recheck_blocked(&self, server: &Server) {
        let observers = &server.observers;
        observers.waiter_of(self.id).inspect(|waiter| _ = waiter.release(observers, Answer::Again));
    }
}
