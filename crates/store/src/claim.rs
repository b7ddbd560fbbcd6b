//! A writer's mark, for putting in a file, so that others can tell whether it is still there without relying on locks.

use std::fs::File;
use std::path::Path;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, SystemTime};

use esker_error::Result;
use xxhash_rust::xxh3::xxh3_64;

use crate::locks::{Hold, Sight, refusal};
use crate::platform::marks::CLAIMS;
use crate::platform::{self, Kind, Stat, Whose, process_status, stat};
use crate::sync::Mutex;
use crate::{Lease, process_id};

const HAS_LOCK: u32 = 1 << 31;
/// Stands for every descriptor from this one up, and for none.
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

fn folded(inode: u64) -> u32 {
    (inode ^ (inode >> 32)) as u32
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
        *known.insert(Self {
            machine: or_unique(platform::machine_name().map(|name| hash(&name))),
            boot: or_unique(platform::boot_id().map(|boot| hash(&boot))),
            namespace: or_unique(platform::process_namespace(id).map(folded)),
            id,
            start: or_unique(process_status(id).map(|status| status.0)),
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
        let found = stat(file).ok()?;
        let descriptor =
            platform::descriptor(file).map_or(HIGH_DESCRIPTOR, |it| HIGH_DESCRIPTOR.min(it as u32));
        let opening = SERIAL.fetch_add(1, Ordering::Relaxed) << 16 | descriptor;
        let mut claim =
            Self { process: Process::this(), has_lock: false, opening, inode: folded(found.inode) };
        claim.has_lock = hold.mark(file, claim.byte());
        HELD.lock().push((claim, found.device));
        Some(claim)
    }

    pub(crate) fn give_up(self) {
        HELD.lock().retain(|held| held.0 != self);
    }

    pub(crate) fn judge(&self, file: &File, hold: &Hold) -> Result<Presence> {
        let (this, other, found) = (Process::this(), self.process, stat(file)?);
        let known = |is_alive| if is_alive { Presence::Alive } else { Presence::Gone };
        if other == this {
            return Ok(known(
                self.inode == folded(found.inode) && HELD.lock().contains(&(*self, found.device)),
            ));
        }
        // Another machine can have this one's name.
        let may_be_twin = || is_recently_written(file).map(|is| is && hold.kind(file) != Kind::Local);
        let sight = hold.look(file, Whose::Anyones, self.byte()..self.byte() + 1)?;
        Ok(match sight {
            Sight::Mark(_) => Presence::Alive,
            _ if self.inode != folded(found.inode) => Presence::Gone,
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

    fn is_open_in_process(&self, file: &Stat) -> Option<bool> {
        let Process { id, start, .. } = self.process;
        let Some(status) = process_status(id) else {
            // Other users' processes may be hidden.
            return platform::is_no_process(id).then_some(false);
        };
        let descriptor = self.opening & HIGH_DESCRIPTOR;
        if status != (start, false) || descriptor == HIGH_DESCRIPTOR {
            return Some(status == (start, false));
        }
        Some(platform::may_write_through(id, descriptor, file))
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
    platform::read_at(file, tail, size - tail.len() as u64)?;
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
    use std::fs;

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
            // Windows locks no folder.
            let as_folder = cfg!(unix).then_some((&folder, Access::Read));
            for (path, access) in [(&path, Access::Create)].into_iter().chain(as_folder) {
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
        let mut child = std::process::Command::new(if cfg!(unix) { "cat" } else { "cmd" })
            .stdin(std::process::Stdio::piped())
            .stdout(output)
            .spawn()
            .unwrap();
        let process = Process { id: child.id(), start: process_status(child.id()).unwrap().0, ..own.process };
        let claim = Claim { process, has_lock: false, opening: 1, ..own };
        let judge = |claim: Claim| disk.judge(&claim).unwrap();
        assert_eq!(judge(claim), Presence::Alive);
        // Windows does not say which files a process has open.
        let unopened = if cfg!(unix) { Presence::Gone } else { Presence::Alive };
        assert_eq!(judge(Claim { opening: 900, ..claim }), unopened);
        assert_eq!(judge(Claim { has_lock: true, ..claim }), Presence::Gone);
        assert_eq!(judge(Claim { process: Process { start: 1, ..process }, ..claim }), Presence::Gone);
        assert_eq!(judge(Claim { process: Process { boot: 1, ..process }, ..claim }), Presence::Gone);
        assert_eq!(judge(Claim { process: Process { namespace: 1, ..process }, ..claim }), Presence::Unknown);
        let far = claim.of_another_machine();
        let hold = Hold::acquire(disk.file(), Locking::Default, false, None).unwrap();
        assert!(hold.mark(disk.file(), far.byte()));
        assert_eq!(judge(far), Presence::Alive);
        child.kill().unwrap();
        while !process_status(child.id()).unwrap().1 {
            std::thread::yield_now();
        }
        assert_eq!(judge(claim), Presence::Gone);
        child.wait().unwrap();
        assert_eq!(judge(claim), Presence::Gone);
        drop(disk);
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
