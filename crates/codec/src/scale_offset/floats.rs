//! Rounding floats so that rounding them again changes nothing.
//!
//! libhdf5 counts its steps from a chunk's least value, so each new least moves all the others. Here a chunk that
//! is edited keeps the grid that its values lie on, or else takes the multiples of the power of ten.

use std::ops::{Add, Div, Mul, Sub};

use super::{Anchor, Settings};
use crate::bits::BitWriter;

/// What libhdf5 does too is done in the data's own precision, as there, so that both give the same bits.
pub(super) trait Real:
    Copy
    + PartialOrd
    + Into<f64>
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Div<Output = Self>
{
    const EPSILON: f64;

    fn nearest(value: f64) -> Self;
    fn from_pattern(bits: u64) -> Self;
    fn pattern(self) -> u64;
    fn from_code(code: u64) -> Self;
    fn power_of_ten(exponent: f64) -> Self;
}

macro_rules! real {
    ($float:ty) => {
        impl Real for $float {
            const EPSILON: f64 = Self::EPSILON as f64;

            fn nearest(value: f64) -> Self {
                value as Self
            }
            fn from_pattern(bits: u64) -> Self {
                Self::from_bits(bits as _)
            }
            fn pattern(self) -> u64 {
                self.to_bits().into()
            }
            fn from_code(code: u64) -> Self {
                code as i64 as Self
            }
            fn power_of_ten(exponent: f64) -> Self {
                Self::powf(10.0, exponent as Self)
            }
        }
    };
}
real!(f32);
real!(f64);

/// A chunk's values, without those that are the fill value.
fn values<T: Real, const N: usize>(settings: Settings, input: &[u8]) -> impl Iterator<Item = f64> + Clone {
    let numbers = settings.numbers::<N>(input).filter(move |&number| !is_fill::<T>(settings, number));
    numbers.map(|number| T::from_pattern(number).into())
}

fn is_fill<T: Real>(settings: Settings, number: u64) -> bool {
    settings.fill.is_some_and(|fill| number == fill || T::from_pattern(number) == T::from_pattern(fill))
}

/// The least and the greatest, unless one is an infinity or a NaN, for which no code stands.
fn bounds(mut values: impl Iterator<Item = f64> + Clone) -> Option<(f64, f64)> {
    let first = values.clone().next().unwrap_or(0.0);
    values.try_fold((first, first), |(low, high), value| {
        let wider = (if value < low { value } else { low }, if value > high { value } else { high });
        value.is_finite().then_some(wider)
    })
}

/// The most steps by which decoding misplaces a value, where none is larger than `magnitude`.
fn noise<T: Real>(magnitude: f64, scale: f64) -> f64 {
    4.0 * T::EPSILON * magnitude * scale
}

/// The part of a step by which the grid through `point` is shifted, to as few binary places as `noise` leaves.
/// A point that is put on that grid gives the same answer, so the grid cannot creep.
fn shift(point: f64, scale: f64, noise: f64) -> f64 {
    let unit = noise.max(f64::MIN_POSITIVE).log2().ceil().exp2();
    let steps = point * scale;
    if unit < 0.5 { (((steps - steps.round()) / unit).round() * unit).fract() } else { 0.0 }
}

/// The least of a chunk's finite values if all lie a whole number of steps above it, and else zero.
pub(super) fn anchor<T: Real, const N: usize>(settings: Settings, decoded: &[u8]) -> f64 {
    let mut values = values::<T, N>(settings, decoded).filter(|value| value.is_finite());
    let (low, scale) =
        (bounds(values.clone()).map_or(0.0, |(low, _)| low), T::power_of_ten(settings.factor.into()).into());
    let on_grid = |value: f64| {
        let steps = (value - low) * scale;
        (steps - whole(steps) as f64).abs() <= noise::<T>(value.abs().max(low.abs()), scale)
    };
    let is_shifted = shift(low, scale, noise::<T>(low.abs(), scale)) != 0.0;
    if is_shifted && values.all(on_grid) { low } else { 0.0 }
}

/// The nearest whole number, of one that is not far below zero.
fn whole(steps: f64) -> u64 {
    let below = steps as i64;
    (below as u64).wrapping_add(u64::from(steps - below as f64 >= 0.5))
}

/// Returns the width of a code and the least value, unless the chunk must be kept whole.
pub(super) fn pack_floats<T: Real, const N: usize>(
    settings: Settings,
    anchor: Option<Anchor>,
    input: &[u8],
    bits: &mut BitWriter,
) -> Option<(u32, u64)> {
    match anchor {
        Some(Anchor(point)) => pack_on_grid::<T, N>(settings, point, input, bits),
        None => pack_from_least::<T, N>(settings, input, bits),
    }
}

/// Gives libhdf5's codes, in which what is within a step of the fill value becomes it.
fn pack_from_least<T: Real, const N: usize>(
    settings: Settings,
    input: &[u8],
    bits: &mut BitWriter,
) -> Option<(u32, u64)> {
    let scale = T::power_of_ten(settings.factor.into());
    let resolution: f64 = T::power_of_ten(-f64::from(settings.factor)).into();
    let is_fill = |value: T| {
        let near = |fill| (value - T::from_pattern(fill)).into().abs() < resolution;
        settings.fill.is_some_and(|fill| value.pattern() == fill || near(fill))
    };
    let values = settings.numbers::<N>(input).map(T::from_pattern);
    let (low, high) = bounds(values.clone().filter(|&value| !is_fill(value)).map(T::into))?;
    let (low, high) = (T::nearest(low), T::nearest(high));
    let distance = |value: T| -> f64 { (value * scale - low * scale).into() };
    let width = settings.width(whole(distance(high)));
    if !distance(high).is_finite() || !scale.into().is_normal() || width as usize >= 8 * N {
        return None;
    }
    values
        .for_each(|value| bits.write(if is_fill(value) { u64::MAX } else { whole(distance(value)) }, width));
    Some((width, low.pattern()))
}

fn pack_on_grid<T: Real, const N: usize>(
    settings: Settings,
    point: f64,
    input: &[u8],
    bits: &mut BitWriter,
) -> Option<(u32, u64)> {
    let (values, scale) = (values::<T, N>(settings, input), T::power_of_ten(settings.factor.into()).into());
    let (low, high) = bounds(values.clone()).filter(|_| scale.is_normal())?;
    // Where the codes start, in steps and as a value.
    let (start, least) = if ((low - point) * scale).abs() < 0.5 {
        (point * scale, T::nearest(point))
    } else {
        let shift = shift(point, scale, noise::<T>(point.abs().max(low.abs()), scale));
        let start = (low * scale - shift).round() + shift;
        (start, T::nearest(start / scale))
    };
    let code = |value: f64| whole(value * scale - start);
    let width = settings.width(code(high));
    if !(high * scale - start).is_finite() || width as usize >= 8 * N {
        return None;
    }
    // With steps nearly as fine as the type's own, a value could come back as its neighbour.
    if noise::<T>(low.abs().max(high.abs()), scale) >= 0.25 {
        let decode = unscale::<T>(settings, least.pattern());
        if !values.map(code).all(|number| code(T::from_pattern(decode(number)).into()) == number) {
            return None;
        }
    }
    for number in settings.numbers::<N>(input) {
        let is_fill = is_fill::<T>(settings, number);
        bits.write(if is_fill { u64::MAX } else { code(T::from_pattern(number).into()) }, width);
    }
    Some((width, least.pattern()))
}

pub(super) fn unscale<T: Real>(settings: Settings, least: u64) -> impl Fn(u64) -> u64 {
    let (scale, least) = (T::power_of_ten(settings.factor.into()), T::from_pattern(least));
    move |code| (T::from_code(code) / scale + least).pattern()
}
