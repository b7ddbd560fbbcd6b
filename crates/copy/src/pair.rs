//! An input variable and its copy, as the two ends of a job.

use esker_array::{Dims, element_count};
use esker_error::Result;
use esker_netcdf::Variable;

use crate::join::{Joined, Need, Span};
use crate::names::path_from_root;
use crate::plan::{Geometry, Region};
use crate::rounding::{Rounded, Rounding};
use crate::run::{Delegate, Encoding, Job, Route, Source};
use crate::variable::{Form, Reader, Writer, stored_alike};

/// What a string or a list is taken to hold, since nothing tells before it is read.
pub const VARIABLE_PART: u64 = 1024;

pub struct Pair {
    /// What to call the variable in messages.
    pub name: String,
    pub input: Variable,
    pub output: Variable,
    /// The only regions that need copying. `None` is everything.
    pub written: Option<Vec<Region>>,
    /// Where the input goes on in other files.
    pub span: Option<Span>,
    pub rounding: Option<Rounding>,
}

/// The shape of `input` with all the records of `span`.
pub fn joined_shape(input: &Variable, span: Option<&Span>) -> Result<Dims> {
    let mut shape = input.shape()?;
    span.into_iter().for_each(|span| shape[span.axis] = span.parts.records());
    element_count(&shape).map(|_| shape)
}

/// How a variable is cut up in its file, for a copy that has the same chunks on both sides.
pub fn geometry(variable: &Variable) -> Result<Geometry> {
    let (shape, datatype) = (variable.shape()?, variable.datatype()?);
    element_count(&shape)?;
    let element_size = datatype.size() as u64 + if datatype.has_slots() { VARIABLE_PART } else { 0 };
    let chunk = variable.storage()?.chunks().map(Dims::from);
    Ok(Geometry {
        shape,
        element_size,
        input: chunk.clone(),
        output: chunk,
        remote: variable.file().store()?.is_remote(),
    })
}

/// A pair that is ready for its values.
pub struct Ends<'a> {
    pub pair: &'a Pair,
    pub geometry: Geometry,
    pub route: Route,
    interleaved: bool,
    source: Box<dyn Source>,
    pub writer: Writer,
}

impl Pair {
    /// The input, from all its files.
    pub fn source(&self, form: Form) -> Result<(Geometry, Box<dyn Source>)> {
        let shape = joined_shape(&self.input, self.span.as_ref())?;
        let mut geometry = Geometry { shape: shape.clone(), ..geometry(&self.input)? };
        if let Some(widened) = self.span.as_ref().and_then(Span::widened) {
            geometry.element_size = widened.size() as u64;
        }
        let Some(Span { parts, axis, .. }) = self.span.clone() else {
            return Ok((geometry, Box::new(Reader::new(&self.input, &form)?)));
        };
        Ok((
            geometry,
            Box::new(Joined { parts, path: path_from_root(&self.input)?, axis: Some(axis), shape, form }),
        ))
    }

    /// Grows the output to the input's shape, and finds the cheapest way for the values.
    pub fn open(&self) -> Result<Ends<'_>> {
        let (input, output) = (&self.input, &self.output);
        output.extend(&joined_shape(input, self.span.as_ref())?)?;
        let (datatype, writer) = (output.datatype()?, Writer::new(output)?);
        let mut form = Form { swap: writer.swap, chunk: None };
        let mut route = if datatype.has_slots() { Route::Elements } else { Route::Bytes };
        if let Some(encoding) = writer.encoding()? {
            if let (Some(stored), Some(target)) = (input.dataset()?, &writer.dataset)
                && self.rounding.is_none()
                && input.storage()?.chunks() == Some(&encoding.chunk)
                && self.span.as_ref().is_none_or(|span| span.need == Need::Nothing)
                && stored_alike(&stored, target, &datatype)?
            {
                form.chunk = Some(encoding.chunk.clone());
            }
            route = Route::Chunks(Encoding { unchanged: form.chunk.is_some(), ..encoding });
        }
        let unchanged = form.chunk.is_some();
        let (mut geometry, source) = match self.rounding.clone() {
            None => self.source(form)?,
            Some(rounding) => {
                let (geometry, source) = self.source(Form::default())?;
                (geometry, Box::new(Rounded { source, rounding, swap: form.swap, errors: None }) as _)
            }
        };
        // Such chunks are read one by one, and the store reads ahead best if the threads stay together.
        geometry.remote &= !unchanged;
        geometry.output = output.storage()?.chunks().map(Dims::from);
        let interleaved = has_records(input)? || has_records(output)?;
        Ok(Ends { pair: self, geometry, route, interleaved, source, writer })
    }
}

impl Ends<'_> {
    pub fn job<'a>(&'a self, delegate: Option<&'a dyn Delegate>) -> Job<'a> {
        Job {
            name: &self.pair.name,
            geometry: self.geometry.clone(),
            route: self.route.clone(),
            written: self.pair.written.as_deref(),
            interleaved: self.interleaved,
            source: &*self.source,
            sink: &self.writer,
            // Values of variable length go into the file's heap, which only the writer can do.
            delegate: delegate.filter(|_| !matches!(self.route, Route::Elements)),
        }
    }
}

/// Whether the variable is among a classic file's records.
fn has_records(variable: &Variable) -> Result<bool> {
    let first = variable.dimensions()?.into_iter().next();
    Ok(!variable.file().kind()?.is_hdf5() && first.map_or(Ok(false), |axis| axis.is_unlimited())?)
}
