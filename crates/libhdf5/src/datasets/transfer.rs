//! Reading and writing elements.

use std::borrow::Cow;
use std::ops::Range;

use esker_array::{Axis, Elements, Region, Selection, byte_len, zeroed};
use esker_hdf5::Layout;

use super::Dataset;
use super::buffers::{Places, grid};
use super::space::{Selected, with};
use crate::c::*;
use crate::plists::{self, Class, Properties};
use crate::types::{Conversion, Type};

/// `H5S_BLOCK`, for memory that holds just the elements.
const PACKED: hid_t = 1;
/// `H5S_PLIST`, for a selection in the file that the transfer list holds.
const FROM_LIST: hid_t = 2;

/// About the most stored bytes that are converted at once.
const BAND: u64 = 64 << 20;

/// The elements in the file.
enum Part {
    Grid(Selection),
    Other(Region),
}

struct Transfer<'a> {
    dataset: Held<Dataset>,
    memory: Held<Type>,
    list: &'a Properties,
    part: Part,
    places: Places,
}

impl<'a> Transfer<'a> {
    #[inline]
    fn new([dataset, datatype, memory_space, file_space]: [hid_t; 4], list: &'a Properties) -> Result<Self> {
        let (dataset, memory) = (ids::get::<Dataset>(dataset)?, ids::get::<Type>(datatype)?);
        let parts = |selected: &Selected| {
            selected.require_extent()?;
            Ok((selected.checked()?, selected.extent.shape.clone(), selected.count()?))
        };
        let (region, mut shape, count) = match file_space {
            DEFAULT => parts(&Selected::all(dataset.engine.space()?)),
            FROM_LIST => {
                let region = list.dataset.file_selection.clone();
                let region =
                    region.ok_or_else(|| failure!(ARGS, BADVALUE, "the transfer list holds no selection"))?;
                parts(&Selected { region, ..Selected::all(dataset.engine.space()?) })
            }
            id => with(id, |selected| parts(selected)),
        }?;
        let size = memory.size();
        let places = match memory_space {
            DEFAULT => Places::new(region.clone(), &shape, count, size)?,
            PACKED => Places::Run(0..byte_len(&[count], size)?),
            id => with(id, |selected| selected.require_extent().and_then(|()| Places::of(selected, size)))?,
        };
        ensure!(
            places.len() == byte_len(&[count], size)?,
            ARGS,
            BADVALUE,
            "src and dest dataspaces have different number of elements selected"
        );
        // Programs give all of any space that has as many elements as the dataset.
        if region == Region::All && file_space != DEFAULT {
            let own = dataset.engine.space()?;
            shape = if own.element_count() == count { own.shape } else { shape };
        }
        let part = match region {
            Region::All => Part::Grid(Selection::all(&shape)),
            Region::Hyperslab(spans) => Part::Grid(grid(&spans)),
            other => Part::Other(other),
        };
        Ok(Self { dataset, memory, list, part, places })
    }

    fn conversion(&self) -> Conversion<'_> {
        let Dataset { datatype: stored, location, .. } = &*self.dataset;
        Conversion { memory: &self.memory, stored, location, transfer: self.list }
    }

    /// Gives `visit` the elements in bands of whole chunks, each with its bytes among the packed ones.
    fn for_each_band(&self, writes: bool, mut visit: impl FnMut(&Part, Range<usize>) -> Result) -> Result {
        let len = self.places.len();
        let stored = ((len / self.memory.size()) as u64).saturating_mul(self.dataset.datatype.size as u64);
        let (Part::Grid(whole), true) = (&self.part, stored > BAND) else { return visit(&self.part, 0..len) };
        let axis = whole.0.iter().position(|axis| axis.count() > 1).unwrap_or(0);
        let (&Axis::Slice { start, step, count }, chunk) =
            (match (whole.0.get(axis), self.dataset.engine.layout()?) {
                (Some(indices), Layout::Chunked(chunk)) => (indices, chunk[axis]),
                // Contiguous storage is cheaper to write in one piece.
                (Some(indices), _) if !writes => (indices, 1),
                _ => return visit(&self.part, 0..len),
            })
        else {
            return visit(&self.part, 0..len);
        };
        let (most, row, mut done) = (count.div_ceil(stored.div_ceil(BAND)), len / count as usize, 0);
        while done < count {
            let end = (start + (done + most).min(count) * step).checked_next_multiple_of(chunk);
            let end = end.map_or(count, |end| (end - start).div_ceil(step).min(count));
            let mut band = whole.clone();
            band.0[axis] = Axis::Slice { start: start + done * step, step, count: end - done };
            visit(&Part::Grid(band), done as usize * row..end as usize * row)?;
            done = end;
        }
        Ok(())
    }

    fn load(&self, part: &Part) -> Result<Elements> {
        let stored = &self.dataset.datatype;
        Ok(match part {
            Part::Grid(selection) if !stored.has_slots() => {
                let mut bytes = zeroed(byte_len(&selection.shape(), stored.size)?)?;
                self.dataset.engine.read_as(selection, None, &mut bytes).map(|()| bytes.into())
            }
            Part::Grid(selection) => self.dataset.engine.read(selection),
            Part::Other(region) => self.dataset.engine.read_region(region),
        }?)
    }

    /// # Safety
    /// `buffer` is good for the selected elements of the memory type.
    unsafe fn read(&self, buffer: Out<u8>) -> Result {
        let (conversion, len) = (self.conversion(), self.places.len());
        // SAFETY: by this function's contract, here and below.
        unsafe {
            if len == 0 {
                return if conversion.is_plain() {
                    Ok(())
                } else {
                    conversion.to_memory(Elements::default(), &mut [])
                };
            }
            ensure!(!buffer.is_null(), ARGS, BADVALUE, "no output buffer");
            let is_plain = conversion.is_plain();
            let fill = |packed: &mut [u8]| {
                match &self.part {
                    Part::Grid(selection) if is_plain => {
                        self.dataset.engine.read_as(selection, None, packed)?
                    }
                    _ => self.for_each_band(false, |part, band| {
                        conversion.to_memory(self.load(part)?, &mut packed[band])
                    })?,
                }
                self.list.dataset.transform.as_ref().map_or(Ok(()), |it| it.apply(&self.memory, packed))
            };
            if let Places::Run(run) = &self.places {
                return fill(buffer.offset(run.start as isize).slice(len)?);
            }
            let mut packed = if is_plain { zeroed(len)? } else { self.places.gather(buffer.as_in())? };
            fill(&mut packed)?;
            self.places.scatter(&packed, buffer)
        }
    }

    /// # Safety
    /// `buffer` is good for the selected elements of the memory type, and so is each pointer in them.
    unsafe fn write(&self, buffer: In<u8>) -> Result {
        let (conversion, engine) = (self.conversion(), &self.dataset.engine);
        ensure!(engine.file().is_writable(), DATASET, WRITEERROR, "no write intent on file");
        if self.places.len() == 0 {
            return if conversion.is_plain() {
                Ok(())
            } else {
                // SAFETY: there is no element.
                unsafe { conversion.to_stored(&[], None) }.map(drop)
            };
        }
        ensure!(!buffer.is_null(), ARGS, BADVALUE, "no input buffer");
        // SAFETY: by this function's contract.
        let mut packed = unsafe {
            match &self.places {
                Places::Run(run) => Cow::Borrowed(buffer.offset(run.start as isize).slice(run.len())?),
                places => Cow::Owned(places.gather(buffer)?),
            }
        };
        if let Some(transform) = &self.list.dataset.transform {
            transform.apply(&self.memory, packed.to_mut())?;
        }
        self.dataset.note_write();
        if let (Part::Grid(selection), true) = (&self.part, conversion.is_plain()) {
            return Ok(engine.write_from(selection, &packed)?);
        }
        self.for_each_band(true, |part, band| {
            let old = conversion.needs_old().then(|| self.load(part)).transpose()?;
            // SAFETY: likewise.
            let elements = unsafe { conversion.to_stored(&packed[band], old) }?;
            Ok(match part {
                Part::Grid(selection) => engine.write(selection, &elements),
                Part::Other(region) => engine.write_region(region, &elements),
            }?)
        })
    }
}

/// Checks every transfer before the first begins.
///
/// # Safety
/// Each array is good for `count` ids.
unsafe fn plan_all(count: usize, arrays: [In<hid_t>; 4], list: &Properties) -> Result<Vec<Transfer<'_>>> {
    // SAFETY: by this function's contract.
    let [datasets, types, memory, file] = arrays.map(|array| unsafe { array.slice(count) });
    let arrays = [datasets?, types?, memory?, file?];
    (0..count).map(|number| Transfer::new(arrays.map(|array| array[number]), list)).collect()
}

calls! {
    fn H5Dread(dataset: hid_t, datatype: hid_t, memory: hid_t, file: hid_t, list: hid_t, buffer: Out<u8>)
    [DATASET READERROR "can't synchronously read data"] {
        let list = plists::read(list, Class::Transfer)?;
        Transfer::new([dataset, datatype, memory, file], &list)?.read(buffer)
    }

    fn H5Dwrite(dataset: hid_t, datatype: hid_t, memory: hid_t, file: hid_t, list: hid_t, buffer: In<u8>)
    [DATASET WRITEERROR "can't synchronously write data"] {
        let list = plists::read(list, Class::Transfer)?;
        Transfer::new([dataset, datatype, memory, file], &list)?.write(buffer)
    }

    fn H5Dread_multi(
        count: usize, datasets: In<hid_t>, types: In<hid_t>, memory: In<hid_t>, file: In<hid_t>, list: hid_t,
        buffers: In<Out<u8>>,
    ) [DATASET READERROR "can't synchronously read data"] {
        let list = plists::read(list, Class::Transfer)?;
        let transfers = plan_all(count, [datasets, types, memory, file], &list)?;
        transfers.iter().zip(buffers.slice(count)?).try_for_each(|(transfer, &buffer)| transfer.read(buffer))
    }

    fn H5Dwrite_multi(
        count: usize, datasets: In<hid_t>, types: In<hid_t>, memory: In<hid_t>, file: In<hid_t>, list: hid_t,
        buffers: In<In<u8>>,
    ) [DATASET WRITEERROR "can't synchronously write data"] {
        let list = plists::read(list, Class::Transfer)?;
        let transfers = plan_all(count, [datasets, types, memory, file], &list)?;
        transfers.iter().zip(buffers.slice(count)?).try_for_each(|(transfer, &buffer)| transfer.write(buffer))
    }
}
