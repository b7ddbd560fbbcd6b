//! Which layout and filters a netCDF-4 variable gets: the ones that nccopy 4.10 would give it.

use esker_array::Dims;
use esker_codec::{Filter, can_encode, id};
use esker_error::{Result, ensure};
use esker_netcdf::{Dimension, Endian, Layout, Storage, Type, Variable, default_chunks};

use super::chunk_spec::{ChunkSpecs, check_length};
use super::filter_spec::{FilterSpecs, Wish};
use super::pipeline::pipeline;
use crate::Options;
use crate::names::{VariableId, id_of};

pub struct Rules<'a> {
    pub options: &'a Options,
    pub chunks: ChunkSpecs,
    pub filters: FilterSpecs,
}

/// An input variable, with what the rules ask about it.
struct Subject<'a> {
    id: VariableId,
    datatype: &'a Type,
    stored: Storage,
    dimensions: Vec<Dimension>,
    /// For each axis of the output, its length when it is defined and whether it is unlimited.
    axes: Vec<(u64, bool)>,
    wish: Wish,
}

impl Rules<'_> {
    /// Also says whether a filter that `-F` asked for was passed over.
    pub fn storage(&self, input: &Variable, datatype: &Type, axes: &[Dimension]) -> Result<(Storage, bool)> {
        let axis = |axis: &Dimension| Ok(if axis.is_unlimited()? { (0, true) } else { (axis.len()?, false) });
        let id = id_of(input)?;
        let subject = Subject {
            id,
            datatype,
            stored: input.storage()?,
            dimensions: input.dimensions()?,
            axes: axes.iter().map(axis).collect::<Result<_>>()?,
            wish: self.filters.wish(id),
        };
        let atomic = !matches!(datatype, Type::String | Type::User(_));
        // A float that is too wide for netCDF is shown as a string, and fails when it is read.
        let endian = if *datatype == Type::String { Endian::Native } else { subject.stored.endian };
        let mut storage = Storage { endian, no_fill: atomic, ..Storage::default() };
        if axes.is_empty() {
            return Ok((storage, false));
        }
        let passed_over;
        (storage.filters, passed_over) = pipeline(&subject.stored.filters, &subject.wish, self.options);
        storage.layout = match self.layout(&subject)? {
            Layout::Contiguous | Layout::Compact if !storage.filters.is_empty() => Layout::Default,
            layout => layout,
        };
        let same =
            |a: &Filter, b: &Filter| a.id == b.id && (a.id == id::SHUFFLE || a.parameters == b.parameters);
        let (old, new) = (&subject.stored.filters, &storage.filters);
        let chunks = storage.chunks().map_or_else(|| subject.default_chunks(), Dims::from);
        if atomic
            && subject.stored.chunks() == Some(&chunks)
            && old.len() == new.len()
            && old.iter().zip(new).all(|(old, new)| same(old, new))
        {
            (storage.filters, storage.filters_are_complete) = (subject.stored.filters, true);
            return Ok((storage, passed_over));
        }
        // Over other chunks, scale-offset would round the values a second time.
        if subject.wish.filters.is_empty() {
            storage.filters.retain(|filter| filter.id != id::SCALE_OFFSET);
        }
        if let Some(filter) = storage.filters.iter().find(|filter| !can_encode(filter.id)) {
            let (label, number) = (filter.label(), filter.id);
            esker_error::fail!(
                Unsupported,
                "Esker cannot write with {label} (filter {number}): give -d or -F"
            );
        }
        Ok((storage, passed_over))
    }

    fn layout(&self, subject: &Subject<'_>) -> Result<Layout> {
        let unlimited = subject.axes.iter().any(|axis| axis.1);
        if self.chunks.unchunked && !unlimited {
            return Ok(Layout::Contiguous);
        }
        let own = self.chunks.variables.get(&subject.id);
        let by_dimension = |axis: usize| self.chunks.dimensions.get(&subject.dimensions[axis]).copied();
        let compressing = self.options.deflate.is_some_and(|level| level > 0) || subject.wish.names_another;
        let layout = own.unwrap_or(&subject.stored.layout);
        let rank = subject.axes.len();
        let chunked = matches!(layout, Layout::Chunked(_))
            || unlimited
            || (compressing && !subject.wish.unfiltered)
            || (0..rank).any(|axis| by_dimension(axis).is_some());

        let asked = |axis: usize| {
            let own = if let Some(Layout::Chunked(chunk)) = own { Some(chunk[axis]) } else { None };
            own.into_iter().chain(by_dimension(axis)).find(|&length| length > 0)
        };
        let fallback = match subject.stored.chunks() {
            Some(inherited) => inherited.into(),
            None if chunked => subject.default_chunks(),
            None => subject.axes.iter().map(|axis| axis.0).collect(),
        };
        let mut chunk: Dims = (0..rank).map(|axis| asked(axis).unwrap_or(fallback[axis])).collect();
        let bytes =
            chunk.iter().fold(subject.datatype.c_size() as u64, |n, &length| n.saturating_mul(length));
        if bytes < self.options.min_chunk_bytes && !unlimited {
            return Ok(Layout::Contiguous);
        }
        if !chunked {
            return Ok(if *layout == Layout::Compact { Layout::Compact } else { Layout::Contiguous });
        }
        for (axis, &(length, _)) in subject.axes.iter().enumerate().filter(|(_, axis)| !axis.1) {
            check_length(asked(axis).unwrap_or(0), &subject.dimensions[axis])?;
            // With `-u` an inherited chunk can be longer than the dimension, on which nccopy fails.
            chunk[axis] = chunk[axis].min(length);
        }
        let bytes = chunk.iter().fold(subject.datatype.size() as u64, |n, &length| n.saturating_mul(length));
        ensure!(bytes < 1 << 32, Limit, "a chunk of {chunk:?} takes 4 GiB or more, which the format forbids");
        Ok(Layout::Chunked(chunk))
    }
}

impl Subject<'_> {
    fn default_chunks(&self) -> Dims {
        default_chunks(&self.axes, self.datatype.c_size())
    }
}
