//! What handles learn of each other, on whichever system the tests run.

use std::fs::File;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use esker_error::{ErrorKind, Result};

use crate::{Access, Disk, Locking, Locks, Store};

const RECOVERED: u64 = (1 << 62) - 2;

struct Scratch(PathBuf);

impl Scratch {
    fn new(name: &str) -> Self {
        Self(std::env::temp_dir().join(format!("esker é {name} {}", std::process::id())))
    }

    fn open(&self, access: Access) -> Result<Disk> {
        Disk::open(&self.0, access, Locking::Required)
    }

    fn refuses(&self, access: Access) -> bool {
        self.open(access).is_err_and(|error| error.kind() == ErrorKind::Locked)
    }

    /// Opened as the C library opens a file.
    fn stock(&self) -> File {
        let mut options = File::options();
        #[cfg(windows)]
        std::os::windows::fs::OpenOptionsExt::share_mode(&mut options, 3);
        options.read(true).open(&self.0).unwrap()
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        let _ = std::fs::remove_file(&self.0);
    }
}

/// A child that another test is starting holds copies of our descriptors for a moment.
fn soon(holds: impl Fn() -> bool) -> bool {
    (0..200).any(|_| holds() || (std::thread::sleep(std::time::Duration::from_millis(10)), false).1)
}

#[test]
fn a_file_has_one_writer_and_any_number_of_readers() {
    let file = Scratch::new("one writer");
    let writer = file.open(Access::Create).unwrap();
    let readers = [Access::Read; 2].map(|access| file.open(access).unwrap());
    writer.write_at(0, b"abc").unwrap();
    assert!(file.refuses(Access::Edit) && file.refuses(Access::Create));
    assert!(Disk::guard(&file.0).is_err_and(|error| error.kind() == ErrorKind::Locked));
    assert!(readers.iter().all(|it| it.has_writer().unwrap() && it.size().unwrap() == 3));
    assert!(!writer.has_writer().unwrap());
    drop(writer);
    assert!(!readers[0].has_writer().unwrap() && file.refuses(Access::Create));
    let guard = Disk::guard(&file.0).unwrap();
    assert!(file.refuses(Access::Edit));
    drop(guard);
    assert_eq!(file.open(Access::Edit).unwrap().size().unwrap(), 3);
}

/// The standard library's locks are the ones that stock HDF5 takes, on each system.
#[test]
fn stock_writers_are_kept_out_and_keep_esker_out() {
    let file = Scratch::new("stock writer");
    for access in [Access::Create, Access::Read] {
        let _ours = file.open(access).unwrap();
        assert!(file.stock().try_lock().is_err());
    }
    let stock = file.stock();
    assert!(soon(|| stock.try_lock().is_ok()));
    assert!(file.refuses(Access::Read) && file.refuses(Access::Edit) && file.refuses(Access::Create));
}

#[test]
fn a_stock_reader_is_seen_or_else_kept_apart_from_the_writer() {
    let file = Scratch::new("stock reader");
    let (writer, reader) = (file.open(Access::Create).unwrap(), file.open(Access::Read).unwrap());
    reader.register(0).unwrap();
    assert!(soon(|| !writer.has_stock_reader().unwrap()));
    let stock = file.stock();
    assert!(writer.has_stock_reader().unwrap());
    // On Windows its lock would forbid every write.
    assert_eq!(stock.try_lock_shared().is_ok(), cfg!(unix));
    drop(writer);
    assert!(stock.try_lock_shared().is_ok() && !reader.has_writer().unwrap() && file.refuses(Access::Create));
    let writer = file.open(Access::Edit);
    assert_eq!(writer.is_ok(), cfg!(unix));
    assert!(file.refuses(Access::Edit) && file.open(Access::Read).is_ok());
}

#[test]
fn the_writer_finds_each_readers_commit() {
    let file = Scratch::new("commits");
    let writer = file.open(Access::Create).unwrap();
    writer.register(RECOVERED).unwrap();
    let (reader, twin) = (file.open(Access::Read).unwrap(), file.open(Access::Read).unwrap());
    assert_eq!(reader.any_reader(RECOVERED..RECOVERED + 1).unwrap(), Some(RECOVERED));
    let mut random = fastrand::Rng::with_seed(1);
    for commit in
        [0, 1, RECOVERED - 1].into_iter().chain((2..62).step_by(3).map(|bits| random.u64(..1 << bits)))
    {
        assert_eq!(writer.any_reader(0..u64::MAX).unwrap(), None);
        [&reader, &reader, &twin].iter().for_each(|it| it.register(commit).unwrap());
        twin.unregister(commit).unwrap();
        for (commits, is_found) in [
            (0..u64::MAX, true),
            (commit..commit + 1, true),
            (0..commit, false),
            (commit + 1..u64::MAX, false),
        ] {
            assert_eq!(writer.any_reader(commits).unwrap(), is_found.then_some(commit));
        }
        reader.unregister(commit).unwrap();
    }
}

#[test]
fn handles_that_look_at_once_neither_see_nor_hinder_each_other() {
    let file = Scratch::new("looks");
    let (writer, is_done) = (file.open(Access::Create).unwrap(), AtomicBool::new(false));
    let readers = [Access::Read; 2].map(|access| file.open(access).unwrap());
    readers.iter().for_each(|reader| reader.register(1000).unwrap());
    std::thread::scope(|scope| {
        let looker = scope.spawn(|| {
            while !is_done.load(SeqCst) {
                assert!(matches!(writer.any_reader(0..u64::MAX).unwrap(), Some(1000..=1200)));
            }
        });
        let follow = |reader: &Disk| {
            for commit in 1000..1200 {
                reader.register(commit + 1).and_then(|()| reader.unregister(commit)).unwrap();
                assert_eq!(reader.any_reader(RECOVERED..RECOVERED + 1).unwrap(), None);
            }
        };
        let ends = readers.each_ref().map(|reader| scope.spawn(move || follow(reader))).map(|it| it.join());
        is_done.store(true, SeqCst);
        assert!(looker.join().is_ok() && ends.iter().all(|end| end.is_ok()));
    });
}

#[test]
fn a_write_shows_in_the_version_while_the_file_is_open() {
    let file = Scratch::new("version");
    let (writer, reader) = (file.open(Access::Create).unwrap(), file.open(Access::Read).unwrap());
    writer.write_at(0, b"a").unwrap();
    let before = reader.version().unwrap();
    assert!(soon(|| writer.write_at(0, b"b").is_ok() && reader.version().unwrap() != before));
}
