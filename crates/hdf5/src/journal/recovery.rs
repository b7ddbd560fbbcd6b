//! Finding the last whole commit in a log, and the patches that it may still lack.

use esker_error::Result;
use xxhash_rust::xxh3::Xxh3;

use super::extents::Extents;
use super::overlay::{Overlay, Source, Stage};
use super::record::{Blank, Builder, Patch, Record, sum_of};
use super::trailer::Trailer;
use super::volume::PAGE;
use super::{Volume, undo};
use crate::format::{Extent, agrees};

pub struct Recovery {
    /// The trailer as it will be once the patches are in place.
    pub trailer: Trailer,
    pub patches: Vec<Patch>,
    /// Those of a commit that did not happen. They hold the fill value again once the patches are in place.
    fills: Vec<Blank>,
}

impl Recovery {
    /// With a `live` writer, everything that it wrote is there, and only its last commit can be unapplied.
    pub fn plan(volume: &Volume, found: Trailer, live: bool) -> Result<Self> {
        let is_unsure = found.undo != 0 || found.announced.len > 0;
        let is_stale = is_unsure && !live && is_under_stock_writer(volume, &found)?;
        let fills = Record::announced_fills(volume, &found)?.filter(|_| !is_stale).unwrap_or_default();
        let found = Trailer { announced: Extent::default(), ..found };
        if found.undo != 0 && !live && !is_stale {
            return Self::from_checkpoint(volume, found, fills);
        }
        let found = Trailer { undo: 0, ..found };
        let mut trailer = found;
        let mut patches = Vec::new();
        if found.applied < found.head {
            if found.applied + 1 < found.head && !live {
                // The space of this record is reused only after its patches are synced.
                let previous = Record::read(volume, found.previous, found.head - 1, found.address)?;
                patches = previous.map(|record| record.patches).unwrap_or_default();
            }
            match Record::read(volume, found.record, found.head, found.address)? {
                Some(head) if live => patches = head.patches,
                Some(head)
                    if head.unsynced.is_empty() || sum_of(volume, &head.unsynced)? == head.unsynced_sum =>
                {
                    if is_current(volume, &head.patches, &patches)? {
                        patches.extend(head.patches);
                    } else {
                        patches.clear();
                    }
                }
                // Power was lost before this commit's sync, so none of its patches was written.
                _ => {
                    trailer = Trailer {
                        head: found.head - 1,
                        record: found.previous,
                        previous: Extent::default(),
                        ..found
                    }
                }
            }
        }
        trailer.applied = trailer.head;
        patches.extend(fills.iter().map(|it| Patch {
            address: it.extent.address,
            old: None,
            new: it.source(),
        }));
        Ok(Self { trailer, patches, fills })
    }

    /// Goes on to the last commit if all since the checkpoint has reached the disk, and else back to the checkpoint.
    fn from_checkpoint(volume: &Volume, found: Trailer, mut fills: Vec<Blank>) -> Result<Self> {
        let (checkpoint, mut wanted) = undo::read(volume, &found)?;
        let places =
            checkpoint.map(|commit| whole_records(volume, &found, commit, &fills)).transpose()?.flatten();
        let (mut trailer, mut patches) = (Trailer { applied: found.head, undo: 0, ..found }, Vec::new());
        for &(commit, place) in places.iter().flatten().rev() {
            let Some(record) = Record::read(volume, place, commit, found.address)? else {
                esker_error::fail!(Damaged, "the commit log changed while it was read")
            };
            record.pieces.iter().map(|piece| piece.0).chain([place]).for_each(|it| wanted.remove(it));
            for Patch { address, new, .. } in &record.patches {
                wanted.put_over(*address, new.part(0, new.len()), Stage::Data);
            }
            patches = record.patches;
        }
        if places.is_none() {
            // Going back is a commit of its own, which no reader can see past.
            fills.clear();
            let head = found.head + 1;
            let (record, previous) = Default::default();
            trailer = Trailer {
                head,
                applied: head,
                floor: head,
                last_deletion: head,
                record,
                previous,
                ..trailer
            };
        }
        fills.iter().for_each(|fill| wanted.put_over(fill.extent.address, fill.source(), Stage::Data));
        // After a kill, only the last commit's patches can be missing, and their order matters to stock readers.
        let missing = differences(volume, &wanted)?;
        patches.retain(|_| !missing.is_empty());
        patches.extend(missing);
        Ok(Self { trailer, patches, fills })
    }

    pub fn into_overlay(self) -> Overlay {
        let mut overlay = Overlay::default();
        for patch in self.patches {
            overlay.put_over(patch.address, patch.new, Stage::Data);
        }
        overlay
    }

    /// Brings the file, whose trailer is `found`, to its last commit. Returns the new trailer.
    pub fn finish(&self, volume: &Volume, found: Trailer) -> Result<Trailer> {
        let mut trailer = self.trailer;
        if self.patches.iter().any(|patch| patch.old.is_none() && matches!(patch.new, Source::Spilled(_))) {
            trailer.floor = trailer.head;
            Trailer { floor: trailer.head, ..found }.write(volume)?;
        }
        self.apply(volume)?;
        volume.store.sync()?;
        // A reader may have read the values that have just gone, so a commit must tell it what belongs there.
        if !self.fills.is_empty() {
            let head = trailer.head + 1;
            let bytes = Builder::new(head, trailer.record, &[], &self.fills, Vec::new()).finish(&[], 0);
            let record = Extent::of(found.announced.address, &bytes);
            volume.write(record.address, &bytes)?;
            trailer = Trailer { head, applied: head, record, previous: trailer.record, ..trailer };
        }
        trailer.write(volume)?;
        volume.store.sync().map(|()| trailer)
    }

    /// Writes the patches. Those in one page go in one write, so that no structure is left half changed.
    fn apply(&self, volume: &Volume) -> Result<()> {
        let together = |a: &Patch, b: &Patch| {
            let both = Extent::new(a.address, (b.address + b.new.len()).saturating_sub(a.address));
            matches!((&a.new, &b.new), (Source::Memory(_), Source::Memory(_)))
                && a.address + a.new.len() <= b.address
                && both.len <= PAGE
                && volume.is_in_one_page(both)
        };
        for group in self.patches.chunk_by(together) {
            let (first, last) = (&group[0], &group[group.len() - 1]);
            if !matches!(first.new, Source::Memory(_)) {
                restore(volume, first)?;
                continue;
            }
            let mut bytes = vec![0; (last.address + last.new.len() - first.address) as usize];
            volume.read(first.address, &mut bytes)?;
            for patch in group {
                if let Source::Memory(new) = &patch.new {
                    bytes[(patch.address - first.address) as usize..][..new.len()].copy_from_slice(new);
                }
            }
            volume.write(first.address, &bytes)?;
        }
        Ok(())
    }
}

/// Writes a patch whose bytes are not in memory, where the file differs from it. So space never written stays so.
fn restore(volume: &Volume, patch: &Patch) -> Result<()> {
    let mut new = Vec::new();
    volume.scan(Extent::new(patch.address, patch.new.len()), |offset, old| {
        new.resize(old.len(), 0);
        patch.new.read(volume, offset, (patch.address + offset, &mut new))?;
        if new == old { Ok(()) } else { volume.write(patch.address + offset, &new) }
    })
}

/// Whether a stock writer has opened the file since `trailer` was placed. What it changes is no sign of a loss of power.
fn is_under_stock_writer(volume: &Volume, trailer: &Trailer) -> Result<bool> {
    let (_, superblock, _) = Volume::open(volume.store.clone(), true)?;
    let page = || volume.page_size(&superblock).ok().flatten();
    Ok(superblock.is_flagged() && superblock.end == trailer.recorded_end(page()))
}

impl Volume {
    /// Before a stock writer's flag is cleared: keeps recovery from going back over what that writer changed.
    pub fn accept_stock_changes(&self, size: u64) -> Result<()> {
        match Trailer::read(self, size)?.1 {
            Some(trailer)
                if (trailer.undo != 0 || trailer.announced.len > 0)
                    && is_under_stock_writer(self, &trailer)? =>
            {
                self.store.sync()?;
                Trailer { undo: 0, announced: Extent::default(), ..trailer }
                    .write(self)
                    .and_then(|()| self.store.sync())
            }
            _ => Ok(()),
        }
    }
}

/// The commits after `checkpoint` with their records' places, last first, if those and their new data are all whole.
fn whole_records(
    volume: &Volume,
    trailer: &Trailer,
    checkpoint: u64,
    fills: &[Blank],
) -> Result<Option<Vec<(u64, Extent)>>> {
    let (mut places, mut place) = (Vec::new(), trailer.record);
    // What later commits replaced, and what they freed.
    let (mut replaced, mut freed) = (Overlay::default(), Extents::default());
    fills.iter().for_each(|fill| replaced.put_over(fill.extent.address, fill.source(), Stage::Data));
    // Records and the pieces that are still in use do not overlap, but for a fill and the array that it is in.
    let mut unread = trailer.address.saturating_mul(2);
    let mut fits = |extent: Extent| unread.checked_sub(extent.len).map(|rest| unread = rest).is_some();
    let mut window = Vec::new();
    for commit in (checkpoint.saturating_add(1)..=trailer.head).rev() {
        let record = Record::read(volume, place, commit, trailer.address)?;
        let Some(record) = record.filter(|record| record.undo == trailer.undo && fits(place)) else {
            return Ok(None);
        };
        for &(piece, sum) in &record.pieces {
            let Some(sum) = sum.filter(|_| freed.around(piece).is_none()) else { continue };
            if !fits(piece) {
                return Ok(None);
            }
            let mut found = Xxh3::new();
            volume.scan(piece, |offset, bytes| {
                bytes.clone_into(&mut window);
                replaced.apply(volume, piece.address + offset, &mut window).map(|_| found.update(&window))
            })?;
            if !agrees(found.digest(), sum) {
                return Ok(None);
            }
        }
        for &(piece, _) in record.pieces.iter().filter(|(_, sum)| sum.is_none()) {
            freed.insert(piece, drop);
        }
        places.push((commit, std::mem::replace(&mut place, record.previous)));
        record.undo_into(&mut replaced);
    }
    Ok(Some(places))
}

/// The patches that make the file hold what `wanted` does.
fn differences(volume: &Volume, wanted: &Overlay) -> Result<Vec<Patch>> {
    let mut patches = Vec::new();
    for (start, piece) in wanted.iter() {
        volume.scan(Extent::new(start, piece.source.len()), |offset, old| {
            let (address, mut new) = (start + offset, old.to_vec());
            wanted.apply(volume, address, &mut new)?;
            if new != old {
                let new = match piece.source {
                    Source::Repeated { word, .. } => Source::Repeated { word, len: new.len() as u64 },
                    _ => Source::Memory(new.into()),
                };
                patches.push(Patch { address, old: None, new });
            }
            Ok(())
        })?;
    }
    Ok(patches)
}

/// Whether each patched byte is as it was before the commit or after it. If not, another library has changed
/// the file since, and the log is stale. Bytes that `earlier` patches too may be older still.
fn is_current(volume: &Volume, patches: &[Patch], earlier: &[Patch]) -> Result<bool> {
    let mut exempt = Overlay::default();
    earlier.iter().for_each(|patch| exempt.put_under(patch.address, &patch.new));
    let mut found = Vec::new();
    for patch in patches {
        let (Some(Source::Memory(old)), Source::Memory(new)) = (&patch.old, &patch.new) else { continue };
        found.resize(new.len(), 0);
        volume.read(patch.address, &mut found)?;
        let explained = |at: usize| {
            let byte = Extent::new(patch.address + at as u64, 1);
            found[at] == old[at] || found[at] == new[at] || exempt.overlapping(byte).next().is_some()
        };
        if !(0..found.len()).all(explained) {
            return Ok(false);
        }
    }
    Ok(true)
}
