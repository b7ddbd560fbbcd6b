//! Reading and writing a netCDF-4 variable. The tree is locked only to find the dataset, never while values move.

use std::sync::Arc;

use bstr::ByteSlice;
use esker_array::convert::{Converter, swap_bytes};
use esker_array::datatype::Padding;
use esker_array::flat::Slabs;
use esker_array::{
    Axis, ByteOrder, Class, Datatype, Elements, Selection, byte_len, repeat_into, strides, zeroed,
};
use esker_error::Result;
use esker_hdf5::Dataset;

use super::Netcdf4;
use crate::model::Key;
use crate::status::require;
use crate::{Type, bounds};

/// The way between a stored type and a netCDF type's layout in memory.
pub enum Codec {
    Same,
    Swap(usize),
    /// Strings that are stored with a fixed length.
    Text {
        size: usize,
        padding: u8,
    },
    Convert(Box<(Converter, Converter)>),
}

impl Codec {
    pub fn new(stored: &Datatype, datatype: &Type) -> Result<Self> {
        // An enum's values pass as numbers, whether or not they have names.
        let number =
            |datatype: Datatype| if let Class::Enum { base, .. } = datatype.class { *base } else { datatype };
        let (stored, memory) = (number(stored.clone()), number(datatype.datatype()));
        Ok(match &stored.class {
            _ if stored == memory || *datatype == Type::Char => Self::Same,
            Class::Text(text) => Self::Text {
                size: stored.size,
                padding: if text.padding == Padding::Spaces { b' ' } else { 0 },
            },
            Class::String(_) if stored.size == memory.size => Self::Same,
            Class::Integer { .. } | Class::Float(_)
                if stored.order() != Some(ByteOrder::Vax)
                    && stored.clone().with_order(ByteOrder::NATIVE) == memory =>
            {
                Self::Swap(stored.size)
            }
            _ => Self::Convert(Box::new((
                Converter::new(&stored, &memory)?,
                Converter::new(&memory, &stored)?,
            ))),
        })
    }

    pub fn decode(&self, mut values: Elements) -> Result<Elements> {
        match self {
            Self::Same => {}
            Self::Swap(size) => swap_bytes(&mut values.bytes, *size),
            Self::Text { size, .. } => {
                let texts = values.bytes.chunks_exact(*size);
                return Ok(Elements::from_strings(
                    texts.map(|text| &text[..text.find_byte(0).unwrap_or(*size)]),
                ));
            }
            Self::Convert(ways) => return ways.0.convert(&values),
        }
        Ok(values)
    }

    pub fn encode(&self, values: Elements) -> Result<Elements> {
        match self {
            Self::Same | Self::Swap(_) => self.decode(values),
            Self::Text { size, padding } => {
                let mut bytes = zeroed(byte_len(&[values.bytes.len() as u64 / 16], *size)?)?;
                for (text, slot) in bytes.chunks_exact_mut(*size).zip(values.bytes.chunks_exact(16)) {
                    let string = values.items(slot, 1).unwrap_or_default();
                    require!(
                        string.len() <= *size,
                        Limit,
                        ERANGE,
                        "the variable's strings hold {size} bytes each"
                    );
                    text[..string.len()].copy_from_slice(string);
                    text[string.len()..].fill(*padding);
                }
                Ok(bytes.into())
            }
            Self::Convert(ways) => ways.1.convert(&values),
        }
    }
}

/// What a read needs from the tree.
struct Source {
    datatype: Type,
    stored: Option<(Dataset, Arc<Codec>)>,
    /// The variable's extent and fill value, if part of the selection is not in a dataset.
    beyond: Option<(esker_array::Dims, Elements)>,
}

/// The selected indices below `len`, and their places among all the selected ones.
fn below(axis: &Axis, len: u64) -> (Axis, Axis) {
    match axis {
        &Axis::Slice { start, step, count } => {
            let count = len.saturating_sub(start).div_ceil(step).min(count);
            (Axis::Slice { start, step, count }, Axis::range(0, count))
        }
        _ => {
            let (places, inside): (Vec<u64>, Vec<u64>) =
                (0..).zip(axis.indices()).filter(|at| at.1 < len).unzip();
            (Axis::List(inside.into()), Axis::List(places.into()))
        }
    }
}

impl Source {
    fn read(&self, selection: &Selection) -> Result<Elements> {
        let read = |selection: &Selection| match &self.stored {
            Some((dataset, codec)) if !selection.is_empty() => codec.decode(dataset.read(selection)?),
            _ => Ok(Elements::default()),
        };
        let Some((extent, fill)) = self.beyond.as_ref().filter(|_| !selection.is_empty()) else {
            return read(selection);
        };
        let split = selection.0.iter().zip(extent).map(|(axis, &len)| below(axis, len));
        let (inside, places): (Vec<Axis>, Vec<Axis>) = split.unzip();
        let Elements { bytes: stored, mut heap } = read(&inside.into_iter().collect())?;
        // The fill value's slots have to point into the same heap.
        let (layout, shape) = (self.datatype.datatype(), selection.shape());
        let mut element = fill.bytes.clone();
        if self.datatype.has_slots() {
            Converter::new(&layout, &layout)?.convert_slices(
                &fill.bytes,
                &fill.heap,
                &mut element,
                &mut heap,
            )?;
        }
        let mut bytes = zeroed(byte_len(&shape, layout.size)?)?;
        repeat_into(&mut bytes, &element);
        if !stored.is_empty() {
            Slabs::new(&places.into_iter().collect(), &strides(&shape, layout.size), layout.size).write(
                &stored,
                &mut bytes[..],
                |bytes, at, slab| {
                    slab.copy_from_slice(&bytes[at as usize..][..slab.len()]);
                    Ok(())
                },
                |bytes, at, slab| {
                    bytes[at as usize..][..slab.len()].copy_from_slice(slab);
                    Ok(())
                },
            )?;
        }
        Ok(Elements { bytes, heap })
    }
}

fn check_fixed(datatype: &Type) -> Result<()> {
    require!(
        !datatype.has_slots(),
        WrongType,
        EBADTYPE,
        "elements of {} do not fit in plain bytes",
        datatype.name()
    );
    Ok(())
}

impl Netcdf4 {
    fn source(&self, key: Key, selection: &Selection) -> Result<Source> {
        let mut tree = self.tree()?;
        let (datatype, extent) = (tree.variable_type(key)?, tree.extent(key)?);
        let stored = match tree.variables[key].dataset.clone() {
            Some(dataset) => Some(tree.codec(key, &dataset).map(|codec| (dataset, codec))?),
            None => None,
        };
        if stored.is_some() && bounds::within(selection, &extent) {
            return Ok(Source { datatype, stored, beyond: None });
        }
        let mut shape = extent.clone();
        for (len, axis) in shape.iter_mut().zip(tree.axes(key)?.to_vec()) {
            if tree.dimensions[axis].unlimited {
                *len = tree.dimension_len(axis)?.max(*len);
            }
        }
        bounds::check(selection, &shape)?;
        Ok(Source { datatype, stored, beyond: Some((extent, tree.fill_value(key)?)) })
    }

    pub(super) fn read_elements(&self, key: Key, selection: &Selection) -> Result<Elements> {
        self.source(key, selection)?.read(selection)
    }

    pub(super) fn read_bytes(&self, key: Key, selection: &Selection, out: &mut [u8]) -> Result<()> {
        let source = self.source(key, selection)?;
        check_fixed(&source.datatype)?;
        bounds::check_buffer(selection, source.datatype.size(), out.len())?;
        let whole = source.stored.as_ref().filter(|_| source.beyond.is_none() && !out.is_empty());
        match whole.map(|(dataset, codec)| (dataset, &**codec)) {
            Some((dataset, Codec::Same)) => dataset.read_into(selection, out),
            Some((dataset, Codec::Swap(size))) => {
                dataset.read_into(selection, out).map(|()| swap_bytes(out, *size))
            }
            _ => source.read(selection).map(|values| out.copy_from_slice(&values.bytes)),
        }
    }

    /// `elements`, if given, holds `bytes` and their heap.
    pub(super) fn write_values(
        &self,
        key: Key,
        selection: &Selection,
        bytes: &[u8],
        elements: Option<&Elements>,
    ) -> Result<()> {
        let mut tree = self.editing()?;
        let (datatype, extent) = (tree.variable_type(key)?, tree.extent(key)?);
        let elements = elements.filter(|_| datatype.has_slots());
        if elements.is_none() {
            check_fixed(&datatype)?;
        }
        let inside = bounds::within(selection, &extent);
        if !inside {
            bounds::check(selection, &tree.limits(key, &extent, bounds::LONGEST)?)?;
        }
        bounds::check_buffer(selection, datatype.size(), bytes.len())?;
        if bytes.is_empty() {
            return Ok(());
        }
        let dataset = tree.dataset_to_write(key)?;
        let (codec, quantizer) = (tree.codec(key, &dataset)?, tree.quantizer(key, &dataset)?);
        if !inside {
            tree.grow(key, selection)?;
        }
        drop(tree);
        if let (Codec::Same, None) = (&*codec, &quantizer) {
            return elements
                .map_or_else(|| dataset.write_from(selection, bytes), |all| dataset.write(selection, all));
        }
        let mut values = elements.cloned().unwrap_or_else(|| bytes.to_vec().into());
        if let Some((quantize, fill)) = quantizer {
            quantize.apply(&mut values.bytes, &fill.bytes);
        }
        dataset.write(selection, &codec.encode(values)?)
    }
}
