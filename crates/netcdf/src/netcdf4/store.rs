//! Bringing the file's links and scales into line with the tree.

use std::cell::OnceCell;
use std::collections::BTreeMap;

use bstr::BString;
use esker_array::parallel::with_interrupt;
use esker_array::{ByteOrder, Datatype};
use esker_error::{Error, Result};
use esker_hdf5::{DatasetSpec, Dataspace, Layout, UNLIMITED, scales};
use foldhash::HashSet;

use super::attributes::{COORDINATES, DIMENSION_ID, integers, set_scalar, store};
use super::members::{BARE_SCALE, NON_COORDINATE};
use super::tree::{Edits, Scale, Tree};
use crate::model::Key;
use crate::{Attribute, Type};

/// A link name that no netCDF object can have.
pub fn aside(number: usize) -> BString {
    format!(" moving {number}").into()
}

impl Tree {
    /// The variable that has the dimension's name and group, and has it as its first axis.
    fn coordinate(&self, dimension: Key) -> Option<Key> {
        let node = &self.dimensions[dimension];
        let namesake = self.groups[node.group].contents.variables.named.get(&node.name).copied();
        namesake.filter(|&key| {
            self.variables[key].axes.as_ref().is_some_and(|axes| axes.first() == Some(&dimension))
        })
    }

    fn link_name(&self, variable: Key) -> BString {
        let node = &self.variables[variable];
        match self.groups[node.group].contents.dimensions.named.get(&node.name) {
            Some(&namesake) if self.coordinate(namesake) != Some(variable) => {
                [NON_COORDINATE, &node.name].concat().into()
            }
            _ => node.name.clone(),
        }
    }

    /// Writes out every definition. If that fails half-way, the transaction is dropped.
    pub fn store_definitions(&mut self) -> Result<()> {
        for key in self.found.edits.variables.clone() {
            if self.variable(key)?.dataset.is_none() {
                self.dataset(key).map_err(|error| error.in_object(&self.variables[key].name))?;
                // The dataset has them now, and plain ones read back the same. Their memory serves the next.
                let is_plain = |it: &Attribute| !matches!(it.datatype(), Type::User(_) | Type::String);
                self.variables[key].attributes.take_if(|list| list.list().iter().all(is_plain));
            }
        }
        let mut edits = std::mem::take(&mut self.found.edits);
        let store = || {
            edits.dimensions.clone().into_iter().try_for_each(|key| self.retire_scale(key, &mut edits))?;
            self.relink(&edits)?;
            self.attach(&mut edits)
        };
        with_interrupt(None, store).map_err(|error| self.abandon(error))
    }

    /// Drops the transaction, of which `error` has left a part undone.
    pub fn abandon(&mut self, error: Error) -> Error {
        let error = self.file.abandon(error);
        self.forget();
        error
    }

    /// Takes a dimension's scale away, if another dataset is now to be its scale.
    pub fn retire_scale(&mut self, key: Key, edits: &mut Edits) -> Result<()> {
        let (wanted, node) = (self.coordinate(key), &self.dimensions[key]);
        let Some(scale) = self.scale(key).cloned() else { return Ok(()) };
        match node.scale.clone() {
            Scale::Bare { link, .. } if wanted.is_some() => self.groups[node.group].object.remove(&link)?,
            Scale::Coordinate(variable) if wanted != Some(variable) => {
                scales::unmake_scale(&scale)?;
                scale.delete_attribute(DIMENSION_ID)?;
                self.variables[variable].scale_of = None;
            }
            _ => return Ok(()),
        }
        self.dimensions[key].scale = Scale::Missing;
        edits.retired.insert(scale.address());
        edits.rescaled.insert(key);
        Ok(())
    }

    /// Gives dimensions and variables their links. A variable's id is its place in creation order, and a link that
    /// moves goes last, so all the variables after one that moves must move too.
    fn relink(&mut self, edits: &Edits) -> Result<()> {
        let mut firsts = BTreeMap::<Key, usize>::new();
        for &key in &edits.variables {
            let node = &self.variables[key];
            if node.link != Some(self.link_name(key)) {
                firsts.entry(node.group).and_modify(|id| *id = node.id.min(*id)).or_insert(node.id);
            }
        }
        let later = |(group, first): (Key, usize)| &self.groups[group].contents.variables.keys[first..];
        let variables: Vec<Key> = firsts.into_iter().flat_map(later).copied().collect();
        // Names may have been swapped, so every link steps aside before any takes its place.
        let mut moved = 0;
        let mut step_aside = |group: &esker_hdf5::Group, link: &mut BString| {
            moved += 1;
            group.move_link(&std::mem::replace(link, aside(moved)), group, link)
        };
        for &key in &edits.dimensions {
            let node = &mut self.dimensions[key];
            if let Scale::Bare { link, .. } = &mut node.scale
                && *link != node.name
            {
                step_aside(&self.groups[node.group].object, link)?;
            }
        }
        for &key in &variables {
            let node = &mut self.variables[key];
            node.link.as_mut().map_or(Ok(()), |link| step_aside(&self.groups[node.group].object, link))?;
        }
        edits.dimensions.iter().try_for_each(|&key| self.install_scale(key))?;
        for key in variables {
            let (name, dataset) = (self.link_name(key), self.dataset(key)?);
            let node = &mut self.variables[key];
            let group = &self.groups[node.group].object;
            match node.link.replace(name.clone()) {
                Some(link) => group.move_link(&link, group, &name)?,
                None => group.insert(&name, &dataset)?,
            }
        }
        Ok(())
    }

    fn install_scale(&mut self, key: Key) -> Result<()> {
        let coordinate =
            self.coordinate(key).map(|variable| self.dataset(variable).map(|made| (variable, made)));
        let coordinate = coordinate.transpose()?;
        coordinate.iter().try_for_each(|(variable, dataset)| self.unlist(*variable, dataset))?;
        let node = &mut self.dimensions[key];
        let group = &self.groups[node.group].object;
        let scale = if let Some((variable, dataset)) = coordinate {
            scales::set_attached(&dataset, &[])?;
            scales::make_scale(&dataset, Some(&node.name))?;
            (node.scale, self.variables[variable].scale_of) = (Scale::Coordinate(variable), Some(key));
            dataset
        } else if let Scale::Bare { link, .. } = &mut node.scale {
            let former = std::mem::replace(link, node.name.clone());
            return if former == node.name { Ok(()) } else { group.move_link(&former, group, &node.name) };
        } else {
            let (len, most) = if node.unlimited { (0, UNLIMITED) } else { (node.len, node.len) };
            let datatype = Datatype::F32.with_order(ByteOrder::Big);
            let mut spec = DatasetSpec::new(datatype, Dataspace::new(&[len], &[most]));
            spec.layout =
                if node.unlimited { Layout::Chunked([1].into_iter().collect()) } else { Layout::Contiguous };
            (spec.track_order, spec.track_times) = (true, false);
            let dataset = self.file.create_dataset(&spec)?;
            group.insert(&node.name, &dataset)?;
            scales::make_scale(&dataset, Some(format!("{BARE_SCALE}{:10}", len as i32).as_bytes()))?;
            node.scale = Scale::Bare { dataset: dataset.clone(), link: node.name.clone() };
            dataset
        };
        node.stated_id.map_or(Ok(()), |id| set_scalar(&scale, DIMENSION_ID, id))
    }

    /// Writes which dimensions each new variable has, and each user of a dimension whose scale changed.
    fn attach(&mut self, edits: &mut Edits) -> Result<()> {
        if !edits.rescaled.is_empty() {
            let uses = |axes: &Vec<Key>| axes.iter().any(|axis| edits.rescaled.contains(axis));
            let users =
                self.variables.iter().enumerate().filter(|(_, node)| node.axes.as_ref().is_some_and(uses));
            edits.unattached.extend(users.filter(|(_, node)| !node.life.stale).map(|(key, _)| key));
        }
        let all_scales = OnceCell::<HashSet<u64>>::new();
        for &key in &edits.unattached {
            let node = &self.variables[key];
            let (Some(dataset), Some(axes)) = (&node.dataset, &node.axes) else { continue };
            if axes.is_empty() || !self.holds(dataset) {
                continue;
            }
            let ids: Vec<i32> = axes.iter().filter_map(|&axis| self.dimensions[axis].stated_id).collect();
            store(dataset, &Attribute::new(COORDINATES, Type::Int, integers(&ids)))?;
            if node.scale_of.is_some() {
                continue;
            }
            // Another library may have attached more scales than netCDF looks at.
            let mut lists = scales::attached(dataset)?;
            lists.resize(axes.len(), Vec::new());
            for (at, (list, &axis)) in lists.iter_mut().zip(axes).enumerate() {
                list.retain(|address| !edits.retired.contains(address));
                let Some(scale) = self.scale(axis).filter(|scale| self.holds(scale)).map(|it| it.address())
                else {
                    continue;
                };
                if !list.contains(&scale) {
                    self.found.listings.entry(axis).or_default().joined.insert((key, at), dataset.address());
                }
                list.retain(|&address| address != scale);
                // `h5copy` leaves addresses of another file here, and in the scales' lists. netCDF-C fails on them.
                let (count, all) =
                    (list.len(), || (0..self.dimensions.len()).filter_map(|key| self.scale(key)));
                list.retain(|other| {
                    all_scales.get_or_init(|| all().map(|it| it.address()).collect()).contains(other)
                });
                self.found.lists_are_wrong |= list.len() < count;
                list.push(scale);
            }
            scales::set_attached(dataset, &lists)?;
        }
        Ok(())
    }
}
