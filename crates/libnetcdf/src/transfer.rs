//! Moving a variable's values: the path behind every `get` and `put` that [`rows`] declines.

use std::ffi::{c_int, c_void};

use esker_array::{Dims, Selection, zeroed};
use esker_codec::can_decode;
use esker_netcdf::status::*;
use esker_netcdf::{Storage, Type, Variable};

use crate::boundary::{Result, Status, require};
use crate::place::Place;
use crate::pointers::{In, Out};
use crate::slab::{Slab, select};
use crate::{convert, elements, rows};

/// A checked call.
struct Transfer {
    place: Place,
    variable: Variable,
    selection: Selection,
    stored: Type,
    /// The type in memory, if values are converted.
    memory: Option<Type>,
    /// The elements between neighbours in memory along each axis, unless they are in order.
    map: Option<Vec<isize>>,
}

impl Transfer {
    /// # Safety
    /// `slab`'s lists are good for one item for each of the variable's dimensions.
    unsafe fn new(
        ncid: c_int,
        varid: c_int,
        slab: Slab,
        memory: Option<Type>,
        writing: bool,
    ) -> Result<Self> {
        let place = Place::of(ncid)?;
        if place.is_classic() {
            require(!writing || place.file.is_writable(), EPERM)?;
            place.begin_data()?;
        }
        let variable = place.variable(varid)?;
        let stored = variable.datatype()?;
        let mapped = matches!(slab, Slab::Mapped(..));
        require(!mapped || !matches!(stored, Type::User(_)), EMAPTYPE)?;
        let memory = match memory {
            Some(memory) => {
                convert::is_needed(&stored, &memory, || Ok(place.file.kind()?))?.then_some(memory)
            }
            None => None,
        };
        place.begin_data()?;
        let extent = variable.extent()?;
        // SAFETY: by this function's contract.
        let selection = unsafe { select(&variable, extent.len(), slab, place.is_classic()) }?;
        let inside = selection
            .0
            .iter()
            .zip(&extent)
            .all(|(axis, &len)| axis.bounds().is_some_and(|ends| ends.1 < len));
        let map = match slab {
            // SAFETY: by this function's contract.
            Slab::Mapped(.., map) => unsafe { map.optional(selection.0.len()) }.map(<[isize]>::to_vec),
            _ => None,
        };
        let transfer = Self { place, variable, selection, stored, memory, map };
        if !inside {
            transfer.check(slab, writing)?;
        }
        Ok(transfer)
    }

    /// Runs before the caller's buffer is touched, since that is only as large as a legal call needs.
    fn check(&self, slab: Slab, writing: bool) -> Result {
        let check = |selection| self.variable.check(selection, writing).map_err(Status::from);
        let mut checked = check(&self.selection);
        if checked.is_err() && self.place.is_shared() && !writing {
            // The writer may have added records.
            checked = self.place.refresh().and_then(|()| check(&self.selection));
        }
        let (Err(Status(status)), true) = (checked, self.place.is_classic()) else { return checked };
        // netCDF-C has other words for two faults in a classic file.
        let starts: Dims = self.selection.0.iter().map(|axis| axis.index(0)).collect();
        let block = Selection::block(&starts, &self.selection.shape());
        let plain = matches!(slab, Slab::One(_) | Slab::Block(..));
        let first: Dims = self.selection.shape().iter().map(|&count| count.min(1)).collect();
        let would_append = || {
            self.place.file.is_writable()
                && self.variable.check(&Selection::block(&starts, &first), true).is_ok()
        };
        Err(Status(match status {
            EEDGE if check(&block).is_ok() => EINVALCOORDS,
            EINVALCOORDS if plain && starts[0] <= u32::MAX.into() && would_append() => EEDGE,
            _ => status,
        }))
    }

    fn in_memory(&self) -> &Type {
        self.memory.as_ref().unwrap_or(&self.stored)
    }

    fn bytes(&self, size: usize) -> Result<usize> {
        let bytes =
            self.selection.0.iter().try_fold(size, |bytes, axis| bytes.checked_mul(axis.count() as usize));
        Ok(bytes.or(self.selection.is_empty().then_some(0)).ok_or(ENOMEM)?)
    }

    fn buffer(&self, size: usize) -> Result<Vec<u8>> {
        Ok(zeroed(self.bytes(size)?).map_err(|_| ENOMEM)?)
    }

    /// For each value in order, how many bytes from the caller's pointer a map puts it.
    fn mapped_offsets<'a>(&self, map: &'a [isize]) -> impl Iterator<Item = isize> + 'a {
        let (shape, size) = (self.selection.shape(), self.in_memory().c_size() as isize);
        let (mut index, mut offset): (Dims, isize) = (shape.iter().map(|_| 0).collect(), 0);
        std::iter::repeat_with(move || {
            let current = offset.wrapping_mul(size);
            for axis in (0..shape.len()).rev() {
                (index[axis], offset) = (index[axis] + 1, offset.wrapping_add(map[axis]));
                if index[axis] < shape[axis] {
                    break;
                }
                (index[axis], offset) =
                    (0, offset.wrapping_sub(map[axis].wrapping_mul(shape[axis] as isize)));
            }
            current
        })
    }

    /// The status of a read or a write that failed.
    fn failure(&self, error: esker_error::Error) -> Status {
        let lacks = |storage: Storage| storage.filters.iter().any(|filter| !can_decode(filter.id));
        Status(match Status::from(error).0 {
            EHDFERR if self.variable.storage().is_ok_and(lacks) => ENOFILTER,
            // netCDF-C leaves it to HDF5 to refuse a write to a file that is open for reading.
            EPERM if !self.place.is_classic() => EHDFERR,
            status => status,
        })
    }

    /// # Safety
    /// `out` is good for the selected values.
    unsafe fn read(&self, out: Out<c_void>) -> Result {
        let read_into =
            |bytes: &mut [u8]| self.variable.read_into(&self.selection, bytes).map_err(|e| self.failure(e));
        // SAFETY: by this function's contract.
        unsafe {
            let target = out.cast().slice(self.bytes(self.in_memory().c_size())?)?;
            if let Some(memory) = &self.memory {
                let mut source = self.buffer(self.stored.size())?;
                read_into(&mut source)?;
                let fill = self.place.is_classic().then(|| memory.default_fill().bytes);
                convert::convert(&self.stored, &source, memory, target, fill.as_deref())
            } else if self.stored.has_slots() {
                elements::to_c(
                    &self.stored,
                    &self.variable.read(&self.selection).map_err(|e| self.failure(e))?,
                    out,
                )
            } else {
                read_into(target)
            }
        }
    }

    /// # Safety
    /// `values` is good for the selected values. Their strings and lists are good too.
    unsafe fn write(&self, values: In<c_void>) -> Result {
        let count = self.bytes(1)?;
        // SAFETY: by this function's contract.
        let source = unsafe { elements::bytes_of(self.in_memory(), values, count) }?;
        let mut range = Ok(());
        let written = if let Some(memory) = &self.memory {
            let mut target = self.buffer(self.stored.size())?;
            let fill = if self.place.is_classic() { Some(self.variable.fill_value()?.bytes) } else { None };
            range = convert::convert(memory, source, &self.stored, &mut target, fill.as_deref());
            self.variable.write_from(&self.selection, &target)
        } else if self.stored.has_slots() {
            // SAFETY: by this function's contract.
            self.variable.write(&self.selection, &unsafe { elements::from_c(&self.stored, values, count) }?)
        } else {
            self.variable.write_from(&self.selection, source)
        };
        written.map_err(|error| self.failure(error))?;
        self.place.changed().and(range)
    }
}

/// Gives values as `memory`, or in their own type.
///
/// # Safety
/// `slab`'s lists are good for one item for each of the variable's dimensions, and `out` for the values that they
/// select.
pub unsafe fn get(ncid: c_int, varid: c_int, slab: Slab, memory: Option<Type>, out: Out<c_void>) -> Result {
    // SAFETY: by this function's contract.
    unsafe {
        if let Some(done) = rows::get(ncid, varid, slab, memory.as_ref(), out) {
            return done;
        }
        let transfer = Transfer::new(ncid, varid, slab, memory, false)?;
        let Some(map) = &transfer.map else { return transfer.read(out) };
        let size = transfer.in_memory().c_size();
        let mut ordered = transfer.buffer(size)?;
        require(!out.is_null() || ordered.is_empty(), EINVAL)?;
        let status = transfer.read(Out::from(ordered.as_mut_ptr()).cast());
        if matches!(status, Ok(()) | Err(Status(ERANGE))) {
            for (value, offset) in ordered.chunks_exact(size).zip(transfer.mapped_offsets(map)) {
                out.cast().offset(offset).slice(size)?.copy_from_slice(value);
            }
        }
        status
    }
}

/// Takes values of type `memory`, or of the variable's own.
///
/// # Safety
/// `slab`'s lists are good for one item for each of the variable's dimensions, and `values` for the values that they
/// select. Their strings and lists are good too.
pub unsafe fn put(ncid: c_int, varid: c_int, slab: Slab, memory: Option<Type>, values: In<c_void>) -> Result {
    // SAFETY: by this function's contract.
    unsafe {
        if let Some(done) = rows::put(ncid, varid, slab, memory.as_ref(), values) {
            return done;
        }
        let transfer = Transfer::new(ncid, varid, slab, memory, true)?;
        let Some(map) = &transfer.map else { return transfer.write(values) };
        let size = transfer.in_memory().c_size();
        let mut ordered = transfer.buffer(size)?;
        require(!values.is_null() || ordered.is_empty(), EINVAL)?;
        for (value, offset) in ordered.chunks_exact_mut(size).zip(transfer.mapped_offsets(map)) {
            value.copy_from_slice(values.cast().offset(offset).slice(size)?);
        }
        transfer.write(In::from(ordered.as_ptr()).cast())
    }
}
