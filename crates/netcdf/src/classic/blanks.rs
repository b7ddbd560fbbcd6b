//! Committed places that hold only fill. To undo a write there takes no copy, so it can go straight to its place.

use std::ops::Range;

use esker_error::Result;
use esker_store::Store;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::placement::Placement;
use super::ranges::{PIECE, Ranges, pieces};
use super::shift::part;
use super::trailer::{SECTOR, Trailer};

pub struct Blanks {
    /// Whole sectors.
    pub places: Ranges,
    /// What fills them.
    pub placement: Placement,
}

impl Blanks {
    /// Puts the fill back into bytes that were read from `offset`.
    pub fn restore(&self, offset: u64, bytes: &mut [u8]) -> Result<()> {
        let places = self.places.inside(offset..offset + bytes.len() as u64);
        places.iter().try_for_each(|place| self.placement.fill(place.start, part(bytes, offset, place)))
    }

    /// What whole sectors add to a digest. One that holds its fill adds nothing.
    pub fn digest(&self, offset: u64, bytes: &[u8]) -> Result<u64> {
        let (mut fill, mut digest) = ([0; 32 << 10], 0);
        for (bytes, offset) in bytes.chunks(fill.len()).zip((offset..).step_by(fill.len())) {
            self.placement.fill(offset, &mut fill[..bytes.len()])?;
            let sectors = bytes.chunks(SECTOR as usize).zip(fill.chunks(SECTOR as usize));
            for ((sector, fill), offset) in sectors.zip((offset..).step_by(SECTOR as usize)) {
                digest ^= if sector == fill { 0 } else { xxh3_64_with_seed(sector, offset) };
            }
        }
        Ok(digest)
    }

    fn each_piece(
        store: &dyn Store,
        places: &Ranges,
        mut visit: impl FnMut(u64, &[u8]) -> Result<()>,
    ) -> Result<()> {
        let mut bytes = Vec::new();
        for piece in places.all().flat_map(|place| pieces(place, PIECE as u64)) {
            bytes.resize((piece.end - piece.start) as usize, 0);
            store.read_at(piece.start, &mut bytes)?;
            visit(piece.start, &bytes)?;
        }
        Ok(())
    }

    /// Whether nobody but the log's writer has written to them.
    pub fn are_current(&self, store: &dyn Store, log: &Trailer) -> Result<bool> {
        let (mut places, mut digest) = (self.places.clone(), log.digest);
        places.remove(log.unsure..log.unsure_end);
        Self::each_piece(store, &places, |offset, bytes| {
            self.digest(offset, bytes).map(|its| digest ^= its)
        })?;
        Ok(digest == 0)
    }

    /// Writes the fill again wherever it is gone. `sync` is called once the log says that this has begun.
    pub fn refill(&self, store: &dyn Store, log: &Trailer, sync: impl Fn() -> Result<()>) -> Result<()> {
        Trailer { digest: 0, unsure: 0, unsure_end: u64::MAX, ..*log }.write(store)?;
        sync()?;
        Self::each_piece(store, &self.places, |offset, bytes| {
            let mut fill = vec![0; bytes.len()];
            self.placement.fill(offset, &mut fill)?;
            if fill == bytes { Ok(()) } else { store.write_at(offset, &fill) }
        })
    }

    pub fn encode(&self) -> Vec<u64> {
        let mut words = Vec::new();
        self.placement.encode(&mut words);
        words.extend(self.places.all().flat_map(|Range { start, end }| [start, end]));
        words
    }

    /// Those that a log has, if it has any and they are possible.
    pub fn of(store: &dyn Store, log: &Trailer) -> Result<Option<Self>> {
        Ok(log.read(store, log.blanks)?.and_then(|mut words| {
            let (placement, mut places, mut last) =
                (Placement::decode(&mut words)?, Ranges::default(), SECTOR);
            while let Some((start, end)) = words.next().zip(words.next()) {
                (last <= start && start < end && end <= log.start).then_some(())?;
                places.push(start..end);
                last = end;
            }
            Some(Self { places, placement })
        }))
    }
}
