//! What commits and reads cost, in reads, writes and space.

use std::sync::Arc;

use esker_array::{Datatype, Elements, Selection};
use esker_codec::Filter;
use esker_hdf5::{Dataset, DatasetSpec, Dataspace, ExternalFile, File, Layout, Options, UNLIMITED};
use esker_store::faults::{Counting, Counts};
use esker_store::{Access, Memory, Store};
use fastrand::Rng;

use crate::workload::{edit, faults, seeds};

fn signals(count: usize, options: &Options) -> (Arc<Counting>, File, Vec<Dataset>) {
    let store = Counting::new(Arc::new(Memory::default()));
    let file = File::from_store(store.clone(), Access::Create, options).unwrap();
    let spec = DatasetSpec {
        layout: Layout::Chunked([64][..].into()),
        ..DatasetSpec::new(Datatype::U8, Dataspace::new(&[0], &[UNLIMITED]))
    };
    let create = |n| {
        let dataset = file.create_dataset(&spec).unwrap();
        file.root().insert(format!("signal {n}").as_bytes(), &dataset).map(|()| dataset).unwrap()
    };
    let datasets = (0..count).map(create).collect();
    file.commit().unwrap();
    (store, file, datasets)
}

fn append(store: &Counting, file: &File, datasets: &[Dataset], round: u64) -> Counts {
    store.take();
    for dataset in datasets {
        dataset.resize(&[64 * (round + 1)]).unwrap();
        dataset.write_from(&Selection::block(&[64 * round], &[64]), &[round as u8; 64]).unwrap();
    }
    file.commit().unwrap();
    store.take()
}

#[test]
fn a_commit_to_one_dataset_of_many_costs_what_it_does_in_a_small_file() {
    let cost = |count: usize| {
        let (store, file, datasets) = signals(count, &Options::default());
        let rounds: Vec<_> =
            (0..12).map(|round| append(&store, &file, &datasets[count / 2..][..1], round)).collect();
        let most = |field: fn(&Counts) -> u64| rounds[1..].iter().map(field).max().unwrap();
        let warm = [
            most(|it| it.reads),
            most(|it| it.writes),
            most(|it| it.bytes_read),
            most(|it| it.bytes_written),
        ];
        file.close().unwrap();
        let file = File::from_store(store.clone(), Access::Edit, &Options::default()).unwrap();
        let dataset = file.root().get(format!("signal {}", count / 2).as_bytes()).unwrap();
        (warm, append(&store, &file, &[dataset.into_dataset().unwrap()], 12))
    };
    // In a file of fewer, a header and an index are so near each other that one write patches both.
    let ((few, cold_few), (many, cold_many)) = (cost(200), cost(100_000));
    // The first commit after opening also reads the list of holes, and erases it.
    let is_near = cold_many.reads <= cold_few.reads + 1 && cold_many.writes <= cold_few.writes + 1;
    assert!(
        is_near && cold_many.bytes_read < cold_few.bytes_read + 4096,
        "{cold_many:?} against {cold_few:?}"
    );
    assert!(many[0] <= few[0] && many[1] <= few[1], "{many:?} against {few:?}");
    assert!(many[2] <= 2 * few[2] && many[3] <= 2 * few[3], "{many:?} against {few:?}");
}

#[test]
fn a_round_takes_few_writes_and_late_rounds_no_more() {
    let (store, file, datasets) = signals(400, &Options::default());
    let costs: Vec<_> = (0..12).map(|round| append(&store, &file, &datasets, round)).collect();
    assert!(costs[11].writes < 50 && costs[11].reads < 50, "{:?}", costs[11]);

    let (store, file, datasets) = signals(2, &Options::default());
    let costs: Vec<_> = (0..1000).map(|round| append(&store, &file, &datasets, round)).collect();
    assert!(costs[999].writes <= costs[9].writes + 4, "{:?} against {:?}", costs[999], costs[9]);
}

#[test]
fn a_durable_commit_syncs_once() {
    let (store, file, datasets) = signals(3, &Options { durable: true, ..Options::default() });
    assert!((0..20).all(|round| append(&store, &file, &datasets, round).syncs == 1));
    file.commit().unwrap();
    assert_eq!(store.take(), Counts::default(), "a commit of nothing touches nothing");
}

#[test]
fn chunks_read_in_part_are_kept_at_once_or_from_the_second_sweep_on() {
    for (chunks, passes) in [(4, 1), (10, 2)] {
        let store = Counting::new(Arc::new(Memory::default()));
        let file = File::from_store(store.clone(), Access::Create, &Options::default()).unwrap();
        let shape = [4, chunks << 18];
        let spec = DatasetSpec {
            layout: Layout::Chunked([4, 1 << 18][..].into()),
            filters: vec![Filter::new(esker_codec::id::FLETCHER32, Vec::new())],
            ..DatasetSpec::new(Datatype::U8, Dataspace::fixed(&shape))
        };
        let dataset = file.create_dataset(&spec).unwrap();
        let rows: Vec<Vec<u8>> = (1..=4).map(|row| vec![row; shape[1] as usize]).collect();
        dataset.write_from(&Selection::all(&shape), &rows.concat()).unwrap();
        file.root().insert(b"rows", &dataset).unwrap();
        file.close().unwrap();

        let file = File::from_store(store.clone(), Access::Read, &Options::default()).unwrap();
        let dataset = || file.root().get(b"rows").unwrap().into_dataset().unwrap();
        store.take();
        for (row, values) in (0..).zip(&rows) {
            assert!(dataset().read(&Selection::block(&[row, 0], &[1, shape[1]])).unwrap().bytes == *values);
        }
        assert_eq!(store.take().bytes_read >> 20, passes * chunks);
    }
}

/// The largest size in each half of `rounds` commits, with the file closed after every `per_session` of them.
fn sizes(rounds: usize, per_session: usize, mut change: impl FnMut(&File, usize)) -> [u64; 2] {
    let (store, mut sizes) = (Arc::new(Memory::default()), [0; 2]);
    for first in (0..rounds).step_by(per_session) {
        let file = File::from_store(store.clone(), Access::EditOrCreate, &Options::default()).unwrap();
        for round in first..first + per_session {
            change(&file, round);
            file.commit().unwrap();
        }
        file.close().unwrap();
        sizes[2 * first / rounds] = sizes[2 * first / rounds].max(store.size().unwrap());
    }
    assert_eq!(faults(store), [""; 0]);
    sizes
}

#[test]
fn a_file_that_is_changed_at_random_for_ever_stops_growing() {
    for (seed, per_session) in seeds(1).flat_map(|seed| [(seed, 1), (seed, 50)]) {
        let rng = &mut Rng::with_seed(seed);
        let [early, late] = sizes(400, per_session, |file, _| edit(rng, file).unwrap());
        assert!(late < early + early / 4, "seed {seed}, {per_session} a session: {early}, then {late}");
    }
}

#[test]
fn the_space_of_each_kind_of_thing_is_reused() {
    fn text(object: &esker_hdf5::Object, name: &str, round: usize) {
        let (datatype, value) =
            (Datatype::string(true).into(), Elements::from_strings([format!("{round:90}")]));
        object.set_attribute(name.as_bytes(), &datatype, &Dataspace::fixed(&[]), &value).unwrap();
    }
    type Change = fn(&File, usize);
    let changes: [(&str, Change); 5] = [
        ("one string", |file, round| text(&file.root(), "status", round)),
        ("dense attributes", |file, round| text(&file.root(), &format!("note {}", round % 30), round)),
        ("a string that lasts beside one that does not", |file, round| {
            text(&file.root(), &format!("note {}", round % 5), round);
            text(&file.root(), "status", round);
        }),
        ("the names of external files", |file, round| {
            let layout =
                Layout::External(vec![ExternalFile { name: "x".repeat(300).into(), offset: 0, size: 1 }]);
            let spec = DatasetSpec { layout, ..DatasetSpec::new(Datatype::U8, Dataspace::fixed(&[1])) };
            (round > 0).then(|| file.root().remove(b"outside").unwrap());
            file.root().insert(b"outside", &file.create_dataset(&spec).unwrap()).unwrap();
        }),
        ("objects", |file, round| {
            let (root, group) = (file.root(), file.create_group(true).unwrap());
            (0..10).for_each(|n| text(&group, &format!("note {n}"), round));
            root.insert(format!("group {round:04}").as_bytes(), &group).unwrap();
            round.checked_sub(20).inspect(|old| root.remove(format!("group {old:04}").as_bytes()).unwrap());
        }),
    ];
    for ((what, change), per_session) in changes.into_iter().flat_map(|change| [(change, 1), (change, 50)]) {
        let [early, late] = sizes(if per_session == 1 { 200 } else { 800 }, per_session, change);
        assert!(late <= early + 8192, "{what}, {per_session} a session: {early}, then {late}");
    }
}
