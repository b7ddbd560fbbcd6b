//! Deleting versions, and the chunks that only they used.

use std::collections::BTreeMap;

use bstr::BString;
use esker_array::Dims;
use esker_error::{Result, ensure};
use foldhash::HashMap;

use crate::attributes;
use crate::chunk_map::ChunkMap;
use crate::history::{FIRST_VERSION, History, split};
use crate::pool::{Pool, Row};
use crate::uses::Use;

/// What the versions that stay need of one pool.
struct Need {
    pool: Pool,
    /// Whether each slot is in use.
    slots: Vec<bool>,
    /// Each dataset, with one past its highest slot.
    uses: Vec<(Use, u64)>,
}

impl History {
    /// Deletes versions. Their children take their parents.
    pub fn delete(&self, names: &[BString]) -> Result<()> {
        self.check_writable()?;
        self.file().as_one_step(|| {
            let mut parents = BTreeMap::new();
            for name in names {
                ensure!(name != FIRST_VERSION, Misuse, "Cannot delete first version");
                ensure!(self.versions.link(name)?.is_some(), Misuse, "Version '{name}' does not exist");
                self.datasets(name)?;
                parents.insert(name.clone(), self.parent(name)?);
            }
            let mut needs = BTreeMap::new();
            for (path, uses) in self.uses(|name| !parents.contains_key(name))? {
                let need = self.need(&path, uses).map_err(|error| error.in_object(&path))?;
                needs.insert(path, need);
            }
            let paths = self.pool_paths()?;
            self.forget();
            self.conclude(|| {
                self.remove_versions(&parents)?;
                // Deepest first: a pool's group may hold other pools.
                paths.iter().rev().try_for_each(|path| match needs.remove(path) {
                    Some(need) => self.compact(path, need),
                    None => self.remove_pool(path),
                })
            })
        })
    }

    fn need(&self, path: &BString, uses: Vec<Use>) -> Result<Need> {
        let pool = self.take_pool(path)?.expect("a use has its pool");
        let mut need = Need { slots: vec![false; pool.stacked()? as usize], pool, uses: Vec::new() };
        for used in uses {
            let mut end = 0;
            for (_, slot) in ChunkMap::of(&self.open_use(&used)?, &need.pool.raw_data)?.chunks() {
                ensure!(slot < need.slots.len() as u64, Damaged, "a version maps a chunk that is not stored");
                need.slots[slot as usize] = true;
                end = end.max(slot + 1);
            }
            need.uses.push((used, end));
        }
        Ok(need)
    }

    fn remove_versions(&self, parents: &BTreeMap<BString, Option<BString>>) -> Result<()> {
        let survivor = |name: BString| {
            let line = std::iter::successors(Some(name), |name| parents.get(name).cloned().flatten());
            let found = line.take(parents.len() + 1).find(|name| !parents.contains_key(name));
            found.unwrap_or_else(|| FIRST_VERSION.into())
        };
        attributes::set_text(&self.versions, "current_version", &survivor(self.current()?))?;
        for name in parents.keys() {
            // Whoever holds one of the datasets can then tell at once that it has gone.
            self.datasets(name)?.keys().try_for_each(|path| self.unlink(std::slice::from_ref(name), path))?;
            self.versions.remove(name)?;
        }
        for name in self.names()? {
            if let Some(parent) = self.parent(&name)?.filter(|parent| parents.contains_key(parent)) {
                attributes::set_text(&self.versions.get(&name)?, "prev_version", &survivor(parent))?;
            }
        }
        Ok(())
    }

    fn remove_pool(&self, mut path: &[u8]) -> Result<()> {
        let mut group = self.data.get(path)?.into_group()?;
        [&b"raw_data"[..], b"hash_table"].into_iter().try_for_each(|name| group.remove(name))?;
        while !path.is_empty() && group.link_total()? == 0 {
            let (above, name) = split(path);
            (group, path) = (self.data.get(above)?.into_group()?, above);
            group.remove(name)?;
        }
        Ok(())
    }

    /// Fills the gaps in a stack with its last chunks. Only the index changes, and the datasets that map those
    /// chunks: no chunk is read or moved.
    fn compact(&self, path: &BString, Need { mut pool, slots, uses }: Need) -> Result<()> {
        let count = slots.iter().filter(|&&used| used).count() as u64;
        if count == slots.len() as u64 {
            return Ok(());
        }
        let is_used = |slot: &u64| slots.get(*slot as usize) == Some(&true);
        let gaps = (0..count).filter(|slot| !is_used(slot));
        let moves: HashMap<u64, u64> = (count..slots.len() as u64).filter(is_used).zip(gaps).collect();
        for (used, _) in uses.iter().filter(|(_, end)| *end > count) {
            let old = self.open_use(used)?;
            let mut map = ChunkMap::of(&old, &pool.raw_data)?;
            map.relocate(&pool.path, |slot| moves.get(&slot).copied())?;
            let new = map.create(&pool, Some(&old))?;
            drop(old);
            self.relink(&used.versions, path, &new)?;
        }
        let place = |slot: u64| is_used(&slot).then(|| moves.get(&slot).copied().unwrap_or(slot));
        let rows =
            pool.rows()?.into_iter().filter_map(|row| Some(Row { slot: place(row.slot)?, ..row })).collect();
        pool.raw_data.rearrange_chunks(&|chunk| {
            Some([place(chunk[0])?].into_iter().chain(chunk[1..].iter().copied()).collect::<Dims>())
        })?;
        pool.raw_data.resize(&pool.template.stack_shape(count))?;
        pool.replace_rows(rows, count)?;
        pool.link(&self.data.get(path)?.into_group()?)
    }
}
