//! The log's trailer: the last bytes of a file that has a log.
//!
//! It ends in zeros, and they alone lie past the end that the superblock gives. A stock writer cuts them off, which
//! drops the log, and it may hand out what lies past that end without clearing it. In a paged file that end begins
//! a page, so the zeros do.

use esker_error::{Result, ensure};
use xxhash_rust::xxh3::xxh3_64;

use super::Volume;
use crate::format::Extent;

const MAGIC: u64 = u64::from_le_bytes(*b"ESKERLOG");
const VERSION: u64 = 2;
/// Where the checksum is. Version 1 had it last, and lay wholly past the end.
const CHECKSUM: usize = 112;
const OLD_CHECKSUM: usize = 120;
const ZEROS: u64 = 8;
/// Set in the second record's length if it is the announced one.
const ANNOUNCED: u64 = 1 << 63;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Trailer {
    /// Its own address. That, or that of its zeros, is a multiple of [`Trailer::LEN`].
    pub address: u64,
    /// The number of the state before the log's first commit. It tells one log from another.
    pub first: u64,
    /// The last commit.
    pub head: u64,
    /// The last commit whose patches are known to be in place.
    pub applied: u64,
    /// The oldest commit that a reader can still see.
    pub floor: u64,
    /// The last commit that deleted an object.
    pub last_deletion: u64,
    /// The records of commits `head` and `head - 1`.
    pub record: Extent,
    pub previous: Extent,
    /// That of commit `head + 1`, while its fills are being written. It takes the place of `previous`.
    pub announced: Extent,
    /// Space from here to the trailer is padding.
    pub end: u64,
    /// What marks the undo log and the records since the last checkpoint, or 0 if no commit relies on those.
    pub undo: u64,
}

impl Trailer {
    pub const LEN: u64 = 128;
    /// The padding's last bytes, which hold the undo log's first head and the writer's claim.
    pub const FRONT: u64 = 128;
    /// In place of the record before, says that a new file's only commit closes it, which then keeps no number.
    pub const ONLY_COMMIT: Extent = Extent { address: 1, len: 0 };
    /// Commit numbers are below this.
    pub const MOST: u64 = (1 << 62) - 2;

    /// The trailer of a log with no commit.
    pub fn new(first: u64) -> Self {
        Self { first, head: first, applied: first, floor: first, ..Self::default() }
    }

    pub fn front(&self) -> u64 {
        self.address.saturating_sub(Self::FRONT)
    }

    /// The end of the file that the superblock gives while this trailer is in it.
    pub fn recorded_end(&self, page: Option<u64>) -> u64 {
        let (end, page) = (self.address + Self::LEN - ZEROS, page.unwrap_or(1));
        end / page * page
    }

    /// The first address for the trailer of a paged file that uses `end` bytes. It has the last page to itself, and
    /// shares a sector with its front.
    pub fn place_in_pages(end: u64, page: u64) -> u64 {
        let unit = page << (2 * Self::FRONT).ilog2().saturating_sub(page.trailing_zeros());
        (end.next_multiple_of(page) + page).next_multiple_of(unit) + ZEROS - Self::LEN
    }

    pub fn write(&self, volume: &Volume) -> Result<()> {
        volume.write(self.address, &self.encode())
    }

    pub fn encode(&self) -> [u8; Self::LEN as usize] {
        let Self { address, first, head, applied, floor, last_deletion, record, end, undo, .. } = *self;
        let second = match self.announced {
            Extent { len: 0, .. } => self.previous,
            Extent { address, len } => Extent { address, len: len | ANNOUNCED },
        };
        let records = [record.address, record.len, second.address, second.len];
        let fields = [MAGIC, VERSION, address, first, head, applied, floor, last_deletion];
        let mut bytes = [0; Self::LEN as usize];
        for (field, value) in
            bytes.chunks_exact_mut(8).zip(fields.into_iter().chain(records).chain([end, undo]))
        {
            field.copy_from_slice(&value.to_le_bytes());
        }
        let checksum = xxh3_64(&bytes[..CHECKSUM]);
        bytes[CHECKSUM..][..8].copy_from_slice(&checksum.to_le_bytes());
        bytes
    }

    /// The file's size and its trailer, given a size that it had a moment ago.
    pub fn read(volume: &Volume, mut size: u64) -> Result<(u64, Option<Self>)> {
        // A live writer may move, rewrite or remove the trailer while it is read.
        let mut torn = 0;
        loop {
            let mut bytes = [0; Self::LEN as usize];
            if size >= Self::LEN && matches!(size % Self::LEN, 0 | ZEROS) {
                volume.read_up_to(size - Self::LEN, &mut bytes)?;
            }
            let field = |n: usize| u64::from_le_bytes(bytes.as_chunks().0[n]);
            let marked = field(0) == MAGIC;
            let is_summed = |at: usize| crate::format::agrees(xxh3_64(&bytes[..at]), field(at / 8));
            let is_whole = || if field(15) == 0 { is_summed(CHECKSUM) } else { is_summed(OLD_CHECKSUM) };
            let second = |flag: u64| match field(11) & ANNOUNCED == flag {
                true => Extent::new(field(10), field(11) ^ flag),
                false => Extent::default(),
            };
            let trailer = (marked && is_whole() && field(2) == size - Self::LEN).then(|| Self {
                address: field(2),
                first: field(3),
                head: field(4),
                applied: field(5),
                floor: field(6),
                last_deletion: field(7),
                record: Extent::new(field(8), field(9)),
                previous: second(0),
                announced: second(ANNOUNCED),
                end: field(12),
                undo: field(13),
            });
            let before = std::mem::replace(&mut size, volume.size()?);
            if size != before {
                continue;
            }
            if let Some(Self { first, head, applied, end, address, .. }) = trailer {
                ensure!(
                    field(1) == if field(15) == 0 { VERSION } else { 1 },
                    Unsupported,
                    "the commit log has version {}, newer than this Esker",
                    field(1)
                );
                let sound = first <= applied && applied <= head && head < Self::MOST - 1 && end <= address;
                ensure!(sound, Damaged, "damaged commit log: its trailer is impossible");
            } else if marked && torn < 1000 {
                torn += 1;
                std::thread::yield_now();
                continue;
            }
            return Ok((size, trailer));
        }
    }
}

impl Volume {
    /// Whether a file of `size` bytes has a commit log.
    pub fn ends_in_trailer(&self, size: u64) -> Result<bool> {
        Ok(Trailer::read(self, size)?.1.is_some())
    }
}
