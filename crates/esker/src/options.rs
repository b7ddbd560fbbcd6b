//! How a file is opened.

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
    /// Make a file. It replaces one that exists, unless that is open elsewhere.
    Create,
    /// Make a file, failing if one exists.
    CreateNew,
    /// Change an HDF5 file, or make it if there is none. It is h5py's mode `a`.
    EditOrCreate,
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
            Mode::EditOrCreate => Access::EditOrCreate,
            Mode::Create => Access::Create,
            Mode::CreateNew => Access::CreateNew,
        }
    }
}
