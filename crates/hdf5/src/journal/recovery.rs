//! Finding the last whole commit in a log, and the patches that it may still lack.

use esker_error::Result;

use super::Volume;
use super::overlay::{Overlay, Source, Stage};
use super::record::{Patch, Record, sum_of};
use super::trailer::Trailer;
use super::volume::PAGE;
use crate::format::Extent;

pub struct Recovery {
    /// The trailer as it will be once the patches are in place.
    pub trailer: Trailer,
    pub patches: Vec<Patch>,
}

impl Recovery {
    /// With a `live` writer, everything that it wrote is there, and only its last commit can be unapplied.
    pub fn plan(volume: &Volume, found: Trailer, live: bool) -> Result<Self> {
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
        Ok(Self { trailer, patches })
    }

    pub fn into_overlay(self) -> Overlay {
        let mut overlay = Overlay::default();
        for patch in self.patches {
            overlay.put_over(patch.address, patch.new, Stage::Data);
        }
        overlay
    }

    /// Writes the patches. Those in one page go in one write, so that no structure is left half changed.
    pub fn apply(&self, volume: &Volume) -> Result<()> {
        let together = |a: &Patch, b: &Patch| {
            let both = Extent::new(a.address, (b.address + b.new.len()).saturating_sub(a.address));
            matches!((&a.new, &b.new), (Source::Memory(_), Source::Memory(_)))
                && a.address + a.new.len() <= b.address
                && both.len <= PAGE
                && volume.is_in_one_page(both)
        };
        for group in self.patches.chunk_by(together) {
            let (first, last) = (&group[0], &group[group.len() - 1]);
            if let Source::Spilled(extent) = first.new {
                volume.copy(extent, first.address)?;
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

/// Whether each patched byte is as it was before the commit or after it. If not, another library has changed
/// the file since, and the log is stale. Bytes that `earlier` patches too may be older still.
fn is_current(volume: &Volume, patches: &[Patch], earlier: &[Patch]) -> Result<bool> {
    let mut exempt = Overlay::default();
    earlier.iter().for_each(|patch| exempt.put_under(patch.address, &patch.new));
    let mut found = Vec::new();
    for patch in patches {
        let (Source::Memory(old), Source::Memory(new)) = (&patch.old, &patch.new) else { continue };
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
