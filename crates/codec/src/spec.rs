//! Filters as text: `307,9` or `4,32,32`. A parameter's suffix gives its type, and one of 64 bits becomes two.

use std::str::FromStr;

use esker_error::{Result, error};

/// What becomes of an integer that its type cannot hold.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Overflow {
    Refuse,
    /// It keeps its low bits, as in netCDF-C.
    Wrap,
}

/// The filter's id and its parameters.
pub fn parse_filter<Id: FromStr>(text: &str, overflow: Overflow) -> Result<(Id, Vec<u32>)> {
    let mut words = text.split(',').map(str::trim);
    let id = words.next().unwrap_or_default();
    let id = id
        .trim_end_matches(['u', 'U'])
        .parse()
        .map_err(|_| error!(Misuse, "{id:?} is not a filter's number"))?;
    let parameter =
        |word| parse_parameter(word, overflow).ok_or_else(|| error!(Misuse, "{word:?} is not a parameter"));
    Ok((id, words.map(parameter).collect::<Result<Vec<_>>>()?.concat()))
}

/// A number with CDL's suffix for its type, as one or two 32-bit words.
pub fn parse_parameter(text: &str, overflow: Overflow) -> Option<Vec<u32>> {
    let text = text.trim().to_ascii_lowercase();
    let digits = text.trim_end_matches(['u', 'b', 's', 'l', 'f', 'd']);
    let fits =
        |n: &i128, bits: u32| overflow == Overflow::Wrap || (-(1 << (bits - 1))..1 << bits).contains(n);
    let integer = |bits| digits.parse().ok().filter(|n| fits(n, bits));
    let halves = |bits: u64| vec![bits as u32, (bits >> 32) as u32];
    Some(match &text[digits.len()..] {
        "" if digits.contains('.') => vec![digits.parse::<f32>().ok()?.to_bits()],
        "" | "u" => vec![integer(32)? as u32],
        "b" | "ub" => vec![integer(8)? as u32 & 0xff],
        "s" | "us" => vec![integer(16)? as u32 & 0xffff],
        "l" | "ul" | "ll" | "ull" => halves(integer(64)? as u64),
        "f" => vec![digits.parse::<f32>().ok()?.to_bits()],
        "d" => halves(digits.parse::<f64>().ok()?.to_bits()),
        _ => return None,
    })
}
