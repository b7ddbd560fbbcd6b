//! Where a dataset's files are.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use esker_error::{ErrorKind, Result, ensure};
use esker_store::{Access, Disk, Lease, Locking, Presence, Store, confinement};

pub const INDEX: &str = "md.idx";
pub const METADATA: &str = "md.0";
pub const FORMATS: &str = "mmd.0";
const LEASE: &str = "esker.writer";

pub fn subfile(number: u64) -> String {
    format!("data.{number}")
}

/// Whether a file belongs to the dataset whose folder it is in.
pub fn is_part(name: &OsStr) -> bool {
    let numbered =
        |(stem, number): (&str, &str)| ["data", "md", "mmd"].contains(&stem) && number.parse::<u64>().is_ok();
    name.to_str().is_some_and(|name| {
        [INDEX, "profiling.json"].contains(&name)
            || name.trim_end_matches('~') == LEASE
            || name.split_once('.').is_some_and(numbered)
    })
}

/// Files that are found by name. It is never listed, since a web server cannot do that.
pub trait Folder: Send + Sync {
    /// What to call the folder in messages.
    fn name(&self) -> String;

    fn open(&self, name: &str, access: Access) -> Result<Arc<dyn Store>>;

    /// Keeps other writers out, if any can reach the files.
    fn lease(&self) -> Result<Option<Lease>> {
        Ok(None)
    }

    /// Of the writer that holds the lease.
    fn presence(&self) -> Presence {
        Presence::Gone
    }

    /// Returns once the names of the folder and its files would survive a loss of power.
    fn sync_names(&self) -> Result<()> {
        Ok(())
    }
}

/// A folder on disk, or behind a URL.
pub struct Location {
    path: PathBuf,
    /// As the caller gave it.
    pub name: String,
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

    /// Removes a dataset's files, and no others, for a new one's writer. Readers that have them open are not disturbed.
    pub fn clear(&self) -> Result<Option<Lease>> {
        let (lease, index) = (self.lease()?, self.path.join(INDEX));
        // A writer that knows nothing of leases holds this lock.
        let lock = index.exists().then(|| self.open(INDEX, Access::Edit)).transpose()?;
        for entry in std::fs::read_dir(&self.path)? {
            let name = entry?.file_name();
            if is_part(&name) && name != INDEX && name != LEASE {
                esker_store::platform::remove_file(&self.path.join(name))?;
            }
        }
        if lock.is_some() {
            drop(lock);
            esker_store::platform::remove_file(&index)?;
        }
        Ok(lease)
    }
}

impl Folder for Location {
    fn name(&self) -> String {
        self.name.clone()
    }

    fn open(&self, name: &str, access: Access) -> Result<Arc<dyn Store>> {
        // Stock takes no locks, so BP5 is at home on file systems that have none.
        let locking = if name == INDEX { Locking::BestEffort } else { Locking::Off };
        let path = esker_store::child(&self.path, name);
        let leads_out = path.is_symlink() && confinement::inside(&[&self.path], &path).is_none();
        if leads_out && confinement::switch() != Some(false) {
            return Err(confinement::refusal(Path::new(name)).in_file(self.name()));
        }
        let store = match esker_store::is_url(&path) {
            true => esker_store::open(&path, access, locking),
            false => Disk::under_lease(&path, access, locking).map(|disk| Arc::new(disk) as _),
        };
        store.map_err(|error| {
            match matches!(error.kind(), ErrorKind::Io | ErrorKind::NotFound) && self.path.is_file() {
                true => esker_error::error!(WrongFormat, "this is a file, and a BP5 dataset is a folder")
                    .in_file(self.name()),
                false => error,
            }
        })
    }

    fn lease(&self) -> Result<Option<Lease>> {
        Lease::take(self.path.join(LEASE)).map(Some)
    }

    fn presence(&self) -> Presence {
        if esker_store::is_url(&self.path) {
            Presence::Unknown
        } else {
            Lease::presence(&self.path.join(LEASE))
        }
    }

    fn sync_names(&self) -> Result<()> {
        // The folder above may be one that can only be passed through.
        let above = self.path.parent().and_then(|above| Disk::unlocked(above, false).ok());
        Disk::unlocked(&self.path, false)?.sync()?;
        above.map_or(Ok(()), |above| above.sync())
    }
}

/// Whether `path` is a folder with a BP index in it.
pub fn is_bp5(path: &Path) -> bool {
    esker_store::open(&esker_store::child(path, INDEX), Access::Read, Locking::Off).is_ok()
}
