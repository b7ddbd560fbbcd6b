//! Which layout and filters a netCDF-4 variable gets: the ones that nccopy 4.10 would give it.

use esker_array::Dims;
use esker_codec::{can_encode, id};
use esker_error::{Result, ensure};
use esker_netcdf::{Dimension, Endian, Layout, Storage, Type, Variable, default_chunks};

use super::chunk_spec::{ChunkSpecs, check_length};
use super::filter_spec::{FilterSpecs, Wish};
use super::pipeline::{is_same_filter, pipeline};
use crate::Options;
use crate::chunk_goal::time_axis;
use crate::names::{VariableId, id_of};

pub struct Rules<'a> {
    pub options: &'a Options,
    pub chunks: ChunkSpecs,
    pub filters: FilterSpecs<VariableId>,
}

/// An input variable, with what the rules ask about it.
struct Subject<'a> {
    id: VariableId,
    datatype: &'a Type,
    shape: Dims,
    stored: Storage,
    dimensions: Vec<Dimension>,
    /// For each axis of the output, its length when it is defined and whether it is unlimited.
    axes: Vec<(u64, bool)>,
    wish: Wish,
}

/// What was asked for a variable, and not done.
#[derive(Clone, Copy, Default)]
pub struct Unmet {
    /// `-d` or `none` overrides it.
    pub filter: bool,
    /// They are smaller than `-M`.
    pub chunks: bool,
}

impl Rules<'_> {
    /// `shape` is the output's once it is full.
    pub fn storage(
        &self,
        input: &Variable,
        datatype: &Type,
        axes: &[Dimension],
        shape: Dims,
    ) -> Result<(Storage, Unmet)> {
        let axis = |axis: &Dimension| Ok(if axis.is_unlimited()? { (0, true) } else { (axis.len()?, false) });
        let id = id_of(input)?;
        let subject = Subject {
            id,
            datatype,
            shape,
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
            return Ok((storage, Unmet::default()));
        }
        let (mut unmet, layout) = (Unmet::default(), self.layout(&subject)?);
        unmet.chunks = layout == Layout::Contiguous && self.asks_for_chunks(&subject);
        (storage.filters, unmet.filter) = pipeline(&subject.stored.filters, &subject.wish, self.options);
        storage.layout = match layout {
            Layout::Contiguous | Layout::Compact if !storage.filters.is_empty() => Layout::Default,
            layout => layout,
        };
        let (old, new) = (&subject.stored.filters, &storage.filters);
        let chunks = storage.chunks().map_or_else(|| subject.default_chunks(), Dims::from);
        if atomic
            && subject.stored.chunks() == Some(&chunks)
            && old.len() == new.len()
            && old.iter().zip(new).all(|(old, new)| is_same_filter(old, new))
        {
            (storage.filters, storage.filters_are_complete) = (subject.stored.filters, true);
            return Ok((storage, unmet));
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
        Ok((storage, unmet))
    }

    /// Whether `-c` gives the variable chunks that are less than all of it. Lengths by dimension are not meant for
    /// a variable that is itself too small for a chunk, such as a coordinate.
    fn asks_for_chunks(&self, subject: &Subject<'_>) -> bool {
        let bytes = subject.shape.iter().fold(subject.datatype.size() as u64, |n, &it| n.saturating_mul(it));
        let is_meant =
            bytes >= self.options.min_chunk_bytes || self.chunks.variables.contains_key(&subject.id);
        let cuts = |axis: usize| self.asked(subject, axis).is_some_and(|length| length < subject.shape[axis]);
        is_meant && !self.chunks.unchunked && (0..subject.axes.len()).any(cuts)
    }

    fn asked(&self, subject: &Subject<'_>, axis: usize) -> Option<u64> {
        let own = match self.chunks.variables.get(&subject.id) {
            Some(Layout::Chunked(chunk)) => Some(chunk[axis]),
            _ => None,
        };
        let by_dimension = self.chunks.dimensions.get(&subject.dimensions[axis]).copied();
        own.into_iter().chain(by_dimension).find(|&length| length > 0)
    }

    /// The chunks that the goal chooses, around the lengths that `-c` gives. A small variable keeps its own.
    fn chosen(&self, subject: &Subject<'_>) -> Result<Option<Dims>> {
        let is_refused =
            matches!(self.chunks.variables.get(&subject.id), Some(Layout::Contiguous | Layout::Compact));
        let Some(goal) = self.options.chunk_goal.filter(|_| !is_refused) else { return Ok(None) };
        let asked = Vec::from_iter((0..subject.shape.len()).map(|axis| self.asked(subject, axis)));
        let (size, least) = (subject.datatype.size() as u64, self.options.min_chunk_bytes);
        Ok(goal.around(&subject.shape, &asked, time_axis(&subject.dimensions)?, size, least))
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
        let chosen = self.chosen(subject)?;
        let chunked = matches!(layout, Layout::Chunked(_))
            || chosen.is_some()
            || unlimited
            || (compressing && !subject.wish.unfiltered)
            || (0..rank).any(|axis| by_dimension(axis).is_some());

        let asked = |axis: usize| self.asked(subject, axis);
        let fallback = match chosen.as_deref().or(subject.stored.chunks()) {
            Some(inherited) => inherited.into(),
            None if chunked => subject.default_chunks(),
            None => subject.axes.iter().map(|axis| axis.0).collect(),
        };
        let mut chunk: Dims = (0..rank).map(|axis| asked(axis).unwrap_or(fallback[axis])).collect();
        let bytes =
            chunk.iter().fold(subject.datatype.c_size() as u64, |n, &length| n.saturating_mul(length));
        if bytes < self.options.min_chunk_bytes && !unlimited && chosen.is_none() {
            return Ok(Layout::Contiguous);
        }
        if !chunked {
            return Ok(if *layout == Layout::Compact { Layout::Compact } else { Layout::Contiguous });
        }
        for (axis, &(length, _)) in subject.axes.iter().enumerate().filter(|(_, axis)| !axis.1) {
            if !self.options.in_a_tree {
                check_length(asked(axis).unwrap_or(0), &subject.dimensions[axis])?;
            }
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
