//! Version 1 B-trees of chunks, as a reader without the log finds them after each write.

use std::collections::BTreeMap;
use std::sync::Arc;

use esker_array::Datatype;
use esker_codec::Filter;
use esker_hdf5::{Dataset, DatasetSpec, Dataspace, File, Layout, Options, UNLIMITED};
use esker_store::faults::{Counting, Crash, Injector};
use esker_store::{Access, Memory};
use fastrand::Rng;

use crate::workload::{faults, seeds};

/// An empty file whose nodes have four children, so that a few chunks make a deep tree.
const SMALL_NODES: &[u8] = include_bytes!("../../../../tests/fixtures/small_nodes.h5");

/// A row, a column, and the axis of an element's bytes.
type Key = [u64; 3];
/// Each chunk's stored bytes.
type Chunks = BTreeMap<Key, Vec<u8>>;

struct Node {
    address: u64,
    level: u8,
    siblings: [u64; 2],
    keys: Vec<Key>,
    sizes: Vec<usize>,
    children: Vec<u64>,
}

fn word(image: &[u8], at: usize) -> u64 {
    u64::from_le_bytes(*image[at..].first_chunk().unwrap())
}

impl Node {
    fn read(image: &[u8], address: u64) -> Self {
        let bytes = &image[address as usize..];
        assert!(bytes.starts_with(b"TREE\x01"));
        let starts = || (0..=usize::from(bytes[6])).map(|n| 24 + 40 * n);
        Self {
            address,
            level: bytes[5],
            siblings: [8, 16].map(|at| word(bytes, at)),
            keys: starts().map(|at| [8, 16, 24].map(|field| word(bytes, at + field))).collect(),
            sizes: starts().map(|at| word(bytes, at) as u32 as usize).collect(),
            children: starts().skip(1).map(|at| word(bytes, at - 8)).collect(),
        }
    }

    fn bounds(&self) -> [Key; 2] {
        [self.keys[0], self.keys[self.children.len()]]
    }
}

fn root(image: &[u8], header: u64) -> Option<Node> {
    let header = &image[header as usize..];
    let root = word(header, 3 + header.windows(3).position(|layout| layout == [3, 2, 3]).unwrap());
    (root != u64::MAX).then(|| Node::read(image, root))
}

/// The chunks of the dataset whose header is at `header`, in a tree that a stock writer could go on with.
fn chunks(image: &[u8], header: u64, is_whole_commit: bool) -> Chunks {
    let mut level = Vec::from_iter(root(image, header));
    loop {
        for (n, node) in level.iter().enumerate() {
            assert!(node.keys.is_sorted_by(|a, b| a < b) && !node.children.is_empty(), "{:?}", node.keys);
            let neighbours =
                [n.wrapping_sub(1), n + 1].map(|n| level.get(n).map_or(u64::MAX, |it| it.address));
            assert!(node.siblings == neighbours || !is_whole_commit);
        }
        if level.first().is_none_or(|node| node.level == 0) {
            let entries = level.iter().flat_map(|leaf| leaf.children.iter().zip(&leaf.keys).zip(&leaf.sizes));
            return entries
                .map(|((&at, &key), &size)| (key, image[at as usize..][..size].to_vec()))
                .collect();
        }
        let mut below = Vec::new();
        for (number, parent) in level.iter().enumerate() {
            for (n, &child) in parent.children.iter().enumerate() {
                let child = Node::read(image, child);
                let ([first, end], given) = (child.bounds(), parent.keys[n + 1]);
                assert_eq!((child.level + 1, first), (parent.level, parent.keys[n]));
                // Only the right edge may be loose, and only so that a parent has room to spare.
                let is_last = number + 1 == level.len() && n + 1 == parent.children.len();
                assert!(end == given || (is_last && end < given), "{end:?} under {given:?}");
                assert!(child.keys[child.children.len() - 1] < given);
                below.push(child);
            }
        }
        level = below;
    }
}

fn create(file: &File, shape: [u64; 2]) -> Dataset {
    let spec = DatasetSpec {
        layout: Layout::Chunked([1, 1][..].into()),
        filters: vec![Filter::deflate(1)],
        ..DatasetSpec::new(Datatype::U8, Dataspace::new(&shape, &[UNLIMITED; 2]))
    };
    let dataset = file.create_dataset(&spec).unwrap();
    file.root().insert(b"tree", &dataset).unwrap();
    dataset
}

/// Appends, overwrites, inserts or shrinks. The chunks are never decoded, so they can be any bytes.
fn edit(rng: &mut Rng, dataset: &Dataset, model: &mut Chunks, most: u64) {
    let (shape, kind) = (dataset.shape().unwrap(), rng.u8(..10));
    let (rows, columns) = (shape[0], shape[1]);
    let (shape, places): ([u64; 2], Vec<[u64; 2]>) = match kind {
        0..4 => {
            let more = if kind == 0 { rng.u64(1..most) } else { 1 };
            let places = (rows..rows + more).flat_map(|row| (0..columns).map(move |column| [row, column]));
            ([rows + more, columns], places.filter(|_| rng.u8(..5) > 0).collect())
        }
        4 => ([rows, columns % 4 + 1], Vec::new()),
        5 => ([rows - rng.u64(..=rows.min(most)).min(rows - 1), columns], Vec::new()),
        6 => ([rows, columns], vec![[rows - 1, columns - 1]]),
        _ => ([rows, columns], (0..rng.u64(1..6)).map(|_| [rng.u64(..rows), rng.u64(..columns)]).collect()),
    };
    dataset.resize(&shape).unwrap();
    model.retain(|key, _| key[0] < shape[0] && key[1] < shape[1]);
    for [row, column] in places {
        let bytes = rng.u128(..).to_le_bytes()[..rng.usize(4..16)].to_vec();
        dataset.write_chunk(&[row, column], &bytes, 0).unwrap();
        model.insert([row, column, 0], bytes);
    }
}

#[test]
fn a_kill_at_any_write_leaves_a_valid_tree_with_every_chunk_that_both_commits_have() {
    for seed in seeds(6) {
        let (is_small, rng) = (seed % 3 > 0, &mut Rng::with_seed(seed));
        let store = Injector::new(if is_small { SMALL_NODES.to_vec() } else { Vec::new() });
        let file = File::from_store(store.clone(), Access::EditOrCreate, &Options::default()).unwrap();
        let (dataset, mut model) = (create(&file, [1, 2]), Chunks::new());
        if seed % 2 == 1 { file.set_swmr() } else { file.commit() }.unwrap();
        let (header, mut commits) = (dataset.address(), vec![(store.steps(), model.clone())]);
        for _ in 0..80 {
            (0..rng.u8(1..3)).for_each(|_| edit(rng, &dataset, &mut model, if is_small { 12 } else { 60 }));
            file.commit().unwrap();
            assert!(chunks(&store.to_vec(), header, true) == model, "seed {seed}");
            commits.push((store.steps(), model.clone()));
        }
        file.close().unwrap();
        store.kills(|Crash { steps, image }| {
            let next = commits.partition_point(|commit| commit.0 <= steps);
            let [(_, before), (_, after), ..] = &commits[next.saturating_sub(1)..] else { return };
            let found = if next == 0 { Chunks::new() } else { chunks(&image, header, false) };
            let is_known = |(key, bytes)| [before, after].iter().any(|commit| commit.get(key) == Some(bytes));
            assert!(found.iter().all(is_known), "seed {seed}, step {steps}");
            let is_kept = |key| found.contains_key(key) || !after.contains_key(key);
            assert!(before.keys().all(is_kept), "seed {seed}, step {steps}");
        });
    }
}

#[test]
fn a_kill_during_an_append_leaves_no_node_that_its_neighbour_does_not_point_back_to() {
    let store = Injector::new(Vec::new());
    let file = File::from_store(store.clone(), Access::Create, &Options::default()).unwrap();
    let dataset = create(&file, [400, 1]);
    file.commit().unwrap();
    let (header, first) = (dataset.address(), store.steps());
    (0..400).for_each(|row| dataset.write_chunk(&[row, 0], b"row", 0).and_then(|()| file.commit()).unwrap());
    store.kills(|Crash { steps, image }| {
        let root = (steps > first).then(|| root(&image, header)).flatten().filter(|root| root.level > 0);
        let leaves: Vec<_> =
            root.iter().flat_map(|root| &root.children).map(|&at| Node::read(&image, at)).collect();
        let are_linked =
            |pair: &[Node]| [pair[0].siblings[1], pair[1].siblings[0]] == [pair[1].address, pair[0].address];
        assert!(leaves.windows(2).all(are_linked), "step {steps}");
    });
}

#[test]
fn check_finds_a_node_that_points_past_its_neighbour() {
    let store = Arc::new(Memory::new(SMALL_NODES.to_vec()));
    let file = File::from_store(store.clone(), Access::Edit, &Options::default()).unwrap();
    let dataset = create(&file, [12, 1]);
    dataset.write_from(&esker_array::Selection::all(&[12, 1]), &[1; 12]).and_then(|()| file.close()).unwrap();
    let mut image = store.to_vec();
    let leaves = root(&image, dataset.address()).unwrap().children;
    image[leaves[2] as usize + 8..][..8].copy_from_slice(&leaves[0].to_le_bytes());
    assert_eq!(faults(store), [""; 0]);
    assert!(faults(Arc::new(Memory::new(image))).concat().contains("not linked with its neighbour"));
}

#[test]
fn a_transaction_may_change_a_tree_many_times_and_roll_back() {
    for seed in seeds(4) {
        let (store, rng) = (Arc::new(Memory::new(SMALL_NODES.to_vec())), &mut Rng::with_seed(seed));
        let options = Options { working_memory: 2 << 10, ..Options::default() };
        let file = File::from_store(store.clone(), Access::Edit, &options).unwrap();
        let (dataset, mut committed) = (create(&file, [1, 2]), Chunks::new());
        file.commit().unwrap();
        for round in 0..40 {
            let mut model = committed.clone();
            (0..6).for_each(|_| edit(rng, &dataset, &mut model, 12));
            if round % 5 == 4 { file.rollback() } else { file.commit().map(|()| committed = model) }.unwrap();
            assert!(chunks(&store.to_vec(), dataset.address(), true) == committed, "seed {seed}");
        }
        dataset.resize(&[0, 0]).and_then(|()| file.close()).unwrap();
        assert_eq!(faults(store), [""; 0]);
    }
}

#[test]
fn a_change_costs_its_own_path_however_large_the_tree() {
    let cost = |rows: u64, changed: [u64; 2]| {
        let store = Counting::new(Arc::new(Memory::default()));
        let file = File::from_store(store.clone(), Access::Create, &Options::default()).unwrap();
        let dataset = create(&file, [rows + 1, 2]);
        (0..rows).for_each(|row| dataset.write_chunk(&[row, 0], b"old", 0).unwrap());
        file.close().unwrap();
        let file = File::from_store(store.clone(), Access::Edit, &Options::default()).unwrap();
        let dataset = file.root().get(b"tree").unwrap().into_dataset().unwrap();
        store.take();
        dataset.write_chunk(&changed, b"new", 0).and_then(|()| file.commit()).unwrap();
        store.take()
    };
    for rows in [5_000, 50_000] {
        let [appending, replacing, inserting] =
            [[rows, 0], [rows / 2, 0], [rows / 2, 1]].map(|at| cost(rows, at));
        for counts in [appending, replacing] {
            assert!(counts.bytes_read < 20_000 && counts.bytes_written < 8_000, "{counts:?}");
        }
        assert!(inserting.bytes_read < 60_000 && inserting.bytes_written < 30_000, "{inserting:?}");
    }
}
