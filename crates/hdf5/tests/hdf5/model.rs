//! Random edits, against arrays and maps in memory.

use std::collections::BTreeMap;
use std::sync::Arc;

use esker_array::{Axis, Datatype, Elements, Selection};
use esker_codec::Filter;
use esker_hdf5::{Dataset, DatasetSpec, Dataspace, File, Fill, Layout, Options, Order, UNLIMITED};
use esker_store::{Access, Memory};
use fastrand::Rng;

use crate::workload::{faults, libver, seeds_and, space, user_block};

#[derive(Clone)]
struct Array {
    space: Dataspace,
    strings: bool,
    fill: u32,
    values: BTreeMap<Vec<u64>, u32>,
    attributes: Vec<(String, Vec<u32>)>,
}

type Model = Vec<(String, Array)>;

fn points(selection: &Selection) -> Vec<Vec<u64>> {
    selection.0.iter().fold(vec![vec![]], |points, axis| {
        let extend = |point: &Vec<u64>| {
            (0..axis.count()).map(|n| [&point[..], &[axis.index(n)]].concat()).collect::<Vec<_>>()
        };
        points.iter().flat_map(extend).collect()
    })
}

fn encode(strings: bool, values: &[u32]) -> Elements {
    match strings {
        true => Elements::from_strings(values.iter().map(u32::to_string)),
        false => values.iter().flat_map(|value| value.to_ne_bytes()).collect::<Vec<_>>().into(),
    }
}

fn decode(strings: bool, elements: &Elements) -> Vec<u32> {
    let text = |slot| std::str::from_utf8(elements.items(slot, 1).unwrap()).unwrap().parse().unwrap();
    match strings {
        true => elements.bytes.chunks(16).map(text).collect(),
        false => elements.bytes.as_chunks().0.iter().map(|bytes| u32::from_ne_bytes(*bytes)).collect(),
    }
}

fn datatype(strings: bool) -> Datatype {
    if strings { Datatype::string(true) } else { Datatype::U32 }
}

fn selection(rng: &mut Rng, shape: &[u64]) -> Selection {
    let axis = |&extent: &u64| match rng.u8(..4) {
        _ if extent == 0 => Axis::range(0, 0),
        0 => Axis::range(0, extent),
        1 => Axis::List((0..rng.u8(1..5)).map(|_| rng.u64(..extent)).collect()),
        _ => {
            let (start, step) = (rng.u64(..extent), rng.u64(1..4));
            Axis::Slice { start, step, count: rng.u64(1..=(extent - start).div_ceil(step)) }
        }
    };
    shape.iter().map(axis).collect()
}

fn create(rng: &mut Rng, file: &File, name: &str) -> Array {
    let shape: Vec<u64> = (0..rng.u8(..4)).map(|_| rng.u64(1..12)).collect();
    let (strings, fill) = (rng.u8(..4) == 0, rng.u32(..3));
    let mut spec = DatasetSpec::new(datatype(strings), Dataspace::fixed(&shape));
    spec.fill = Fill { value: Some(encode(strings, &[fill])), ..Fill::default() };
    spec.track_order = true;
    match rng.u8(..6) {
        0 => spec.layout = Layout::Compact,
        _ if shape.is_empty() => {}
        1 => {}
        _ => {
            spec.space.max_shape =
                shape.iter().map(|&extent| [extent, extent + 9, UNLIMITED][rng.usize(..3)]).collect();
            spec.layout = Layout::Chunked(shape.iter().map(|&extent| rng.u64(1..=extent)).collect());
            spec.filters =
                [Filter::shuffle(), Filter::deflate(3)].into_iter().filter(|_| rng.bool()).collect();
        }
    }
    file.root().insert(name.as_bytes(), &file.create_dataset(&spec).unwrap()).unwrap();
    Array { space: spec.space, strings, fill, values: BTreeMap::new(), attributes: Vec::new() }
}

fn open(file: &File, name: &str) -> Dataset {
    file.root().get(name.as_bytes()).unwrap().into_dataset().unwrap()
}

fn compare(dataset: &Dataset, array: &Array, selection: &Selection) {
    let expected: Vec<_> =
        points(selection).iter().map(|point| *array.values.get(point).unwrap_or(&array.fill)).collect();
    assert_eq!(decode(array.strings, &dataset.read(selection).unwrap()), expected);
    // Often enough for it to be read ahead, and held until the next edit.
    for _ in 0..if array.strings { 0 } else { 3 } {
        let mut bytes = vec![0; 4 * expected.len()];
        dataset.read_as(selection, None, &mut bytes).unwrap();
        assert_eq!(decode(false, &bytes.into()), expected);
    }
}

fn compare_all(file: &File, model: &Model) {
    let names: Vec<_> =
        file.root().links(Order::Creation).unwrap().iter().map(|link| link.name.to_string()).collect();
    assert_eq!(names, model.iter().map(|(name, _)| name.clone()).collect::<Vec<_>>());
    for (name, array) in model {
        let dataset = open(file, name);
        assert_eq!(dataset.space().unwrap(), array.space);
        compare(&dataset, array, &Selection::all(&array.space.shape));
        let attributes = dataset.attributes(Order::Creation).unwrap();
        let values = |attribute| decode(array.strings, &dataset.attribute_values(attribute).unwrap());
        assert_eq!(
            attributes.iter().map(|it| (it.name.to_string(), values(it))).collect::<Vec<_>>(),
            array.attributes
        );
    }
}

fn change(rng: &mut Rng, dataset: &Dataset, array: &mut Array) {
    let chosen = selection(rng, &array.space.shape);
    match rng.u8(..6) {
        0 | 1 => {
            let values: Vec<_> = points(&chosen).iter().map(|_| rng.u32(..1000)).collect();
            dataset.write(&chosen, &encode(array.strings, &values)).unwrap();
            array.values.extend(points(&chosen).into_iter().zip(values));
        }
        2 if matches!(dataset.layout().unwrap(), Layout::Chunked(_)) => {
            array.space.shape = array.space.max_shape.iter().map(|&max| rng.u64(..=max.min(14))).collect();
            dataset.resize(&array.space.shape).unwrap();
            array
                .values
                .retain(|point, _| point.iter().zip(&array.space.shape).all(|(at, extent)| at < extent));
        }
        3 => {
            for _ in 0..rng.u8(1..12) {
                let name = format!("attribute {}", rng.u8(..24));
                let before = array.attributes.len();
                array.attributes.retain(|(other, _)| *other != name);
                if rng.u8(..4) == 0 {
                    assert_eq!(
                        dataset.delete_attribute(name.as_bytes()).unwrap(),
                        array.attributes.len() < before
                    );
                    continue;
                }
                let values = vec![
                    rng.u32(..);
                    [1, 1, 1, 3, 40, 1100][rng.usize(..6)] / if array.strings { 3 } else { 1 }
                ];
                let (datatype, space) =
                    (datatype(array.strings).into(), Dataspace::fixed(&[values.len() as u64]));
                dataset
                    .set_attribute(name.as_bytes(), &datatype, &space, &encode(array.strings, &values))
                    .unwrap();
                array.attributes.push((name, values));
            }
        }
        _ => compare(dataset, array, &chosen),
    }
}

#[test]
fn random_edits_match_the_model() {
    for seed in seeds_and(25, 8) {
        let (rng, store) = (&mut Rng::with_seed(seed), Arc::new(Memory::default()));
        let (user_block, libver) = (user_block(seed) * (seed % 2), libver(seed));
        let options =
            Options { track_order: true, user_block, libver, space: space(seed), ..Options::default() };
        let mut file = File::from_store(store.clone(), Access::Create, &options).unwrap();
        let (mut model, mut committed) = (Model::new(), Model::new());
        for step in 0..300 {
            let at = rng.usize(..model.len().max(1));
            match rng.u8(..40) {
                kind if kind < 4 || model.is_empty() => {
                    model.push((format!("d{step}"), create(rng, &file, &format!("d{step}"))))
                }
                4 => file.root().remove(model.remove(at).0.as_bytes()).unwrap(),
                5 => {
                    let (name, array) = model.remove(at);
                    file.root()
                        .move_link(name.as_bytes(), &file.root(), format!("m{step}").as_bytes())
                        .unwrap();
                    model.push((format!("m{step}"), array));
                }
                6 => {
                    file.rollback().unwrap();
                    model = committed.clone();
                }
                7 => {
                    file.close().unwrap();
                    file = File::from_store(store.clone(), Access::Edit, &options).unwrap();
                    committed = model.clone();
                    compare_all(&file, &model);
                }
                8..12 => {
                    file.commit().unwrap();
                    committed = model.clone();
                }
                _ => change(rng, &open(&file, &model[at].0), &mut model[at].1),
            }
        }
        compare_all(&file, &model);
        file.close().unwrap();
        compare_all(&File::from_store(store.clone(), Access::Read, &options).unwrap(), &model);
        assert_eq!(faults(store), [""; 0], "seed {seed}");
    }
}
