//! The list of holes that a writer leaves for the next, in the last bytes before the file's end.
//!
//! To any other library those bytes are one more hole. None of them reuses a hole that it did not make, so the
//! list stays true; if one appends to the file, the list is no longer found and the holes are merely lost.

use esker_error::Result;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::{Content, Volume};
use crate::format::{Extent, get_uint};

const MAGIC: &[u8; 8] = b"ESKERFR1";
/// The count, the checksum and the magic.
const FOOTER: u64 = 24;
/// The last bytes of a list, from its last entry on. That is no hole, but the number of the file's last commit.
pub const STAMP: usize = 16 + FOOTER as usize;

/// What the list of a paged file tells of a hole.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct State {
    /// What else its page holds, if that is known.
    pub content: Option<Content>,
    /// No reader can need it, however long that has had the file open.
    pub is_ready: bool,
}

/// In a paged file, an entry with no length and one of these addresses gives the state of the next holes.
const MARKS: [(u64, State); 5] = [
    (1, State { content: Some(Content::Metadata), is_ready: false }),
    (2, State { content: Some(Content::Values), is_ready: false }),
    (4, State { content: None, is_ready: true }),
    (5, State { content: Some(Content::Metadata), is_ready: true }),
    (6, State { content: Some(Content::Values), is_ready: true }),
];

pub type Hole = (Extent, State);

/// The entries for the holes of a paged file. There are always [`MARK_COUNT`] more of them.
pub fn marked(holes: &[Hole]) -> Vec<Extent> {
    let with = |state| holes.iter().filter(move |hole| hole.1 == state).map(|hole| hole.0);
    let run = |(mark, state)| std::iter::once(Extent::new(mark, 0)).chain(with(state));
    with(State::default()).chain(MARKS.into_iter().flat_map(run)).collect()
}

pub const MARK_COUNT: usize = MARKS.len();

pub fn len(count: usize) -> u64 {
    16 * count as u64 + STAMP as u64
}

/// A file's `last` bytes as [`take`] would leave them.
pub fn erased(mut last: [u8; STAMP]) -> [u8; STAMP] {
    if last.ends_with(MAGIC) {
        last[STAMP - 16..STAMP - 8].fill(0);
    }
    last
}

/// The commit that a file with these `last` bytes was closed at, if they say.
pub fn stamp(last: &[u8; STAMP]) -> Option<u64> {
    let commit = get_uint(last);
    (last.ends_with(MAGIC) && get_uint(&last[8..]) == 0 && (1..3 << 60).contains(&commit)).then_some(commit)
}

/// The list's bytes. Its checksum is seeded with its `end`, so a file stored inside another's data cannot pass.
pub fn encode(holes: &[Extent], commit: u64, end: u64) -> Vec<u8> {
    let fields =
        holes.iter().flat_map(|hole| [hole.address, hole.len]).chain([commit, 0, holes.len() as u64 + 1]);
    let mut bytes: Vec<u8> = fields.flat_map(u64::to_le_bytes).collect();
    bytes.extend_from_slice(&xxh3_64_with_seed(&bytes, end).to_le_bytes());
    bytes.extend_from_slice(MAGIC);
    bytes
}

/// Reads the list that ends at `end` and erases its checksum, since the holes are about to be used.
pub fn take(volume: &Volume, end: u64) -> Result<Vec<Hole>> {
    let holes = read(volume, end)?;
    if !holes.is_empty() {
        volume.write(end - 16, &[0; 8])?;
    }
    Ok(holes)
}

/// The holes in the list that ends at `end`, with its own space among them.
pub fn read(volume: &Volume, end: u64) -> Result<Vec<Hole>> {
    let mut footer = [0; FOOTER as usize];
    volume.read(end.saturating_sub(FOOTER), &mut footer)?;
    let count = get_uint(&footer);
    if !footer.ends_with(MAGIC) || count > end.saturating_sub(FOOTER) / 16 {
        return Ok(Vec::new());
    }
    let own = Extent::new(end - 16 * count - FOOTER, 16 * count + FOOTER);
    let mut bytes = esker_array::zeroed(own.len as usize - 16)?;
    volume.read(own.address, &mut bytes)?;
    if !crate::format::agrees(xxh3_64_with_seed(&bytes, end), get_uint(&footer[8..])) {
        return Ok(Vec::new());
    }
    let holes = bytes.chunks_exact(16).map(|hole| Extent::new(get_uint(hole), get_uint(&hole[8..])));
    let (mut found, mut state, mut is_marked) = (Vec::new(), State::default(), false);
    for hole in holes {
        match MARKS.iter().find(|mark| hole == Extent::new(mark.0, 0)) {
            Some(mark) => (state, is_marked) = (mark.1, true),
            None => found.extend((hole.len > 0).then_some((hole, state))),
        }
    }
    found.push((own, State { content: None, is_ready: is_marked }));
    Ok(found)
}
