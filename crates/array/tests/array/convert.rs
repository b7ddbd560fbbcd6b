//! Conversions give HDF5's values.

use esker_array::convert::{Converter, Number, Overflow, swap_bytes};
use esker_array::datatype::{Bits, Float, Member, Normalization, Padding};
use esker_array::{ByteOrder, Class, Datatype, Elements};
use esker_error::ErrorKind;
use fastrand::Rng;

fn convert(from: &Datatype, to: &Datatype, bytes: &[u8]) -> Vec<u8> {
    Converter::new(from, to).unwrap().convert(&bytes.to_vec().into()).unwrap().bytes
}

fn doubles(values: &[f64]) -> Vec<u8> {
    values.iter().flat_map(|value| value.to_ne_bytes()).collect()
}

fn compound(size: usize, members: &[(&str, usize, Datatype)]) -> Datatype {
    let member = |(name, offset, datatype): (&str, _, _)| Member { name: name.into(), offset, datatype };
    Datatype { size, class: Class::Compound(members.iter().cloned().map(member).collect()) }
}

fn enumeration(members: &[(&str, u8)]) -> Datatype {
    let members = members.iter().map(|&(name, value)| (name.into(), vec![value])).collect();
    Datatype { size: 1, class: Class::Enum { base: Box::new(Datatype::U8), members } }
}

fn float(datatype: Datatype, change: impl FnOnce(&mut Float)) -> Datatype {
    let Class::Float(mut float) = datatype.class else { unreachable!() };
    change(&mut float);
    Datatype { size: datatype.size, class: Class::Float(float) }
}

/// A byte of padding takes a number off the processor's path, and onto the bitwise one.
#[test]
fn the_bitwise_path_agrees_with_the_processor() {
    use Datatype as T;
    let types = [T::I8, T::I16, T::I32, T::I64, T::U8, T::U16, T::U32, T::U64, T::F16, T::F32, T::F64];
    let rng = &mut Rng::with_seed(1);
    for from in &types {
        let mut input = vec![0; from.size * 3000];
        rng.fill(&mut input);
        let mut plain =
            vec![0.0, -0.0, 0.5, -1.5, 127.9, 128.0, 16777217.0, 1e-40, 7e-46, f64::INFINITY, -1e300];
        plain.extend((0..3000).map(|_| (rng.f64() - 0.5) * 2f64.powi(rng.i32(-30..70))));
        input.extend(convert(&T::F64, from, &doubles(&plain)));
        for to in &types {
            let order = [ByteOrder::Little, ByteOrder::Big][rng.usize(..2)];
            let padded = T { size: from.size + 1, ..from.clone() }.with_order(order);
            let swapped = (from.clone().with_order(order), to.clone().with_order(order));
            let ways = [
                convert(from, to, &input),
                convert(&padded, to, &convert(from, &padded, &input)),
                convert(&swapped.1, to, &convert(&swapped.0, &swapped.1, &convert(from, &swapped.0, &input))),
            ];
            // The bitwise path gives every NaN the same payload.
            let [a, b, c] = ways.map(|bytes| convert(to, &T { size: 16, ..to.clone() }, &bytes));
            assert!(a == b && a == c, "{from} to {to}");
        }
    }
}

#[test]
fn integers_clamp_to_any_precision() {
    let bits = Bits { order: ByteOrder::Big, offset: 3, precision: 5 };
    let narrow = Datatype { size: 2, class: Class::Integer { bits, signed: true } };
    let stored = convert(&Datatype::F64, &narrow, &doubles(&[-99.0, -1.9, 15.0, 16.0, f64::NAN]));
    assert_eq!(stored, [0, 0x80, 0, 0xf8, 0, 0x78, 0, 0x78, 0, 0]);
    assert_eq!(convert(&narrow, &Datatype::U8, &stored), [0, 0, 15, 15, 0]);
    let field = |size| Datatype { size, class: Class::Bitfield(Bits::whole(size)) };
    assert_eq!(convert(&field(2), &field(1), &0x1234u16.to_ne_bytes()), [0x34]);
}

#[test]
fn the_policy_decides_what_replaces_a_value_out_of_range() {
    let run = |from: Number, input: &[u8], overflow| {
        let mut output = [0; 3];
        (from.convert(input, Number::I8, &mut output, overflow), output.map(u8::cast_signed))
    };
    let (report, fill) = (Overflow::Report { fill: None }, Overflow::Report { fill: Some(&[9]) });
    let shorts = [-5i16, 300, -129].map(i16::to_ne_bytes).concat();
    for (from, input) in [(Number::I16, shorts), (Number::F64, doubles(&[-5.5, 300.0, -129.0]))] {
        assert_eq!(run(from, &input, Overflow::Clamp), (true, [-5, 127, -128]));
        assert_eq!(run(from, &input, report), (false, [-5, 44, 127]));
        assert_eq!(run(from, &input, fill), (false, [-5, 9, 9]));
    }
    assert_eq!(run(Number::F64, &doubles(&[f64::NAN, 127.0, -128.0]), fill), (true, [0, 127, -128]));
}

#[test]
fn small_floats_round_to_even() {
    let values = [
        1.0,
        2049.0,
        2051.0,
        65519.0,
        65520.0,
        2f64.powi(-25),
        2f64.powi(-25) * 1.01,
        -2f64.powi(-14) * 0.9999,
    ];
    let halves: [u16; 8] = [0x3c00, 0x6800, 0x6802, 0x7bff, 0x7c00, 0, 1, 0x8400];
    assert_eq!(
        convert(&Datatype::F64, &Datatype::F16, &doubles(&values)),
        halves.map(u16::to_ne_bytes).concat()
    );
    let every: Vec<u8> = (0..=0x7c00u16).flat_map(u16::to_ne_bytes).collect();
    for small in [Datatype::F16, Datatype::ieee(2, 8)] {
        assert!(convert(&Datatype::F32, &small, &convert(&small, &Datatype::F32, &every)) == every);
    }
    assert_eq!(
        convert(&Datatype::ieee(1, 4), &Datatype::F64, &[0x77, 0x01]),
        doubles(&[240.0, 2f64.powi(-9)])
    );
}

#[test]
fn wide_and_vax_floats_have_their_known_bytes() {
    let quad = Datatype::ieee(16, 15).with_order(ByteOrder::Little);
    let x87 = float(quad.clone(), |float| {
        (float.sign_at, float.exponent_at, float.mantissa_bits) = (79, 64, 64);
        (float.bits.precision, float.normalization) = (80, Normalization::None);
    });
    let vax = float(Datatype::F32.with_order(ByteOrder::Vax), |float| float.bias = 0x81);
    let cases = [
        (&quad, -1.5, (0xbfff8u128 << 108).to_le_bytes().to_vec()),
        (&x87, -1.5, (0xbfffcu128 << 60).to_le_bytes().to_vec()),
        (&x87, f64::INFINITY, (0x7fff8u128 << 60).to_le_bytes().to_vec()),
        (&vax, 1.0, vec![0x80, 0x40, 0, 0]),
    ];
    for (datatype, value, bytes) in cases {
        assert_eq!(convert(&Datatype::F64, datatype, &doubles(&[value])), bytes);
        assert_eq!(convert(datatype, &Datatype::F64, &bytes), doubles(&[value]));
    }
}

#[test]
fn enums_match_by_name() {
    let (from, to) = (enumeration(&[("a", 1), ("b", 2)]), enumeration(&[("b", 7), ("c", 8), ("a", 9)]));
    assert_eq!(convert(&from, &to, &[1, 2, 3]), [9, 7, 0xff]);
    assert_eq!(convert(&from, &Datatype::F64, &[3]), doubles(&[3.0]));
    assert!(Converter::new(&from, &enumeration(&[("b", 2), ("a", 1)])).unwrap().is_identity());
    assert_eq!(Converter::new(&to, &from).unwrap_err().kind(), ErrorKind::WrongType);
}

#[test]
fn strings_change_padding_and_length() {
    let text = |size, padding| Datatype::text(size, padding, false);
    assert_eq!(
        convert(&text(4, Padding::Spaces), &text(3, Padding::NullTerminated), b"a   a bc"),
        b"a\0\0a \0"
    );
    assert_eq!(convert(&text(3, Padding::Nulls), &text(4, Padding::Spaces), b"a\0babc"), b"a   abc ");
    let (fixed, variable) = (text(2, Padding::Nulls), Datatype::string(true));
    let strings = Converter::new(&fixed, &variable).unwrap().convert(&b"a\0bc\0\0".to_vec().into()).unwrap();
    assert_eq!(strings, Elements::from_strings(["a", "bc", ""]));
    let cut =
        Converter::new(&variable, &fixed).unwrap().convert(&Elements::from_strings(["xyz", ""])).unwrap();
    assert_eq!(cut.bytes, b"xy\0\0");
}

#[test]
fn compounds_match_by_name_and_leave_other_members() {
    let inner = compound(2, &[("x", 0, Datatype::U8), ("y", 1, Datatype::U8)]);
    let from = compound(
        3,
        &[
            ("n", 0, compound(1, &[("y", 0, Datatype::I8)])),
            ("a", 1, Datatype::U8),
            ("gone", 2, Datatype::U8),
        ],
    );
    let to = compound(4, &[("a", 0, Datatype::U8), ("kept", 1, Datatype::U8), ("n", 2, inner)]);
    let mut output = [9; 4].repeat(20_000);
    Converter::new(&from, &to).unwrap().convert_into(&[0xff, 5, 6].repeat(20_000), &mut output).unwrap();
    assert!(output == [5, 9, 9, 0].repeat(20_000));
    let error = Converter::new(&from, &compound(1, &[("a", 0, Datatype::text(1, Padding::Nulls, false))]));
    assert_eq!(error.unwrap_err().to_string(), "member \"a\": cannot convert uint8 to char");
}

#[test]
fn nested_sequences_convert_their_items() {
    let nested = |base| Datatype::sequence(Datatype::sequence(base));
    let mut input = Elements::default();
    input.push_slot(2, &[1, 200]);
    let inner = std::mem::take(&mut input.bytes);
    input.push_slot(1, &inner);
    let output =
        Converter::new(&nested(Datatype::U8), &nested(Datatype::F64)).unwrap().convert(&input).unwrap();
    assert_eq!(output.items(output.items(&output.bytes, 16).unwrap(), 8).unwrap(), doubles(&[1.0, 200.0]));
    assert!(Converter::new(&nested(Datatype::U8), &nested(Datatype::U8)).unwrap().is_identity());
}

#[test]
fn complex_numbers_meet_compounds_and_reals() {
    let complex = Datatype { size: 16, class: Class::Complex(Box::new(Datatype::F64)) };
    let pair = |r, i| compound(16, &[("r", r, Datatype::F64), ("i", i, Datatype::F64)]);
    assert!(Converter::new(&complex, &pair(0, 8)).unwrap().is_identity());
    assert_eq!(convert(&pair(8, 0), &complex, &doubles(&[1.0, 2.0])), doubles(&[2.0, 1.0]));
    assert_eq!(convert(&Datatype::U8, &complex, &[3]), doubles(&[3.0, 0.0]));
    assert_eq!(convert(&complex, &Datatype::U8, &doubles(&[3.0, 4.0])), [3]);
}

#[test]
fn swapping_reverses_each_number() {
    for size in 1..=17 {
        let mut bytes: Vec<u8> = (0..size * 101).map(|n| n as u8).collect();
        let expected: Vec<u8> = bytes.chunks(size).flat_map(|number| number.iter().rev().copied()).collect();
        swap_bytes(&mut bytes, size);
        assert_eq!(bytes, expected);
    }
}
