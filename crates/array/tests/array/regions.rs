//! Unions as runs, and slices, against lists of their elements.

use esker_array::footprint::Footprint;
use esker_array::index::Term;
use esker_array::{Axis, Region, runs};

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
        runs::of_footprint(&footprint, &chunk, &mut |selection, places| {
            let (row, columns) = (selection.0[0].index(0), &selection.0[1]);
            assert!(columns.indices().all(|column| column / chunk[1] == columns.index(0) / chunk[1]));
            assert_eq!(selection.shape()[..], [1, places.iter().map(|place| place.len() as u64).sum()]);
            for (place, column) in places.iter().cloned().flatten().zip(columns.indices()) {
                assert_eq!(found[place].replace((row, column)), None);
            }
            Ok(())
        })
        .unwrap();
        assert_eq!(found, expected);
    }
}

#[test]
fn long_runs_are_not_listed() {
    let region = Region::Blocks { rank: 2, corners: vec![0, 0, 0, 999, 1, 5, 1, (1 << 30) - 1] };
    let (footprint, mut moved) = (Footprint::new(&region, &[2, 1 << 30]).unwrap(), 0);
    runs::of_footprint(&footprint, &[u64::MAX; 2], &mut |selection, _| {
        assert!(matches!(selection.0[1], Axis::Slice { .. }));
        moved += selection.0[1].count();
        Ok(())
    })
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
