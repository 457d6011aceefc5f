//! One thread's means of running the scripts of EVAL.

use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use foldhash::HashMap;
use mortise_resp::Replies;

use crate::cache::{Sha, parse_sha};
use crate::host::Deadline;
use crate::sandbox::{Passing, Sandbox, describe_after};
use crate::vm::Handle;
use crate::{Failure, Host, Invocation, Script, Scripts, Stop, shebang};

pub const NO_SCRIPT: &str = "NOSCRIPT No matching script. Please use EVAL.";

/// The parser takes quadratic time on some inputs. Ordinary code compiles at tens of MB a second.
const COMPILE_TIME: Duration = Duration::from_secs(5);

/// A script in one thread's VM. It is good until the next call of its [`Evaluator`].
pub struct Compiled {
    pub script: Arc<Script>,
    function: Handle,
}

#[derive(Default)]
pub struct Evaluator {
    /// Made on first use, and again after a flush or after it ran out of memory.
    machine: Option<Machine>,
}

struct Machine {
    sandbox: Sandbox,
    generation: u64,
    /// Finding a script by its text is far cheaper than working out its SHA-1.
    by_body: HashMap<Arc<[u8]>, Rc<Compiled>>,
    by_sha: HashMap<Sha, Rc<Compiled>>,
    /// The size of the bodies here, with those dropped since the last sweep.
    body_bytes: usize,
    /// Evicted scripts are dropped when the heap and the bodies have grown to this.
    sweep_at_bytes: usize,
    gauge: Arc<AtomicUsize>,
}

impl Evaluator {
    /// Compiles `body` and adds it to `scripts`, unless that is done already.
    #[inline]
    pub fn by_body(
        &mut self,
        scripts: &Scripts,
        body: &[u8],
        limit_bytes: usize,
    ) -> Result<Rc<Compiled>, Failure> {
        if let Some(compiled) = usable(scripts, self.machine(scripts).by_body.get(body)) {
            return Ok(compiled);
        }
        self.compile(scripts, Arc::new(Script::new(body)?), limit_bytes, |script| {
            scripts.add(script)
        })
    }

    #[inline]
    pub fn by_sha(
        &mut self,
        scripts: &Scripts,
        sha: &[u8],
        limit_bytes: usize,
    ) -> Result<Rc<Compiled>, Failure> {
        let known = parse_sha(sha).and_then(|sha| self.machine(scripts).by_sha.get(&sha));
        if let Some(compiled) = usable(scripts, known) {
            return Ok(compiled);
        }
        let unknown = || Failure(NO_SCRIPT.into());
        let script = scripts.get(sha).ok_or_else(unknown)?;
        scripts.note_use(&script);
        self.compile(scripts, script, limit_bytes, |script| script)
    }

    /// Writes the script's result to `out`, or nothing if it fails.
    #[inline]
    pub fn run(
        &mut self,
        compiled: &Compiled,
        invocation: Invocation<'_>,
        host: &mut dyn Host,
        limit_bytes: usize,
        out: &mut Replies,
    ) -> Result<(), Failure> {
        let machine = self.machine.as_mut().expect("the machine that compiled it");
        let function = (compiled.function, &*compiled.script.sha, Passing::Globals);
        let outcome = machine.sandbox.run(function, invocation, host, limit_bytes, out);
        machine.gauge.store(machine.sandbox.vm.used_bytes(), Relaxed);
        self.drop_if_exhausted();
        outcome
    }

    #[inline]
    fn machine(&mut self, scripts: &Scripts) -> &mut Machine {
        let generation = scripts.generation();
        if self.machine.as_ref().is_some_and(|machine| machine.generation != generation) {
            self.machine = None;
        }
        self.machine.get_or_insert_with(|| Machine {
            sandbox: Sandbox::new(),
            generation,
            by_body: HashMap::default(),
            by_sha: HashMap::default(),
            body_bytes: 0,
            sweep_at_bytes: 0,
            gauge: scripts.new_gauge(),
        })
    }

    #[inline]
    fn drop_if_exhausted(&mut self) {
        if self.machine.as_ref().is_some_and(|machine| machine.sandbox.vm.is_exhausted()) {
            self.machine = None;
        }
    }

    #[cold]
    fn compile(
        &mut self,
        scripts: &Scripts,
        script: Arc<Script>,
        limit_bytes: usize,
        share: impl FnOnce(Arc<Script>) -> Arc<Script>,
    ) -> Result<Rc<Compiled>, Failure> {
        // Compiled code must not crowd out the scripts that run. What is dropped is compiled again.
        self.machine.take_if(|machine| machine.sandbox.vm.used_bytes() > limit_bytes / 2);
        let machine = self.machine(scripts);
        let function = machine.compile(&script, limit_bytes);
        let compiled = function.map(|function| {
            let compiled = Rc::new(Compiled { script: share(script), function });
            machine.by_body.insert(compiled.script.body.clone(), compiled.clone());
            machine.by_sha.insert(compiled.script.key(), compiled.clone());
            compiled
        });
        self.drop_if_exhausted();
        compiled
    }
}

#[inline]
fn usable(scripts: &Scripts, known: Option<&Rc<Compiled>>) -> Option<Rc<Compiled>> {
    let compiled = known.filter(|compiled| !compiled.script.is_evicted.load(Relaxed))?;
    scripts.note_use(&compiled.script);
    Some(compiled.clone())
}

impl Machine {
    fn compile(&mut self, script: &Script, limit_bytes: usize) -> Result<Handle, Failure> {
        let mut unused = Vec::from_iter(self.by_sha.remove(&script.key()));
        let held_bytes = |machine: &Self| machine.sandbox.vm.used_bytes() + machine.body_bytes;
        self.body_bytes += script.body.len();
        let is_sweeping = held_bytes(self) >= self.sweep_at_bytes;
        if is_sweeping {
            let evicted = self.by_sha.extract_if(|_, known| known.script.is_evicted.load(Relaxed));
            unused.extend(evicted.map(|(_, known)| known));
        }
        for Compiled { script, .. } in unused.iter().map(|known| &**known) {
            self.by_body.remove(&script.body);
        }
        let mut host = Deadline::after(COMPILE_TIME, Stop("ERR it takes too long"));
        let function = self.sandbox.vm.enter(&mut host, limit_bytes, |lua| {
            let released = unused.iter().try_for_each(|known| lua.release(known.function));
            released
                .and_then(|()| lua.compile(shebang::code_of(&script.body), c"@user_script"))
                .and_then(|function| lua.keep(function))
                .map_err(|raise| {
                    describe_after(lua, &raise, "Error compiling script (new function): ")
                })
        });
        if is_sweeping {
            self.sandbox.vm.collect_garbage();
            self.body_bytes = self.by_body.keys().map(|body| body.len()).sum();
            self.sweep_at_bytes = 2 * held_bytes(self);
        }
        function
    }
}
