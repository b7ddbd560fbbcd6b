//! Reading as another type, a band at a time, so that the stored values never leave the processor's cache.

use esker_array::convert::Converter;
use esker_array::{Dims, Selection, bands, parallel};
use esker_error::Result;

use super::description::Description;
use super::{external, read};
use crate::format::layout::Storage;
use crate::pager::Pager;

/// The stored bytes in a band, unless a row of chunks has more.
const BAND: usize = 256 << 10;

/// Fills `out` with the selected elements, which have no slots. The selection is checked, and `out` fits it.
pub fn read(
    pager: &Pager,
    files: external::Lookup<'_>,
    description: &Description,
    selection: &Selection,
    converter: &Converter,
    mut out: &mut [u8],
) -> Result<()> {
    let (from, to) = converter.sizes();
    let stored = (out.len() / to).saturating_mul(from);
    let fill = |scratch: &mut Vec<u8>, (band, out): (&Selection, &mut [u8])| {
        let stored = read::sized(scratch, (out.len() / to).saturating_mul(from))?;
        read::read(pager, files, description, band, stored)?;
        converter.convert_over(stored, out)
    };
    // A remote store fetches the ranges of one read together, and each read opens external files.
    if stored <= BAND || pager.journal.volume().store.is_remote() || !description.external.is_empty() {
        return fill(&mut Vec::new(), (selection, out));
    }
    let chunk = match &description.storage {
        Storage::Chunked(chunking) => chunking.shape.clone(),
        _ => Dims::from_elem(1, selection.0.len()),
    };
    let bands = bands(selection, &chunk, (BAND / from).max(1) as u64);
    let is_encoded = !description.filters.is_empty();
    // A few large bands take turns, and each spreads over the threads itself.
    let is_few =
        bands.len() < 2 * parallel::threads() || esker_codec::foreign::is_needed(&description.filters);
    let threads = if is_few { 1 } else { (stored >> if is_encoded { 16 } else { 19 }).min(bands.len()) };
    let parts = bands.iter().map(|band| {
        let len = band.shape().iter().product::<u64>() as usize * to;
        (band, out.split_off_mut(..len).expect("the bands make up the selection"))
    });
    parallel::for_each(parts, threads, fill)
}
