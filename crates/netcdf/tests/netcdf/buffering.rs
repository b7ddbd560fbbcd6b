//! Classic files whose small reads and writes go through pages.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use esker_array::{Axis, Selection};
use esker_netcdf::{Access, File, Kind, Options, Type};
use fastrand::Rng;

use crate::{FILL, Image, all, ints, numbers, put, variable};

fn buffered() -> Options {
    Options { buffered: true, ..Options::default() }
}

fn create() -> (Arc<Image>, File) {
    let image = Image::of(Vec::new());
    (image.clone(), File::create_in(image, Kind::Classic, &buffered()).unwrap())
}

#[test]
fn a_loop_over_single_values_reaches_the_store_once_a_page() {
    let (image, file) = create();
    let axes = [file.root().add_dimension("x", Some(20_000)).unwrap()];
    let added = file.root().add_variable("v", &Type::Int, &axes).unwrap();
    (0..20_000).for_each(|at| put(&added, &[at], &[1], [at as i32]));
    file.close().unwrap();
    assert!(image.writes.load(Relaxed) < 20, "{:?}", image.writes);

    let image = image.snapshot();
    let file = File::from_store(image.clone(), Access::Read, &buffered()).unwrap();
    let found = variable(&file.root(), "v");
    (0..20_000).for_each(|at| {
        assert_eq!(numbers(&found.read(&Selection::block(&[at], &[1])).unwrap()), [at as i32])
    });
    assert!(image.reads.load(Relaxed) < 20, "{:?}", image.reads);
}

#[test]
fn small_and_large_accesses_agree_through_growth_and_moves() {
    for seed in 0..4 {
        let (mut rng, (image, file)) = (Rng::with_seed(seed), create());
        let root = file.root();
        let axes = [root.add_dimension("x", Some(90_000)).unwrap(), root.add_dimension("t", None).unwrap()];
        // Each variable's values. The odd ones are along the record dimension.
        let mut model: Vec<Vec<i32>> = Vec::new();
        let (mut near, mut records) = (0, 0);
        for step in 0..1500 {
            if step % 200 == 0 {
                root.add_variable(format!("v{}", model.len()), &Type::Int, &axes[model.len() % 2..][..1])
                    .unwrap();
                model.push(vec![FILL; if model.len().is_multiple_of(2) { 90_000 } else { records }]);
            }
            let at = rng.usize(..model.len());
            let found = variable(&root, &format!("v{at}"));
            near = if rng.u8(..10) == 0 { rng.usize(..80_000) } else { near };
            let start = if at % 2 == 0 { near } else { near.min(records) } + rng.usize(..200);
            let (step, count) = (rng.usize(1..3), [1, 1, 1, 9, 3000][rng.usize(..5)]);
            let selection: Selection =
                [Axis::Slice { start: start as u64, step: step as u64, count: count as u64 }]
                    .into_iter()
                    .collect();
            let end = start + step * (count - 1) + 1;
            if rng.bool() {
                records = if at % 2 == 1 { records.max(end) } else { records };
                model.iter_mut().skip(1).step_by(2).for_each(|values| values.resize(records, FILL));
                let new: Vec<i32> = (0..count).map(|_| rng.i32(..)).collect();
                model[at][start..end].iter_mut().step_by(step).zip(&new).for_each(|(old, new)| *old = *new);
                found.write(&selection, &ints(new)).unwrap();
            } else if let Some(expected) = model[at].get(start..end) {
                assert!(numbers(&found.read(&selection).unwrap()).iter().eq(expected.iter().step_by(step)));
            }
            if rng.u16(..300) == 0 {
                file.commit().unwrap();
            }
        }
        file.close().unwrap();
        let root = image.open(Access::Read).root();
        assert!(model.iter().enumerate().all(|(at, values)| all(&root, &format!("v{at}")) == *values));
    }
}
