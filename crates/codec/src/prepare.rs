//! Checks a pipeline against a dataset, and completes its parameters.

use esker_array::{Class, Datatype};
use esker_error::{Result, ensure, error};

use crate::coder::MAX_FILTERS;
use crate::id::*;
use crate::{Filter, bitshuffle, blosc, bzip2, can_encode, nbit, scale_offset, szip};

/// The revision of h5py's filter, and the version of the LZF stream.
const LZF_VERSIONS: [u32; 2] = [4, 0x0105];

/// Completes the parameters that a user gave with those that follow from the dataset, as each stock filter's
/// `set_local` does. `fill` is one element, if the dataset defines a fill value.
pub fn prepare(
    filters: &mut [Filter],
    datatype: &Datatype,
    chunk: &[u64],
    fill: Option<&[u8]>,
) -> Result<()> {
    ensure!(filters.len() <= MAX_FILTERS, Limit, "a pipeline has at most {MAX_FILTERS} filters");
    filters.iter_mut().try_for_each(|filter| prepare_one(filter, datatype, chunk, fill))
}

fn prepare_one(filter: &mut Filter, datatype: &Datatype, chunk: &[u64], fill: Option<&[u8]>) -> Result<()> {
    match (filter.id, &filter.parameters[..]) {
        (id, _) if !can_encode(id) => return Err(filter.unsupported("write")),
        (DEFLATE, &[level]) => ensure!(level <= 9, Misuse, "deflate level {level} is not between 0 and 9"),
        (DEFLATE, _) => return Err(error!(Misuse, "deflate takes one parameter, its level")),
        (BZIP2, &[level, ..]) => bzip2::check_level(level)?,
        _ => {}
    }
    // libhdf5 leaves the parameters as they are here, so that a filter which needs more skips every chunk.
    if matches!(datatype.class, Class::Sequence(_) | Class::String(_)) {
        let label = filter.label();
        ensure!(
            filter.optional,
            WrongType,
            "the mandatory {label} filter does not suit data of variable length"
        );
        return Ok(());
    }

    let label = filter.label();
    let times_elements = |factor: usize| {
        let total = chunk.iter().try_fold(factor as u64, |total, &extent| total.checked_mul(extent));
        let total = total.and_then(|total| u32::try_from(total).ok());
        total.ok_or_else(|| error!(Limit, "the {label} filter takes only chunks of less than 4 GiB"))
    };
    match filter.id {
        SHUFFLE => filter.parameters = vec![datatype.size as u32],
        SZIP => szip::prepare(filter, datatype, chunk, times_elements(1)?)?,
        NBIT => nbit::prepare(filter, datatype, times_elements(1)?)?,
        SCALE_OFFSET => scale_offset::prepare(filter, datatype, times_elements(1)?, fill)?,
        LZF => filter.parameters = [&LZF_VERSIONS[..], &[times_elements(datatype.size)?]].concat(),
        BLOSC => blosc::prepare(filter, datatype, times_elements(datatype.size)?)?,
        BITSHUFFLE => bitshuffle::prepare(filter, datatype.size as u32)?,
        _ => {}
    }
    Ok(())
}
