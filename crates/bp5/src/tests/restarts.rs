//! Dropping the last steps before appending.

use esker_error::ErrorKind;

use super::*;
use crate::repair_in;

fn restart(tape: &Tape, append_after: i32) -> Writer {
    Writer::in_folder(tape.shared(), Options { append_after, ..Options::default() }).unwrap()
}

#[test]
fn a_restart_leaves_the_files_of_a_writer_that_had_stopped_there() {
    let whole = written(600).files();
    for (after, kept) in [(0, 0), (1, 1), (256, 256), (257, 257), (-2, 599), (-601, 0), (i32::MIN, 0)] {
        let tape = Tape::of(whole.clone());
        let mut writer = restart(&tape, after);
        assert_eq!(writer.step_count(), kept);
        write_step(&mut writer).unwrap();
        writer.close().unwrap();
        let sizes = |tape: &Tape| tape.files().into_values().map(|bytes| bytes.len()).collect::<Vec<_>>();
        assert_eq!(sizes(&tape), sizes(&written(kept + 1)), "{after}");
        assert_steps(&tape.reader(), kept + 1);
    }
}

#[test]
fn a_variable_of_the_dropped_steps_can_come_back_in_another_type() {
    let tape = written(4);
    let mut writer = restart(&tape, 3);
    writer.put_value("value 1", &Value::string("new")).unwrap();
    assert_eq!(writer.put_value("value 0", &Value::string("new")).unwrap_err().kind(), ErrorKind::WrongType);
}

#[test]
fn blocks_that_lie_after_those_of_a_dropped_step_are_kept() {
    let tape = Tape::default();
    let mut writer = tape.writer();
    let staged = writer.stage("late", &whole(&[2]), &numbers([7, 8])).unwrap();
    write_step(&mut writer).unwrap();
    writer.add("late", &staged).unwrap();
    writer.close().unwrap();
    // As Esker 0.1.0 wrote it, the second step's record has no segment before that of its blocks.
    let mut files = tape.files();
    let index = files.get_mut("md.idx").unwrap();
    let record = index.split_off(index.len() - 56);
    index.extend([&numbers([32]), &record[8..24], &numbers([0]), &record[48..]].concat());
    for tape in [tape, Tape::of(files)] {
        let mut writer = restart(&tape, 1);
        (0..2).for_each(|_| write_step(&mut writer).unwrap());
        assert_steps(&tape.reader(), 3);
    }
}

#[test]
fn a_kill_or_a_loss_of_power_leaves_all_the_steps_or_those_that_were_to_stay() {
    let before = written(8).files();
    for kept in [0, 4] {
        let tape = Tape::of(before.clone());
        let _writer = restart(&tape, kept);
        let events = tape.0.lock().events.clone();
        for (done, lost) in (0..=events.len()).flat_map(|done| (0..16).map(move |lost| (done, lost))) {
            let image = Tape::of(before.clone());
            for (at, (name, event)) in events[..done].iter().enumerate() {
                let file = before.keys().position(|it| it == name).unwrap();
                let is_sync = |later: &(String, Event)| later.0 == *name && matches!(later.1, Event::Sync);
                if lost >> file & 1 == 0 || events[at..done].iter().any(is_sync) {
                    event.apply(&*image.0.lock().files[name]).unwrap();
                }
            }
            let reader = image.reader();
            assert!(reader.damage().is_none() && [8, kept as u64].contains(&reader.step_count()));
            assert_steps(&reader, reader.step_count());
            repair_in(image.shared()).unwrap();
            write_step(&mut restart(&image, kept)).unwrap();
            assert_steps(&image.reader(), kept as u64 + 1);
        }
    }
}

#[test]
fn a_reader_learns_of_a_restart_that_has_made_up_for_its_steps() {
    let tape = written(5);
    let mut reader = tape.reader();
    restart(&tape, 5).close().unwrap();
    assert!(!reader.refresh().unwrap());
    let mut writer = restart(&tape, 2);
    (0..4).for_each(|_| write_step(&mut writer).unwrap());
    assert_eq!(reader.refresh().unwrap_err().kind(), ErrorKind::Expired);
}
