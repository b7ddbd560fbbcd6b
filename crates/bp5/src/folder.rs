//! Where a dataset's files are.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use esker_error::{ErrorKind, Result, ensure};
use esker_store::{Access, Disk, Locking, Store};

pub const INDEX: &str = "md.idx";
pub const METADATA: &str = "md.0";
pub const FORMATS: &str = "mmd.0";

pub fn subfile(number: u64) -> String {
    format!("data.{number}")
}

/// Files that are found by name. It is never listed, since a web server cannot do that.
pub trait Folder: Send + Sync {
    /// What to call the folder in messages.
    fn name(&self) -> String;

    fn open(&self, name: &str, access: Access) -> Result<Arc<dyn Store>>;
}

/// A folder on disk, or behind a URL.
pub struct Location {
    path: PathBuf,
    /// As the caller gave it.
    name: String,
}

impl Location {
    pub fn new(path: &Path) -> Result<Self> {
        // Subfiles are opened late, and the working directory may change before then.
        let fixed = if esker_store::is_url(path) { path.to_owned() } else { std::path::absolute(path)? };
        Ok(Self { path: fixed, name: esker_store::shown(path) })
    }

    /// Makes the folder, and those above it.
    pub fn make(path: &Path) -> Result<Self> {
        let make = || {
            ensure!(!esker_store::is_url(path), ReadOnly, "a URL can only be opened for reading");
            ensure!(!path.is_file(), Exists, "a BP5 dataset is a folder, and a file is in its way");
            std::fs::create_dir_all(path)?;
            Self::new(path)
        };
        make().map_err(|error| error.in_file(esker_store::shown(path)))
    }

    /// Has `write` make a dataset in a hidden folder, and then puts it at `path`.
    pub fn replace(path: &Path, write: impl FnOnce(&Self) -> Result<()>) -> Result<()> {
        let (existed, names) = (path.exists(), [&subfile(0), FORMATS, METADATA, INDEX]);
        let target = Self::make(path)?;
        let draft = Self::make(&target.path.join(format!(".esker-{}.tmp", std::process::id())))?;
        let draft = Self { name: target.name(), ..draft };
        // What is replaced may be the only other copy.
        let sync = |name: &&str| if existed { draft.open(name, Access::Read)?.sync() } else { Ok(()) };
        let lock = write(&draft).and_then(|()| names.iter().try_for_each(sync)).and_then(|()| target.lock());
        let lock = lock
            .inspect_err(|_| _ = std::fs::remove_dir_all(if existed { &draft.path } else { &target.path }))?;
        let swap = || -> Result<()> {
            target.remove_files(lock)?;
            names
                .iter()
                .try_for_each(|name| std::fs::rename(draft.path.join(name), target.path.join(name)))?;
            Ok(std::fs::remove_dir(&draft.path)?)
        };
        swap().map_err(|error| {
            error
                .context(format_args!("moving the copy in from {}", draft.path.display()))
                .in_file(target.name())
        })
    }

    /// Removes a dataset's files, and no others. Readers that have them open are not disturbed.
    pub fn clear(&self) -> Result<()> {
        self.remove_files(self.lock()?).map_err(|error| error.in_file(self.name()))
    }

    /// Keeps other writers out for as long as the index is there.
    fn lock(&self) -> Result<Disk> {
        let index = Disk::open(self.path.join(INDEX), Access::EditOrCreate, Locking::BestEffort)?;
        ensure!(index.file().metadata()?.nlink() > 0, Locked, "another writer has {} open", self.name());
        Ok(index)
    }

    fn remove_files(&self, _lock: Disk) -> Result<()> {
        let numbered = |(stem, number): (&str, &str)| {
            ["data", "md", "mmd"].contains(&stem) && number.parse::<u64>().is_ok()
        };
        for entry in std::fs::read_dir(&self.path)? {
            let name = entry?.file_name();
            if name == "profiling.json"
                || name.to_str().and_then(|name| name.split_once('.')).is_some_and(numbered)
            {
                std::fs::remove_file(self.path.join(name))?;
            }
        }
        Ok(std::fs::remove_file(self.path.join(INDEX))?)
    }
}

impl Folder for Location {
    fn name(&self) -> String {
        self.name.clone()
    }

    fn open(&self, name: &str, access: Access) -> Result<Arc<dyn Store>> {
        // Stock takes no locks, so BP5 is at home on file systems that have none.
        let locking = if name == INDEX { Locking::BestEffort } else { Locking::Off };
        esker_store::open(&esker_store::child(&self.path, name), access, locking).map_err(|error| match error
            .kind()
            == ErrorKind::Io
            && self.path.is_file()
        {
            true => esker_error::error!(WrongFormat, "this is a file, and a BP5 dataset is a folder")
                .in_file(self.name()),
            false => error,
        })
    }
}

/// Whether `path` is a folder with a BP index in it.
pub fn is_bp5(path: &Path) -> bool {
    esker_store::open(&esker_store::child(path, INDEX), Access::Read, Locking::Off).is_ok()
}
