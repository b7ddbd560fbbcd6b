//! Making a dataset acceptable to stock readers, after a kill or damage.

use std::path::Path;
use std::sync::Arc;

use esker_error::{Error, ErrorKind, Result, ensure};
use esker_store::{Access, Store};

use crate::folder::{FORMATS, Folder, INDEX, Location, METADATA, subfile};
use crate::format::index::{self, Header};
use crate::log::Log;
use crate::steps::{Steps, is_unborn};
use crate::window::Window;
use crate::{Block, Reader};

/// What a repair found and did.
#[derive(Debug, Default)]
pub struct Repair {
    /// The steps that the dataset now has.
    pub steps: u64,
    /// Whether its writer had not closed it.
    pub was_open: bool,
    /// The damage at which the index was cut, and the files that keep what was there before.
    pub damage: Option<Error>,
    pub saved: Vec<String>,
    /// Whether a stock writer had appended after metadata that a killed writer did not commit.
    pub had_gaps: bool,
}

/// Closes a dataset for its dead writer, and cuts a damaged index back to the steps before the damage.
///
/// It refuses while an Esker writer is at work. A stock writer cannot be told from a dead one.
pub fn repair(path: impl AsRef<Path>) -> Result<Repair> {
    repair_in(Arc::new(Location::new(path.as_ref())?))
}

pub fn repair_in(folder: Arc<dyn Folder>) -> Result<Repair> {
    mend(&folder).map_err(|error| error.in_file(folder.name()))
}

fn mend(folder: &Arc<dyn Folder>) -> Result<Repair> {
    let index = folder.open(INDEX, Access::Edit)?;
    let lease = folder.lease()?.map(Arc::new);
    if is_unborn(&**folder, &*index)? {
        start(&**folder, &*index, Header::new())?;
        index.check_close()?;
        return Ok(Repair { was_open: true, ..Repair::default() });
    }
    let mut reader = Reader::new(Steps::open(folder.clone(), index.clone(), Access::Edit, true)?)?;
    let (was_open, mut damage) = (reader.steps.header.is_active(), reader.damage().cloned());
    let had_gaps = !reader.steps.gaps.is_empty();
    if !was_open && damage.is_none() && !had_gaps {
        return Ok(Repair { steps: reader.step_count(), ..Repair::default() });
    }
    // After a loss of power, or with AsyncWrite, a stock writer's index can be ahead of the other files.
    while let Err(error) = check_last(&reader) {
        if error.kind() != ErrorKind::Damaged {
            return Err(error);
        }
        damage = Some(error);
        reader.steps.keep(reader.steps.count() - 1)?;
    }
    let steps = &reader.steps;
    let (formats_end, in_formats) = steps.layouts.end(steps.formats_end)?;
    let damage = damage.or(in_formats);
    let damaged = [(INDEX, &index), (METADATA, &steps.metadata), (FORMATS, &steps.layouts.store)];
    let damaged = damaged.into_iter().filter(|_| damage.is_some());
    let saved = damaged.map(|(name, store)| save(&**folder, name, &**store)).collect::<Result<_>>()?;
    steps.close_gaps(&mut Log::new(index.clone(), lease.clone())?)?;
    // The subfiles stay as they are: bytes that no step refers to trouble no reader.
    let ends = [
        (&index, steps.index_end),
        (&steps.metadata, steps.metadata_end),
        (&steps.layouts.store, formats_end),
        (&folder.open(&subfile(0), Access::EditOrCreate)?, u64::MAX),
    ];
    for (store, end) in ends {
        let mut log = Log::new(store.clone(), lease.clone())?;
        log.cut(end).and_then(|()| log.sync())?;
    }
    folder.sync_names()?;
    index.write_at(0, steps.header.closed().bytes())?;
    index.sync()?;
    Ok(Repair { steps: reader.step_count(), was_open, damage, saved, had_gaps })
}

/// Sees that the last step decodes, and that its blocks are there.
fn check_last(reader: &Reader) -> Result<()> {
    let Some(last) = reader.step_count().checked_sub(1) else { return Ok(()) };
    reader.changes(last..last + 1, |_, _, _| Ok(()))?;
    let variables = reader.step(last)?.variables;
    let blocks = variables.values().flat_map(|variable| &variable.blocks);
    blocks.filter_map(Block::place).try_for_each(|place| reader.subfiles.check_place(place))
}

/// Copies a file under a name that is free, and returns that name.
fn save(folder: &dyn Folder, name: &str, store: &dyn Store) -> Result<String> {
    let mut name = format!("{name}.damaged");
    while folder.open(&name, Access::Read).is_ok() {
        name += "~";
    }
    let (copy, size) = (folder.open(&name, Access::CreateNew)?, store.size()?);
    let mut window = Window::new(store, size);
    for offset in (0..size).step_by(1 << 20) {
        copy.write_at(offset, window.get(offset, (size - offset).min(1 << 20), 0)?)?;
    }
    copy.sync()?;
    Ok(name)
}

/// Makes the files of a dataset with no steps. The header comes last, so whoever sees it finds the others.
pub fn start(folder: &dyn Folder, index: &dyn Store, header: Header) -> Result<()> {
    for name in [METADATA, FORMATS, &subfile(0)] {
        let size = folder.open(name, Access::EditOrCreate)?.size()?;
        ensure!(size == 0, Damaged, "the index is missing or empty, but {name} is not");
    }
    let mut bytes = header.bytes().to_vec();
    index::encode_single_writer(&mut bytes);
    index.write_at(0, &bytes)
}
