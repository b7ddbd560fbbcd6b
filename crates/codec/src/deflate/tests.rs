use esker_array::parallel::with_threads;
use fastrand::Rng;
use miniz_oxide::deflate::compress_to_vec_zlib;
use miniz_oxide::inflate::decompress_to_vec_zlib;

use super::*;
use crate::shuffle::shuffle;

fn deflate(deflater: &mut Deflater, input: &[u8], level: u32, planes: usize) -> Vec<u8> {
    let mut out = vec![0xaa; 40];
    let length = deflater.compress(input, level, planes, &mut out).unwrap();
    out[..length].to_vec()
}

/// Stretches of noise, runs, small alphabets, steep distributions and copies from up to a little past the window.
fn patchwork(rng: &mut Rng, length: usize) -> Vec<u8> {
    let mut bytes = Vec::new();
    let scale = 1 << rng.usize(2..18);
    while bytes.len() < length {
        let (count, value) = (rng.usize(1..scale), rng.u8(..));
        match rng.u8(..6) {
            0 => bytes.extend((0..count).map(|_| rng.u8(..))),
            1 => bytes.extend((0..count).map(|_| value)),
            2 => bytes.extend((0..count).map(|_| rng.u8(..=value / 8))),
            3 => bytes.extend((0..count).map(|_| rng.u32(..).trailing_zeros() as u8 * 7 + rng.u8(..7))),
            _ if bytes.is_empty() => {}
            _ => {
                let distance =
                    [rng.usize(1..9), rng.usize(1..70_000), WINDOW + rng.usize(..2)][rng.usize(..3)];
                let from = bytes.len().saturating_sub(distance);
                (from..from + count).for_each(|at| bytes.push(bytes[at]));
            }
        }
    }
    bytes.truncate(length);
    bytes
}

/// Stretches of floats or doubles that are noisy, rounded, constant or copied.
fn numbers(rng: &mut Rng, length: usize) -> Vec<u8> {
    let (mut values, scale) = (vec![0.0], 1 << rng.usize(2..14));
    while values.len() <= length / 4 {
        let (count, mean, steps) =
            (rng.usize(1..scale), rng.f64() * 40.0, f64::from(1 << rng.u32(..24)) * 5.0);
        let from = rng.usize(..values.len());
        match rng.u8(..4) {
            0 => values.extend((0..count).map(|_| mean)),
            1 => (from..from + count).for_each(|at| values.push(values[at])),
            _ => values.extend((0..count).map(|_| ((mean + rng.f64()) * steps).round() / steps)),
        }
    }
    match rng.bool() {
        true => values.iter().flat_map(|value| value.to_le_bytes()).take(length).collect(),
        false => values.iter().flat_map(|&value| (value as f32).to_le_bytes()).take(length).collect(),
    }
}

#[test]
fn a_large_input_is_one_stream_whatever_the_threads() {
    let mut rng = Rng::with_seed(4);
    for planes in [1, 1, 2, 3, 4, 8, 100, usize::MAX >> 32] {
        let length = pieces::LONGEST_WHOLE + rng.usize(1..3 << 20);
        let input = if planes == 1 { numbers(&mut rng, length) } else { patchwork(&mut rng, length) };
        let [alone, shared] =
            [1, 3].map(|count| with_threads(count, || deflate(&mut Deflater::default(), &input, 2, planes)));
        assert!(alone == shared, "{planes} planes");
        assert!(decompress_to_vec_zlib(&shared).unwrap() == input, "{planes} planes");
    }
}

#[test]
fn pieces_match_across_their_cuts() {
    let mut rng = Rng::with_seed(5);
    let input = (0..20_000).map(|_| rng.u8(..)).collect::<Vec<_>>().repeat(300);
    let ours = deflate(&mut Deflater::default(), &input, 5, 1).len();
    let theirs = compress_to_vec_zlib(&input, 5).len();
    assert!(ours * 100 <= theirs * 102, "{ours} > {theirs}");
}

#[test]
fn streams_inflate_and_depend_on_neither_history_nor_processor() {
    let mut rng = Rng::with_seed(1);
    let (mut used, mut digest) = (Deflater::default(), libdeflater::Crc::new());
    for case in 0..1500 {
        let scale = 1 << rng.usize(6..20);
        let length = if case < 200 { case } else { rng.usize(..scale) };
        let input = if case % 3 == 0 { numbers(&mut rng, length) } else { patchwork(&mut rng, length) };
        let (level, planes) = (rng.u32(1..=9), if case % 6 == 0 { 1 } else { rng.usize(..10) });
        let stream = deflate(&mut used, &input, level, planes);
        assert!(decompress_to_vec_zlib(&stream).unwrap() == input, "case {case}");
        digest.update(&stream);

        let mut body = Vec::new();
        let mut bits = BitWriter::new(&mut body);
        bits.put_bytes(&stream[..2]);
        let mut effort = Effort::new(level, input.len());
        Encoder::default().encode_portable(&input, Part::whole(planes), &mut effort, &mut bits);
        bits.put_bytes(&[]);
        let length = bits.len();
        assert!(body[..length] == stream[..stream.len() - 4], "case {case}");
    }
    // A change to the encoder may change this, but every processor must then agree on the new value.
    assert_eq!(digest.sum(), 3_654_904_042);
}

#[test]
fn sizes_stay_within_two_percent_of_a_conventional_encoder() {
    let mut rng = Rng::with_seed(2);
    let wave = |i: usize| ((i % 300) as f64 / 50.0).sin() * ((i / 300) as f64 / 40.0).cos();
    let row: Vec<u8> = (0..5000).map(|_| rng.u8(..)).collect();
    let cells = || 0..60_000;
    let sea = |i, noise: f32| if wave(i) > 0.6 { 1e35 } else { 24.0 + 4.0 * wave(i) as f32 + noise / 50.0 };
    let samples: [(&str, usize, Vec<u8>); 7] = [
        ("floats", 4, cells().flat_map(|i| sea(i, rng.f32()).to_le_bytes()).collect()),
        ("doubles", 8, cells().flat_map(|i| wave(i).to_le_bytes()).collect()),
        ("packed", 2, cells().flat_map(|i| ((wave(i) * 3e3) as i16 + rng.i16(0..9)).to_le_bytes()).collect()),
        ("mask", 1, cells().map(|i| u8::from(wave(i) + rng.f64() / 9.0 > 0.3)).collect()),
        ("repeated noise", 1, row.repeat(20)),
        ("constant", 4, 1e35f32.to_le_bytes().repeat(100_000)),
        ("text", 1, include_bytes!("../../../../Cargo.lock").to_vec()),
    ];
    for (name, size, raw) in samples {
        for planes in [1, size] {
            let mut input = raw.clone();
            shuffle(&raw, planes, &mut input);
            for level in [1, 5, 9] {
                let ours = deflate(&mut Deflater::default(), &input, level, planes).len();
                let theirs = compress_to_vec_zlib(&input, level as u8).len();
                assert!(
                    ours * 100 <= theirs * 102,
                    "{name}, {planes} planes, level {level}: {ours} > {theirs}"
                );
            }
        }
    }
}

#[test]
fn rounded_numbers_stay_within_two_percent_without_a_shuffle() {
    let mut rng = Rng::with_seed(6);
    let rounded = |i: u32| ((f64::from(i % 300) / 70.0).cos() * 2e3 + rng.f64() * 1e2).round() / 1e2;
    let values: Vec<f64> = (0..60_000).map(rounded).collect();
    let floats: Vec<f32> = values.iter().map(|&value| value as f32).collect();
    let doubles: Vec<u8> = values.iter().flat_map(|value| value.to_le_bytes()).collect();
    for input in [doubles, floats.iter().flat_map(|value| value.to_le_bytes()).collect()] {
        let ours = deflate(&mut Deflater::default(), &input, 4, 1).len();
        let theirs = compress_to_vec_zlib(&input, 4).len();
        assert!(ours * 100 <= theirs * 102, "{ours} > {theirs}");
    }
}

#[test]
fn level_zero_stores_and_level_ten_is_refused() {
    for length in [0usize, 1, 65535, 65536, 200_000] {
        let stream = deflate(&mut Deflater::default(), &vec![7; length], 0, 1);
        assert_eq!(stream.len(), 6 + length + 5 * length.div_ceil(65535).max(1));
        assert!(decompress_to_vec_zlib(&stream).unwrap() == vec![7; length]);
    }
    assert!(Deflater::default().compress(b"x", 10, 1, &mut Vec::new()).is_err());
}

#[test]
fn codes_are_complete_and_within_their_limit() {
    let mut rng = Rng::with_seed(3);
    for _ in 0..2000 {
        let (symbols, limit) = [(19, 7), (30, 15), (286, 15)][rng.usize(..3)];
        let rarity = rng.u32(1..60);
        let counts: Vec<u32> =
            (0..symbols).map(|_| rng.u32(..1 << 14).unbounded_shr(rng.u32(..rarity))).collect();
        let mut lengths = vec![0; symbols];
        huffman::code_lengths(&counts, limit, &mut lengths);
        assert!(counts.iter().zip(&lengths).all(|(&count, &length)| count == 0 || length > 0));
        let space: u32 = lengths.iter().filter(|&&l| l > 0).map(|&l| 1 << (limit - usize::from(l))).sum();
        assert_eq!(space, 1 << limit);
    }
}

#[test]
fn inflating_tells_a_short_buffer_from_damage_and_ignores_trailing_bytes() {
    let mut stream = compress_to_vec_zlib(&[5; 100], 6);
    let (mut inflater, mut out) = (Inflater::default(), [0; 200]);
    assert_eq!(inflater.decompress(&stream, &mut out[..99]).unwrap(), None);
    assert!(inflater.decompress(&stream[..stream.len() - 1], &mut out).is_err());
    stream.extend(b"trailing");
    assert_eq!(inflater.decompress(&stream, &mut out).unwrap(), Some(100));
    assert_eq!(out[..100], [5; 100]);
}
