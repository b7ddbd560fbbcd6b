//! How to cut one variable into blocks. This is arithmetic alone: it reads and writes nothing.
//!
//! A block is a whole number of output chunks, so whoever holds it can encode each of them once and for all.
//! Blocks do not depend on each other: threads, or workers on other machines, may work on them in any order.

mod grid;

use esker_array::Dims;

pub use grid::{Grid, Region};

/// Moving this many bytes costs about as much as one more call to the system.
const CALL: u64 = 4 << 10;
/// A run of an unchunked array that is long enough to make that cost vanish.
const RUN: u64 = 16 << 10;
/// Smaller blocks grow to this size, which still fits a core's cache.
const SMALL_BLOCK: u64 = 512 << 10;
/// But they do not grow past this many chunks, since Ctrl-C waits for the blocks in hand.
const MOST_CHUNKS: u64 = 4096;
/// Blocks pass this size only to save decoding.
const LARGE_BLOCK: u64 = 32 << 20;
/// A block of a remote file should be worth its round trip.
const REMOTE_BLOCK: u64 = 8 << 20;
/// What one read or write of the intermediate file should move.
const PIECE: u64 = 256 << 10;
/// The intermediate file costs about as much as a second decoding, so anything worse goes through it.
const MOST_REPEATS: f64 = 2.0;
/// A chunk in a filter pipeline is held as it is stored, as it is in memory, and between two stages.
const COPIES: u64 = 3;
/// A compressor's own tables.
const CODER: u64 = 512 << 10;

/// One variable, as far as planning goes.
#[derive(Clone, Debug)]
pub struct Geometry {
    /// Has no zero in it.
    pub shape: Dims,
    pub element_size: u64,
    /// The chunk shape on each side. `None` is one row-major array.
    pub input: Option<Dims>,
    pub output: Option<Dims>,
    /// Whether each read of the input is a round trip.
    pub remote: bool,
}

/// What a copy may use.
#[derive(Clone, Copy, Debug)]
pub struct Budget {
    pub bytes: u64,
    pub threads: usize,
}

/// One walk over a variable.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Pass {
    pub blocks: Grid,
    /// How many blocks may be in memory at once.
    pub lanes: usize,
    /// How many threads may work on those blocks.
    pub threads: usize,
    /// The memory for each lane.
    pub block_bytes: u64,
    /// The memory for each thread.
    pub scratch_bytes: u64,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Plan {
    Direct(Pass),
    /// `spill` decodes whole input chunks into the intermediate file, and `collect` encodes from there.
    Staged {
        spill: Pass,
        collect: Pass,
    },
}

impl Geometry {
    /// The cheapest plan within `budget`. It goes over only if a single chunk does.
    pub fn plan(&self, budget: Budget) -> Plan {
        let direct = self.direct(budget);
        let tolerable = |pass: &Pass| self.cost(&pass.blocks.cell) <= MOST_REPEATS;
        if tolerable(&direct) {
            return Plan::Direct(direct);
        }
        self.staged(budget)
    }

    /// The plan for workers that each have `budget.bytes`, of which `budget.threads` are to be kept busy. It
    /// counts only the memory of the process that writes. If the workers write this variable's chunks themselves,
    /// `apart` is the bytes of all such variables.
    pub fn plan_for_workers(&self, budget: Budget, apart: Option<u64>) -> Plan {
        let share = self.bytes(&self.shape) / (2 * budget.threads as u64);
        let spread = |pass: Pass, held_here: bool| {
            let mut block = pass.blocks.cell;
            // A task costs milliseconds. A worker holds its block and its chunks, and the writer four answers.
            let limit = match apart.filter(|_| !held_here) {
                Some(all) => (all / budget.threads as u64).min(budget.bytes / 4),
                None => LARGE_BLOCK.min(share).min(budget.bytes / 16),
            };
            self.grow(&mut block, limit);
            let block_bytes = if held_here { 2 * self.bytes(&block) } else { 0 };
            let lanes = (budget.bytes / block_bytes.max(1)).clamp(1, budget.threads as u64) as usize;
            Pass {
                blocks: Grid::new(&self.shape, &block),
                lanes,
                threads: lanes,
                block_bytes,
                scratch_bytes: 0,
            }
        };
        match self.plan(Budget { threads: 1, ..budget }) {
            Plan::Direct(pass) => Plan::Direct(spread(pass, false)),
            Plan::Staged { spill, collect } => {
                Plan::Staged { spill: spread(spill, true), collect: spread(collect, true) }
            }
        }
    }

    /// The best single pass within `budget`, however often it has to decode an input chunk.
    pub fn direct(&self, budget: Budget) -> Pass {
        let unit = self.clip(self.output.as_ref().or(self.input.as_ref()));
        // Decoding is over when encoding starts, but a thread keeps its buffers for the next block.
        let scratch = self.scratch(&self.input) + self.scratch(&self.output);
        let threads = (budget.bytes / (scratch + self.bytes(&unit))).clamp(1, budget.threads as u64);
        let room = budget.bytes.saturating_sub(threads * scratch);
        let share = (room / threads).min(LARGE_BLOCK);

        let mut block = self.aligned(&unit);
        let modest = self.shrink(block.clone(), &unit, share);
        let leeway = if self.input.is_some() && self.output.is_some() { 1.0 } else { 1.5 };
        block = if self.cost(&modest) <= leeway { modest } else { self.shrink(block, &unit, room) };
        self.grow(&mut block, share.min(self.least_block()));
        let block_bytes = self.bytes(&block);
        let (lanes, threads) = ((room / block_bytes).clamp(1, threads) as usize, threads as usize);
        Pass { blocks: Grid::new(&self.shape, &block), lanes, threads, block_bytes, scratch_bytes: scratch }
    }

    fn staged(&self, budget: Budget) -> Plan {
        let mut sides = [&self.input, &self.output].map(|chunk| {
            let block = chunk.as_ref().map_or_else(|| self.run(), |chunk| self.clip(Some(chunk)));
            let scratch = self.scratch(chunk);
            // A block is held twice: whole, and as a piece on its way to or from the file.
            let threads = (budget.bytes / (scratch + 2 * self.bytes(&block))).clamp(1, budget.threads as u64);
            let limit = ((budget.bytes / threads).saturating_sub(scratch) / 2).min(LARGE_BLOCK);
            (block, limit, threads as usize, scratch)
        });
        // What the file moves at once is the overlap of a block from each side, so each grows toward the other.
        let mut grew = true;
        while std::mem::take(&mut grew) {
            for side in [0, 1] {
                let (mine, other) = (&sides[side].0, &sides[1 - side].0);
                let piece: Dims = mine.iter().zip(other).map(|(a, b)| *a.min(b)).collect();
                let axis = (0..mine.len()).rev().find(|&axis| mine[axis] < other[axis]);
                if let Some(axis) = axis.filter(|_| self.bytes(&piece) < PIECE)
                    && self.bytes(mine).saturating_mul(2) <= sides[side].1
                {
                    sides[side].0[axis] = mine[axis].saturating_mul(2).min(self.shape[axis]);
                    grew = true;
                }
            }
        }
        let [spill, collect] = sides.map(|(mut block, limit, threads, scratch_bytes)| {
            self.grow(&mut block, limit.min(self.least_block()));
            let (blocks, block_bytes) = (Grid::new(&self.shape, &block), 2 * self.bytes(&block));
            Pass { blocks, lanes: threads, threads, block_bytes, scratch_bytes }
        });
        Plan::Staged { spill, collect }
    }

    fn least_block(&self) -> u64 {
        let chunks = [&self.input, &self.output].into_iter().flatten();
        let limits = chunks.map(|chunk| self.bytes(chunk).saturating_mul(MOST_CHUNKS));
        limits.fold(if self.remote { REMOTE_BLOCK } else { SMALL_BLOCK }, u64::min)
    }

    /// Saturates far enough below 2^64 that a few of them can be added.
    pub fn bytes(&self, block: &[u64]) -> u64 {
        block.iter().fold(self.element_size, |bytes, &extent| bytes.saturating_mul(extent)).clamp(1, 1 << 56)
    }

    fn scratch(&self, chunk: &Option<Dims>) -> u64 {
        chunk.as_ref().map_or(0, |chunk| COPIES * self.bytes(chunk) + CODER)
    }

    fn clip(&self, chunk: Option<&Dims>) -> Dims {
        self.shape.iter().enumerate().map(|(axis, &n)| chunk.map_or(1, |chunk| chunk[axis].min(n))).collect()
    }

    /// The smallest box that is one run of at least [`RUN`] bytes.
    fn run(&self) -> Dims {
        let mut run = self.clip(None);
        self.grow(&mut run, RUN);
        run
    }

    /// The smallest multiple of `unit` that cuts no input chunk, and has long runs on an unchunked side.
    fn aligned(&self, unit: &[u64]) -> Dims {
        let wanted = match (&self.input, &self.output) {
            (Some(input), Some(_)) => input.iter().zip(unit).map(|(&a, &b)| lcm(a, b)).collect(),
            _ => self.run(),
        };
        let rounded =
            wanted.iter().zip(unit).map(|(extent, &unit)| extent.div_ceil(unit).saturating_mul(unit));
        self.clip(Some(&rounded.collect()))
    }

    /// Takes units off whichever axis misses them least, until the block has at most `limit` bytes.
    fn shrink(&self, mut block: Dims, unit: &[u64], limit: u64) -> Dims {
        while self.bytes(&block) > limit {
            let cost = self.cost(&block);
            let choices = (0..block.len()).filter(|&axis| block[axis] > unit[axis]).map(|axis| {
                let units = block[axis].div_ceil(unit[axis]);
                let mut smaller = block.clone();
                smaller[axis] = (units - units.div_ceil(4)) * unit[axis];
                let saving = (block[axis] as f64 / smaller[axis] as f64).ln();
                ((self.cost(&smaller) / cost).ln() / saving, smaller)
            });
            let Some((_, smaller)) = choices.min_by(|a, b| a.0.total_cmp(&b.0)) else { break };
            block = smaller;
        }
        block
    }

    /// Multiplies the block's extents, last axis first, while it has at most `limit` bytes.
    fn grow(&self, block: &mut [u64], limit: u64) {
        for axis in (0..block.len()).rev() {
            let factor = (limit / self.bytes(block)).max(1);
            block[axis] = block[axis].saturating_mul(factor).min(self.shape[axis]);
        }
    }

    /// The work of copying by such blocks, where 1 is the least possible. Between two chunk grids it is how
    /// often the average input chunk is decoded.
    fn cost(&self, block: &[u64]) -> f64 {
        let (Some(input), Some(_)) = (&self.input, &self.output) else {
            let Some(cut) = (0..block.len()).rfind(|&axis| block[axis] < self.shape[axis]) else {
                return 1.0;
            };
            let by_calls = 1.0 + CALL as f64 / self.bytes(&block[cut..]) as f64;
            return by_calls.min(self.shape[cut] as f64 / block[cut] as f64);
        };
        let repeats = self.shape.iter().zip(input).zip(block).map(|((&length, &chunk), &block)| {
            let cuts = length.div_ceil(block) - length.div_ceil(lcm(chunk, block));
            1.0 + cuts as f64 / length.div_ceil(chunk) as f64
        });
        repeats.product()
    }
}

fn lcm(a: u64, b: u64) -> u64 {
    let (mut divisor, mut rest) = (a, b);
    while rest != 0 {
        (divisor, rest) = (rest, divisor % rest);
    }
    (a / divisor).saturating_mul(b)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ocean(records: u64, input: Option<&[u64]>, output: &[u64], bytes: u64) -> Plan {
        let (shape, input) = ([records, 47, 180, 600].into(), input.map(Dims::from));
        Geometry { shape, element_size: 4, input, output: Some(output.into()), remote: false }
            .plan(Budget { bytes, threads: 2 })
    }

    fn block(plan: Plan) -> Vec<u64> {
        let Plan::Direct(pass) = plan else { panic!("{plan:?} is staged") };
        assert_eq!(pass.lanes, 2);
        pass.blocks.cell.to_vec()
    }

    #[test]
    fn blocks_do_not_grow_with_the_records() {
        for records in [6, 169, 1_000_000] {
            assert_eq!(block(ocean(records, None, &[1, 24, 90, 300], 500 << 20)), [1, 24, 90, 600]);
            assert_eq!(block(ocean(records, None, &[4, 47, 10, 10], 500 << 20)), [4, 47, 10, 600]);
        }
    }

    #[test]
    fn a_block_of_tiny_chunks_is_soon_done() {
        assert_eq!(block(ocean(6, Some(&[1; 4]), &[1; 4], 500 << 20)), [1, 1, 6, 600]);
    }

    #[test]
    fn a_rechunk_is_staged_only_when_it_does_not_fit() {
        let maps_to_series = |bytes| ocean(169, Some(&[1, 1, 180, 600]), &[169, 1, 10, 10], bytes);
        assert_eq!(block(maps_to_series(500 << 20)), [169, 1, 180, 600]);
        assert!(matches!(maps_to_series(16 << 20), Plan::Staged { .. }));
    }

    #[test]
    fn workers_get_large_blocks_unless_that_leaves_some_idle() {
        let blocks = |records| {
            let (shape, output) = ([records, 47, 180, 600].into(), Some([1, 1, 180, 600].into()));
            let geometry = Geometry { shape, element_size: 4, input: None, output, remote: false };
            let plan = geometry.plan_for_workers(Budget { bytes: 400 << 20, threads: 200 }, None);
            let Plan::Direct(pass) = plan else { panic!("{plan:?} is staged") };
            assert_eq!(pass.lanes, 200);
            pass.blocks
        };
        assert_eq!(blocks(100_000).cell.to_vec(), [1, 47, 180, 600]);
        assert!(blocks(20).cell_count() >= 400);
    }

    #[test]
    fn plans_keep_to_the_budget_and_to_whole_chunks() {
        let mut random = fastrand::Rng::with_seed(2);
        for _ in 0..3000 {
            let shape: Dims =
                (0..random.usize(0..5)).map(|_| random.u64(1..=1 << random.clone().u32(1..14))).collect();
            let mut chunk = || {
                let chunk: Dims = shape.iter().map(|&n| random.u64(1..=(n + 2).min(28))).collect();
                (random.u8(..4) > 0 && !shape.is_empty()).then_some(chunk)
            };
            let (input, output) = (chunk(), chunk());
            let geometry =
                Geometry { shape: shape.clone(), element_size: 4, input, output, remote: random.bool() };
            let budget = Budget { bytes: random.u64(20 << 20..200 << 20), threads: random.usize(1..70) };
            let passes = match geometry.plan(budget) {
                Plan::Direct(pass) => vec![(pass, &geometry.output)],
                Plan::Staged { spill, collect } => {
                    vec![(spill, &geometry.input), (collect, &geometry.output)]
                }
            };
            for (pass, chunk) in passes {
                let bytes = pass.lanes as u64 * pass.block_bytes + pass.threads as u64 * pass.scratch_bytes;
                assert!(bytes <= budget.bytes, "{geometry:?} {budget:?} {pass:?}");
                for (axis, extent) in chunk.iter().flatten().enumerate() {
                    let block = pass.blocks.cell[axis];
                    assert!(block == shape[axis] || block % extent == 0, "{geometry:?} {pass:?}");
                }
            }
        }
    }
}
