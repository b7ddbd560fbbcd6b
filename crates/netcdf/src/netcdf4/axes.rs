//! A variable's dimensions without a survey, and the lengths of unlimited ones.

use esker_array::Dims;
use esker_error::Result;
use esker_hdf5::{Dataset, Link, Order, Target, scales};

use super::attributes::{COORDINATES, numbers};
use super::tree::{Member, Tree};
use crate::model::Key;

/// Dimensions are mostly defined first, so this many links are tried before a group is listed.
const EARLY_LINKS: u64 = 32;

impl Tree {
    pub fn axes(&mut self, key: Key) -> Result<&[Key]> {
        if self.variable(key)?.axes.is_none() && !self.find_axes(key)? {
            self.survey()?;
        }
        Ok(self.variable(key)?.axes.as_deref().unwrap_or_default())
    }

    /// Sets the variable's dimensions, if they can be had from its own attributes.
    fn find_axes(&mut self, key: Key) -> Result<bool> {
        let node = &self.variables[key];
        let (group, scale_of) = (node.group, node.scale_of);
        let Some(dataset) = node.dataset.clone() else { return Ok(false) };
        let shape = dataset.shape()?;
        let (axes, ids) = match (shape.len(), scale_of) {
            (0, _) => (Some(Vec::new()), None),
            (1, Some(own)) => (Some(vec![own]), None),
            (rank, _) => {
                let ids = Some(numbers(&dataset, COORDINATES)?).filter(|ids| ids.len() == rank);
                (self.named_axes(group, &dataset, &shape, ids.as_deref())?, ids)
            }
        };
        Ok(axes.map(|axes| self.set_axes(key, axes, ids.as_deref())).is_some())
    }

    /// `ids` are those that the variable states.
    pub fn set_axes(&mut self, key: Key, axes: Vec<Key>, ids: Option<&[i32]>) {
        let wrong = |(&axis, &id): (&Key, &i32)| self.dimensions[axis].stated_id != Some(id);
        self.variables[key].misnumbered = axes.iter().zip(ids.unwrap_or_default()).any(wrong);
        self.variables[key].axes = Some(axes);
    }

    /// For each id, the only dimension in sight that states it. All in sight must have been met.
    pub fn evident_axes(&self, group: Key, ids: &[i32], shape: &[u64]) -> Vec<Option<Key>> {
        let only = |(&id, &len): (&i32, &u64)| {
            let mut stating = self.stating(group, id);
            stating.next().filter(|&key| stating.next().is_none() && self.fits(key, len))
        };
        ids.iter().zip(shape).map(only).collect()
    }

    /// `None` unless the survey would surely find the same.
    fn named_axes(
        &mut self,
        group: Key,
        dataset: &Dataset,
        shape: &[u64],
        ids: Option<&[i32]>,
    ) -> Result<Option<Vec<Key>>> {
        let by_id = |tree: &Self| {
            let scanned = tree.lineage(group).all(|group| tree.groups[group].contents.scan.is_some());
            tree.evident_axes(group, ids.filter(|_| scanned)?, shape)
                .into_iter()
                .collect::<Option<Vec<Key>>>()
        };
        if let Some(axes) = by_id(self) {
            return Ok(Some(axes));
        }
        let lists = scales::attached(dataset)?;
        if lists.len() != shape.len() {
            // A coordinate variable with several axes has only the ids.
            for ancestor in self.lineage(group).filter(|_| ids.is_some()).collect::<Vec<_>>() {
                self.scan(ancestor)?;
            }
            return Ok(by_id(self));
        }
        let mut axes = Vec::with_capacity(shape.len());
        for (at, list) in lists.iter().enumerate() {
            let Some(&address) = list.last() else { return Ok(None) };
            let id = ids.map(|ids| ids[at]);
            let is_attached = |&key: &Key| {
                self.scale(key).is_some_and(|it| it.address() == address && it.file() == dataset.file())
            };
            let axis = match id.and_then(|id| self.stating(group, id).find(is_attached)) {
                None => self.locate(group, dataset, address)?,
                met => met,
            };
            let agrees = |&axis: &Key| id.is_none() || self.dimensions[axis].stated_id == id;
            let Some(axis) = axis.filter(agrees) else { return Ok(None) };
            axes.push(axis);
        }
        Ok(Some(axes))
    }

    /// The dimension, in `group` or above it, whose scale lies at `address` in the file of `user`.
    fn locate(&mut self, group: Key, user: &Dataset, address: u64) -> Result<Option<Key>> {
        let in_file = |&group: &Key| self.groups[group].object.file().name() == user.file().name();
        let groups: Vec<Key> = self.lineage(group).filter(in_file).collect();
        // A reference does not hold a name, but a coordinate's `NAME` is a good guess. The reference may dangle.
        let guess = user.file().object_at(address).and_then(|scale| scales::name(&scale)).unwrap_or_default();
        for effort in 0..3 {
            for &group in &groups {
                if effort > 0 {
                    self.read_link_names(group, address, effort > 1)?;
                }
                let listed = self.groups[group].contents.link_names.get(&address);
                let Some(name) = listed.or(guess.as_ref().filter(|_| effort == 0)).cloned() else { continue };
                if let Some(Member::Dataset { dimension: Some(key), .. }) = self.member(group, &name)?
                    && self.scale(key).is_some_and(|scale| scale.address() == address)
                {
                    return Ok(Some(key));
                }
            }
        }
        Ok(None)
    }

    /// Reads links until one leads to `address`: the early ones, or all.
    fn read_link_names(&mut self, group: Key, address: u64, all: bool) -> Result<()> {
        let node = &mut self.groups[group];
        let contents = &mut node.contents;
        let most = if all { u64::MAX } else { node.object.next_link_order()?.unwrap_or(0).min(EARLY_LINKS) };
        while contents.links_read < most && !contents.link_names.contains_key(&address) {
            let links = match all {
                true => node.object.links(Order::Creation)?,
                false => node.object.link_by_order(contents.links_read)?.into_iter().collect(),
            };
            contents.links_read = if all { u64::MAX } else { contents.links_read + 1 };
            for Link { name, target, .. } in links {
                if let Target::Hard(address) = target {
                    contents.link_names.entry(address).or_insert(name);
                }
            }
        }
        Ok(())
    }

    /// In the order of their ids.
    pub fn dimensions_in(&mut self, group: Key) -> Result<Vec<Key>> {
        // A variable that names no dimensions starts the survey, which makes phony ones.
        if !self.found.surveyed {
            for key in self.variables_in(group)?.to_vec() {
                self.axes(key)?;
            }
        }
        if self
            .group(group)?
            .contents
            .dimensions
            .keys
            .clone()
            .iter()
            .any(|&key| self.dimensions[key].stated_id.is_none())
        {
            self.survey()?;
        }
        let mut keys = self.contents(group).dimensions.keys.clone();
        keys.sort_by_key(|&key| self.dimensions[key].stated_id);
        Ok(keys)
    }

    pub fn dimension_len(&mut self, key: Key) -> Result<u64> {
        let node = self.dimension(key)?;
        if !node.unlimited {
            return Ok(node.len);
        }
        if node.longest.is_none() {
            let group = node.group;
            self.measure(group)?;
        }
        Ok(self.dimensions[key].longest.unwrap_or(0))
    }

    /// Finds the lengths of all a group's unlimited dimensions, in one pass over the variables in and below it.
    fn measure(&mut self, top: Key) -> Result<()> {
        let mut longest = foldhash::HashMap::<Key, u64>::default();
        let mut groups = vec![top];
        while let Some(group) = groups.pop() {
            for key in self.variables_in(group)?.to_vec() {
                let extent = self.extent(key)?;
                for (&axis, len) in self.axes(key)?.iter().zip(extent) {
                    longest.entry(axis).and_modify(|most| *most = len.max(*most)).or_insert(len);
                }
            }
            groups.extend(&self.groups[group].contents.groups.keys);
        }
        for &key in &self.groups[top].contents.dimensions.keys {
            self.dimensions[key].longest = Some(longest.get(&key).copied().unwrap_or(0));
        }
        Ok(())
    }

    pub fn extent(&mut self, key: Key) -> Result<Dims> {
        if let Some(dataset) = &self.variable(key)?.dataset {
            return dataset.shape();
        }
        let axes = self.variables[key].axes.iter().flatten().map(|&axis| &self.dimensions[axis]);
        Ok(axes.map(|axis| if axis.unlimited { 0 } else { axis.len }).collect())
    }
}
