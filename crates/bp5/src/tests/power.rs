//! A loss of power after every write of seeded workloads. `ESKER_SEEDS=N` runs N of them.

use esker_error::ensure;
use esker_store::faults::Injector;
use fastrand::Rng;

use super::*;
use crate::{State, repair_in};

const NAMES: [&str; 4] = ["md.idx", "md.0", "mmd.0", "data.0"];
/// Disks for each point.
const SAMPLES: usize = 3;

/// A step's size, format and values all follow from its tag.
fn values(tag: u64) -> (Vec<u8>, String) {
    let count = [0, 3, 40, 300][tag as usize % 4];
    (numbers((0..count).map(|at| tag * 1000 + at)), format!("value {}", tag / 4 % 7))
}

fn write_tagged(writer: &mut Writer, tag: u64) {
    let (bytes, name) = values(tag);
    writer.set_attribute("tag", &number(tag)).unwrap();
    writer.put_value(name, &number(tag)).unwrap();
    writer.put("x", &whole(&[bytes.len() as u64 / 8]), &bytes).unwrap();
    writer.end_step().unwrap();
}

/// The tags of the steps from `first` on, each of which must be whole.
fn read_tags(tape: &Tape, first: usize) -> Result<Vec<u64>> {
    let reader = Reader::in_folder(tape.shared())?;
    reader.damage().cloned().map_or(Ok(()), Err)?;
    ensure!(reader.step_count() >= first as u64, Damaged, "old steps are lost");
    let read = |step| {
        let tag = reader.attribute(step, "tag")?.and_then(|tag| tag.unsigned().next()).unwrap_or(0);
        let ((bytes, name), found) = (values(tag), reader.step(step)?);
        let is_right = found.variable(name)?.blocks[0].value() == Some(&number(tag))
            && reader.whole_block(found.variable("x")?, 0)? == bytes;
        ensure!(is_right, Damaged, "step {step} is torn");
        if let Ok(early) = found.variable("early") {
            ensure!(reader.whole_block(early, 0)? == numbers(1..100), Damaged, "step {step} is torn");
        }
        Ok(tag)
    };
    (first as u64..reader.step_count()).map(read).collect()
}

/// What held when a call returned.
#[derive(Clone)]
struct Moment {
    events: usize,
    tags: Vec<u64>,
    /// How many of them must survive. A new dataset promises nothing until it is first synced.
    safe: Option<usize>,
}

#[derive(Clone, Default)]
struct Start {
    files: Files,
    /// The steps before the tagged ones, which no workload drops.
    first: usize,
    tags: Vec<u64>,
}

fn long(steps: usize) -> Start {
    let tape = Tape::default();
    let mut writer = tape.writer();
    (0..steps).for_each(|_| write_tagged(&mut writer, 0));
    writer.close().unwrap();
    Start { files: tape.files(), first: steps, tags: Vec::new() }
}

/// The same steps as a stock writer would have left them. None of them may have flushed.
fn without_seals(mut files: Files) -> Files {
    let (old, mut new) = (files["md.0"].clone(), Vec::new());
    let word = |bytes: &[u8], at: usize| u64::from_ne_bytes(*bytes[at..].first_chunk().unwrap());
    for record in files.get_mut("md.idx").unwrap()[105..].chunks_mut(41) {
        let step = &old[word(record, 9) as usize..];
        let len = 24 + word(step, 8) + word(step, 16);
        record[9..25].copy_from_slice(&numbers([new.len() as u64, len]));
        new.extend([&numbers([len - 8]), &step[8..len as usize]].concat());
    }
    files.insert("md.0".into(), new);
    files
}

/// A few writers in turn, who append or restart, and close or are killed.
fn work(start: &Start, rng: &mut Rng) -> (Vec<(String, Event)>, Vec<Moment>) {
    let tape = Tape::of(start.files.clone());
    let safe = (!start.files.is_empty()).then_some(start.tags.len());
    let mut now = Moment { events: 0, tags: start.tags.clone(), safe };
    let mut moments = vec![now.clone()];
    let mut note = |now: &mut Moment, is_safe: bool| {
        let shared = tape.0.lock();
        assert!(shared.has_synced_names || !is_safe);
        now.safe = if is_safe { Some(now.tags.len()) } else { now.safe };
        moments.push(Moment { events: shared.events.len(), ..now.clone() });
    };
    for _ in 0..rng.u8(1..4) {
        let (durable, is_old) = (rng.u8(..5) == 0, !tape.files().is_empty());
        let append_after = if rng.bool() { -1 } else { (start.first + rng.usize(..=now.tags.len())) as i32 };
        let options = Options { durable, append_after, ..Options::default() };
        let mut writer = Writer::in_folder(tape.shared(), options).unwrap();
        now.tags.truncate(writer.step_count() as usize - start.first);
        note(&mut now, durable || is_old);
        let mut early = None;
        for _ in 0..rng.u8(..12) {
            early.take().inspect(|staged| writer.add("early", staged).unwrap());
            early =
                (rng.u8(..4) == 0).then(|| writer.stage("early", &whole(&[99]), &numbers(1..100)).unwrap());
            let is_due = rng.u8(..6) == 0;
            tape.0.lock().is_sync_due = is_due;
            now.tags.push(rng.u64(1..1 << 40));
            write_tagged(&mut writer, now.tags[now.tags.len() - 1]);
            note(&mut now, durable || is_due);
        }
        if rng.bool() {
            writer.close().unwrap();
            let is_guarded = now.safe.is_some();
            note(&mut now, is_guarded);
        } else {
            // A kill, after which nothing that the writer does counts.
            let (files, events) = (tape.files(), tape.0.lock().events.clone());
            drop(writer);
            let files = std::mem::take(&mut Tape::of(files).0.lock().files);
            let shared = &mut *tape.0.lock();
            (shared.files, shared.events) = (files, events);
        }
    }
    let events = tape.0.lock().events.clone();
    (events, moments)
}

/// For each file, the disks that a loss of power can leave after each number of its own events.
fn disks(
    start: &Start,
    events: &[(String, Event)],
    skipped: Option<(&str, usize)>,
    seed: u64,
) -> [Vec<Vec<Vec<u8>>>; 4] {
    NAMES.map(|name| {
        let initial = start.files.get(name).cloned().unwrap_or_default();
        let (injector, mut all, mut syncs) = (Injector::new(initial.clone()), vec![vec![initial]], 0..);
        for (_, event) in events.iter().filter(|event| event.0 == name) {
            match matches!(event, Event::Sync) && skipped == syncs.next().map(|count| (name, count)) {
                true => injector.set_size(injector.size().unwrap()).unwrap(),
                false => event.apply(&*injector).unwrap(),
            }
            all.push(Vec::new());
        }
        injector.power_losses(seed, SAMPLES, |crash| all[crash.steps].push(crash.image));
        all
    })
}

/// Sees what a loss of power left between two moments, and that a writer and a repair can go on from it.
fn judge(files: &Files, first: usize, [before, after]: [&Moment; 2]) -> Result<Option<Vec<u64>>> {
    let tape = Tape::of(files.clone());
    let is_open = Reader::in_folder(tape.shared()).is_ok_and(|reader| reader.state() == State::Abandoned);
    if before.safe.is_none() && (!is_open || files["md.idx"].len() < 105) {
        return Ok(None);
    }
    let (mut tags, safe) = (read_tags(&tape, first)?, before.safe.unwrap_or(0));
    let is_allowed =
        |moment: &Moment| moment.tags.starts_with(&tags) && tags.len() >= safe.min(moment.tags.len());
    ensure!(
        is_allowed(before) || is_allowed(after),
        Damaged,
        "{} steps are left, of {safe} safe ones",
        tags.len()
    );
    if tags.len() % 2 == 0 {
        ensure!(repair_in(tape.shared())?.damage.is_none(), Damaged, "a repair finds damage");
    }
    let mut writer = Writer::in_folder(tape.shared(), Options::default())?;
    write_tagged(&mut writer, 27);
    writer.close()?;
    tags.push(27);
    ensure!(read_tags(&tape, first)? == tags, Damaged, "the next writer changed the steps");
    tags.pop();
    Ok(Some(tags))
}

/// Counts the disks that were judged, and returns one of them.
fn cut_power(start: &Start, seed: u64, skipped: Option<(&str, usize)>, count: &mut u64) -> Result<Start> {
    let mut rng = Rng::with_seed(seed);
    let (events, moments) = work(start, &mut rng);
    let (disks, mut done, mut chosen) = (disks(start, &events, skipped, seed), [0; 4], start.clone());
    for (point, (name, _)) in (1..).zip(&events) {
        done[NAMES.iter().position(|it| it == name).unwrap()] += 1;
        let before = &moments[moments.partition_point(|moment| moment.events <= point) - 1];
        let after = moments.iter().find(|moment| moment.events >= point).unwrap();
        for _ in 0..SAMPLES {
            let disk = |at: usize| (NAMES[at].into(), rng.choice(&disks[at][done[at]]).unwrap().clone());
            let files: Files = (0..4).map(disk).collect();
            let judged = judge(&files, start.first, [before, after]);
            if let Some(tags) =
                judged.map_err(|error| error.context(format_args!("seed {seed}, event {point}")))?
            {
                *count += 1;
                if rng.usize(..point) == 0 {
                    chosen = Start { files, first: start.first, tags };
                }
            }
        }
    }
    Ok(chosen)
}

#[test]
fn a_loss_of_power_leaves_whole_steps_and_all_that_were_synced() {
    let seeds = std::env::var("ESKER_SEEDS").map_or(4, |seeds| seeds.parse().unwrap());
    // In the second a reader leaps to a keyframe. The third is about to reach one, and the last is stock's.
    let stock = Start { files: without_seals(long(9).files), first: 0, tags: vec![0; 9] };
    let (starts, mut count) = ([Start::default(), long(2040), long(250), stock], 0);
    for seed in 0..seeds {
        let start = &starts[if seed % 16 == 5 { 1 } else { [0, 0, 2, 3][seed as usize % 4] }];
        let left = cut_power(start, seed, None, &mut count).unwrap();
        cut_power(&left, !seed, None, &mut count).unwrap();
    }
    println!("{count} losses of power");
}

#[test]
fn the_proof_fails_if_a_sync_of_any_file_is_skipped() {
    let start = long(2);
    for name in NAMES {
        let fails = |(seed, sync)| cut_power(&start, seed, Some((name, sync)), &mut 0).is_err();
        assert!((0..20).flat_map(|seed| (1..4).map(move |sync| (seed, sync))).any(fails), "{name}");
    }
}

#[test]
fn syncs_are_few_and_a_short_job_that_makes_a_dataset_has_none() {
    let syncs = |tape: &Tape| {
        std::mem::take(&mut tape.0.lock().events)
            .iter()
            .filter(|event| matches!(event.1, Event::Sync))
            .count()
    };
    let tape = written(100);
    assert_eq!(syncs(&tape), 0);
    let mut writer = tape.writer();
    assert_eq!(syncs(&tape), 5);
    (0..100).for_each(|_| write_step(&mut writer).unwrap());
    assert_eq!(syncs(&tape), 0);
    tape.0.lock().is_sync_due = true;
    (0..100).for_each(|_| write_step(&mut writer).unwrap());
    assert_eq!(syncs(&tape), 3);
    writer.close().unwrap();
    assert_eq!(syncs(&tape), 5);
}

#[test]
fn only_the_steps_after_the_last_sync_are_checked() {
    let tape = written(20_480);
    let mut writer = tape.writer();
    (0..10).for_each(|_| write_step(&mut writer).unwrap());
    tape.take_reads();
    assert_eq!(tape.reader().step_count(), 20_490);
    assert!(tape.take_reads().1 < 64_000);
}

#[test]
fn a_failed_sync_leaves_the_dataset_open() {
    let tape = written(1);
    let mut writer = tape.writer();
    write_step(&mut writer).unwrap();
    let next = tape.0.lock().events.len();
    tape.0.lock().failing = Some(next);
    assert!(writer.close().is_err());
    assert_eq!(tape.reader().state(), State::Abandoned);
}

#[test]
fn steps_without_seals_after_a_kill_are_a_stock_appenders_and_are_kept() {
    let tape = written(2);
    let mut writer = tape.writer();
    (0..2).for_each(|_| write_step(&mut writer).unwrap());
    let reader = Tape::of(without_seals(tape.files())).reader();
    assert_eq!(reader.state(), State::Writing);
    assert_steps(&reader, 4);
}
