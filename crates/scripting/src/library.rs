//! Function libraries, as text and declarations that threads share.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;

use crate::registration::Loader;
use crate::{Failure, ScriptFlags, shebang};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Function {
    pub name: String,
    pub description: Option<Vec<u8>>,
    pub flags: ScriptFlags,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Library {
    pub name: String,
    pub code: Vec<u8>,
    pub functions: Vec<Function>,
}

impl Library {
    /// Runs `code` in a VM of its own, to learn what it declares.
    pub fn new(code: &[u8], time: Duration, limit_bytes: usize) -> Result<Self, Failure> {
        let name = shebang::library_name(code)?;
        let declared = Loader::new().load(code, time, limit_bytes)?;
        if declared.is_empty() {
            return Err(Failure::new("No functions registered"));
        }
        let functions = declared.into_iter().map(|(function, _)| function).collect();
        Ok(Self { name, code: code.into(), functions })
    }
}

/// What to do about a library whose name is taken.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum OnConflict {
    Refuse,
    Replace,
}

/// A set of libraries in which no two functions have the same name, whatever its case.
#[derive(Clone, Default)]
pub struct Libraries {
    by_name: BTreeMap<String, Arc<Library>>,
    /// By name in lower case, with each one's place in its library.
    functions: HashMap<Vec<u8>, (Arc<Library>, usize)>,
}

impl Libraries {
    /// In order of name.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &Arc<Library>> + Clone {
        self.by_name.values()
    }

    pub fn get(&self, name: &str) -> Option<&Arc<Library>> {
        self.by_name.get(name)
    }

    pub fn function_count(&self) -> usize {
        self.functions.len()
    }

    #[inline]
    pub fn function(&self, name: &[u8]) -> Option<(&Arc<Library>, usize)> {
        self.functions.get(&*lower_case(name)).map(|(library, place)| (library, *place))
    }

    /// A copy with `added` in it, or why they do not fit.
    pub fn with(&self, added: &[Arc<Library>], on_conflict: OnConflict) -> Result<Self, Failure> {
        let mut all = self.clone();
        for name in added.iter().map(|library| &library.name) {
            if all.remove(name) && on_conflict == OnConflict::Refuse {
                return Err(Failure::new(format!("Library {name} already exists")));
            }
        }
        for library in added {
            if all.by_name.insert(library.name.clone(), library.clone()).is_some() {
                return Err(Failure::new(format!("Library '{}' already exists", library.name)));
            }
            for (place, Function { name, .. }) in library.functions.iter().enumerate() {
                let key = lower_case(name.as_bytes()).into_owned();
                if all.functions.insert(key, (library.clone(), place)).is_some() {
                    return Err(Failure::new(format!("Function {name} already exists")));
                }
            }
        }
        Ok(all)
    }

    /// Whether it was there.
    pub fn remove(&mut self, name: &str) -> bool {
        let Some(library) = self.by_name.remove(name) else { return false };
        for function in &library.functions {
            self.functions.remove(&*lower_case(function.name.as_bytes()));
        }
        true
    }
}

#[inline]
fn lower_case(name: &[u8]) -> Cow<'_, [u8]> {
    if name.iter().any(u8::is_ascii_uppercase) {
        name.to_ascii_lowercase().into()
    } else {
        name.into()
    }
}
