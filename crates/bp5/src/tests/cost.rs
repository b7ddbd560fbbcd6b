//! Cost must not follow the number of steps.

use bstr::ByteSlice;
use esker_array::Axis;

use super::*;
use crate::Operator;
use crate::scan::PART;

#[test]
fn a_late_step_costs_the_writes_that_an_early_one_does() {
    let tape = Tape::default();
    let mut writer = tape.writer();
    let mut cost = |steps| {
        (0..steps).for_each(|_| write_step(&mut writer).unwrap());
        let len = |(_, event): &(_, Event)| if let Event::Write(_, bytes) = event { bytes.len() } else { 0 };
        let events = std::mem::take(&mut tape.0.lock().events);
        (events.len(), events.iter().map(len).sum::<usize>())
    };
    cost(768);
    let (early, _, late) = (cost(768), cost(7680), cost(768));
    assert_eq!((early, early.0), (late, 3 * 768));
}

#[test]
fn opening_and_reading_the_last_step_costs_the_same_at_ten_times_the_steps() {
    let costs = [2048 + 100, 20_480 + 100].map(|steps| {
        let tape = written(steps);
        tape.take_reads();
        assert_step(&tape.reader(), steps - 1);
        let reading = tape.take_reads();
        write_step(&mut tape.writer()).unwrap();
        [reading, tape.take_reads()]
    });
    for (few, many) in costs[0].into_iter().zip(costs[1]) {
        assert!(many.0 <= few.0 + 4 && many.1 < few.1 + 2000 && many.1 < 64_000, "{costs:?}");
    }
}

#[test]
fn attributes_are_right_in_any_order_around_keyframes_and_appends() {
    let (tape, mut rng) = (written(700), fastrand::Rng::with_seed(1));
    let mut writer = tape.writer();
    (0..1500).for_each(|_| write_step(&mut writer).unwrap());
    let reader = tape.reader();
    for step in [255, 256, 257, 512, 699, 700, 2199, 0].into_iter().chain((0..50).map(|_| rng.u64(..2200))) {
        assert_step(&reader, step);
        assert_eq!(reader.attribute(step, "units").unwrap(), Some(Value::string("m")));
    }
}

#[test]
fn a_pass_over_many_steps_takes_few_reads() {
    let (tape, mut seen) = (written(5000), Vec::new());
    let reader = tape.reader();
    tape.take_reads();
    let note = |step, value: &Value| {
        seen.push((step, value.clone()));
        Ok(())
    };
    reader.history("step", 0..5000, note).unwrap();
    assert!(seen.into_iter().eq((0..5000).map(|step| (step, number(step)))));
    assert!(tape.take_reads().0 < 20);
    (0..5000).for_each(|step| drop((reader.step(step).unwrap(), reader.attributes(step).unwrap())));
    assert!(tape.take_reads().0 < 100);
}

#[test]
fn a_writer_forgets_old_names_and_a_reader_still_finds_them() {
    let (tape, name) = (Tape::default(), |step: u64| format!("{step:04096}"));
    let mut writer = tape.writer();
    for step in 0..1100 {
        writer.set_attribute(name(step), &number(step)).unwrap();
        writer.put_value(name(step), &number(step)).unwrap();
        writer.put_value("kept", &number(step)).unwrap();
        writer.end_step().unwrap();
    }
    assert_eq!((writer.attribute_type(name(0)), writer.attribute_type(name(1099))), (None, Some(Type::U64)));
    let reader = tape.reader();
    assert!(reader.attributes(1099).unwrap().values().cloned().eq((0..1100).map(number)));
    let check = |step: crate::Step| {
        assert!(step.variables.keys().eq([&name(step.number), "kept"]));
        Ok(())
    };
    reader.for_each_step(0..1100, check).unwrap();
}

#[test]
fn a_read_costs_what_it_touches_and_decodes_a_block_once() {
    for (operator, reads) in [(None, 4 * 100), (Some(Operator::new("blosc", []).unwrap()), 4)] {
        let tape = Tape::default();
        let mut writer = tape.writer();
        for (row, column) in
            [0, 100].into_iter().flat_map(|row| [0, 50, 100, 150].map(|column| (row, column)))
        {
            let (start, operator) = (&[row, column], operator.as_ref());
            let block = Put { start, count: &[100, 50], operator, ..whole(&[200, 200]) };
            writer.put("x", &block, &numbers(0..5000)).unwrap();
        }
        writer.close().unwrap();
        let reader = tape.reader();
        let step = reader.step(0).unwrap();
        tape.take_reads();
        for row in 0..100 {
            let selection = [Axis::range(row, 1), Axis::range(0, 200)].into_iter().collect();
            reader.read(step.variable("x").unwrap(), &selection, &mut [0; 1600]).unwrap();
        }
        let cost = tape.take_reads();
        assert!(cost.0 == reads && cost.1 <= 100 * 1600, "{cost:?}");
    }
}

#[test]
fn a_long_dataset_without_keyframes_is_replayed_once() {
    const STEPS: u64 = 2 * PART + 100;
    let tape = Tape::default();
    let mut writer = tape.writer();
    // Attributes that take this much are restated too rarely to matter here.
    let large = Value::array(Type::U8, &vec![1; 2 << 20]);
    for step in 0..STEPS {
        writer.set_attribute("step", &number(step)).unwrap();
        writer.set_attribute(format!("since {}", step / 5000), &number(step / 5000)).unwrap();
        if (PART..PART + 3).contains(&step) {
            writer.set_attribute("large", &Value::array(Type::U8, &vec![step as u8; 1500 << 10])).unwrap();
        } else if step == 0 {
            writer.set_attribute("large", &large).unwrap();
        }
        writer.end_step().unwrap();
    }
    let reader = tape.reader();
    for step in [STEPS - 1, PART + 10, 10, 2 * PART + 10] {
        tape.take_reads();
        let attributes = reader.attributes(step).unwrap();
        let found = (&attributes[b"step".as_bstr()], attributes.len() as u64);
        assert_eq!(found, (&number(step), 3 + step / 5000));
        assert!(step == STEPS - 1 || tape.take_reads().0 < 20);
    }
    for (name, expected) in [("step", Vec::from_iter(0..STEPS)), ("large", vec![0, PART, PART + 1, PART + 2])]
    {
        let mut seen = Vec::new();
        let note = |step, _: &Value| {
            seen.push(step);
            Ok(())
        };
        reader.history(name, 0..STEPS, note).unwrap();
        assert!(seen == expected, "{name}");
    }
}
