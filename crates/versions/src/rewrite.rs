//! Changing what all versions of a dataset share, and rebuilding hash tables.

use bstr::BStr;
use esker_array::convert::Converter;
use esker_array::{Elements, Selection, repeat_into};
use esker_error::{Result, ensure, error};
use esker_hdf5::{Dataset, Dataspace, Group};
use foldhash::HashSet;

use crate::attributes;
use crate::chunk_map::ChunkMap;
use crate::draft::Draft;
use crate::history::{DATA_VERSION, History};
use crate::pool::{Pool, Row};
use crate::stage::BUDGET;
use crate::template::Template;
use crate::uses::Use;

/// The datasets that will replace those of `uses`, by their place there. A group with no name has them meanwhile,
/// so that they need not stay in memory.
struct Replacements {
    uses: Vec<Use>,
    group: Group,
}

impl Replacements {
    fn make(
        history: &History,
        uses: Vec<Use>,
        mut make: impl FnMut(&Dataset) -> Result<Dataset>,
    ) -> Result<Self> {
        let group = history.file().create_group(false)?;
        for (number, used) in uses.iter().enumerate() {
            group.insert(number.to_string().as_bytes(), &*make(&history.open_use(used)?)?)?;
        }
        Ok(Self { uses, group })
    }

    fn link(&self, history: &History, path: &[u8]) -> Result<()> {
        self.uses.iter().enumerate().try_for_each(|(number, used)| {
            let name = number.to_string();
            history.relink(&used.versions, path, &self.group.get(name.as_bytes())?)?;
            self.group.remove(name.as_bytes())
        })
    }
}

/// The elements that held the old fill value hold the new one.
fn convert(before: &Elements, converter: &Converter, old: &Template, new: &Template) -> Result<Elements> {
    let mut after = converter.convert(before)?;
    let pairs =
        before.bytes.chunks_exact(old.datatype.size).zip(after.bytes.chunks_exact_mut(new.datatype.size));
    if (&old.datatype, &old.fill) != (&new.datatype, &new.fill) {
        pairs.filter(|(before, _)| old.is_fill(before)).for_each(|(_, after)| repeat_into(after, &new.fill));
    }
    Ok(after)
}

impl History {
    fn uses_of(&self, path: &[u8]) -> Result<Vec<Use>> {
        Ok(self.uses(|_| true)?.remove(BStr::new(path)).unwrap_or_default())
    }

    /// Stores every version of the dataset at `path` anew by `template`. Elements that held the old fill value hold
    /// the new one.
    pub fn rewrite(&self, path: &[u8], template: &Template) -> Result<()> {
        self.check_writable()?;
        template.check()?;
        self.file().as_one_step(|| {
            let missing = || error!(NotFound, "no version has a dataset '{}'", BStr::new(path));
            let raw_data = self.raw_data(path)?.ok_or_else(missing)?;
            let old = Template::of(&raw_data)?;
            let converter = Converter::new(&old.datatype, &template.datatype)?;
            let mut pool = Pool::create(self.file(), template, self.raw_data_path(path))?;
            // Each version is staged over the one before, so that only what differs from it is read.
            let mut last: Option<(ChunkMap, Dataset)> = None;
            let replacements = Replacements::make(self, self.uses_of(path)?, |dataset| {
                let map = ChunkMap::of(dataset, &raw_data)?;
                let (before, mut draft) = match last.take() {
                    Some((before, base)) => (before, Draft::over(self, base, pool.raw_data.clone())?),
                    None => (
                        ChunkMap::empty(&map.shape, &map.chunk),
                        Draft::new(self, pool.template.clone(), &map.shape)?,
                    ),
                };
                draft.resize(&map.shape, BUDGET)?;
                let changed = map.changed_cells(&before).into_iter().map(|cell| map.selection(&cell));
                let read = |part: &Selection| convert(&dataset.read(part)?, &converter, &old, &pool.template);
                draft.fill_from(changed, BUDGET, read)?;
                let new = draft.store(&mut pool)?.create(&pool, Some(dataset))?;
                last = Some((map, new.clone()));
                Ok(new)
            })?;
            self.forget();
            self.conclude(|| {
                pool.flush()?;
                replacements.link(self, path)?;
                pool.link(&self.data.get(path)?.into_group()?)
            })
        })
    }

    /// Exchanges with `other`, in the same file, all versions of each dataset that both have.
    pub fn exchange(&self, other: &Self) -> Result<()> {
        self.check_writable()?;
        ensure!(self.file() == other.file(), Unsupported, "datasets cannot be swapped between files");
        self.file().as_one_step(|| {
            let mut moves = Vec::new();
            for path in other.pool_paths()? {
                let Some((ours, theirs)) = self.take_pool(&path)?.zip(other.take_pool(&path)?) else {
                    continue;
                };
                for (from, mut pool, to) in [(self, ours, other), (other, theirs, self)] {
                    let uses = from.uses_of(&path)?;
                    uses.iter()
                        .flat_map(|used| &used.versions)
                        .try_for_each(|name| to.group(name).map(drop))?;
                    pool.path = to.raw_data_path(&path);
                    let replacements = Replacements::make(from, uses, |dataset| {
                        let mut map = ChunkMap::of(dataset, &pool.raw_data)?;
                        map.relocate(&pool.path, Some)?;
                        map.create(&pool, Some(dataset))
                    })?;
                    moves.push((path.clone(), from, to, pool, replacements));
                }
            }
            [self, other].into_iter().for_each(Self::forget);
            self.conclude(|| {
                for (path, from, _, _, replacements) in &moves {
                    replacements.uses.iter().try_for_each(|used| from.unlink(&used.versions, path))?;
                }
                moves.iter().try_for_each(|(path, _, to, pool, replacements)| {
                    replacements.link(to, path)?;
                    pool.link(&to.data.get(path)?.into_group()?)
                })
            })
        })
    }

    /// Hashes again the chunks that the versions use, in every pool or in those of strings and lists. Earlier
    /// layouts differ only in how they hashed those, so the history then has the present one.
    pub fn rebuild_hash_tables(&self, all: bool) -> Result<()> {
        self.check_writable()?;
        self.file().as_one_step(|| {
            self.forget();
            let mut uses = self.uses(|_| true)?;
            for path in self.pool_paths()? {
                let pool = self.take_pool(&path)?.filter(|pool| all || pool.template.datatype.has_slots());
                let Some(mut pool) = pool else { continue };
                let rows = self.hash_chunks(&pool, &uses.remove(&path).unwrap_or_default())?;
                pool.replace_rows(rows, pool.stacked()?)?;
                self.conclude(|| pool.link(&self.data.get(&path)?.into_group()?))?;
            }
            attributes::set_numbers(&self.versions, "data_version", &Dataspace::scalar(), &[DATA_VERSION])
        })
    }

    fn hash_chunks(&self, pool: &Pool, uses: &[Use]) -> Result<Vec<Row>> {
        let (mut rows, mut seen) = (Vec::new(), HashSet::default());
        for used in uses {
            let map = ChunkMap::of(&self.open_use(used)?, &pool.raw_data)?;
            for (cell, slot) in map.chunks().filter(|&(_, slot)| seen.insert(slot)) {
                let extent = map.selection(cell).shape();
                let values = pool.raw_data.read(&pool.template.in_stack(slot, &extent))?;
                let hash = pool.template.hash(&values.bytes, &values.heap, &extent);
                rows.push(Row { hash, slot, len: extent[0] });
            }
        }
        Ok(rows)
    }
}
