//! Opening and closing: one state for each file, however often it is opened, which lasts while any id needs it.

use std::collections::VecDeque;
use std::ffi::OsStr;
use std::ops::Deref;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering};
use std::sync::{Arc, OnceLock, Weak};

use bstr::BString;
use esker_hdf5::{FileSpace, Libver, Options, Release, Strategy};
use esker_store::{Access, Locking, Store, process_id};
use parking_lot::Mutex;

use super::drivers::Driver;
use super::flags::{CREATE, EXCLUSIVE, SWMR_READ, SWMR_WRITE, TRUNCATE, WRITE};
use super::foreign::ForeignFile;
use super::image::CoreFile;
use super::listing::Listings;
use super::mounts::Mounts;
use super::{Location, creation_of};
use crate::c::*;
use crate::errors;
use crate::plists::{self, Properties};

pub const WEAK: c_int = 1;
pub const SEMI: c_int = 2;
pub const STRONG: c_int = 3;

/// What all openings of one file share.
pub struct Shared {
    pub engine: esker_hdf5::File,
    /// As it was first opened.
    pub access: Held<Properties>,
    /// The same, with what calls on the file have changed.
    pub(super) settings: Mutex<Held<Properties>>,
    /// As it was created, if that was by this opening.
    pub(super) creation: Option<Held<Properties>>,
    pub number: u64,
    /// The process that opened it.
    pub(super) process: u32,
    pub(super) intent: AtomicU32,
    pub(super) degree: c_int,
    pub(super) listings: Listings,
    pub(super) mounts: Mounts,
    /// Whether a path may have stopped leading where it did.
    pub(super) has_stale_paths: AtomicBool,
    /// The last few paths that were moved, each with its new one.
    pub(super) moves: Mutex<VecDeque<(BString, BString)>>,
    pub(super) open_attributes: AtomicU64,
    pub(super) minimizes_headers: AtomicBool,
    /// The objects that the program has asked not to be flushed.
    pub(super) corked: Mutex<foldhash::HashSet<u64>>,
    pub(super) descriptor: OnceLock<(std::fs::File, c_int)>,
    pub(super) foreign: Option<Arc<ForeignFile>>,
    pub(super) memory: Option<Arc<CoreFile>>,
    /// The working directory may have changed since.
    pub(super) path: PathBuf,
}

/// One opening of a file, which its own id and those of its objects share.
pub struct Opened {
    pub(super) shared: Arc<Shared>,
    pub name: BString,
    /// The last id that stood for it.
    pub(super) id: Mutex<hid_t>,
    /// The file that it is mounted in.
    pub(super) parent: Mutex<Weak<Opened>>,
}

impl Deref for Opened {
    type Target = Shared;

    fn deref(&self) -> &Shared {
        &self.shared
    }
}

struct Entry {
    /// A forked child inherits the list, but must open its files anew.
    process: u32,
    /// The device and inode.
    identity: Option<(u64, u64)>,
    file: Weak<Shared>,
}

/// Never held while a file is read or written.
static FILES: esker_store::sync::Mutex<Vec<Entry>> = esker_store::sync::Mutex::new(Vec::new());

fn find(files: &[Entry], identity: Option<(u64, u64)>) -> Option<Arc<Shared>> {
    let same =
        |entry: &&Entry| identity.is_some() && (entry.process, entry.identity) == (process_id(), identity);
    files.iter().filter(same).find_map(|entry| entry.file.upgrade())
}

pub fn path_of(name: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(name))
}

fn options_of(creation: &Properties, access: &Properties) -> Result<Options> {
    let sizes = (creation.address_size, creation.length_size);
    ensure!(sizes == (8, 8), FILE, UNSUPPORTED, "Esker does not support new files with sizes other than 8");
    let [low, high] = [access.libver_low, access.libver_high].map(|bound| Release::ALL[bound as usize]);
    let locking = match (access.locks, access.ignores_disabled_locks) {
        (false, _) => Locking::declined(),
        (true, false) if std::env::var_os("HDF5_USE_FILE_LOCKING").is_none() => Locking::Required,
        (true, _) => Locking::Default,
    };
    Ok(Options {
        locking,
        load: matches!(access.driver.driver, Driver::Core { .. }),
        keeps_to_caller: matches!(access.driver.driver, Driver::Foreign(_)),
        user_block: creation.user_block,
        track_order: creation.link_order != 0,
        track_times: creation.tracks_times,
        space: FileSpace {
            strategy: *Strategy::ALL.get(creation.space_strategy as usize).unwrap_or(&Strategy::Managed),
            persists: creation.space_persists,
            threshold: creation.space_threshold,
            page_size: creation.page_size,
        },
        libver: Libver { low, high },
        ..Options::default()
    })
}

/// The file in memory, if the core driver keeps it from the disk.
fn memory_of(name: &[u8], flags: c_uint, access: &Properties) -> Result<Option<Arc<CoreFile>>> {
    let Driver::Core { is_backed, increment } = access.driver.driver else { return Ok(None) };
    let (path, writes) = (path_of(name), flags & WRITE != 0);
    let callbacks = access.driver.callbacks.clone().unwrap_or_default();
    let holding = |bytes: &[u8]| Ok(Some(Arc::new(CoreFile::new(name, bytes, increment, callbacks)?)));
    match &access.driver.image {
        _ if flags & CREATE != 0 => {
            if is_backed {
                Ok(None)
            } else {
                holding(&[])
            }
        }
        None if is_backed || !writes => Ok(None),
        None => {
            esker_store::commit_for_reader(path)?;
            holding(
                &std::fs::read(path)
                    .map_err(|error| esker_error::Error::from(error).in_file(path.display()))?,
            )
        }
        Some(_) if path.exists() => fail!(FILE, FILEEXISTS, "file already exists"),
        Some(image) if is_backed && writes => {
            esker_store::open(path, Access::CreateNew, Locking::Off)?.write_at(0, image.bytes())?;
            Ok(None)
        }
        Some(image) => holding(image.bytes()),
    }
}

impl Shared {
    /// Also gives the file's identity, if it is on a disk.
    fn open(
        name: &[u8],
        flags: c_uint,
        creation: Option<Held<Properties>>,
        mut access: Held<Properties>,
    ) -> Result<(Self, Option<(u64, u64)>)> {
        static NUMBER: AtomicU64 = AtomicU64::new(1);
        let (path, defaults) = (path_of(name), plists::defaults());
        let options = options_of(creation.as_deref().unwrap_or(&defaults), &access)?;
        if creation.is_some() && access.page_buffer > 0 {
            let page = options.space.page();
            ensure!(
                page.is_some(),
                FILE,
                CANTINIT,
                "Enabling Page Buffering requires PAGE file space strategy"
            );
            let holds_one = page <= Some(access.page_buffer as u64);
            ensure!(holds_one, PAGEBUF, CANTINIT, "Page Buffer size must be >= to the page size");
        }
        let foreign = match &access.driver.driver {
            Driver::Foreign(driver) => Some(Arc::new(ForeignFile::open(driver, name, flags, &access)?)),
            _ => None,
        };
        let memory = memory_of(name, flags, &access)?;
        let store: Option<Arc<dyn Store>> = match &foreign {
            Some(foreign) => Some(foreign.clone()),
            None => memory.clone().map(|memory| memory as _),
        };
        let is_empty = || store.is_some() || path.metadata().is_ok_and(|found| found.len() == 0);
        let mode = match flags {
            _ if flags & EXCLUSIVE != 0 => Access::CreateNew,
            _ if flags & CREATE != 0 => Access::Create,
            _ if flags & WRITE == 0 => Access::Read,
            _ if is_empty() => Access::EditOrCreate,
            _ => Access::Edit,
        };
        let (engine, identity) = match store {
            Some(store) => {
                let engine = esker_hdf5::File::from_store(store, mode, &Options { load: false, ..options })?;
                engine.assume_path(path)?;
                (engine, None)
            }
            None => (esker_hdf5::File::open_with(path, mode, &options)?, esker_store::identity(path)),
        };
        if let Some(creation) = &creation {
            engine.root().set_creation(&creation_of(creation, true))?;
        }
        if flags & WRITE != 0 && access.alignment > 1 {
            engine.set_alignment(access.alignment_threshold, access.alignment)?;
        }
        if flags & SWMR_WRITE != 0 {
            engine.set_swmr()?;
        }
        let page_buffer = engine.space()?.page_buffer(access.page_buffer as u64) as usize;
        if access.driver.image.is_some() || access.page_buffer != page_buffer {
            let mut actual = (*access).clone();
            (actual.driver.image, actual.page_buffer) = (None, page_buffer);
            access = Held::Counted(Arc::new(actual));
        }
        let shared = Self {
            engine,
            degree: degree_of(&access),
            settings: access.clone().into(),
            access,
            creation,
            number: NUMBER.fetch_add(1, Ordering::Relaxed),
            process: process_id(),
            intent: (flags & (WRITE | SWMR_WRITE | SWMR_READ)).into(),
            listings: Listings::default(),
            mounts: Mounts::default(),
            has_stale_paths: false.into(),
            moves: Mutex::default(),
            open_attributes: 0.into(),
            minimizes_headers: false.into(),
            corked: Mutex::default(),
            descriptor: OnceLock::new(),
            foreign,
            memory,
            path: std::path::absolute(path).map_err(esker_error::Error::from)?,
        };
        Ok((shared, identity))
    }

    /// Checks that another opening can have this state.
    fn admit(&self, flags: c_uint, access: &Properties) -> Result {
        ensure!(flags & TRUNCATE == 0, FILE, CANTOPENFILE, "unable to truncate a file which is already open");
        let may_write = self.engine.is_writable();
        ensure!(may_write || flags & WRITE == 0, FILE, CANTOPENFILE, "file is already open for read-only");
        let lacks_swmr = flags & SWMR_WRITE & !self.intent.load(Ordering::Relaxed) != 0;
        ensure!(
            !lacks_swmr,
            FILE,
            CANTOPENFILE,
            "SWMR write access flag not the same for file that is already open"
        );
        ensure!(degree_of(access) == self.degree, FILE, CANTINIT, "file close degree doesn't match");
        let locks = |list: &Properties| (list.locks, list.locks && list.ignores_disabled_locks);
        let agrees =
            locks(access) == locks(&self.access) || std::env::var_os("HDF5_USE_FILE_LOCKING").is_some();
        ensure!(agrees, FILE, CANTINIT, "file locking flag values don't match");
        // A reader keeps no writer out, so there may be a later commit.
        if !may_write {
            self.engine.refresh()?;
        }
        Ok(())
    }

    pub fn check_writable(&self) -> Result {
        ensure!(self.engine.is_writable(), FILE, WRITEERROR, "no write intent on file");
        Ok(())
    }

    /// Makes every change part of the file, all at once.
    pub fn commit(&self) -> Result {
        if !self.engine.is_writable() {
            return Ok(());
        }
        self.listings.drop_unlinked();
        self.engine.commit()?;
        Ok(self.foreign.as_ref().map_or(Ok(()), |foreign| foreign.sync())?)
    }

    fn close(&self) -> Result {
        let closed = if self.engine.is_open() { self.engine.close() } else { Ok(()) };
        self.memory.iter().for_each(|memory| memory.close());
        Ok(closed.and(self.foreign.as_ref().map_or(Ok(()), |foreign| foreign.close()))?)
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        FILES.lock().retain(|entry| entry.file.strong_count() > 0);
        if let Err(failure) = self.close() {
            errors::report("H5Fclose", failure.under(Code::FILE, Code::CANTCLOSEFILE, "can't close file"));
        }
    }
}

fn degree_of(access: &Properties) -> c_int {
    match (access.close_degree, &access.driver.driver) {
        (0, Driver::Foreign(driver)) => driver.degree().max(WEAK),
        (degree, _) => degree.max(WEAK),
    }
}

impl Opened {
    /// With a list for its creation, the file is new.
    pub fn open(
        name: &[u8],
        flags: c_uint,
        creation: Option<Held<Properties>>,
        access: Held<Properties>,
    ) -> Result<Arc<Self>> {
        let is_apart = match access.driver.driver {
            Driver::Core { is_backed, .. } => {
                !is_backed && flags & WRITE != 0 || access.driver.image.is_some()
            }
            Driver::Foreign(_) => true,
            Driver::Plain(_) => false,
        };
        let may_be_open = !is_apart && flags & EXCLUSIVE == 0 && !FILES.lock().is_empty();
        let identity = may_be_open.then(|| esker_store::identity(path_of(name))).flatten();
        let found = find(&FILES.lock(), identity);
        if let Some(shared) = found.filter(|it| it.engine.is_open() && !it.engine.is_overwritten()) {
            return shared.admit(flags, &access).map(|()| Self::new(shared, name));
        }
        let (shared, identity) = Shared::open(name, flags, creation, access)?;
        let shared = Arc::new(shared);
        FILES.lock().insert(0, Entry { process: process_id(), identity, file: Arc::downgrade(&shared) });
        Ok(Self::new(shared, name))
    }

    pub(super) fn new(shared: Arc<Shared>, name: &[u8]) -> Arc<Self> {
        Arc::new(Self { shared, name: name.into(), id: Mutex::new(0), parent: Mutex::default() })
    }

    pub fn root(self: &Arc<Self>) -> Location {
        Location { file: self.clone(), object: (*self.engine.root()).clone(), name: Some("/".into()) }
    }

    /// For an id that is going: closes the file if nothing else holds it, and says whether it did.
    pub fn close_if_last(self: &Arc<Self>) -> Result<bool> {
        let is_last = || Arc::strong_count(self) == 1 && Arc::strong_count(&self.shared) == 1;
        if !is_last() {
            return Ok(false);
        }
        let mut files = FILES.lock();
        if !is_last() {
            return Ok(false);
        }
        files.retain(|entry| entry.file.as_ptr() != Arc::as_ptr(&self.shared));
        drop(files);
        self.shared.close().map(|()| true)
    }
}

pub fn close_all() -> Result {
    let files: Vec<_> = FILES
        .lock()
        .iter()
        .filter(|entry| entry.process == process_id())
        .filter_map(|it| it.file.upgrade())
        .collect();
    let can_close = |file: &&Arc<Shared>| file.foreign.as_ref().is_none_or(|foreign| foreign.can_run());
    let outcomes: Vec<_> = files.iter().filter(can_close).map(|file| file.close()).collect();
    outcomes.into_iter().collect()
}
