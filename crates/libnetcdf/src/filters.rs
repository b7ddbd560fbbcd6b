//! A variable's filters.

use std::ffi::{c_int, c_uint};

use esker_codec::id::{BLOSC, BZIP2, DEFLATE, FLETCHER32, SHUFFLE, SZIP, ZSTD};
use esker_netcdf::status::{EFILTER, EINDEFINE, EINVAL, ENOFILTER};
use esker_netcdf::{Filter, Layout, Storage, Variable};

use crate::boundary::{Result, calls, require};
use crate::place::Place;
use crate::pointers::{In, Out};

fn add(storage: &mut Storage, variable: &Variable, id: u16, parameters: &[u32]) -> Result {
    require(!variable.extent()?.is_empty(), EINVAL)?;
    require(id != SZIP || parameters.len() == 2, EFILTER)?;
    if storage.chunks().is_none() {
        storage.layout = Layout::Default;
    }
    storage.add_filter(id, parameters);
    Ok(())
}

fn define(ncid: c_int, varid: c_int, id: c_uint, parameters: &[u32]) -> Result {
    let place = Place::of_netcdf4(ncid)?;
    place.variable(varid)?;
    // netCDF-C says so when the file is *not* in define mode.
    require(place.is_defining(), EINDEFINE)?;
    place.change_storage(varid, |storage, variable| {
        add(storage, variable, id.try_into().map_err(|_| ENOFILTER)?, parameters)
    })
}

/// A classic file has none, whatever the variable.
fn filters(ncid: c_int, varid: c_int) -> Result<Vec<Filter>> {
    let place = Place::of(ncid)?;
    Ok(if place.is_classic() { Vec::new() } else { place.storage(varid)?.filters })
}

fn parameters(ncid: c_int, varid: c_int, id: impl Into<c_uint>) -> Result<Option<Vec<u32>>> {
    let id = id.into();
    let found = filters(ncid, varid)?.into_iter().find(|filter| id == c_uint::from(filter.id));
    Ok(found.map(|filter| filter.chosen_parameters()))
}

fn require_available(ncid: c_int, id: impl Into<c_uint>) -> Result {
    let known = u16::try_from(id.into()).is_ok_and(esker_codec::can_decode);
    require(!Place::of(ncid)?.is_classic() && known, ENOFILTER)
}

/// Says whether the variable has the filter, and returns its `N` parameters if so.
///
/// # Safety
/// `has` is good for one value.
unsafe fn inquire<const N: usize>(
    ncid: c_int,
    varid: c_int,
    id: u16,
    has: Out<c_int>,
) -> Result<Option<[u32; N]>> {
    let found = require_available(ncid, id).and_then(|()| parameters(ncid, varid, id));
    // SAFETY: by this function's contract.
    unsafe { has.set(matches!(found, Ok(Some(_))).into()) };
    Ok(found?.map(<[u32; N]>::try_from).transpose().map_err(|_| EFILTER)?)
}

/// # Safety
/// Each pointer is good for one value.
unsafe fn inquire_level(ncid: c_int, varid: c_int, id: u16, has: Out<c_int>, level: Out<c_int>) -> Result {
    // SAFETY: by this function's contract.
    unsafe {
        level.set(0);
        inquire(ncid, varid, id, has)?.into_iter().for_each(|[found]| level.set(found as c_int));
        Ok(())
    }
}

/// # Safety
/// `count` is good for one value, and `out` for all of `parameters`.
unsafe fn give(parameters: &[u32], count: Out<usize>, out: Out<c_uint>) {
    // SAFETY: by this function's contract.
    unsafe {
        count.set(parameters.len());
        out.fill(parameters.iter().copied());
    }
}

calls! {
    fn nc_def_var_deflate(ncid: c_int, varid: c_int, shuffle: c_int, deflate: c_int, level: c_int) {
        Place::of(ncid)?.change_storage(varid, |storage, variable| {
            if shuffle != 0 {
                add(storage, variable, SHUFFLE, &[])?;
            }
            if deflate != 0 && level != 0 { add(storage, variable, DEFLATE, &[level as u32]) } else { Ok(()) }
        })
    }

    fn nc_inq_var_deflate(
        ncid: c_int, varid: c_int, shuffle: Out<c_int>, deflate: Out<c_int>, level: Out<c_int>,
    ) {
        let storage = Place::of(ncid)?.storage(varid)?;
        shuffle.set(storage.shuffle().into());
        deflate.set(storage.filter(DEFLATE).is_some().into());
        level.set(storage.deflate_level().unwrap_or(0) as c_int);
        Ok(())
    }

    fn nc_def_var_fletcher32(ncid: c_int, varid: c_int, fletcher32: c_int) {
        Place::of(ncid)?.change_storage(varid, |storage, variable| {
            if fletcher32 == 0 { Ok(()) } else { add(storage, variable, FLETCHER32, &[]) }
        })
    }

    fn nc_inq_var_fletcher32(ncid: c_int, varid: c_int, fletcher32: Out<c_int>) {
        Place::of(ncid)?.storage(varid).map(|storage| fletcher32.set(storage.fletcher32().into()))
    }

    fn nc_def_var_szip(ncid: c_int, varid: c_int, options: c_int, pixels_per_block: c_int) {
        define(ncid, varid, SZIP.into(), &[options as u32, pixels_per_block as u32])
    }

    fn nc_inq_var_szip(ncid: c_int, varid: c_int, options: Out<c_int>, pixels_per_block: Out<c_int>) {
        let found = parameters(ncid, varid, SZIP)?.unwrap_or_else(|| vec![0, 0]);
        let &[mask, pixels] = found.first_chunk().ok_or(EFILTER)?;
        options.set(mask as c_int);
        pixels_per_block.set(pixels as c_int);
        Ok(())
    }

    fn nc_def_var_filter(ncid: c_int, varid: c_int, id: c_uint, count: usize, parameters: In<c_uint>) {
        define(ncid, varid, id, parameters.slice(count)?)
    }

    /// The first filter, or an id of 0.
    fn nc_inq_var_filter(
        ncid: c_int, varid: c_int, id: Out<c_uint>, count: Out<usize>, parameters: Out<c_uint>,
    ) {
        let first = filters(ncid, varid)?.into_iter().next();
        id.set(first.as_ref().map_or(0, |filter| filter.id.into()));
        first.into_iter().for_each(|filter| give(&filter.chosen_parameters(), count, parameters));
        Ok(())
    }
}

pub mod more {
    use super::*;

    calls! {
        fn nc_inq_var_filter_ids(ncid: c_int, varid: c_int, count: Out<usize>, ids: Out<c_uint>) {
            let found: Vec<u32> = filters(ncid, varid)?.iter().map(|filter| filter.id.into()).collect();
            give(&found, count, ids);
            Ok(())
        }

        fn nc_inq_var_filter_info(
            ncid: c_int, varid: c_int, id: c_uint, count: Out<usize>, values: Out<c_uint>,
        ) {
            give(&parameters(ncid, varid, id)?.ok_or(ENOFILTER)?, count, values);
            Ok(())
        }

        /// The filters are built in, and no plugin is ever loaded.
        fn nc_inq_filter_avail(ncid: c_int, id: c_uint) {
            require_available(ncid, id)
        }

        fn nc_def_var_bzip2(ncid: c_int, varid: c_int, level: c_int) {
            require_available(ncid, BZIP2)?;
            require((1..=9).contains(&level), EINVAL)?;
            define(ncid, varid, BZIP2.into(), &[level as u32])
        }

        fn nc_inq_var_bzip2(ncid: c_int, varid: c_int, has_filter: Out<c_int>, level: Out<c_int>) {
            inquire_level(ncid, varid, BZIP2, has_filter, level)
        }

        fn nc_def_var_zstandard(ncid: c_int, varid: c_int, level: c_int) {
            require_available(ncid, ZSTD)?;
            require((-131_072..=22).contains(&level), EINVAL)?;
            define(ncid, varid, ZSTD.into(), &[level as u32])
        }

        fn nc_inq_var_zstandard(ncid: c_int, varid: c_int, has_filter: Out<c_int>, level: Out<c_int>) {
            inquire_level(ncid, varid, ZSTD, has_filter, level)
        }

        fn nc_def_var_blosc(
            ncid: c_int, varid: c_int, compressor: c_uint, level: c_uint, block_size: c_uint, shuffle: c_uint,
        ) {
            require_available(ncid, BLOSC)?;
            require(shuffle <= 2 && compressor <= 5, EINVAL)?;
            define(ncid, varid, BLOSC.into(), &[0, 0, 0, block_size, level, shuffle, compressor])
        }

        fn nc_inq_var_blosc(
            ncid: c_int, varid: c_int, has_filter: Out<c_int>, compressor: Out<c_uint>, level: Out<c_uint>,
            block_size: Out<c_uint>, shuffle: Out<c_uint>,
        ) {
            if let Some(found) = inquire::<7>(ncid, varid, BLOSC, has_filter)? {
                [block_size, level, shuffle, compressor]
                    .into_iter()
                    .zip(&found[3..])
                    .for_each(|(out, &n)| out.set(n));
            }
            Ok(())
        }
    }
}
