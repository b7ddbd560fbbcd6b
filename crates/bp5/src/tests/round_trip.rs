//! What is written is what is read, against a model; and what BP5 cannot hold is refused.

use esker_array::Axis;
use fastrand::Rng;

use super::*;
use crate::Operator;

/// Row-major offsets of the elements that `axes` pick.
fn offsets(shape: &[u64], axes: impl Iterator<Item = Vec<u64>>) -> Vec<usize> {
    axes.zip(shape).fold(vec![0], |outer, (indices, &extent)| {
        outer
            .iter()
            .flat_map(|at| indices.iter().map(move |index| at * extent as usize + *index as usize))
            .collect()
    })
}

fn any_axis(rng: &mut Rng, extent: u64) -> (Axis, Vec<u64>) {
    if rng.u8(..4) == 0 {
        let indices: Vec<u64> = (0..rng.u8(..6)).map(|_| rng.u64(..extent)).collect();
        return (Axis::List(indices.clone().into()), indices);
    }
    let (start, step) = (rng.u64(..extent), rng.u64(1..4));
    let indices: Vec<u64> = (start..=rng.u64(start..extent)).step_by(step as usize).collect();
    (Axis::Slice { start, step, count: indices.len() as u64 }, indices)
}

#[test]
fn any_selection_of_overlapping_blocks_matches_a_model() {
    let operators = ["null", "blosc", "bzip2"].map(|name| Operator::new(name, []).unwrap());
    for seed in 0..150 {
        let (mut rng, tape) = (Rng::with_seed(seed), Tape::default());
        let element = rng
            .choice(Type::all().filter(|&it| it != Type::String && it == it.stored()).collect::<Vec<_>>())
            .unwrap();
        let (size, operator) = (element.size(), operators.get(rng.usize(..5)));
        let shape: Vec<u64> = (0..rng.u8(1..4)).map(|_| rng.u64(1..14)).collect();
        let (mut model, mut writer) =
            (vec![vec![0xee; size]; shape.iter().product::<u64>() as usize], tape.writer());
        for _ in 0..rng.u8(1..7) {
            let start: Vec<u64> = shape.iter().map(|&extent| rng.u64(..extent)).collect();
            let count: Vec<u64> =
                shape.iter().zip(&start).map(|(extent, at)| rng.u64(..=extent - at)).collect();
            let places = offsets(&shape, start.iter().zip(&count).map(|(&at, len)| (at..at + len).collect()));
            let data: Vec<u8> = (0..places.len() * size).map(|_| rng.u8(..4)).collect();
            places.iter().zip(data.chunks(size)).for_each(|(&at, bytes)| model[at] = bytes.to_vec());
            let block = Put { element, shape: Some(&shape), start: &start, count: &count, operator };
            writer.put("x", &block, &data).unwrap();
        }
        writer.close().unwrap();
        let reader = tape.reader();
        let step = reader.step(0).unwrap();
        for _ in 0..10 {
            let (axes, indices): (Vec<_>, Vec<_>) = shape.iter().map(|&len| any_axis(&mut rng, len)).unzip();
            let expected: Vec<u8> =
                offsets(&shape, indices.into_iter()).iter().flat_map(|&at| model[at].clone()).collect();
            let mut out = vec![0xee; expected.len()];
            reader.read(step.variable("x").unwrap(), &axes.into_iter().collect(), &mut out).unwrap();
            assert_eq!(out, expected, "seed {seed}");
        }
    }
}

#[test]
fn large_blocks_keep_their_order_and_statistics_when_threads_decode_them() {
    const LEN: u64 = 150_000;
    for operator in [None, Some(Operator::new("blosc", []).unwrap())] {
        let tape = Tape::default();
        let mut writer = tape.writer();
        for start in [0, LEN / 2, LEN] {
            let block =
                Put { start: &[start], count: &[LEN], operator: operator.as_ref(), ..whole(&[2 * LEN]) };
            writer.put("x", &block, &numbers(3 * start..3 * start + LEN)).unwrap();
        }
        writer.close().unwrap();
        let (reader, mut out) = (tape.reader(), vec![0; 16 * LEN as usize]);
        let step = reader.step(0).unwrap();
        let variable = step.variable("x").unwrap();
        reader.read(variable, &Selection::all(&[2 * LEN]), &mut out).unwrap();
        assert!(out == numbers((0..LEN / 2).chain(3 * LEN / 2..2 * LEN).chain(3 * LEN..4 * LEN)));
        assert_eq!(variable.blocks[2].min_max, Some((number(3 * LEN), number(4 * LEN - 1))));
    }
}

#[test]
fn statistics_pass_over_nans_and_can_be_turned_off() {
    let float = |value: f64| Value::scalar(Type::F64, &value.to_ne_bytes());
    let values = (0..100).map(|at| if at % 3 == 0 { f64::NAN } else { f64::from(at - 50) });
    let pair = Some((float(-49.0), float(48.0)));
    for (statistics, expected) in
        [(Statistics::On, pair.clone()), (Statistics::Unannounced, pair), (Statistics::Off, None)]
    {
        let tape = Tape::default();
        let mut writer =
            Writer::in_folder(tape.shared(), Options { statistics, ..Options::default() }).unwrap();
        let data = numbers(values.clone().map(f64::to_bits));
        writer.put("x", &Put { element: Type::F64, ..whole(&[100]) }, &data).unwrap();
        writer.close().unwrap();
        assert_eq!(tape.reader().step(0).unwrap().variable("x").unwrap().blocks[0].min_max, expected);
    }
}

#[test]
fn a_staged_block_belongs_to_the_step_that_lists_it() {
    let tape = Tape::default();
    let mut writer = tape.writer();
    let staged = writer.stage("late", &whole(&[2]), &numbers([7, 8])).unwrap();
    write_step(&mut writer).unwrap();
    writer.put("x", &whole(&[1]), &numbers([9])).unwrap();
    writer.add("late", &staged).unwrap();
    writer.close().unwrap();
    let reader = tape.reader();
    assert_step(&reader, 0);
    let step = reader.step(1).unwrap();
    let blocks = step.variables.values().map(|variable| reader.whole_block(variable, 0).unwrap());
    assert!(blocks.eq([numbers([7, 8]), numbers([9])]));
}

#[test]
fn what_stock_readers_would_misread_is_refused_after_an_append_too() {
    let (tape, blosc) = (written(1), Operator::new("blosc", []).unwrap());
    let (mut writer, data) = (tape.writer(), numbers(0..4));
    write_step(&mut writer).unwrap();
    for (refused, cause) in [
        (writer.set_attribute("units", &number(1)), "units: it is of type string"),
        (writer.set_attribute("", &number(1)), "cannot be empty"),
        (writer.set_attribute("text", &Value::string("a\0b")), "NUL"),
        (writer.put_value("x", &number(1)), "from array to value"),
        (writer.put_value("value 0", &Value::string("")), "cannot change that to string"),
        (writer.put("x", &Put { element: Type::F64, ..whole(&[4]) }, &data), "cannot change that to double"),
        (writer.put("x", &whole(&[2, 2]), &data), "it has 1 axes"),
        (writer.put("x", &Put { operator: Some(&blosc), ..whole(&[4]) }, &data), "without an operator"),
        (writer.put("x", &Put { start: &[1], ..whole(&[4]) }, &data), "outside the shape"),
        (writer.put("x", &whole(&[5]), &data), "takes 40 bytes"),
        (Operator::new("ZFP", []).map(drop), "the operator ZFP cannot be written"),
        (Operator::new("blosc", [("clevel", "10")]).map(drop), "from 0 to 9"),
    ] {
        let message = refused.unwrap_err().to_string();
        assert!(message.contains(cause), "{message}");
    }
    assert!(!writer.has_changes());
    write_step(&mut writer).unwrap();
    assert_steps(&tape.reader(), 3);
}

#[test]
fn an_array_keeps_its_number_of_axes_across_an_append() {
    let error = written(1).writer().put("x", &whole(&[2, 2]), &numbers(0..4)).unwrap_err();
    assert!(error.to_string().contains("it has 1 axes"), "{error}");
}

#[test]
fn attributes_match_a_model_though_records_look_alike() {
    let (tape, mut rng, mut models) = (Tape::default(), Rng::with_seed(1), vec![crate::Attributes::new()]);
    let mut writer = tape.writer();
    for _ in 0..700 {
        let mut model = models[models.len() - 1].clone();
        for _ in 0..rng.choice([0, 1, 1, 1, 1, 3]).unwrap() {
            let name = rng.choice(["a", "a", "a", "b", "c", "t"]).unwrap();
            let value = match name {
                "t" => Value::string(rng.u8(..3).to_string()),
                "c" => Value::array(Type::U8, &[rng.u8(..); 2][..rng.usize(..3)]),
                _ => number(rng.u64(..)),
            };
            writer.set_attribute(name, &value).unwrap();
            model.insert(name.into(), value);
        }
        writer.end_step().unwrap();
        models.push(model);
    }
    let reader = tape.reader();
    for step in (0..700).rev().step_by(3) {
        assert_eq!(*reader.attributes(step).unwrap(), models[step as usize + 1], "step {step}");
    }
}
