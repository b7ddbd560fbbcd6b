//! Writing into a file that another process owns, perhaps from another machine.

use std::fs::File;
use std::path::{Path, PathBuf};

use esker_error::Result;

use crate::Origin;
use crate::mount::Mount;
use crate::platform::{self, Kind, merges_pages, page_size};

/// Machines may write to one file together only if no page of this size is written by two.
pub const SHARED_PAGE: u64 = 4096;

/// A file as one machine sees it. From that, another can tell whether it sees the same.
#[derive(Clone, Copy)]
pub struct Sighting {
    /// 0 if the system does not say.
    boot: u64,
    device: u64,
    inode: u64,
    /// Whether what other machines write to whole pages gets through to this one.
    hears_others: bool,
}

impl Sighting {
    pub fn of(file: &File) -> Result<Self> {
        let (found, is_local) = (platform::stat(file)?, Mount::of(file)?.kind == Kind::Local);
        Ok(Self {
            boot: Origin::of(file).map_or(0, |origin| origin.boot),
            device: found.device,
            inode: found.inode,
            hears_others: page_size() == SHARED_PAGE && (is_local || merges_pages(file)),
        })
    }

    pub fn to_words(self) -> [u64; 4] {
        [self.boot, self.device, self.inode, self.hears_others.into()]
    }

    pub fn from_words([boot, device, inode, hears_others]: [u64; 4]) -> Self {
        Self { boot, device, inode, hears_others: hears_others == 1 }
    }

    /// Whether a write here, to a mount of this `kind`, lands in the very file that `owner` saw.
    fn reaches(self, owner: Self, kind: Kind) -> bool {
        let shares_cache = self.boot != 0 && (self.boot, self.device) == (owner.boot, owner.device);
        // Another machine's own disk holds a copy at best.
        let shares_server = kind != Kind::Local && self.hears_others && owner.hears_others;
        self.inode == owner.inode && kind != Kind::Mandatory && (shares_cache || shares_server)
    }
}

/// Another process's file, open for writing. It takes no lock, and never makes a file.
pub struct Guest(File, PathBuf);

impl Guest {
    /// `None` unless `path` is sure to lead to the file that its `owner` saw, under a name that no other ever had.
    pub fn open(path: &Path, owner: Sighting) -> Option<Self> {
        let file = platform::open_directly(path).ok()?;
        Sighting::of(&file).ok()?.reaches(owner, Mount::of(&file).ok()?.kind).then(|| Self(file, path.into()))
    }

    /// Returns once the bytes are on the disk.
    pub fn write(self, offset: u64, bytes: &[u8]) -> Result<()> {
        platform::write_all_at(&self.0, bytes, offset)?;
        Ok(platform::sync_data(&self.0, &self.1)?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_same_cache_or_a_server_that_merges_pages_reaches_the_owners_file() {
        let owner = Sighting { boot: 1, device: 2, inode: 3, hears_others: true };
        let (far, deaf) = (Sighting { boot: 9, ..owner }, Sighting { hears_others: false, ..owner });
        assert!(owner.reaches(owner, Kind::Local) && deaf.reaches(deaf, Kind::Network));
        assert!(far.reaches(owner, Kind::Network));
        assert!(!far.reaches(owner, Kind::Local) && !far.reaches(deaf, Kind::Network));
        assert!(!Sighting { hears_others: false, ..far }.reaches(owner, Kind::Network));
        assert!(!Sighting { inode: 4, ..owner }.reaches(owner, Kind::Network));
        assert!(!Sighting { device: 4, ..owner }.reaches(owner, Kind::Local));
        assert!(!owner.reaches(owner, Kind::Mandatory));
        let unknown = Sighting { boot: 0, ..owner };
        assert!(!unknown.reaches(unknown, Kind::Local));
    }
}
