//! A writer of each kind of file, stopped at every write and sync. The last commit or the next must be there.

use std::fmt::Write;
use std::sync::Arc;

use esker_error::{ErrorKind, Result};
use esker_netcdf::{Access, File, Kind, Options, Padding, Type};
use esker_store::faults::{Crash, Failure, Injector};
use esker_store::{Memory, Store};

use crate::{Image, create, ints, numbers, outline};

const KINDS: [Kind; 3] = [Kind::Classic, Kind::Data64, Kind::Netcdf4];
const WIDTH: u64 = 700;

/// A file with room for some of the definitions of [`change`].
fn start(kind: Kind) -> Vec<u8> {
    let (image, file) = create(kind);
    let root = file.root();
    let axes = [root.add_dimension("t", None).unwrap(), root.add_dimension("x", Some(WIDTH)).unwrap()];
    root.add_variable("x", &Type::Int, &axes[1..]).unwrap();
    root.add_variable("v", &Type::Int, &axes).unwrap();
    root.add_variable("t", &Type::Int, &axes[..1]).unwrap();
    let padding = Padding { header_free: 9010, fixed_free: 4 * WIDTH, ..Padding::default() };
    file.end_definitions(Some(padding)).unwrap();
    file.close().unwrap();
    image.memory.to_vec()
}

/// One transaction.
fn change(file: &File, round: i32) -> Result<()> {
    let root = file.root();
    let find = |name| root.variable(name).map(|found| found.expect("it is never renamed"));
    if round != 3 {
        let (first, count) = (find("t")?.shape()?[0], 1 + round as u64 % 2);
        let block = esker_array::Selection::block;
        find("v")?
            .write(&block(&[first, 0], &[count, WIDTH]), &ints((round..).take((count * WIDTH) as usize)))?;
        find("t")?.write(&block(&[first], &[count]), &ints((round..).take(count as usize)))?;
    }
    match round {
        // The header comes to span pages, and then changes at both of its ends.
        1 => root.attributes().set_text("history", "made; ".repeat(1500)),
        2 => find("x")?.rename("distance"),
        5 => {
            find("v")?.write(&esker_array::Selection::block(&[0, 0], &[2, WIDTH]), &ints(0..2 * WIDTH as i32))
        }
        3 => root.attributes().set_text("history", "cut; ".repeat(1000)),
        4 => {
            let x = root.dimension("x")?.expect("it is never renamed");
            let late = root.add_variable("late", &Type::Int, &[x])?;
            late.write(&esker_array::Selection::block(&[1], &[3]), &ints(1..4))
        }
        _ => Ok(()),
    }
}

fn contents(file: &File) -> Result<String> {
    let root = file.root();
    let mut text = outline(&root).join(" ");
    for attribute in root.attributes().list()?.iter() {
        write!(text, "{:?}", attribute.values().bytes).unwrap();
    }
    for variable in root.variables()? {
        write!(text, "{:?}", numbers(&variable.read_all()?)).unwrap();
    }
    Ok(text)
}

fn read(image: &[u8]) -> String {
    contents(&Image::of(image.to_vec()).open(Access::Read)).unwrap()
}

/// Calls `committed` at the start, and when each commit has returned.
fn work(store: Arc<dyn Store>, durable: bool, mut committed: impl FnMut(&File)) -> Result<()> {
    let file = File::from_store(store, Access::Edit, &Options { durable, ..Options::default() })?;
    committed(&file);
    for round in 0..6 {
        if round == 2 {
            change(&file, 4)?;
            file.rollback()?;
        }
        if let Err(error) = change(&file, round).and_then(|()| file.commit()) {
            assert!(change(&file, 0).and_then(|()| file.commit()).is_err(), "a failed handle writes no more");
            return Err(error);
        }
        committed(&file);
    }
    file.close()
}

/// The workload's history, and each commit's contents with the steps after which it had returned.
fn run(kind: Kind, durable: bool) -> (Arc<Injector>, Vec<(usize, String)>) {
    let (store, mut commits) = (Injector::new(start(kind)), Vec::new());
    work(store.clone(), durable, |file| commits.push((store.steps(), contents(file).unwrap()))).unwrap();
    (store, commits)
}

/// Checks the commit that `crash` left, what a crash in its recovery leaves, and that the next writer can go on.
fn assert_commit(kind: Kind, commits: &[(usize, String)], Crash { steps, image }: Crash) {
    let (last, found) = (commits.partition_point(|commit| commit.0 <= steps) - 1, read(&image));
    assert!(commits[last..].iter().take(2).any(|commit| commit.1 == found), "{kind:?}, step {steps}");
    // The HDF5 engine's own tests crash its recovery.
    if kind.is_hdf5() && steps % 8 != 0 {
        return;
    }
    let store = Injector::new(image);
    let file = File::from_store(store.clone(), Access::Edit, &Options::default()).unwrap();
    if !kind.is_hdf5() && store.steps() > 0 {
        let same = |again: Crash| assert!(read(&again.image) == found, "{kind:?}, step {steps}, in recovery");
        store.kills(same);
        store.power_losses(0, 2, same);
    }
    change(&file, 0).unwrap();
    let expected = contents(&file).unwrap();
    file.close().unwrap();
    assert!(read(&store.to_vec()) == expected, "{kind:?}, step {steps}, after recovery");
}

#[test]
fn a_kill_at_any_step_leaves_a_commit() {
    for kind in KINDS {
        let (store, commits) = run(kind, false);
        store.kills(|crash| assert_commit(kind, &commits, crash));
    }
}

#[test]
fn a_loss_of_power_at_any_step_leaves_a_durable_commit() {
    for kind in KINDS {
        let (store, commits) = run(kind, true);
        store.power_losses(1, if kind.is_hdf5() { 1 } else { 3 }, |crash| {
            assert_commit(kind, &commits, crash)
        });
    }
}

#[test]
fn an_error_at_any_step_leaves_a_commit() {
    for kind in [Kind::Classic, Kind::Netcdf4] {
        let ((whole, commits), first) = (run(kind, true), start(kind));
        let sizes = (first.len() as u64..whole.size().unwrap()).step_by(2000).map(Failure::Beyond);
        for failure in (0..whole.steps()).map(Failure::At).chain(sizes) {
            let (store, mut returned) = (Injector::new(first.clone()), 0);
            store.fail(Some(failure));
            let outcome = work(store.clone(), true, |_| returned += 1);
            assert!(outcome.err().is_none_or(|error| error.kind() == ErrorKind::Io), "{kind:?}, {failure:?}");
            // A commit that had no room did not happen.
            let possible = if matches!(failure, Failure::Beyond(_)) { 1 } else { 2 };
            let found = read(&store.to_vec());
            let is_found = |commit: &(usize, String)| commit.1 == found;
            assert!(commits[returned - 1..].iter().take(possible).any(is_found), "{kind:?}, {failure:?}");
        }
    }
}

#[test]
fn a_log_that_another_library_has_outdated_is_ignored() {
    let (store, _) = run(Kind::Classic, false);
    let mut logs = 0;
    store.kills(|Crash { image, .. }| {
        if image[image.len() - 512..].starts_with(b"ESKERCL1") {
            logs += 1;
            let other = start(Kind::Classic);
            let outdated = [&other, &image[other.len()..]].concat();
            let opened = Arc::new(Memory::new(outdated));
            let file = File::from_store(opened, Access::Edit, &Options::default()).unwrap();
            assert!(contents(&file).unwrap() == read(&other));
        }
    });
    assert!(logs > 3);
}
