//! Files that are cut short or have bytes changed.

use esker_error::ErrorKind;

use super::*;
use crate::format::index::{HEADER_SIZE, SHORTEST_RECORD};
use crate::{Operator, check_in, repair_in};

const RECORD: usize = SHORTEST_RECORD as usize;
const FIRST_STEP: usize = HEADER_SIZE + RECORD;

fn changed(files: &Files, name: &str, change: impl FnOnce(&mut Vec<u8>)) -> Tape {
    let mut files = files.clone();
    change(files.get_mut(name).unwrap());
    Tape::of(files)
}

/// The messages of a check.
fn faults(tape: &Tape) -> Vec<String> {
    let mut faults = Vec::new();
    let note = |_: &str, error: &esker_error::Error| {
        faults.push(error.to_string());
        Ok(())
    };
    let failure = check_in(tape.shared(), note).err();
    faults.into_iter().chain(failure.map(|error| error.to_string())).collect()
}

fn assert_cut_back_to(tape: &Tape, count: u64) {
    let reader = tape.reader();
    assert_steps(&reader, count);
    let message = reader.step(count).unwrap_err().to_string();
    assert!(
        message.starts_with("md.idx: at byte ") && message.contains(&format!("the {count} steps before"))
    );
    assert_eq!(faults(tape), [message]);
    let refusal = Writer::in_folder(tape.shared(), Options::default()).err().unwrap();
    assert!(refusal.to_string().contains("esker repair"));
    assert_eq!(repair_in(tape.shared()).unwrap().steps, count);
    assert!(faults(tape).is_empty());
    assert_steps(&tape.reader(), count);
}

#[test]
fn an_index_cut_anywhere_keeps_the_steps_before_the_cut() {
    let files = written(5).files();
    for len in 0..files["md.idx"].len() {
        let tape = changed(&files, "md.idx", |bytes| bytes.truncate(len));
        if len < HEADER_SIZE {
            assert!(Reader::in_folder(tape.shared()).err().unwrap().to_string().contains("truncated"));
            assert!(repair_in(tape.shared()).is_err() && tape.files()["md.0"] == files["md.0"]);
        } else {
            assert_cut_back_to(&tape, (len.saturating_sub(FIRST_STEP) / RECORD) as u64);
        }
    }
}

#[test]
fn a_damaged_record_of_the_index_keeps_the_steps_before_it() {
    let files = written(5).files();
    // Its kind, length, offset and number of flushes.
    for at in (0..17).chain(25..33) {
        assert_cut_back_to(
            &changed(&files, "md.idx", |bytes| bytes[FIRST_STEP + 3 * RECORD + at] ^= 0x10),
            3,
        );
    }
}

#[test]
fn metadata_cut_short_keeps_the_steps_before_the_cut() {
    let (files, sound) = (written(5).files(), written(2).files()["md.0"].len());
    assert_cut_back_to(&changed(&files, "md.0", |bytes| bytes.truncate(sound + 30)), 2);
}

#[test]
fn data_that_is_cut_off_is_an_error_and_never_zeros() {
    let tape = changed(&written(5).files(), "data.0", |bytes| bytes.truncate(4 * 32 + 31));
    let reader = tape.reader();
    (0..4).for_each(|step| assert_step(&reader, step));
    let step = reader.step(4).unwrap();
    let error = reader.read(step.variable("x").unwrap(), &Selection::all(&[4]), &mut [0; 32]).unwrap_err();
    assert!(
        error.to_string().starts_with("data.0: x: the block at byte 128: the file is truncated"),
        "{error}"
    );
    assert_eq!(faults(&tape).len(), 1);
}

#[test]
fn a_block_that_claims_a_terabyte_is_refused_before_memory_is_asked_for() {
    for operator in [None, Some("null"), Some("blosc"), Some("bzip2")] {
        let (tape, operator) = (Tape::default(), operator.map(|name| Operator::new(name, []).unwrap()));
        let mut writer = tape.writer();
        writer.put("x", &Put { operator: operator.as_ref(), ..whole(&[999]) }, &numbers(1000..1999)).unwrap();
        writer.close().unwrap();
        let inflate = |bytes: &mut Vec<u8>| {
            let words = bytes.as_chunks_mut().0.iter_mut().filter(|word| **word == 999u64.to_ne_bytes());
            words.for_each(|word| *word = (1u64 << 37).to_ne_bytes());
        };
        let reader = changed(&tape.files(), "md.0", inflate).reader();
        let error = reader.whole_block(reader.step(0).unwrap().variable("x").unwrap(), 0).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Damaged, "{error}");
    }
}

#[test]
fn a_block_outside_its_array_is_a_fault() {
    let tape = Tape::default();
    let mut writer = tape.writer();
    let block = Put { shape: Some(&[999]), start: &[777], ..whole(&[2]) };
    writer.put("x", &block, &numbers(0..2)).and_then(|()| writer.close()).unwrap();
    let shift = |bytes: &mut Vec<u8>| {
        let start = bytes.as_chunks_mut().0.iter_mut().find(|word| **word == 777u64.to_ne_bytes());
        *start.unwrap() = 998u64.to_ne_bytes();
    };
    let found = faults(&changed(&tape.files(), "md.0", shift));
    assert_eq!(found, ["step 0: a block of [2] at [998] lies outside the shape [999]"]);
}

#[test]
fn an_empty_zfp_block_with_vast_axes_decodes_to_nothing() {
    let mut stored = vec![7, 1, 0, 0];
    [5, 1 << 40, 1 << 40, 2, 2, 0u64].iter().for_each(|word| stored.extend(word.to_le_bytes()));
    stored.extend([0; 8]);
    let packed = crate::operator::Packed::new(&stored, esker_array::ByteOrder::Little, Type::F64, 0);
    packed.unwrap().decode(&mut []).unwrap();
}

#[test]
fn no_changed_byte_makes_a_check_or_a_repair_panic() {
    let (files, mut found) = (written(2).files(), 0);
    for (name, bytes) in &files {
        for at in 0..bytes.len() {
            let tape = changed(&files, name, |bytes| bytes[at] ^= [1, 0x80, 0xff][at % 3]);
            found += usize::from(!faults(&tape).is_empty());
            let _ = repair_in(tape.shared());
        }
    }
    assert!(found > 1000, "{found}");
}
