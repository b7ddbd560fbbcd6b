use std::sync::Arc;

use esker_array::{Axis, Datatype, Elements, Selection};
use esker_error::ErrorKind;
use esker_store::{Access, Memory};
use fastrand::Rng;

use crate::format::Sizes;
use crate::*;

const FILL: i32 = -1;

fn new_file() -> File {
    File::from_store(Arc::new(Memory::default()), Access::Create, &Options::default()).unwrap()
}

fn bytes(values: &[i32]) -> Elements {
    values.iter().flat_map(|value| value.to_ne_bytes()).collect::<Vec<u8>>().into()
}

/// A dataset whose elements count up from `first`.
fn counting(file: &File, name: &str, shape: &[u64], layout: Layout, first: i32) -> Dataset {
    let dataset = file
        .create_dataset(&DatasetSpec { layout, ..DatasetSpec::new(Datatype::I32, Dataspace::fixed(shape)) })
        .unwrap();
    file.root().insert(name.as_bytes(), &dataset).unwrap();
    let values: Vec<i32> = (first..).take(shape.iter().product::<u64>() as usize).collect();
    dataset.write(&Selection::all(shape), &bytes(&values)).unwrap();
    dataset
}

fn mapping(name: &str, source: Region, target: Region) -> Mapping {
    Mapping { file: ".".into(), dataset: name.into(), source, target }
}

fn virtual_dataset(file: &File, name: &str, space: Dataspace, mappings: &[Mapping]) -> Dataset {
    let mut spec = DatasetSpec::new(Datatype::I32, space);
    spec.layout = Layout::Virtual(Arc::new(Mappings::new(mappings.iter().cloned()).unwrap()));
    spec.fill.value = Some(bytes(&[FILL]));
    let dataset = file.create_dataset(&spec).unwrap();
    file.root().insert(name.as_bytes(), &dataset).unwrap();
    dataset
}

/// The row-major numbers of a selection's elements.
fn offsets(selection: &Selection, shape: &[u64]) -> Vec<usize> {
    selection.0.iter().zip(shape).fold(vec![0], |offsets, (axis, &extent)| {
        let inner = |outer| (0..axis.count()).map(move |n| outer * extent as usize + axis.index(n) as usize);
        offsets.into_iter().flat_map(inner).collect()
    })
}

fn random_selection(rng: &mut Rng, shape: &[u64]) -> Selection {
    let mut axis = |extent: u64| match (rng.u8(..4), rng.u64(..extent), rng.u64(1..4)) {
        (0, ..) => Axis::range(0, extent),
        (1, _, count) => Axis::List((0..count * 2).map(|_| rng.u64(..extent)).collect()),
        (_, start, step) => Axis::Slice { start, step, count: rng.u64(1..=(extent - start).div_ceil(step)) },
    };
    shape.iter().map(|&extent| axis(extent)).collect()
}

/// A hyperslab, a product of lists or a ragged set of `shape`, with its elements' row-major numbers.
fn random_region(rng: &mut Rng, shape: &[u64]) -> (Region, Vec<usize>) {
    let list = |indices: Vec<u64>| Axis::List(indices.into());
    let (mut spans, mut even, mut uneven) = (Vec::new(), Selection::default(), Selection::default());
    for &extent in shape {
        let start = rng.u64(..extent);
        let block = rng.u64(1..=extent - start);
        let stride = block + rng.u64(..3);
        let count = rng.u64(..=(extent - start - block) / stride) + 1;
        spans.push(Span { start, stride, count, block });
        even.0.push(list((0..count * block).map(|n| start + n / block * stride + n % block).collect()));
        uneven.0.push(list((0..extent).filter(|&index| index == start || rng.bool()).collect()));
    }
    match rng.u8(..4) {
        0 => (Region::from_selection(&uneven).unwrap(), offsets(&uneven, shape)),
        1 => {
            let chosen: Vec<usize> = offsets(&Selection::all(shape), shape)
                .into_iter()
                .filter(|&n| n == 0 || rng.bool())
                .collect();
            let strides = esker_array::strides(shape, 1);
            let point =
                |n: usize| strides.iter().zip(shape).map(move |(stride, extent)| n as u64 / stride % extent);
            let corners = chosen.iter().flat_map(|&n| point(n).chain(point(n))).collect();
            (Region::Blocks { rank: shape.len(), corners }, chosen)
        }
        _ => (Region::hyperslab(spans), offsets(&even, shape)),
    }
}

fn check_reads(rng: &mut Rng, dataset: &Dataset, shape: &[u64], model: &[i32]) {
    for selection in [Selection::all(shape)].into_iter().chain((0..8).map(|_| random_selection(rng, shape))) {
        let expected: Vec<i32> = offsets(&selection, shape).into_iter().map(|n| model[n]).collect();
        assert_eq!(
            dataset.read(&selection).unwrap(),
            bytes(&expected),
            "{selection:?} of {:?}",
            dataset.layout()
        );
    }
}

#[test]
fn any_mappings_read_and_write_as_a_loop_over_them_would() {
    for seed in 0..250 {
        let (rng, file) = (&mut Rng::with_seed(seed), new_file());
        let mut random_shape = || (0..rng.usize(1..4)).map(|_| rng.u64(1..7)).collect::<Vec<_>>();
        let (shape, source_shape) = (random_shape(), random_shape());
        counting(&file, "source", &source_shape, Layout::Contiguous, 0);
        let (mut model, mut mappings) = (vec![FILL; shape.iter().product::<u64>() as usize], Vec::new());
        for _ in 0..rng.usize(..120) {
            let ((source, from), (target, to)) =
                (random_region(rng, &source_shape), random_region(rng, &shape));
            if from.len() == to.len() {
                let name = if rng.u8(..8) == 0 { "missing" } else { "source" };
                to.iter()
                    .zip(from)
                    .filter(|_| name == "source")
                    .for_each(|(&to, from)| model[to] = from as i32);
                mappings.push(mapping(name, source, target));
            }
        }
        let dataset = virtual_dataset(&file, "virtual", Dataspace::fixed(&shape), &mappings);
        check_reads(rng, &dataset, &shape, &model);

        let selection = random_selection(rng, &shape);
        let places = offsets(&selection, &shape);
        let written = dataset.write(&selection, &bytes(&vec![1000; places.len()]));
        if places.iter().any(|&place| model[place] == FILL) {
            assert_eq!(written.unwrap_err().kind(), ErrorKind::Misuse);
            check_reads(rng, &dataset, &shape, &model);
        } else {
            written.unwrap();
            assert_eq!(dataset.read(&selection).unwrap(), bytes(&vec![1000; places.len()]));
        }
    }
}

#[test]
fn mappings_of_whole_chunks_read_as_a_loop_over_them_would() {
    for seed in 0..150 {
        let (rng, file) = (&mut Rng::with_seed(seed), new_file());
        let (shape, chunk) = ([rng.u64(1..12), rng.u64(1..12)], [rng.u64(1..5), rng.u64(1..5)]);
        let stack = [20 * chunk[0], chunk[1]];
        counting(&file, "raw", &stack, Layout::Chunked(chunk[..].into()), 0);
        let (mut model, mut mappings) = (vec![FILL; (shape[0] * shape[1]) as usize], Vec::new());
        for row in (0..shape[0]).step_by(chunk[0] as usize) {
            for column in (0..shape[1]).step_by(chunk[1] as usize) {
                let mut count = [chunk[0].min(shape[0] - row), chunk[1].min(shape[1] - column)];
                let mut origin = [rng.u64(..19) * chunk[0], 0];
                // Now and then a cell is empty, is not filled, or is not a chunk.
                match rng.u8(..40) {
                    0..5 => continue,
                    5 => count[1] = 1,
                    6 => origin[0] += 1,
                    _ => {}
                }
                let from = offsets(&Selection::block(&origin, &count), &stack);
                let to = offsets(&Selection::block(&[row, column], &count), &shape);
                to.into_iter().zip(from).for_each(|(to, from)| model[to] = from as i32);
                mappings.push(mapping(
                    "raw",
                    Region::block(&origin, &count),
                    Region::block(&[row, column], &count),
                ));
            }
        }
        let dataset = virtual_dataset(&file, "virtual", Dataspace::fixed(&shape), &mappings);
        check_reads(rng, &dataset, &shape, &model);
        file.commit().unwrap();
        check_reads(rng, &dataset, &shape, &model);
    }
}

#[test]
fn unlimited_mappings_end_with_their_sources() {
    let file = new_file();
    let endless = |start, stride, block| Region::hyperslab([Span { start, stride, count: u64::MAX, block }]);
    let mappings = [
        mapping("long", endless(0, 1, 1), endless(0, 4, 2)),
        mapping("100%%-%b", Region::All, endless(2, 4, 2)),
    ];
    let dataset = virtual_dataset(&file, "virtual", Dataspace::new(&[0], &[u64::MAX]), &mappings);
    assert_eq!(dataset.shape().unwrap()[..], [0]);
    counting(&file, "long", &[7], Layout::Contiguous, 0);
    counting(&file, "100%-0", &[2], Layout::Contiguous, 10);
    counting(&file, "100%-2", &[2], Layout::Contiguous, 30);
    assert_eq!(dataset.shape().unwrap()[..], [13]);
    let model = [0, 1, 10, 11, 2, 3, FILL, FILL, 4, 5, FILL, FILL, 6];
    check_reads(&mut Rng::with_seed(0), &dataset, &[13], &model);
}

#[test]
fn circles_and_doubling_chains_end_in_an_error() {
    let (file, space, all) = (new_file(), Dataspace::fixed(&[2]), Selection::all(&[2]));
    let whole = |name: &str| mapping(name, Region::All, Region::All);
    let circle = virtual_dataset(&file, "circle", space.clone(), &[whole("circle")]);
    assert_eq!(circle.read(&all).unwrap_err().kind(), ErrorKind::Limit);
    counting(&file, "0", &[2], Layout::Contiguous, 5);
    let level = |n: usize| {
        virtual_dataset(&file, &(n + 1).to_string(), space.clone(), &vec![whole(&n.to_string()); 2])
    };
    let chain: Vec<_> = (0..30).map(level).collect();
    assert_eq!(chain[3].read(&all).unwrap(), bytes(&[5, 6]));
    assert_eq!(chain[29].read(&all).unwrap_err().kind(), ErrorKind::Limit);
}

#[test]
fn patched_mappings_encode_as_new_ones_do() {
    let rng = &mut Rng::with_seed(0);
    let mut random = |name| mapping(name, Region::All, random_region(rng, &[9, 9]).0);
    let mut list: Vec<Mapping> = (0..50).map(|n| random(["a", "b"][n % 2])).collect();
    let mut patched = Mappings::new(list.clone()).unwrap();
    list[0].target = Region::block(&[1 << 40, 0], &[1, 1]);
    list[1].target = Region::Blocks { rank: 1, corners: vec![0, 1, 1 << 40, 1 << 41] };
    list[2..20].fill_with(|| random("c"));
    (0..20).for_each(|n| patched.set(n, &list[n]).unwrap());
    let encoded = patched.encode(Sizes::EIGHT).unwrap();
    assert_eq!(encoded, Mappings::new(list.clone()).unwrap().encode(Sizes::EIGHT).unwrap());
    let decoded = Mappings::decode(&encoded, Sizes::EIGHT).unwrap();
    assert_eq!(
        (&decoded, decoded.get(0).unwrap(), decoded.get(1).unwrap()),
        (&patched, list[0].clone(), list[1].clone())
    );
    assert!(
        (0..encoded.len()).step_by(97).all(|len| Mappings::decode(&encoded[..len], Sizes::EIGHT).is_err())
    );
}

#[test]
fn a_source_that_is_replaced_is_found_anew() {
    let (file, all, block) = (new_file(), Selection::all(&[2]), Region::block(&[0], &[2]));
    let source = |first| counting(&file, "raw", &[2], Layout::Chunked([2][..].into()), first);
    let dataset =
        virtual_dataset(&file, "virtual", Dataspace::fixed(&[2]), &[mapping("raw", block.clone(), block)]);
    source(1);
    file.commit().unwrap();
    assert_eq!(dataset.read(&all).unwrap(), bytes(&[1, 2]));
    file.root().move_link(b"raw", &file.root(), b"moved").unwrap();
    assert_eq!(dataset.read(&all).unwrap(), bytes(&[FILL, FILL]));
    source(7);
    assert_eq!(dataset.read(&all).unwrap(), bytes(&[7, 8]));
    file.rollback().unwrap();
    assert_eq!(dataset.read(&all).unwrap(), bytes(&[1, 2]));
}

#[test]
fn many_source_files_are_not_all_open_at_once() {
    let (folder, count) = (tempfile::tempdir().unwrap(), 300);
    let create = |name: &str| File::open_with(folder.path().join(name), Access::Create, &Options::default());
    let part = |n: u64| {
        counting(&create(&n.to_string()).unwrap(), "x", &[1], Layout::Contiguous, n as i32);
        Mapping { file: n.to_string().into(), ..mapping("x", Region::All, Region::block(&[n], &[1])) }
    };
    let file = create("all").unwrap();
    let all = virtual_dataset(&file, "v", Dataspace::fixed(&[count]), &Vec::from_iter((0..count).map(part)));
    file.commit().unwrap();

    // A source with changes stays open, so that they can still be rolled back.
    let mut expected: Vec<i32> = (0..count as i32).collect();
    all.write(&Selection::block(&[0], &[1]), &bytes(&[-7])).unwrap();
    expected[0] = -7;
    assert_eq!(all.read(&Selection::all(&[count])).unwrap(), bytes(&expected));
    assert!(file.opened().len() < 100);
    file.rollback().unwrap();
    expected[0] = 0;
    assert_eq!(all.read(&Selection::all(&[count])).unwrap(), bytes(&expected));
}

#[test]
fn a_selection_finds_just_the_mappings_that_it_touches() {
    let turn = |n: u64, count| Region::hyperslab([Span { start: 2 * n, stride: 2000, count, block: 2 }]);
    let targets: [&dyn Fn(u64) -> Region; 4] = [
        &|n| Region::block(&[2 * n], &[2]),
        &|n| Region::block(&[n * n + 3], &[1 + n % 2]),
        &|n| turn(n, 50),
        &|n| turn(n, u64::MAX),
    ];
    for (kind, target) in targets.into_iter().enumerate() {
        let source = |n| if kind == 3 { target(n) } else { Region::All };
        let mappings = Mappings::new((0..1000).map(|n| mapping("source", source(n), target(n)))).unwrap();
        let first = |n: u64| [2 * n, n * n + 3, 6000 + 2 * n, 6000 + 2 * n][kind];
        let touched = |axis: Axis| {
            super::Index::of(&mappings, 1)
                .unwrap()
                .touched(&esker_array::probe::Probe::all(&Selection::from_iter([axis])))
        };
        assert_eq!(touched(Axis::range(first(700), 1)), [700]);
        assert_eq!(touched(Axis::List([first(999), first(5)].into())), [5, 999]);
        assert_eq!(touched(Axis::range(first(8), first(10) - first(8))), [8, 9]);
    }
}

#[test]
fn numbered_sources_are_counted_once() {
    let store = esker_store::faults::Counting::new(Arc::new(Memory::default()));
    let file = File::from_store(store.clone(), Access::Create, &Options::default()).unwrap();
    (0..200).for_each(|n| drop(counting(&file, &n.to_string(), &[1], Layout::Contiguous, n)));
    let endless = Region::hyperslab([Span { start: 0, stride: 1, count: u64::MAX, block: 1 }]);
    virtual_dataset(&file, "all", Dataspace::new(&[0], &[u64::MAX]), &[mapping("%b", Region::All, endless)]);
    file.close().unwrap();
    // In a writer with no cache, each source that is opened costs a read.
    let options = Options { working_memory: 0, ..Options::default() };
    let file = File::from_store(store.clone(), Access::Edit, &options).unwrap();
    let all = file.root().get(b"all").unwrap().into_dataset().unwrap();
    assert_eq!((all.shape().unwrap()[0], store.take().reads > 200), (200, true));
    assert_eq!(all.read(&Selection::block(&[150], &[1])).unwrap(), bytes(&[150]));
    assert!(store.take().reads < 40);
}

#[test]
fn irregular_mappings_move_as_runs_over_several_batches() {
    let (file, width) = (new_file(), 300_000);
    counting(&file, "source", &[3, width], Layout::Chunked([1, 1 << 16][..].into()), 0);
    let source = Region::Blocks { rank: 2, corners: vec![0, 9, 0, width - 1, 2, 0, 2, width - 2] };
    let target = Region::Blocks { rank: 2, corners: vec![0, 1, 0, width - 1, 1, 0, 1, width - 10] };
    let dataset = virtual_dataset(
        &file,
        "virtual",
        Dataspace::fixed(&[2, width]),
        &[mapping("source", source, target)],
    );
    let moved = (9..width).chain(2 * width..3 * width - 1).map(|n| n as i32);
    let mut model: Vec<i32> = [FILL].into_iter().chain(moved).chain([FILL; 9]).collect();
    assert!(dataset.read(&Selection::all(&[2, width])).unwrap() == bytes(&model));

    let part = Selection::block(&[0, 1], &[2, width - 10]);
    dataset.write(&part, &bytes(&vec![7; 2 * width as usize - 20])).unwrap();
    offsets(&part, &[2, width]).into_iter().for_each(|n| model[n] = 7);
    assert!(dataset.read(&Selection::all(&[2, width])).unwrap() == bytes(&model));
}
