//! The ids of dimensions, and which dimension a variable means by one.
//!
//! netCDF-C gives each id once in a file. Other writers count from 0 in each group, and a group that is copied in
//! brings its own ids. So a stated id counts only along with the variable's place and scales. Callers see ids that
//! differ, and the first definition stores those, since netCDF-C takes the last dimension that has an id.

use esker_error::Result;
use foldhash::HashMap;

use super::attributes::{DIMENSION_ID, set_scalar};
use super::tree::{DimensionNode, Identity, Tree, seat};
use crate::model::Key;
use crate::status::require;

impl Tree {
    pub fn seat_dimension(&mut self, mut node: DimensionNode) -> Key {
        let (group, stated_id) = (node.group, node.stated_id);
        let by_name = self.former(group, Identity::DimensionName(node.name.clone()));
        let by_id = stated_id.and_then(|id| self.former(group, Identity::DimensionId(id)));
        let former = by_name.filter(|&key| stated_id.is_none() || self.dimensions[key].repeats).or(by_id);
        // Callers may hold the id that it was given in place of its own.
        let old = former.map(|key| &self.dimensions[key]).filter(|old| old.life.stale && old.repeats);
        let id = old.map_or(stated_id, |old| old.id).filter(|_| stated_id.is_some());
        node.repeats = old.is_some();
        let key = seat(&mut self.dimensions, former, |node| node.life, node);
        stated_id.into_iter().for_each(|id| self.state_id(key, id));
        id.into_iter().for_each(|id| self.offer_id(key, id));
        key
    }

    /// Gives the dimension this id, unless another has it.
    fn offer_id(&mut self, key: Key, id: i32) {
        match *self.found.dimensions_by_id.entry(id).or_insert(key) {
            holder if holder == key => self.dimensions[key].id = Some(id),
            holder => [holder, key].into_iter().for_each(|key| self.dimensions[key].repeats = true),
        }
    }

    fn state_id(&mut self, key: Key, id: i32) {
        self.dimensions[key].stated_id = Some(id);
        self.found.dimensions_by_stated_id.entry((self.dimensions[key].group, id)).or_default().push(key);
    }

    fn next_id(&mut self) -> Result<i32> {
        require!(self.found.next_dimension_id < i32::MAX, Limit, EMAXDIMS, "no dimension id is left");
        self.found.next_dimension_id += 1;
        Ok(self.found.next_dimension_id - 1)
    }

    /// Counts a dimension as netCDF-C does: it gets the next id unless it has one.
    pub fn number_dimension(&mut self, key: Key) -> Result<()> {
        if let Some(id) = self.dimensions[key].stated_id {
            self.found.next_dimension_id = self.found.next_dimension_id.max(id + 1);
            return Ok(());
        }
        let id = self.next_id()?;
        self.state_id(key, id);
        self.offer_id(key, id);
        Ok(())
    }

    /// Gives new ids to the dimensions whose own were taken, once all are counted.
    pub fn number_repeats(&mut self) -> Result<()> {
        let beyond = self.found.dimensions_by_id.keys().map(|id| id + 1).max().unwrap_or(0);
        self.found.next_dimension_id = self.found.next_dimension_id.max(beyond);
        for key in 0..self.dimensions.len() {
            if !self.dimensions[key].life.stale && self.dimensions[key].id.is_none() {
                let id = self.next_id()?;
                self.offer_id(key, id);
            }
        }
        Ok(())
    }

    /// The dimensions met so far that state this id, in `group` and above it, nearest first.
    pub fn stating(&self, group: Key, id: i32) -> impl Iterator<Item = Key> {
        let within = move |group| self.found.dimensions_by_stated_id.get(&(group, id));
        self.lineage(group).filter_map(within).flatten().copied()
    }

    /// Whether an axis of `len` elements can lie along the dimension.
    pub fn fits(&self, dimension: Key, len: u64) -> bool {
        self.dimensions[dimension].unlimited || self.dimensions[dimension].len == len
    }

    /// Makes the file state every id as callers see it, and makes phony dimensions real. Otherwise a new dimension
    /// would renumber those that store no id, and netCDF-C would mistake those whose ids repeat.
    pub fn pin_dimensions(&mut self) -> Result<()> {
        if self.found.pinned {
            return Ok(());
        }
        // A scale that several links lead to has room for one id.
        let (mut stored, mut restated) = (HashMap::default(), foldhash::HashSet::default());
        let mut keys = Vec::from_iter(0..self.dimensions.len());
        keys.sort_by_key(|&key| self.dimensions[key].id != self.dimensions[key].stated_id);
        for key in keys {
            let node = &self.dimensions[key];
            let own = !node.life.stale && self.holds(&self.groups[node.group].object);
            let Some(mut id) = node.id.filter(|_| own) else { continue };
            match self.scale(key) {
                Some(scale) if self.holds(scale) => {
                    id = *stored.entry(scale.address()).or_insert(id);
                    if node.stated_id != Some(id) || scale.attribute(DIMENSION_ID)?.is_none() {
                        set_scalar(scale, DIMENSION_ID, id)?;
                    }
                }
                Some(_) => continue,
                None => {
                    self.found.edits.rescaled.insert(key);
                    self.touch(node.group, &node.name.clone());
                }
            }
            if self.dimensions[key].stated_id.replace(id) != Some(id) {
                restated.insert(key);
            }
        }
        for (key, node) in self.variables.iter().enumerate().filter(|(_, node)| !node.life.stale) {
            if node.misnumbered || node.axes.iter().flatten().any(|axis| restated.contains(axis)) {
                self.found.edits.unattached.insert(key);
            }
        }
        self.found.pinned = true;
        Ok(())
    }
}
