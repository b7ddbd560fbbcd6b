//! Numbers as C's `%d` and `%g` print them, exactly and several times faster.

/// The most significant digits that can be asked for.
pub const MAX_DIGITS: u8 = 20;

/// Up to this many digits are worked out in 64 bits.
const QUICK_DIGITS: u8 = 17;

pub fn push_integer(out: &mut Vec<u8>, value: impl itoa::Integer) {
    out.extend_from_slice(itoa::Buffer::new().format(value).as_bytes());
}

/// Appends a finite `value` as `%.{precision}g`. With `point`, a whole mantissa ends in a decimal point.
#[inline]
pub fn push_general(out: &mut Vec<u8>, value: f64, precision: u8, point: bool) {
    let Decimal { digits, len, exponent } = Decimal::round(value.abs(), precision);
    let plain = (-4..i32::from(precision)).contains(&exponent);
    // Copying fixed lengths and cutting back is faster than copying exact ones.
    let start = out.len() + usize::from(value.is_sign_negative());
    out.extend_from_slice(&[b'-'; 2 * WINDOW]);
    let text = &mut out[start..];
    let end = if plain && exponent < 0 {
        let zeros = (1 - exponent) as usize;
        text[..5].copy_from_slice(b"0.000");
        text[zeros..][..WINDOW].copy_from_slice(&digits[..WINDOW]);
        zeros + len
    } else {
        let whole = if plain { exponent as usize + 1 } else { 1 };
        text[..WINDOW].copy_from_slice(&digits[..WINDOW]);
        text[whole] = b'.';
        text[whole + 1..][..WINDOW].copy_from_slice(&digits[whole..][..WINDOW]);
        if len > whole { len + 1 } else { whole + usize::from(point) }
    };
    out.truncate(start + end);
    if !plain {
        out.extend_from_slice(if exponent < 0 { b"e-" } else { b"e+" });
        if exponent.abs() < 10 {
            out.push(b'0');
        }
        push_integer(out, exponent.unsigned_abs());
    }
}

const WINDOW: usize = 24;

/// A rounded number, `d.ddd` times ten to the `exponent`.
struct Decimal {
    /// In ASCII, padded with zeros.
    digits: [u8; 2 * WINDOW],
    /// How many digits come before the padding; at least one.
    len: usize,
    exponent: i32,
}

impl Decimal {
    const ZERO: Self = Self { digits: [b'0'; 2 * WINDOW], len: 1, exponent: 0 };

    #[inline]
    fn round(value: f64, precision: u8) -> Self {
        if value == 0.0 {
            return Self::ZERO;
        }
        Self::round_quickly(value, precision).unwrap_or_else(|| Self::round_slowly(value, precision))
    }

    #[inline]
    fn round_quickly(value: f64, precision: u8) -> Option<Self> {
        if precision > QUICK_DIGITS || !value.is_normal() {
            return None;
        }
        let mantissa = value.to_bits() << 11 | 1 << 63;
        let binary = (value.to_bits() >> 52) as i32 - 1023;
        let limit = TENS[usize::from(precision)];
        // floor(binary * log10(2)), which is the decimal exponent or one less.
        let mut exponent = (binary * 315_653) >> 20;
        let mut scaled = scale(mantissa, binary, i32::from(precision) - 1 - exponent)?;
        if scaled >= limit {
            exponent += 1;
            scaled = scale(mantissa, binary, i32::from(precision) - 1 - exponent)?;
        }
        let (first, high, low) = if precision <= 9 {
            let padded = scaled * TENS[usize::from(9 - precision)];
            (padded / TENS[8], eight_digits(padded % TENS[8]), 0)
        } else {
            let padded = scaled * TENS[usize::from(QUICK_DIGITS - precision)];
            (padded / TENS[16], eight_digits(padded / TENS[8] % TENS[8]), eight_digits(padded % TENS[8]))
        };
        let rest = u128::from(low) << 64 | u128::from(high);
        let mut digits = Self::ZERO.digits;
        digits[0] += first as u8;
        digits[1..17].copy_from_slice(&(rest | u128::from_le_bytes([b'0'; 16])).to_le_bytes());
        Some(Self { digits, len: 17 - rest.leading_zeros() as usize / 8, exponent })
    }

    #[cold]
    fn round_slowly(value: f64, precision: u8) -> Self {
        let text = format!("{value:.*e}", usize::from(precision) - 1);
        let (mantissa, exponent) = text.split_once('e').expect("the format has an exponent");
        let mut decimal = Self { exponent: exponent.parse().expect("an exponent is a number"), ..Self::ZERO };
        for (at, digit) in mantissa.bytes().filter(u8::is_ascii_digit).enumerate() {
            decimal.digits[at] = digit;
            if digit != b'0' {
                decimal.len = at + 1;
            }
        }
        decimal
    }
}

/// Rounds `mantissa * 2^(binary - 63) * 10^power` to an integer, ties to even. `None` if the table's
/// error could change the answer.
#[inline]
fn scale(mantissa: u64, binary: i32, power: i32) -> Option<u64> {
    const HALF: u128 = 1 << 127;
    const TABLE_ERROR: u128 = 1 << 16;
    let factor = POWERS[(power + MAX_POWER) as usize];
    let mantissa = u128::from(mantissa);
    let product = mantissa * (factor >> 64) + ((mantissa * u128::from(factor as u64)) >> 64);
    // The last term is floor(power * log2(10)).
    let shift = (126 - binary - ((power * 1_741_647) >> 19)) as u32;
    let (whole, fraction) = (product.checked_shr(shift)? as u64, product << (128 - shift));
    let exact = (0..=27).contains(&power);
    if !exact && fraction.abs_diff(HALF) <= TABLE_ERROR << (128 - shift) {
        return None;
    }
    Some(whole + u64::from(fraction > HALF - u128::from(whole & 1)))
}

/// The digits of a number below 10^8, one a byte, with the first in the lowest byte.
#[inline]
fn eight_digits(number: u64) -> u64 {
    let fours = (number / 10_000) | (number % 10_000) << 32;
    let hundreds = ((fours * 10_486) >> 20) & 0x0000_007f_0000_007f;
    let twos = hundreds | (fours - hundreds * 100) << 16;
    let tens = ((twos * 103) >> 10) & 0x000f_000f_000f_000f;
    tens | (twos - tens * 10) << 8
}

static TENS: [u64; QUICK_DIGITS as usize + 1] = {
    let mut tens = [1; QUICK_DIGITS as usize + 1];
    let mut n = 1;
    while n < tens.len() {
        tens[n] = tens[n - 1] * 10;
        n += 1;
    }
    tens
};

const MAX_POWER: i32 = 325;

/// The leading 128 bits of each power of ten, a little too low except from 10^0 to 10^27.
static POWERS: [u128; 2 * MAX_POWER as usize + 1] = {
    let one = MAX_POWER as usize;
    let mut powers = [1u128 << 127; 2 * MAX_POWER as usize + 1];
    let mut n = 1;
    while n <= one {
        let (up, down) = ((powers[one + n - 1] >> 3) * 5, powers[one - n + 1] / 5);
        powers[one + n] = up << up.leading_zeros();
        powers[one - n] = down << down.leading_zeros();
        n += 1;
    }
    powers
};

#[cfg(test)]
mod tests {
    use super::*;
    use crate::c_format::CFormat;

    fn agree(values: impl Iterator<Item = f64>) {
        let formats: Vec<_> =
            (1..=MAX_DIGITS).map(|p| CFormat::for_reals(format!("%.{p}g").as_bytes()).unwrap()).collect();
        for value in values.filter(|value| value.is_finite()) {
            for (precision, format) in (1..).zip(&formats) {
                let (mut ours, mut theirs) = (Vec::new(), Vec::new());
                push_general(&mut ours, value, precision, false);
                format.push_real(&mut theirs, value);
                assert_eq!(str::from_utf8(&ours), str::from_utf8(&theirs), "{value:e} to {precision} digits");
            }
        }
    }

    #[test]
    fn random_bits_print_as_printf_prints_them() {
        let mut random = fastrand::Rng::with_seed(1);
        agree((0..10_000).map(|_| f64::from_bits(random.u64(..))));
        agree((0..10_000).map(|_| f32::from_bits(random.u32(..)).into()));
    }

    #[test]
    fn ties_round_to_even() {
        let mut random = fastrand::Rng::with_seed(2);
        agree((0..20_000).map(|_| {
            (random.u64(..) >> random.u32(11..64)) as f64
                * [0.5, 0.125, 1.0 / 1024.0, 5.0, 500.0][random.usize(..5)]
        }));
    }

    #[test]
    fn neighbours_of_every_power_print_as_printf_prints_them() {
        let tens =
            (-324..=308).flat_map(|n| ["1", "9.5", "9.9999995"].map(|m| format!("{m}e{n}").parse().unwrap()));
        let twos = (0..2047).map(|n| f64::from_bits(n << 52));
        agree(tens.chain(twos).chain([f64::MAX, -0.0]).flat_map(|v: f64| [v.next_down(), v, v.next_up()]));
    }

    #[test]
    fn attributes_keep_their_decimal_point() {
        for (value, text) in
            [(0.0, "0."), (100.0, "100."), (-1e20, "-1.e+20"), (0.25, "0.25"), (1.5e-7, "1.5e-07")]
        {
            let mut out = Vec::new();
            push_general(&mut out, value, 7, true);
            assert_eq!(out, text.as_bytes());
        }
    }
}
