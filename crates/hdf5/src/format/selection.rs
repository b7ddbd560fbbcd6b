//! Serialised dataspace selections (specification VIII.A), as virtual datasets and region references hold them.

use esker_array::{Dims, MAX_RANK, Region, Span};
use esker_error::{Result, ensure};
use smallvec::SmallVec;

use super::dataspace::Dataspace;
use super::header::kind;
use super::{Cursor, Encoder, Release, Sizes};

const NONE: u64 = 0;
const POINTS: u64 = 1;
const HYPERSLAB: u64 = 2;
const ALL: u64 = 3;
const UNLIMITED: u64 = u64::MAX;
/// The most coordinates into which a hyperslab is turned: 64 MiB as stored.
const MOST_LISTED: u64 = 1 << 24;

pub fn decode(cursor: &mut Cursor<'_>) -> Result<Region> {
    let head = Head::decode(cursor)?;
    let (rank, width) = (head.rank, head.width);
    let bytes = cursor.take(head.len())?;
    let at = |n: usize| number(bytes, n, width);
    let all = || (0..head.numbers).map(at).collect();
    let region = match head.kind {
        ALL => Region::All,
        _ if head.numbers == 0 => Region::None,
        POINTS => Region::Points { rank, coordinates: all() },
        _ if head.regular => {
            let most = u64::MAX >> (64 - 8 * width);
            let bounded = |n| if at(n) == most { UNLIMITED } else { at(n) };
            let span =
                |n| Span { start: at(n), stride: at(n + 1), count: bounded(n + 2), block: bounded(n + 3) };
            Region::hyperslab((0..4 * rank).step_by(4).map(span))
        }
        _ if head.numbers == 2 * rank
            && (0..rank).all(|n| at(n) <= at(rank + n) && at(rank + n) < UNLIMITED - 1) =>
        {
            Region::Hyperslab((0..rank).map(|n| Span::range(at(n), at(rank + n) - at(n) + 1)).collect())
        }
        _ => Region::Blocks { rank, corners: all() },
    };
    match region.fault() {
        Some(fault) => Err(cursor.damaged(fault)),
        None => Ok(region),
    }
}

/// Steps over a selection without building it.
pub fn skip(cursor: &mut Cursor<'_>) -> Result<()> {
    let head = Head::decode(cursor)?;
    cursor.take(head.len()).map(drop)
}

/// The region as HDF5 1.8 stores it, which lists a hyperslab's blocks. `None` if it cannot, or they are too many.
pub fn listed(region: &Region) -> Option<Region> {
    let is_short = |values: &[u64]| values.iter().all(|&value| value <= u32::MAX.into());
    let spans = match region {
        Region::Hyperslab(spans) => spans,
        Region::Points { coordinates: values, .. } | Region::Blocks { corners: values, .. } => {
            return is_short(values).then(|| region.clone());
        }
        Region::None | Region::All => return Some(region.clone()),
    };
    let counts: Dims = spans.iter().map(|span| if span.is_dense() { 1 } else { span.count }).collect();
    let (rank, count) = (spans.len(), counts.iter().copied().fold(1, u64::saturating_mul));
    if count.saturating_mul(2 * rank as u64) > MOST_LISTED
        || region.fault().is_some()
        || !spans.iter().all(|span| span.end().is_some_and(|end| end <= 1 << 32))
    {
        return None;
    }
    let ends = |axis: usize, n: u64| {
        let span = &spans[axis];
        let len = span.block * if span.is_dense() { span.count } else { 1 };
        let first = span.start + n * span.stride;
        (first, first + len - 1)
    };
    Region::from_runs(&counts, ends).ok()
}

/// Uses the oldest version that holds the region without listing a hyperslab's blocks.
pub fn encode(region: &Region, out: &mut Encoder) -> Result<()> {
    let fault = region.fault();
    ensure!(fault.is_none(), Misuse, "{}", fault.unwrap_or_default());
    match region {
        Region::None => words(out, &[NONE, 1, 0, 0]),
        Region::All => words(out, &[ALL, 1, 0, 0]),
        Region::Points { rank, coordinates } => encode_list(out, POINTS, *rank, coordinates),
        Region::Blocks { rank, corners } => encode_list(out, HYPERSLAB, *rank, corners),
        Region::Hyperslab(spans)
            if spans.iter().all(|s| s.is_dense() && s.end().is_some_and(|end| end <= 1 << 32)) =>
        {
            let lasts = spans.iter().filter_map(|span| Some(span.end()? - 1));
            let corners: SmallVec<[u64; 8]> = spans.iter().map(|span| span.start).chain(lasts).collect();
            encode_list(out, HYPERSLAB, spans.len(), &corners);
        }
        Region::Hyperslab(spans) => {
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

/// A dataspace and its selection, as `H5Sencode` gives them.
pub fn encode_space(space: &Dataspace, region: &Region) -> Result<Vec<u8>> {
    let (mut out, extent) = (Encoder::new(Sizes::EIGHT), space.encode(Sizes::EIGHT, Release::Earliest));
    out.bytes(&[kind::DATASPACE as u8, 0, Sizes::EIGHT.length]);
    out.u32(extent.len() as u32);
    out.bytes(&extent);
    encode(region, &mut out).map(|()| out.finish())
}

/// The reverse, for bytes of unknown length: `first` gives as many as it is asked for.
pub fn decode_space<'a>(first: impl Fn(usize) -> &'a [u8]) -> Result<(Dataspace, Region)> {
    let cursor = |start: usize, len| {
        let bytes = first(start.saturating_add(len));
        Cursor::new(bytes.get(start..).unwrap_or_default(), Sizes::EIGHT, "encoded dataspace")
    };
    ensure!(first(2) == [kind::DATASPACE as u8, 0], Misuse, "it is not an encoded dataspace");
    let (length, len) = (cursor(2, 1).u8()?, cursor(3, 4).u32()? as usize);
    ensure!(
        [2, 4, 8].contains(&length) && len <= 8 + 24 * MAX_RANK,
        Misuse,
        "the encoded dataspace is damaged"
    );
    let space = Dataspace::decode(cursor(7, len).take(len)?, Sizes { length, ..Sizes::EIGHT })?;
    // The longest head has 26 bytes.
    let head =
        (13..=26).find_map(|head_len| Some((head_len, Head::decode(&mut cursor(7 + len, head_len)).ok()?)));
    let whole = head.map_or(0, |(head_len, head)| head.len().saturating_add(head_len));
    Ok((space, decode(&mut cursor(7 + len, whole))?))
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
