//! Adding a staged version to the history.
//!
//! First the chunks are stored and the version's objects are made, with no names. That may fail or be interrupted,
//! and is then undone. Only then are the objects named.

use std::collections::BTreeMap;

use bstr::{BStr, BString, ByteSlice};
use esker_error::{Result, ensure};
use esker_hdf5::{Dataset, DatasetSpec, Kind, Layout, Object};

use super::{Member, Stage, describe_version};
use crate::attributes;
use crate::chunk_map::ChunkMap;
use crate::history::{History, check_linked, find, require_group, split};
use crate::pool::Pool;

/// What finishing a version stored for a dataset that has changed.
pub struct Stored {
    pub path: BString,
    pub new_chunks: u64,
    /// The other cells of its grid, with those that hold the fill value.
    pub reused_chunks: u64,
}

/// A pool that has taken chunks.
struct Filled {
    path: BString,
    pool: Pool,
    is_new: bool,
    map: Option<ChunkMap>,
}

impl Stage {
    /// Adds the version to the history, or else leaves the history as it was.
    pub fn finish(mut self, timestamp: &str, make_current: bool) -> Result<Vec<Stored>> {
        let history = self.history.clone();
        history.file().as_one_step(|| {
            let mut filled = Vec::new();
            match self.make_objects(&mut filled) {
                Ok(made) => history.conclude(|| self.name_objects(made, filled, timestamp, make_current)),
                Err(error) => {
                    // If even this fails, the file has stopped writing, and the first error says why.
                    let _ = filled.into_iter().try_for_each(|filled| filled.pool.abandon());
                    Err(error)
                }
            }
        })
    }

    fn make_objects(&mut self, filled: &mut Vec<Filled>) -> Result<BTreeMap<BString, Object>> {
        self.check_names()?;
        let mut made: BTreeMap<BString, Object> = BTreeMap::new();
        for path in self.entries.keys().cloned().collect::<Vec<_>>() {
            let object = match self.entries[&path].kind {
                Member::Dataset => {
                    self.make_dataset(&path, filled).map_err(|error| error.in_object(&path))?
                }
                Member::Group => {
                    let (group, like) =
                        (self.history.file().create_group(false)?, self.entries[&path].attribute_source());
                    like.map_or(Ok(()), |like| attributes::copy(like, &group))?;
                    Object::clone(&group)
                }
            };
            made.insert(path, object);
        }
        Ok(made)
    }

    fn make_dataset(&mut self, path: &BString, filled: &mut Vec<Filled>) -> Result<Object> {
        let (history, entry) = (self.history.clone(), &self.entries[path]);
        let like = entry.attribute_source().cloned();
        if let Some((source, like)) = entry.source.as_ref().zip(like.as_ref()) {
            check_linked(source)?;
            if entry.draft.as_ref().is_none_or(|draft| draft.unchanged().is_some()) {
                if self.link_unchanged && (like == source || attributes::are_equal(like, source)?) {
                    return Ok(source.clone());
                }
                if let Some(copy) = copy_of(&source.clone().into_dataset()?, like)? {
                    return Ok(Object::clone(&copy));
                }
            }
        }
        let draft = self.dataset(path)?;
        let (pool, is_new) = match history.take_pool(path)? {
            Some(pool) => (pool, false),
            None => {
                history.check_room_for_pool(path)?;
                (Pool::create(history.file(), draft.template(), history.raw_data_path(path))?, true)
            }
        };
        pool.template.admit(draft.template())?;
        ensure!(draft.draws_on(&pool), Unsupported, "its chunks are stored under another dataset's name");
        filled.push(Filled { path: path.clone(), pool, is_new, map: None });
        let Filled { pool, map, .. } = filled.last_mut().expect("it was just added");
        let dataset = map.insert(draft.store(pool)?).create(pool, like.as_ref())?;
        Ok(Object::clone(&dataset))
    }

    fn name_objects(
        &self,
        made: BTreeMap<BString, Object>,
        filled: Vec<Filled>,
        timestamp: &str,
        make_current: bool,
    ) -> Result<Vec<Stored>> {
        let (history, mut stored) = (&self.history, Vec::new());
        for Filled { path, mut pool, is_new, map } in filled {
            let (new_chunks, map) = (pool.flush()?, map.expect("every draft was stored"));
            if is_new {
                pool.link(&require_group(&history.data, &path)?)?;
            }
            let cells: u64 =
                map.shape.iter().zip(&map.chunk).map(|(len, chunk)| len.div_ceil(*chunk)).product();
            let reused_chunks = cells.saturating_sub(new_chunks);
            history.keep_pool(&path, pool, map);
            stored.push(Stored { path, new_chunks, reused_chunks });
        }
        let is_dataset = |(path, _): &(&BString, _)| self.entries[*path].kind == Member::Dataset;
        let Some(parent) = &self.parent else {
            let put = |(path, dataset): (&BString, _)| {
                history.relink(std::slice::from_ref(&self.name), path, dataset)
            };
            return made.iter().filter(is_dataset).try_for_each(put).map(|()| stored);
        };
        for (path, object) in made.iter().skip(1) {
            let (above, name) = split(path);
            made[BStr::new(above)].clone().into_group()?.insert(name, object)?;
        }
        describe_version(&made[BStr::new("")], parent, timestamp, true)?;
        history.versions.insert(&self.name, &made[BStr::new("")])?;
        if make_current {
            attributes::set_text(&history.versions, "current_version", &self.name)?;
        }
        Ok(stored)
    }
}

/// A dataset with the mappings of `source` and the attributes of `like`, unless `source` is not virtual.
fn copy_of(source: &Dataset, like: &Object) -> Result<Option<Dataset>> {
    let layout @ Layout::Virtual(_) = source.layout()? else { return Ok(None) };
    let plain = DatasetSpec::new((*source.datatype()?).clone(), source.space()?);
    let copy = source.file().create_dataset(&DatasetSpec { layout, fill: source.fill()?, ..plain })?;
    attributes::copy(like, &copy)?;
    if like != &**source {
        let chunk = crate::Template::of(&attributes::raw_data_of(source)?)?.chunk;
        attributes::set_storage(&copy, &attributes::required_text(source, "raw_data")?, &chunk)?;
    }
    Ok(Some(copy))
}

impl History {
    /// Datasets of different versions may have paths like `a` and `a/raw_data`, whose pools would collide.
    fn check_room_for_pool(&self, path: &BString) -> Result<()> {
        let taken = "an earlier version's dataset keeps its chunks where this one's would go";
        for end in path.find_iter("/").chain([path.len()]) {
            let Some(object) = find(&self.data, &path[..end])? else { return Ok(()) };
            ensure!(object.kind()? == Kind::Group, Misuse, "{taken}");
        }
        let group = self.data.get(path)?.into_group()?;
        ensure!(
            group.link(b"raw_data")?.is_none() && group.link(b"hash_table")?.is_none(),
            Misuse,
            "{taken}"
        );
        Ok(())
    }
}
