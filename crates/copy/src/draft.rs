//! The output while it is being written: a file beside the target, which replaces it whole or vanishes.

use std::env;
use std::fs::{self, Metadata};
use std::io::ErrorKind;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, fchown};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use esker_error::{Error, Result, ensure, fail};
use esker_store::{Access, Disk, Locking, Store, Upload, upload_to};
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
        /// The file to replace, locked against writers, whose later commits would be lost.
        former: Option<Box<(Disk, Metadata)>>,
    },
    /// The formats are not written front to back, so the draft is made in the temporary folder.
    Remote(Upload),
}

impl Draft {
    pub fn beside(target: &Path) -> Result<Self> {
        let name = esker_store::shown(target);
        let create = || match esker_store::is_url(target) {
            true => Self::in_folder(&env::temp_dir(), 0o600, &name, Target::Remote(upload_to(target)?)),
            false => Self::create(target, &name),
        };
        create().map_err(|error| error.in_file(&name))
    }

    fn create(target: &Path, name: &str) -> Result<Self> {
        let former = match fs::metadata(target) {
            Ok(found) => {
                ensure!(!found.is_dir(), Misuse, "the target is a directory");
                ensure!(found.is_file(), Misuse, "the target is a device, a pipe or a socket, not a file");
                Some(Box::new((Disk::open(target, Access::Edit, Locking::BestEffort)?, found)))
            }
            Err(error) if error.kind() == ErrorKind::NotFound => None,
            Err(error) => return Err(error.into()),
        };
        let target = follow_links(target)?;
        let named = target.file_name().is_some() && !target.as_os_str().as_encoded_bytes().ends_with(b"/");
        ensure!(named, Misuse, "the target is not the name of a file");
        // Until it has the permissions of the file that it replaces, the draft is private.
        let mode = if former.is_some() { 0o600 } else { 0o666 };
        Self::in_folder(folder_of(&target), mode, name, Target::Local { path: target.clone(), former })
    }

    fn in_folder(folder: &Path, mode: u32, name: &str, target: Target) -> Result<Self> {
        let create = |path: &Path| fs::File::options().write(true).create_new(true).mode(mode).open(path);
        let path = tempfile::Builder::new().prefix(".esker-").suffix(".tmp").make_in(folder, create)?;
        let path = path.into_temp_path();
        let disk = Disk::open(&path, Access::Edit, Locking::Off)?;
        Ok(Self { path, store: Arc::new(Disguised { disk, name: name.to_owned() }), target })
    }

    pub fn store(&self) -> Arc<dyn Store> {
        self.store.clone()
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn folder(&self) -> &Path {
        folder_of(&self.path)
    }

    /// Gives the draft the target's name. It was made from `sources`.
    pub fn publish(self, sources: &[&Path]) -> Result<()> {
        let name = self.store.name.clone();
        self.replace(sources).map_err(|error| error.in_file(name))
    }

    fn replace(self, sources: &[&Path]) -> Result<()> {
        let file = self.store.disk.file();
        let (path, former) = match self.target {
            Target::Local { path, former } => (path, former),
            Target::Remote(upload) => return upload(file),
        };
        if let Some((_, former)) = former.as_deref() {
            // Only root can give a file away, and only a member can give it to a group.
            let _ = fchown(file, Some(former.uid()), Some(former.gid()))
                .or_else(|_| fchown(file, None, Some(former.gid())));
            file.set_permissions(former.permissions())?;
            // A copy onto itself is about to be the only copy.
            if is_among(former, sources) {
                file.sync_all()?;
            }
        }
        self.path.persist(path).map_err(|refusal| Error::from(refusal.error))
    }
}

/// Whether the file with this metadata is at one of `paths`.
pub fn is_among(file: &Metadata, paths: &[&Path]) -> bool {
    let same = |found: Metadata| (found.dev(), found.ino()) == (file.dev(), file.ino());
    paths.iter().any(|path| fs::metadata(path).is_ok_and(same))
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
