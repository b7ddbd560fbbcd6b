//! The filter pipeline message (specification IV.A.2.l).

use esker_codec::{Filter, id};
use esker_error::Result;

use super::{Cursor, Encoder, Release, Sizes, until_nul};

/// A chunk's mask has one bit for each filter.
pub const MAX_FILTERS: usize = 32;
/// Version 2 stores no name for a filter below this id.
const FIRST_NAMED: u16 = 256;

pub fn decode(bytes: &[u8]) -> Result<Vec<Filter>> {
    let mut cursor = Cursor::new(bytes, Sizes::EIGHT, "filter pipeline");
    let old = cursor.version(1..=2)? == 1;
    let count = usize::from(cursor.u8()?);
    if count > MAX_FILTERS {
        return Err(cursor.damaged(format_args!("it has {count} filters")));
    }
    cursor.skip(if old { 6 } else { 0 })?;
    let filter = |_| {
        let id = cursor.u16()?;
        let name_len = if old || id >= FIRST_NAMED { cursor.u16()? } else { 0 };
        let (flags, values) = (cursor.u16()?, cursor.u16()?);
        let name = until_nul(cursor.take(name_len.into())?);
        let name = String::from_utf8_lossy(if id >= FIRST_NAMED { name } else { b"" }).into_owned();
        let parameters = (0..values).map(|_| cursor.u32()).collect::<Result<_>>()?;
        cursor.skip(if old && values % 2 == 1 { 4 } else { 0 })?;
        Ok(Filter { id, optional: flags & 1 != 0, name, parameters })
    };
    (0..count).map(filter).collect()
}

/// The name that the stock library gives a filter in version 1.
fn old_name(filter: &Filter) -> &str {
    id::name(filter.id).filter(|_| filter.id < FIRST_NAMED).unwrap_or(&filter.name)
}

pub fn encode(filters: &[Filter], low: Release) -> Vec<u8> {
    // When the stock library copies a dataset, it writes the names that it knows into a message of the old size.
    let old = low == Release::Earliest && filters.iter().all(|filter| !old_name(filter).is_empty());
    let mut out = Encoder::new(Sizes::EIGHT);
    out.bytes(&[if old { 1 } else { 2 }, filters.len() as u8]);
    out.zeros(if old { 6 } else { 0 });
    for filter in filters {
        let name = if old || filter.id >= FIRST_NAMED { old_name(filter).as_bytes() } else { b"" };
        let name_len = (name.len() + usize::from(!name.is_empty())).next_multiple_of(if old { 8 } else { 1 });
        out.u16(filter.id);
        if old || filter.id >= FIRST_NAMED {
            out.u16(name_len as u16);
        }
        out.u16(filter.optional.into());
        out.u16(filter.parameters.len() as u16);
        out.bytes(name);
        out.zeros(name_len - name.len());
        filter.parameters.iter().for_each(|&value| out.u32(value));
        out.zeros(if old { filter.parameters.len() % 2 * 4 } else { 0 });
    }
    out.finish()
}
