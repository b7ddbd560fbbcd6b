//! What netCDF-C keeps for an open file beyond the data model: define mode, and the ids that were handed out.

use std::ffi::c_int;
use std::path::PathBuf;
use std::sync::Arc;

use bstr::BString;
use esker_netcdf::status::*;
use esker_netcdf::{Attribute, File, Group, Kind, MAX_NAME, Padding, Storage, Variable};
use foldhash::HashMap;
use parking_lot::{Mutex, MutexGuard};

use crate::boundary::{Result, require};
use crate::constants::NC_SHARE;
use crate::drafts::Drafts;
use crate::lent::Lent;
use crate::settings::{self, ChunkCache};

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Mode {
    #[default]
    Data,
    /// Define mode, from `nc_create`.
    Creating,
    /// Define mode, from `nc_redef`.
    Redefining,
    /// Define mode, which a netCDF-4 file enters by itself.
    Implied,
}

/// A group's id and a variable's.
pub type VariableId = (c_int, c_int);

#[derive(Default)]
pub struct State {
    pub mode: Mode,
    /// The file's count of other ids' changes, as it was at `nc_create` or `nc_redef`.
    pub foreign_changes: usize,
    pub drafts: Drafts,
    /// A name costs a look in an index, but an id alone costs a scan, so each id that is given out is kept.
    pub groups: HashMap<c_int, Group>,
    pub variables: HashMap<VariableId, Variable>,
    /// The attributes that a netCDF-4 reader listed last. Programs go on to ask for each in turn.
    pub listed: Option<(VariableId, Arc<Vec<Attribute>>)>,
    /// The settings of the netCDF-4 variables that were defined here, which are reported as they were given.
    pub defined: HashMap<VariableId, Storage>,
    /// For each group, the ids of the netCDF-4 variables that no `nc_enddef` has seen.
    pub unended: HashMap<c_int, std::ops::Range<c_int>>,
    pub caches: HashMap<VariableId, ChunkCache>,
    /// How long each name that was shortened in data mode may grow again there.
    rooms: HashMap<(Namespace, Vec<u8>), usize>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Namespace {
    Dimensions,
    Variables,
    AttributesOf(c_int),
}

pub struct Session {
    pub file: File,
    pub path: BString,
    /// The mode that it was opened or created with.
    pub flags: c_int,
    pub cache: ChunkCache,
    /// The caller's memory, if the file came from there.
    pub lent: Option<Lent>,
    /// Where `nc_create` made the file, and its identity then.
    pub created: Option<(PathBuf, (u64, u64))>,
    state: Mutex<State>,
}

impl Session {
    /// Gives a file the process's settings.
    pub fn new(
        file: File,
        path: &[u8],
        flags: c_int,
        mode: Mode,
        lent: Option<Lent>,
        created: Option<(PathBuf, (u64, u64))>,
    ) -> Result<Self> {
        settings::align(&file)?;
        let state = Mutex::new(State { mode, ..State::default() });
        Ok(Self { file, path: path.into(), flags, cache: ChunkCache::current(), lent, created, state })
    }

    /// Never held while values move.
    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }

    pub fn is_classic(&self) -> bool {
        self.file.hdf5().is_none()
    }

    /// Whether the program must enter and leave define mode itself.
    pub fn is_strict(&self) -> Result<bool> {
        Ok(self.file.kind()? != Kind::Netcdf4)
    }

    /// Whether other processes expect to see each change, and this one theirs.
    pub fn is_shared(&self) -> bool {
        self.flags & NC_SHARE != 0 && self.is_classic()
    }

    /// The status for a name that was not found.
    pub fn absent(&self, name: &[u8], status: c_int) -> c_int {
        if name.len() > MAX_NAME && !self.is_classic() { EMAXNAME } else { status }
    }

    pub fn is_defining(&self) -> bool {
        self.state().mode != Mode::Data
    }

    pub fn require_writable(&self) -> Result {
        require(self.file.is_writable(), EPERM)
    }

    pub fn require_netcdf4(&self) -> Result {
        require(!self.is_classic(), ENOTNC4)
    }

    /// For a call that needs define mode.
    pub fn begin_defining(&self) -> Result {
        let mut state = self.state();
        if state.mode == Mode::Data {
            require(!self.is_strict()?, ENOTINDEFINE)?;
            self.require_writable()?;
            state.mode = Mode::Implied;
        }
        Ok(())
    }

    /// For a call that needs data mode. This does not commit, or an attribute would split a model's step in two.
    pub fn begin_data(&self) -> Result {
        let mut state = self.state();
        if state.mode != Mode::Data {
            require(!self.is_strict()?, EINDEFINE)?;
            self.leave_define_mode(&mut state, None)?;
        }
        Ok(())
    }

    pub fn leave_define_mode(&self, state: &mut State, padding: Option<Padding>) -> Result {
        state.drafts.finish()?;
        self.file.end_definitions(padding)?;
        state.mode = Mode::Data;
        Ok(())
    }

    /// For a rename, which the classic model allows in data mode only if the header does not grow.
    pub fn require_room(&self, among: Namespace, old: &[u8], new: &[u8]) -> Result {
        let mut state = self.state();
        if state.mode != Mode::Data || !self.is_strict()? {
            return Ok(());
        }
        let room = state.rooms.get(&(among, old.to_vec())).copied().unwrap_or(old.len());
        require(new.len() <= room, ENOTINDEFINE)?;
        if self.is_classic() {
            state.rooms.insert((among, new.to_vec()), room);
        }
        Ok(())
    }

    /// Follows a change that may have been made in data mode.
    pub fn changed(&self) -> Result {
        if self.is_shared() && !self.is_defining() {
            self.file.commit()?;
        }
        Ok(())
    }

    /// Moves a reader to the latest commit. The writer may have changed what an id means, so ids are found anew.
    pub fn refresh(&self) -> Result {
        let mut state = self.state();
        state.listed = None;
        if self.file.refresh()? {
            state.variables.clear();
        }
        Ok(())
    }

    /// Commits, and closes the file unless another id shares it. A type that was never completed is dropped.
    pub fn close(&self) -> Result {
        let types = self.state().drafts.finish();
        self.file.close()?;
        types
    }
}
