//! Large writes to space that is committed: how often each byte is written, and how large the file is left.

use std::sync::Arc;

use esker_array::{Datatype, Selection};
use esker_codec::Filter;
use esker_hdf5::{Dataset, DatasetSpec, Dataspace, File, FileSpace, Fill, Layout, Options};
use esker_store::faults::{Counting, Crash, Injector};
use esker_store::{Access, Memory, Store};
use fastrand::Rng;

use crate::crashes::{assert_recovers, read};
use crate::workload::{STOCK, digest, empty, faults, seeds_and, space};

const ROWS: u64 = 16;

fn open(store: Arc<dyn Store>, durable: bool) -> File {
    File::from_store(store, Access::EditOrCreate, &Options { durable, ..Options::default() }).unwrap()
}

/// Contiguous, in plain chunks of four rows, and in deflated ones.
fn specs(width: u64) -> [DatasetSpec; 3] {
    let spec = || DatasetSpec::new(Datatype::U8, Dataspace::fixed(&[ROWS, width]));
    let chunked = |filters| DatasetSpec { layout: Layout::Chunked([4, width][..].into()), filters, ..spec() };
    [spec(), chunked(vec![]), chunked(vec![Filter::deflate(1)])]
}

fn add(file: &File, name: &[u8], spec: &DatasetSpec) -> Dataset {
    file.root().insert(name, &file.create_dataset(spec).unwrap()).unwrap();
    file.root().get(name).unwrap().into_dataset().unwrap()
}

fn write(file: &File, rows: std::ops::Range<u64>, rng: &mut Rng) {
    let dataset = file.root().get(b"x").unwrap().into_dataset().unwrap();
    let shape = [rows.end - rows.start, dataset.shape().unwrap()[1]];
    let mut values = vec![0; (shape[0] * shape[1]) as usize];
    rng.fill(&mut values);
    dataset.write_from(&Selection::block(&[rows.start, 0], &shape), &values).unwrap();
}

fn image(spec: &DatasetSpec) -> Vec<u8> {
    image_with(spec, FileSpace::default())
}

fn image_with(spec: &DatasetSpec, space: FileSpace) -> Vec<u8> {
    let store = Arc::new(Memory::new(empty(&Options { space, ..Options::default() })));
    let file = open(store.clone(), false);
    add(&file, b"x", spec);
    write(&file, 0..ROWS, &mut Rng::with_seed(0));
    file.close().unwrap();
    store.to_vec()
}

#[test]
fn the_frames_of_a_stack_are_written_once_and_seldom_synced() {
    const WIDTH: u64 = 100_000;
    let [contiguous, chunked, _] = specs(WIDTH);
    let fill = Fill { value: Some(vec![9].into()), ..Fill::default() };
    let filled = DatasetSpec { fill, ..specs(WIDTH).into_iter().next().unwrap() };
    for spec in [contiguous, chunked, filled] {
        let store = Counting::new(Injector::new(STOCK.to_vec()));
        let (file, rng) = (open(store.clone(), false), &mut Rng::with_seed(0));
        add(&file, b"x", &spec);
        for row in 0..ROWS {
            write(&file, row..row + 1, rng);
            file.commit().unwrap();
            let counts = store.take();
            assert!(row % 4 == 0 || (counts.bytes_written < WIDTH + 1000 && counts.syncs == 0), "{counts:?}");
        }
    }
}

#[test]
fn a_large_overwrite_is_written_twice_and_leaves_the_file_as_large_as_it_was() {
    const WIDTH: u64 = 1 << 20;
    for spec in specs(WIDTH) {
        let before = image(&spec);
        for (rows, step) in [(ROWS, ROWS), (ROWS - 4, ROWS - 4), (ROWS, 4)] {
            let (memory, rng) = (Arc::new(Memory::new(before.clone())), &mut Rng::with_seed(1));
            let store = Counting::new(memory.clone());
            let file = open(store.clone(), false);
            (0..rows).step_by(step as usize).for_each(|row| write(&file, row..row + step, rng));
            file.commit().unwrap();
            let later = add(&file, b"later", &specs(100)[0]);
            later.write_from(&Selection::all(&[ROWS, 100]), &[1; 1600]).unwrap();
            let expected = digest(&file).unwrap();
            file.close().unwrap();
            let (written, size) = (store.take().bytes_written, memory.to_vec().len());
            let what = format!("{:?}, {rows} by {step}: wrote {written}, left {size}", spec.layout);
            assert!(written < 2 * rows * WIDTH + 50_000 && size < before.len() + 50_000, "{what}");
            assert_eq!(read(&memory.to_vec()).unwrap(), expected);
            assert_eq!(faults(memory), [""; 0]);
        }
    }
}

#[test]
fn deleting_an_array_and_writing_it_again_leaves_the_file_as_large_as_it_was() {
    for (spec, commits) in specs(50_000).iter().flat_map(|spec| [(spec, false), (spec, true)]) {
        let before = image(spec);
        let store = Injector::new(before.clone());
        let file = open(store.clone(), false);
        file.root().remove(b"x").unwrap();
        commits.then(|| file.commit().unwrap());
        add(&file, b"x", spec);
        write(&file, 0..ROWS, &mut Rng::with_seed(1));
        let expected = digest(&file).unwrap();
        file.close().unwrap();
        assert!(store.to_vec().len() < before.len() + 20_000, "{:?}, {commits}", spec.layout);
        assert_eq!(read(&store.to_vec()).unwrap(), expected);
    }
}

#[test]
fn temporary_arrays_share_their_room_within_one_transaction() {
    for spec in specs(10_000) {
        let (store, rng) = (Arc::new(Memory::default()), &mut Rng::with_seed(0));
        let file = open(store.clone(), false);
        for _ in 0..30 {
            add(&file, b"x", &spec);
            write(&file, 0..ROWS, rng);
            file.root().get(b"x").and_then(|it| it.into_dataset()?.encode_chunks()).unwrap();
            file.root().remove(b"x").unwrap();
        }
        assert!(store.size().unwrap() < 500_000);
        file.close().unwrap();
        assert_eq!(faults(store), [""; 0]);
    }
}

#[test]
fn a_crash_while_closing_moves_the_values_back_loses_none() {
    for seed in seeds_and(3, 3) {
        let before = image_with(&specs(24_000)[seed as usize % 3], space(seed));
        let (store, durable) = (Injector::new(before.clone()), seed % 2 == 1);
        let file = open(store.clone(), durable);
        write(&file, 0..ROWS, &mut Rng::with_seed(seed + 1));
        file.commit().unwrap();
        let (committed, old, new) = (store.steps(), read(&before).unwrap(), digest(&file).unwrap());
        file.close().unwrap();
        let page = space(seed).page().unwrap_or(0) as usize;
        assert!(store.to_vec().len() < before.len() + 20_000 + 2 * page, "seed {seed}");
        let (closed, mut count) = (store.steps(), 0);
        let mut check = |Crash { steps, image }, safe_from| {
            let (what, found) = (format!("seed {seed}, step {steps}"), read(&image).unwrap());
            assert!(found == new || (found == old && steps < safe_from), "{what}");
            count += 1;
            if count % 16 == 0 {
                assert_recovers(image, found, &what);
            }
        };
        store.kills(|crash| check(crash, committed));
        store.power_losses(seed, 2, |crash| check(crash, if durable { committed } else { closed }));
    }
}

#[test]
fn a_rollback_keeps_an_object_whose_deletion_was_written_early() {
    let store = Arc::new(Memory::new(image(&specs(10)[0])));
    let options = Options { working_memory: 0, ..Options::default() };
    let file = File::from_store(store.clone(), Access::Edit, &options).unwrap();
    let before = digest(&file).unwrap();
    file.root().remove(b"x").unwrap();
    file.rollback().unwrap();
    file.close().unwrap();
    assert_eq!(read(&store.to_vec()).unwrap(), before);
}
