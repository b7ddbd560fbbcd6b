//! Readers and writers side by side, on real files.

use esker_error::ErrorKind;

use super::*;
use crate::{State, repair};

fn create(path: &std::path::Path) -> Writer {
    Writer::create(path, Options::default()).unwrap()
}

#[test]
fn a_reader_follows_a_writer_to_its_end() {
    let folder = tempfile::tempdir().unwrap();
    let mut writer = create(folder.path());
    let (mut reader, mut next) = (Reader::open(folder.path()).unwrap(), 0);
    assert!(!reader.refresh().unwrap() && reader.state() == State::Writing);
    std::thread::scope(|scope| {
        scope.spawn(move || (0..2000).for_each(|_| write_step(&mut writer).unwrap()));
        while reader.refresh().unwrap() || reader.state() == State::Writing {
            assert!(reader.damage().is_none());
            (std::mem::replace(&mut next, reader.step_count())..next)
                .for_each(|step| assert_step(&reader, step));
        }
    });
    assert!(reader.damage().is_none());
    assert_eq!((next, reader.state()), (2000, State::Closed));
}

#[test]
fn a_second_writer_and_a_repair_are_refused_and_change_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let (path, options) = (folder.path(), Options::default);
    let mut writer = create(path);
    write_step(&mut writer).unwrap();
    let refusals = [
        Writer::create(path, options()).err(),
        Writer::append(path, options()).err(),
        repair(path).err(),
        crate::copy(path, path, None).err(),
    ];
    assert_eq!(refusals.map(|error| error.unwrap().kind()), [ErrorKind::Locked; 4]);
    write_step(&mut writer).unwrap();
    assert_steps(&Reader::open(path).unwrap(), 2);
    assert_eq!(path.read_dir().unwrap().count(), 4);
}

#[test]
fn a_dataset_that_a_writer_without_locks_has_open_is_not_appended_to() {
    let tape = Tape::default();
    let _first = tape.writer();
    assert_eq!(Writer::in_folder(&tape, Options::default()).err().unwrap().kind(), ErrorKind::Locked);
}

#[test]
fn a_reader_keeps_its_dataset_when_a_writer_replaces_it() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("notes.txt"), "mine").unwrap();
    write_step(&mut create(folder.path())).unwrap();
    let reader = Reader::open(folder.path()).unwrap();
    create(folder.path()).close().unwrap();
    assert_steps(&reader, 1);
    assert_steps(&Reader::open(folder.path()).unwrap(), 0);
    assert!(folder.path().join("notes.txt").exists());
}
