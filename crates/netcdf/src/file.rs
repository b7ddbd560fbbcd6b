//! Opening, creating and committing a file of any kind.

use std::ops::Deref;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use esker_error::{Error, Result};
use esker_store::{Access, Ending, FileState, Gate, Loaded, Locking, Share, Store, Terms, Transactional};

use crate::classic::{self, Classic};
use crate::model::{Model, ROOT};
use crate::netcdf4::Netcdf4;
use crate::status::{refusal, require};
use crate::{Dimension, Group, Type, UserType};

/// The five kinds of netCDF file. The values are netCDF-C's `NC_FORMAT_*`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// CDF-1.
    Classic = 1,
    /// CDF-2.
    Offset64 = 2,
    Netcdf4 = 3,
    /// netCDF-4, kept to what a classic file can hold.
    Netcdf4Classic = 4,
    /// CDF-5.
    Data64 = 5,
}

impl Kind {
    pub fn is_hdf5(self) -> bool {
        matches!(self, Self::Netcdf4 | Self::Netcdf4Classic)
    }

    /// What `ncdump -k` prints.
    pub fn name(self) -> &'static str {
        match self {
            Self::Classic => "classic",
            Self::Offset64 => "64-bit offset",
            Self::Netcdf4 => "netCDF-4",
            Self::Netcdf4Classic => "netCDF-4 classic model",
            Self::Data64 => "cdf5",
        }
    }

    /// Whether variables and attributes of this kind of file can have the type.
    pub fn holds(self, datatype: &Type) -> bool {
        match self {
            Self::Netcdf4 => true,
            Self::Data64 => datatype.id() <= Type::UInt64.id(),
            _ => datatype.id() <= Type::Double.id(),
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Options {
    pub locking: Locking,
    /// A commit survives a loss of power.
    pub durable: bool,
    /// Follow links and sources only to files in this file's folder.
    pub confine: bool,
    /// What is read goes into a copy, which takes nothing from outside this file's folder unasked.
    pub embeds: bool,
    /// If not the usual, the most bytes to keep of decoded chunks, and as many of metadata and edits.
    pub memory: Option<usize>,
    /// Small reads and writes of a classic file go through pages in memory, as netCDF-C's do without `NC_SHARE`.
    /// Values that are overwritten may then pass between processes only at a commit and a refresh.
    pub buffered: bool,
    /// A reader takes the whole file into memory, and reads from there.
    pub load: bool,
}

impl Options {
    fn terms(&self) -> Terms {
        Terms { durable: self.durable, confine: self.confine, locking: self.locking }
    }
}

/// The room that a classic file leaves for its header and its fixed variables to grow, as `nc__enddef` takes it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Padding {
    pub header_free: u64,
    pub fixed_align: u64,
    pub fixed_free: u64,
    pub record_align: u64,
}

impl Default for Padding {
    fn default() -> Self {
        Self { header_free: 0, fixed_align: 1, fixed_free: 0, record_align: 1 }
    }
}

/// An open netCDF file. Closing it commits, and so does dropping the last handle to anything in it.
///
/// There is no define mode: definitions reach the file when a write or a commit needs them.
#[derive(Clone)]
pub struct File(pub(crate) Arc<Opening>);

/// What one call to open gave. All that write one file in a process have the same [`Shared`].
pub(crate) struct Opening {
    shared: Arc<Shared>,
    share: Share,
    /// Answers in the model's place once this opening has closed and others go on.
    closed: OnceLock<Box<dyn Model>>,
}

struct Shared {
    model: Box<dyn Model>,
}

impl Deref for Opening {
    type Target = dyn Model;

    #[inline]
    fn deref(&self) -> &Self::Target {
        &**self.closed.get().unwrap_or(&self.shared.model)
    }
}

impl Drop for Opening {
    fn drop(&mut self) {
        if self.shared.model.is_writable() {
            self.share.abandon(&*self.shared);
        }
    }
}

impl Shared {
    fn open(store: Arc<dyn Store>, access: Access, options: &Options, by_path: bool) -> Result<Arc<Self>> {
        let open = || -> Result<Box<dyn Model>> {
            let mut magic = [0; 4];
            let len = store.read_up_to(0, &mut magic)?;
            require!(len > 0, WrongFormat, ENOTNC, "the file is empty");
            if classic::is_classic(magic) {
                if options.load && access == Access::Read {
                    return Ok(Box::new(Classic::open(
                        Arc::new(Loaded::new(store.clone())?),
                        false,
                        options,
                        false,
                    )?));
                }
                return Ok(Box::new(Classic::open(store.clone(), access == Access::Edit, options, by_path)?));
            }
            Ok(Box::new(Netcdf4::open(store.clone(), access, options)?))
        };
        let model = open().map_err(|error| error.in_file(store.name()))?;
        Ok(Arc::new(Self { model }))
    }

    fn create(store: Arc<dyn Store>, kind: Kind, options: &Options) -> Result<Arc<Self>> {
        let create = || -> Result<Box<dyn Model>> {
            if kind.is_hdf5() {
                return Ok(Box::new(Netcdf4::create(store.clone(), kind, options)?));
            }
            Ok(Box::new(Classic::create(store.clone(), kind, options)?))
        };
        let model = create().map_err(|error| error.in_file(store.name()))?;
        Ok(Arc::new(Self { model }))
    }
}

impl Transactional for Shared {
    fn gate(&self) -> &Gate {
        self.model.gate()
    }

    fn check_sound(&self) -> Result<()> {
        self.model.check_sound()
    }

    fn apply(&self, ending: Ending) -> Result<()> {
        match ending {
            Ending::Commit => self.model.commit(),
            Ending::Rollback => self.model.rollback(),
            Ending::Close | Ending::Discard => self.model.close(ending == Ending::Close),
        }
    }
}

impl FileState for Shared {
    fn store(&self) -> Result<Arc<dyn Store>> {
        self.model.store()
    }

    fn is_overwritten(&self) -> bool {
        self.model.hdf5().is_some_and(esker_hdf5::File::is_overwritten)
            || self.model.classic().is_some_and(Classic::is_overwritten)
    }
}

impl File {
    /// Opens a file of any kind, or plain HDF5, to read.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Self::open_with(path, Access::Read, &Options::default())
    }

    /// `access` is `Read` or `Edit`. A writer shares the state of one that the process has already. For a reader,
    /// that one commits first.
    pub fn open_with(path: impl AsRef<Path>, access: Access, options: &Options) -> Result<Self> {
        require!(matches!(access, Access::Read | Access::Edit), Misuse, EINVAL, "a new file needs a kind");
        let path = path.as_ref();
        if access == Access::Read {
            return esker_store::commit_for_reader(path).and_then(|()| Self::open_last_commit(path, options));
        }
        let open = || Shared::open(esker_store::open(path, access, options.locking)?, access, options, true);
        esker_store::open_writer(path, access, options.terms(), |_| None, open).map(Self::new)
    }

    /// Opens a file to read, and leaves the changes of this process's writer uncommitted.
    pub fn open_last_commit(path: &Path, options: &Options) -> Result<Self> {
        let store = esker_store::open(path, Access::Read, options.locking)?;
        Shared::open(store, Access::Read, options, true).map(Self::new)
    }

    /// `access` is `Read` or `Edit`.
    pub fn from_store(store: Arc<dyn Store>, access: Access, options: &Options) -> Result<Self> {
        require!(matches!(access, Access::Read | Access::Edit), Misuse, EINVAL, "a new file needs a kind");
        Shared::open(store, access, options, false).map(Self::new)
    }

    fn new(shared: Arc<Shared>) -> Self {
        Self(Arc::new(Opening { shared, share: Share::default(), closed: OnceLock::new() }))
    }

    /// Creates a file, replacing one that exists.
    pub fn create(path: impl AsRef<Path>, kind: Kind) -> Result<Self> {
        Self::create_with(path, kind, Access::Create, &Options::default())
    }

    /// `access` is `Create` or `CreateNew`.
    pub fn create_with(
        path: impl AsRef<Path>,
        kind: Kind,
        access: Access,
        options: &Options,
    ) -> Result<Self> {
        let creates = matches!(access, Access::Create | Access::CreateNew);
        require!(creates, Misuse, EINVAL, "a file that exists keeps its kind");
        let path = path.as_ref();
        let create = || Shared::create(esker_store::open(path, access, options.locking)?, kind, options);
        esker_store::open_writer(path, access, options.terms(), |_| None, create).map(Self::new).map_err(
            |error| match error.kind() {
                esker_error::ErrorKind::Exists => error.with_code(crate::status::EEXIST),
                _ => error,
            },
        )
    }

    /// Creates a file in a store, dropping what the store held.
    pub fn create_in(store: Arc<dyn Store>, kind: Kind, options: &Options) -> Result<Self> {
        Shared::create(store, kind, options).map(Self::new)
    }

    /// Names this file in the error, if there is one.
    pub(crate) fn named<T>(&self, result: Result<T>) -> Result<T> {
        result.map_err(|error: Error| error.in_file(self.0.name()))
    }

    /// Makes a change, so that this opening learns if another drops it.
    #[inline(always)]
    pub fn edit<T>(&self, change: impl FnOnce() -> T) -> T {
        self.0.share.edit(self.gate(), change)
    }

    /// Rises with the first change that another opening makes after a commit.
    pub fn foreign_changes(&self) -> usize {
        self.0.share.foreign_changes(self.gate())
    }

    pub(crate) fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0.shared, &other.0.shared)
    }

    /// Tells this file from the others that are open.
    pub fn key(&self) -> usize {
        Arc::as_ptr(&self.0.shared).addr()
    }

    pub fn root(&self) -> Group {
        Group { file: self.clone(), key: ROOT }
    }

    /// What messages call the file.
    pub fn name(&self) -> String {
        self.0.name()
    }

    pub fn kind(&self) -> Result<Kind> {
        self.named(self.0.kind())
    }

    pub fn store(&self) -> Result<Arc<dyn Store>> {
        self.named(self.0.store())
    }

    pub fn is_writable(&self) -> bool {
        self.0.is_writable()
    }

    pub fn is_open(&self) -> bool {
        self.0.is_open()
    }

    /// Whether it is a classic file that had a writer's log when it was opened.
    pub fn had_log(&self) -> bool {
        self.0.had_log()
    }

    /// The HDF5 file under a netCDF-4 file.
    pub fn hdf5(&self) -> Option<&esker_hdf5::File> {
        self.0.shared.model.hdf5()
    }

    /// The group whose [`Group::id`] is `id`.
    pub fn group_by_id(&self, id: i32) -> Result<Option<Group>> {
        Ok(self.named(self.0.group_by_id(id))?.map(|key| Group { file: self.clone(), key }))
    }

    pub fn dimension_by_id(&self, id: i32) -> Result<Option<Dimension>> {
        Ok(self.named(self.0.dimension_by_id(id))?.map(|key| Dimension { file: self.clone(), key }))
    }

    /// An atomic or a user-defined type.
    pub fn type_by_id(&self, id: i32) -> Result<Option<Type>> {
        match Type::atomic(id) {
            None => Ok(self.named(self.0.type_by_id(id))?.map(|found| Type::User(found.0))),
            atomic => Ok(atomic),
        }
    }

    /// How many ids its user-defined types take.
    pub fn type_count(&self) -> Result<usize> {
        self.named(self.0.type_count())
    }

    /// The group that defines a type of this file.
    pub fn group_of_type(&self, user: &UserType) -> Result<Group> {
        let found = self.0.type_by_id(user.id()).and_then(|found| {
            let found = found.filter(|found| found.0 == *user);
            found.ok_or_else(|| refusal!(WrongType, EBADTYPE, "type {} is not in this file", user.name()))
        });
        Ok(Group { file: self.clone(), key: self.named(found)?.1 })
    }

    /// As `nc_set_fill`, and returns the former setting. In a netCDF-4 file it applies to the variables that are
    /// defined afterwards.
    pub fn set_fill(&self, fill: bool) -> Result<bool> {
        self.named(self.0.set_fill(fill))
    }

    /// Gives every definition its place in the file now, as `nc_enddef` does, and reports a passed size limit.
    /// No other call needs this first.
    pub fn end_definitions(&self, padding: Option<Padding>) -> Result<()> {
        self.named(self.0.end_definitions(padding))
    }

    /// Commits, unless a transaction will.
    pub fn commit(&self) -> Result<()> {
        self.named(self.end(Ending::Commit))
    }

    /// Returns to the last commit. Handles to what was defined since then become errors.
    pub fn rollback(&self) -> Result<()> {
        self.named(self.end(Ending::Rollback))
    }

    /// Moves a reader to the latest commit, and says whether there was a new one. Handles stay valid.
    pub fn refresh(&self) -> Result<bool> {
        self.named(self.0.refresh())
    }

    /// Waits for a later commit and moves to it. Says whether one came in time.
    pub fn wait(&self, timeout: Option<std::time::Duration>) -> Result<bool> {
        let misuse = refusal!(Misuse, EPERM, "the writer cannot wait for a commit: only it can make one");
        self.named(if self.is_writable() { Err(misuse) } else { Ok(()) })?;
        esker_array::parallel::poll(timeout, || self.refresh())
    }

    /// Whether another handle is writing the file, or may be on another machine.
    pub fn has_writer(&self) -> Result<bool> {
        let store = self.store()?;
        self.named(self.hdf5().map_or_else(|| classic::has_writer(&*store), esker_hdf5::File::has_writer))
    }

    /// Commits and closes. Closing again does nothing.
    pub fn close(&self) -> Result<()> {
        self.named(self.end(Ending::Close))
    }

    /// Rolls back and closes, with no moment between in which another thread could write.
    pub fn discard(&self) -> Result<()> {
        self.named(self.end(Ending::Discard))
    }
}

impl Transactional for File {
    fn gate(&self) -> &Gate {
        self.0.shared.gate()
    }

    fn share(&self) -> Option<&Share> {
        Some(&self.0.share)
    }

    fn check_sound(&self) -> Result<()> {
        self.named(self.0.check_sound())
    }

    fn end_linked(&self, ending: Ending) -> Result<()> {
        // All openings have the same links.
        let stays = matches!(ending, Ending::Close | Ending::Discard) && self.gate().is_shared();
        let hdf5 = self.hdf5().filter(|_| self.0.share.is_open());
        hdf5.map_or(Ok(()), |file| file.end_linked(if stays { Ending::Commit } else { ending }))
    }

    fn apply(&self, ending: Ending) -> Result<()> {
        self.named(match ending {
            Ending::Commit => self.0.commit(),
            Ending::Rollback => self.0.rollback(),
            Ending::Close | Ending::Discard => {
                if self.gate().is_shared() {
                    self.0.closed.get_or_init(|| Box::new(Classic::closed(self.name())));
                }
                self.0.share.leave(self.gate(), || self.0.shared.apply(ending))
            }
        })
    }
}
