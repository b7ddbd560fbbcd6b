//! The files that this process is writing, by identity, so that each has one state whatever name it is opened by.

use std::any::Any;
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant, SystemTime};

use esker_error::{Error, ErrorKind, Result, error};

use crate::platform::{EAGAIN, stat_at};
use crate::sync::Mutex;
use crate::{Access, Ending, Gate, Locking, Store, Transactional, hold_forks, process_id};

/// How long to wait for another thread that has locked the file and is still opening it.
const OPENING_TIME: Duration = Duration::from_secs(5);

/// What all of a process's writing handles on one file share.
pub trait FileState: Transactional + Any {
    fn store(&self) -> Result<Arc<dyn Store>>;

    /// Whether the file no longer holds what this writer left in it, as after a copy over it.
    fn is_overwritten(&self) -> bool;
}

/// The options that a writer must honour for every handle that shares it.
#[derive(Clone, Copy)]
pub struct Terms {
    pub durable: bool,
    pub confine: bool,
    pub locking: Locking,
}

impl Terms {
    /// An option that another opening asks for, and would not get.
    fn conflict(self, asked: Self) -> Option<&'static str> {
        let conflicts = [
            (asked.durable && !self.durable, "durable"),
            (asked.confine && !self.confine, "confine"),
            (asked.locking != Locking::Off && self.locking == Locking::Off, "locking"),
        ];
        conflicts.into_iter().find_map(|(conflicts, name)| conflicts.then_some(name))
    }
}

struct Entry {
    /// A forked child inherits the list, but none of the writers.
    process: u32,
    identity: (u64, u64),
    /// The file's time when it was opened.
    modified: Option<SystemTime>,
    /// The address of the state's gate.
    gate: usize,
    state: Weak<dyn FileState>,
    terms: Terms,
}

/// Never held while a file is read, written or locked.
static WRITERS: Mutex<Vec<Entry>> = Mutex::new(Vec::new());
/// The length of [`WRITERS`], so that a process that only reads takes no lock.
static COUNT: AtomicUsize = AtomicUsize::new(0);
/// Counts the changes to [`WRITERS`].
static CHANGES: AtomicUsize = AtomicUsize::new(0);
/// How many threads are opening a writer that is not yet listed.
static OPENING: AtomicUsize = AtomicUsize::new(0);

/// The device and inode of the file that `path` leads to.
pub fn identity(path: &Path) -> Option<(u64, u64)> {
    stat_at(path).ok().map(|found| found.identity())
}

fn change(edit: impl FnOnce(&mut Vec<Entry>)) {
    let mut writers = WRITERS.lock();
    edit(&mut writers);
    COUNT.store(writers.len(), Ordering::Release);
    CHANGES.fetch_add(1, Ordering::AcqRel);
}

/// The first of this process's writers that is wanted. One whose file has been overwritten is closed instead. Before
/// its first write, only the time that the file was last `modified` may show that.
fn find(
    is_wanted: impl Fn(&Entry) -> bool,
    modified: Option<SystemTime>,
) -> Option<(Arc<dyn FileState>, Terms)> {
    let own = |entry: &&Entry| entry.process == process_id() && is_wanted(entry);
    let (state, terms, opened) = WRITERS
        .lock()
        .iter()
        .filter(own)
        .find_map(|it| Some((it.state.upgrade()?, it.terms, it.modified)))?;
    let is_touched =
        modified.is_some() && modified != opened && state.store().is_ok_and(|it| !it.has_written());
    if !is_touched && !state.is_overwritten() {
        return Some((state, terms));
    }
    let (_busy, gate) = (hold_forks(), state.gate());
    gate.as_one_step(|| {
        if !gate.has_handles() {
            return;
        }
        let _ = state.store().map(|store| store.let_go());
        let _ = gate.close(|| state.apply(Ending::Discard));
        gate.note_loss(error!(Io, "the file was overwritten while it was open, so this handle has closed"));
    });
    None
}

fn find_at(path: &Path, to_write: bool) -> Option<(Arc<dyn FileState>, Terms)> {
    let found = (COUNT.load(Ordering::Acquire) > 0).then(|| stat_at(path).ok())??;
    find(|entry| entry.identity == found.identity(), found.metadata.modified().ok().filter(|_| to_write))
}

pub(crate) fn verify(gate: &Gate) {
    find(|entry| entry.gate == std::ptr::from_ref(gate).addr(), None);
}

pub(crate) fn forget(gate: &Gate) {
    change(|writers| writers.retain(|entry| entry.gate != std::ptr::from_ref(gate).addr()));
}

/// This process's writer of `path`.
pub fn writer_of(path: &Path) -> Option<Arc<dyn FileState>> {
    Some(find_at(path, false)?.0)
}

/// Commits what this process has written to `path`, for a reader that is about to open it. A transaction holds that
/// back, and a writer that has dropped its changes has none.
pub fn commit_for_reader(path: &Path) -> Result<()> {
    let Some(state) = writer_of(path) else { return Ok(()) };
    let _busy = hold_forks();
    state.gate().as_one_step(|| if is_sound(&*state).is_ok() { state.end(Ending::Commit) } else { Ok(()) })
}

fn is_sound(state: &dyn FileState) -> Result<()> {
    state.gate().check_no_loss().and_then(|()| state.check_sound())
}

fn refusal(why: impl std::fmt::Display) -> Error {
    error!(Locked, "this process is already writing the file, {why}").with_code(EAGAIN)
}

/// Gives this process's writer of `path` with one more handle counted, or else the one that `open` makes.
/// `conflict` names any option beyond the `terms` that the new handle asks for, and that the open writer does not honour.
pub fn open_writer<S: FileState>(
    path: &Path,
    access: Access,
    terms: Terms,
    conflict: impl Fn(&S) -> Option<&'static str>,
    open: impl Fn() -> Result<Arc<S>>,
) -> Result<Arc<S>> {
    let join = |found: &Arc<dyn FileState>, has: Terms| {
        if access == Access::Create {
            return Err(refusal("so it cannot be replaced"));
        }
        let state = (found.clone() as Arc<dyn Any + Send + Sync>).downcast::<S>();
        let state = state.map_err(|_| refusal("and netCDF and plain HDF5 cannot share a writer"))?;
        if let Some(option) = has.conflict(terms).or_else(|| conflict(&state)) {
            return Err(refusal(format_args!("with another setting of `{option}`")));
        }
        is_sound(&*state).map_err(|error| refusal(format_args!("and must close it: {}", error.cause())))?;
        state.gate().add_handle();
        Ok(state)
    };
    let (_busy, mut refused_at) = (hold_forks(), None);
    loop {
        let changes = CHANGES.load(Ordering::Acquire);
        if let Some((found, has)) = find_at(path, true).filter(|_| access != Access::CreateNew) {
            // The last handle closes in a step.
            if let Some(joined) =
                found.gate().as_one_step(|| found.gate().has_handles().then(|| join(&found, has)))
            {
                return joined.map_err(|error| error.in_file(path.display()));
            }
        }
        OPENING.fetch_add(1, Ordering::AcqRel);
        let opened = open().inspect(|state| {
            let Ok(found) = stat_at(path) else { return };
            let (identity, modified) = (found.identity(), found.metadata.modified().ok());
            let (gate, weak) = (std::ptr::from_ref(state.gate()).addr(), Arc::downgrade(state));
            state.gate().is_listed.store(true, Ordering::SeqCst);
            change(|writers| {
                writers.push(Entry { process: process_id(), identity, modified, gate, state: weak, terms })
            });
        });
        let has_rival = OPENING.fetch_sub(1, Ordering::AcqRel) > 1;
        let may_be_own = opened.as_ref().is_err_and(|error| error.kind() == ErrorKind::Locked)
            && access != Access::CreateNew
            && (has_rival || CHANGES.load(Ordering::Acquire) != changes);
        if !may_be_own || refused_at.get_or_insert_with(Instant::now).elapsed() > OPENING_TIME {
            return opened;
        }
        std::thread::sleep(Duration::from_millis(1));
    }
}
