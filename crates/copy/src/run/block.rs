//! The work on one block: read it, cut it into chunks, encode and write each.

use esker_array::{Dims, Plan, Selection, Tile, byte_len, parallel, repeat_into};
use esker_codec::Coder;
use esker_error::Result;
use parking_lot::Mutex;

use super::intermediate::Stage;
use super::queue::{Queue, Ticket, Tickets};
use super::{Delegate, Encoding, Job, Route, room, span};
use crate::plan::{Grid, Region};

/// Less than this is not worth another thread.
pub const WORTH_A_THREAD: u64 = 128 << 10;

/// The memory of whoever holds a block.
#[derive(Default)]
pub struct Lane {
    block: Vec<u8>,
    spare: Vec<u8>,
}

#[derive(Default)]
struct Encoder {
    chunk: Vec<u8>,
    coder: Coder,
}

/// The encoders that no thread is using. They pass from block to block, so their pages are touched only once.
#[derive(Default)]
pub struct Encoders(Mutex<Vec<Encoder>>);

impl Encoders {
    fn with<T>(&self, work: impl FnOnce(&mut Encoder) -> T) -> T {
        let mut encoder = self.0.lock().pop().unwrap_or_default();
        let outcome = work(&mut encoder);
        self.0.lock().push(encoder);
        outcome
    }
}

/// Which way a pass moves its blocks.
#[derive(Clone, Copy)]
pub enum Leg<'a> {
    Direct,
    Spill(&'a Stage<'a>),
    Collect(&'a Stage<'a>),
}

/// One block, and what is needed to move it.
pub struct Task<'a, 'j> {
    pub job: &'j Job<'j>,
    pub tickets: &'a Tickets<'a, 'j>,
    pub leg: Leg<'a>,
    pub block: Region,
    /// The numbers of the output chunks to write, in order. `None` is all.
    pub chunks: Option<&'a [u64]>,
    pub encoders: &'a Encoders,
    /// How many threads the task may use just now. It rises as others run out of blocks.
    pub threads: &'a (dyn Fn() -> usize + Sync),
    /// How many may share its large chunks. They need little memory, so the budget does not limit them.
    pub cores: usize,
}

/// Moves one block on this thread.
pub fn run_block(job: &Job<'_>, block: Region, chunks: Option<&[u64]>) -> Result<()> {
    Queue::new(0).block(0, |tickets| {
        let encoders = &Encoders::default();
        let task = Task { job, tickets, leg: Leg::Direct, block, chunks, encoders, threads: &|| 1, cores: 1 };
        task.run(&mut Lane::default())
    })
}

impl<'j> Task<'_, 'j> {
    pub fn run(&self, lane: &mut Lane) -> Result<()> {
        let (job, block) = (self.job, &self.block);
        if let Some(delegate) = job.delegate {
            return self.hand_over(delegate, lane);
        }
        match (&job.route, self.leg) {
            (Route::Elements, _) => job.source.pieces(block).iter().try_for_each(|piece| {
                let selection = piece.selection();
                let values = self.spread(|| job.source.read_elements(&selection))?;
                self.write(|| job.sink.write_elements(&selection, &values))
            }),
            (_, Leg::Spill(stage)) => {
                self.load(block, lane)?;
                stage.put(block, &lane.block, &mut lane.spare)
            }
            (Route::Bytes, _) => {
                let values = self.load(block, lane)?;
                self.write(|| job.sink.write(&block.selection(), values))
            }
            (Route::Chunks(encoding), Leg::Direct) if encoding.unchanged => self.pass_on(encoding, lane),
            (Route::Chunks(encoding), _) => self.encode(encoding, block, self.load(block, lane)?),
        }
    }

    /// As [`Task::run`], but only the output and the intermediate file are touched here.
    fn hand_over(&self, delegate: &dyn Delegate, lane: &mut Lane) -> Result<()> {
        let (job, block) = (self.job, &self.block);
        match (&job.route, self.leg) {
            (_, Leg::Spill(stage)) => {
                delegate.read(block, &mut |values| stage.put(block, values, &mut lane.spare))
            }
            (Route::Chunks(encoding), leg) => {
                let grid = Grid::new(&job.geometry.shape, &encoding.chunk);
                let wanted = grid.under(block).filter(|place| self.wants(&grid, place));
                let chunks = self.chunks.map(|_| wanted.map(|place| grid.number(&place)).collect());
                let values = matches!(leg, Leg::Collect(_)).then(|| self.load(block, lane)).transpose()?;
                delegate.encode(block, chunks, values)
            }
            (_, Leg::Direct) => {
                delegate.read(block, &mut |values| job.sink.write(&block.selection(), values))
            }
            (_, Leg::Collect(_)) => job.sink.write(&block.selection(), self.load(block, lane)?),
        }
    }

    fn spread<T>(&self, work: impl FnOnce() -> T) -> T {
        parallel::with_threads((self.threads)(), work)
    }

    fn write(&self, write: impl FnOnce() -> Result<()>) -> Result<()> {
        let write = || self.spread(write);
        if self.job.sink.minds_order() { self.tickets.take().in_turn(write) } else { write() }
    }

    fn load<'l>(&self, region: &Region, lane: &'l mut Lane) -> Result<&'l [u8]> {
        let source = self.job.source;
        let values =
            room(&mut lane.block, byte_len(&region.count, self.job.geometry.element_size as usize)?)?;
        match self.leg {
            Leg::Collect(stage) => {
                stage.get(region, values, &mut lane.spare, |part, out| source.read(part, out))
            }
            _ => self.spread(|| source.read(&region.selection(), values)),
        }?;
        Ok(values)
    }

    fn wants(&self, grid: &Grid, place: &[u64]) -> bool {
        self.chunks.is_none_or(|chunks| chunks.binary_search(&grid.number(place)).is_ok())
    }

    /// Copies chunks without decoding them, but for those that the source cannot give as they are.
    fn pass_on(&self, encoding: &Encoding, lane: &mut Lane) -> Result<()> {
        let grid = Grid::new(&self.job.geometry.shape, &encoding.chunk);
        for place in grid.under(&self.block).filter(|place| self.wants(&grid, place)) {
            if let Some((stored, skipped)) = self.job.source.read_chunk(&place)? {
                self.tickets.take().write_chunk(self.job, place, &stored, skipped)?;
            } else {
                let region = grid.region(&place);
                self.encode(encoding, &region, self.load(&region, lane)?)?;
            }
        }
        Ok(())
    }

    /// Encodes and writes the chunks of `region`, whose elements are `values`.
    fn encode(&self, encoding: &Encoding, region: &Region, values: &[u8]) -> Result<()> {
        let (geometry, chunk) = (&self.job.geometry, &encoding.chunk);
        let grid = Grid::new(&geometry.shape, chunk);
        let chunk_len = byte_len(chunk, geometry.element_size as usize)?;
        let plan = Plan::new(&Selection::all(&region.count), chunk, geometry.element_size as usize);
        let mut tiles = plan.tiles().filter_map(|tile| {
            let axes = tile.chunk().iter().zip(&region.start).zip(chunk);
            let place: Dims = axes.map(|((index, start), extent)| start / extent + index).collect();
            self.wants(&grid, &place).then(|| (self.tickets.take(), place, tile))
        });
        let one = |encoder: &mut Encoder, (ticket, place, tile): (Ticket<'_, 'j>, Dims, Tile<'_>)| {
            let raw = if let Some(run) = tile.run().filter(|run| run.len() == chunk_len) {
                &values[run]
            } else {
                let raw = room(&mut encoder.chunk, chunk_len)?;
                if !tile.covers(chunk) {
                    repeat_into(raw, &encoding.padding);
                }
                tile.scatter(values, &mut raw[span(&tile)]);
                raw
            };
            let (stored, skipped) = encoder.coder.encode(&encoding.filters, raw)?;
            ticket.write_chunk(self.job, place, stored, skipped)
        };
        let most = (values.len() as u64 / WORTH_A_THREAD).min(plan.tile_count()) as usize;
        let allowed = (self.threads)().max(1);
        let threads = most.clamp(1, allowed);
        let each = self.cores.max(allowed).div_ceil(threads);
        let one = |encoder: &mut Encoder, tile| parallel::with_threads(each, || one(encoder, tile));
        if threads == 1 {
            return self.encoders.with(|encoder| tiles.try_for_each(|tile| one(encoder, tile)));
        }
        self.spread(|| {
            parallel::for_each(tiles, threads, |(): &mut (), tile| {
                self.encoders.with(|encoder| one(encoder, tile))
            })
        })
    }
}
