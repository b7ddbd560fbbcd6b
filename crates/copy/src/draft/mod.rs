//! The output while it is being written: a file beside the target, which replaces it whole or vanishes.

mod heritage;

use std::env;
use std::fs::{self, File};
use std::io::ErrorKind;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use esker_error::{Error, Result, ensure, fail};
use esker_store::{Disk, Store, Upload, upload_to};
use rustix::io::Errno;
use tempfile::TempPath;

/// As many symbolic links as Linux follows.
const MOST_LINKS: usize = 40;

pub struct Draft {
    path: TempPath,
    store: Arc<Disguised>,
    target: Target,
}

enum Target {
    Local {
        /// Where the symbolic links lead, if there are any.
        path: PathBuf,
        former: Option<Box<Former>>,
    },
    /// The formats are not written front to back, so the draft is made in the temporary folder.
    Remote(Upload),
}

/// The file to replace, locked against writers, whose later commits would be lost.
struct Former {
    disk: Disk,
    /// Tells of a writer that takes no lock, or whose lock does not reach this machine.
    version: String,
}

impl Target {
    fn of(target: &Path) -> Result<Self> {
        if esker_store::is_url(target) {
            return Ok(Self::Remote(upload_to(target)?));
        }
        let (former, path) = (lock(target)?, follow_links(target)?);
        let named = path.file_name().is_some() && !path.as_os_str().as_encoded_bytes().ends_with(b"/");
        ensure!(named, Misuse, "the target is not the name of a file");
        Ok(Self::Local { path, former })
    }

    fn new_draft(&self) -> Result<TempPath> {
        // Until it has the permissions of the file that it replaces, the draft is private.
        let (folder, mode) = match self {
            Self::Local { path, former } => {
                (folder_of(path).into(), if former.is_some() { 0o600 } else { 0o666 })
            }
            Self::Remote(_) => (env::temp_dir(), 0o600),
        };
        let create = |path: &Path| File::options().write(true).create_new(true).mode(mode).open(path);
        let made = tempfile::Builder::new().prefix(".esker-").suffix(".tmp").make_in(folder, create);
        Ok(made
            .map_err(|error| match error.kind() {
                ErrorKind::PermissionDenied => {
                    Error::from(error).context("no file can be made in its folder")
                }
                _ => error.into(),
            })?
            .into_temp_path())
    }
}

/// The file at `target`, if there is one.
fn lock(target: &Path) -> Result<Option<Box<Former>>> {
    match fs::metadata(target) {
        Ok(found) => {
            ensure!(!found.is_dir(), Misuse, "the target is a directory");
            ensure!(found.is_file(), Misuse, "the target is a device, a pipe or a socket, not a file");
            ensure!(esker_store::writer_of(target).is_none(), Locked, "this process is writing the file");
            let disk = Disk::guard(target)?;
            Ok(Some(Box::new(Former { version: disk.version()?, disk })))
        }
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        Err(error) => Err(error.into()),
    }
}

impl Draft {
    pub fn beside(target: &Path) -> Result<Self> {
        Self::resume(target, None)
    }

    /// Takes charge of the file that [`Draft::set_aside`] left at `path`, or else makes one.
    pub fn resume(target: &Path, path: Option<&Path>) -> Result<Self> {
        let name = esker_store::shown(target);
        let open = || -> Result<Self> {
            let (path, target) = (path.map(TempPath::try_from_path).transpose()?, Target::of(target)?);
            let path = path.map_or_else(|| target.new_draft(), Ok)?;
            ensure!(path.exists(), Io, "its draft has been removed");
            let store = Arc::new(Disguised { disk: Disk::unlocked(&path, true)?, name: name.clone() });
            Ok(Self { path, store, target })
        };
        open().map_err(|error| error.in_file(&name))
    }

    /// Leaves the draft where it is, perhaps for another process to finish.
    pub fn set_aside(mut self) {
        self.path.disable_cleanup(true);
    }

    /// Refuses a target that a reader has open, for callers whose readers open a file again by its name.
    pub fn check_unread(target: &Path) -> Result<()> {
        let checked = if target.is_file() { Disk::check_unread(target) } else { Ok(()) };
        checked.map_err(|error| error.in_file(target.display()))
    }

    /// Nothing syncs it, since it has nothing to protect until it is published.
    pub fn store(&self) -> Arc<dyn Store> {
        self.store.clone()
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn folder(&self) -> &Path {
        folder_of(&self.path)
    }

    /// Gives the draft the target's name, and returns a warning for each thing of the old file's that is not kept.
    /// It is synced if it replaces a file, or is to be `durable`.
    pub fn publish(self, durable: bool) -> Result<Vec<String>> {
        let name = self.store.name.clone();
        let lost = self.replace(durable).map_err(|error| error.in_file(&name))?;
        Ok(lost.iter().map(|what| format!("{name} was replaced, but {what}")).collect())
    }

    fn replace(self, durable: bool) -> Result<Vec<String>> {
        let disk = &self.store.disk;
        disk.check_close()?;
        let (path, former) = match self.target {
            Target::Local { path, former: None } => lock(&path).map(|former| (path, former))?,
            Target::Local { path, former } => (path, former),
            Target::Remote(upload) => return upload(disk.file()).map(|()| Vec::new()),
        };
        let inherit = |former: &Former| heritage::hand_down(former.disk.file(), disk.file());
        let mut lost = former.as_deref().map(inherit).transpose()?.unwrap_or_default();
        let syncs = durable || former.is_some();
        if syncs {
            disk.file().sync_all()?;
        }
        esker_array::parallel::check_interrupt()?;
        if let Some(Former { disk, version }) = former.as_deref() {
            let held = disk.file().metadata()?;
            let is_there = esker_store::identity(&path).is_none_or(|file| file == (held.dev(), held.ino()));
            ensure!(
                is_there && disk.version()? == *version,
                Locked,
                "another program has written to the file meanwhile"
            );
        }
        self.path.persist(path).map_err(|refusal| Error::from(refusal.error))?;
        match syncs.then(|| disk.sync_name()) {
            // Some file systems sync no folders.
            Some(Err(error)) if error.code() == Some(Errno::INVAL.raw_os_error()) => {}
            Some(Err(error)) if durable => return Err(error),
            Some(Err(error)) => lost.push(format!("a loss of power may bring back the old file: {error}")),
            _ => {}
        }
        Ok(lost)
    }
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// Unlike `canonicalize`, this follows a link to a file that does not exist yet.
fn follow_links(path: &Path) -> Result<PathBuf> {
    let mut path = path.to_owned();
    for _ in 0..=MOST_LINKS {
        if !path.is_symlink() {
            return Ok(path);
        }
        path = folder_of(&path).join(path.read_link()?);
    }
    fail!(Limit, "too many levels of symbolic links")
}

/// The draft under the target's name, which is the one that a message should give.
struct Disguised {
    disk: Disk,
    name: String,
}

impl Store for Disguised {
    fn name(&self) -> String {
        self.name.clone()
    }

    fn size(&self) -> Result<u64> {
        self.disk.size()
    }

    fn read_up_to(&self, offset: u64, buffer: &mut [u8]) -> Result<usize> {
        self.disk.read_up_to(offset, buffer)
    }

    fn write_at(&self, offset: u64, bytes: &[u8]) -> Result<()> {
        self.disk.write_at(offset, bytes)
    }

    fn set_size(&self, size: u64) -> Result<()> {
        self.disk.set_size(size)
    }
}
