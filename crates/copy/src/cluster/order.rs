//! One block's work as a message, the worker's side of it, and the answer.
//!
//! An order names all that it needs, and writes to nothing but a lease. So it may be carried out anywhere, any number of times.

use std::sync::Arc;

use esker_array::convert::swap_bytes;
use esker_array::{Dims, Elements, Selection};
use esker_codec::Filter;
use esker_error::{Result, ensure, error};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::answer::Made;
use super::lease::{Ask, Ticket};
use crate::join::{Joined, Part, Parts};
use crate::plan::{Geometry, Grid, Region};
use crate::rounding::{Rounded, Rounding};
use crate::run::{Encoding, Job, Route, Sink, Source, run_block};
use crate::variable::Form;

const VERSION: &str = env!("CARGO_PKG_VERSION");

#[derive(Serialize, Deserialize)]
pub struct Order {
    version: String,
    shape: Vec<u64>,
    element_size: u64,
    pub start: Vec<u64>,
    pub count: Vec<u64>,
    /// `None` if the values come with the order.
    pub input: Option<Input>,
    /// Whether to reverse the bytes of each element.
    pub swap: bool,
    /// `None` asks for the values, not for chunks.
    coding: Option<Coding>,
    /// The numbers of the chunks to make, in order. `None` is all.
    pub chunks: Option<Vec<u64>>,
    /// With one, the worker may write the chunks itself.
    pub ticket: Option<Ticket>,
}

#[derive(Serialize, Deserialize)]
pub struct Input {
    pub parts: Vec<Part>,
    pub path: Vec<u8>,
    pub axis: Option<usize>,
    pub memory: u64,
    pub rounding: Option<Rounding>,
}

#[derive(Serialize, Deserialize)]
struct Coding {
    chunk: Vec<u64>,
    filters: Vec<(u16, bool, String, Vec<u32>)>,
    padding: Vec<u8>,
    unchanged: bool,
}

impl From<&Encoding> for Coding {
    fn from(Encoding { chunk, filters, padding, unchanged }: &Encoding) -> Self {
        let filters =
            filters.iter().cloned().map(|it| (it.id, it.optional, it.name, it.parameters)).collect();
        Self { chunk: chunk.to_vec(), filters, padding: padding.clone(), unchanged: *unchanged }
    }
}

impl From<Coding> for Encoding {
    fn from(Coding { chunk, filters, padding, unchanged }: Coding) -> Self {
        let filter = |(id, optional, name, parameters)| Filter { id, optional, name, parameters };
        Self { chunk: chunk.into(), filters: filters.into_iter().map(filter).collect(), padding, unchanged }
    }
}

impl Order {
    pub fn new(geometry: &Geometry, region: &Region, encoding: Option<&Encoding>) -> Self {
        Self {
            version: VERSION.into(),
            shape: geometry.shape.to_vec(),
            element_size: geometry.element_size,
            start: region.start.to_vec(),
            count: region.count.to_vec(),
            input: None,
            swap: false,
            coding: encoding.map(Coding::from),
            chunks: None,
            ticket: None,
        }
    }

    pub fn encode(&self) -> Vec<u8> {
        serde_json::to_vec(self).expect("an order has only numbers, text and lists")
    }

    pub fn decode(bytes: &[u8]) -> Result<Self> {
        let order = serde_json::from_slice(bytes).ok().filter(|order: &Self| order.version == VERSION);
        order.ok_or_else(|| error!(Misuse, "this worker has Esker {VERSION}, and the writer another"))
    }

    /// The output's chunks, if the order asks for chunks.
    pub fn grid(&self) -> Option<Grid> {
        self.coding.as_ref().map(|coding| Grid::new(&self.shape, &coding.chunk))
    }

    pub fn carry_out(self, values: &[u8], ask: Ask<'_>) -> Result<Vec<u8>> {
        let output = Output { grid: self.grid(), made: Mutex::default() };
        let (shape, element_size) = (Dims::from(self.shape), self.element_size);
        let (encoding, swap) = (self.coding.map(Encoding::from), self.swap.then_some(element_size as usize));
        let source: Box<dyn Source> = match self.input {
            None => Box::new(Given { values, swap }),
            Some(Input { parts, path, axis, memory, rounding }) => {
                let chunk = encoding.as_ref().filter(|it| it.unchanged).map(|it| it.chunk.clone());
                let (parts, form) = (
                    Arc::new(Parts::new(parts, memory)),
                    Form { swap: swap.filter(|_| rounding.is_none()), chunk },
                );
                let source = Box::new(Joined { parts, path: path.into(), axis, shape: shape.clone(), form });
                match rounding {
                    None => source,
                    Some(rounding) => Box::new(Rounded { source, rounding, swap, errors: None }),
                }
            }
        };
        let chunk = encoding.as_ref().map(|encoding| encoding.chunk.clone());
        let job = Job {
            name: "",
            geometry: Geometry { shape, element_size, input: None, output: chunk, remote: false },
            route: encoding.map_or(Route::Bytes, Route::Chunks),
            written: None,
            interleaved: false,
            source: &*source,
            sink: &output,
            delegate: None,
        };
        let block = Region { start: self.start.into(), count: self.count.into() };
        run_block(&job, block, self.chunks.as_deref())?;
        let made = output.made.into_inner();
        if output.grid.is_none() {
            return Ok(made.body);
        }
        let receipt = self.ticket.map_or(Ok(None), |ticket| ticket.deliver(&made, ask))?;
        Ok(made.into_answer(receipt))
    }
}

/// Values that came with the order.
struct Given<'a> {
    values: &'a [u8],
    swap: Option<usize>,
}

impl Source for Given<'_> {
    fn read(&self, _: &Selection, out: &mut [u8]) -> Result<()> {
        let (given, needed) = (self.values.len(), out.len());
        ensure!(given == needed, Misuse, "a block has {given} bytes where its shape needs {needed}");
        out.copy_from_slice(self.values);
        self.swap.into_iter().for_each(|size| swap_bytes(out, size));
        Ok(())
    }

    fn read_elements(&self, _: &Selection) -> Result<Elements> {
        unreachable!("the writer copies values of variable length itself")
    }

    fn read_chunk(&self, _: &[u64]) -> Result<Option<(Vec<u8>, u32)>> {
        Ok(None)
    }
}

/// Collects the values, or else the chunks.
struct Output {
    grid: Option<Grid>,
    made: Mutex<Made>,
}

impl Sink for Output {
    fn write(&self, _: &Selection, values: &[u8]) -> Result<()> {
        self.made.lock().body.extend_from_slice(values);
        Ok(())
    }

    fn write_elements(&self, _: &Selection, _: &Elements) -> Result<()> {
        unreachable!("the writer copies values of variable length itself")
    }

    fn write_chunk(&self, place: &[u64], stored: &[u8], skipped: u32) -> Result<()> {
        let number = self.grid.as_ref().expect("chunks were asked for").number(place);
        self.made.lock().push(number, stored, skipped);
        Ok(())
    }
}

/// Carries an order out on this thread, and returns the answer.
pub fn work(order: &[u8], values: &[u8], ask: Ask<'_>) -> Result<Vec<u8>> {
    Order::decode(order)?.carry_out(values, ask)
}
