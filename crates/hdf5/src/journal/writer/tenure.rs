//! Being the file's only writer, where locks may not see to that.
//!
//! A writer puts its claim before the trailer. The next is refused while that one may be at work. If it takes the file
//! over all the same, the first notices before it writes again.

use std::time::{Duration, Instant};

use esker_error::{Result, ensure};
use esker_store::{Claim, Presence, process_id};
use smallvec::SmallVec;

use super::Writer;
use crate::journal::Volume;
use crate::journal::tail::{Tail, presence};
use crate::journal::trailer::Trailer;

/// Far less than a file must be idle for, before another machine takes it over.
const RECHECK: Duration = Duration::from_millis(20);

const SAMPLE: usize = 64;

pub struct Tenure {
    /// Empty if no other writer can reach the store.
    pub claim: Vec<u8>,
    /// Whether the bytes before the trailer are padding, and hold the claim.
    pub has_front: bool,
    /// The file's end until it has a trailer.
    tail: Tail,
    /// The start of what the open transaction wrote last. A copy from before that has the same tail.
    pub sample: Option<(u64, SmallVec<[u8; SAMPLE]>)>,
    checked_at: Instant,
    process: u32,
}

/// Fails if the writer of `trailer` may still be at work.
pub fn refuse_rival(volume: &Volume, trailer: &Trailer) -> Result<()> {
    let presence = presence(volume, trailer)?;
    ensure!(presence != Presence::Alive, Locked, "another writer has the file open");
    ensure!(
        presence == Presence::Gone || !volume.store.is_recently_written()?,
        Locked,
        "a writer on another machine has the file open; if it has died, try again in a minute"
    );
    Ok(())
}

impl Tenure {
    pub fn take(volume: &Volume, trailer: &Trailer, tail: Tail) -> Result<Self> {
        let claim = volume.store.claim().map_or(Vec::new(), |claim| claim.to_bytes().into());
        let has_front = trailer.address != 0 && trailer.end <= trailer.front();
        if has_front && !claim.is_empty() {
            volume.write(trailer.address - Claim::LEN as u64, &claim)?;
        }
        Ok(Self { claim, has_front, tail, sample: None, checked_at: Instant::now(), process: process_id() })
    }
}

fn ensure_own(is_own: bool) -> Result<()> {
    ensure!(is_own, Locked, "something else has written to the file since it was opened here");
    Ok(())
}

impl Writer {
    /// Fails if the file is not as this writer left it.
    pub fn check_tenure(&self) -> Result<()> {
        ensure_own(self.in_doubt || self.is_tail_own()?)
    }

    /// In a forked child, fails if the parent may have reused the space that was just read.
    pub(super) fn check_inherited(&self) -> Result<()> {
        if self.tenure.process == process_id() || self.tenure.claim.is_empty() {
            return Ok(());
        }
        let (tail, Trailer { first, head, .. }) =
            (Tail::read(&self.volume, self.volume.size()?)?, self.trailer);
        let is_kept = match (tail.trailer, tail.number()) {
            (Some(trailer), _) => trailer.first == first && trailer.floor <= head,
            (None, Some(number)) => number == head || number == head + 1,
            (None, None) => head == first,
        };
        ensure!(is_kept, Expired, "the parent process has reused space since the fork; open the file again");
        Ok(())
    }

    fn is_tail_own(&self) -> Result<bool> {
        let Tenure { claim, has_front, tail, .. } = &self.tenure;
        if claim.is_empty() || self.trailer.address == 0 {
            return Ok(claim.is_empty() || tail.is_current(&self.volume)?);
        }
        if let Some((address, sample)) = &self.tenure.sample {
            let mut found = sample.clone();
            if self.volume.read_up_to(*address, &mut found)? < found.len() || found != *sample {
                return Ok(false);
            }
        }
        // Up to the number of the last commit.
        const FIELDS: usize = 40;
        let mut bytes = [0; Claim::LEN + Trailer::LEN as usize + 1];
        let len = self.volume.read_up_to(self.trailer.address - Claim::LEN as u64, &mut bytes)?;
        let (found, trailer) = bytes.split_at(Claim::LEN);
        Ok(len == bytes.len() - 1
            && (!has_front || found == claim)
            && trailer[..FIELDS] == self.trailer.encode()[..FIELDS])
    }

    pub(super) fn check_tail(&mut self) -> Result<()> {
        ensure_own(self.is_tail_own()?)?;
        self.tenure.checked_at = Instant::now();
        Ok(())
    }

    /// Writes to fresh space, ahead of the commit.
    pub(super) fn write_early(&mut self, address: u64, bytes: &[u8]) -> Result<()> {
        if self.tenure.checked_at.elapsed() >= RECHECK {
            self.check_tail()?;
        }
        self.tenure.sample = None;
        self.volume.write(address, bytes)?;
        self.tenure.sample = Some((address, bytes[..bytes.len().min(SAMPLE)].into()));
        Ok(())
    }
}
