//! Where netCDF-C lets a program do what Esker's locks would refuse.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use esker_netcdf::status::ECANTREMOVE;
use esker_netcdf::{Access, File, Locking};
use esker_store::Disk;

use crate::boundary::{Result, require};
use crate::table;

/// A file has one writer. A program that opens it to write again, as one that forgot to close it does, gets another
/// id for the same writer.
pub struct Writer {
    path: PathBuf,
    inode: (u64, u64),
    ids: AtomicUsize,
    /// The session that has made every change since its `nc_create` or `nc_redef`, or 0.
    sole_author: AtomicUsize,
}

fn inode(path: &Path) -> Option<(u64, u64)> {
    path.metadata().ok().map(|found| (found.dev(), found.ino()))
}

impl Writer {
    /// For a file that was just opened.
    pub fn new(path: &Path) -> Option<Arc<Self>> {
        Some(Arc::new(Self {
            path: std::path::absolute(path).ok()?,
            inode: inode(path)?,
            ids: 1.into(),
            sole_author: 0.into(),
        }))
    }

    /// Adds an id to this process's writer of the file, if it has one.
    pub fn join(path: &Path) -> Option<(File, Arc<Self>)> {
        let wanted = inode(path)?;
        table::sessions().find_map(|session| {
            // A classic file that outgrows its header leaves its inode, which another file may then get.
            let same = |writer: &Arc<Self>| writer.inode == wanted && inode(&writer.path) == Some(wanted);
            let writer = session.writer.clone().filter(same)?;
            let add = |ids: usize| (ids > 0).then_some(ids + 1);
            writer.ids.fetch_update(Ordering::AcqRel, Ordering::Acquire, add).ok()?;
            Some((session.file.clone(), writer))
        })
    }

    pub fn claim(&self, session: usize) {
        self.sole_author.store(session, Ordering::Release);
    }

    pub fn is_claimed_by(&self, session: usize) -> bool {
        self.sole_author.load(Ordering::Acquire) == session
    }

    pub fn note_change(&self, session: usize) {
        if !self.is_claimed_by(session) && !self.is_claimed_by(0) {
            self.claim(0);
        }
    }

    /// Removes the file, unless an id still has it. Whatever the working folder is now, it removes no other.
    pub fn remove_file(&self) -> Result {
        if self.ids.load(Ordering::Acquire) > 0 {
            return Ok(());
        }
        require(
            inode(&self.path) == Some(self.inode) && std::fs::remove_file(&self.path).is_ok(),
            ECANTREMOVE,
        )
    }

    /// Takes an id away, and says whether it was the last.
    pub fn leave(&self) -> bool {
        self.ids.fetch_sub(1, Ordering::AcqRel) == 1
    }
}

/// Frees the name of a file that only readers hold, since netCDF-C creates a classic file over those. They go on
/// with the old one.
pub fn evict_readers(path: &Path) -> esker_error::Result<()> {
    let _only_writer = Disk::open(path, Access::Edit, Locking::Default)?;
    Ok(std::fs::remove_file(path.canonicalize()?)?)
}
