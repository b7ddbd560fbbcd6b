//! The undo log: copies of the pages that commits have patched since the last checkpoint, each synced before the
//! first patch to it. With them, whatever a loss of power leaves can be taken back to the checkpoint.

use esker_error::Result;
use xxhash_rust::xxh3::Xxh3;

use super::Volume;
use super::overlay::{Overlay, Source};
use super::record::Blank;
use super::trailer::Trailer;
use crate::format::{Extent, agrees};

const MAGIC: u64 = u64::from_le_bytes(*b"ESKERUND");
/// The length of an entry's head. The first lies before the trailer, and each other after the body before it.
pub const HEAD: u64 = 56;
/// Set in a place's length if a word stands for its copy.
const BLANK: u64 = 1 << 63;
/// The most bytes that are copied in one write.
const WINDOW: usize = 1 << 20;

/// What an entry with `blanks` and copies of `places` takes, with the head of the next.
pub fn len(places: &[Extent], blanks: &[Blank]) -> u64 {
    places.iter().map(|place| 16 + place.len).sum::<u64>() + 24 * blanks.len() as u64 + HEAD
}

fn encode(fields: impl IntoIterator<Item = u64>) -> Vec<u8> {
    fields.into_iter().flat_map(u64::to_le_bytes).collect()
}

/// Copies `blanks` and `places` to a body at `body`, and describes it at `head`. Returns where the next head goes.
pub fn write(
    volume: &Volume,
    (mark, checkpoint): (u64, u64),
    (head, body): (u64, u64),
    (places, blanks): (&[Extent], &[Blank]),
) -> Result<u64> {
    let (mut sum, mut at) = (Xxh3::new(), body);
    let table = blanks.iter().flat_map(|blank| [blank.extent.address, blank.extent.len | BLANK]);
    let mut bytes = encode(table.chain(places.iter().flat_map(|place| [place.address, place.len])));
    bytes.extend(blanks.iter().flat_map(|blank| blank.word));
    let mut flush = |bytes: &mut Vec<u8>| {
        sum.update(bytes);
        volume.write(at, bytes)?;
        at += bytes.len() as u64;
        bytes.clear();
        Ok(())
    };
    for &place in places {
        volume.scan(place, |_, window| {
            bytes.extend_from_slice(window);
            if bytes.len() >= WINDOW { flush(&mut bytes) } else { Ok(()) }
        })?;
    }
    flush(&mut bytes)?;
    let mut bytes = encode([MAGIC, mark, checkpoint, body, at - body, (blanks.len() + places.len()) as u64]);
    sum.update(&bytes);
    bytes.extend(sum.digest().to_le_bytes());
    volume.write(head, &bytes).map(|()| at)
}

/// The checkpoint's commit, if the first entry is whole, and the copies in all entries that are. A byte's first copy
/// counts: a later one may have been made after a fill.
pub fn read(volume: &Volume, trailer: &Trailer) -> Result<(Option<u64>, Overlay)> {
    let (mut checkpoint, mut copies) = (None, Overlay::default());
    let (mut head, mut least) = (trailer.front(), 0);
    loop {
        let mut bytes = [0; HEAD as usize];
        volume.read_up_to(head, &mut bytes)?;
        let [magic, mark, commit, address, len, count, checksum] =
            std::array::from_fn(|n| u64::from_le_bytes(bytes.as_chunks().0[n]));
        let body = Extent::new(address, len);
        let is_inside = least <= address && body.end() <= trailer.address && count <= len / 16;
        if (magic, mark) != (MAGIC, trailer.undo) || !is_inside {
            return Ok((checkpoint, copies));
        }
        let mut sum = Xxh3::new();
        volume.scan(body, |_, window| {
            sum.update(window);
            Ok(())
        })?;
        sum.update(&bytes[..HEAD as usize - 8]);
        if !agrees(sum.digest(), checksum) {
            return Ok((checkpoint, copies));
        }
        let mut table = esker_array::zeroed(16 * count as usize)?;
        volume.read(address, &mut table)?;
        let mut at = address + 16 * count;
        for [place, len] in table.as_chunks::<8>().0.as_chunks().0.iter().map(|it| it.map(u64::from_le_bytes))
        {
            let (copy, place) =
                (Extent::new(at, if len < BLANK { len } else { 8 }), Extent::new(place, len & !BLANK));
            let is_sound = copy.end() <= body.end() && place.end() <= address;
            esker_error::ensure!(is_sound, Damaged, "damaged commit log: an undo entry is impossible");
            let mut word = [0; 8];
            let source = match len < BLANK {
                true => Source::Spilled(copy),
                false => volume.read(at, &mut word).map(|()| Source::Repeated { word, len: place.len })?,
            };
            copies.put_under(place.address, &source);
            at = copy.end();
        }
        (checkpoint, head, least) = (Some(commit), body.end(), body.end() + HEAD);
    }
}
