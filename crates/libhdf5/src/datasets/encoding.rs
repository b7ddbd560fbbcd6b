//! The properties about datasets, as an encoded list has them.

use std::cell::Cell;
use std::sync::Arc;

use esker_array::{MAX_RANK, Region};
use esker_codec::Filter;
use esker_hdf5::{Allocation, Dataspace, ExternalFile, Mapping, decode_space, encode_space};

use super::pipeline::MOST_FILTERS;
use super::properties::{DatasetProperties, FillValue, Layout, Virtual};
use super::transform::Transform;
use crate::c::*;
use crate::plists::{Wire, damaged};
use crate::types::{decode_type, encode_fill_type};

/// The bytes that a filter's name takes, if it has one.
const NAME_LEN: usize = 12;

fn read_space(wire: &mut Wire) -> Result<(Dataspace, Region)> {
    let end = Cell::new(0);
    let space = decode_space(|len| {
        end.set(len);
        wire.peek(len).unwrap_or_default()
    })?;
    wire.run(&mut Vec::new(), end.get()).map(|()| space)
}

fn pass_mappings(wire: &mut Wire, all: &mut Virtual) -> Result {
    let mut count = all.mappings.len();
    wire.fixed(&mut count, 8)?;
    for number in 0..count {
        if wire.is_reading() {
            let (mut file, mut dataset) = (Vec::new(), Vec::new());
            wire.terminated(&mut file)?;
            wire.terminated(&mut dataset)?;
            let ((from, source), (to, target)) = (read_space(wire)?, read_space(wire)?);
            all.push(&Mapping { file: file.into(), dataset: dataset.into(), source, target }, from, to)?;
        } else {
            all.mappings
                .names(number)
                .into_iter()
                .try_for_each(|name| wire.terminated(&mut name.to_vec()))?;
            let (source, target) = all.mappings.regions(number)?;
            wire.bytes(&mut encode_space(&all.source_extent(number, &source)?, &source)?)?;
            wire.bytes(&mut encode_space(&all.extent, &target)?)?;
        }
    }
    Ok(())
}

/// A string after its length, which counts its terminator. An empty one has none.
fn pass_text(wire: &mut Wire, text: &mut Vec<u8>) -> Result {
    text.extend((!text.is_empty()).then_some(0));
    wire.counted(text)?;
    text.pop();
    Ok(())
}

impl DatasetProperties {
    pub fn pass_layout(&mut self, wire: &mut Wire) -> Result {
        let mut class = self.layout.class();
        wire.byte(&mut class)?;
        if wire.is_reading() {
            self.layout = Layout::of_class(class)?;
        }
        match &mut self.layout {
            Layout::Chunked(chunk) => {
                let mut rank = chunk.len();
                wire.byte(&mut rank)?;
                chunk.resize(rank, 0);
                chunk.iter_mut().try_for_each(|len| wire.fixed(len, 4))?;
                if rank > MAX_RANK || chunk.contains(&0) { Err(damaged()) } else { Ok(()) }
            }
            Layout::Virtual(all) => pass_mappings(wire, all),
            _ => Ok(()),
        }
    }

    pub fn pass_filters(&mut self, wire: &mut Wire) -> Result {
        let mut count = self.filters.len();
        wire.constant(4)?;
        wire.size(&mut count)?;
        ensure!(count <= MOST_FILTERS, PLINE, CANTINIT, "too many filters in pipeline");
        let blank = Filter { id: 0, optional: false, name: String::new(), parameters: Vec::new() };
        wire.items(&mut self.filters, count, blank, |wire, filter| {
            let (mut flags, mut has_name) = (c_uint::from(filter.optional), false);
            wire.fixed(&mut filter.id, 4)?;
            wire.fixed(&mut flags, 4)?;
            filter.optional = flags & 1 != 0;
            wire.flag(&mut has_name)?;
            if has_name {
                wire.bytes(&mut [0; NAME_LEN])?;
            }
            let mut count = filter.parameters.len();
            wire.size(&mut count)?;
            wire.items(&mut filter.parameters, count, 0, |wire, value| wire.fixed(value, 4))
        })
    }

    pub fn pass_external_files(&mut self, wire: &mut Wire) -> Result {
        let mut count = self.external.len();
        wire.size(&mut count)?;
        let blank = ExternalFile { name: "".into(), offset: 0, size: 0 };
        wire.items(&mut self.external, count, blank, |wire, file| {
            pass_text(wire, &mut file.name)?;
            wire.size(&mut file.offset)?;
            wire.size(&mut file.size)
        })
    }

    /// Before decoding. The fill value gives the time of allocation, unless another property, before or after it, says
    /// that it follows from the layout.
    pub fn expect_allocation(&mut self) {
        self.allocation = Some(self.layout.usual_allocation());
    }

    pub fn pass_allocation(&mut self, wire: &mut Wire) -> Result {
        let mut is_usual = self.allocation.is_none().into();
        wire.unsigned([&mut is_usual]).map(|()| self.allocation = self.allocation.filter(|_| is_usual == 0))
    }

    pub fn pass_fill(&mut self, wire: &mut Wire, time: &mut c_int) -> Result {
        let mut allocation = self.allocation.unwrap_or(self.layout.usual_allocation()) as usize;
        wire.byte(&mut allocation)?;
        let times = [Allocation::Early, Allocation::Late, Allocation::Incremental];
        self.allocation = self.allocation.and(times.get(allocation.wrapping_sub(1)).copied());
        wire.byte(time)?;
        let (mut len, mut value, mut datatype) = match &self.fill {
            FillValue::Undefined => (usize::MAX, Vec::new(), Vec::new()),
            FillValue::Zeros => (0, Vec::new(), Vec::new()),
            FillValue::Given(given) => (given.0.size, given.1.bytes.clone(), encode_fill_type(&given.0)?),
        };
        wire.fixed(&mut len, 8)?;
        self.fill = match len {
            usize::MAX => FillValue::Undefined,
            0 => FillValue::Zeros,
            _ => {
                wire.run(&mut value, len)?;
                wire.counted(&mut datatype)?;
                let datatype =
                    Some(decode_type(&datatype)?).filter(|it| it.size == len).ok_or_else(damaged)?;
                encode_fill_type(&datatype)?;
                FillValue::Given(Arc::new((datatype.into(), value.into())))
            }
        };
        Ok(())
    }

    pub fn pass_transform(&mut self, wire: &mut Wire) -> Result {
        let mut text = self.transform.as_ref().map(|it| it.text.clone()).unwrap_or_default();
        pass_text(wire, &mut text)?;
        self.transform = (!text.is_empty()).then(|| Transform::new(&text)).transpose()?.map(Arc::new);
        Ok(())
    }
}
