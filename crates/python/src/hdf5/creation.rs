//! The settings of a new dataset, as the Python layer has checked them.

use std::sync::Arc;

use esker_array::{Axis, Datatype, Selection};
use esker_codec::Filter;
use esker_error::Result;
use esker_hdf5::{
    DatasetSpec, Dataspace, ExternalFile, File, FillTime, Layout, Mapping, Mappings, Region, Span, TypeSpec,
};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use super::handles::type_spec;
use crate::dtype::Dtype;
use crate::errors::exception;
use crate::form::{self, Context, Form};
use crate::gil;
use crate::ndarray::Array;

/// The start, stride, count and block along each axis. `None` is everything.
pub type Spans = Option<Vec<(u64, u64, u64, u64)>>;

/// One side of a mapping.
#[derive(FromPyObject)]
enum Part {
    Regular(Spans),
    /// The indices along each axis.
    Listed(Vec<Vec<u64>>),
}

/// A file, a dataset, and the source's and the target's elements.
type GivenMapping = (Vec<u8>, Vec<u8>, Part, Part);

/// Whether the layout is compact; or its chunks, external files or mappings.
type GivenLayout = (bool, Option<Vec<u64>>, Vec<(Vec<u8>, u64, u64)>, Option<Vec<GivenMapping>>);

#[derive(FromPyObject)]
pub struct Creation<'py>(
    /// A dtype, or a named datatype's handle.
    Bound<'py, PyAny>,
    /// The shape and its limit, unless the dataspace is null.
    Option<(Vec<u64>, Vec<u64>)>,
    GivenLayout,
    /// Each filter's number, whether it is optional, and its parameters.
    Vec<(u16, bool, Vec<u32>)>,
    /// The fill value, and the fill time as the format numbers it.
    (Option<(Array<'py>, Dtype<'py>)>, u8),
    /// Whether times, and the order of attributes, are tracked.
    (bool, bool),
);

fn region(part: Part) -> Result<Region> {
    let span = |(start, stride, count, block)| Span { start, stride, count, block };
    match part {
        Part::Regular(spans) => {
            Ok(spans.map_or(Region::All, |spans| Region::hyperslab(spans.into_iter().map(span))))
        }
        Part::Listed(axes) => {
            Region::from_selection(&Selection(axes.into_iter().map(|axis| Axis::List(axis.into())).collect()))
        }
    }
}

fn datatype(spec: &DatasetSpec, py: Python<'_>) -> PyResult<Arc<Datatype>> {
    match &spec.datatype {
        TypeSpec::Inline(datatype) => Ok(Arc::new(datatype.clone())),
        TypeSpec::Named(named) => gil::call(py, || named.named_datatype()),
    }
}

/// An optional filter that is not built in is recorded as it was given, for chunks that the caller encodes.
fn prepare_around_unknown(spec: &mut DatasetSpec, py: Python<'_>) -> PyResult<()> {
    let is_unknown = |filter: &Filter| filter.optional && !esker_codec::can_encode(filter.id);
    let (Layout::Chunked(chunk), true) = (&spec.layout, spec.filters.iter().any(is_unknown)) else {
        return Ok(());
    };
    let (datatype, fill) = (datatype(spec, py)?, spec.fill.value.as_ref().map(|value| &value.bytes[..]));
    for known in spec.filters.chunks_mut(1).filter(|filter| !is_unknown(&filter[0])) {
        esker_codec::prepare(known, &datatype, chunk, fill).map_err(exception)?;
    }
    spec.filters_are_complete = true;
    Ok(())
}

impl Creation<'_> {
    pub fn spec(self, file: &File) -> PyResult<DatasetSpec> {
        let Self(stored, space, (compact, chunks, external, mappings), filters, (fill, fill_time), tracking) =
            self;
        let space = space.map_or_else(Dataspace::null, |(shape, limit)| Dataspace::new(&shape, &limit));
        let mut spec = DatasetSpec::new(type_spec(&stored)?, space);
        (spec.track_times, spec.track_order) = tracking;
        spec.filters = filters
            .into_iter()
            .map(|(id, optional, parameters)| Filter { optional, ..Filter::new(id, parameters) })
            .collect();
        if chunks.is_some() && !external.is_empty() {
            return Err(PyValueError::new_err("external storage cannot be chunked"));
        }
        if let Some(mappings) = mappings {
            let mapping = |(file, dataset, source, target): GivenMapping| {
                Ok(Mapping {
                    file: file.into(),
                    dataset: dataset.into(),
                    source: region(source)?,
                    target: region(target)?,
                })
            };
            let mappings = mappings.into_iter().map(mapping).collect::<Result<Vec<_>>>();
            spec.layout = Layout::Virtual(Arc::new(mappings.and_then(Mappings::new).map_err(exception)?));
        } else if compact {
            spec.layout = Layout::Compact;
        } else if let Some(chunks) = chunks {
            spec.layout = Layout::Chunked(chunks.into());
        } else if !external.is_empty() {
            let files = external.into_iter().map(|(name, offset, size)| ExternalFile {
                name: name.into(),
                offset,
                size,
            });
            spec.layout = Layout::External(files.collect());
        }
        spec.fill.time = [FillTime::Alloc, FillTime::Never, FillTime::IfSet][usize::from(fill_time.min(2))];
        if let Some((value, dtype)) = fill {
            let given = Form::of(&dtype)?;
            let value = given.elements(&value, Context { file: Some(file), text: false })?;
            let datatype = datatype(&spec, stored.py())?;
            spec.fill.value = Some(match form::converter(&given.datatype, &datatype)? {
                Some(converter) => converter.convert(&value).map_err(exception)?,
                None => value,
            });
        }
        prepare_around_unknown(&mut spec, stored.py())?;
        Ok(spec)
    }
}
