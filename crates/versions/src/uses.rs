//! Which versions have a dataset at each path, for the changes that reach across versions.

use std::collections::BTreeMap;

use bstr::BString;
use esker_array::parallel;
use esker_error::{Result, ensure};
use esker_hdf5::{Dataset, Group, Object};
use foldhash::HashMap;

use crate::attributes;
use crate::history::{History, require_group, split};

/// A dataset and the versions that have it. It is not held open, since that would keep its mappings in memory.
pub struct Use {
    address: u64,
    pub versions: Vec<BString>,
}

/// The chunks that the dataset maps may now move or go, so whoever holds it must not read through it.
fn remove(group: &Group, name: &[u8]) -> Result<()> {
    group.get(name)?.revoke();
    group.remove(name)
}

impl History {
    /// For each path, its datasets in the versions that pass `wanted`, oldest first.
    pub(crate) fn uses(&self, wanted: impl Fn(&BString) -> bool) -> Result<BTreeMap<BString, Vec<Use>>> {
        let dated = |name: BString| Ok((attributes::text(&self.versions.get(&name)?, "timestamp")?, name));
        let mut names = self.names()?.into_iter().filter(wanted).map(dated).collect::<Result<Vec<_>>>()?;
        names.sort_unstable();
        let (mut all, mut places) = (BTreeMap::<BString, Vec<Use>>::new(), HashMap::default());
        for (_, name) in names {
            parallel::check_interrupt()?;
            for (path, dataset) in self.datasets(&name)? {
                let own = self.raw_data(&path)?.is_some_and(|own| {
                    attributes::raw_data_of(&dataset).is_ok_and(|raw_data| *raw_data == *own)
                });
                ensure!(own, Unsupported, "{path} in version '{name}' has no chunks under its own name");
                let (uses, address) = (all.entry(path).or_default(), dataset.address());
                let place = *places.entry(address).or_insert_with(|| {
                    uses.push(Use { address, versions: Vec::new() });
                    uses.len() - 1
                });
                uses[place].versions.push(name.clone());
            }
        }
        Ok(all)
    }

    pub(crate) fn open_use(&self, used: &Use) -> Result<Dataset> {
        parallel::check_interrupt()?;
        self.file().object_at(used.address)?.into_dataset()
    }

    /// Takes what is at `path` out of each of `versions`.
    pub(crate) fn unlink(&self, versions: &[BString], path: &[u8]) -> Result<()> {
        let (above, name) = split(path);
        versions.iter().try_for_each(|version| {
            remove(&self.versions.get(version)?.into_group()?.get(above)?.into_group()?, name)
        })
    }

    /// Puts `dataset` at `path` in each of `versions`, in place of anything that is there.
    pub(crate) fn relink(&self, versions: &[BString], path: &[u8], dataset: &Object) -> Result<()> {
        let (above, name) = split(path);
        versions.iter().try_for_each(|version| {
            let group = require_group(&self.versions.get(version)?.into_group()?, above)?;
            if group.link(name)?.is_some() {
                remove(&group, name)?;
            }
            group.insert(name, dataset)
        })
    }
}
