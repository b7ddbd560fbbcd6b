//! Rounding floats so that they compress better: BitGroom (Zender 2016), Granular BitRound and BitRound.

use std::f64::consts::{LN_2, LN_10};

use crate::Quantize;

const BITS_PER_DIGIT: f64 = LN_10 / LN_2;
const DIGITS_PER_BIT: f64 = LN_2 / LN_10;

/// The mantissa bits that keep `digits` digits of `value`. netCDF-C's order of operations decides ties.
fn granular_bits(value: f64, digits: u32) -> i64 {
    let (normal, scaled) = if value.is_subnormal() { (value * 2f64.powi(64), 64) } else { (value, 0) };
    let exponent = ((normal.to_bits() >> 52 & 0x7ff) as i64 - 1022 - scaled) as f64;
    let log = f64::from_bits(normal.to_bits() & ((1 << 52) - 1) | 1022 << 52).log10();
    let before_point = (exponent * DIGITS_PER_BIT + log).floor() + 1.0;
    let quantum = (BITS_PER_DIGIT * (before_point - f64::from(digits))).floor();
    ((exponent - BITS_PER_DIGIT * log).floor() - quantum).abs() as i64 - 1
}

/// Remembers [`granular_bits`] for each 256th of a binade in which it does not change, which spares most logarithms.
struct Granules {
    digits: u32,
    /// The leading bits of a magnitude, and the answer for all that have them.
    known: Vec<(u32, Option<i8>)>,
}

impl Granules {
    const SHIFT: u32 = 52 - 8;

    fn new(digits: u32, count: usize) -> Self {
        Self { digits, known: vec![(u32::MAX, None); count.next_power_of_two().min(8192)] }
    }

    #[inline]
    fn bits(&mut self, value: f64) -> i64 {
        let (key, slots) = ((value.abs().to_bits() >> Self::SHIFT) as u32, self.known.len());
        let slot = &mut self.known[key as usize & (slots - 1)];
        if slot.0 != key {
            let first = u64::from(key) << Self::SHIFT;
            let ends = [first, first + (1 << Self::SHIFT) - 1];
            let [low, high] = ends.map(|end| granular_bits(f64::from_bits(end), self.digits));
            *slot = (key, (low == high && value.is_normal()).then_some(low as i8));
        }
        slot.1.map_or_else(|| granular_bits(value, self.digits), i64::from)
    }
}

impl Quantize {
    /// Rounds native floats of the same size as `fill`. Zeros, the fill value and what is not finite stay.
    pub(crate) fn apply(self, values: &mut [u8], fill: &[u8]) {
        self.apply_if(values, fill, |_, _| true);
    }

    /// Rounds as netCDF-C does, but only where `allows` accepts the value and what it would become.
    pub fn apply_if(self, values: &mut [u8], fill: &[u8], allows: impl Fn(f64, f64) -> bool) {
        let count = if matches!(self, Self::GranularBitRound(_)) { values.len() / 4 } else { 0 };
        let mut granules = Granules::new(self.precision(), count);
        macro_rules! round {
            ($float:ty, $word:ty, $fill:expr) => {{
                let fill = <$float>::from_ne_bytes($fill);
                let mantissa = i64::from(<$float>::MANTISSA_DIGITS) - 1;
                let groomed = (f64::from(self.precision()) * BITS_PER_DIGIT).ceil() as i64 + 1;
                for (at, element) in values.as_chunks_mut().0.iter_mut().enumerate() {
                    let value = <$float>::from_ne_bytes(*element);
                    if value == fill || value == 0.0 || !value.is_finite() {
                        continue;
                    }
                    let kept = match self {
                        Self::BitGroom(_) => groomed,
                        Self::GranularBitRound(_) => granules.bits(value.into()),
                        Self::BitRound(bits) => bits.into(),
                    };
                    let dropped: $word = (1 << (mantissa - kept.clamp(0, mantissa))) - 1;
                    let bits = match self {
                        Self::BitGroom(_) if at % 2 == 0 => value.to_bits() & !dropped,
                        Self::BitGroom(_) => value.to_bits() | dropped,
                        _ => (value.to_bits() + (dropped - dropped / 2)) & !dropped,
                    };
                    if allows(value.into(), <$float>::from_bits(bits).into()) {
                        *element = bits.to_ne_bytes();
                    }
                }
            }};
        }
        if let Ok(fill) = <[u8; 4]>::try_from(fill) {
            round!(f32, u32, fill);
        } else if let Ok(fill) = <[u8; 8]>::try_from(fill) {
            round!(f64, u64, fill);
        }
    }
}
