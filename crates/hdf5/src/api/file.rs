//! The handle on a file.

pub mod linked;

use std::ops::Deref;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Weak};
use std::time::Duration;

use esker_array::{Datatype, parallel};
use esker_error::{Error, ErrorKind, Result, ensure, error, fail};
use esker_store::sync::RwLock;
use esker_store::{Access, Ending, FileState, Gate, Share, Store, Terms, Transaction, Transactional};

use self::linked::Linked;
use crate::format::file_space::FileSpace;
use crate::format::global_heap::HeapId;
use crate::format::header::{Header, flag, kind};
use crate::format::{Libver, Sizes};
use crate::journal::{Advance, Journal};
use crate::object::reference::Home;
use crate::transaction::{Engine, GROUP_SPARE, Options, Slot, group_header};
use crate::{Dataset, DatasetSpec, Group, Object, TypeSpec};

/// An open file. Clones share it, and it closes when the last of them and of its objects' handles goes.
#[derive(Clone)]
pub struct File(pub(crate) Arc<Opening>);

/// What one call to open gave. All that write one file in a process have the same [`Shared`].
pub(crate) struct Opening {
    shared: Arc<Shared>,
    pub share: Share,
    /// Whether other openings can share its state.
    may_share: bool,
    pub linked: Linked,
}

impl Deref for Opening {
    type Target = Shared;

    fn deref(&self) -> &Shared {
        &self.shared
    }
}

pub(crate) struct Shared {
    /// `None` once the file is closed.
    engine: RwLock<Option<Engine>>,
    root: Arc<Slot>,
    name: String,
    pub options: Options,
    pub home: Home,
    sizes: Sizes,
    superblock_version: u8,
    user_block: u64,
    /// The process that may write, if any may.
    writer: Option<u32>,
    generation: AtomicU64,
    pub gate: Gate,
}

#[derive(Clone)]
pub(crate) struct WeakFile(Weak<Opening>);

impl WeakFile {
    pub fn upgrade(&self) -> Option<File> {
        self.0.upgrade().map(File).filter(File::is_open)
    }

    pub fn is(&self, file: &File) -> bool {
        self.0.as_ptr() == Arc::as_ptr(&file.0)
    }

    pub fn is_dropped(&self) -> bool {
        self.0.strong_count() == 0
    }
}

impl PartialEq for File {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0.shared, &other.0.shared)
    }
}

impl Eq for File {}

impl File {
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Self::open_with(path, Access::Read, &Options::default())
    }

    /// A writer shares the state of one that the process has already. For a reader, that one commits first.
    pub fn open_with(path: impl AsRef<Path>, access: Access, options: &Options) -> Result<Self> {
        options.check()?;
        let path = path.as_ref();
        let open = || Shared::open(esker_store::open(path, access, options.locking)?, access, options);
        if access == Access::Read {
            return esker_store::commit_for_reader(path).and_then(|()| open()).map(|it| Self::new(it, false));
        }
        let &Options { durable, confine, locking, libver, .. } = options;
        let conflict =
            |has: &Shared| (libver != Libver::default() && libver != has.options.libver).then_some("libver");
        let terms = Terms { durable, confine, locking };
        esker_store::open_writer(path, access, terms, conflict, open).map(|it| Self::new(it, true))
    }

    /// Shares nothing with the process's other handles.
    pub fn from_store(store: Arc<dyn Store>, access: Access, options: &Options) -> Result<Self> {
        Shared::open(store, access, options).map(|it| Self::new(it, false))
    }

    fn new(shared: Arc<Shared>, may_share: bool) -> Self {
        Self(Arc::new(Opening { shared, share: Share::default(), may_share, linked: Linked::default() }))
    }

    pub(crate) fn downgrade(&self) -> WeakFile {
        WeakFile(Arc::downgrade(&self.0))
    }

    pub(crate) fn view<T>(&self, read: impl FnOnce(&Engine) -> Result<T>) -> Result<T> {
        self.0
            .engine
            .read()
            .as_ref()
            .filter(|_| self.is_open())
            .ok_or_else(|| self.0.closed())
            .and_then(|engine| self.0.on_threads(|| read(engine)))
            .map_err(|error| error.in_file(self.name()))
    }

    /// Runs `change` with the engine to itself. An error from its store ends writing; any other must leave the
    /// transaction whole, or say otherwise through [`Engine::fail`].
    pub(crate) fn edit<T>(&self, change: impl FnOnce(&mut Engine) -> Result<T>) -> Result<T> {
        if self.0.may_share && self.is_open() {
            for owner in self.0.linked.owners().iter().filter_map(WeakFile::upgrade) {
                Transaction::extend(&owner, self).map_err(|error| error.in_file(self.name()))?;
            }
        }
        let edit = || {
            self.with_engine(|engine| {
                self.0.edit(engine, |engine| {
                    let result = change(engine)?;
                    engine.destroy_temporaries()?;
                    if engine.is_full() {
                        engine.spill()?;
                    }
                    Ok(result)
                })
            })
        };
        if self.0.may_share { self.0.share.edit(&self.0.gate, edit) } else { edit() }
    }

    fn with_engine<T>(&self, work: impl FnOnce(&mut Engine) -> Result<T>) -> Result<T> {
        self.0.with_engine(|engine| {
            if !self.is_open() {
                return Err(self.0.closed());
            }
            let result = work(engine);
            self.keep_if_edited(Some(engine));
            result
        })
    }

    pub fn name(&self) -> &str {
        &self.0.name
    }

    pub(crate) fn sizes(&self) -> Sizes {
        self.0.sizes
    }

    pub(crate) fn libver(&self) -> Libver {
        self.0.options.libver
    }

    pub fn superblock_version(&self) -> u8 {
        self.0.superblock_version
    }

    pub fn user_block(&self) -> u64 {
        self.0.user_block
    }

    pub fn space(&self) -> Result<FileSpace> {
        self.view(|engine| Ok(engine.space))
    }

    /// Whether the file was written with its metadata first. Later edits add theirs wherever there is room.
    pub fn has_metadata_first(&self) -> Result<bool> {
        self.view(|engine| Ok(engine.front()?.is_some()))
    }

    pub fn is_writable(&self) -> bool {
        self.0.writer.is_some()
    }

    pub fn is_open(&self) -> bool {
        self.0.share.is_open()
    }

    /// Changes with each refresh and rollback, after which nothing that was read before can be trusted.
    pub fn generation(&self) -> u64 {
        self.0.generation.load(Ordering::Acquire) + self.0.linked.changes()
    }

    pub fn store(&self) -> Result<Arc<dyn Store>> {
        self.view(|engine| Ok(engine.pager.journal.volume().store.clone()))
    }

    /// Whether another handle is writing the file, or may be on another machine.
    pub fn has_writer(&self) -> Result<bool> {
        self.view(|engine| engine.pager.journal.volume().has_writer())
    }

    pub fn root(&self) -> Group {
        Group(self.handle(self.0.root.clone()))
    }

    fn handle(&self, slot: Arc<Slot>) -> Object {
        Object { file: self.clone(), slot }
    }

    /// The object whose header is at `address`.
    pub fn object_at(&self, address: u64) -> Result<Object> {
        self.view(|engine| {
            let slot = engine.slots.get(address);
            slot.read(&engine.pager).and_then(|node| node.kind()).map_err(|error| match error.kind() {
                ErrorKind::Damaged => error!(
                    NotFound,
                    "there is no object at address {address}: it was deleted, or the file is damaged ({})",
                    error.cause()
                ),
                _ => error,
            })?;
            Ok(self.handle(slot))
        })
    }

    /// Makes a group that has no name yet.
    pub fn create_group(&self, track_order: bool) -> Result<Group> {
        self.create_group_with(track_order, false)
    }

    /// Makes a group that has no name yet, and may record when it changes.
    pub fn create_group_with(&self, track_order: bool, track_times: bool) -> Result<Group> {
        self.edit(|engine| {
            let header = group_header(engine.pager.sizes, track_order, track_times);
            Ok(Group(self.handle(engine.create_object(header, GROUP_SPARE)?)))
        })
    }

    /// Makes a dataset that has no name yet.
    pub fn create_dataset(&self, spec: &DatasetSpec) -> Result<Dataset> {
        self.create_dataset_having(spec, Vec::new())
    }

    /// Makes a named datatype that has no name yet.
    pub fn create_datatype(&self, datatype: &Datatype) -> Result<Object> {
        let mut header = Header::new(false, false);
        header.set(
            kind::DATATYPE,
            flag::CONSTANT | flag::DO_NOT_SHARE,
            &TypeSpec::from(datatype.clone()).stored_in(self)?.message,
        );
        self.edit(|engine| {
            let slot = engine.create_object(header, 12)?;
            // Its users find it in the journal.
            let mut node = slot.write(&engine.pager)?;
            engine.store(slot.address, &mut node)?;
            Ok(self.handle(slot.clone()))
        })
    }

    pub(crate) fn heap_object(&self, id: HeapId) -> Result<Vec<u8>> {
        self.view(|engine| engine.heap.with_heap_object(&engine.pager, id, |object| Ok(object.to_vec())))
    }

    pub(crate) fn add_heap_object(&self, object: &[u8]) -> Result<HeapId> {
        self.edit(|engine| engine.heap.add_heap_object(&mut engine.pager, object))
    }

    /// Runs several edits while other threads can neither commit nor do the same.
    pub fn as_one_step<T>(&self, edits: impl FnOnce() -> T) -> T {
        self.0.gate.as_one_step(edits)
    }

    /// Makes every change since the last commit part of the file, all at once, unless a transaction will. A reader
    /// has nothing to commit.
    pub fn commit(&self) -> Result<()> {
        self.end(Ending::Commit).map_err(|error| error.in_file(self.name()))
    }

    /// Forgets every change since the last commit. Handles on the objects that were made since then end.
    pub fn rollback(&self) -> Result<()> {
        self.end(Ending::Rollback)
    }

    /// Drops the changes since the last commit, of which `error` has left a part undone. Later commits report that.
    pub fn abandon(&self, error: Error) -> Error {
        let error = self.0.gate.note_loss(error);
        // The first error is the one to report.
        let _ = self.apply(Ending::Rollback);
        error
    }

    /// Commits, and keeps freed space from reuse from now on, so that stock SWMR readers can follow.
    pub fn set_swmr(&self) -> Result<()> {
        self.as_one_step(|| {
            ensure!(!self.0.gate.is_held(), Misuse, "cannot start SWMR mode inside a transaction");
            self.commit()?;
            self.edit(|engine| {
                // Another thread may have written since.
                engine.commit(false)?;
                engine.pager.journal.writer().map(|writer| writer.swmr = true)
            })
        })
    }

    /// From now on, a chunk or a contiguous array of `threshold` bytes or more starts at a multiple of `interval`.
    pub fn set_alignment(&self, threshold: u64, interval: u64) -> Result<()> {
        self.edit(|engine| {
            engine.pager.journal.writer().map(|writer| writer.alignment = (threshold, interval))
        })
    }

    /// Moves a reader to the last commit of the file and of those that it has led to. Says whether any is a new one.
    pub fn refresh(&self) -> Result<bool> {
        // In this order, a source is at least as new as whatever this file says of it.
        Ok(self.advance(false)?.is_some_and(|advance| advance.changed) | self.refresh_linked()?)
    }

    /// Moves to the last commit, or with `stepping` to the next. `None` if all that was read still holds.
    pub(crate) fn advance(&self, stepping: bool) -> Result<Option<Advance>> {
        self.with_engine(|engine| engine.refresh(stepping))
    }

    pub(crate) fn is_behind(&self) -> Result<bool> {
        self.view(|engine| match &engine.pager.journal {
            Journal::Reader(snapshot) => snapshot.is_behind(),
            Journal::Writer(_) => fail!(Misuse, "the writer cannot wait for a commit: only it can make one"),
        })
    }

    /// Waits until [`File::refresh`] finds a later commit. Says whether one came in time.
    pub fn wait(&self, timeout: Option<Duration>) -> Result<bool> {
        parallel::poll(timeout, || Ok((self.is_behind()? || self.0.linked.has_family()) && self.refresh()?))
    }

    /// Commits, and ends every handle that came from this opening. The process's last writer also removes the log.
    /// The file is closed even if this fails.
    pub fn close(&self) -> Result<()> {
        self.end(Ending::Close).map_err(|error| error.in_file(self.name()))
    }

    /// Rolls back and closes, with no moment between in which another thread could write.
    pub fn discard(&self) -> Result<()> {
        self.end(Ending::Discard)
    }

    /// Whether the file no longer holds what this writer left in it, as after a copy over it.
    pub fn is_overwritten(&self) -> bool {
        self.0.is_overwritten()
    }
}

impl Transactional for File {
    fn gate(&self) -> &Gate {
        &self.0.gate
    }

    fn share(&self) -> Option<&Share> {
        self.0.may_share.then_some(&self.0.share)
    }

    fn check_sound(&self) -> Result<()> {
        if self.is_writable() && self.is_open() { self.0.check_sound() } else { self.view(|_| Ok(())) }
    }

    fn apply(&self, ending: Ending) -> Result<()> {
        match ending {
            Ending::Commit if !self.is_writable() => self.check_sound(),
            Ending::Commit | Ending::Rollback => {
                self.with_engine(|engine| self.0.end_changes(engine, ending))
            }
            Ending::Close | Ending::Discard => {
                self.let_go();
                self.0.share.leave(&self.0.gate, || self.0.close(ending == Ending::Close))
            }
        }
    }

    fn end_linked(&self, ending: Ending) -> Result<()> {
        let files =
            if matches!(ending, Ending::Close | Ending::Discard) { self.opened() } else { self.edited() };
        files.iter().filter(|file| file.is_writable()).map(|file| file.end(ending)).fold(Ok(()), Result::and)
    }
}

/// For the process's list of writers, which acts through no handle.
impl Transactional for Shared {
    fn gate(&self) -> &Gate {
        &self.gate
    }

    fn check_sound(&self) -> Result<()> {
        self.with_engine(|engine| self.edit(engine, |_| Ok(())))
    }

    fn apply(&self, ending: Ending) -> Result<()> {
        match ending {
            Ending::Commit | Ending::Rollback => self.with_engine(|engine| self.end_changes(engine, ending)),
            Ending::Close | Ending::Discard => self.close(ending == Ending::Close),
        }
    }
}

impl FileState for Shared {
    fn store(&self) -> Result<Arc<dyn Store>> {
        self.with_engine(|engine| Ok(engine.pager.journal.volume().store.clone()))
    }

    fn is_overwritten(&self) -> bool {
        self.engine.read().as_ref().is_some_and(|engine| match &engine.pager.journal {
            Journal::Writer(writer) => {
                writer.volume.store.is_stale()
                    || writer.check_tenure().is_err_and(|error| error.kind() == ErrorKind::Locked)
            }
            Journal::Reader(_) => false,
        })
    }
}

impl Shared {
    fn open(store: Arc<dyn Store>, access: Access, options: &Options) -> Result<Arc<Self>> {
        let name = store.name();
        let engine = Engine::open(store, access, options).map_err(|error| error.in_file(&name))?;
        let root = engine.slots.get(engine.pager.superblock.root);
        root.path.get_or_init(|| "/".into());
        Ok(Arc::new(Self {
            root,
            name,
            options: options.clone(),
            home: engine.home,
            sizes: engine.pager.sizes,
            superblock_version: engine.pager.superblock.version,
            user_block: engine.pager.journal.volume().base,
            writer: (access != Access::Read).then(esker_store::process_id),
            generation: 0.into(),
            gate: Gate::default(),
            engine: RwLock::new(Some(engine)),
        }))
    }

    fn on_threads<T>(&self, work: impl FnOnce() -> T) -> T {
        if self.options.keeps_to_caller { parallel::with_threads(1, work) } else { work() }
    }

    fn closed(&self) -> Error {
        let loss = self.gate.check_no_loss().err().filter(|_| !self.gate.has_handles());
        error!(
            Closed,
            "{}",
            loss.as_ref().map_or("the file is closed".into(), |loss| loss.cause().to_string())
        )
    }

    fn with_engine<T>(&self, work: impl FnOnce(&mut Engine) -> Result<T>) -> Result<T> {
        let mut engine = self.engine.write();
        let result = engine.as_mut().ok_or_else(|| self.closed()).and_then(|engine| {
            let result = work(engine);
            self.generation.store(engine.generation(), Ordering::Release);
            result
        });
        result.map_err(|error| error.in_file(&self.name))
    }

    fn end_changes(&self, engine: &mut Engine, ending: Ending) -> Result<()> {
        if ending == Ending::Commit {
            return self.edit(engine, |engine| engine.commit(false));
        }
        engine.rollback();
        Ok(())
    }

    fn edit<T>(&self, engine: &mut Engine, change: impl FnOnce(&mut Engine) -> Result<T>) -> Result<T> {
        let forked = self.writer.is_some_and(|process| process != esker_store::process_id());
        ensure!(!forked, ReadOnly, "a forked process cannot write through its parent's handle");
        /// Ends writing if the edit panics.
        struct Guard<'a>(&'a mut Engine);
        impl Drop for Guard<'_> {
            fn drop(&mut self) {
                self.0.fail(error!(Misuse, "an edit was abandoned half way"));
            }
        }
        engine.pager.journal.writer()?;
        let guard = Guard(engine);
        let result = parallel::with_interrupt(None, || self.on_threads(|| change(guard.0)));
        std::mem::forget(guard);
        let is_fatal = |error: &Error| error.kind() == ErrorKind::Io && !error.is_external();
        let result = result.map_err(|error| if is_fatal(&error) { engine.fail(error) } else { error });
        engine.roll_back_if_failed();
        result
    }

    fn close(&self, keep: bool) -> Result<()> {
        let Some(mut engine) = self.engine.write().take() else { return Ok(()) };
        if self.writer != Some(esker_store::process_id()) {
            return Ok(());
        }
        if !keep {
            engine.rollback();
        }
        let failed = engine.pager.journal.writer().is_err();
        let commit = |engine: &mut Engine| {
            engine.commit(true)?;
            engine.heap.compact(&mut engine.pager)?;
            engine.commit(true)?;
            engine.compact()?;
            engine.commit(true)
        };
        let committed = if failed && !keep { Ok(()) } else { self.edit(&mut engine, commit) };
        let Journal::Writer(writer) = &mut engine.pager.journal else { return committed };
        let closed = writer.close();
        committed.and(if failed { Ok(()) } else { closed }).map_err(|error| error.in_file(&self.name))
    }
}

impl Drop for Opening {
    fn drop(&mut self) {
        if self.writer.is_some() {
            self.share.abandon(&*self.shared);
        }
    }
}
