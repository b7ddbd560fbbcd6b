//! A writer stopped at every write and sync. The history must be as it was before the change in flight, or after.

use std::sync::Arc;

use esker_array::{Datatype, Elements, Selection};
use esker_error::{ErrorKind, Result};
use esker_hdf5::Options;
use esker_store::faults::{Crash, Failure, Injector};
use esker_store::{Access, Memory};
use esker_versions::{History, Template};

use crate::workload::*;

/// Commits, deletes and rewrites versions, and calls `committed` at the start and after each.
fn work(store: &Arc<Injector>, durable: bool, mut committed: impl FnMut(&History)) -> Result<()> {
    // So little memory that chunks reach the file before their commit.
    let options = Options { durable, working_memory: 16 << 10, ..Options::default() };
    let history = open_with(store.clone(), Access::Edit, &options)?;
    let changes: [&dyn Fn() -> Result<()>; 7] = [
        &|| {
            add(&history, "a", |stage| {
                stage.budget = 1000;
                counting(stage, &[40, 30], &[16, 16], 0)?;
                let text =
                    Template { datatype: Datatype::string(true).into(), fill: Vec::new(), ..template(&[2]) };
                let words = Elements::from_strings(["a", "bc", "ab"]);
                stage.create_dataset(b"words", text, &[3])?;
                stage.write(b"words", &Selection::all(&[3]), &words.bytes, &words.heap)
            })
        },
        &|| add(&history, "b", |stage| set(stage, &[3, 3], 7)),
        &|| add(&history, "c", |stage| stage.resize(b"x", &[50, 20]).and_then(|()| stage.remove(b"words"))),
        &|| history.delete(&["a".into()]),
        &|| add(&history, "d", |stage| set(stage, &[49, 0], 9)),
        &|| history.delete(&["b".into(), "d".into()]),
        &|| history.rewrite(b"x", &template(&[25, 20])),
    ];
    committed(&history);
    for change in changes {
        change()?;
        history.file().commit()?;
        committed(&history);
    }
    history.file().close()
}

/// Each commit's contents, after how many steps it had returned.
fn record(durable: bool) -> (Arc<Injector>, Vec<(usize, Contents)>) {
    let (store, mut commits) = (Injector::new(empty_image()), Vec::new());
    work(&store, durable, |history| commits.push((store.steps(), contents(history).unwrap()))).unwrap();
    (store, commits)
}

/// The image holds commit `last` or the next. With `go_on`, a writer then adds a version that shares its chunks.
fn assert_commit(image: Vec<u8>, commits: &[(usize, Contents)], last: usize, go_on: bool, what: &str) {
    let store = Arc::new(Memory::new(image));
    let read = || open(store.clone(), Access::Read).and_then(|history| contents(&history));
    let found = read().unwrap_or_else(|error| panic!("{what}: {error}"));
    assert!(
        commits[last..].iter().take(2).any(|commit| commit.1 == found),
        "{what}: not commit {last} or the next"
    );
    if go_on {
        let history = open(store.clone(), Access::Edit).unwrap();
        let chunk = history.template(b"x").unwrap().map_or([16, 16][..].into(), |template| template.chunk);
        add(&history, "next", |stage| counting(stage, &[40, 30], &chunk, 0)).unwrap();
        history.file().close().unwrap();
        let (mut versions, _) = read().unwrap();
        let (_, added) = versions.remove(bstr::BStr::new("next")).unwrap();
        assert_eq!((versions, &added.last().unwrap().1.bytes), (found.0, &bytes(0..1200)), "{what}");
        assert_sound(store);
    }
}

fn assert_crash(Crash { steps, image }: Crash, commits: &[(usize, Contents)]) {
    let last = commits.partition_point(|commit| commit.0 <= steps).saturating_sub(1);
    assert_commit(image, commits, last, steps % 4 == 0, &format!("step {steps}"));
}

#[test]
fn a_kill_at_any_step_leaves_whole_versions() {
    let (store, commits) = record(false);
    store.kills(|crash| assert_crash(crash, &commits));
}

#[test]
fn a_loss_of_power_at_any_step_leaves_whole_versions() {
    let (store, commits) = record(true);
    store.power_losses(0, 2, |crash| assert_crash(crash, &commits));
}

#[test]
fn an_error_at_any_step_leaves_whole_versions() {
    let (whole, commits) = record(false);
    for step in 0..whole.steps() {
        let (store, mut returned) = (Injector::new(empty_image()), 0usize);
        store.fail(Some(if step % 3 == 0 { Failure::From(step) } else { Failure::At(step) }));
        let outcome = work(&store, false, |_| returned += 1);
        assert!(
            outcome.as_ref().err().is_none_or(|error| error.kind() == ErrorKind::Io),
            "step {step}: {outcome:?}"
        );
        assert_commit(
            store.to_vec(),
            &commits,
            returned.saturating_sub(1),
            step % 4 == 0,
            &format!("step {step}"),
        );
    }
}
