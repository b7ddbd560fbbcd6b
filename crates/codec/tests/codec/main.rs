mod damage;
mod numbers;
mod processors;
mod round_trip;
mod stock;

use esker_array::Datatype;
use esker_codec::id::*;
use esker_codec::{Coder, Filter, prepare};
use fastrand::Rng;

fn prepared(mut filters: Vec<Filter>, datatype: &Datatype, bytes: usize) -> Vec<Filter> {
    prepare(&mut filters, datatype, &[(bytes / datatype.size) as u64], None).unwrap();
    filters
}

fn encode(coder: &mut Coder, filters: &[Filter], raw: &[u8]) -> (Vec<u8>, u32) {
    let (stored, skipped) = coder.encode(filters, raw).unwrap();
    (stored.to_vec(), skipped)
}

fn round_trip(coder: &mut Coder, filters: &[Filter], raw: &[u8]) -> Vec<u8> {
    let (stored, skipped) = encode(coder, filters, raw);
    let mut back = vec![0xAA; raw.len()];
    coder.decode(filters, skipped, &stored, &mut back).unwrap_or_else(|error| panic!("{filters:?}: {error}"));
    back
}

/// Any lossless filter for 32 or more integers.
fn any_filter(rng: &mut Rng) -> Filter {
    match rng.u8(..13) {
        0 => Filter::deflate(rng.u32(..10)),
        1 => Filter::shuffle(),
        2 => Filter::fletcher32(),
        3 => Filter::new(SZIP, [if rng.bool() { 4 } else { 32 }, 2 * rng.u32(1..=16)]),
        4 => Filter::new(NBIT, []),
        5 => Filter::new(SCALE_OFFSET, [2, 0]),
        6 => Filter::new(BZIP2, [rng.u32(1..10)]),
        7 => Filter::new(LZF, []),
        8 => Filter::new(LZ4, [rng.u32(..3) * 150]),
        9 => Filter::new(BITSHUFFLE, [rng.u32(..4) * 104, [0, 2, 3][rng.usize(..3)]]),
        10 => Filter::new(ZSTD, [rng.i32(-3..6) as u32]),
        _ => Filter::new(BLOSC, [0, 0, 0, 0, rng.u32(..7), rng.u32(..3), rng.u32(..6)]),
    }
}

/// Stretches of noise, constants, small values and repeats of what came before.
fn any_data(rng: &mut Rng, length: usize) -> Vec<u8> {
    let mut data = vec![0];
    let kinds = rng.u8(..4)..rng.u8(4..=5);
    while data.len() < length {
        let count = rng.usize(1..length / 4 + 2);
        match rng.u8(kinds.clone()) {
            0 => data.extend((0..count).map(|_| rng.u8(..))),
            1 => data.resize(data.len() + count, rng.u8(..)),
            2 => data.extend((0..count).map(|_| rng.u8(..9) / 8)),
            3 => data.extend((0..count).map(|i| if i % 4 == 0 { rng.u8(..20) } else { 0 })),
            _ => {
                let start = rng.usize(..data.len());
                data.extend_from_within(start..data.len().min(start + count));
            }
        }
    }
    data.truncate(length);
    data
}
