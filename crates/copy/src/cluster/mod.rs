//! A copy whose blocks are read and encoded by other processes. This one plans, and writes what they send
//! or indexes what they write.

mod answer;
mod lease;
mod order;
mod receiver;

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use esker_array::parallel::check_interrupt;
use esker_array::{byte_len, fork};
use esker_error::{Result, ensure};
use parking_lot::Mutex;

use crate::join::Part;
use crate::names::path_from_root;
use crate::pair::Ends;
use crate::plan::{Grid, Region};
use crate::run::{Delegate, Encoding, Receive, Route};
use answer::Answer;
pub use lease::{Ask, Lessor, WORTH_A_LEASE, reaches};
pub use order::work;
use order::{Input, Order};
pub use receiver::{Receiver, encode_block};

/// Brings over an answer that a worker has ready, and lends it to the argument.
pub type Collect<'a> = Box<dyn FnOnce(Receive<'_>) -> Result<()> + 'a>;

/// Processes that can call [`work`].
pub trait Workers: Sync {
    /// How many orders to keep under way.
    fn slots(&self) -> usize;

    /// Passes the workers' requests to `lessor` from now on. Says whether all of them [reach](reaches) its file.
    fn connect(&self, lessor: Arc<Lessor>) -> Result<bool>;

    /// Returns once a worker has carried the order out. Many threads call it at once.
    fn run(&self, order: &[u8], values: &[u8]) -> Result<Collect<'_>>;

    /// Makes every call of [`Workers::run`] fail soon, those that are waiting included.
    fn stop(&self);
}

/// What the variables of one copy share.
pub struct Cluster<'a> {
    pub workers: &'a dyn Workers,
    /// The first source, which has the variables that are not joined.
    first: Part,
    memory: u64,
    lessor: Option<Arc<Lessor>>,
    is_reached: bool,
    /// An answer is here only while it has one of these, however many workers there are.
    doors: [Mutex<()>; 4],
    turn: AtomicUsize,
}

impl<'a> Cluster<'a> {
    pub fn new(
        workers: &'a dyn Workers,
        first: Part,
        memory: u64,
        lessor: Option<Arc<Lessor>>,
    ) -> Result<Self> {
        let is_reached = lessor.clone().map_or(Ok(false), |lessor| workers.connect(lessor))?;
        Ok(Self { workers, first, memory, lessor, is_reached, doors: Default::default(), turn: 0.into() })
    }

    /// Runs `copy` on another thread. This one stays free to hear an interrupt, even if no worker ever answers.
    pub fn supervise<T: Send>(&self, copy: impl FnOnce() -> Result<T> + Send) -> Result<T> {
        let (sender, receiver) = mpsc::channel();
        fork::idle(|| {
            std::thread::scope(|scope| {
                scope.spawn(move || sender.send(copy()));
                loop {
                    match receiver.recv_timeout(Duration::from_millis(100)) {
                        Ok(outcome) => return outcome,
                        Err(RecvTimeoutError::Timeout) => {
                            check_interrupt().inspect_err(|_| self.workers.stop())?
                        }
                        Err(RecvTimeoutError::Disconnected) => unreachable!("the copy panicked"),
                    }
                }
            })
        })
    }
}

/// One variable's way to the workers.
pub struct Dispatch<'a> {
    pub cluster: &'a Cluster<'a>,
    pub ends: &'a Ends<'a>,
}

impl Dispatch<'_> {
    /// An order for which the worker reads the sources.
    fn reading(&self, region: &Region, encoding: Option<&Encoding>) -> Result<Order> {
        let pair = self.ends.pair;
        let parts = match &pair.span {
            None => vec![self.cluster.first.clone()],
            Some(span) => {
                let records = region.start[span.axis]..region.end(span.axis);
                span.parts.under(records).map(|(_, part)| part.clone()).collect()
            }
        };
        let (path, axis) = (path_from_root(&pair.input)?.into(), pair.span.as_ref().map(|it| it.axis));
        let mut order = Order::new(&self.ends.geometry, region, encoding);
        order.input =
            Some(Input { parts, path, axis, memory: self.cluster.memory, rounding: pair.rounding.clone() });
        order.swap = self.ends.writer.swap.is_some();
        Ok(order)
    }

    fn exchange(&self, order: &Order, values: &[u8], receive: Receive<'_>) -> Result<()> {
        let Cluster { workers, doors, turn, .. } = self.cluster;
        let collect = workers.run(&order.encode(), values)?;
        let _door = doors[turn.fetch_add(1, Relaxed) % doors.len()].lock();
        collect(receive)
    }
}

impl Delegate for Dispatch<'_> {
    fn writes_chunks(&self) -> bool {
        self.cluster.is_reached && matches!(self.ends.route, Route::Chunks(_))
    }

    fn read(&self, region: &Region, receive: Receive<'_>) -> Result<()> {
        let len = byte_len(&region.count, self.ends.geometry.element_size as usize)?;
        self.exchange(&self.reading(region, None)?, &[], &mut |values| {
            ensure!(values.len() == len, Io, "a worker sent {} bytes for a block of {len}", values.len());
            receive(values)
        })
    }

    fn encode(&self, region: &Region, chunks: Option<Vec<u64>>, values: Option<&[u8]>) -> Result<()> {
        let Ends { geometry, route: Route::Chunks(encoding), writer, .. } = self.ends else {
            unreachable!("only a variable with chunks is encoded")
        };
        let mut order = match values {
            None => self.reading(region, Some(encoding))?,
            Some(_) => Order::new(geometry, region, Some(encoding)),
        };
        let lessor = self.cluster.lessor.as_deref();
        (order.chunks, order.ticket) = (chunks, lessor.map(Lessor::ticket));
        let grid = Grid::new(&geometry.shape, &encoding.chunk);
        self.exchange(&order, values.unwrap_or_default(), &mut |answer| {
            lease::place(&Answer::decode(answer, &grid)?, writer, lessor)
        })
    }
}
