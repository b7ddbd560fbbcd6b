//! A kill or a full disk at every write.

use super::*;
use crate::{State, repair_in};

const STEPS: u64 = 7;

/// A writer's events, and how many of them there were when each step was committed.
fn history() -> (Vec<(String, Event)>, Vec<usize>) {
    let tape = Tape::default();
    let mut writer = tape.writer();
    let commit = |_| write_step(&mut writer).map(|()| tape.0.lock().events.len()).unwrap();
    let commits = (0..STEPS).map(commit).collect();
    writer.close().unwrap();
    (tape.0.lock().events.clone(), commits)
}

fn image<'a>(events: impl IntoIterator<Item = &'a (String, Event)>) -> Tape {
    let tape = Tape::of(["md.idx", "md.0", "mmd.0", "data.0"].map(|name| (name.into(), Vec::new())).into());
    events.into_iter().for_each(|(name, event)| event.apply(&*tape.0.lock().files[name]).unwrap());
    tape
}

/// Repairs what a crash left, writes on, and says how many steps had survived.
fn recover(tape: &Tape) -> u64 {
    let count = repair_in(tape.shared()).unwrap().steps;
    assert_eq!(tape.reader().state(), State::Closed);
    let mut writer = tape.writer();
    write_step(&mut writer).unwrap();
    writer.close().unwrap();
    assert!(tape.reader().damage().is_none());
    assert_steps(&tape.reader(), count + 1);
    count
}

#[test]
fn a_kill_inside_any_write_keeps_exactly_the_committed_steps() {
    let (events, commits) = history();
    for (done, (name, event)) in events.iter().enumerate().skip(1) {
        let Event::Write(offset, bytes) = event else { panic!("a plain writer only writes") };
        // The header lies within one page, where a write cannot tear.
        let cuts = if *offset == 0 && name == "md.idx" { vec![0] } else { vec![0, 1, 10, bytes.len() - 1] };
        for len in cuts {
            let torn = (name.clone(), Event::Write(*offset, bytes[..len].to_vec()));
            let tape = image(events[..done].iter().chain([&torn]));
            let (reader, committed) = (tape.reader(), commits.partition_point(|&at| at <= done) as u64);
            assert_steps(&reader, committed);
            assert!(reader.damage().is_none() && reader.state() == State::Abandoned);
            assert_eq!(recover(&tape), committed);
            assert_eq!(tape.files().len(), 4, "a kill is no damage, so nothing is saved");
        }
    }
}

#[test]
fn a_kill_before_the_header_leaves_what_a_repair_or_a_writer_can_start_from() {
    assert_eq!(recover(&image([])), 0);
    write_step(&mut image([]).writer()).unwrap();
}

#[test]
fn a_repair_drops_the_steps_that_the_index_lists_ahead_of_the_other_files() {
    let (events, commits) = history();
    for (behind, kept) in [("data.0", 4), ("md.0", 4), ("mmd.0", 6)] {
        let reached = |&(at, (name, _)): &(usize, &(String, Event))| name != behind || at < commits[3];
        let tape = image(events[..commits[6]].iter().enumerate().filter(reached).map(|(_, event)| event));
        // A stock writer leaves no word of how far it has synced.
        tape.0.lock().files["md.idx"].write_at(31, &[0]).unwrap();
        let index = tape.files()["md.idx"].clone();
        assert_eq!(recover(&tape), kept, "{behind}");
        assert_eq!(tape.files()["md.idx.damaged"], index);
    }
}

#[test]
fn a_failed_write_ends_the_writer_and_leaves_a_sound_dataset() {
    let (events, commits) = history();
    for failing in commits[0]..events.len() - 1 {
        let tape = Tape::default();
        tape.0.lock().failing = Some(failing);
        let mut writer = tape.writer();
        let committed = (0..STEPS).take_while(|_| write_step(&mut writer).is_ok()).count();
        assert_eq!(committed, commits.partition_point(|&at| at <= failing));
        assert!(write_step(&mut writer).unwrap_err().to_string().contains("an earlier write failed"));
        drop(writer);
        let reader = tape.reader();
        assert!(reader.damage().is_none() && reader.state() == State::Closed);
        assert_steps(&reader, committed as u64);
    }
}
