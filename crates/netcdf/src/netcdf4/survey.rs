//! The walk over a whole file that netCDF-C makes when it opens one. Its order decides the ids of groups, of types
//! and of dimensions that store none, the names of anonymous types, and the phony dimensions.

use bstr::BString;
use esker_error::Result;
use esker_hdf5::{UNLIMITED, scales};
use foldhash::HashMap;

use super::attributes::{COORDINATES, numbers};
use super::tree::{DimensionNode, Life, Member, Scale, Tree};
use crate::Type;
use crate::model::{Key, ROOT};

/// Dimensions by the file and the address of their scales.
type Scales = HashMap<(String, u64), Vec<Key>>;

impl Tree {
    pub fn survey(&mut self) -> Result<()> {
        if self.found.surveyed {
            return Ok(());
        }
        // Numbering cannot be taken back, so whatever can fail comes first.
        let mut groups = vec![ROOT];
        while let Some(group) = groups.pop() {
            self.scan(group)?;
            groups.extend(&self.groups[group].contents.groups.keys);
        }
        let mut scales = Scales::default();
        let surveyed = self.number(ROOT, &mut scales).and_then(|()| self.match_dimensions(ROOT, &scales));
        let surveyed = surveyed.and_then(|()| self.number_repeats());
        self.found.surveyed = true;
        surveyed.inspect_err(|_| self.forget())
    }

    /// Takes a group's own members in order, and then its children.
    fn number(&mut self, group: Key, scales: &mut Scales) -> Result<()> {
        self.contents(group).id = self.found.groups_by_id.len() as i32;
        self.found.groups_by_id.push(group);
        let mut members = std::mem::take(&mut self.contents(group).members);
        for link in self.contents(group).scan.replace(Vec::new()).unwrap_or_default() {
            match members.remove(&link).unwrap_or(Member::Skipped) {
                Member::Group(key) => drop(self.contents(group).groups.named.insert(link, key)),
                Member::Dataset { dimension, variable } => {
                    if let Some(key) = dimension {
                        self.number_dimension(key)?;
                        self.contents(group).dimensions.named.insert(link.clone(), key);
                        let place =
                            self.scale(key).map(|scale| (scale.file().name().to_owned(), scale.address()));
                        place.into_iter().for_each(|place| scales.entry(place).or_default().push(key));
                    }
                    variable.map_or(Ok(()), |key| self.match_type(key, link))?;
                }
                Member::Type(object) => {
                    let (user, _) =
                        self.found.types.read(group, Some(link.clone()), &*object.named_datatype()?);
                    self.contents(group).types.extend(user);
                    self.contents(group).other_names.insert(link);
                }
                Member::Skipped => drop(self.contents(group).other_names.insert(link)),
            }
        }
        self.number_variables(group);
        self.contents(group).groups.keys.clone().into_iter().try_for_each(|child| self.number(child, scales))
    }

    /// Finds a variable's type among those met so far, makes it an anonymous one, or hides the variable.
    fn match_type(&mut self, key: Key, link: BString) -> Result<()> {
        let node = &mut self.variables[key];
        let contents = &mut self.groups[node.group].contents;
        if let (None, Some(dataset)) = (&node.datatype, &node.dataset) {
            let stored = dataset.datatype()?;
            let passes = self.found.types.passes(&stored);
            node.datatype = self.found.types.matching(&stored).or_else(|| {
                let (user, whole) = self.found.types.read(node.group, None, &stored);
                contents.other_names.extend(user.as_ref().map(|user| user.name().to_owned()));
                contents.types.extend(user.clone());
                user.filter(|_| whole).map(Type::User)
            });
            if node.datatype.is_none() {
                if let Some(dimension) = node.scale_of {
                    self.dimensions[dimension].scale =
                        Scale::Bare { dataset: dataset.clone(), link: link.clone() };
                }
                self.found.hidden.push(dataset.clone());
                contents.other_names.insert(link);
                // netCDF-C drops only the first dataset of a type that it cannot describe. The others cannot be
                // read either, but they get phony dimensions, which shifts the names of all later ones.
                contents.unmatched.extend(passes.then_some(key));
                node.life.stale = true;
                return Ok(());
            }
        }
        contents.variables.named.insert(node.name.clone(), key);
        contents.unmatched.push(key);
        Ok(())
    }

    /// Takes a group's children, and then its own variables.
    fn match_dimensions(&mut self, group: Key, scales: &Scales) -> Result<()> {
        for child in self.contents(group).groups.keys.clone() {
            self.match_dimensions(child, scales)?;
        }
        let mut by_len: HashMap<(u64, bool), Vec<Key>> = HashMap::default();
        for &key in &self.groups[group].contents.dimensions.keys {
            by_len.entry((self.dimensions[key].len, self.dimensions[key].unlimited)).or_default().push(key);
        }
        for key in std::mem::take(&mut self.contents(group).unmatched) {
            let node = &self.variables[key];
            let (None, Some(dataset)) = (&node.axes, &node.dataset) else { continue };
            let space = dataset.space()?;
            let ids = Some(numbers(dataset, COORDINATES)?).filter(|ids| ids.len() == space.shape.len());
            let stated = self.stated_axes(key, &space.shape, ids.as_deref(), scales)?;
            let mut axes = Vec::with_capacity(space.shape.len());
            for (at, stated) in stated.into_iter().enumerate() {
                let (len, unlimited) = (space.shape[at], space.max_shape[at] == UNLIMITED);
                let unused =
                    || by_len.get(&(len, unlimited))?.iter().copied().find(|key| !axes.contains(key));
                let axis = match stated.or_else(unused) {
                    Some(axis) => axis,
                    None => {
                        let phony = self.add_phony(group, len, unlimited || len == 0)?;
                        by_len.entry((len, unlimited || len == 0)).or_default().push(phony);
                        phony
                    }
                };
                axes.push(axis);
            }
            self.set_axes(key, axes, ids.as_deref());
        }
        Ok(())
    }

    /// The dimension that the file names for each axis.
    fn stated_axes(
        &self,
        key: Key,
        shape: &[u64],
        ids: Option<&[i32]>,
        scales: &Scales,
    ) -> Result<Vec<Option<Key>>> {
        let node = &self.variables[key];
        let Some(dataset) = node.dataset.as_ref().filter(|_| !shape.is_empty()) else {
            return Ok(Vec::new());
        };
        let mut axes = match ids {
            Some(ids) => self.evident_axes(node.group, ids, shape),
            None => vec![None; shape.len()],
        };
        axes[0] = if shape.len() == 1 { node.scale_of.or(axes[0]) } else { axes[0].or(node.scale_of) };
        if !axes.contains(&None) {
            return Ok(axes);
        }
        let lists = scales::attached(dataset)?;
        let dimensions_at = |&address: &u64| {
            scales.get(&(dataset.file().name().to_owned(), address)).into_iter().flatten().copied()
        };
        let nearest = |found: Vec<Key>| {
            let within = |group| found.iter().copied().find(|&key| self.dimensions[key].group == group);
            self.lineage(node.group).find_map(within)
        };
        for (at, axis) in axes.iter_mut().enumerate().filter(|(_, axis)| axis.is_none()) {
            let list = lists.get(at).map_or(&[][..], Vec::as_slice);
            // netCDF-C looks no further when the first axis has no scale, and takes an axis's last one.
            let last = list.last().filter(|_| !lists[0].is_empty());
            let by_scale = nearest(last.into_iter().flat_map(dimensions_at).collect());
            let Some(id) = ids.map(|ids| ids[at]) else {
                *axis = by_scale;
                continue;
            };
            let states_id = |&key: &Key| self.dimensions[key].stated_id == Some(id);
            let by_both = Vec::from_iter(list.iter().flat_map(dimensions_at).filter(states_id));
            *axis = nearest(by_both.clone())
                .or(by_both.first().copied())
                .or_else(|| self.stating(node.group, id).find(|&key| self.fits(key, shape[at])))
                .or(by_scale)
                .or_else(|| self.stating(node.group, id).next())
                // netCDF-C lets a variable use the dimensions of any group.
                .or_else(|| self.found.dimensions_by_id.get(&id).copied().filter(states_id));
        }
        Ok(axes)
    }

    fn add_phony(&mut self, group: Key, len: u64, unlimited: bool) -> Result<Key> {
        let name = BString::from(format!("phony_dim_{}", self.found.next_dimension_id));
        let (life, id, longest, scale) = (Life::default(), None, None, Scale::Missing);
        let key = self.seat_dimension(DimensionNode {
            life,
            group,
            name: name.clone(),
            stated_id: None,
            id,
            repeats: false,
            len,
            unlimited,
            longest,
            scale,
        });
        self.contents(group).dimensions.push(name, key);
        self.number_dimension(key).map(|()| key)
    }
}
