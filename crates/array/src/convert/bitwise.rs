//! Conversion between numbers of any layout up to 128 bits, by way of their exact values.

use crate::datatype::{Bits, Float, Normalization};
use crate::{ByteOrder, Class, Datatype};

/// How a number is laid out.
#[derive(Clone, Copy, Debug)]
pub enum Format {
    Integer { bits: Bits, signed: bool },
    Float(Float),
}

#[derive(Clone, Copy)]
enum Magnitude {
    /// `digits` times 2 to the power of `exponent`.
    Finite {
        digits: u128,
        exponent: i64,
    },
    Infinite,
    NotANumber,
}

#[derive(Clone, Copy)]
pub struct Value {
    negative: bool,
    magnitude: Magnitude,
}

fn ones(count: impl Into<u32>) -> u128 {
    u128::MAX.checked_shr(128 - count.into()).unwrap_or(0)
}

/// Changes between `order` and little-endian order.
fn reorder(bytes: &mut [u8], order: ByteOrder) {
    if order != ByteOrder::Little {
        bytes.reverse();
    }
    // A VAX float is little-endian 16-bit words, most significant first.
    if order == ByteOrder::Vax {
        bytes.chunks_exact_mut(2).for_each(<[u8]>::reverse);
    }
}

/// `digits` divided by 2 to the power of `shift`, with ties rounded to even.
fn round(digits: u128, shift: i64) -> u128 {
    match shift {
        ..=0 => digits << -shift,
        1..=128 => {
            let kept = digits.checked_shr(shift as u32).unwrap_or(0);
            let (rest, half) = (digits & ones(shift as u32), 1 << (shift - 1));
            kept + u128::from(rest > half || (rest == half && kept & 1 == 1))
        }
        _ => 0,
    }
}

impl Format {
    /// `None` for what is no number, or is too wide.
    pub fn of(datatype: &Datatype) -> Option<Self> {
        let format = match datatype.class {
            Class::Integer { bits, signed } => Self::Integer { bits, signed },
            Class::Bitfield(bits) => Self::Integer { bits, signed: false },
            Class::Time(bits) => Self::Integer { bits, signed: true },
            Class::Float(float) if float.exponent_bits <= 32 => Self::Float(float),
            _ => return None,
        };
        (datatype.size <= 16).then_some(format)
    }

    fn order(&self) -> ByteOrder {
        match self {
            Self::Integer { bits, .. } | Self::Float(Float { bits, .. }) => bits.order,
        }
    }

    pub fn load(&self, element: &[u8]) -> Value {
        let mut bytes = [0; 16];
        bytes[..element.len()].copy_from_slice(element);
        reorder(&mut bytes[..element.len()], self.order());
        let word = u128::from_le_bytes(bytes);
        match self {
            Self::Integer { bits, signed } => {
                let field = word >> bits.offset & ones(bits.precision);
                let negative = *signed && field >> (bits.precision - 1) == 1;
                let digits = if negative { field.wrapping_neg() & ones(bits.precision) } else { field };
                Value { negative, magnitude: Magnitude::Finite { digits, exponent: 0 } }
            }
            Self::Float(float) => load_float(float, word),
        }
    }

    pub fn store(&self, value: Value, element: &mut [u8]) {
        let word = match self {
            Self::Integer { bits, signed } => clamp(value, bits.precision, *signed) << bits.offset,
            Self::Float(float) => store_float(float, value),
        };
        element.copy_from_slice(&word.to_le_bytes()[..element.len()]);
        reorder(element, self.order());
    }
}

impl Value {
    /// An unsigned integer without the bits above `precision`.
    pub fn low_bits(self, precision: u16) -> Self {
        let digits = clamp(self, 128, false) & ones(precision);
        Self { negative: false, magnitude: Magnitude::Finite { digits, exponent: 0 } }
    }
}

/// The nearest integer towards zero that `precision` bits hold, in two's complement.
fn clamp(value: Value, precision: u16, signed: bool) -> u128 {
    let whole = match value.magnitude {
        Magnitude::NotANumber | Magnitude::Finite { digits: 0, .. } => 0,
        Magnitude::Finite { digits, exponent: exponent @ ..0 } => {
            digits.checked_shr((-exponent).min(128) as u32).unwrap_or(0)
        }
        Magnitude::Finite { digits, exponent } if exponent <= digits.leading_zeros().into() => {
            digits << exponent
        }
        _ => u128::MAX,
    };
    let most = ones(precision - u16::from(signed));
    match (value.negative, signed) {
        (false, _) => whole.min(most),
        (true, true) => whole.min(most + 1).wrapping_neg() & ones(precision),
        (true, false) => 0,
    }
}

/// The bits of the mantissa after the binary point.
fn fraction_bits(float: &Float) -> u8 {
    float.mantissa_bits - u8::from(float.normalization != Normalization::Implied)
}

/// As in HDF5, an exponent of all ones marks infinity or NaN in every format, the 8-bit ones too.
fn load_float(float: &Float, word: u128) -> Value {
    let stored = word >> float.exponent_at & ones(float.exponent_bits);
    let mantissa = word >> float.mantissa_at & ones(float.mantissa_bits);
    let fraction = fraction_bits(float);
    let magnitude = if stored != ones(float.exponent_bits) {
        let implied = float.normalization == Normalization::Implied && stored != 0;
        let exponent = stored.max(1) as i64 - i64::from(float.bias) - i64::from(fraction);
        Magnitude::Finite { digits: mantissa | u128::from(implied) << fraction, exponent }
    } else if mantissa & ones(fraction) == 0 {
        Magnitude::Infinite
    } else {
        Magnitude::NotANumber
    };
    Value { negative: word >> float.sign_at & 1 == 1, magnitude }
}

fn store_float(float: &Float, value: Value) -> u128 {
    let fraction = fraction_bits(float);
    let (special, leading) = (ones(float.exponent_bits), 1u128 << fraction);
    let (stored, digits) = match value.magnitude {
        Magnitude::Infinite => (special, leading),
        Magnitude::NotANumber => (special, leading | leading >> 1),
        Magnitude::Finite { digits: 0, .. } => (0, 0),
        Magnitude::Finite { digits, exponent } => {
            let bias = i64::from(float.bias);
            let stored = (exponent + i64::from(digits.ilog2()) + bias).max(1);
            let digits = round(digits, stored - bias - i64::from(fraction) - exponent);
            // Rounding can carry into the next power of two, and leaves a subnormal without its leading bit.
            let (stored, digits) = match digits >> fraction {
                0 => (0, digits),
                1 => (stored as u128, digits),
                _ => (stored as u128 + 1, leading),
            };
            if stored < special { (stored, digits) } else { (special, leading) }
        }
    };
    u128::from(value.negative) << float.sign_at
        | stored << float.exponent_at
        | (digits & ones(float.mantissa_bits)) << float.mantissa_at
}
