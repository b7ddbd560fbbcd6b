//! Counts the locks that this machine holds on a file, by `/proc/locks`.
//!
//! That lists every file's locks. One `read` gives up to a page of them as they were at one moment, and the next goes
//! on by position. So at each seam, a lock that anyone takes or gives up meanwhile repeats a line or drops one.

use std::fs::{File, read_to_string};
use std::io::{self, Read};
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;

use crate::platform::marks::{MOVED, READERS, WRITER};
use crate::platform::page_size;

/// A list of several pages is read with its seams in other places each time, until this many readings agree.
const QUORUM: usize = 3;
const MOST_READINGS: usize = 8;
const LONGEST_LINE: usize = 128;

/// How many of each kind of lock there are.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Census {
    pub flocks: usize,
    pub readers: usize,
    pub writers: usize,
}

/// What `danger` makes of the locks on `file`. If they do not hold still to be counted, the most that it made of them.
pub(crate) fn census<T: Copy + Ord>(file: &File, danger: impl Fn(Census) -> T) -> Option<T> {
    let place = place_of(file).ok()?;
    settle(|| File::open("/proc/locks"), page_size() as usize, |list| danger(count(list, &place))).ok()
}

/// How the list's name for the file ends. Only a lock of our own shows the device, since Btrfs and overlayfs give
/// `stat` another.
fn place_of(file: &File) -> io::Result<String> {
    let inode = format!(":{}", file.metadata()?.ino());
    let own = read_to_string(format!("/proc/self/fdinfo/{}", file.as_raw_fd()))?;
    Ok(own.split_whitespace().find(|word| word.ends_with(&inode)).map_or(inode, str::to_owned))
}

fn count(list: &str, place: &str) -> Census {
    let mut found = Census::default();
    for line in list.lines() {
        let words: Vec<_> = line.split_whitespace().collect();
        let [_, kind, _, _, _, name, start, _] = words[..] else { continue };
        match (kind, start.parse()) {
            _ if !name.ends_with(place) => {}
            ("FLOCK", _) => found.flocks += 1,
            ("OFDLCK", Ok(MOVED | READERS)) => found.readers += 1,
            ("OFDLCK", Ok(WRITER)) => found.writers += 1,
            _ => {}
        }
    }
    found
}

fn settle<R: Read, T: Copy + Ord>(
    open: impl Fn() -> io::Result<R>,
    page: usize,
    measure: impl Fn(&str) -> T,
) -> io::Result<T> {
    let mut seen = Vec::new();
    loop {
        let first = page - page * seen.len() / MOST_READINGS;
        let pieces = pieces(open()?, page, first)?;
        let list = pieces.concat();
        let value = measure(&String::from_utf8_lossy(&list));
        seen.push(value);
        let is_seamless = pieces.len() <= 1 && list.len() + LONGEST_LINE < first;
        if is_seamless || seen.iter().filter(|it| **it == value).count() == QUORUM {
            return Ok(value);
        }
        if seen.len() == MOST_READINGS {
            return Ok(seen.into_iter().fold(value, T::max));
        }
    }
}

/// Reads the list once, with its first seam after at most `first` bytes.
fn pieces(mut list: impl Read, page: usize, first: usize) -> io::Result<Vec<Vec<u8>>> {
    let (mut pieces, mut wanted, mut room) = (Vec::new(), first, 0);
    loop {
        let mut piece = vec![0; wanted];
        let len = list.read(&mut piece)?;
        piece.truncate(len);
        // An entry that would have fitted the last piece was not there then. That piece was the end of the list.
        if len == 0 || first_entry_len(&piece) < room {
            return Ok(pieces);
        }
        pieces.push(piece);
        (room, wanted) = (wanted - len, page);
    }
}

/// An entry is a lock's line, and one with an arrow for each process that waits for it.
fn first_entry_len(piece: &[u8]) -> usize {
    let lines = piece.split_inclusive(|&byte| byte == b'\n').enumerate();
    lines.take_while(|(at, line)| *at == 0 || line.contains(&b'>')).map(|(_, line)| line.len()).sum()
}

#[cfg(test)]
mod tests {
    use std::cell::{Cell, RefCell};
    use std::collections::VecDeque;

    use fastrand::Rng;

    use super::*;

    const PAGE: usize = 4096;
    const PLACE: &str = "fe:00:77";
    const OTHER: &str = "1: FLOCK  ADVISORY  READ 900 00:1a:77 0 EOF\n";
    const OURS: Census = Census { flocks: 2, readers: 1, writers: 1 };

    fn ours() -> Vec<String> {
        let flock = format!("1: FLOCK  ADVISORY  READ 12 {PLACE} 0 EOF\n");
        let byte = |byte| format!("1: OFDLCK ADVISORY  READ -1 {PLACE} {byte} {byte}\n");
        vec![byte(WRITER), flock.clone(), byte(READERS), flock]
    }

    /// Serves entries as the kernel does. Before each read, `newer` says how many others now come before them.
    struct Kernel<'a> {
        entries: &'a [String],
        newer: &'a dyn Fn() -> usize,
        next: usize,
        unsent: VecDeque<u8>,
    }

    impl Read for Kernel<'_> {
        fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
            let list =
                std::iter::repeat_n(OTHER, (self.newer)()).chain(self.entries.iter().map(String::as_str));
            let mut filled = 0;
            for entry in list.skip(self.next) {
                if self.unsent.len() >= buffer.len() || (filled > 0 && filled + entry.len() >= PAGE) {
                    break;
                }
                self.unsent.extend(entry.bytes());
                (filled, self.next) = (filled + entry.len(), self.next + 1);
            }
            self.unsent.make_contiguous();
            self.unsent.read(buffer)
        }
    }

    /// The census, and how many readings it took.
    fn take(entries: &[String], newer: &dyn Fn() -> usize) -> (Census, usize) {
        let readings = Cell::new(0);
        let open = || {
            readings.set(readings.get() + 1);
            Ok(Kernel { entries, newer, next: 0, unsent: VecDeque::new() })
        };
        let measure = |list: &str| {
            let found = count(list, PLACE);
            (found.flocks, found.readers, found.writers)
        };
        let (flocks, readers, writers) = settle(open, PAGE, measure).unwrap();
        (Census { flocks, readers, writers }, readings.get())
    }

    #[test]
    fn a_list_of_one_page_is_read_once_and_exactly_however_it_changes() {
        let rng = RefCell::new(Rng::with_seed(1));
        for _ in 0..200 {
            assert_eq!(take(&ours(), &|| rng.borrow_mut().usize(..80)), (OURS, 1));
        }
    }

    #[test]
    fn a_seam_among_our_locks_is_outvoted() {
        let rng = RefCell::new(Rng::with_seed(2));
        for before in 0..300 {
            for after in [0, 150] {
                let entries = [ours(), vec![OTHER.to_owned(); after]].concat();
                assert_eq!(take(&entries, &|| before + rng.borrow_mut().usize(..6)).0, OURS, "{before}");
            }
        }
    }

    #[test]
    fn a_page_that_a_long_queue_cuts_short_is_not_the_last() {
        for waiting in [1, 30, 200] {
            let queue = OTHER.to_owned() + &OTHER.replace(": F", ": -> F").repeat(waiting);
            let entries = [vec![queue], ours()].concat();
            (0..100).for_each(|before| assert_eq!(take(&entries, &|| before).0, OURS, "{waiting} {before}"));
        }
    }

    #[test]
    fn readings_that_never_agree_give_the_worst() {
        let values = RefCell::new([1, 0, 5, 1, 2, 0, 3, 2].into_iter());
        let list = OTHER.repeat(200);
        let found = settle(|| Ok(list.as_bytes()), PAGE, |_| values.borrow_mut().next().unwrap());
        assert_eq!(found.unwrap(), 5);
    }
}
