//! Classic files: CDF-1, CDF-2 and CDF-5.

mod body;
mod header;
mod header_log;
mod lookup;
mod pages;
mod placement;
mod transaction;
mod values;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use bstr::{BString, ByteSlice};
use esker_array::{ByteOrder, Dims, Elements, Selection, byte_len, repeat_into, zeroed};
use esker_error::{Error, ErrorKind, Result};
use esker_store::Store;
use parking_lot::{MappedRwLockReadGuard, MappedRwLockWriteGuard, RwLock, RwLockReadGuard, RwLockWriteGuard};

pub use header::kind_of;
use header::{Dimension, MAX_RANK, Variable};
use lookup::{check_storage, id, key};
use transaction::{State, closed};

use crate::attribute::AttributeList;
use crate::model::{Key, Model, Owner};
use crate::status::require;
use crate::{Attribute, FILL_VALUE, Kind, Layout, Options, Padding, Storage, Type, bounds};

/// Turns big-endian elements into native ones, or back.
fn swap(bytes: &mut [u8], size: usize) {
    if ByteOrder::NATIVE == ByteOrder::Little && size > 1 {
        esker_array::convert::swap_bytes(bytes, size);
    }
}

pub struct Classic {
    name: String,
    writable: bool,
    by_path: bool,
    /// The process that opened it. A forked one shares the file, and must leave it alone.
    process: u32,
    /// `None` once closed. Reads and writes share it; definitions, growth and commits hold it alone.
    state: RwLock<Option<State>>,
    gaps: RwLock<()>,
    /// Committed values have been overwritten since the last commit.
    overwrote: AtomicBool,
    /// A write has failed, so the transaction must not be committed.
    failed: AtomicBool,
}

impl Classic {
    fn new(state: State, writable: bool, by_path: bool) -> Self {
        let (name, state) = (state.body.store.name(), RwLock::new(Some(state)));
        Self {
            name,
            writable,
            by_path,
            process: if writable { esker_store::process_id() } else { 0 },
            state,
            gaps: RwLock::new(()),
            overwrote: false.into(),
            failed: false.into(),
        }
    }

    pub fn open(store: Arc<dyn Store>, writable: bool, options: &Options, by_path: bool) -> Result<Self> {
        Ok(Self::new(State::open(store, writable, options)?, writable, by_path))
    }

    pub fn create(store: Arc<dyn Store>, kind: Kind, options: &Options) -> Result<Self> {
        Ok(Self::new(State::create(store, kind, options)?, true, false))
    }

    fn state(&self) -> Result<MappedRwLockReadGuard<'_, State>> {
        RwLockReadGuard::try_map(self.state.read(), Option::as_ref).map_err(|_| closed())
    }

    fn alone(&self) -> Result<MappedRwLockWriteGuard<'_, State>> {
        RwLockWriteGuard::try_map(self.state.write(), Option::as_mut).map_err(|_| closed())
    }

    fn is_writer(&self) -> bool {
        self.writable && self.process == esker_store::process_id()
    }

    fn check_writable(&self) -> Result<()> {
        require!(self.writable, ReadOnly, EPERM, "the file is open only for reading");
        require!(
            self.is_writer(),
            ReadOnly,
            EPERM,
            "a forked process cannot write through its parent's handle"
        );
        let sound = !self.failed.load(Ordering::Relaxed);
        require!(sound, Io, EIO, "an earlier write failed, so nothing since the last commit is kept");
        Ok(())
    }

    fn editing(&self) -> Result<MappedRwLockWriteGuard<'_, State>> {
        let state = self.alone()?;
        self.check_writable().map(|()| state)
    }

    /// Notes a failure of the store.
    fn watch<T>(&self, result: Result<T>) -> Result<T> {
        result.inspect_err(|error: &Error| {
            self.failed.fetch_or(error.kind() == ErrorKind::Io, Ordering::Relaxed);
        })
    }

    /// Places the variable, and gives it `records` records if it has any.
    fn make_room(&self, at: Key, records: u64) -> Result<()> {
        let mut state = self.editing()?;
        let records = if state.variable(at)?.is_record() { records } else { 0 };
        self.watch(state.place(None).and_then(|()| state.grow(records)))
    }
}

impl Drop for Classic {
    fn drop(&mut self) {
        // Nobody is left to hear of an error.
        let _ = self.close(true);
    }
}

impl Model for Classic {
    fn name(&self) -> String {
        self.name.clone()
    }

    fn kind(&self) -> Result<Kind> {
        Ok(self.state()?.header.kind)
    }

    fn store(&self) -> Result<Arc<dyn Store>> {
        Ok(self.state()?.store())
    }

    fn is_writable(&self) -> bool {
        self.writable
    }

    fn is_open(&self) -> bool {
        self.state.read().is_some()
    }

    fn set_fill(&self, fill: bool) -> Result<bool> {
        let mut state = self.editing()?;
        let former = !std::mem::replace(&mut state.no_fill, !fill);
        if state.header.variables.iter().any(|variable| variable.no_fill == fill) {
            let change =
                |state: &mut State| state.header.variables.iter_mut().for_each(|v| v.no_fill = !fill);
            self.watch(state.change_fill(change))?;
        }
        Ok(former)
    }

    fn end_definitions(&self, padding: Option<Padding>) -> Result<()> {
        self.watch(self.editing()?.place(Some(padding.unwrap_or_default())))
    }

    fn commit(&self) -> Result<()> {
        if !self.writable {
            return self.state().map(drop);
        }
        let mut state = self.editing()?;
        self.watch(state.commit())?;
        self.overwrote.store(false, Ordering::Relaxed);
        Ok(())
    }

    fn rollback(&self) -> Result<()> {
        let mut state = self.alone()?;
        if self.is_writer() {
            state.rollback()?;
        }
        let undone = !self.overwrote.swap(false, Ordering::Relaxed);
        require!(
            undone,
            Unsupported,
            ENOTNC4,
            "new records and definitions were dropped, but a classic file cannot restore the values that were overwritten"
        );
        Ok(())
    }

    fn refresh(&self) -> Result<bool> {
        let mut state = self.alone()?;
        if self.writable {
            return Ok(false);
        }
        let latest = state.reopened(self.by_path)?;
        let changed = latest.records != state.records || latest.header != state.header;
        *state = latest;
        Ok(changed)
    }

    fn close(&self, keep: bool) -> Result<()> {
        let Some(mut state) = self.state.write().take().filter(|_| self.writable) else { return Ok(()) };
        if !self.is_writer() {
            // Dropping it would remove the parent's temporary copy.
            std::mem::forget(state);
            return Ok(());
        }
        if !keep {
            return state.rollback();
        }
        // The commit's error is the one to report, whatever becomes of the tidying.
        self.check_writable().and_then(|()| state.commit()).inspect_err(|_| drop(state.rollback()))
    }

    fn dimensions(&self, _: Key) -> Result<Vec<Key>> {
        let state = self.state()?;
        Ok((0..).map_while(|id| state.dimension_key(id)).collect())
    }

    fn find_dimension(&self, _: Key, name: &[u8]) -> Result<Option<Key>> {
        let state = self.state()?;
        Ok(state.header.dimension_ids.get(name.as_bstr()).and_then(|&id| state.dimension_key(id)))
    }

    fn dimension_by_id(&self, id: i32) -> Result<Option<Key>> {
        Ok(self.state()?.dimension_key(id as usize))
    }

    fn add_dimension(&self, _: Key, name: BString, len: Option<u64>) -> Result<Key> {
        let mut state = self.editing()?;
        let (header, len, era) = (&state.header, len.unwrap_or(0), state.era);
        let most = match header.kind {
            Kind::Classic => i32::MAX as u64 - 3,
            Kind::Offset64 => u64::from(u32::MAX) - 3,
            _ => u64::MAX - 3,
        };
        require!(
            len <= most,
            Limit,
            EDIMSIZE,
            "dimension {name} is too long for a {} file",
            header.kind.name()
        );
        let lone = len > 0 || header.dimensions.iter().all(|dimension| dimension.len > 0);
        require!(
            lone,
            Misuse,
            EUNLIMIT,
            "{name} would be a second unlimited dimension, which needs netCDF-4"
        );
        let free = !header.dimension_ids.contains_key(&name);
        require!(free, Exists, ENAMEINUSE, "there is already a dimension {name}");
        state.edit().push_dimension(Dimension { name, len, era });
        Ok(key(state.header.dimensions.len() - 1, era))
    }

    fn dimension_id(&self, at: Key) -> Result<i32> {
        self.state()?.dimension(at).map(|_| id(at) as i32)
    }

    fn dimension_name(&self, at: Key) -> Result<BString> {
        Ok(self.state()?.dimension(at)?.name.clone())
    }

    fn dimension_len(&self, at: Key) -> Result<u64> {
        let state = self.state()?;
        state.dimension(at).map(|dimension| if dimension.len == 0 { state.records } else { dimension.len })
    }

    fn is_unlimited(&self, at: Key) -> Result<bool> {
        Ok(self.state()?.dimension(at)?.len == 0)
    }

    fn rename_dimension(&self, at: Key, name: BString) -> Result<()> {
        let mut state = self.editing()?;
        state.dimension(at)?;
        let free = !state.header.dimension_ids.contains_key(&name);
        require!(free, Exists, ENAMEINUSE, "there is already a dimension {name}");
        let header = state.edit();
        header.dimension_ids.remove(&std::mem::replace(&mut header.dimensions[id(at)].name, name.clone()));
        header.dimension_ids.insert(name, id(at));
        Ok(())
    }

    fn variables(&self, _: Key) -> Result<Vec<Key>> {
        let state = self.state()?;
        Ok((0..).map_while(|id| state.variable_key(id)).collect())
    }

    fn variable_count(&self, _: Key) -> Result<usize> {
        Ok(self.state()?.header.variables.len())
    }

    fn find_variable(&self, _: Key, name: &[u8]) -> Result<Option<Key>> {
        let state = self.state()?;
        Ok(state.header.variable_ids.get(name.as_bstr()).and_then(|&id| state.variable_key(id)))
    }

    fn variable_by_id(&self, _: Key, id: usize) -> Result<Option<Key>> {
        Ok(self.state()?.variable_key(id))
    }

    fn add_variable(
        &self,
        _: Key,
        name: BString,
        datatype: &Type,
        axes: &[Key],
        storage: Storage,
    ) -> Result<Key> {
        let mut state = self.editing()?;
        state.check_type(datatype)?;
        check_storage(&storage)?;
        require!(
            axes.len() <= MAX_RANK,
            Limit,
            EMAXDIMS,
            "a variable can have at most {MAX_RANK} dimensions"
        );
        let free = !state.header.variable_ids.contains_key(&name);
        require!(free, Exists, ENAMEINUSE, "there is already a variable of this name");
        let dimensions =
            axes.iter().map(|&at| state.dimension(at).map(|_| id(at))).collect::<Result<Vec<_>>>()?;
        let variable = Variable {
            name,
            shape: state.header.shape_over(&dimensions)?,
            dimensions,
            attributes: AttributeList::default(),
            datatype: datatype.clone(),
            begin: 0,
            no_fill: state.no_fill || storage.no_fill,
            era: state.era,
        };
        state.edit().push_variable(variable);
        Ok(key(state.header.variables.len() - 1, state.era))
    }

    fn variable_id(&self, at: Key) -> Result<i32> {
        self.state()?.variable(at).map(|_| id(at) as i32)
    }

    fn variable_name(&self, at: Key) -> Result<BString> {
        Ok(self.state()?.variable(at)?.name.clone())
    }

    fn variable_type(&self, at: Key) -> Result<Type> {
        Ok(self.state()?.variable(at)?.datatype.clone())
    }

    fn variable_dimensions(&self, at: Key) -> Result<Vec<Key>> {
        let state = self.state()?;
        Ok(state.variable(at)?.dimensions.iter().filter_map(|&id| state.dimension_key(id)).collect())
    }

    fn extent(&self, at: Key) -> Result<Dims> {
        let state = self.state()?;
        Ok(state.shape(state.variable(at)?))
    }

    fn extend(&self, at: Key, extent: &[u64]) -> Result<()> {
        let limits = self.state().and_then(|state| Ok(state.limits(state.variable(at)?)))?;
        bounds::check(&Selection::all(extent), &limits)?;
        self.make_room(at, extent.first().copied().unwrap_or(0))
    }

    fn storage(&self, at: Key) -> Result<Storage> {
        Ok(Storage {
            layout: Layout::Contiguous,
            no_fill: self.state()?.variable(at)?.no_fill,
            ..Storage::default()
        })
    }

    fn set_storage(&self, at: Key, storage: Storage) -> Result<()> {
        let mut state = self.editing()?;
        check_storage(&storage)?;
        let change = |state: &mut State| state.header.variables[id(at)].no_fill = storage.no_fill;
        if state.variable(at)?.no_fill != storage.no_fill && id(at) < state.body.placement.count {
            return self.watch(state.change_fill(change));
        }
        change(&mut state);
        Ok(())
    }

    fn fill_value(&self, at: Key) -> Result<Elements> {
        Ok(self.state()?.variable(at)?.fill_value())
    }

    fn rename_variable(&self, at: Key, name: BString) -> Result<()> {
        let mut state = self.editing()?;
        state.variable(at)?;
        let free = !state.header.variable_ids.contains_key(&name);
        require!(free, Exists, ENAMEINUSE, "there is already a variable {name}");
        let header = state.edit();
        header.variable_ids.remove(&std::mem::replace(&mut header.variables[id(at)].name, name.clone()));
        header.variable_ids.insert(name, id(at));
        Ok(())
    }

    fn read(&self, at: Key, selection: &Selection) -> Result<Elements> {
        let state = self.state()?;
        let variable = state.variable(at)?;
        bounds::check(selection, &state.shape(variable))?;
        let len = byte_len(&selection.shape(), variable.datatype.size())?;
        if len > body::PIECE && !self.writable {
            state.check_stored(variable, selection)?;
        }
        drop(state);
        let mut bytes = zeroed(len)?;
        self.read_into(at, selection, &mut bytes)?;
        Ok(bytes.into())
    }

    fn read_into(&self, at: Key, selection: &Selection, out: &mut [u8]) -> Result<()> {
        let state = self.state()?;
        let variable = state.variable(at)?;
        bounds::check(selection, &state.shape(variable))?;
        bounds::check_buffer(selection, variable.datatype.size(), out.len())?;
        if id(at) >= state.body.placement.count {
            repeat_into(out, &if variable.no_fill { Vec::new() } else { variable.fill_value().bytes });
        } else if !out.is_empty() {
            state.read(variable, selection, out)?;
        }
        Ok(())
    }

    fn write_from(&self, at: Key, selection: &Selection, values: &[u8]) -> Result<()> {
        loop {
            let state = self.state()?;
            self.check_writable()?;
            let variable = state.variable(at)?;
            bounds::check(selection, &state.limits(variable))?;
            bounds::check_buffer(selection, variable.datatype.size(), values.len())?;
            if values.is_empty() {
                return Ok(());
            }
            let records = selection.0.first().filter(|_| variable.is_record()).and_then(|axis| axis.bounds());
            let needed = records.map_or(0, |(_, last)| last + 1);
            if id(at) < state.body.placement.count && needed <= state.records {
                let old = records.is_none_or(|(first, _)| first < state.committed_records);
                if old && id(at) < state.committed_variables && !state.is_in_copy() {
                    self.overwrote.store(true, Ordering::Relaxed);
                }
                return self.watch(state.write(variable, selection, values, &self.gaps));
            }
            drop(state);
            self.make_room(at, needed)?;
        }
    }

    fn attributes(&self, owner: Owner) -> Result<Arc<Vec<Attribute>>> {
        Ok(self.state()?.attributes(owner)?.list().clone())
    }

    fn attribute(&self, owner: Owner, name: &[u8]) -> Result<Option<Attribute>> {
        Ok(self.state()?.attributes(owner)?.get(name).cloned())
    }

    fn set_attribute(&self, owner: Owner, attribute: Attribute) -> Result<()> {
        let mut state = self.editing()?;
        state.check_type(attribute.datatype())?;
        let fits = attribute.len() <= i32::MAX as usize;
        require!(fits, Limit, EINVAL, "attribute {} has too many elements", attribute.name());
        self.watch(state.edit_attributes(owner, attribute.name() == FILL_VALUE, |list| list.set(attribute)))
    }

    fn delete_attribute(&self, owner: Owner, name: &[u8]) -> Result<()> {
        self.watch(
            self.editing()?.edit_attributes(owner, name == FILL_VALUE.as_bytes(), |list| list.delete(name)),
        )
    }

    fn rename_attribute(&self, owner: Owner, old: &[u8], new: BString) -> Result<()> {
        let is_fill = old == FILL_VALUE.as_bytes() || new == FILL_VALUE;
        self.watch(self.editing()?.edit_attributes(owner, is_fill, |list| list.rename(old, new)))
    }
}
