//! Which filters an array gets, from those that it has and from `-d`, `-s` and `-F`.

use esker_codec::{Filter, id};
use esker_netcdf::Storage;

use super::filter_spec::Wish;
use crate::Options;

/// These take the bytes for elements, so no other filter may come before them.
fn reads_elements(filter: &Filter) -> bool {
    matches!(filter.id, id::NBIT | id::SCALE_OFFSET)
}

pub fn compresses(filter: &Filter) -> bool {
    !matches!(filter.id, id::SHUFFLE | id::FLETCHER32) && !reads_elements(filter)
}

/// A shuffle's parameter follows from the type.
pub fn is_same_filter(a: &Filter, b: &Filter) -> bool {
    a.id == b.id && (a.id == id::SHUFFLE || a.parameters == b.parameters)
}

/// The filters in netCDF-C's order, and whether one that `-F` asked for was passed over.
///
/// As in nccopy, `-d` and `none` override `-F`. A compressor from `-F` replaces the input's, and any other filter from
/// `-F` joins them.
pub fn pipeline(stored: &[Filter], wish: &Wish, options: &Options) -> (Vec<Filter>, bool) {
    let wished = &wish.filters;
    if wish.unfiltered {
        return (Vec::new(), !wished.is_empty() && !wish.is_exempt);
    }
    let has = |filters: &[Filter], id| filters.iter().any(|filter| filter.id == id);
    let mut filters = Vec::from_iter(has(stored, id::FLETCHER32).then(Filter::fletcher32));
    match options.deflate {
        Some(0) => {}
        Some(level) => filters.push(Filter::deflate(level)),
        None if wished.iter().any(compresses) => {
            let shuffles_itself = has(wished, id::BLOSC) || has(wished, id::BITSHUFFLE);
            filters.extend((has(stored, id::SHUFFLE) && !shuffles_itself).then(Filter::shuffle));
            filters.extend_from_slice(wished);
        }
        None => {
            // nccopy keeps nothing else beside deflate.
            let is_kept =
                |it: &&Filter| !has(stored, id::DEFLATE) || matches!(it.id, id::DEFLATE | id::SHUFFLE);
            let is_replaced = |it: &&Filter| reads_elements(it) && !wished.is_empty();
            filters
                .extend(stored.iter().filter(is_kept).filter(|it| !is_replaced(it)).chain(wished).cloned());
        }
    }
    filters.extend((options.shuffle && filters.iter().any(compresses)).then(Filter::shuffle));
    let mut ordered = Storage::default();
    filters.iter().for_each(|filter| ordered.add_filter(filter.id, &filter.parameters));
    let is_honoured = |it: &Filter| ordered.filter(it.id).is_some_and(|had| had.parameters == it.parameters);
    let passed_over = options.deflate.is_some() && !wished.iter().all(is_honoured);
    ordered.filters.sort_by_key(|filter| !reads_elements(filter));
    (ordered.filters, passed_over)
}
