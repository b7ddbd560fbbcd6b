//! Dropping a dataset's last steps before appending, as ADIOS2's parameter `AppendAfterSteps` asks.

use esker_error::Result;
use foldhash::HashSet;

use crate::format::record;
use crate::layouts::Layout;
use crate::steps::{Steps, at_step};

/// How much of `mmd.0` and of `data.0` the steps that are kept can need.
pub struct Needed {
    pub formats: u64,
    pub data: u64,
}

/// How many of `count` steps stay. A negative number counts from the end, where -1 keeps them all.
fn kept(count: u64, after: i32) -> u64 {
    let number = u64::from(after.unsigned_abs());
    if after < 0 { count.saturating_sub(number - 1) } else { count.min(number) }
}

/// Has `steps` forget those that are to go, if any are. The files stay as they are.
pub fn forget_later(steps: &mut Steps, after: i32) -> Result<Option<Needed>> {
    let count = kept(steps.count(), after);
    if count == steps.count() {
        return Ok(None);
    }
    let needed = if count == 0 { Needed { formats: 0, data: 0 } } else { needed_by(steps, count)? };
    steps.keep(count).map(|()| Some(needed))
}

/// Steps that were open side by side have their blocks among each other's, so each that is kept has a say.
fn needed_by(steps: &Steps, count: u64) -> Result<Needed> {
    let (mut needed, mut used) = (Needed { formats: 0, data: 0 }, HashSet::default());
    let mut layouts = steps.layouts.recent();
    steps.for_each(0..count, |stored| {
        let mut note = || -> Result<()> {
            let records = stored.metadata.variables.chain(stored.metadata.attributes);
            for record in records.filter(|record| !record.is_empty()) {
                used.insert(record::id(record)?);
            }
            for (writer, record) in stored.metadata.variables.enumerate() {
                if stored.subfiles[writer] == 0 && !record.is_empty() {
                    let size = layouts.variables(record)?.data_size(record)?;
                    needed.data = needed.data.max(stored.record.segments(writer)?.locate(size, 0)?);
                }
            }
            Ok(())
        };
        note().map_err(|error| at_step(error, stored.number, &*steps.metadata))
    })?;
    // No more goes than a stock writer would cut off.
    steps.for_each(count..count + 1, |stored| {
        let mut start = u64::MAX;
        for writer in (0..stored.subfiles.len()).filter(|&writer| stored.subfiles[writer] == 0) {
            start = start.min(stored.record.segments(writer)?.start());
        }
        needed.data = needed.data.max(start);
        Ok(())
    })?;
    // The formats of the steps that go would bind their variables to a type.
    steps.layouts.for_each(steps.formats_end, |id, layout, end| {
        if used.remove(&id) || matches!(layout, Layout::Other) {
            needed.formats = end;
        }
    })?;
    Ok(needed)
}
