//! The output while it is being written: a file beside the target, which replaces it whole or vanishes.
//! Where a rename cannot do that, the finished bytes are copied into the target.

use std::env;
use std::fs::{self, File};
use std::io::{ErrorKind, Read};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, OnceLock};
use std::time::SystemTime;

use esker_error::{Error, Result, ensure, fail};
use esker_store::platform;
use esker_store::{Access, Disk, Locking, Sighting, Store, Upload, heritage, identity, upload_to};
use tempfile::TempPath;

/// As many symbolic links as Linux follows.
const MOST_LINKS: usize = 40;
/// The bytes that are copied into a target at once.
const PIECE: usize = 4 << 20;

const PREFIX: &str = ".esker-";
const SUFFIX: &str = ".tmp";

pub struct Draft {
    path: TempPath,
    /// The target's, for messages.
    name: String,
    /// Opened when it is first needed. A writer that opens the path and finds it open elsewhere must search every
    /// process for stock readers.
    store: OnceLock<Arc<Disguised>>,
    target: Target,
    /// How many other processes were told where to write, and are not known to have finished.
    guests: Arc<AtomicU64>,
    /// Whether it takes the owner and the permissions of the file that it replaces.
    inherits: bool,
    /// The time to give it, in place of now.
    modified: Option<SystemTime>,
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

impl Former {
    fn check_unchanged(&self, path: &Path) -> Result<()> {
        let held = platform::stat(self.disk.file())?;
        let is_there = identity(path).is_none_or(|file| file == held.identity());
        let is_unchanged = is_there && self.disk.version()? == self.version;
        ensure!(is_unchanged, Locked, "another program has written to the file meanwhile");
        Ok(())
    }

    /// Whether somebody may mean to read the new bytes through a descriptor, as of a temporary file.
    fn is_awaited(&self, path: &Path) -> Result<bool> {
        Ok(self.disk.size()? == 0 || is_descriptor(path) || platform::is_written_here(path))
    }

    /// Copies `draft` into the file. What is longer goes first, so that a full disk leaves the old bytes.
    fn overwrite(self, path: &Path, draft: &Disk, durable: bool, modified: Option<SystemTime>) -> Result<()> {
        self.check_unchanged(path)?;
        drop(self);
        Disk::check_unread(path)?;
        let file = Disk::open(path, Access::Edit, Locking::BestEffort)?;
        let (old, new, mut buffer) = (file.size()?, draft.size()?, vec![0; PIECE]);
        let mut copy = |from: u64, to: u64| {
            for offset in (from..to).step_by(PIECE) {
                let piece = &mut buffer[..(to - offset).min(PIECE as u64) as usize];
                draft.read_at(offset, piece).and_then(|()| file.write_at(offset, piece))?;
            }
            file.check_close()
        };
        copy(old, new).inspect_err(|_| _ = file.set_size(old))?;
        copy(0, old.min(new))?;
        file.set_size(new)?;
        // Only the owner may set it.
        _ = modified.map(|time| file.file().set_modified(time));
        if durable || old > 0 {
            file.sync()?;
        }
        file.check_close()
    }
}

/// Whether `path` stands for an open file, which need have no name.
fn is_descriptor(path: &Path) -> bool {
    platform::lists_descriptors(folder_of(path))
}

/// Whether a folder refuses a new name, though its files may be written.
fn is_closed(error: &std::io::Error) -> bool {
    use ErrorKind::{CrossesDevices, PermissionDenied, ReadOnlyFilesystem, ResourceBusy};
    matches!(error.kind(), PermissionDenied | ReadOnlyFilesystem | ResourceBusy | CrossesDevices)
}

impl Target {
    fn of(target: &Path) -> Result<Self> {
        if esker_store::is_url(target) {
            return Ok(Self::Remote(upload_to(target)?));
        }
        let (former, path) = (lock(target)?, follow_links(target)?);
        let named = path.file_name().is_some() && !path.to_string_lossy().ends_with(std::path::is_separator);
        ensure!(named, Misuse, "the target is not the name of a file");
        Ok(Self::Local { path, former })
    }

    fn new_draft(&self) -> Result<TempPath> {
        // Until it has the permissions of the file that it replaces, the draft is private.
        let elsewhere = || new_file(&env::temp_dir(), true);
        let made = match self {
            Self::Local { path, former: None } => new_file(folder_of(path), false),
            Self::Local { path, .. } if !is_descriptor(path) => new_file(folder_of(path), true)
                .or_else(|error| if is_closed(&error) { elsewhere() } else { Err(error) }),
            _ => elsewhere(),
        };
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

fn new_file(folder: &Path, private: bool) -> std::io::Result<tempfile::NamedTempFile> {
    let create = |path: &Path| platform::create_new(path, private);
    tempfile::Builder::new().prefix(PREFIX).suffix(SUFFIX).make_in(folder, create)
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
        let name = esker_store::shown(target);
        let open = || -> Result<Self> {
            let target = Target::of(target)?;
            let path = target.new_draft()?;
            Ok(Self {
                path,
                name: name.clone(),
                store: OnceLock::new(),
                target,
                guests: Arc::default(),
                inherits: true,
                modified: None,
            })
        };
        open().map_err(|error| error.in_file(&name))
    }

    /// Gives the output the modification time of `source` and, unless it replaces that, its owner and permissions.
    pub(crate) fn resemble(&mut self, source: &Path, is_in_place: bool) -> Result<()> {
        let model = File::open(source)?;
        (self.modified, self.inherits) = (Some(model.metadata()?.modified()?), is_in_place);
        if !is_in_place {
            heritage::imitate(&model, self.opened()?.disk.file())?;
        }
        Ok(())
    }

    /// Another draft in the same folder, for a first pass. It is never published.
    pub(crate) fn scratch(&self) -> Result<Self> {
        let path = new_file(self.folder(), true)
            .map_err(|error| Error::from(error).in_file(&self.name))?
            .into_temp_path();
        let (name, target) = (self.name.clone(), Target::Local { path: self.path.to_owned(), former: None });
        Ok(Self {
            path,
            name,
            store: OnceLock::new(),
            target,
            guests: Arc::default(),
            inherits: true,
            modified: None,
        })
    }

    /// Whether `name` is one that drafts get.
    pub fn is_name(name: &std::ffi::OsStr) -> bool {
        name.to_str().is_some_and(|name| name.starts_with(PREFIX) && name.ends_with(SUFFIX))
    }

    /// Refuses a target that a reader has open, for callers whose readers open a file again by its name.
    pub fn check_unread(target: &Path) -> Result<()> {
        let checked = if target.is_file() { Disk::check_unread(target) } else { Ok(()) };
        checked.map_err(|error| error.in_file(target.display()))
    }

    fn opened(&self) -> Result<Arc<Disguised>> {
        if let Some(store) = self.store.get() {
            return Ok(store.clone());
        }
        // A draft that someone has removed must not come back empty.
        fs::metadata(&self.path)?;
        let disk = Disk::unlocked(&self.path, true)?;
        Ok(self.store.get_or_init(|| Arc::new(Disguised { disk, name: self.name.clone() })).clone())
    }

    /// Nothing syncs it, since it has nothing to protect until it is published.
    pub fn store(&self) -> Result<Arc<dyn Store>> {
        Ok(self.opened().map_err(|error| error.in_file(&self.name))?)
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn folder(&self) -> &Path {
        folder_of(&self.path)
    }

    /// How another process knows the draft, and the count in which it must stand for as long as it may write.
    pub(crate) fn admit_guests(&self) -> Result<(Sighting, Arc<AtomicU64>)> {
        Ok((Sighting::of(&File::open(&self.path)?)?, self.guests.clone()))
    }

    /// Moves the bytes to a new file. Nothing else can stop a process that has the old one open from writing to it.
    fn leave_guests(&mut self) -> Result<()> {
        let (old, path) = (File::open(&self.path)?, self.target.new_draft()?);
        let disk = Disk::unlocked(&path, true)?;
        // A file system that can shares the blocks, or copies them on its server.
        while std::io::copy(&mut (&old).take(64 * PIECE as u64), &mut disk.file())? > 0 {
            esker_array::parallel::check_interrupt()?;
        }
        disk.check_close()?;
        (self.path, self.store) = (path, Arc::new(Disguised { disk, name: self.name.clone() }).into());
        Ok(())
    }

    /// Gives the draft the target's name, and returns a warning for each thing of the old file's that is not kept.
    /// It is synced if it replaces a file, or is to be `durable`.
    pub fn publish(self, durable: bool) -> Result<Vec<String>> {
        let name = self.name.clone();
        let lost = self.replace(durable).map_err(|error| error.in_file(&name))?;
        Ok(heritage::warnings(&name, &lost))
    }

    fn replace(mut self, durable: bool) -> Result<Vec<String>> {
        self.opened()?.disk.check_close()?;
        if self.guests.load(SeqCst) > 0 && matches!(self.target, Target::Local { .. }) {
            self.leave_guests()?;
        }
        let store = self.opened()?;
        let disk = &store.disk;
        self.modified.map(|time| disk.file().set_modified(time)).transpose()?;
        let (path, former) = match self.target {
            Target::Local { path, former: None } => lock(&path).map(|former| (path, former))?,
            Target::Local { path, former } => (path, former),
            Target::Remote(upload) => return upload(disk.file()).map(|()| Vec::new()),
        };
        let mut former = match former {
            Some(former)
                if identity(folder_of(&self.path)) != identity(folder_of(&path))
                    || former.is_awaited(&path)? =>
            {
                return former.overwrite(&path, disk, durable, self.modified).map(|()| Vec::new());
            }
            former => former,
        };
        let inherit = |former: &Former| heritage::hand_down(former.disk.file(), disk.file());
        let mut lost =
            former.as_deref().filter(|_| self.inherits).map(inherit).transpose()?.unwrap_or_default();
        let syncs = durable || former.is_some();
        if syncs {
            platform::sync_all(disk.file(), &self.path)?;
        }
        esker_array::parallel::check_interrupt()?;
        former.iter().try_for_each(|former| former.check_unchanged(&path))?;
        match (platform::rename(&self.path, &path, || former = None), former) {
            (Ok(()), _) => self.path.disable_cleanup(true),
            // The folder is sticky, or the file is mounted on its name.
            (Err(refusal), Some(former)) if is_closed(&refusal) => {
                return former.overwrite(&path, disk, durable, self.modified).map(|()| Vec::new());
            }
            (Err(refusal), _) => return Err(refusal.into()),
        }
        match syncs.then(|| disk.sync_name()) {
            // Some file systems sync no folders.
            Some(Err(error)) if error.code() == Some(platform::EINVAL) => {}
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
        if !path.is_symlink() || is_descriptor(&path) {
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

    fn uncache(&self, range: Range<u64>) -> Result<()> {
        self.disk.uncache(range)
    }

    fn is_draft(&self) -> bool {
        true
    }
}
