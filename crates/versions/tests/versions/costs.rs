//! What versions cost, counted in reads, writes and bytes.

use std::sync::Arc;

use esker_array::Selection;
use esker_hdf5::Options;
use esker_store::faults::Counting;
use esker_store::{Access, Memory, Store};
use esker_versions::{History, Stage};

use crate::workload::*;

/// A dataset of 16 chunks of 16 KiB.
const SHAPE: [u64; 2] = [256, 256];
const CHUNK: [u64; 2] = [64, 64];
const CHUNK_BYTES: u64 = 16 << 10;

fn started() -> (Arc<Counting>, History) {
    let store = Counting::new(Arc::new(Memory::default()));
    let history = open(store.clone(), Access::Create).unwrap();
    add(&history, "0", |stage| counting(stage, &SHAPE, &CHUNK, 0)).unwrap();
    (store, history)
}

fn stored_chunks(history: &History) -> u64 {
    history.raw_data(b"x").unwrap().unwrap().stored_size().unwrap() / CHUNK_BYTES
}

#[test]
fn committing_and_opening_cost_no_more_after_many_versions() {
    let store = Counting::new(Arc::new(Memory::default()));
    let history = open(store.clone(), Access::Create).unwrap();
    add(&history, "0", |stage| counting(stage, &[32, 32], &[16, 16], 0)).unwrap();
    let mut next = 0;
    let mut costs_after = |count: i32| {
        let mut writes = Vec::new();
        while next < count {
            next += 1;
            store.take();
            add(&history, &next.to_string(), |stage| set(stage, &[0, 0], -next)).unwrap();
            writes.push(store.take().bytes_written);
        }
        let reader = open(store.clone(), Access::Read).unwrap();
        dataset(&reader, &reader.current().unwrap().to_string())
            .unwrap()
            .read(&Selection::all(&[32, 32]))
            .unwrap();
        (writes.iter().rev().take(20).sum::<u64>(), store.take().reads)
    };
    let (few, many) = (costs_after(40), costs_after(400));
    assert!(many.0 < 2 * few.0 && many.1 <= few.1 + 10, "{few:?}, then {many:?}");
}

#[test]
fn changing_one_element_reads_and_stores_one_chunk() {
    let (store, history) = started();
    history.file().close().unwrap();
    let history = open(store.clone(), Access::Edit).unwrap();
    store.take();
    add(&history, "1", |stage| set(stage, &[100, 100], 7)).unwrap();
    let counts = store.take();
    assert!(counts.bytes_read < 3 * CHUNK_BYTES && counts.bytes_written < 3 * CHUNK_BYTES, "{counts:?}");
    assert_eq!(history.bytes_added(&history.list().unwrap()).unwrap(), [16 * CHUNK_BYTES, CHUNK_BYTES]);
}

#[test]
fn a_chunk_that_any_version_has_had_is_not_stored_again() {
    let (_, history) = started();
    add(&history, "1", |stage| set(stage, &[0, 0], 7)).unwrap();
    add(&history, "2", |stage| set(stage, &[0, 0], 0)).unwrap();
    add(&history, "3", |stage| stage.remove(b"x")).unwrap();
    add(&history, "4", |stage| counting(stage, &SHAPE, &CHUNK, 0)).unwrap();
    assert_eq!(stored_chunks(&history), 17);
}

#[test]
fn changes_beyond_the_budget_go_to_the_file() {
    let store = Counting::new(Arc::new(Memory::default()));
    let options = Options { working_memory: 1 << 20, ..Options::default() };
    let history = open_with(store.clone(), Access::Create, &options).unwrap();
    // It has 4 MiB.
    let (shape, values) = ([1024, 1024], [1, 2, 3, 4, 5, 6, 7, 8].repeat(1 << 19));
    for (budget, spills) in [(5 << 20, false), (1 << 19, true)] {
        let mut stage = Stage::new(&history, b"v", None).unwrap();
        stage.budget = budget;
        stage.create_dataset(b"x", template(&[256, 256]), &shape).unwrap();
        stage.write(b"x", &Selection::all(&shape), &values, &[]).unwrap();
        assert_eq!(store.take().bytes_written > 2 << 20, spills);
        assert!(stage.dataset(b"x").unwrap().read(&Selection::all(&shape)).unwrap().bytes == values);
    }
}

#[test]
fn deleting_reads_no_chunk_and_later_versions_take_the_space() {
    let (store, mut history) = started();
    let mut sizes = Vec::new();
    for round in 1..12 {
        add(&history, &round.to_string(), |stage| counting(stage, &SHAPE, &CHUNK, round << 16)).unwrap();
        store.take();
        history.delete(&[(round - 1).to_string().into()]).unwrap();
        history.file().commit().unwrap();
        let counts = store.take();
        assert!(counts.bytes_read + counts.bytes_written < 4 * CHUNK_BYTES, "{counts:?}");
        assert_eq!(stored_chunks(&history), 16);
        history.file().close().unwrap();
        sizes.push(store.size().unwrap());
        history = open(store.clone(), Access::Edit).unwrap();
    }
    assert!(sizes.iter().all(|&size| size < 40 * CHUNK_BYTES), "{sizes:?}");
}

#[test]
fn an_unchanged_dataset_can_be_one_link() {
    let (_, history) = started();
    for (name, parent, link) in [("1", "0", true), ("2", "1", false)] {
        add(&history, name, |stage| {
            stage.link_unchanged = link;
            Ok(())
        })
        .unwrap();
        assert_eq!(*dataset(&history, name).unwrap() == *dataset(&history, parent).unwrap(), link);
    }
}
