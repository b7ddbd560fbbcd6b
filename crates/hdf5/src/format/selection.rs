//! Serialised dataspace selections (specification VIII.A), as virtual datasets and region references hold them.

use esker_array::MAX_RANK;
use esker_error::{Result, ensure};
use smallvec::SmallVec;

use super::{Cursor, Encoder};

const NONE: u64 = 0;
const POINTS: u64 = 1;
const HYPERSLAB: u64 = 2;
const ALL: u64 = 3;
const UNLIMITED: u64 = u64::MAX;
/// The most coordinates into which a hyperslab is turned: 64 MiB as stored.
const MOST_LISTED: u64 = 1 << 24;

/// One axis of a hyperslab: `count` blocks of `block` indices, `stride` apart. On one axis of a virtual
/// dataset's mapping, `count` or `block` may be `u64::MAX`, for unlimited.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Span {
    pub start: u64,
    pub stride: u64,
    pub count: u64,
    pub block: u64,
}

/// A set of elements of an array, whose shape it does not know.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Region {
    None,
    All,
    /// `rank` coordinates for each point, in the order given.
    Points {
        rank: usize,
        coordinates: Vec<u64>,
    },
    Hyperslab(SmallVec<[Span; 4]>),
    /// For each block, the `rank` coordinates of its first element and then those of its last.
    Blocks {
        rank: usize,
        corners: Vec<u64>,
    },
}

impl Span {
    /// `len` neighbours from `start`.
    pub fn range(start: u64, len: u64) -> Self {
        Self { start, stride: 1, count: 1, block: len }
    }

    pub fn is_unlimited(&self) -> bool {
        self.count == UNLIMITED || self.block == UNLIMITED
    }

    /// Whether it selects neighbours only.
    pub fn is_dense(&self) -> bool {
        self.count == 1 || self.stride == self.block
    }

    /// One past the last index, unless that is unlimited or overflows.
    pub fn end(&self) -> Option<u64> {
        let end = self.count.checked_sub(1)?.checked_mul(self.stride)?.checked_add(self.block)?;
        end.checked_add(self.start).filter(|_| !self.is_unlimited())
    }

    fn is_valid(&self) -> bool {
        (self.count == 1 || (self.stride >= self.block && self.block != UNLIMITED))
            && (self.is_unlimited() || self.end().is_some())
    }
}

impl Region {
    /// A box of `count` elements from `start`.
    pub fn block(start: &[u64], count: &[u64]) -> Self {
        Self::hyperslab(start.iter().zip(count).map(|(&start, &len)| Span::range(start, len)))
    }

    /// A hyperslab, or the simpler region that equals it if it is empty or has no axes.
    pub fn hyperslab(spans: impl IntoIterator<Item = Span>) -> Self {
        let spans: SmallVec<[Span; 4]> = spans.into_iter().collect();
        match spans.iter().any(|span| span.count == 0 || span.block == 0) {
            true => Self::None,
            false if spans.is_empty() => Self::All,
            false => Self::Hyperslab(spans),
        }
    }

    /// The number of axes, where the region records it.
    pub fn rank(&self) -> Option<usize> {
        match self {
            Self::None | Self::All => None,
            Self::Points { rank, .. } | Self::Blocks { rank, .. } => Some(*rank),
            Self::Hyperslab(spans) => Some(spans.len()),
        }
    }

    pub fn unlimited_axis(&self) -> Option<usize> {
        let Self::Hyperslab(spans) = self else { return None };
        spans.iter().position(Span::is_unlimited)
    }

    fn fault(&self) -> Option<&'static str> {
        if self.rank().is_some_and(|rank| !(1..=MAX_RANK).contains(&rank)) {
            return Some("a selection must have between 1 and 32 axes");
        }
        let valid = match self {
            Self::None | Self::All => true,
            Self::Points { rank, coordinates } => coordinates.len().is_multiple_of(*rank),
            Self::Hyperslab(spans) => {
                spans.iter().all(|span| span.count > 0 && span.block > 0 && span.is_valid())
                    && spans.iter().filter(|span| span.is_unlimited()).count() <= 1
            }
            Self::Blocks { rank, corners } => corners.chunks(2 * rank).all(|block| {
                block.len() == 2 * rank
                    && block
                        .iter()
                        .zip(&block[*rank..])
                        .all(|(first, last)| first <= last && *last < UNLIMITED)
            }),
        };
        (!valid).then_some("a selection's blocks overlap, run backwards or overflow")
    }

    pub(crate) fn decode(cursor: &mut Cursor<'_>) -> Result<Self> {
        let head = Head::decode(cursor)?;
        let (rank, width) = (head.rank, head.width);
        let bytes = cursor.take(head.len())?;
        let at = |n: usize| number(bytes, n, width);
        let all = || (0..head.numbers).map(at).collect();
        let region = match head.kind {
            ALL => Self::All,
            _ if head.numbers == 0 => Self::None,
            POINTS => Self::Points { rank, coordinates: all() },
            _ if head.regular => {
                let most = u64::MAX >> (64 - 8 * width);
                let bounded = |n| if at(n) == most { UNLIMITED } else { at(n) };
                let span = |n| Span {
                    start: at(n),
                    stride: at(n + 1),
                    count: bounded(n + 2),
                    block: bounded(n + 3),
                };
                Self::hyperslab((0..4 * rank).step_by(4).map(span))
            }
            _ if head.numbers == 2 * rank
                && (0..rank).all(|n| at(n) <= at(rank + n) && at(rank + n) < UNLIMITED - 1) =>
            {
                Self::Hyperslab((0..rank).map(|n| Span::range(at(n), at(rank + n) - at(n) + 1)).collect())
            }
            _ => Self::Blocks { rank, corners: all() },
        };
        match region.fault() {
            Some(fault) => Err(cursor.damaged(fault)),
            None => Ok(region),
        }
    }

    /// Steps over a selection without building it.
    pub(crate) fn skip(cursor: &mut Cursor<'_>) -> Result<()> {
        let head = Head::decode(cursor)?;
        cursor.take(head.len()).map(drop)
    }

    /// The region as HDF5 1.8 stores it, which lists a hyperslab's blocks. `None` if it cannot, or they are too many.
    pub(crate) fn listed(&self) -> Option<Self> {
        let is_short = |values: &[u64]| values.iter().all(|&value| value <= u32::MAX.into());
        let spans = match self {
            Self::Hyperslab(spans) => spans,
            Self::Points { coordinates: values, .. } | Self::Blocks { corners: values, .. } => {
                return is_short(values).then(|| self.clone());
            }
            Self::None | Self::All => return Some(self.clone()),
        };
        let blocks_along = |span: &Span| if span.is_dense() { 1 } else { span.count };
        let (rank, count) = (spans.len(), spans.iter().map(blocks_along).fold(1, u64::saturating_mul));
        if count.saturating_mul(2 * rank as u64) > MOST_LISTED
            || self.fault().is_some()
            || !spans.iter().all(|span| span.end().is_some_and(|end| end <= 1 << 32))
        {
            return None;
        }
        let mut corners = vec![0; count as usize * 2 * rank];
        for (mut block, corners) in (0..count).zip(corners.chunks_exact_mut(2 * rank)) {
            for (axis, span) in spans.iter().enumerate().rev() {
                let first = span.start + block % blocks_along(span) * span.stride;
                let len = span.block * if span.is_dense() { span.count } else { 1 };
                (corners[axis], corners[rank + axis]) = (first, first + len - 1);
                block /= blocks_along(span);
            }
        }
        Some(Self::Blocks { rank, corners })
    }

    /// Uses the oldest version that holds the region without listing a hyperslab's blocks.
    pub(crate) fn encode(&self, out: &mut Encoder) -> Result<()> {
        let fault = self.fault();
        ensure!(fault.is_none(), Misuse, "{}", fault.unwrap_or_default());
        match self {
            Self::None => words(out, &[NONE, 1, 0, 0]),
            Self::All => words(out, &[ALL, 1, 0, 0]),
            Self::Points { rank, coordinates } => encode_list(out, POINTS, *rank, coordinates),
            Self::Blocks { rank, corners } => encode_list(out, HYPERSLAB, *rank, corners),
            Self::Hyperslab(spans)
                if spans.iter().all(|s| s.is_dense() && s.end().is_some_and(|end| end <= 1 << 32)) =>
            {
                let lasts = spans.iter().filter_map(|span| Some(span.end()? - 1));
                let corners: SmallVec<[u64; 8]> = spans.iter().map(|span| span.start).chain(lasts).collect();
                encode_list(out, HYPERSLAB, spans.len(), &corners);
            }
            Self::Hyperslab(spans) => {
                words(out, &[HYPERSLAB, 2]);
                out.uint(1, 1);
                words(out, &[4 + 32 * spans.len() as u64, spans.len() as u64]);
                for value in spans.iter().flat_map(|span| [span.start, span.stride, span.count, span.block]) {
                    out.uint(value, 8);
                }
            }
        }
        Ok(())
    }
}

fn words(out: &mut Encoder, values: &[u64]) {
    for &value in values {
        out.uint(value, 4);
    }
}

fn encode_list(out: &mut Encoder, kind: u64, rank: usize, values: &[u64]) {
    let count = (values.len() / if kind == POINTS { rank } else { 2 * rank }) as u64;
    let len = 8 + 4 * values.len() as u64;
    if values.iter().chain([&len]).all(|&value| value <= u32::MAX.into()) {
        words(out, &[kind, 1, 0, len, rank as u64, count]);
        return words(out, values);
    }
    words(out, &[kind, if kind == POINTS { 2 } else { 3 }]);
    out.bytes(if kind == POINTS { &[8] } else { &[0, 8] });
    words(out, &[rank as u64]);
    for &value in [&count].into_iter().chain(values) {
        out.uint(value, 8);
    }
}

/// The `n`th number of `width` bytes.
#[inline]
fn number(bytes: &[u8], n: usize, width: usize) -> u64 {
    match width {
        2 => u16::from_le_bytes(bytes.as_chunks().0[n]).into(),
        4 => u32::from_le_bytes(bytes.as_chunks().0[n]).into(),
        _ => u64::from_le_bytes(bytes.as_chunks().0[n]),
    }
}

/// All of a selection that comes before its coordinates.
struct Head {
    kind: u64,
    regular: bool,
    rank: usize,
    /// Bytes in each number.
    width: usize,
    numbers: usize,
}

impl Head {
    fn decode(cursor: &mut Cursor<'_>) -> Result<Self> {
        let (kind, version) = (cursor.uint(4)?, cursor.uint(4)?);
        // The lengths that the older versions record are skipped: some releases wrote them wrong.
        let (flags, width) = match (kind, version) {
            (NONE..=ALL, 1) => cursor.skip(8).map(|()| (0, 4))?,
            (POINTS, 2) => (0, cursor.uint(1)?),
            (HYPERSLAB, 2) => (cursor.uint(5)? & 0xff, 8),
            (HYPERSLAB, 3) => (cursor.uint(1)?, cursor.uint(1)?),
            _ => return Err(cursor.damaged(format!("a selection is of kind {kind}, version {version}"))),
        };
        let mut head = Self { kind, regular: flags == 1, rank: 0, width: width as usize, numbers: 0 };
        if kind == NONE || kind == ALL {
            return Ok(head);
        }
        head.rank = cursor.uint(4)? as usize;
        if flags > 1 || ![2, 4, 8].contains(&width) || !(1..=MAX_RANK).contains(&head.rank) {
            return Err(cursor.damaged("a selection's flags, width or rank is out of range"));
        }
        let each_axis = match head.regular {
            true => 4,
            false => (cursor.uint(head.width)? as usize).saturating_mul(if kind == POINTS { 1 } else { 2 }),
        };
        head.numbers = each_axis.saturating_mul(head.rank);
        Ok(head)
    }

    fn len(&self) -> usize {
        self.numbers.saturating_mul(self.width)
    }
}
