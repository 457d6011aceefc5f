//! `CLIENT TRACKING`, `CACHING`, `GETREDIR` and `TRACKINGINFO`.

use std::collections::BTreeSet;
use std::ops::Bound;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use mortise_resp::{Args, Value};

use super::{Mode, Reader, Tracker, Tracking};
use crate::args::{integer, keyword};
use crate::call::NodeCall;
use crate::error::Outcome;
use crate::pubsub::Name;
use crate::{Client, Clients, Error, Session};

#[derive(Default)]
struct Options {
    redirect: Option<Arc<Client>>,
    prefixes: Vec<Name>,
    broadcast: bool,
    opt_in: bool,
    opt_out: bool,
    no_loop: bool,
}

impl Options {
    fn parse(args: Args, clients: &Clients) -> Result<Self, Error> {
        let (mut options, mut words) = (Self::default(), args.from(3));
        while let Some(word) = words.next() {
            match &*keyword(word) {
                b"BCAST" => options.broadcast = true,
                b"OPTIN" => options.opt_in = true,
                b"OPTOUT" => options.opt_out = true,
                b"NOLOOP" => options.no_loop = true,
                b"PREFIX" => options.prefixes.push(words.next().ok_or(Error::SYNTAX)?.into()),
                b"REDIRECT" => {
                    const TWICE: &str = "ERR A client can only redirect to a single other client";
                    const MISSING: &str = "ERR The client ID you want redirect to does not exist";
                    let id = words.next().ok_or(Error::SYNTAX)?;
                    if options.redirect.is_some() {
                        return Err(Error::fixed(TWICE));
                    }
                    let target = clients.find(integer(id)? as u64);
                    options.redirect = Some(target.ok_or(Error::fixed(MISSING))?);
                }
                _ => return Err(Error::SYNTAX),
            }
        }
        Ok(options)
    }

    fn mode(&self, current: Option<Mode>) -> Result<Mode, Error> {
        let cannot_switch = |what| {
            Err(Error::new(format!(
                "ERR You can't switch {what} before disabling tracking for this client, and then \
                 re-enabling it with a different mode."
            )))
        };
        if !self.broadcast && !self.prefixes.is_empty() {
            return Err(Error::fixed("ERR PREFIX option requires BCAST mode to be enabled"));
        }
        if current.is_some_and(|mode| (mode == Mode::Broadcast) != self.broadcast) {
            return cannot_switch("BCAST mode on/off");
        }
        match (self.broadcast, self.opt_in, self.opt_out, current) {
            (true, false, false, _) => Ok(Mode::Broadcast),
            (true, ..) => Err(Error::fixed("ERR OPTIN and OPTOUT are not compatible with BCAST")),
            (_, true, true, _) => Err(Error::fixed("ERR You can't use both OPTIN and OPTOUT")),
            (_, true, _, Some(Mode::OptOut)) | (_, _, true, Some(Mode::OptIn)) => {
                cannot_switch("OPTIN/OPTOUT mode")
            }
            (_, true, ..) => Ok(Mode::OptIn),
            (_, _, true, _) => Ok(Mode::OptOut),
            _ => Ok(Mode::AllReads),
        }
    }

    fn check_prefixes(&self, existing: &BTreeSet<Name>) -> Outcome {
        let clash = |one: &[u8], kind, other: &[u8]| {
            let start = Error::quoting("ERR Prefix '", one, "' overlaps with ");
            let end =
                Error::quoting(kind, other, "'. Prefixes for a single client must not overlap.");
            Err(Error::new([start.message(), end.message()].concat()))
        };
        let mut earlier = BTreeSet::new();
        for prefix in &self.prefixes {
            if let Some(other) = overlap(existing, prefix) {
                return clash(prefix, "an existing prefix '", other);
            }
            if let Some(other) = overlap(&earlier, prefix) {
                return clash(other, "another provided prefix '", prefix);
            }
            earlier.insert(prefix.clone());
        }
        Ok(())
    }
}

/// One of `prefixes` that begins `prefix` or begins with it. Only the empty one overlaps others.
fn overlap<'a>(prefixes: &'a BTreeSet<Name>, prefix: &[u8]) -> Option<&'a Name> {
    let before = prefixes.range::<[u8], _>((Bound::Unbounded, Bound::Excluded(prefix))).next_back();
    let after = prefixes.range::<[u8], _>((Bound::Included(prefix), Bound::Unbounded)).next();
    let mut nearest = [prefixes.first(), before, after].into_iter().flatten();
    nearest.find(|other| prefix.starts_with(other) || other.starts_with(prefix))
}

pub fn tracking(call: &mut NodeCall, args: Args) -> Outcome {
    let (options, tracker) =
        (Options::parse(args, &call.server.clients)?, &call.server.hub.tracker);
    match &*keyword(&args[2]) {
        b"ON" => call.session.start_tracking(tracker, options)?,
        b"OFF" => call.session.stop_tracking(tracker),
        _ => return Err(Error::SYNTAX),
    }
    call.out.ok();
    Ok(())
}

impl Session {
    /// If it is on already, prefixes are added and the other options replaced.
    fn start_tracking(&mut self, tracker: &Tracker, mut options: Options) -> Outcome {
        let current = self.listener.tracking.as_ref();
        let mode = options.mode(current.map(|tracking| tracking.mode))?;
        options.check_prefixes(current.map_or(&BTreeSet::new(), |tracking| &tracking.prefixes))?;
        if mode == Mode::Broadcast && options.prefixes.is_empty() {
            options.prefixes.push(Name::default());
        }
        let (reader, mut prefixes, has_exception) = match self.listener.tracking.take() {
            Some(old) => (old.reader, old.prefixes, old.has_exception),
            None => {
                let (client, is_active, no_loop) = (self.client.clone(), true.into(), false.into());
                (Arc::new(Reader { client, is_active, no_loop }), BTreeSet::new(), false)
            }
        };
        reader.no_loop.store(options.no_loop, Relaxed);
        tracker.enrol(&reader, &options.prefixes);
        prefixes.extend(options.prefixes);
        let redirect = options.redirect;
        let tracking =
            Tracking { reader, mode, prefixes, redirect, is_redirect_broken: false, has_exception };
        self.client.profile.lock().tracking = Some(tracking.summary());
        (self.listener.tracking, self.is_attended) = (Some(tracking), true);
        Ok(())
    }

    pub(crate) fn stop_tracking(&mut self, tracker: &Tracker) {
        if let Some(tracking) = self.listener.tracking.take() {
            tracker.dismiss(&tracking.reader, tracking.prefixes.iter());
            self.client.profile.lock().tracking = None;
        }
    }
}

pub fn caching(call: &mut NodeCall, args: Args) -> Outcome {
    let tracking = call.session.listener.tracking.as_mut().ok_or(Error::fixed(
        "ERR CLIENT CACHING can be called only when the client is in tracking mode with OPTIN or \
         OPTOUT mode enabled",
    ))?;
    let (needed, answer, name) = match &*keyword(&args[2]) {
        b"YES" => (Mode::OptIn, "YES", "OPTIN"),
        b"NO" => (Mode::OptOut, "NO", "OPTOUT"),
        _ => return Err(Error::SYNTAX),
    };
    if tracking.mode != needed {
        return Err(Error::new(format!(
            "ERR CLIENT CACHING {answer} is only valid when tracking is enabled in {name} mode."
        )));
    }
    tracking.has_exception = true;
    call.out.ok();
    Ok(())
}

fn redirect_id(session: &Session) -> i64 {
    session.listener.tracking.as_ref().map_or(-1, |tracking| tracking.summary().redirect_id as i64)
}

pub fn get_redirect(call: &mut NodeCall, _: Args) -> Outcome {
    call.out.integer(redirect_id(call.session));
    Ok(())
}

pub fn info(call: &mut NodeCall, _: Args) -> Outcome {
    let tracking = call.session.listener.tracking.as_ref();
    let flags = tracking.map_or(vec![(true, "off")], |tracking| {
        let Tracking { mode, has_exception, .. } = *tracking;
        vec![
            (true, "on"),
            (mode == Mode::Broadcast, "bcast"),
            (mode == Mode::OptIn, "optin"),
            (mode == Mode::OptIn && has_exception, "caching-yes"),
            (mode == Mode::OptOut, "optout"),
            (mode == Mode::OptOut && has_exception, "caching-no"),
            (tracking.reader.no_loop.load(Relaxed), "noloop"),
            (tracking.is_redirect_broken, "broken_redirect"),
        ]
    });
    let flags = flags.into_iter().filter(|(is_set, _)| *is_set).map(|(_, name)| Value::bulk(name));
    let prefixes = tracking.iter().flat_map(|tracking| &tracking.prefixes);
    call.out.value(&Value::fields([
        ("flags", Value::Set(flags.collect())),
        ("redirect", Value::Integer(redirect_id(call.session))),
        ("prefixes", Value::Array(prefixes.map(|prefix| Value::bulk(&**prefix)).collect())),
    ]));
    Ok(())
}
