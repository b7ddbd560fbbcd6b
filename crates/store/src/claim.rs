//! A writer's mark, for putting in a file, so that others can tell whether it is still there without relying on locks.

use std::fs::{self, File};
use std::io::ErrorKind;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, SystemTime};

use esker_error::Result;
use rustix::io::Errno;
use rustix::process::{Pid, test_kill_process};
use xxhash_rust::xxh3::xxh3_64;

use crate::locks::{CLAIMS, Hold, Sight, refusal};
use crate::mount::Kind;
use crate::sync::Mutex;
use crate::{Lease, process_id};

const HAS_LOCK: u32 = 1 << 31;
/// Stands for every descriptor from this one up.
const HIGH_DESCRIPTOR: u32 = 0xFFFF;
/// Allows for a network file system's caches, and for clocks that differ a little.
const RECENT: Duration = Duration::from_secs(60);

/// Whether the writer that made a [`Claim`] still has the file open.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Presence {
    Alive,
    Gone,
    /// It is on another machine or in another container, and no lock of its own can be seen.
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Process {
    machine: u32,
    boot: u32,
    /// Of process ids.
    namespace: u32,
    id: u32,
    start: u32,
}

/// Names one opening of one file, by one process.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Claim {
    process: Process,
    has_lock: bool,
    /// A serial number in the high half, and the descriptor in the low.
    opening: u32,
    inode: u32,
}

/// The claims that are held, with their files' devices. A forked child inherits its parent's, which name the parent.
static HELD: Mutex<Vec<(Claim, u64)>> = Mutex::new(Vec::new());

fn hash(bytes: &[u8]) -> u32 {
    xxh3_64(bytes) as u32
}

fn inode_of(found: &fs::Metadata) -> u32 {
    (found.ino() ^ (found.ino() >> 32)) as u32
}

/// A process's start time, and whether it has ended but for its entry.
fn status(id: u32) -> Option<(u32, bool)> {
    let line = fs::read(format!("/proc/{id}/stat")).ok()?;
    let fields: Vec<_> = str::from_utf8(line.rsplit(|&byte| byte == b')').next()?).ok()?.split(' ').collect();
    let start = fields.get(20)?.parse::<u64>().ok()?;
    Some((start as u32, matches!(fields[1], "Z" | "X") && matches!(fields[18], "0" | "1")))
}

impl Process {
    fn this() -> Self {
        static KNOWN: Mutex<Option<Process>> = Mutex::new(None);
        let (id, mut known) = (process_id(), KNOWN.lock());
        if let Some(this) = known.filter(|known| known.id == id) {
            return this;
        }
        // What cannot be learnt is made up, so that it matches no other process's.
        let or_unique = |found: Option<u32>| found.unwrap_or_else(|| fastrand::u32(..) ^ id);
        // The nodes of a cluster may share one image, and so one machine id.
        let machine = fs::read("/proc/sys/kernel/hostname")
            .map(|name| hash(&[name, fs::read("/etc/machine-id").unwrap_or_default()].concat()));
        let is_own_proc = fs::read_link("/proc/self").is_ok_and(|link| link.as_os_str() == &*id.to_string());
        let namespace = fs::metadata("/proc/self/ns/pid").ok().filter(|_| is_own_proc);
        *known.insert(Self {
            machine: or_unique(machine.ok()),
            boot: or_unique(fs::read("/proc/sys/kernel/random/boot_id").ok().map(|boot| hash(&boot))),
            namespace: or_unique(namespace.as_ref().map(inode_of)),
            id,
            start: or_unique(status(id).map(|status| status.0)),
        })
    }
}

impl Claim {
    pub const LEN: usize = 32;

    pub fn to_bytes(&self) -> [u8; Self::LEN] {
        let Process { machine, boot, namespace, id, start } = self.process;
        let id = if self.has_lock { id | HAS_LOCK } else { id };
        let words = [machine, boot, namespace, id, start, self.opening, self.inode].map(u32::to_le_bytes);
        let mut bytes = [0; Self::LEN];
        bytes[..28].copy_from_slice(words.as_flattened());
        bytes[28..].copy_from_slice(&hash(words.as_flattened()).to_le_bytes());
        bytes
    }

    /// `None` for zeros, and for anything else that is not a whole claim.
    pub fn from_bytes(bytes: &[u8; Self::LEN]) -> Option<Self> {
        let [machine, boot, namespace, id, start, opening, inode, check] =
            std::array::from_fn(|index| u32::from_le_bytes(bytes.as_chunks().0[index]));
        let process = Process { machine, boot, namespace, id: id & !HAS_LOCK, start };
        (process.id != 0 && check == hash(&bytes[..28])).then_some(Self {
            process,
            has_lock: id & HAS_LOCK != 0,
            opening,
            inode,
        })
    }

    /// For tests: the same file's claim by a machine whose locks cannot be seen from here.
    #[must_use]
    pub fn of_another_machine(self) -> Self {
        let process = Process { machine: !self.process.machine, boot: !self.process.boot, ..self.process };
        Self { process, ..self }
    }

    /// The byte that the claim's holder locks.
    fn byte(&self) -> u64 {
        CLAIMS + (xxh3_64(&Self { has_lock: true, ..*self }.to_bytes()) >> 4)
    }

    pub(crate) fn take(file: &File, hold: &Hold) -> Option<Self> {
        static SERIAL: AtomicU32 = AtomicU32::new(0);
        let found = file.metadata().ok()?;
        let opening =
            SERIAL.fetch_add(1, Ordering::Relaxed) << 16 | (file.as_raw_fd() as u32).min(HIGH_DESCRIPTOR);
        let mut claim = Self { process: Process::this(), has_lock: false, opening, inode: inode_of(&found) };
        claim.has_lock = hold.mark(file, claim.byte());
        HELD.lock().push((claim, found.dev()));
        Some(claim)
    }

    pub(crate) fn give_up(self) {
        HELD.lock().retain(|held| held.0 != self);
    }

    pub(crate) fn judge(&self, file: &File, hold: &Hold) -> Result<Presence> {
        let (this, other, found) = (Process::this(), self.process, file.metadata()?);
        let known = |is_alive| if is_alive { Presence::Alive } else { Presence::Gone };
        if other == this {
            return Ok(known(self.inode == inode_of(&found) && HELD.lock().contains(&(*self, found.dev()))));
        }
        // Another machine can have this one's name.
        let may_be_twin = || is_recently_written(file).map(|is| is && hold.kind(file) != Kind::Local);
        let sight = hold.look(file, libc::F_GETLK, self.byte()..self.byte() + 1)?;
        Ok(match sight {
            Sight::Mark(_) => Presence::Alive,
            _ if self.inode != inode_of(&found) => Presence::Gone,
            _ if other.boot != this.boot && other.machine == this.machine && !may_be_twin()? => {
                Presence::Gone
            }
            _ if other.boot != this.boot => Presence::Unknown,
            Sight::Free if self.has_lock && hold.mark(file, CLAIMS) => Presence::Gone,
            _ if other.namespace != this.namespace => Presence::Unknown,
            _ => self.is_open_in_process(&found).map_or(Presence::Unknown, known),
        })
    }

    /// As [`Self::judge`], for the next writer. A dead one that had no lock may have left a lease.
    pub(crate) fn succeed(&self, file: &File, path: &Path, hold: &Hold) -> Result<Presence> {
        let presence = self.judge(file, hold)?;
        if presence == Presence::Gone && !self.has_lock {
            Lease::clear_beside(file, path);
        }
        Ok(presence)
    }

    fn is_open_in_process(&self, file: &fs::Metadata) -> Option<bool> {
        let Process { id, start, .. } = self.process;
        let Some(status) = status(id) else {
            // Other users' processes may be hidden.
            return (test_kill_process(Pid::from_raw(id as i32)?) == Err(Errno::SRCH)).then_some(false);
        };
        let descriptor = self.opening & HIGH_DESCRIPTOR;
        if status != (start, false) || descriptor == HIGH_DESCRIPTOR {
            return Some(status == (start, false));
        }
        let link = format!("/proc/{id}/fd/{descriptor}");
        // The link's own mode says how the file was opened.
        match fs::metadata(&link).and_then(|found| Ok((found, fs::symlink_metadata(&link)?.mode()))) {
            Ok((found, mode)) => Some(found.ino() == file.ino() && (found.is_dir() || mode & 0o200 != 0)),
            Err(error) => Some(error.kind() != ErrorKind::NotFound),
        }
    }
}

pub(crate) fn is_recently_written(file: &File) -> Result<bool> {
    let age = SystemTime::now().duration_since(file.metadata()?.modified()?);
    Ok(age.unwrap_or_else(|ahead| ahead.duration()) < RECENT)
}

/// Keeps a file of `size` bytes from being emptied under a writer that no lock shows. Whatever the format, the claim
/// lies in the file's last sector, a whole number of words from the end.
pub(crate) fn refuse_claimed(file: &File, path: &Path, hold: &Hold, size: u64) -> Result<()> {
    let mut tail = [0; 512];
    let tail = &mut tail[..size.min(512) as usize];
    file.read_at(tail, size - tail.len() as u64)?;
    for claim in
        tail.windows(Claim::LEN).rev().step_by(8).filter_map(|it| Claim::from_bytes(it.first_chunk()?))
    {
        let presence = claim.succeed(file, path, hold)?;
        if presence == Presence::Alive {
            return Err(refusal("another writer has the file open"));
        }
        if presence == Presence::Unknown && is_recently_written(file)? {
            return Err(refusal(
                "a writer on another machine has it open; if that has died, try again in a minute",
            ));
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Access, Disk, Locking, Store};

    fn scratch(name: &str) -> std::path::PathBuf {
        let folder = std::env::temp_dir().join(format!("esker-{name}-{}", std::process::id()));
        fs::create_dir_all(&folder).unwrap();
        folder
    }

    #[test]
    fn a_claim_lives_as_long_as_its_opening() {
        let folder = scratch("claim");
        let (path, copy) = (folder.join("a"), folder.join("b"));
        for locking in [Locking::Default, Locking::Off] {
            for (path, access) in [(&path, Access::Create), (&folder, Access::Read)] {
                let writer = Disk::open(path, access, locking).unwrap();
                let reader = Disk::open(path, Access::Read, locking).unwrap();
                let claim = writer.claim().unwrap();
                assert_eq!(
                    (writer.claim(), Claim::from_bytes(&claim.to_bytes())),
                    (Some(claim), Some(claim))
                );
                assert_eq!(claim.has_lock, locking == Locking::Default);
                assert_eq!(reader.judge(&claim).unwrap(), Presence::Alive);
                assert_eq!(reader.judge(&claim.of_another_machine()).unwrap(), Presence::Unknown);
                let other = Disk::open(&copy, Access::Create, locking).unwrap();
                assert_eq!(other.judge(&claim).unwrap(), Presence::Gone);
                assert_eq!(other.judge(&claim.of_another_machine()).unwrap(), Presence::Gone);
                assert!(reader.is_recently_written().unwrap());
                drop((writer, other));
                assert_eq!(reader.judge(&claim).unwrap(), Presence::Gone);
            }
        }
        fs::remove_dir_all(folder).unwrap();
    }

    #[test]
    fn another_process_is_judged_by_its_lock_or_by_its_life() {
        let folder = scratch("process");
        let path = folder.join("a");
        let disk = Disk::open(&path, Access::Create, Locking::Default).unwrap();
        let own = disk.claim().unwrap();
        let output = File::options().write(true).open(&path).unwrap();
        let mut child = std::process::Command::new("sleep").arg("60").stdout(output).spawn().unwrap();
        let process = Process { id: child.id(), start: status(child.id()).unwrap().0, ..own.process };
        let claim = Claim { process, has_lock: false, opening: 1, ..own };
        let judge = |claim: Claim| disk.judge(&claim).unwrap();
        assert_eq!(judge(claim), Presence::Alive);
        assert_eq!(judge(Claim { opening: 900, ..claim }), Presence::Gone);
        assert_eq!(judge(Claim { has_lock: true, ..claim }), Presence::Gone);
        assert_eq!(judge(Claim { process: Process { start: 1, ..process }, ..claim }), Presence::Gone);
        assert_eq!(judge(Claim { process: Process { boot: 1, ..process }, ..claim }), Presence::Gone);
        assert_eq!(judge(Claim { process: Process { namespace: 1, ..process }, ..claim }), Presence::Unknown);
        let far = claim.of_another_machine();
        let hold = Hold::acquire(disk.file(), Locking::Default, false, None).unwrap();
        assert!(hold.mark(disk.file(), far.byte()));
        assert_eq!(judge(far), Presence::Alive);
        child.kill().unwrap();
        while !status(child.id()).unwrap().1 {
            std::thread::yield_now();
        }
        assert_eq!(judge(claim), Presence::Gone);
        child.wait().unwrap();
        assert_eq!(judge(claim), Presence::Gone);
        fs::remove_dir_all(folder).unwrap();
    }

    #[test]
    fn only_a_whole_claim_is_read() {
        assert_eq!(Claim::from_bytes(&[0; 32]), None);
        let claim = Claim { process: Process::this(), has_lock: true, opening: 3, inode: 4 };
        for bit in 0..256 {
            let mut bytes = claim.to_bytes();
            bytes[bit / 8] ^= 1 << (bit % 8);
            assert_eq!(Claim::from_bytes(&bytes), None);
        }
    }
}
