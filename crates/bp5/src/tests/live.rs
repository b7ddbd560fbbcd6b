//! Readers and writers side by side, on real files.

use esker_error::ErrorKind;

use esker_store::{Claim, platform};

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
    assert_eq!(path.read_dir().unwrap().count(), 5);
    writer.close().unwrap();
    assert_eq!(path.read_dir().unwrap().count(), 4);
}

#[test]
fn a_dataset_that_a_writer_without_locks_has_open_is_not_appended_to() {
    let tape = Tape::default();
    let _first = tape.writer();
    tape.0.lock().files["md.idx"].write_at(31, &[0]).unwrap();
    assert_eq!(Writer::in_folder(tape.shared(), Options::default()).err().unwrap().kind(), ErrorKind::Locked);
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

/// Makes the writer look as if it were on another machine, and had been silent for `seconds`.
fn move_away(path: &std::path::Path, seconds: u64) {
    let lease = path.join("esker.writer");
    let claim = Claim::from_bytes(std::fs::read(&lease).unwrap().first_chunk().unwrap()).unwrap();
    std::fs::write(&lease, claim.of_another_machine().to_bytes()).unwrap();
    let then = std::time::SystemTime::now() - std::time::Duration::from_secs(seconds);
    platform::set_modified(&lease, then).unwrap();
    // Its lock is on a file that nobody else sees.
    let index = std::fs::read(path.join("md.idx")).unwrap();
    platform::remove_file(&path.join("md.idx"))
        .and_then(|()| std::fs::write(path.join("md.idx"), index))
        .unwrap();
}

#[test]
fn a_silent_writer_on_another_machine_is_waited_for_and_fails_once_it_is_replaced() {
    let folder = tempfile::tempdir().unwrap();
    let (path, mut first) = (folder.path(), create(folder.path()));
    write_step(&mut first).unwrap();
    move_away(path, 100);
    assert_eq!(Reader::open(path).unwrap().state(), State::Writing);
    let mut second = Writer::append(path, Options::default()).unwrap();
    write_step(&mut second).unwrap();
    assert!(
        write_step(&mut first).unwrap_err().to_string().contains("another writer has taken the dataset over")
    );
    drop(first);
    write_step(&mut second).unwrap();
    assert_eq!(Reader::open(path).unwrap().state(), State::Writing);
    second.close().unwrap();
    assert_steps(&Reader::open(path).unwrap(), 3);
}

#[test]
fn a_busy_writer_on_another_machine_keeps_a_second_out() {
    let folder = tempfile::tempdir().unwrap();
    let (path, _first) = (folder.path(), create(folder.path()));
    move_away(path, 1);
    std::thread::scope(|scope| {
        let second = scope.spawn(|| Writer::append(path, Options::default()).err());
        while !second.is_finished() {
            platform::set_modified(&path.join("esker.writer"), std::time::SystemTime::now()).unwrap();
            std::thread::yield_now();
        }
        assert_eq!(second.join().unwrap().unwrap().kind(), ErrorKind::Locked);
    });
}

#[test]
fn a_copy_takes_a_datasets_place_and_leaves_the_other_files_in_its_folder() {
    let folder = tempfile::tempdir().unwrap();
    let [input, output] = ["in.bp", "out.bp"].map(|name| folder.path().join(name));
    write_step(&mut create(&input)).unwrap();
    create(&output).close().unwrap();
    std::fs::write(output.join("notes.txt"), "mine").unwrap();
    crate::copy(&input, &output, None).unwrap();
    assert_steps(&Reader::open(&output).unwrap(), 1);
    assert_eq!([folder.path(), &output].map(|path| path.read_dir().unwrap().count()), [2, 5]);
}
