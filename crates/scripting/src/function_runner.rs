//! One thread's means of running the functions of FCALL.

use std::sync::{Arc, Weak};

use foldhash::HashMap;
use mortise_resp::Replies;

use crate::host::Deadline;
use crate::library::RELOAD_TIME;
use crate::registration::Loader;
use crate::sandbox::Passing;
use crate::vm::Handle;
use crate::{Failure, Host, Invocation, Library};

/// Loads a library when the thread first calls one of its functions.
#[derive(Default)]
pub struct FunctionRunner {
    /// Made on first use, and again after a load failed or memory ran out.
    machine: Option<Machine>,
}

struct Machine {
    loader: Loader,
    /// By the library's address, which the weak reference keeps from being used again.
    loaded: HashMap<*const Library, (Weak<Library>, Vec<Handle>)>,
}

impl FunctionRunner {
    /// Writes the result of the function at `place` to `out`, or nothing if it fails.
    #[inline]
    pub fn run(
        &mut self,
        (library, place): (&Arc<Library>, usize),
        invocation: Invocation<'_>,
        host: &mut dyn Host,
        limit_bytes: usize,
        out: &mut Replies,
    ) -> Result<(), Failure> {
        let new = || Machine { loader: Loader::new(), loaded: HashMap::default() };
        let machine = self.machine.get_or_insert_with(new);
        let known = machine.loaded.get(&Arc::as_ptr(library)).map(|(_, handles)| handles[place]);
        let handle = match known.map_or_else(|| machine.load(library, place, limit_bytes), Ok) {
            Ok(handle) => handle,
            Err(failure) => {
                self.machine = None;
                return Err(failure);
            }
        };
        let function = (handle, &*library.functions[place].name, Passing::Parameters);
        let sandbox = &mut machine.loader.sandbox;
        let outcome = sandbox.run(function, invocation, host, limit_bytes, out);
        if sandbox.vm.is_exhausted() {
            self.machine = None;
        }
        outcome
    }
}

impl Machine {
    #[cold]
    fn load(
        &mut self,
        library: &Arc<Library>,
        place: usize,
        limit_bytes: usize,
    ) -> Result<Handle, Failure> {
        let deleted = self.loaded.extract_if(|_, (library, _)| library.strong_count() == 0);
        let released = self.loader.sandbox.vm.enter(&mut Deadline::never(), usize::MAX, |lua| {
            deleted.flat_map(|(_, (_, handles))| handles).try_for_each(|handle| lua.release(handle))
        });
        released.expect("an empty stack has room");

        let mut declared: HashMap<_, _> =
            (self.loader.load(&library.code, RELOAD_TIME, limit_bytes)?.into_iter())
                .map(|(function, handle)| (function.name, handle))
                .collect();
        let handles = library.functions.iter().map(|function| declared.remove(&function.name));
        let handles = handles.collect::<Option<Vec<_>>>().filter(|_| declared.is_empty());
        let differs = || Failure::new("The library declares other functions each time it loads");
        let handles = handles.ok_or_else(differs)?;
        let handle = handles[place];
        self.loaded.insert(Arc::as_ptr(library), (Arc::downgrade(library), handles));
        Ok(handle)
    }
}
