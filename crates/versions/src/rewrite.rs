//! Changing what all versions of a dataset share, and rebuilding hash tables.

use bstr::{BStr, BString};
use esker_array::Selection;
use esker_array::convert::Converter;
use esker_error::{Result, error};
use esker_hdf5::Dataspace;
use foldhash::HashSet;

use crate::attributes;
use crate::chunk_map::ChunkMap;
use crate::draft::Draft;
use crate::history::{DATA_VERSION, History};
use crate::pool::{Pool, Row, Template};
use crate::stage::BUDGET;

impl History {
    /// Stores every version of the dataset at `path` anew by `template`. Elements that held the old fill value hold
    /// the new one. After an error, the transaction must be rolled back.
    pub fn rewrite(&self, path: &[u8], template: &Template) -> Result<()> {
        let old = self
            .raw_data(path)?
            .ok_or_else(|| error!(NotFound, "no version has a dataset '{}'", BStr::new(path)))?;
        let old = Template::of(&old)?;
        template.check()?;
        let converter = Converter::new(&old.datatype, &template.datatype)?;
        let mut pool = Pool::create(self.file(), template, self.raw_data_path(path))?;
        let (old_size, size) = (old.datatype.size, template.datatype.size);
        self.forget();
        for (dataset, versions) in self.uses()?.remove(BStr::new(path)).unwrap_or_default().values() {
            let map = self.chunk_map(dataset)?;
            let mut cells: Vec<_> = map.cells().collect();
            cells.sort_unstable();
            let read = |selection: &Selection| {
                let before = dataset.read(selection)?;
                let mut after = converter.convert(&before)?;
                for (before, after) in
                    before.bytes.chunks_exact(old_size).zip(after.bytes.chunks_exact_mut(size))
                {
                    if old.is_fill(before) {
                        esker_array::repeat_into(after, &pool.template.fill);
                    }
                }
                Ok(after)
            };
            let mut draft = Draft::new(self, pool.template.clone(), &map.shape)?;
            draft.fill_from(cells.into_iter().map(|cell| map.selection(cell)), BUDGET, read)?;
            let new = draft.store(&mut pool)?.create(&pool, Some(dataset))?;
            self.relink(versions, path, &new)?;
        }
        pool.flush()?;
        pool.link(&self.data.get(path)?.into_group()?)
    }

    /// Hashes again the chunks that the versions use in the pools at `paths`. Layouts before the present one hashed
    /// strings wrongly, so the history then has the present one.
    pub fn rebuild_hash_tables(&self, paths: &[BString]) -> Result<()> {
        self.forget();
        let uses = self.uses()?;
        for path in paths {
            let Some(mut pool) = self.take_pool(path)? else { continue };
            let (mut rows, mut seen) = (Vec::new(), HashSet::default());
            for (dataset, _) in uses.get(path).into_iter().flat_map(|uses| uses.values()) {
                let map = ChunkMap::of(dataset, &pool.raw_data)?;
                for cell in map.cells() {
                    let Some(slot) = map.slot(cell)?.filter(|&slot| seen.insert(slot)) else { continue };
                    let extent = map.selection(cell).shape();
                    let values = pool.raw_data.read(&pool.template.in_stack(slot, &extent))?;
                    rows.push(Row {
                        hash: pool.template.hash(&values.bytes, &values.heap, &extent),
                        slot,
                        len: extent[0],
                    });
                }
            }
            pool.replace_rows(rows, pool.raw_data.shape()?[0].div_ceil(pool.template.chunk[0]))?;
            pool.link(&self.data.get(path)?.into_group()?)?;
        }
        attributes::set_numbers(&self.versions, "data_version", &Dataspace::scalar(), &[DATA_VERSION])
    }
}
