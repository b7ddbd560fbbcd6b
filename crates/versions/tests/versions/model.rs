//! Random histories against arrays in memory.

use std::collections::BTreeMap;
use std::sync::Arc;

use esker_array::{Axis, Datatype, Elements, Selection};
use esker_error::ErrorKind;
use esker_store::{Access, Memory};
use esker_versions::{ChunkMap, Stage, Template};
use fastrand::Rng;

use crate::workload::*;

type Rows = Vec<Vec<i32>>;

fn random_axis(rng: &mut Rng, len: u64) -> Axis {
    let (start, step) = (rng.u64(..len), rng.u64(1..4));
    match rng.u8(..3) {
        0 => Axis::range(0, len),
        1 => Axis::List((0..rng.u8(1..5)).map(|_| rng.u64(..len)).collect()),
        _ => Axis::Slice { start, step, count: rng.u64(1..=(len - start).div_ceil(step)) },
    }
}

fn places(selection: &Selection) -> Vec<(usize, usize)> {
    let indices =
        |axis: usize| (0..selection.0[axis].count()).map(move |n| selection.0[axis].index(n) as usize);
    indices(0).flat_map(|row| indices(1).map(move |column| (row, column))).collect()
}

fn edit(rng: &mut Rng, stage: &mut Stage, rows: &mut Rows) {
    if rng.u8(..4) == 0 {
        let (height, width) = (rng.usize(1..12), rng.usize(1..12));
        stage.resize(b"x", &[height as u64, width as u64]).unwrap();
        rows.resize(height, Vec::new());
        rows.iter_mut().for_each(|row| row.resize(width, FILL));
    }
    let mut random =
        || [rows.len(), rows[0].len()].map(|len| random_axis(rng, len as u64)).into_iter().collect();
    let (written, read): (Selection, Selection) = (random(), random());
    // Few values, so that chunks recur and some hold only the fill value.
    let value = rng.i32(FILL..2);
    places(&written).into_iter().for_each(|(row, column)| rows[row][column] = value);
    stage.write(b"x", &written, &bytes(places(&written).iter().map(|_| value)), &[]).unwrap();
    let expected = bytes(places(&read).into_iter().map(|(row, column)| rows[row][column]));
    assert_eq!(stage.dataset(b"x").unwrap().read(&read).unwrap().bytes, expected);
}

#[test]
fn every_version_keeps_its_values_through_branches_spills_deletions_and_rewrites() {
    for seed in 0..12 {
        let (rng, store) = (&mut Rng::with_seed(seed), Arc::new(Memory::new(empty_image())));
        let mut history = open(store.clone(), Access::Edit).unwrap();
        add(&history, "0", |stage| stage.create_dataset(b"x", template(&[3, 2]), &[7, 5])).unwrap();
        let mut model = BTreeMap::from([("0".to_owned(), vec![vec![FILL; 5]; 7])]);
        for round in 1..20 {
            let (name, some) = (round.to_string(), rng.choice(model.keys()).unwrap().clone());
            match rng.u8(..10) {
                0 | 1 if model.len() > 1 => {
                    history.delete(&[some.clone().into()]).unwrap();
                    model.remove(&some);
                }
                2 => history.rewrite(b"x", &template(&[rng.u64(1..5), rng.u64(1..5)])).unwrap(),
                3 => {
                    history.file().close().unwrap();
                    history = open(store.clone(), Access::Edit).unwrap();
                }
                kind => {
                    let mut stage = Stage::new(&history, name.as_bytes(), Some(some.as_bytes())).unwrap();
                    (stage.budget, stage.link_unchanged) = ([0, 500, 1 << 20][rng.usize(..3)], rng.bool());
                    let mut rows = model[&some].clone();
                    (0..rng.u8(..5)).for_each(|_| edit(rng, &mut stage, &mut rows));
                    if kind > 4 {
                        stage.finish(TIME, rng.bool()).unwrap();
                        model.insert(name, rows);
                    }
                }
            }
            history.file().commit().unwrap();
            let found = contents(&history)
                .unwrap()
                .0
                .into_iter()
                .map(|(name, (_, all))| (name.to_string(), all[0].1.clone()));
            let expected =
                model.iter().map(|(name, rows)| (name.clone(), Elements::from(bytes(rows.concat()))));
            assert_eq!(Vec::from_iter(found), Vec::from_iter(expected), "seed {seed}, round {round}");
        }
        history.file().close().unwrap();
        assert_sound(store);
    }
}

#[test]
fn strings_that_join_alike_stay_distinct() {
    let history = open(Arc::new(Memory::default()), Access::Create).unwrap();
    let strings = Elements::from_strings(["a", "bc", "ab", "c", "a", "bc"]);
    add(&history, "v", |stage| {
        let text = Template { datatype: Datatype::string(true).into(), fill: Vec::new(), ..template(&[2]) };
        stage.create_dataset(b"x", text, &[6])?;
        stage.write(b"x", &Selection::all(&[6]), &strings.bytes, &strings.heap)
    })
    .unwrap();
    let map = ChunkMap::of_version(&dataset(&history, "v").unwrap()).unwrap();
    assert_eq!([0, 1, 2].map(|cell| map.slot(&[cell])), [0, 1, 0].map(Some));
}

#[test]
fn a_dataset_from_before_a_deletion_never_gives_other_values() {
    let history = open(Arc::new(Memory::default()), Access::Create).unwrap();
    for (name, first) in [("a", 0), ("b", 10), ("c", 20)] {
        add(&history, name, |stage| counting(stage, &[4], &[2], first)).unwrap();
    }
    let mut stage = Stage::new(&history, b"d", None).unwrap();
    set(&mut stage, &[0], 7).unwrap();
    history.delete(&["a".into()]).unwrap();
    let all = Selection::all(&[4]);
    assert_eq!(stage.dataset(b"x").unwrap().read(&all).unwrap_err().kind(), ErrorKind::Misuse);
    assert_eq!(stage.finish(TIME, true).err().unwrap().kind(), ErrorKind::Misuse);
    assert_eq!(history.names().unwrap(), ["b", "c"]);
    assert_eq!(dataset(&history, "c").unwrap().read(&all).unwrap().bytes, bytes(20..24));
}
