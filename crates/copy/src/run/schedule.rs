//! Which blocks are in memory together, and in which order threads take them.
//!
//! Variables whose buffers fit the budget side by side share a phase, so that many small ones keep every
//! thread busy. A variable that needs most of the budget, and each pass of a staged one, is a phase alone.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap};
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use esker_array::parallel;
use esker_error::Result;

use super::block::{Encoders, Lane, Leg, Task, WORTH_A_THREAD};
use super::intermediate::{Intermediate, Stage};
use super::queue::Queue;
use super::{Job, Progress, Route};
use crate::plan::{Budget, Grid, Pass, Plan, Region};

/// The queue holds this many blocks for each lane, if the budget allows it.
const AHEAD: u64 = 4;
/// It counts this many times against the budget, which leaves the allocator slack for threads that come and go.
const QUEUE_COST: u64 = 3;
/// It holds this many bytes whatever the budget.
const LEAST_QUEUE: u64 = 1 << 20;

/// One pass over one variable.
struct Walk<'a> {
    job: &'a Job<'a>,
    pass: &'a Pass,
    leg: Leg<'a>,
    /// The numbers of the blocks to take and of the output chunks to write. `None` is all.
    blocks: Option<Vec<u64>>,
    chunks: Option<Vec<u64>>,
}

impl<'a> Walk<'a> {
    fn new(job: &'a Job<'a>, pass: &'a Pass, leg: Leg<'a>) -> Self {
        let touched = |grid: &Grid| job.written.map(|written| grid.touched(written));
        let chunks = match &job.route {
            Route::Chunks(encoding) => touched(&Grid::new(&job.geometry.shape, &encoding.chunk)),
            _ => None,
        };
        Self { job, pass, leg, blocks: touched(&pass.blocks), chunks }
    }

    fn block_count(&self) -> u64 {
        self.blocks.as_ref().map_or_else(|| self.pass.blocks.cell_count(), |blocks| blocks.len() as u64)
    }

    fn block(&self, turn: u64) -> Region {
        let grid = &self.pass.blocks;
        grid.region(&grid.place(self.blocks.as_ref().map_or(turn, |blocks| blocks[turn as usize])))
    }

    fn bytes(&self) -> u64 {
        let elements = match self.blocks {
            None => self.pass.blocks.whole().elements(),
            Some(_) => (0..self.block_count()).map(|turn| self.block(turn).elements()).sum(),
        };
        elements.saturating_mul(self.job.geometry.element_size)
    }

    /// What the queue must hold for a lane to encode all of a block while an earlier one is unfinished.
    fn early_bytes(&self) -> u64 {
        let (job, block) = (self.job, &self.pass.blocks.cell);
        let is_here = job.delegate.is_none() && !matches!(self.leg, Leg::Spill(_));
        match &job.route {
            Route::Chunks(encoding) if is_here && !encoding.unchanged => {
                job.geometry.bytes(block).saturating_sub(job.geometry.bytes(&encoding.chunk))
            }
            _ => 0,
        }
    }
}

struct Phase<'a> {
    walks: Vec<Walk<'a>>,
    lanes: usize,
    threads: usize,
    block_bytes: u64,
    scratch_bytes: u64,
}

impl<'a> Phase<'a> {
    fn of(walk: Walk<'a>) -> Self {
        let Pass { lanes, threads, block_bytes, scratch_bytes, .. } = *walk.pass;
        Self { walks: vec![walk], lanes, threads, block_bytes, scratch_bytes }
    }

    /// Buffers only grow during a phase, so its cost is that of the largest of each kind.
    fn admit(&mut self, walk: Walk<'a>, budget: Budget) -> Option<Walk<'a>> {
        let block_bytes = self.block_bytes.max(walk.pass.block_bytes);
        let scratch_bytes = self.scratch_bytes.max(walk.pass.scratch_bytes);
        if self.lanes as u64 * block_bytes + self.threads as u64 * scratch_bytes > budget.bytes {
            return Some(walk);
        }
        (self.block_bytes, self.scratch_bytes) = (block_bytes, scratch_bytes);
        self.walks.push(walk);
        None
    }

    fn bytes(&self) -> u64 {
        self.walks.iter().map(Walk::bytes).fold(0, u64::saturating_add)
    }

    /// Blocks go variable by variable, but record by record where a file stores them so.
    fn blocks(&self) -> impl Iterator<Item = (&Walk<'a>, Region)> + Send {
        let next = |number: usize, turn: u64| {
            let walk = &self.walks[number];
            let record = || if walk.job.interleaved { walk.block(turn).start[0] } else { 0 };
            (turn < walk.block_count()).then(|| Reverse((record(), number, turn)))
        };
        let mut queue: BinaryHeap<_> = (0..self.walks.len()).filter_map(|number| next(number, 0)).collect();
        std::iter::from_fn(move || {
            let Reverse((_, number, turn)) = queue.pop()?;
            queue.extend(next(number, turn + 1));
            Some((&self.walks[number], self.walks[number].block(turn)))
        })
    }

    /// How many of the lanes `wanted` can work without waiting for each other, and the room of their queue. The
    /// threads of those that cannot help the others.
    fn fit(&self, wanted: u64, budget: Budget) -> (u64, u64) {
        let threads = self.threads as u64;
        let room = budget.bytes.saturating_sub(threads * self.scratch_bytes);
        let early = self.walks.iter().map(Walk::early_bytes).max().unwrap_or(0);
        let cost = QUEUE_COST * early;
        let most = if early == 0 { wanted } else { ((room + cost) / (self.block_bytes + cost)).max(1) };
        if most < wanted {
            let lanes = threads / threads.div_ceil(most);
            return (lanes, ((lanes - 1) * early).max(LEAST_QUEUE));
        }
        let blocks = wanted * self.block_bytes;
        (
            wanted,
            (room.saturating_sub(blocks) / QUEUE_COST).min(blocks.saturating_mul(AHEAD)).max(LEAST_QUEUE),
        )
    }

    fn run(&self, budget: Budget, advance: &(dyn Fn(u64) -> Result<()> + Sync)) -> Result<()> {
        let count = self.walks.iter().map(Walk::block_count).fold(0, u64::saturating_add);
        let lanes = count.min(self.bytes() / WORTH_A_THREAD).clamp(1, self.lanes as u64);
        let (lanes, room) = self.fit(lanes, budget);
        let queue = Queue::new(room);
        let unfinished = AtomicU64::new(count);
        let threads = || (self.threads as u64 / unfinished.load(Relaxed).clamp(1, lanes)) as usize;
        let encoders = Encoders::default();
        let (all, total) = (parallel::threads() as u64, self.bytes().max(1));
        let work = |lane: &mut Lane, (number, (walk, block)): (u64, (&Walk<'a>, Region))| {
            let Walk { job, leg, .. } = *walk;
            let bytes = block.elements() * job.geometry.element_size;
            let chunks = walk.chunks.as_deref();
            let cores = (all / lanes).max(all.saturating_mul(bytes).div_ceil(total)) as usize;
            queue.block(number, |tickets| {
                let (encoders, threads) = (&encoders, &threads);
                let task = Task { job, tickets, leg, block, chunks, encoders, threads, cores };
                task.run(lane).map_err(|error| error.in_object(job.name))
            })?;
            unfinished.fetch_sub(1, Relaxed);
            advance(bytes)
        };
        parallel::for_each((0..).zip(self.blocks()), lanes as usize, work)?;
        assert!(queue.has_written(count), "a queue is abandoned only with an error");
        Ok(())
    }
}

/// Copies every job. An intermediate file, if one is needed, goes in `folder`. Returns how many jobs used it.
pub fn run(jobs: &[Job<'_>], budget: Budget, folder: &Path, progress: Progress<'_>) -> Result<usize> {
    // The blocks of a sparse variable stay small, since each is read whole.
    let is_apart = |job: &Job<'_>| job.written.is_none() && job.delegate.is_some_and(|it| it.writes_chunks());
    let bytes = |job: &Job<'_>| job.geometry.bytes(&job.geometry.shape);
    let apart = jobs.iter().filter(|job| is_apart(job)).map(bytes).fold(0, u64::saturating_add);
    let plan = |job: &Job<'_>| match job.route {
        Route::Elements => Plan::Direct(job.geometry.direct(budget)),
        _ if job.delegate.is_some() => job.geometry.plan_for_workers(budget, is_apart(job).then_some(apart)),
        _ => job.geometry.plan(budget),
    };
    let plans: Vec<Plan> = jobs.iter().map(plan).collect();
    let any_staged = plans.iter().any(|plan| matches!(plan, Plan::Staged { .. }));
    let file = any_staged.then(|| Intermediate::create(folder)).transpose()?;

    let (mut direct, mut staged) = (Vec::new(), Vec::new());
    for (job, plan) in jobs.iter().zip(&plans) {
        match plan {
            Plan::Direct(pass) => direct.push(Walk::new(job, pass, Leg::Direct)),
            Plan::Staged { spill, collect } => {
                let stage = Stage {
                    file: file.as_ref().expect("a staged plan has a file"),
                    spill: &spill.blocks,
                    collect: &collect.blocks,
                    element_size: job.geometry.element_size as usize,
                    spilled: job.written.map(|written| spill.blocks.touched(written)),
                };
                staged.push((job, spill, collect, stage));
            }
        }
    }
    // The largest go first, so that the threads end together.
    direct.sort_by_key(|walk| Reverse(walk.pass.block_bytes));
    let mut phases: Vec<Phase<'_>> = Vec::new();
    let mut open: HashMap<(usize, usize), usize> = HashMap::new();
    for walk in direct {
        let width = (walk.pass.lanes, walk.pass.threads);
        let refused = match open.get(&width) {
            Some(&number) => phases[number].admit(walk, budget),
            None => Some(walk),
        };
        if let Some(walk) = refused {
            open.insert(width, phases.len());
            phases.push(Phase::of(walk));
        }
    }
    for (job, spill, collect, stage) in &staged {
        phases.push(Phase::of(Walk::new(job, spill, Leg::Spill(stage))));
        phases.push(Phase::of(Walk::new(job, collect, Leg::Collect(stage))));
    }

    let total = phases.iter().map(Phase::bytes).fold(0, u64::saturating_add);
    let done = AtomicU64::new(0);
    let advance = |bytes| progress(done.fetch_add(bytes, Relaxed) + bytes, total);
    advance(0)?;
    let run = |phase: &Phase<'_>| {
        phase.run(budget, &advance)?;
        file.as_ref().map_or(Ok(()), Intermediate::check_written)
    };
    parallel::with_threads(budget.threads, || phases.iter().try_for_each(run))?;
    Ok(staged.len())
}
