//! Set operators, unions as runs, and slices, against lists of their elements.

use std::collections::BTreeSet;
use std::slice::from_ref;

use esker_array::footprint::Footprint;
use esker_array::index::Term;
use esker_array::{Axis, Region, SetOperator, Span, runs};

#[test]
fn a_union_moves_as_runs_that_each_lie_in_one_chunk() {
    let mut rng = fastrand::Rng::with_seed(1);
    for _ in 0..100 {
        let (mut corners, mut expected, mut top) = (Vec::new(), Vec::new(), 0);
        for _ in 0..rng.u64(1..4) {
            let (rows, mut columns, mut left) = (top..=top + rng.u64(..3), Vec::new(), 0);
            for _ in 0..rng.u64(1..5) {
                let first = left + rng.u64(..9);
                left = first + if rng.bool() { rng.u64(1..4) } else { rng.u64(1..600) };
                corners.extend([top, first, *rows.end(), left - 1]);
                columns.extend(first..left);
            }
            top = rows.end() + rng.u64(1..3);
            expected.extend(rows.flat_map(|row| columns.iter().map(move |&column| Some((row, column)))));
        }
        let footprint = Footprint::new(&Region::Blocks { rank: 2, corners }, &[20, 3000]).unwrap();
        let (chunk, mut found) = ([rng.u64(1..5), rng.u64(1..900)], vec![None; expected.len()]);
        runs::of_footprint(
            &footprint,
            from_ref(&(0..expected.len() as u64)),
            &chunk,
            &mut |selection, places| {
                let (row, columns) = (selection.0[0].index(0), &selection.0[1]);
                assert!(columns.indices().all(|column| column / chunk[1] == columns.index(0) / chunk[1]));
                assert_eq!(selection.shape()[..], [1, places.iter().map(|place| place.len() as u64).sum()]);
                for (place, column) in places.iter().cloned().flatten().zip(columns.indices()) {
                    assert_eq!(found[place].replace((row, column)), None);
                }
                Ok(())
            },
        )
        .unwrap();
        assert_eq!(found, expected);
    }
}

#[test]
fn long_runs_are_not_listed() {
    let region = Region::Blocks { rank: 2, corners: vec![0, 0, 0, 999, 1, 5, 1, (1 << 30) - 1] };
    let (footprint, mut moved) = (Footprint::new(&region, &[2, 1 << 30]).unwrap(), 0);
    runs::of_footprint(
        &footprint,
        from_ref(&(0..footprint.count().unwrap())),
        &[u64::MAX; 2],
        &mut |selection, _| {
            assert!(matches!(selection.0[1], Axis::Slice { .. }));
            moved += selection.0[1].count();
            Ok(())
        },
    )
    .unwrap();
    assert_eq!(moved, 995 + (1 << 30));
}

#[test]
fn slices_are_those_of_python() {
    let ends = || (-7..8).map(Some).chain([None]);
    for (len, step) in (0..6).flat_map(|len| [-3, -2, -1, 1, 2, 3].map(|step| (len, step))) {
        for (start, stop) in ends().flat_map(|start| ends().map(move |stop| (start, stop))) {
            let (first, last): (i64, i64) = if step > 0 { (0, len) } else { (len - 1, -1) };
            let clamp =
                |at: i64| (if at < 0 { at + len } else { at }).clamp(first.min(last), first.max(last));
            let mut expected: Vec<_> = (0..)
                .map(|n| start.map_or(first, clamp) + n * step)
                .take_while(|at| (stop.map_or(last, clamp) - at) * step > 0)
                .map(|at| at as u64)
                .collect();
            expected.sort_unstable();
            let axis = Term::Slice { start, stop, step }.axis(len as u64, false).unwrap();
            assert_eq!(axis.indices().collect::<Vec<_>>(), expected);
        }
    }
}

type Points = BTreeSet<Vec<u64>>;

fn random_region(rng: &mut fastrand::Rng, shape: &[u64]) -> (Region, Points) {
    let kind = rng.u8(..10);
    let mut span = |&extent: &u64| {
        let (start, block) = if kind == 0 { (0, extent) } else { (rng.u64(..extent), rng.u64(1..4)) };
        Span { start, stride: block + rng.u64(..3), count: if kind == 0 { 1 } else { rng.u64(1..4) }, block }
    };
    let spans: Vec<Span> = shape.iter().map(&mut span).collect();
    let points = spans.iter().fold(Points::from([Vec::new()]), |outer, span| {
        let indices =
            (0..span.count * span.block).map(|n| span.start + n / span.block * span.stride + n % span.block);
        indices.flat_map(|at| outer.iter().map(move |point| [point, &[at][..]].concat())).collect()
    });
    match kind {
        0 => (Region::All, points),
        1 => (Region::None, Points::new()),
        2 if !shape.is_empty() => {
            let coordinates = points.iter().rev().chain(&points).flatten().copied().collect();
            (Region::Points { rank: shape.len(), coordinates }, points)
        }
        _ => (Region::hyperslab(spans), points),
    }
}

#[test]
fn set_operators_agree_with_sets_of_points() {
    let rng = &mut fastrand::Rng::with_seed(2);
    for _ in 0..300 {
        let shape: Vec<u64> = (0..rng.usize(..4)).map(|_| rng.u64(1..7)).collect();
        let (mut region, mut model) = random_region(rng, &shape);
        for _ in 0..6 {
            let (other, points) = random_region(rng, &shape);
            let operator;
            (operator, model) = match rng.u8(..4) {
                0 => (SetOperator::Union, &model | &points),
                1 => (SetOperator::Intersection, &model & &points),
                2 => (SetOperator::Difference, &model - &points),
                _ => (SetOperator::SymmetricDifference, &model ^ &points),
            };
            region = region.combine(operator, &other, &shape).unwrap();
            assert_eq!(region.fault(), None);
            let footprint = Footprint::new(&region, &shape).unwrap();
            assert_eq!(footprint.count().unwrap(), model.len() as u64);
            for (point, ordinal) in model.iter().zip(0..) {
                let mut found = Vec::new();
                let len = footprint.push_point(ordinal, &mut found);
                assert_eq!(found, *point);
                let (&index, row) = point.split_last().unwrap_or((&0, &[]));
                assert_eq!(footprint.seek(row, index), Some((index, ordinal, len)));
            }
        }
    }
}

#[test]
fn a_regular_result_is_a_hyperslab_and_costs_only_its_runs() {
    let (shape, half) = ([1 << 30; 2], 1 << 29);
    let (left, right) = (Region::block(&[0, 0], &[half, 7]), Region::block(&[0, 7], &[half, half]));
    let both = left.combine(SetOperator::Union, &right, &shape).unwrap();
    assert_eq!(both, Region::block(&[0, 0], &[half, half + 7]));
    assert_eq!(both.combine(SetOperator::Difference, &right, &shape).unwrap(), left);
}
