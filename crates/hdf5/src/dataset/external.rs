//! Datasets whose bytes lie in other files. Those files are outside the commit protocol.

use std::path::Path;
use std::sync::{Arc, OnceLock};

use bstr::BString;
use esker_error::{Error, Result, ensure};
use esker_store::{Access, Disk, Locking, Store, is_url};
use parking_lot::Mutex;

use super::search_path::{Purpose, SearchPath};

/// One stretch of a dataset's bytes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ExternalFile {
    pub name: BString,
    pub offset: u64,
    /// [`UNLIMITED`](crate::UNLIMITED) for the rest of the dataset.
    pub size: u64,
}

impl ExternalFile {
    fn blame(&self, error: Error) -> Error {
        error.external().context(format_args!("external file {}", self.name))
    }
}

/// Where a dataset's files are looked for: its file's search path, and the prefix that it may have been given.
#[derive(Clone, Copy)]
pub struct Lookup<'a> {
    pub search_path: &'a SearchPath,
    pub prefix: &'a Mutex<Option<Arc<Path>>>,
}

/// The files of one read or write, each opened when it is first needed.
pub struct Files<'a> {
    search_path: &'a SearchPath,
    prefix: Option<Arc<Path>>,
    stretches: &'a [ExternalFile],
    opened: Vec<OnceLock<Result<Arc<dyn Store>>>>,
    writing: bool,
}

impl<'a> Files<'a> {
    pub fn new(
        Lookup { search_path, prefix }: Lookup<'a>,
        stretches: &'a [ExternalFile],
        writing: bool,
    ) -> Self {
        Self {
            search_path,
            prefix: prefix.lock().clone(),
            stretches,
            opened: stretches.iter().map(|_| OnceLock::new()).collect(),
            writing,
        }
    }

    fn open(&self, name: &BString) -> Result<Arc<dyn Store>> {
        let places = self.search_path.places(self.prefix.as_deref(), name, Purpose::ExternalStorage)?;
        let path = places.iter().find(|path| path.exists()).unwrap_or(&places[0]);
        if is_url(path) {
            return esker_store::open(path, Access::Read, Locking::Off);
        }
        ensure!(!path.exists() || path.is_file(), WrongType, "it is not an ordinary file");
        Ok(Arc::new(Disk::unlocked(path, self.writing)?))
    }

    /// Calls `transfer` with each file that holds part of `len` bytes from `offset`, the offset in it, and that part.
    fn each(
        &self,
        mut offset: u64,
        len: usize,
        mut transfer: impl FnMut(&dyn Store, u64, std::ops::Range<usize>) -> Result<()>,
    ) -> Result<()> {
        let mut done = 0;
        for (stretch, opened) in self.stretches.iter().zip(&self.opened) {
            let part = stretch.size.saturating_sub(offset).min((len - done) as u64) as usize;
            if part > 0 {
                let named = |error| stretch.blame(error);
                let file = opened
                    .get_or_init(|| self.open(&stretch.name))
                    .as_ref()
                    .map_err(|error| named(error.clone()))?;
                transfer(&**file, stretch.offset.saturating_add(offset), done..done + part).map_err(named)?;
            }
            (offset, done) = (offset.saturating_sub(stretch.size), done + part);
        }
        ensure!(done == len, Damaged, "the dataset is larger than its external files");
        Ok(())
    }

    /// What lies past a file's end has not been written yet, and is zeros, as in the stock library.
    pub fn read(&self, offset: u64, buffer: &mut [u8]) -> Result<()> {
        self.each(offset, buffer.len(), |file, at, part| {
            let part = &mut buffer[part];
            file.read_up_to(at, part).map(|present| part[present..].fill(0))
        })
    }

    pub fn write(&self, offset: u64, bytes: &[u8]) -> Result<()> {
        self.each(offset, bytes.len(), |file, at, part| file.write_at(at, &bytes[part]))
    }

    /// Ends a write. No commit covers these files, so a `durable` write is synced here.
    pub fn close(self, durable: bool) -> Result<()> {
        for (stretch, opened) in self.stretches.iter().zip(self.opened) {
            let Some(Ok(file)) = opened.into_inner() else { continue };
            let closed =
                if durable { file.sync().and_then(|()| file.sync_name()) } else { file.check_close() };
            closed.map_err(|error| stretch.blame(error))?;
        }
        Ok(())
    }
}
