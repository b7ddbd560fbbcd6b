//! A variable's layout, byte order, fill, quantization and chunk cache.

use std::ffi::{c_int, c_void};

use esker_netcdf::status::{EBADTYPE, EGLOBAL, EINVAL, ENOTINDEFINE, ERANGE};
use esker_netcdf::{Endian, FILL_VALUE, Layout, Quantize, Storage, Type, Variable};

use crate::boundary::{Result, calls, require};
use crate::constants::*;
use crate::elements;
use crate::place::Place;
use crate::pointers::{In, Out};
use crate::settings::{ChunkCache, MEGABYTE};

impl Place {
    pub fn storage(&self, varid: c_int) -> Result<Storage> {
        let defined = self.state().defined.get(&self.key(varid)).cloned();
        defined.map_or_else(|| Ok(self.variable(varid)?.storage()?), Ok)
    }

    /// Changes the settings of a netCDF-4 variable that is not yet in the file.
    pub fn change_storage(
        &self,
        varid: c_int,
        change: impl FnOnce(&mut Storage, &Variable) -> Result,
    ) -> Result {
        self.require_netcdf4()?;
        self.require_writable()?;
        let variable = self.variable(varid)?;
        let mut state = self.state();
        let mut storage = variable.storage()?;
        // A variable that is in the file is refused before anything else is.
        variable.set_storage(storage.clone())?;
        change(&mut storage, &variable)?;
        variable.set_storage(storage)?;
        state.defined.insert(self.key(varid), variable.storage()?);
        Ok(())
    }
}

/// # Safety
/// `chunks` is good for one length for each of the variable's dimensions.
unsafe fn define_layout<T: Copy>(
    ncid: c_int,
    varid: c_int,
    code: c_int,
    chunks: In<T>,
    len: fn(T) -> u64,
) -> Result {
    Place::of(ncid)?.change_storage(varid, |storage, variable| {
        let rank = variable.extent()?.len();
        // SAFETY: by this function's contract.
        storage.layout = match (code, unsafe { chunks.optional(rank) }) {
            (NC_CHUNKED, Some(chunks)) => Layout::Chunked(chunks.iter().copied().map(len).collect()),
            (NC_CHUNKED, None) if storage.chunks().is_some() => return Ok(()),
            (NC_CHUNKED, None) => Layout::Chunked(std::iter::repeat_n(0, rank).collect()),
            (NC_CONTIGUOUS, _) => Layout::Contiguous,
            (NC_COMPACT, _) => Layout::Compact,
            _ => return Err(EINVAL.into()),
        };
        Ok(())
    })
}

/// Gives the layout's code, and returns the chunks' lengths if it has any.
///
/// # Safety
/// `code` is good for one value.
unsafe fn layout(ncid: c_int, varid: c_int, code: Out<c_int>) -> Result<Vec<u64>> {
    let storage = Place::of(ncid)?.storage(varid)?;
    // SAFETY: by this function's contract.
    unsafe {
        code.set(match storage.layout {
            Layout::Chunked(_) => NC_CHUNKED,
            Layout::Default | Layout::Contiguous => NC_CONTIGUOUS,
            Layout::Compact => NC_COMPACT,
            // netCDF-C has a code for this, but never gives it.
            Layout::Virtual => NC_UNKNOWN_STORAGE,
        });
        Ok(storage.chunks().unwrap_or_default().to_vec())
    }
}

fn cache_of(ncid: c_int, varid: c_int) -> Result<ChunkCache> {
    let place = Place::of_netcdf4(ncid)?;
    place.variable(varid)?;
    Ok(place.state().caches.get(&place.key(varid)).copied().unwrap_or(place.cache))
}

fn set_cache(ncid: c_int, varid: c_int, cache: ChunkCache) -> Result {
    let place = cache_of(ncid, varid).and_then(|_| Place::of(ncid))?;
    place.state().caches.insert(place.key(varid), cache);
    Ok(())
}

calls! {
    fn nc_def_var_chunking(ncid: c_int, varid: c_int, storage: c_int, chunks: In<usize>) {
        define_layout(ncid, varid, storage, chunks, |len| len as u64)
    }

    fn nc_def_var_chunking_ints(ncid: c_int, varid: c_int, storage: c_int, chunks: In<c_int>) {
        define_layout(ncid, varid, storage, chunks, |len| len as u64)
    }

    fn nc_inq_var_chunking(ncid: c_int, varid: c_int, storage: Out<c_int>, chunks: Out<usize>) {
        layout(ncid, varid, storage).map(|lens| chunks.fill(lens.into_iter().map(|len| len as usize)))
    }

    fn nc_inq_var_chunking_ints(ncid: c_int, varid: c_int, storage: Out<c_int>, chunks: Out<c_int>) {
        let lens = layout(ncid, varid, storage)?;
        chunks.fill(lens.iter().map(|&len| len as c_int));
        require(chunks.is_null() || lens.iter().all(|&len| c_int::try_from(len).is_ok()), ERANGE)
    }

    fn nc_def_var_endian(ncid: c_int, varid: c_int, endian: c_int) {
        Place::of(ncid)?.change_storage(varid, |storage, variable| {
            require(variable.datatype()?.is_number(), EINVAL)?;
            storage.endian = match endian {
                NC_ENDIAN_NATIVE => Endian::Native,
                NC_ENDIAN_LITTLE => Endian::Little,
                NC_ENDIAN_BIG => Endian::Big,
                _ => return Err(EINVAL.into()),
            };
            Ok(())
        })
    }

    fn nc_inq_var_endian(ncid: c_int, varid: c_int, endian: Out<c_int>) {
        let place = Place::of(ncid)?;
        let storage = place.storage(varid)?;
        endian.set_with(|| {
            place.require_netcdf4().map(|()| match storage.endian {
                Endian::Native => NC_ENDIAN_NATIVE,
                Endian::Little => NC_ENDIAN_LITTLE,
                Endian::Big => NC_ENDIAN_BIG,
            })
        })
    }

    fn nc_def_var_fill(ncid: c_int, varid: c_int, no_fill: c_int, value: In<c_void>) {
        let (place, no_fill) = (Place::of(ncid)?, no_fill != 0);
        require(varid != NC_GLOBAL, EGLOBAL)?;
        if place.is_classic() {
            place.require_writable()?;
            require(place.is_defining(), ENOTINDEFINE)?;
            place.variable(varid)?.set_storage(Storage { no_fill, ..Storage::default() })?;
        } else {
            place.change_storage(varid, |storage, variable| {
                storage.no_fill = no_fill;
                require(!no_fill || variable.datatype()? != Type::String, EINVAL)
            })?;
        }
        let variable = place.variable(varid)?;
        let (attributes, datatype, sets) =
            (variable.attributes(), variable.datatype()?, !no_fill && !value.is_null());
        if (sets || (no_fill && !place.is_classic())) && attributes.get(FILL_VALUE)?.is_some() {
            attributes.delete(FILL_VALUE)?;
        }
        if sets {
            attributes.set(FILL_VALUE, &datatype, &elements::from_c(&datatype, value, 1)?)?;
        }
        Ok(())
    }

    fn nc_inq_var_fill(ncid: c_int, varid: c_int, no_fill: Out<c_int>, value: Out<c_void>) {
        let place = Place::of(ncid)?;
        let (variable, unfilled) = (place.variable(varid)?, place.storage(varid)?.no_fill);
        no_fill.set(unfilled.into());
        if value.is_null() || (unfilled && !place.is_classic()) {
            return Ok(());
        }
        let datatype = variable.datatype()?;
        if place.is_classic()
            && let Some(stated) = variable.attributes().get(FILL_VALUE)?
        {
            require(*stated.datatype() == datatype && stated.len() == 1, EBADTYPE)?;
        }
        elements::to_c(&datatype, &variable.fill_value()?, value)
    }

    fn nc_def_var_quantize(ncid: c_int, varid: c_int, mode: c_int, precision: c_int) {
        let place = Place::of(ncid)?;
        require(varid != NC_GLOBAL, EGLOBAL)?;
        place.change_storage(varid, |storage, variable| {
            storage.quantize = match mode {
                NC_NOQUANTIZE => None,
                NC_QUANTIZE_BITGROOM => Some(Quantize::BitGroom(precision as u32)),
                NC_QUANTIZE_GRANULARBR => Some(Quantize::GranularBitRound(precision as u32)),
                NC_QUANTIZE_BITROUND => Some(Quantize::BitRound(precision as u32)),
                _ => return Err(EINVAL.into()),
            };
            let digits = matches!(mode, NC_QUANTIZE_BITGROOM | NC_QUANTIZE_GRANULARBR);
            require(
                !digits || precision <= NC_QUANTIZE_MAX_FLOAT_NSD || variable.datatype()? != Type::Float,
                EINVAL,
            )
        })
    }

    fn nc_inq_var_quantize(ncid: c_int, varid: c_int, mode: Out<c_int>, precision: Out<c_int>) {
        let place = Place::of(ncid)?;
        require(varid != NC_GLOBAL, EGLOBAL)?;
        place.require_netcdf4()?;
        let quantize = place.storage(varid)?.quantize;
        mode.set(match quantize {
            None => NC_NOQUANTIZE,
            Some(Quantize::BitGroom(_)) => NC_QUANTIZE_BITGROOM,
            Some(Quantize::GranularBitRound(_)) => NC_QUANTIZE_GRANULARBR,
            Some(Quantize::BitRound(_)) => NC_QUANTIZE_BITROUND,
        });
        precision.set(quantize.map_or(0, Quantize::precision) as c_int);
        Ok(())
    }

    fn nc_set_var_chunk_cache(ncid: c_int, varid: c_int, size: usize, slots: usize, preemption: f32) {
        Place::of_netcdf4(ncid)?;
        set_cache(ncid, varid, ChunkCache::new(size, slots, preemption)?)
    }

    fn nc_get_var_chunk_cache(
        ncid: c_int, varid: c_int, size: Out<usize>, slots: Out<usize>, preemption: Out<f32>,
    ) {
        cache_of(ncid, varid).map(|cache| cache.give(size, slots, preemption))
    }

    /// A negative number asks for the default.
    fn nc_set_var_chunk_cache_ints(
        ncid: c_int, varid: c_int, megabytes: c_int, slots: c_int, percent: c_int,
    ) {
        let default = ChunkCache::DEFAULT;
        let size = usize::try_from(megabytes).map_or(default.size, |megabytes| megabytes * MEGABYTE);
        let preemption = if percent < 0 { default.preemption } else { percent as f32 / 100.0 };
        let slots = usize::try_from(slots).unwrap_or(default.slots);
        set_cache(ncid, varid, ChunkCache::new(size, slots, preemption)?)
    }

    fn nc_get_var_chunk_cache_ints(
        ncid: c_int, varid: c_int, megabytes: Out<c_int>, slots: Out<c_int>, percent: Out<c_int>,
    ) {
        cache_of(ncid, varid).map(|cache| cache.give_ints(MEGABYTE, megabytes, slots, percent))
    }
}
