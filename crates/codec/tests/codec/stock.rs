//! Chunks that the stock libraries wrote.

use esker_array::{ByteOrder, Class, Datatype};
use esker_codec::id::*;
use esker_codec::{Coder, Filter, can_encode, prepare};

use crate::encode;

pub fn values() -> Vec<u8> {
    (0..72).flat_map(|i: i32| (1000 + i / 5 * 3).to_le_bytes()).collect()
}

pub fn chunks() -> Vec<(Vec<Filter>, Vec<u8>)> {
    let filter = |text: &str| {
        let numbers: Vec<u32> = text.split(',').map(|number| number.parse().unwrap()).collect();
        Filter::new(numbers[0] as u16, &numbers[1..])
    };
    let chunk = |line: &str| {
        let (filters, hex) = line.split_once(": ").unwrap();
        let bytes = (0..hex.len()).step_by(2).map(|i| u8::from_str_radix(&hex[i..i + 2], 16).unwrap());
        (filters.split(' ').map(filter).collect(), bytes.collect())
    };
    include_str!("stock_chunks.txt").lines().filter(|line| !line.starts_with('#')).map(chunk).collect()
}

#[test]
fn stock_chunks_decode_at_any_alignment() {
    let mut coder = Coder::default();
    for (filters, stored) in chunks() {
        for start in [0, 1] {
            let raw = &mut vec![0xAA; start + 288][start..];
            coder.decode(&filters, 0, &stored, raw).unwrap();
            assert_eq!(raw, values(), "{filters:?}");
        }
    }
}

#[test]
fn parameters_and_packed_bits_are_those_of_the_stock_filters() {
    for (filters, stored) in chunks().into_iter().filter(|(filters, _)| can_encode(filters[0].id)) {
        let mut datatype = Datatype::I32.with_order(ByteOrder::Little);
        if let (NBIT, Class::Integer { bits, .. }) = (filters[0].id, &mut datatype.class) {
            bits.precision = 17;
        }
        let given = |filter: &Filter| match filter.id {
            SHUFFLE | NBIT | LZF => Filter::new(filter.id, []),
            SZIP | SCALE_OFFSET => Filter::new(filter.id, &filter.parameters[..2]),
            BITSHUFFLE => Filter::new(filter.id, &filter.parameters[3..]),
            BLOSC => Filter::new(filter.id, [&[0; 4], &filter.parameters[4..]].concat()),
            _ => filter.clone(),
        };
        let mut ours: Vec<_> = filters.iter().map(given).collect();
        prepare(&mut ours, &datatype, &[8, 9], None).unwrap();
        assert_eq!(ours, filters);
        if matches!(filters[0].id, NBIT | SCALE_OFFSET) {
            assert_eq!(encode(&mut Coder::default(), &ours, &values()), (stored, 0));
        }
    }
}
