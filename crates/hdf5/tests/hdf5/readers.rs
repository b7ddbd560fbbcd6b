//! Readers beside a writer, on real files with real locks.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use esker_array::{Datatype, Selection};
use esker_error::{ErrorKind, Result};
use esker_hdf5::{DatasetSpec, Dataspace, File, FileSpace, Options, Step, Touched};
use esker_store::{Access, Disk, Locking, Locks, Store, Transaction};
use fastrand::Rng;

use crate::workload::{digest, edit, faults, seeds_and, space};

fn scratch() -> (tempfile::TempDir, PathBuf) {
    scratch_for(0)
}

fn scratch_for(seed: u64) -> (tempfile::TempDir, PathBuf) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("file.h5");
    let options = Options { space: space(seed), ..Options::default() };
    File::open_with(&path, Access::Create, &options).unwrap().close().unwrap();
    (folder, path)
}

fn open(path: &Path, access: Access) -> File {
    File::open_with(path, access, &Options::default()).unwrap()
}

/// A reader that keeps nothing, so that each look at it goes to the file.
fn forgetful(path: &Path, locking: Locking) -> File {
    let options = Options { locking, chunk_cache: Some(0), working_memory: 0, ..Options::default() };
    File::open_with(path, Access::Read, &options).unwrap()
}

/// A file that lets a test look at it after each write. It never syncs, which no other process could tell.
struct Interleaved<F>(Disk, F);

impl<F: Fn() + Send + Sync> Store for Interleaved<F> {
    fn name(&self) -> String {
        self.0.name()
    }

    fn size(&self) -> Result<u64> {
        self.0.size()
    }

    fn read_up_to(&self, offset: u64, buffer: &mut [u8]) -> Result<usize> {
        self.0.read_up_to(offset, buffer)
    }

    fn write_at(&self, offset: u64, bytes: &[u8]) -> Result<()> {
        self.0.write_at(offset, bytes).inspect(|()| self.1())
    }

    fn set_size(&self, size: u64) -> Result<()> {
        self.0.set_size(size).inspect(|()| self.1())
    }

    fn locks(&self) -> Option<&dyn Locks> {
        self.0.locks()
    }
}

#[test]
fn a_reader_that_opens_after_any_write_keeps_one_commit() {
    for seed in seeds_and(2, 1) {
        let (_folder, path) = scratch_for(seed);
        let (seen, readers) =
            (Arc::new(Mutex::new(Vec::new())), Arc::new(Mutex::new(Vec::<(File, u64)>::new())));
        let look = {
            let (path, seen, readers, rng) =
                (path.clone(), seen.clone(), readers.clone(), Mutex::new(Rng::with_seed(seed)));
            move || {
                let (mut readers, mut rng) = (readers.lock().unwrap(), rng.lock().unwrap());
                readers
                    .iter()
                    .for_each(|(file, before)| assert_eq!(digest(file).unwrap(), *before, "seed {seed}"));
                let file = match readers.len() {
                    2.. if rng.u8(..8) > 0 => readers.remove(1).0,
                    2.. => readers.remove(0).0,
                    _ => forgetful(&path, Locking::Default),
                };
                match rng.u8(..3) {
                    0 => _ = file.refresh().unwrap(),
                    1 => drop(file.step().unwrap()),
                    _ if rng.bool() => return,
                    _ => {}
                }
                let found = digest(&file).unwrap();
                seen.lock().unwrap().push(found);
                readers.push((file, found));
            }
        };
        let (look, rng) = (Arc::new(look), &mut Rng::with_seed(seed));
        let mut commits = vec![digest(&open(&path, Access::Read)).unwrap()];
        let options = Options { durable: seed % 2 == 1, working_memory: 12 << 10, ..Options::default() };
        for _ in 0..3 {
            let (disk, look) = (Disk::open(&path, Access::Edit, Locking::Default).unwrap(), look.clone());
            let file = File::from_store(Arc::new(Interleaved(disk, move || look())), Access::Edit, &options)
                .unwrap();
            for _ in 0..3 {
                edit(rng, &file).unwrap();
                file.commit().unwrap();
                commits.push(digest(&file).unwrap());
            }
            file.close().unwrap();
        }
        let seen = seen.lock().unwrap();
        assert!(seen.iter().all(|found| commits.contains(found)), "seed {seed}");
        assert!(commits.iter().filter(|commit| seen.contains(commit)).count() > 5);
        assert_eq!(faults(open(&path, Access::Read).store().unwrap()), [""; 0]);
    }
}

#[test]
fn readers_in_threads_never_see_half_a_commit() {
    for seed in seeds_and(1, 1) {
        let ((_folder, path), done) = (scratch_for(seed), AtomicBool::new(false));
        let read = |reopens: bool| {
            let (mut file, mut seen) = (forgetful(&path, Locking::Default), Vec::new());
            while !done.load(Relaxed) {
                if reopens {
                    file = forgetful(&path, Locking::Default)
                } else {
                    file.refresh().unwrap();
                }
                seen.push(digest(&file).unwrap());
            }
            seen
        };
        let write = || {
            let (rng, mut commits) = (&mut Rng::with_seed(seed), Vec::new());
            for _ in 0..8 {
                let file = open(&path, Access::Edit);
                commits.push(digest(&file).unwrap());
                for _ in 0..6 {
                    // A reader that opens in this process commits whatever no transaction holds back.
                    let transaction = Transaction::begin(file.clone(), true).unwrap();
                    edit(rng, &file).unwrap();
                    transaction.commit().unwrap();
                    commits.push(digest(&file).unwrap());
                }
            }
            commits
        };
        std::thread::scope(|scope| {
            let readers = [scope.spawn(|| read(false)), scope.spawn(|| read(true))];
            let commits = scope.spawn(write).join();
            done.store(true, Relaxed);
            let commits = commits.unwrap();
            for reader in readers {
                assert!(reader.join().unwrap().iter().all(|found| commits.contains(found)), "seed {seed}");
            }
        });
    }
}

fn fill(file: &File, len: usize, value: u8) {
    let (root, shape) = (file.root(), [len as u64]);
    if root.link(b"data").unwrap().is_none() {
        let dataset = file.create_dataset(&DatasetSpec::new(Datatype::U8, Dataspace::fixed(&shape))).unwrap();
        root.insert(b"data", &dataset).unwrap();
    }
    root.get(b"data")
        .unwrap()
        .into_dataset()
        .unwrap()
        .write_from(&Selection::all(&shape), &vec![value; len])
        .unwrap();
    file.commit().unwrap();
}

fn first_byte(file: &File) -> Result<u8> {
    Ok(file.root().get(b"data")?.into_dataset()?.read(&Selection::block(&[0], &[1]))?.bytes[0])
}

#[test]
fn a_snapshot_lasts_for_256_mib_of_changes_and_then_says_so() {
    let (_folder, path) = scratch();
    let writer = open(&path, Access::Edit);
    fill(&writer, 60 << 20, 0);
    let reader = open(&path, Access::Read);
    for value in 1..=4 {
        fill(&writer, 60 << 20, value);
        assert_eq!(first_byte(&reader).unwrap(), 0);
    }
    (5..=6).for_each(|value| fill(&writer, 60 << 20, value));
    assert_eq!(first_byte(&reader).unwrap_err().kind(), ErrorKind::Expired);
    assert!(reader.refresh().unwrap());
    assert_eq!(first_byte(&reader).unwrap(), 6);
}

#[test]
fn a_reader_without_locks_expires_rather_than_read_another_commit() {
    let (_folder, path) = scratch();
    let writer = open(&path, Access::Edit);
    (0..3).for_each(|_| fill(&writer, 300_000, 0));
    let reader = forgetful(&path, Locking::Off);
    (1..=20).for_each(|value| fill(&writer, 300_000, value));
    assert_eq!(first_byte(&reader).unwrap_err().kind(), ErrorKind::Expired);
    writer.close().unwrap();
    assert_eq!(first_byte(&reader).unwrap_err().kind(), ErrorKind::Expired);
    assert!(reader.refresh().unwrap());
    assert_eq!(first_byte(&reader).unwrap(), 20);
}

#[test]
fn a_reader_without_locks_notices_a_log_that_went_between_two_reads() {
    for reopened in [false, true] {
        let (_folder, path) = scratch();
        let writer = open(&path, Access::Edit);
        fill(&writer, 100, 0);
        let reader = forgetful(&path, Locking::Off);
        fill(&writer, 100, 1);
        writer.close().unwrap();
        let next = reopened.then(|| open(&path, Access::Edit));
        // An open transaction starts a log, which has no commit yet.
        next.as_ref().inspect(|next| drop(next.create_group(false).unwrap()));
        assert_eq!(first_byte(&reader).unwrap_err().kind(), ErrorKind::Expired);
        assert!(reader.refresh().unwrap());
        assert_eq!(first_byte(&reader).unwrap(), 1);
        assert!(!reader.refresh().unwrap());
    }
}

#[test]
fn a_reader_that_no_writer_sees_has_its_own_commit_or_expires() {
    for seed in seeds_and(40, 12) {
        let ((_folder, path), rng) = (scratch_for(seed), &mut Rng::with_seed(seed));
        let unseen = Options { locking: Locking::Off, space: space(seed), ..Options::default() };
        let (mut writer, mut readers) = (None::<File>, Vec::new());
        let mut latest = digest(&open(&path, Access::Read)).unwrap();
        for _ in 0..10 {
            let access = if rng.u8(..6) == 0 { Access::Create } else { Access::Edit };
            let file = writer.take().unwrap_or_else(|| File::open_with(&path, access, &unseen).unwrap());
            edit(rng, &file).unwrap();
            latest = digest(&file).unwrap();
            match rng.u8(..3) {
                0 => file.close().unwrap(),
                1 => file.commit().and_then(|()| file.close()).unwrap(),
                _ => writer.insert(file).commit().unwrap(),
            }
            readers.push((forgetful(&path, Locking::Off), latest));
            assert_eq!(digest(&readers[readers.len() - 1].0).unwrap(), latest);
            let (reader, own) = &readers[rng.usize(..readers.len())];
            match digest(reader) {
                Ok(found) => assert_eq!(found, *own, "seed {seed}"),
                Err(error) => assert_eq!(error.kind(), ErrorKind::Expired, "seed {seed}: {error}"),
            }
        }
        for (reader, own) in readers {
            assert!(reader.refresh().unwrap() || own == latest, "seed {seed}");
            assert_eq!(digest(&reader).unwrap(), latest, "seed {seed}");
        }
    }
}

#[test]
fn a_reader_does_not_refresh_into_a_file_that_was_made_again_with_another_layout() {
    let paged = Options { space: FileSpace::paged(4096), ..Options::default() };
    for options in [paged, Options { user_block: 512, ..Options::default() }] {
        let (_folder, path) = scratch();
        fill(&open(&path, Access::Edit), 100, 1);
        let reader = forgetful(&path, Locking::Off);
        let writer = File::open_with(&path, Access::Create, &options).unwrap();
        fill(&writer, 100, 2);
        for is_closed in [false, false, true] {
            is_closed.then(|| writer.close().unwrap());
            assert!(reader.refresh().unwrap_err().to_string().contains("made again"));
            assert_eq!(first_byte(&reader).unwrap_err().kind(), ErrorKind::Expired);
        }
        assert_eq!(first_byte(&forgetful(&path, Locking::Off)).unwrap(), 2);
    }
}

#[test]
fn a_second_writer_that_no_lock_keeps_out_loses_no_commit() {
    let (_folder, path) = scratch();
    let open_unseen = || {
        // As in a folder where no lease can be made.
        let store = Arc::new(Disk::under_lease(&path, Access::Edit, Locking::Off)?);
        File::from_store(store, Access::Edit, &Options::default())
    };
    let (first, early) = (open_unseen().unwrap(), open_unseen().unwrap());
    fill(&first, 100, 1);
    assert_eq!(open_unseen().err().unwrap().kind(), ErrorKind::Locked);
    let before = std::fs::read(&path).unwrap();
    let refusal = early.create_group(false).and_then(|_| early.commit()).unwrap_err();
    assert_eq!(refusal.kind(), ErrorKind::Locked);
    drop(early);
    assert!(std::fs::read(&path).unwrap() == before);

    // As a writer on another machine would, after a minute with no writes.
    let claim = first.store().unwrap().claim().unwrap().of_another_machine().to_bytes();
    first.store().unwrap().write_at(before.len() as u64 - 160, &claim).unwrap();
    assert!(open_unseen().err().unwrap().to_string().contains("another machine"));
    esker_store::platform::set_modified(&path, std::time::UNIX_EPOCH).unwrap();
    let second = open_unseen().unwrap();
    fill(&second, 100, 2);
    assert_eq!(first.create_group(false).and_then(|_| first.commit()).unwrap_err().kind(), ErrorKind::Locked);
    drop(first);
    second.close().unwrap();
    assert_eq!(first_byte(&open(&path, Access::Read)).unwrap(), 2);
}

#[test]
fn a_reader_steps_through_each_commit_and_learns_what_it_touched() {
    let (_folder, path) = scratch();
    fill(&open(&path, Access::Edit), 100, 0);
    let reader = open(&path, Access::Read);
    let touched = vec![Touched { address: reader.root().get(b"data").unwrap().address(), written: true }];
    (1..5).for_each(|value| fill(&open(&path, Access::Edit), 100, value));
    for value in 1..5 {
        assert_eq!(reader.step().unwrap(), Step::Commits { count: 1, touched: touched.clone() });
        assert_eq!(first_byte(&reader).unwrap(), value);
    }
    assert_eq!(reader.step().unwrap(), Step::Nothing);
}

#[test]
fn a_file_stops_growing_though_each_writer_leaves_its_log_to_a_reader() {
    let (_folder, path) = scratch();
    let reader = open(&path, Access::Read);
    let size_after = |sessions| {
        for value in 0..sessions {
            fill(&open(&path, Access::Edit), 20_000, value);
            reader.refresh().unwrap();
        }
        path.metadata().unwrap().len()
    };
    let settled = size_after(20);
    assert!(size_after(100) <= settled + 1024);
}

#[test]
fn a_second_writer_is_refused_before_a_byte_changes() {
    let (_folder, path) = scratch();
    let writer = open(&path, Access::Edit);
    fill(&writer, 100, 1);
    let refused = |access| {
        let before = std::fs::read(&path).unwrap();
        // As another process does, this goes by the locks alone.
        let store = esker_store::open(&path, access, Default::default());
        let error =
            store.and_then(|store| File::from_store(store, access, &Options::default())).err().unwrap();
        assert_eq!(error.kind(), ErrorKind::Locked, "{access:?}");
        assert!(std::fs::read(&path).unwrap() == before);
    };
    [Access::Edit, Access::EditOrCreate, Access::Create].into_iter().for_each(refused);
    let reader = open(&path, Access::Read);
    writer.close().unwrap();
    refused(Access::Create);
    assert_eq!(first_byte(&reader).unwrap(), 1);
}

#[test]
fn a_backup_that_is_restored_over_a_transaction_is_noticed_and_kept() {
    let (_folder, path) = scratch();
    let writer = open(&path, Access::Edit);
    (1..3).for_each(|value| fill(&writer, 100_000, value));
    let backup = std::fs::read(&path).unwrap();
    let data = writer.root().get(b"data").unwrap().into_dataset().unwrap();
    data.write_from(&Selection::all(&[100_000]), &vec![3; 100_000]).unwrap();
    std::fs::write(&path, &backup).unwrap();
    assert!(writer.close().is_err());
    assert_eq!(first_byte(&open(&path, Access::Read)).unwrap(), 2);
}
