//! A store that is a file.

use std::cell::OnceCell;
use std::fs::{File, OpenOptions};
use std::io::{ErrorKind, Seek, SeekFrom};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant, SystemTime};

use esker_error::{Error, Result, ensure};
use parking_lot::Mutex;

use crate::claim::{self, refuse_claimed};
use crate::locks::{Hold, Sight};
use crate::mount::Mount;
use crate::platform::marks::{READERS, WRITER};
use crate::platform::{self, Kind, Whose, check_close, stat, stat_at};
use crate::process::read_environment;
use crate::writeback::{LEAST_WRITE, Writeback};
use crate::{Claim, Lease, Locking, Locks, Origin, Presence, Store, company, process_id, sync};

/// With the time that a sync takes, a loss of power then costs about five seconds of commits.
pub const SYNC_INTERVAL: Duration = Duration::from_secs(4);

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

type LeaseFor = fn(&File, &Path, &Hold) -> Result<Option<Box<Lease>>>;

fn lease_for(file: &File, path: &Path, hold: &Hold) -> Result<Option<Box<Lease>>> {
    if hold.is_seen_everywhere(file) { Ok(None) } else { Lease::beside(file, path) }
}

/// An open, locked file.
pub struct Disk {
    file: File,
    path: PathBuf,
    hold: Hold,
    /// A writer has one where its lock may not be seen.
    lease: Option<Box<Lease>>,
    writing: bool,
    /// The process that opened the file.
    opener: u32,
    /// Also held while the kernel's write lease is.
    claim: sync::Mutex<Option<Claim>>,
    /// When the file was opened, or last synced.
    synced_at: Mutex<Instant>,
    /// When this handle last set the file's time, where the system does not keep that true.
    stamped_at: Mutex<Option<Instant>>,
    writeback: Mutex<Writeback>,
    has_written: AtomicBool,
    has_let_go: AtomicBool,
}

impl Drop for Disk {
    /// A child that was forked meanwhile shares the locks, and would keep the next writer out while it lives.
    fn drop(&mut self) {
        if self.writing || self.claim.get_mut().is_some() {
            self.let_go();
        }
    }
}

impl Disk {
    fn new(file: File, path: &Path, hold: Hold, writing: bool) -> Self {
        let (path, claim, synced_at) = (path.to_owned(), sync::Mutex::new(None), Instant::now().into());
        Self {
            file,
            path,
            hold,
            lease: None,
            writing,
            opener: process_id(),
            claim,
            synced_at,
            stamped_at: None.into(),
            writeback: Writeback::new().into(),
            has_written: false.into(),
            has_let_go: false.into(),
        }
    }

    /// Opens and locks `path`. Nothing in the file changes before the locks are held, and the lease if it needs one.
    pub fn open(path: impl AsRef<Path>, access: Access, locking: Locking) -> Result<Self> {
        Self::open_with(path.as_ref(), access, locking, lease_for)
    }

    /// As [`Self::open`], for a file that needs no lease of its own because its dataset has one.
    pub fn under_lease(path: &Path, access: Access, locking: Locking) -> Result<Self> {
        Self::open_with(path, access, locking, |_, _, _| Ok(None))
    }

    fn open_with(path: &Path, access: Access, locking: Locking, lease_for: LeaseFor) -> Result<Self> {
        let writing = access != Access::Read;
        let open = || -> Result<Self> {
            read_environment()?;
            let mut tries = 0;
            loop {
                let mut options = OpenOptions::new();
                options
                    .read(true)
                    .write(writing)
                    .create(matches!(access, Access::Create | Access::EditOrCreate))
                    .create_new(access == Access::CreateNew);
                let file = platform::open_store(&mut options, path, writing)?;
                // The last holder of the lock may have renamed another file over this one, where commits would be lost.
                tries += 1;
                let is_current = || Ok::<_, Error>(tries == 3 || stat(&file)?.inode == stat_at(path)?.inode);
                let lease = OnceCell::new();
                let take_lease = |hold: &Hold| lease_for(&file, path, hold).map(|it| _ = lease.set(it));
                let empty = |hold: &Hold| {
                    take_lease(hold)?;
                    // ext4 writes a file out at close if it was ever truncated to nothing, so leave an empty one alone.
                    let size = (&file).seek(SeekFrom::End(0))?;
                    if size > 0 && is_current()? {
                        refuse_claimed(&file, path, hold, size)?;
                        file.set_len(0)?;
                    }
                    Ok(())
                };
                let empty = (access == Access::Create).then_some(&empty as _);
                let hold = Hold::acquire(&file, locking.resolve(), writing, empty)?;
                if writing && lease.get().is_none() {
                    take_lease(&hold).inspect_err(|_| hold.release(&file))?;
                }
                if !writing || is_current()? {
                    let mut disk = Self::new(file, path, hold, writing);
                    disk.lease = lease.into_inner().flatten();
                    return Ok(disk);
                }
            }
        };
        open().map_err(|error| error.in_file(path.display()))
    }

    /// Opens a file that another is to be renamed over, and keeps writers away from it. It can only be read.
    pub fn guard(path: &Path) -> Result<Self> {
        platform::check_writable(path)?;
        let mut disk = Self::open(path, Access::Read, Locking::BestEffort)?;
        if disk.hold.has_bytes() {
            disk.hold.mark_writer(&disk.file, platform::LOCKS_ARE_MANDATORY)?;
        }
        // So that its locks go with it, whatever has been forked.
        disk.writing = true;
        disk.lease = lease_for(&disk.file, path, &disk.hold)?;
        refuse_claimed(&disk.file, path, &disk.hold, disk.size()?).map(|()| disk)
    }

    /// Fails where [`Access::Create`] would because the file is open elsewhere, but leaves it as it is.
    pub fn check_unread(path: &Path) -> Result<()> {
        let locking =
            if Locking::Default.resolve() == Locking::Off { Locking::Off } else { Locking::BestEffort };
        // Only an exclusive byte lock needs a descriptor that can write.
        for writing in [false, true] {
            let file = OpenOptions::new().read(true).write(writing).open(path)?;
            let hold = Hold::acquire(&file, locking, false, Some(&|_| Ok(())))?;
            let is_known = hold.has_flock() || locking == Locking::Off;
            hold.release(&file);
            if is_known {
                break;
            }
        }
        Ok(())
    }

    /// Opens a file of raw bytes, which no library locks, or a folder. A file that is to be written need not exist.
    pub fn unlocked(path: &Path, writing: bool) -> Result<Self> {
        let file = match writing {
            true => OpenOptions::new().read(true).write(true).create(true).truncate(false).open(path)?,
            false => platform::open_any(path)?,
        };
        Ok(Self::new(file, path, Hold::default(), writing))
    }

    pub fn file(&self) -> &File {
        &self.file
    }

    fn file_to_write(&self) -> Result<&File> {
        ensure!(!self.has_let_go.load(Ordering::Acquire), Closed, "the file has been given up");
        self.lease.iter().try_for_each(|lease| lease.renew())?;
        self.has_written.store(true, Ordering::Release);
        if platform::STAMPS_LATE {
            self.stamp();
        }
        Ok(&self.file)
    }

    /// Readers and other writers learn of a write from the file's time, so that changes first, as on Unix.
    fn stamp(&self) {
        let mut stamped_at = self.stamped_at.lock();
        if stamped_at.is_none_or(|time| time.elapsed() >= Duration::from_millis(1)) {
            *stamped_at = Some(Instant::now());
            // A device has no time, and the write reports any other trouble.
            let _ = self.file.set_modified(SystemTime::now());
        }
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
        let found = stat(&self.file)?;
        Ok(format!("{} {} {}", found.metadata.len(), found.modified.0, found.modified.1))
    }

    fn read_up_to(&self, offset: u64, buffer: &mut [u8]) -> Result<usize> {
        let mut done = 0;
        while done < buffer.len() && offset < 1 << 62 {
            match platform::read_at(&self.file, &mut buffer[done..], offset + done as u64) {
                Ok(0) => break,
                Ok(count) => done += count,
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) => return Err(error.into()),
            }
        }
        Ok(done)
    }

    fn write_at(&self, offset: u64, bytes: &[u8]) -> Result<()> {
        if bytes.len() >= LEAST_WRITE {
            self.writeback.lock().note(offset..offset.saturating_add(bytes.len() as u64));
        }
        // Where locks are mandatory, one may be in the way: our own, or for a moment that of a handle that is opening.
        for pause in 0..8 {
            match platform::write_all_at(self.file_to_write()?, bytes, offset) {
                Err(error) if platform::is_locked_out(&error) => self.hold.make_way_for_writes(&self.file),
                done => return Ok(done?),
            }
            std::thread::sleep(Duration::from_millis(1 << pause));
        }
        Ok(platform::write_all_at(&self.file, bytes, offset)?)
    }

    fn reserve(&self, range: Range<u64>) {
        platform::reserve(&self.file, range);
    }

    fn set_size(&self, size: u64) -> Result<()> {
        Ok(self.file_to_write()?.set_len(size)?)
    }

    fn sync(&self) -> Result<()> {
        platform::sync_data(&self.file, &self.path)?;
        *self.synced_at.lock() = Instant::now();
        self.writeback.lock().note_sync();
        Ok(())
    }

    fn uncache(&self, range: Range<u64>) -> Result<()> {
        if Mount::of(&self.file)?.kind != Kind::Local {
            check_close(&self.file)?;
            platform::drop_cache(&self.file, range)?;
        }
        Ok(())
    }

    fn expect_sync(&self) {
        self.writeback.lock().send(&self.file);
    }

    fn outlives_power(&self) -> bool {
        true
    }

    fn is_sync_due(&self) -> bool {
        self.synced_at.lock().elapsed() >= SYNC_INTERVAL
    }

    fn check_close(&self) -> Result<()> {
        Ok(check_close(&self.file)?)
    }

    fn sync_name(&self) -> Result<()> {
        let path = std::path::absolute(&self.path)?;
        let folder = path.parent().unwrap_or(&path);
        Ok(platform::sync_all(&platform::open_any(folder)?, folder)?)
    }

    fn claim(&self) -> Option<Claim> {
        let mut claim = self.claim.lock();
        if claim.is_none() && (self.writing || self.file.metadata().ok()?.is_dir()) {
            *claim = Claim::take(&self.file, &self.hold);
        }
        *claim
    }

    fn judge(&self, claim: &Claim) -> Result<Presence> {
        match self.writing && self.lease.is_none() {
            true => claim.succeed(&self.file, &self.path, &self.hold),
            false => claim.judge(&self.file, &self.hold),
        }
    }

    fn origin(&self) -> Option<Origin> {
        Origin::of(&self.file)
    }

    fn is_recently_written(&self) -> Result<bool> {
        claim::is_recently_written(&self.file)
    }

    fn has_written(&self) -> bool {
        self.has_written.load(Ordering::Acquire)
    }

    fn let_go(&self) {
        if !self.has_let_go.swap(true, Ordering::AcqRel) && self.opener == process_id() {
            self.claim.lock().iter().for_each(|claim| claim.give_up());
            if let Some(lease) = &self.lease {
                // The next writer may be on another machine, and must find every write. Closing reports any error.
                let _ = check_close(&self.file);
                lease.give_up();
            }
            self.hold.release(&self.file);
        }
    }

    fn locks(&self) -> Option<&dyn Locks> {
        Some(self)
    }
}

impl Locks for Disk {
    fn register(&self, commit: u64) -> Result<()> {
        self.hold.set_reader(&self.file, commit, true)
    }

    fn unregister(&self, commit: u64) -> Result<()> {
        self.hold.set_reader(&self.file, commit, false)
    }

    fn any_reader(&self, commits: Range<u64>) -> Result<Option<u64>> {
        Ok(match self.hold.reader(&self.file, commits.clone())? {
            Sight::Free => None,
            Sight::Mark(byte) => Some(byte - READERS),
            Sight::Covered => self.writing.then_some(commits.start),
        })
    }

    fn has_writer(&self) -> Result<bool> {
        Ok(self.hold.look(&self.file, Whose::Others, WRITER..READERS)? == Sight::Mark(WRITER)
            || (!self.writing && Lease::is_held_beside(&self.file, &self.path)))
    }

    fn is_enforced(&self) -> bool {
        self.hold.has_bytes()
    }

    fn is_alone(&self) -> Option<bool> {
        let _turn = self.claim.lock();
        (self.writing && self.opener == process_id() && self.hold.kind(&self.file) == Kind::Local)
            .then(|| platform::is_only_description(&self.file))?
    }

    fn has_stock_reader(&self) -> Result<bool> {
        company::has_stock_reader(&self.file, &self.hold, self.is_alone())
    }
}
