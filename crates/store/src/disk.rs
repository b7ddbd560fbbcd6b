//! A store that is a file.

use std::fs::{File, OpenOptions};
use std::io::{ErrorKind, Seek, SeekFrom};
use std::ops::Range;
use std::os::fd::IntoRawFd;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use esker_error::Result;
use parking_lot::Mutex;
use rustix::fs::{FallocateFlags, fallocate};

use crate::{Locking, Locks, Store, locks, process_id};

/// With the time that a sync takes, a loss of power then costs about five seconds of commits.
const SYNC_INTERVAL: Duration = Duration::from_secs(4);

/// What a handle may do, and what happens to a file that exists.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Access {
    #[default]
    Read,
    /// Read and write a file that exists.
    Edit,
    /// Read and write, creating an empty file if there is none.
    EditOrCreate,
    /// Create a file, emptying one that exists unless it is open elsewhere.
    Create,
    /// Create a file, failing if one exists.
    CreateNew,
}

/// An open, locked file.
pub struct Disk {
    file: File,
    path: PathBuf,
    locked: bool,
    /// The process that holds the writer's lock.
    writer: Option<u32>,
    /// When the file was opened, or last synced.
    synced_at: Mutex<Instant>,
}

impl Drop for Disk {
    /// A child that was forked meanwhile shares the locks, and would keep the next writer out while it lives.
    fn drop(&mut self) {
        if self.writer == Some(process_id()) {
            locks::release(&self.file);
        }
    }
}

impl Disk {
    /// Opens and locks `path`. Nothing in the file changes before the locks are held.
    pub fn open(path: impl AsRef<Path>, access: Access, locking: Locking) -> Result<Self> {
        let path = path.as_ref();
        let writing = access != Access::Read;
        let open = || -> Result<Self> {
            let mut tries = 0;
            let (file, locked) = loop {
                let file = OpenOptions::new()
                    .read(true)
                    .write(writing)
                    .create(matches!(access, Access::Create | Access::EditOrCreate))
                    .create_new(access == Access::CreateNew)
                    .open(path)?;
                let locked =
                    locks::acquire(&file, locking.resolve(writing), writing, access == Access::Create)?;
                // The last holder of the lock may have renamed another file over this one, where commits would be lost.
                tries += 1;
                if !writing || tries == 3 || file.metadata()?.ino() == path.metadata()?.ino() {
                    break (file, locked);
                }
            };
            let (writer, synced_at) = ((locked && writing).then(process_id), Instant::now().into());
            let disk = Self { file, path: path.to_owned(), locked, writer, synced_at };
            // ext4 writes a file out at close if it was ever truncated to nothing, so leave an empty one alone.
            if access == Access::Create && disk.size()? > 0 {
                disk.set_size(0)?;
            }
            if access == Access::Create && locked {
                locks::share(&disk.file)?;
            }
            Ok(disk)
        };
        open().map_err(|error| error.in_file(path.display()))
    }

    /// Opens a file of raw bytes, which no library locks. One that is to be written need not exist.
    pub fn unlocked(path: &Path, writing: bool) -> Result<Self> {
        let file = OpenOptions::new().read(true).write(writing).create(writing).open(path)?;
        Ok(Self {
            file,
            path: path.to_owned(),
            locked: false,
            writer: None,
            synced_at: Instant::now().into(),
        })
    }

    /// Names the file by the path that it is about to be renamed to.
    #[must_use]
    pub fn known_as(mut self, path: &Path) -> Self {
        self.path = path.to_owned();
        self
    }

    pub fn file(&self) -> &File {
        &self.file
    }
}

impl Store for Disk {
    fn name(&self) -> String {
        self.path.display().to_string()
    }

    fn path(&self) -> Option<&Path> {
        Some(&self.path)
    }

    fn size(&self) -> Result<u64> {
        // Cheaper than `fstat`, and nothing here uses the file position.
        Ok((&self.file).seek(SeekFrom::End(0))?)
    }

    fn version(&self) -> Result<String> {
        let found = self.file.metadata()?;
        Ok(format!("{} {} {}", found.len(), found.mtime(), found.mtime_nsec()))
    }

    fn read_up_to(&self, offset: u64, buffer: &mut [u8]) -> Result<usize> {
        let mut done = 0;
        while done < buffer.len() && offset < 1 << 62 {
            match self.file.read_at(&mut buffer[done..], offset + done as u64) {
                Ok(0) => break,
                Ok(count) => done += count,
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) => return Err(error.into()),
            }
        }
        Ok(done)
    }

    fn write_at(&self, offset: u64, bytes: &[u8]) -> Result<()> {
        Ok(self.file.write_all_at(bytes, offset)?)
    }

    fn reserve(&self, range: Range<u64>) {
        // If there is no room, the write says so.
        let _ = fallocate(&self.file, FallocateFlags::KEEP_SIZE, range.start, range.end - range.start);
    }

    fn set_size(&self, size: u64) -> Result<()> {
        Ok(self.file.set_len(size)?)
    }

    fn sync(&self) -> Result<()> {
        // On macOS the standard library asks for `F_FULLFSYNC`.
        self.file.sync_data()?;
        *self.synced_at.lock() = Instant::now();
        Ok(())
    }

    fn outlives_power(&self) -> bool {
        true
    }

    fn is_sync_due(&self) -> bool {
        self.synced_at.lock().elapsed() >= SYNC_INTERVAL
    }

    fn check_close(&self) -> Result<()> {
        // Closing any descriptor of an open file flushes it, and the locks stay with the others.
        // SAFETY: the descriptor is our own copy, and is not used again.
        if unsafe { libc::close(self.file.try_clone()?.into_raw_fd()) } != 0 {
            return Err(std::io::Error::last_os_error().into());
        }
        Ok(())
    }

    fn sync_name(&self) -> Result<()> {
        Ok(File::open(std::path::absolute(&self.path)?.parent().unwrap_or(Path::new("/")))?.sync_all()?)
    }

    fn locks(&self) -> Option<&dyn Locks> {
        Some(self)
    }
}

/// Without locks no handle can see another: a reader then learns from the log when its snapshot has gone.
impl Locks for Disk {
    fn register(&self, commit: u64) -> Result<()> {
        if self.locked { locks::set_reader(&self.file, commit, true) } else { Ok(()) }
    }

    fn unregister(&self, commit: u64) -> Result<()> {
        if self.locked { locks::set_reader(&self.file, commit, false) } else { Ok(()) }
    }

    fn any_reader(&self, commits: Range<u64>) -> Result<Option<u64>> {
        if self.locked { locks::any_reader(&self.file, commits) } else { Ok(None) }
    }

    fn is_read(&self, commit: u64) -> Result<bool> {
        if self.locked { locks::is_read(&self.file, commit) } else { Ok(false) }
    }

    fn has_writer(&self) -> Result<bool> {
        if self.locked { locks::has_writer(&self.file) } else { Ok(false) }
    }

    fn is_enforced(&self) -> bool {
        self.locked
    }
}
