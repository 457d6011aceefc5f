//! A directory of the operating system.

use std::collections::BTreeMap;
use std::fs::{self, File, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::{Arc, mpsc};
use std::thread;

use futures_util::FutureExt;
use parking_lot::Mutex;
use tokio::sync::oneshot;

use super::{Disk, Io};

const PAGE_BYTES: usize = 4096;

/// Does its I/O on other threads, so that a slow disk delays no heartbeat.
pub struct FileDisk {
    dir: PathBuf,
    /// The files that are being appended to.
    tails: Arc<Mutex<BTreeMap<String, Tail>>>,
    /// Every commit waits for an append, and one thread answers sooner than tokio's pool.
    appender: mpsc::Sender<Box<dyn FnOnce() + Send>>,
}

/// A write over zeros changes no metadata, so its sync takes a fraction of the time.
struct Tail {
    file: File,
    end: u64,
    zeros_end: u64,
}

impl Tail {
    const MOST_ZEROS: u64 = 1 << 20;

    fn open(path: &Path) -> io::Result<Self> {
        let file = OpenOptions::new().write(true).open(path)?;
        let end = file.metadata()?.len();
        Ok(Self { file, end, zeros_end: end })
    }

    fn append(&mut self, mut bytes: Vec<u8>) -> io::Result<()> {
        let start = self.end;
        self.end += bytes.len() as u64;
        if self.end > self.zeros_end {
            self.zeros_end = self.end + self.end.min(Self::MOST_ZEROS);
            bytes.resize((self.zeros_end - start) as usize, 0);
        }
        // Page by page, or the kernel caches large blocks, and each later sync handles a whole one.
        for (at, page) in (start..).step_by(PAGE_BYTES).zip(bytes.chunks(PAGE_BYTES)) {
            self.file.write_all_at(page, at)?;
        }
        self.file.sync_data()
    }
}

impl FileDisk {
    /// Creates `dir` inside `parent` if it is missing.
    pub fn open(parent: &Path, dir: &str) -> io::Result<Self> {
        let dir = parent.join(dir);
        fs::DirBuilder::new().recursive(true).mode(0o700).create(&dir)?;
        File::open(parent)?.sync_all()?;
        let (appender, appends) = mpsc::channel::<Box<dyn FnOnce() + Send>>();
        let serve = || appends.into_iter().for_each(|append| append());
        thread::Builder::new().name("control-log".into()).spawn(serve)?;
        Ok(Self { dir, tails: Arc::default(), appender })
    }

    fn run<T: Send + 'static>(
        &self,
        name: &str,
        work: impl FnOnce(&Path, PathBuf) -> io::Result<T> + Send + 'static,
    ) -> Io<T> {
        let (dir, path) = (self.dir.clone(), self.dir.join(name));
        async move { tokio::task::spawn_blocking(move || work(&dir, path)).await? }.boxed()
    }
}

impl Disk for FileDisk {
    fn list(&self) -> Io<Vec<String>> {
        self.run("", |dir, _| {
            let name = |entry: fs::DirEntry| entry.file_name().to_string_lossy().into_owned();
            fs::read_dir(dir)?.map(|entry| entry.map(name)).collect()
        })
    }

    fn read(&self, name: &str) -> Io<Option<Vec<u8>>> {
        self.run(name, |_, path| match fs::read(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            result => result.map(Some),
        })
    }

    fn replace(&self, name: &str, bytes: Vec<u8>) -> Io<()> {
        self.tails.lock().remove(name);
        self.run(name, move |dir, path| {
            let draft = path.with_added_extension("tmp");
            let mut file = OpenOptions::new()
                .write(true)
                .create(true)
                .truncate(true)
                .mode(0o600)
                .open(&draft)?;
            file.write_all(&bytes)?;
            file.sync_all()?;
            fs::rename(draft, path)?;
            File::open(dir)?.sync_all()
        })
    }

    fn append(&self, name: &str, bytes: Vec<u8>) -> Io<()> {
        let (tails, key, tail) =
            (self.tails.clone(), name.to_owned(), self.tails.lock().remove(name));
        let (path, (done, result)) = (self.dir.join(name), oneshot::channel());
        let append = move || {
            let mut tail = tail.map_or_else(|| Tail::open(&path), Ok)?;
            tail.append(bytes)?;
            tails.lock().insert(key, tail);
            Ok(())
        };
        // If it cannot be sent, `done` is dropped, which is the error.
        self.appender.send(Box::new(move || drop(done.send(append())))).ok();
        async { result.await.map_err(io::Error::other)? }.boxed()
    }

    fn remove(&self, name: &str) -> Io<()> {
        self.tails.lock().remove(name);
        self.run(name, |_, path| fs::remove_file(path))
    }

    fn run_aside(&self, work: Box<dyn FnOnce() + Send>) {
        tokio::task::spawn_blocking(work);
    }
}
