//! The filters that do arithmetic on the data.

use esker_array::datatype::{Bits, Member};
use esker_array::{ByteOrder, Class, Datatype};
use esker_codec::id::*;
use esker_codec::{Anchor, Coder, Filter, prepare};
use fastrand::Rng;

use crate::{any_data, encode, prepared, round_trip};

#[test]
fn fletcher32_follows_its_definition() {
    let (mut rng, mut coder, filters) = (Rng::with_seed(4), Coder::default(), [Filter::fletcher32()]);
    for length in (0..70).chain([11_519, 11_520, 11_521, 100_003]) {
        for raw in [vec![0; length], vec![255; length], any_data(&mut rng, length)] {
            let add = |a: u32, b: u32| (a + b) % 65536 + (a + b) / 65536;
            let words =
                raw.chunks(2).map(|word| u32::from(word[0]) << 8 | word.get(1).map_or(0, |&low| low.into()));
            let (low, high) =
                words.fold((0, 0), |(low, high), word| (add(low, word), add(high, add(low, word))));
            let (mut stored, _) = encode(&mut coder, &filters, &raw);
            assert_eq!(stored[length..], (high << 16 | low).to_le_bytes());

            let mut back = vec![0; length];
            stored[length..].chunks_mut(2).for_each(<[u8]>::reverse);
            coder.decode(&filters, 0, &stored, &mut back).expect("HDF5 1.6.2's byte order is read");
            stored[0] ^= 1;
            assert!(coder.decode(&filters, 0, &stored, &mut back).is_err());
        }
    }
}

#[test]
fn scale_offset_is_exact_for_integers_at_the_ends_of_their_range() {
    let (mut rng, mut coder) = (Rng::with_seed(5), Coder::default());
    for _ in 0..3000 {
        let size: usize = 1 << rng.u8(..4);
        let half = 1u64 << (8 * size - 1);
        let mut edge = || {
            let near = [0, half / 2, half, half + half / 2][rng.usize(..4)];
            near.wrapping_add_signed(rng.i64(-2..=2)).to_le_bytes()[..size].to_vec()
        };
        let (raw, fill) = ([edge(), edge(), edge()].concat(), edge());
        let datatype = Datatype::integer(size, rng.bool()).with_order(ByteOrder::Little);
        let mut filters = [Filter { optional: rng.bool(), ..Filter::new(SCALE_OFFSET, [2, 0]) }];
        prepare(&mut filters, &datatype, &[3], Some(&fill)).unwrap();
        assert_eq!(round_trip(&mut coder, &filters, &raw), raw);
    }
}

#[test]
fn scale_offset_rounds_floats_and_keeps_fill_values_and_what_is_not_finite() {
    let back = |values: [f64; 4], fill: f64| {
        let mut filters = [Filter::new(SCALE_OFFSET, [0, 1])];
        let datatype = Datatype::F64.with_order(ByteOrder::Big);
        prepare(&mut filters, &datatype, &[4], Some(&fill.to_be_bytes())).unwrap();
        let raw = round_trip(&mut Coder::default(), &filters, values.map(f64::to_be_bytes).as_flattened());
        format!("{:?}", raw.as_chunks().0.iter().map(|&bytes| f64::from_be_bytes(bytes)).collect::<Vec<_>>())
    };
    assert_eq!(back([1.0, 1.46, -9e30, 3.04], -9e30), "[1.0, 1.5, -9e30, 3.0]");
    assert_eq!(back([f64::NAN, 1.0, 1.46, 3.04], f64::NAN), "[NaN, 1.0, 1.5, 3.0]");
    assert_eq!(back([1.0, f64::NAN, 1.46, 3.04], 0.0), "[1.0, NaN, 1.46, 3.04]");
    assert_eq!(back([1.0, f64::INFINITY, 1.46, 3.04], 0.0), "[1.0, inf, 1.46, 3.04]");
    assert_eq!(back([-1e308, 1e308, 1.46, 3.04], 0.0), "[-1e308, 1e308, 1.46, 3.04]");
    assert_eq!(back([-1e30, 1e30, 1.46, 3.04], 0.0), "[-1e30, 1e30, 1.46, 3.04]");
}

#[test]
fn scale_offset_does_not_drift_at_any_precision() {
    let (mut rng, mut coder) = (Rng::with_seed(9), Coder::default());
    for _ in 0..400 {
        let (digits, magnitude) = (rng.i32(-2..7), 10f32.powi(rng.i32(-3..8)));
        let mut filters = [Filter::new(SCALE_OFFSET, [0, digits as u32])];
        prepare(&mut filters, &Datatype::F32, &[8], None).unwrap();
        let (step, spread) = (10f32.powi(-digits), magnitude * 10f32.powi(-rng.i32(0..4)));
        // The first values lie on a grid that is shifted, as libhdf5 leaves them.
        let first = magnitude * rng.f32();
        let mut written: Vec<f32> = (0..8).map(|n| first + n as f32 * step).collect();
        let mut raw: Vec<u8> = written.iter().flat_map(|value| value.to_ne_bytes()).collect();
        for round in 0..60 {
            let (anchor, at) = (Anchor::of(&filters, &raw), rng.usize(4..8));
            written[at] = first - spread * (round as f32 + rng.f32()) / 60.0;
            raw[4 * at..][..4].copy_from_slice(&written[at].to_ne_bytes());
            let (stored, skipped) = coder.encode_edited(&filters, &raw, anchor).unwrap();
            let stored = stored.to_vec();
            coder.decode(&filters, skipped, &stored, &mut raw).unwrap();
            for (&bytes, value) in raw.as_chunks().0.iter().zip(&written) {
                let most = step / 2.0 + 12.0 * f32::EPSILON * (magnitude + 8.0 * step);
                assert!((f32::from_ne_bytes(bytes) - value).abs() <= most, "{digits} {written:?}");
            }
        }
    }
}

#[test]
fn nbit_keeps_the_significant_bits_of_every_member() {
    let (mut rng, mut coder) = (Rng::with_seed(6), Coder::default());
    for _ in 0..500 {
        let size = rng.usize(1..=16);
        let precision = rng.u16(1..8 * size as u16);
        let offset = rng.u16(..=8 * size as u16 - precision);
        let mut mask = (((1u128 << precision) - 1) << offset).to_le_bytes()[..size].to_vec();
        let order = if rng.bool() { ByteOrder::Big } else { ByteOrder::Little };
        if order == ByteOrder::Big {
            mask.reverse();
        }
        let bits = Bits { order, offset, precision };
        let number = Datatype { size, class: Class::Integer { bits, signed: false } };
        let pair =
            Datatype { size: 2 * size, class: Class::Array { shape: vec![2], base: Box::new(number) } };
        let tag = Datatype { size: 3, class: Class::Opaque { tag: "".into() } };
        let members = vec![
            Member { name: "a".into(), offset: 4, datatype: pair },
            Member { name: "b".into(), offset: 0, datatype: tag },
        ];
        let record = Datatype { size: 4 + 2 * size, class: Class::Compound(members) };
        let mask = [&[255, 255, 255, 0], &mask[..], &mask].concat();

        let raw: Vec<u8> = (0..7 * record.size).map(|_| rng.u8(..)).collect();
        let filters = prepared(vec![Filter::new(NBIT, [])], &record, raw.len());
        let kept: Vec<u8> = raw.iter().zip(mask.iter().cycle()).map(|(byte, mask)| byte & mask).collect();
        assert_eq!(round_trip(&mut coder, &filters, &raw), kept);
        assert_eq!(encode(&mut coder, &filters, &raw).0.len(), 7 * (24 + 2 * usize::from(precision)) / 8 + 1);
    }
}
