//! How a file is opened, and how a new array is stored.

use esker_codec::{Filter, id};
use esker_store::{Access, Locking};

/// What opening a file may do to it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Mode {
    /// Read one commit, until the handle is refreshed.
    #[default]
    Read,
    /// Change a file that exists.
    Edit,
    /// Make a file, replacing one that exists.
    Create,
    /// Make a file, failing if one exists.
    CreateNew,
}

/// How to open a file.
#[derive(Clone, Debug, Default)]
pub struct Options {
    pub(crate) mode: Mode,
    pub(crate) durable: bool,
    pub(crate) confine: bool,
    pub(crate) locking: Locking,
}

impl Options {
    /// The usual options for `mode`.
    pub fn new(mode: Mode) -> Self {
        Self { mode, ..Self::default() }
    }

    /// Makes each commit survive a loss of power, at the cost of one sync.
    #[must_use]
    pub fn durable(self, durable: bool) -> Self {
        Self { durable, ..self }
    }

    /// Follows external links, external storage and virtual sources only within the file's folder.
    #[must_use]
    pub fn confine(self, confine: bool) -> Self {
        Self { confine, ..self }
    }

    /// Takes no locks, unless `HDF5_USE_FILE_LOCKING` asks for them. Nothing then keeps a stock writer out.
    #[must_use]
    pub fn without_locks(self) -> Self {
        Self { locking: Locking::declined(), ..self }
    }

    pub(crate) fn access(&self) -> Access {
        match self.mode {
            Mode::Read => Access::Read,
            Mode::Edit => Access::Edit,
            Mode::Create => Access::Create,
            Mode::CreateNew => Access::CreateNew,
        }
    }
}

/// How a new dataset or variable is stored. The default is contiguous, with no filter.
#[derive(Clone, Debug, Default)]
pub struct Storage {
    pub(crate) chunks: Option<Vec<u64>>,
    pub(crate) filters: Vec<Filter>,
}

impl Storage {
    /// Stores the array in chunks of this shape. If a filter or growth needs chunks and none is given, Esker picks
    /// them as netCDF-C does.
    #[must_use]
    pub fn chunks(self, shape: &[u64]) -> Self {
        Self { chunks: Some(shape.to_vec()), ..self }
    }

    /// Groups the elements' bytes by significance before compressing, which suits numbers.
    #[must_use]
    pub fn shuffle(mut self) -> Self {
        self.filters.retain(|filter| filter.id != id::SHUFFLE);
        self.filters.insert(0, Filter::shuffle());
        self
    }

    /// Compresses with deflate, at a level from 0 to 9.
    #[must_use]
    pub fn deflate(self, level: u32) -> Self {
        self.filter(id::DEFLATE, &[level])
    }

    /// Adds any filter, by the number that The HDF Group registers: 32015 is Zstandard.
    #[must_use]
    pub fn filter(mut self, id: u16, parameters: &[u32]) -> Self {
        self.filters.push(Filter::new(id, parameters));
        self
    }
}
