//! Whether programs other than Esker have a writer's file open.

use std::fs::{File, read_dir, read_link, read_to_string};
use std::os::fd::AsRawFd;

use esker_error::Result;

use crate::locks::{Hold, Sight, listed};
use crate::mount::Kind;

const F_SETSIG: libc::c_int = 10;
/// Marks Esker's read-only descriptors. It means nothing to them, and `/proc` shows it.
pub(crate) const READER_FLAG: libc::c_int = libc::O_APPEND;

/// Whether this is the file's only description, if the kernel will say. It grants a write lease only then, and only
/// to the file's owner. The caller lets one thread of one process ask at a time.
pub(crate) fn is_only_description(file: &File) -> Option<bool> {
    // SAFETY: the descriptor is open, and these commands take an integer.
    let set = |command, value: libc::c_int| unsafe { libc::fcntl(file.as_raw_fd(), command, value) } == 0;
    // An `open` that meets the lease signals its holder. The end of a lease restores SIGIO, which would kill.
    if !set(F_SETSIG, libc::SIGURG) {
        return None;
    }
    if set(libc::F_SETLEASE, libc::F_WRLCK) {
        set(libc::F_SETLEASE, libc::F_UNLCK);
        return Some(true);
    }
    (std::io::Error::last_os_error().raw_os_error() == Some(libc::EAGAIN)).then_some(false)
}

/// Esker's readers that hold no byte lock, as `/proc` shows them.
#[derive(Default)]
struct Unregistered {
    descriptors: usize,
    flocks: usize,
}

/// Looks at every process that we may inspect. `None` if a program other than Esker has the file open to read.
fn only_own_readers(file: &File) -> Option<Unregistered> {
    let mut own = Unregistered::default();
    let Ok(name) = read_link(format!("/proc/self/fd/{}", file.as_raw_fd())) else { return Some(own) };
    let entries = |folder| read_dir(folder).into_iter().flatten().flatten();
    for process in entries("/proc".into()).filter(|it| it.file_name().as_encoded_bytes()[0].is_ascii_digit())
    {
        let infos = entries(process.path().join("fd"))
            .filter(|descriptor| read_link(descriptor.path()).is_ok_and(|target| target == name))
            .filter_map(|it| read_to_string(process.path().join("fdinfo").join(it.file_name())).ok());
        for info in infos.filter(|info| !info.contains("OFDLCK")) {
            let flags = info
                .lines()
                .find_map(|line| i32::from_str_radix(line.strip_prefix("flags:")?.trim(), 8).ok());
            let Some(flags) = flags.filter(|flags| flags & libc::O_ACCMODE == libc::O_RDONLY) else {
                continue;
            };
            if flags & READER_FLAG == 0 {
                return None;
            }
            // A forked child shows its parent's lock, under the parent's id.
            let taker = info.split_once("FLOCK").and_then(|(_, rest)| rest.split_whitespace().nth(2));
            own.descriptors += 1;
            own.flocks += usize::from(taker.is_some_and(|id| process.file_name() == id));
        }
    }
    Some(own)
}

/// `alone` is what a write lease said. The cheap signs come first.
pub(crate) fn has_stock_reader(file: &File, hold: &Hold, alone: Option<bool>) -> Result<bool> {
    if alone == Some(true) {
        return Ok(false);
    }
    if hold.kind(file) == Kind::Opaque || hold.is_covered(file)? {
        return Ok(true);
    }
    // The list comes a page at a time, and can skip a line if locks change meanwhile. So it is read twice.
    let odd_flocks =
        || listed(file).map_or(0, |it| it.flocks.saturating_sub(it.readers + usize::from(hold.has_flock())));
    let before = odd_flocks();
    let Some(own) = only_own_readers(file) else { return Ok(true) };
    Ok(before.max(odd_flocks()) > own.flocks
        || (alone == Some(false) && own.descriptors == 0 && hold.reader(file, 0..u64::MAX)? == Sight::Free))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Access, Disk, Locking, Locks};

    #[test]
    fn stock_readers_are_told_from_ours() {
        let path = std::env::temp_dir().join(format!("esker-company-{}", std::process::id()));
        let writer = Disk::open(&path, Access::Create, Locking::Default).unwrap();
        // A child that another test is starting holds copies of our descriptors for a moment.
        let sees = |alone, stock| {
            (0..20).any(|_| {
                (writer.is_alone() == Some(true), writer.has_stock_reader().unwrap()) == (alone, stock)
            })
        };
        let check = |alone| {
            for is_locked in [true, false] {
                assert!(sees(alone, false));
                let stock = File::open(&path).unwrap();
                assert!(!is_locked || stock.try_lock_shared().is_ok());
                assert!(writer.is_alone() != Some(true) && writer.has_stock_reader().unwrap());
            }
        };
        check(true);
        for locking in [Locking::Off, Locking::Default] {
            let _unregistered = Disk::open(&path, Access::Read, locking).unwrap();
            check(false);
        }
        let reader = Disk::open(&path, Access::Read, Locking::Default).unwrap();
        reader.register(0).unwrap();
        for (from, to) in [(0, 7), (7, 8), (8, 0)] {
            check(false);
            reader.register(to).and_then(|()| reader.unregister(from)).unwrap();
        }
        check(false);
        let listed = listed(writer.file()).unwrap();
        assert_eq!((listed.flocks, listed.readers, listed.writers), (2, 1, 1));
        std::fs::remove_file(&path).unwrap();
    }

    #[test]
    fn an_open_that_meets_the_lease_harms_nobody() {
        let path = std::env::temp_dir().join(format!("esker-lease-{}", std::process::id()));
        let writer = Disk::open(&path, Access::Create, Locking::Default).unwrap();
        std::thread::scope(|scope| {
            let opener = scope.spawn(|| (0..20_000).for_each(|_| drop(File::open(&path).unwrap())));
            while !opener.is_finished() {
                writer.is_alone();
            }
        });
        assert!(File::open(&path).unwrap().try_lock().is_err());
        std::fs::remove_file(&path).unwrap();
    }
}
