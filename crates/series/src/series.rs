//! The handle on a series.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use esker_array::parallel::poll;
use esker_error::{Error, ErrorKind, Result, ensure, fail};
use esker_store::process_id;
use esker_store::sync::Mutex;

use crate::container::Container;
use crate::files::{Files, open_one};
use crate::standard::{self, Outline};
use crate::state::{Shared, State};
use crate::tree::{ITERATIONS, Id, TOP, Tree};
use crate::{Access, Encoding, Format, Indices, Options, Pattern, pattern};

/// How long a linear reader waits for the writer of a BP5 folder that exists to begin its index.
const INDEX_TIMEOUT: Duration = Duration::from_secs(2);

/// An open series. Clones share it, and it closes when the last of them and of its nodes goes.
#[derive(Clone)]
pub struct Series(pub(crate) Arc<Inner>);

/// One group or array. It keeps its iteration in memory, even after that is closed.
#[derive(Clone)]
pub struct Node {
    pub(crate) series: Series,
    /// The series keeps its root itself.
    pub(crate) tree: Option<Shared>,
    pub(crate) id: Id,
}

pub(crate) struct Inner {
    name: String,
    path: PathBuf,
    pub format: Format,
    access: Access,
    pub options: Options,
    process: u32,
    state: Mutex<State>,
}

fn open_files(path: &Path, format: Format, access: Access, options: &Options) -> Result<Box<dyn Container>> {
    let mut container = match Pattern::of(path) {
        Some(pattern) => Box::new(Files::open(pattern, format, access.of_files(), options)?),
        None => open_one(path, format, access.of_files(), options)?,
    };
    if access.is_reading() {
        container.check()?;
    }
    Ok(container)
}

fn await_files(path: &Path, format: Format, options: &Options) -> Result<Box<dyn Container>> {
    let timeout = options.open_timeout.unwrap_or(if path.is_dir() { INDEX_TIMEOUT } else { Duration::ZERO });
    let mut opened = None;
    poll(Some(timeout), || {
        let result = opened.insert(open_files(path, format, Access::ReadLinear, options));
        Ok(!result.as_ref().is_err_and(|error| error.kind() == ErrorKind::NotFound))
    })?;
    opened.expect("there is always a first try")
}

/// A file-based series is known by its name, and HDF5 has no steps.
fn check_encoding(encoding: Encoding, path: &Path, format: Format) -> Result<()> {
    match (encoding, Pattern::of(path)) {
        (Encoding::FileBased, None) => fail!(Misuse, "the name of a file-based series must hold %T"),
        (Encoding::FileBased, _) => {}
        (_, Some(_)) => {
            fail!(Misuse, "a name that holds %T makes a series file-based, not {}", encoding.option())
        }
        (Encoding::VariableBased, _) if format == Format::Hdf5 => {
            fail!(Unsupported, "HDF5 has no steps for a variable-based series: use group_based or file_based")
        }
        _ => {}
    }
    Ok(())
}

fn set_encoding(root: &mut Tree, encoding: Encoding, path: &Path) {
    // openPMD-api records the pattern without its extension.
    standard::set_encoding(root, encoding, path.file_stem().unwrap_or_default().as_encoded_bytes());
}

/// Sees that a writer can go on from `root`, given the encoding that its name suggests.
fn check_continuation(
    root: &Tree,
    usual: Encoding,
    path: &Path,
    format: Format,
    options: &Options,
) -> Result<()> {
    let old = Outline::of(root)?.encoding;
    let (wanted, found) = (options.encoding.unwrap_or(old).option(), old.option());
    ensure!(wanted == found, Misuse, "the series is {found}, and cannot be continued as {wanted}");
    check_encoding(if old == Encoding::VariableBased { old } else { usual }, path, format)
}

fn open_writer(path: &Path, format: Format, access: Access, options: &Options) -> Result<State> {
    ensure!(!esker_store::is_url(path), ReadOnly, "a URL can only be opened for reading");
    let usual = if Pattern::of(path).is_some() { Encoding::FileBased } else { Encoding::GroupBased };
    let encoding = options.encoding.unwrap_or(usual);
    check_encoding(encoding, path, format)?;
    if let Some(folder) = path.parent().filter(|_| access != Access::ReadWrite) {
        std::fs::create_dir_all(folder)?;
    }
    // A restart that is refused must not have dropped any step.
    let may_drop = access.is_appending() && format == Format::Bp5 && usual != Encoding::FileBased;
    if may_drop && options.append_after.is_some_and(|steps| steps != 0) {
        match open_one(path, format, esker_store::Access::Read, options).and_then(|mut old| old.root()) {
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            root => root?.map_or(Ok(()), |root| check_continuation(&root, usual, path, format, options))?,
        }
    }
    let mut container = open_files(path, format, access, options)?;
    let is_new = access.is_creating() || !container.check()?;
    let root = if is_new { None } else { container.root()? };
    let known = if access == Access::ReadWrite { container.indices()?.clone() } else { Indices::default() };
    let has_written = root.is_some();
    let root = match root {
        Some(root) => {
            check_continuation(&root, usual, path, format, options)?;
            if access.is_appending() { container.announce().map(|()| root)? } else { root }
        }
        None => {
            let mut root = standard::new_root();
            set_encoding(&mut root, encoding, path);
            container.publish(&root)?;
            root
        }
    };
    let mut state = State::new(access, format, container, Some(root));
    (state.known, state.has_written) = (known, has_written);
    state.has_encoding = has_written || options.encoding.is_some() || usual == Encoding::FileBased;
    Ok(state)
}

impl Series {
    /// Opens a file, a BP5 dataset, or the files whose names match a pattern with `%T`.
    pub fn open(path: impl AsRef<Path>, access: Access, options: Options) -> Result<Self> {
        let (given, is_new) = (path.as_ref(), access.is_creating());
        let name = esker_store::shown(given);
        let open = || {
            // Files are opened late, and the working directory may change before then.
            let path = if esker_store::is_url(given) { given.into() } else { std::path::absolute(given)? };
            let (path, format) = pattern::resolve(&path, options.format, is_new)?;
            let state = match access {
                Access::ReadOnly => {
                    State::new(access, format, open_files(&path, format, access, &options)?, None)
                }
                Access::ReadLinear => State::new(access, format, await_files(&path, format, &options)?, None),
                _ => open_writer(&path, format, access, &options)?,
            };
            Ok((path, format, Mutex::new(state)))
        };
        let (path, format, state) = open().map_err(|error: Error| error.in_file(&name))?;
        Ok(Self(Arc::new(Inner { name, path, format, access, options, process: process_id(), state })))
    }

    #[inline]
    pub(crate) fn with<T>(&self, call: impl FnOnce(&mut State) -> Result<T>) -> Result<T> {
        let Inner { name, access, process, state, .. } = &*self.0;
        let checked = || {
            let is_own = access.is_reading() || *process == process_id();
            ensure!(is_own, Misuse, "a forked process cannot use its parent's writer");
            call(&mut state.lock())
        };
        checked().map_err(|error| error.in_file(name))
    }

    fn node(&self, tree: Shared) -> Node {
        Node { series: self.clone(), tree: Some(tree), id: TOP }
    }

    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// The absolute path or pattern, with the ending that was found for `.%E`.
    pub fn path(&self) -> &Path {
        &self.0.path
    }

    pub fn format(&self) -> Format {
        self.0.format
    }

    pub fn access(&self) -> Access {
        self.0.access
    }

    pub fn is_open(&self) -> bool {
        self.with(|state| Ok(state.is_open())).unwrap_or(false)
    }

    /// The node that has the series' own attributes.
    pub fn root(&self) -> Node {
        Node { series: self.clone(), tree: None, id: TOP }
    }

    /// The node that has the attributes of the group of iterations.
    pub fn iterations(&self) -> Node {
        Node { id: ITERATIONS, ..self.root() }
    }

    pub fn encoding(&self) -> Result<Encoding> {
        self.with(|state| Ok(Outline::of(state.root()?)?.encoding))
    }

    pub fn set_encoding(&self, encoding: Encoding) -> Result<()> {
        self.with(|state| {
            state.check_writable()?;
            if Outline::of(state.root()?)?.encoding != encoding {
                ensure!(
                    !state.has_written,
                    Misuse,
                    "the encoding cannot change once the series has been written"
                );
                check_encoding(encoding, &self.0.path, self.0.format)?;
                set_encoding(state.root()?, encoding, &self.0.path);
            }
            state.has_encoding = true;
            Ok(())
        })
    }

    /// Why the iterations end early, if they do.
    pub fn damage(&self) -> Option<Error> {
        self.with(|state| Ok(state.container()?.damage())).ok()?
    }

    /// Looks at the numbers of the iterations. An appender has only those that it made.
    pub fn with_indices<T>(&self, look: impl FnOnce(&Indices) -> T) -> Result<T> {
        self.with(|state| state.indices().map(look))
    }

    pub fn contains(&self, index: u64) -> Result<bool> {
        self.with(|state| state.contains(index))
    }

    /// Finds an iteration. A writer makes it if it is new.
    pub fn iteration(&self, index: u64) -> Result<Node> {
        self.with(|state| state.iteration(index)).map(|tree| self.node(tree))
    }

    pub fn remove_iteration(&self, index: u64) -> Result<()> {
        self.with(|state| state.remove(index))
    }

    /// From now on, a writer keeps one iteration open at a time. That makes a new BP5 series variable-based, unless
    /// its encoding has been chosen.
    pub fn make_linear(&self) -> Result<()> {
        self.with(|state| {
            state.check_writable()?;
            if !state.has_encoding && !state.has_written && self.0.format == Format::Bp5 {
                set_encoding(state.root()?, Encoding::VariableBased, &self.0.path);
            }
            (state.is_linear, state.has_encoding) = (true, true);
            Ok(())
        })
    }

    /// Closes a linear writer's iteration, unless it is `index`, and opens that one.
    pub fn advance_to(&self, index: u64) -> Result<Node> {
        let tree = self.with(|state| state.check_writable().and_then(|()| state.advance_to(index)))?;
        Ok(self.node(tree))
    }

    /// The iteration that a linear reader or writer has come to.
    pub fn current(&self) -> Result<Option<Node>> {
        Ok(self.with(|state| Ok(state.current.clone()))?.map(|tree| self.node(tree)))
    }

    /// Whether a linear reader has passed an iteration.
    pub fn has_passed(&self, index: u64) -> Result<bool> {
        self.with(|state| Ok(state.known.contains(index)))
    }

    /// Takes in what a writer has committed since the series was opened, and says whether it may commit more.
    pub fn refresh(&self) -> Result<bool> {
        self.with(|state| if state.access.is_reading() { state.refresh() } else { Ok(false) })
    }

    /// Closes a reader's iteration, and opens the next. While a writer is at work, it waits for one.
    pub fn next(&self, timeout: Option<Duration>) -> Result<Option<Node>> {
        let mut found = None;
        poll(timeout, || {
            self.with(|state| {
                ensure!(state.access.is_reading(), Misuse, "only a reader can follow a series");
                found = state.advance()?;
                if found.is_some() {
                    return Ok(true);
                }
                let has_writer = state.refresh()?;
                found = state.advance()?;
                let damage = state.container()?.damage().filter(|_| found.is_none());
                damage.map_or(Ok(found.is_some() || !has_writer), Err)
            })
        })?;
        Ok(found.map(|tree| self.node(tree)))
    }

    /// Waits until a writer that has just begun has stored the series' attributes.
    pub fn await_root(&self) -> Result<()> {
        let is_ready = |state: &mut State| Ok::<_, Error>(state.container()?.check()? || !state.refresh()?);
        poll(None, || self.with(|state| Ok(!state.access.is_reading() || is_ready(state)?))).map(drop)
    }

    /// Writes the chunks that wait. In HDF5, a writer that is not linear commits its open iterations as they stand.
    pub fn flush(&self) -> Result<()> {
        self.with(State::flush)
    }

    /// Commits the open iterations. The series is closed even if this fails.
    pub fn close(&self) -> Result<()> {
        let is_forked = !self.0.access.is_reading() && self.0.process != process_id();
        if is_forked { Ok(()) } else { self.with(State::close) }
    }

    /// Closes the series without committing its open iterations.
    pub(crate) fn abandon(&self) {
        self.0.state.lock().abandon();
    }
}

impl Drop for Inner {
    fn drop(&mut self) {
        // Only `close` can report a failure. Code that a panic cut short has made half of an iteration.
        if self.process == process_id() && !std::thread::panicking() {
            let _ = self.state.get_mut().close();
        }
    }
}
