//! The end of the file, from which a reader learns what writers have done. No lock is needed for that.
//!
//! While a writer is at work the trailer is there. When it has closed the file, the list of holes has the number of
//! its last commit, and the next writer counts on from that. So a reader can tell whether it has missed any.

use esker_error::Result;
use esker_store::{Claim, Presence};

use super::trailer::Trailer;
use super::{Volume, free_list};

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Tail {
    pub size: u64,
    pub trailer: Option<Trailer>,
    /// The last bytes of a file that has no trailer, unless nobody can write to it.
    last: Option<[u8; free_list::STAMP]>,
}

/// What stands in the low half of a commit number for a file of `size` bytes whose commits nobody has counted.
pub fn fingerprint(size: u64) -> u32 {
    (size.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) as u32
}

/// The bytes before `size`, and how the file's size compares with that.
fn last_bytes(volume: &Volume, size: u64) -> Result<([u8; free_list::STAMP], std::cmp::Ordering)> {
    let mut bytes = [0; free_list::STAMP + 1];
    let len = volume.read_up_to(size.saturating_sub(free_list::STAMP as u64), &mut bytes)?;
    Ok((
        free_list::erased(*bytes.first_chunk().expect("it is longer")),
        len.cmp(&free_list::STAMP.min(size as usize)),
    ))
}

impl Tail {
    /// One of which nothing is known but the size.
    pub fn unread(size: u64) -> Self {
        Self { size, trailer: None, last: None }
    }

    /// That of a file which had `size` bytes a moment ago.
    pub fn read(volume: &Volume, mut size: u64) -> Result<Self> {
        loop {
            let trailer;
            (size, trailer) = Trailer::read(volume, size)?;
            if trailer.is_some() {
                return Ok(Self { size, trailer, last: None });
            }
            if let Some(tail) = Self::without_log(volume, size)? {
                return Ok(tail);
            }
            // A store that gives fewer bytes than its size is not changing.
            if volume.size()? == size {
                return Ok(Self::unread(size));
            }
        }
    }

    /// That of a file with no log, unless its size is no longer `size`.
    pub fn without_log(volume: &Volume, size: u64) -> Result<Option<Self>> {
        let last = volume.store.locks().map(|_| last_bytes(volume, size)).transpose()?;
        let tail = Self { size, trailer: None, last: last.map(|(bytes, _)| bytes) };
        Ok(last.is_none_or(|(_, length)| length.is_eq()).then_some(tail))
    }

    pub fn is_current(&self, volume: &Volume) -> Result<bool> {
        Ok(match self.trailer {
            Some(_) => Trailer::read(volume, self.size)? == (self.size, self.trailer),
            None => Self::without_log(volume, self.size)? == Some(*self),
        })
    }

    /// Whether the file has only been appended to, as far as its old end shows. One value over and over shows nothing.
    pub fn is_still_inside(&self, volume: &Volume) -> Result<bool> {
        let (bytes, length) = last_bytes(volume, self.size)?;
        let is_telling = bytes[8..] != bytes[..free_list::STAMP - 8];
        Ok(length.is_ge() && self.last == Some(bytes) && is_telling)
    }

    /// The number of the state that the log began with, or that the file was closed in.
    pub fn number(&self) -> Option<u64> {
        self.trailer.map(|trailer| trailer.first).or_else(|| free_list::stamp(&self.last?))
    }
}

/// Whether the writer that placed `trailer` is still at work.
pub fn presence(volume: &Volume, trailer: &Trailer) -> Result<Presence> {
    let mut bytes = [0; Claim::LEN];
    volume.read_up_to(trailer.address.saturating_sub(Claim::LEN as u64), &mut bytes)?;
    Claim::from_bytes(&bytes).map_or(Ok(Presence::Gone), |claim| volume.store.judge(&claim))
}

impl Volume {
    /// Whether another handle is writing the file, or may be on another machine.
    pub fn has_writer(&self) -> Result<bool> {
        if self.store.locks().map_or(Ok(false), |locks| locks.has_writer())? {
            return Ok(true);
        }
        let (_, trailer) = Trailer::read(self, self.size()?)?;
        trailer.map_or(Ok(false), |trailer| Ok(presence(self, &trailer)? != Presence::Gone))
    }
}
