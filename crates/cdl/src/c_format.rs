//! The `C_format` attribute: a `printf` format for a variable's values.
//!
//! The format comes from the file, so it is checked and rebuilt before the C library sees it.

use std::ffi::{CString, c_int, c_longlong};

use esker_store::platform::{Printed, print_in_c};

/// ncdump aborts on a value that is longer than 99 bytes, so no format that works there is refused here.
const MAX_WIDTH: u32 = 99;

/// Holds the widest value: the 309 digits of the largest double, a sign, a point and the precision.
const BUFFER: usize = 512;

/// A format with at most one conversion, which suits the variable's type.
pub struct CFormat {
    before: Vec<u8>,
    conversion: Option<Conversion>,
    after: Vec<u8>,
}

struct Conversion {
    text: CString,
    letter: u8,
    /// The width of the integer that the length modifier names.
    bits: u32,
}

const REAL_LETTERS: &[u8] = b"aAeEfFgG";
const INTEGER_LETTERS: &[u8] = b"cdiouxX";

impl CFormat {
    /// `None` if C leaves the result undefined for a double.
    pub fn for_reals(format: &[u8]) -> Option<Self> {
        Self::parse(format, REAL_LETTERS)
    }

    /// `None` if C leaves the result undefined for an integer.
    pub fn for_integers(format: &[u8]) -> Option<Self> {
        Self::parse(format, INTEGER_LETTERS)
    }

    fn parse(mut format: &[u8], letters: &[u8]) -> Option<Self> {
        let before = literal(&mut format);
        let conversion =
            if format.is_empty() { None } else { Some(Conversion::parse(&mut format, letters)?) };
        let after = literal(&mut format);
        format.is_empty().then_some(Self { before, conversion, after })
    }

    pub fn push_real(&self, out: &mut Vec<u8>, value: f64) {
        self.push(out, |conversion, buffer| {
            assert!(REAL_LETTERS.contains(&conversion.letter));
            // SAFETY: the format is one conversion of a double.
            unsafe { print_in_c(buffer, &conversion.text, Printed::Double(value)) }
        });
    }

    pub fn push_integer(&self, out: &mut Vec<u8>, value: i64) {
        self.push(out, |conversion, buffer| {
            assert!(INTEGER_LETTERS.contains(&conversion.letter));
            let spare = 64 - conversion.bits;
            let value: c_longlong = match conversion.letter {
                b'd' | b'i' => value << spare >> spare,
                _ => ((value as u64) << spare >> spare) as i64,
            };
            let value = if conversion.letter == b'c' {
                Printed::Int(value as c_int)
            } else {
                Printed::LongLong(value)
            };
            // SAFETY: the format is one conversion, of an int for `%c` and of a long long otherwise.
            unsafe { print_in_c(buffer, &conversion.text, value) }
        });
    }

    fn push(&self, out: &mut Vec<u8>, convert: impl FnOnce(&Conversion, &mut [u8; BUFFER])) {
        out.extend_from_slice(&self.before);
        if let Some(conversion) = &self.conversion {
            let mut buffer = [0; BUFFER];
            convert(conversion, &mut buffer);
            out.extend_from_slice(crate::escape::until_null(&buffer));
        }
        out.extend_from_slice(&self.after);
    }
}

impl Conversion {
    /// `format` starts at the percent sign.
    fn parse(format: &mut &[u8], letters: &[u8]) -> Option<Self> {
        *format = &format[1..];
        let mut text = [b"%", take(format, b"-+ #0'")].concat();
        text.extend_from_slice(width(format)?);
        if let Some(rest) = format.strip_prefix(b".") {
            *format = rest;
            text.push(b'.');
            text.extend_from_slice(width(format)?);
        }
        let modifier = take(format, b"hlLqjzt");
        let letter = *format.split_off_first().filter(|letter| letters.contains(letter))?;
        let bits = match modifier {
            b"hh" => 8,
            b"h" => 16,
            b"" => 32,
            _ => 64,
        };
        if letter != b'c' && INTEGER_LETTERS.contains(&letter) {
            text.extend_from_slice(b"ll");
        }
        text.push(letter);
        Some(Self { text: CString::new(text).ok()?, letter, bits })
    }
}

/// Takes the text before the next conversion.
fn literal(format: &mut &[u8]) -> Vec<u8> {
    let mut text = Vec::new();
    loop {
        match *format {
            [b'%', b'%', rest @ ..] => {
                text.push(b'%');
                *format = rest;
            }
            [] | [b'%', ..] => return text,
            [byte, rest @ ..] => {
                text.push(*byte);
                *format = rest;
            }
        }
    }
}

fn take<'a>(format: &mut &'a [u8], set: &[u8]) -> &'a [u8] {
    let (taken, rest) = format.split_at(format.iter().take_while(|byte| set.contains(byte)).count());
    *format = rest;
    taken
}

fn width<'a>(format: &mut &'a [u8]) -> Option<&'a [u8]> {
    let digits = take(format, b"0123456789");
    let value =
        digits.iter().fold(0u32, |n, digit| n.saturating_mul(10).saturating_add(u32::from(digit - b'0')));
    (value <= MAX_WIDTH).then_some(digits)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn formats_with_undefined_results_are_refused() {
        for format in ["%s", "%n", "%d", "%f %f", "%*f", "%1$f", "%", "%.999999999999f"] {
            assert!(CFormat::for_reals(format.as_bytes()).is_none(), "{format}");
        }
        assert!(CFormat::for_integers(b"%5.2f").is_none());
    }

    #[test]
    fn integers_take_the_width_that_the_format_names() {
        for (format, text) in [("%x", "ffffffff"), ("%hhu%%", "255%"), ("<%04ld>", "<-001>"), ("I4", "I4")] {
            let mut out = Vec::new();
            CFormat::for_integers(format.as_bytes()).unwrap().push_integer(&mut out, -1);
            assert_eq!(out, text.as_bytes());
        }
    }
}
