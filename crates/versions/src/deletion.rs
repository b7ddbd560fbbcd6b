//! Deleting versions, and the chunks that only they used.

use std::collections::{BTreeMap, BTreeSet};

use bstr::{BString, ByteSlice};
use esker_array::Dims;
use esker_error::{Result, ensure};
use esker_hdf5::Dataset;

use crate::attributes;
use crate::chunk_map::ChunkMap;
use crate::history::{FIRST_VERSION, History};
use crate::pool::Row;

/// The distinct datasets at one path, each with the versions that have it.
pub(crate) type Uses = BTreeMap<u64, (Dataset, Vec<BString>)>;

impl History {
    /// The uses of every path.
    pub(crate) fn uses(&self) -> Result<BTreeMap<BString, Uses>> {
        let mut all: BTreeMap<BString, Uses> = BTreeMap::new();
        for name in self.names()? {
            for (path, dataset) in self.datasets(&name)? {
                all.entry(path)
                    .or_default()
                    .entry(dataset.address())
                    .or_insert((dataset, Vec::new()))
                    .1
                    .push(name.clone());
            }
        }
        Ok(all)
    }

    /// Puts `dataset` at `path` in each of `versions`, in place of what is there.
    pub(crate) fn relink(&self, versions: &[BString], path: &[u8], dataset: &Dataset) -> Result<()> {
        let (parent, name) = path.rsplit_once_str("/").unwrap_or((b"", path));
        versions.iter().try_for_each(|version| {
            let group = self.versions.get(version)?.into_group()?.get(parent)?.into_group()?;
            group.remove(name)?;
            group.insert(name, dataset)
        })
    }

    /// Deletes versions. Their children take their parents. After an error, the transaction must be rolled back.
    pub fn delete(&self, names: &[BString]) -> Result<()> {
        let mut parents = BTreeMap::new();
        for name in names {
            ensure!(name != FIRST_VERSION, Misuse, "Cannot delete first version");
            ensure!(self.versions.link(name)?.is_some(), Misuse, "Version '{name}' does not exist");
            parents.insert(name, self.parent(name)?);
        }
        let survivor = |name: BString| {
            let mut line = std::iter::successors(Some(name), |name| parents.get(name).cloned().flatten())
                .take(parents.len() + 1);
            line.find(|name| !parents.contains_key(name)).unwrap_or_else(|| FIRST_VERSION.into())
        };
        attributes::set_text(&self.versions, "current_version", &survivor(self.current()?))?;
        parents.keys().try_for_each(|name| self.versions.remove(name))?;
        for name in self.names()? {
            if let Some(parent) = self.parent(&name)?.filter(|parent| parents.contains_key(parent)) {
                attributes::set_text(&self.versions.get(&name)?, "prev_version", &survivor(parent))?;
            }
        }
        self.forget();
        let uses = self.uses()?;
        for (path, uses) in &uses {
            let own = self.raw_data(path)?.map(|raw_data| raw_data.address());
            for (dataset, _) in uses.values() {
                let shared = Some(Self::raw_data_of(dataset)?.address()) != own;
                ensure!(!shared, Unsupported, "the chunks of {path} are stored under another dataset's name");
            }
        }
        // Deepest first: a pool's group may hold other pools.
        self.pool_paths()?.iter().rev().try_for_each(|path| match uses.get(path) {
            Some(uses) => self.compact(path, uses).map_err(|error| error.in_object(path)),
            None => self.remove_pool(path),
        })
    }

    fn remove_pool(&self, path: &[u8]) -> Result<()> {
        let group = self.data.get(path)?.into_group()?;
        [&b"raw_data"[..], b"hash_table"].into_iter().try_for_each(|name| group.remove(name))?;
        let (parent, name) = path.rsplit_once_str("/").unwrap_or((b"", path));
        if group.link_total()? == 0 { self.data.get(parent)?.into_group()?.remove(name) } else { Ok(()) }
    }

    /// Closes the gaps that unused chunks leave in a stack. Only the index changes: no chunk is read or moved.
    fn compact(&self, path: &BString, uses: &Uses) -> Result<()> {
        let Some(mut pool) = self.take_pool(path)? else { return Ok(()) };
        let mut used = BTreeSet::new();
        for (dataset, _) in uses.values() {
            let map = ChunkMap::of(dataset, &pool.raw_data)?;
            map.cells().try_for_each(|cell| map.slot(cell).map(|slot| used.extend(slot)))?;
        }
        let moves: BTreeMap<u64, u64> = used.into_iter().zip(0..).collect();
        let (count, stacked) =
            (moves.len() as u64, pool.raw_data.shape()?[0].div_ceil(pool.template.chunk[0]));
        if count == stacked {
            return Ok(());
        }
        for (dataset, versions) in uses.values() {
            let old = ChunkMap::of(dataset, &pool.raw_data)?;
            let (mut new, relative, mut changed) = (old.clone(), old.is_relative()?, false);
            for cell in old.cells() {
                if let Some(slot) = old.slot(cell)?.filter(|slot| relative || moves[slot] != *slot) {
                    new.set(cell, moves[&slot], &pool.path)?;
                    changed = true;
                }
            }
            if changed {
                self.relink(versions, path, &new.create(&pool, Some(dataset))?)?;
            }
        }
        let rows = pool
            .rows()?
            .into_iter()
            .filter_map(|row| Some(Row { slot: *moves.get(&row.slot)?, ..row }))
            .collect();
        let place = |chunk: &[u64]| {
            Some([*moves.get(&chunk[0])?].into_iter().chain(chunk[1..].iter().copied()).collect::<Dims>())
        };
        pool.raw_data.rearrange_chunks(&place)?;
        pool.raw_data.resize(&pool.template.stack_shape(count))?;
        pool.replace_rows(rows, count)?;
        pool.link(&self.data.get(path)?.into_group()?)
    }
}
