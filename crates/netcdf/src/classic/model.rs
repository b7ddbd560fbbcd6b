//! The data model's calls on a classic file: which lock each takes, and what it asks of the [`State`].
//!
//! [`State`]: super::state::State

use std::sync::Arc;

use bstr::{BString, ByteSlice};
use esker_array::{Dims, Elements, Selection, byte_len, repeat_into, zeroed};
use esker_error::Result;
use esker_store::{Gate, Store};

use super::handle::Classic;
use super::lookup::id;
use super::ranges::PIECE;
use crate::model::{Key, Model, Owner};
use crate::{Attribute, FILL_VALUE, Kind, Layout, Padding, Storage, Type, bounds};

impl Drop for Classic {
    fn drop(&mut self) {
        // Nobody is left to hear of an error.
        let _ = self.close(self.gate.may_commit_on_drop());
    }
}

impl Model for Classic {
    fn name(&self) -> String {
        self.name.clone()
    }

    fn classic(&self) -> Option<&Classic> {
        Some(self)
    }

    fn kind(&self) -> Result<Kind> {
        Ok(self.state()?.header.kind)
    }

    fn store(&self) -> Result<Arc<dyn Store>> {
        Ok(self.state()?.store.clone())
    }

    fn is_writable(&self) -> bool {
        self.writable
    }

    fn is_open(&self) -> bool {
        self.state.read().is_some()
    }

    fn set_fill(&self, fill: bool) -> Result<bool> {
        self.watch(self.editing()?.set_fill(fill))
    }

    fn end_definitions(&self, padding: Option<Padding>) -> Result<()> {
        self.watch(self.editing()?.place(Some(padding.unwrap_or_default())))
    }

    fn gate(&self) -> &Gate {
        &self.gate
    }

    fn check_sound(&self) -> Result<()> {
        let state = self.state()?;
        if !self.writable {
            return Ok(());
        }
        self.check_writable()?;
        self.watch(state.journal()?.lock().log.check(false))
    }

    fn commit(&self) -> Result<()> {
        if self.writable { self.watch(self.editing()?.commit(false)) } else { self.state().map(drop) }
    }

    fn rollback(&self) -> Result<()> {
        let mut state = self.alone()?;
        if self.is_writer() { self.watch(state.rollback()) } else { Ok(()) }
    }

    fn refresh(&self) -> Result<bool> {
        let mut state = self.alone()?;
        if self.writable { Ok(false) } else { state.refresh(self.by_path) }
    }

    fn close(&self, keep: bool) -> Result<()> {
        let Some(mut state) = self.state.write().take().filter(|_| self.is_writer()) else { return Ok(()) };
        let committed = if keep { self.check_writable().and_then(|()| state.commit(true)) } else { Ok(()) };
        let tidied = state.rollback().and_then(|()| state.journal()?.lock().close());
        // The commit's error is the one to report, whatever becomes of the tidying.
        committed.and(tidied).and(state.store.check_close())
    }

    fn had_log(&self) -> bool {
        self.state().is_ok_and(|state| state.had_log)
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
        self.editing()?.add_dimension(name, len)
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
        self.editing()?.rename_dimension(at, name)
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
        self.editing()?.add_variable(name, datatype, axes, &storage)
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
        self.watch(self.editing()?.set_storage(at, &storage))
    }

    fn fill_value(&self, at: Key) -> Result<Elements> {
        Ok(self.state()?.variable(at)?.fill_value())
    }

    fn rename_variable(&self, at: Key, name: BString) -> Result<()> {
        self.editing()?.rename_variable(at, name)
    }

    fn read(&self, at: Key, selection: &Selection) -> Result<Elements> {
        let state = self.state()?;
        let variable = state.variable(at)?;
        bounds::check(selection, &state.shape(variable))?;
        let len = byte_len(&selection.shape(), variable.datatype.size())?;
        if len > PIECE && !self.writable {
            state.check_stored(variable, selection)?;
        }
        drop(state);
        let mut bytes = zeroed(len)?;
        self.read_into(at, selection, &mut bytes)?;
        Ok(bytes.into())
    }

    fn read_into(&self, at: Key, selection: &Selection, out: &mut [u8]) -> Result<()> {
        self.reading(|state| {
            let variable = state.variable(at)?;
            bounds::check(selection, &state.shape(variable))?;
            bounds::check_buffer(selection, variable.datatype.size(), out.len())?;
            if id(at) >= state.body.placement.count {
                repeat_into(out, &if variable.no_fill { Vec::new() } else { variable.fill_value().bytes });
            } else if !out.is_empty() {
                state.read(variable, selection, out)?;
            }
            Ok(())
        })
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
        self.watch(self.editing()?.set_attribute(owner, attribute))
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
