//! Writing blocks to the subfile.

use esker_array::{Dims, MAX_RANK, byte_len};
use esker_codec::blosc::Blosc;
use esker_error::{Result, ensure};
use xxhash_rust::xxh3::Xxh3Default;

use crate::format::seal::Gain;
use crate::format::signature::Signature;
use crate::log::Log;
use crate::statistics::{Pair, min_max};
use crate::{Kind, Operator, Type};

/// Bytes up to this many are gathered with their neighbours; more go straight from the caller to the file.
const GATHERED: usize = 64 << 10;
const MOST_PENDING: usize = 1 << 20;
/// Statistics and the checksum are taken in pieces that are still in the processor's cache when they are written.
const PIECE: usize = 1 << 20;
/// Room for more bytes than this is reserved first, which takes a fifth off the write on ext4.
const RESERVED: usize = 4 << 20;

/// One block of an array.
#[derive(Clone, Copy)]
pub struct Put<'a> {
    pub element: Type,
    /// `None` makes a local array, whose `start` is not used.
    pub shape: Option<&'a [u64]>,
    pub start: &'a [u64],
    pub count: &'a [u64],
    pub operator: Option<&'a Operator>,
}

impl Put<'_> {
    pub(crate) fn kind(&self) -> Kind {
        if self.shape.is_some() { Kind::GlobalArray } else { Kind::LocalArray }
    }

    pub(crate) fn check(&self, len: usize) -> Result<()> {
        ensure!(self.element != Type::String, Unsupported, "BP5 has no arrays of strings");
        self.element.check_dataset()?;
        let rank = self.count.len();
        ensure!(rank > 0, Misuse, "an array needs at least one axis");
        ensure!(rank <= MAX_RANK, Limit, "it has {rank} axes, and at most {MAX_RANK} are supported");
        let needed = byte_len(self.count, self.element.size())?;
        ensure!(len == needed, Misuse, "the block takes {needed} bytes but the buffer has {len}");
        check_place(self.shape, self.start, self.count)
    }
}

pub fn check_place(shape: Option<&[u64]>, start: &[u64], count: &[u64]) -> Result<()> {
    let Some(shape) = shape else { return Ok(()) };
    let same_rank = shape.len() == count.len() && start.len() == count.len();
    ensure!(same_rank, Misuse, "the shape {shape:?}, start {start:?} and count {count:?} differ in length");
    let fits = |axis: usize| start[axis].checked_add(count[axis]).is_some_and(|end| end <= shape[axis]);
    let inside = (0..shape.len()).all(fits);
    ensure!(inside, OutOfBounds, "a block of {count:?} at {start:?} lies outside the shape {shape:?}");
    Ok(())
}

/// A block whose bytes the writer has taken, and which no step lists yet.
#[derive(Clone, Debug)]
pub struct Staged {
    pub shape: Option<Dims>,
    pub(crate) signature: Signature,
    pub(crate) start: Dims,
    pub(crate) count: Dims,
    pub(crate) offset: u64,
    pub(crate) len: u64,
    pub(crate) min_max: Pair,
}

/// The end of the subfile.
pub struct Tail {
    pub log: Log,
    pending: Vec<u8>,
    /// Where the bytes start that no step has sealed, and their hash.
    unsealed: u64,
    hasher: Box<Xxh3Default>,
}

impl Tail {
    pub fn new(log: Log) -> Self {
        Self { unsealed: log.end, log, pending: Vec::new(), hasher: Box::default() }
    }

    pub fn end(&self) -> u64 {
        self.log.end + self.pending.len() as u64
    }

    fn flush(&mut self) -> Result<()> {
        self.hasher.update(&self.pending);
        self.log.push(&self.pending).map(|()| self.pending.clear())
    }

    /// Writes what waits, and gives all that was written since the last call.
    pub fn seal(&mut self) -> Result<Gain> {
        if self.unsealed == self.end() {
            return Ok(Gain::default());
        }
        self.flush()?;
        let gain = Gain { bytes: self.unsealed..self.log.end, hash: self.hasher.digest() };
        self.unsealed = self.log.end;
        self.hasher.reset();
        Ok(gain)
    }

    fn push(&mut self, bytes: &[u8]) -> Result<()> {
        if bytes.len() > GATHERED || self.pending.len() > MOST_PENDING {
            self.flush()?;
        }
        if bytes.len() <= GATHERED {
            self.pending.extend_from_slice(bytes);
            return Ok(());
        }
        self.hasher.update(bytes);
        self.log.push(bytes)
    }

    /// Stores a checked block as `signature` says.
    pub fn stage(
        &mut self,
        block: &Put<'_>,
        signature: Signature,
        data: &[u8],
        blosc: &mut Blosc,
    ) -> Result<Staged> {
        let (offset, element, mut pair) = (self.end(), block.element, Pair::new());
        let mut widen = |piece: &[u8]| {
            if signature.statistics.are_stored() {
                let new = min_max(element, piece);
                pair = if pair.is_empty() { new } else { min_max(element, &[&pair[..], &new].concat()) };
            }
        };
        if data.len() > RESERVED && !signature.has_operator {
            self.log.store.reserve(offset..offset + data.len() as u64);
        }
        if signature.has_operator {
            widen(data);
            block
                .operator
                .unwrap_or(&Operator::NULL)
                .encode(element, data, blosc, |bytes| self.push(bytes))?;
        } else if data.len() > PIECE {
            data.chunks(PIECE).inspect(|piece| widen(piece)).try_for_each(|piece| self.push(piece))?;
        } else {
            widen(data);
            self.push(data)?;
        }
        let (shape, start, count) =
            (block.shape.map(Dims::from_slice), Dims::from_slice(block.start), Dims::from_slice(block.count));
        Ok(Staged { shape, signature, start, count, offset, len: self.end() - offset, min_max: pair })
    }
}
