//! Each scale's list of its users, `REFERENCE_LIST`. Esker does not need it, but netCDF-C cannot change a dimension
//! without it, so every commit leaves it right.

use esker_error::Result;
use esker_hdf5::Dataset;
use esker_hdf5::scales::{self, REFERENCE_LIST, User};
use foldhash::{HashMap, HashSet};

use super::tree::{Listing, Tree};
use crate::model::{Key, ROOT};

impl Tree {
    /// Notes that a variable's dataset is about to lose its scales, or to go.
    pub fn unlist(&mut self, key: Key, dataset: &Dataset) -> Result<()> {
        let lists = scales::attached(dataset)?;
        // Another library may have attached more scales than netCDF looks at.
        self.found.lists_are_wrong |= lists.iter().any(|list| list.len() > 1);
        for (at, &axis) in self.variables[key].axes.iter().flatten().enumerate().take(lists.len()) {
            let listing = self.found.listings.entry(axis).or_default();
            listing.joined.remove(&(key, at));
            listing.left.insert(dataset.address());
        }
        Ok(())
    }

    /// Brings every list up to date, for a commit.
    pub fn list_users(&mut self) -> Result<()> {
        // Esker 0.1.0 wrote the lists only at the close, and marked the root until then.
        if !std::mem::replace(&mut self.found.sought_mark, true) {
            let root = &self.groups[ROOT].object;
            if root.attribute(REFERENCE_LIST)?.is_some() {
                self.found.lists_are_wrong |= root.delete_attribute(REFERENCE_LIST)?;
            }
        }
        let listings = std::mem::take(&mut self.found.listings);
        if std::mem::take(&mut self.found.lists_are_wrong) {
            return self.list_all_users();
        }
        for (dimension, Listing { joined, left }) in listings {
            let Some(scale) = self.scale(dimension).filter(|scale| self.holds(scale)).cloned() else {
                continue;
            };
            let joined = joined.into_iter().map(|((_, axis), address)| User { address, axis: axis as u32 });
            if !left.is_empty() {
                let stayed = scales::users(&scale)?.into_iter().filter(|user| !left.contains(&user.address));
                scales::set_users(&scale, &Vec::from_iter(stayed.chain(joined)))?;
            } else if scales::add_users(&scale, &Vec::from_iter(joined))? {
                self.roomy_scales.insert(scale.address(), scale);
            }
        }
        Ok(())
    }

    /// Makes every list anew, from the scales that the datasets name.
    fn list_all_users(&mut self) -> Result<()> {
        self.survey()?;
        let (mut users, mut seen) = (HashMap::<u64, Vec<User>>::default(), HashSet::default());
        let live = self.variables.iter().filter(|node| !node.life.stale && node.scale_of.is_none());
        for dataset in live.filter_map(|node| node.dataset.as_ref()).chain(&self.found.hidden) {
            let address = dataset.address();
            if self.holds(dataset) && seen.insert(address) {
                for (axis, list) in (0..).zip(scales::attached(dataset)?) {
                    list.into_iter()
                        .for_each(|scale| users.entry(scale).or_default().push(User { address, axis }));
                }
            }
        }
        for scale in
            (0..self.dimensions.len()).filter_map(|key| self.scale(key)).filter(|scale| self.holds(scale))
        {
            let wanted = users.get(&scale.address()).map_or(&[][..], Vec::as_slice);
            let (mut stored, mut sorted) = (scales::users(scale)?, wanted.to_vec());
            stored.sort_unstable();
            sorted.sort_unstable();
            if stored != sorted {
                scales::set_users(scale, wanted)?;
            }
        }
        Ok(())
    }

    /// Takes the room for more users out of the lists, for the close.
    pub fn trim_lists(&mut self) -> Result<()> {
        let mut roomy = std::mem::take(&mut self.roomy_scales).into_values().filter(|scale| scale.is_valid());
        roomy.try_for_each(|scale| scales::set_users(&scale, &scales::users(&scale)?))
    }
}
