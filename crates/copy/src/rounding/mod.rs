//! Quantising during a copy: `choice` says which variables are rounded, and this file rounds their values.

mod choice;
mod coordinates;

use std::sync::Arc;

use esker_array::convert::swap_bytes;
use esker_array::{Elements, Selection};
use esker_error::{Result, ensure};
use esker_netcdf::Quantize;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::run::Source;
pub use choice::{Choice, Precision};

/// The attributes in which netCDF-C records that a variable is quantised.
pub const QUANTISED: [&str; 3] = [
    Quantize::BitGroom(0).attribute_name(),
    Quantize::GranularBitRound(0).attribute_name(),
    Quantize::BitRound(0).attribute_name(),
];

/// How one variable of floats is rounded.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Rounding {
    kept: u32,
    in_bits: bool,
    /// One element.
    fill: Vec<u8>,
    /// The bits of the doubles that mark a value as missing. JSON has no NaN or infinity.
    marks: Vec<u64>,
    /// Those of the least and the greatest valid value.
    valid: [u64; 2],
}

/// The largest errors that rounding made.
#[derive(Clone, Copy, Debug, Default)]
pub struct Errors {
    pub absolute: f64,
    pub relative: f64,
}

impl Errors {
    pub fn max(self, other: Self) -> Self {
        Self { absolute: self.absolute.max(other.absolute), relative: self.relative.max(other.relative) }
    }
}

impl Rounding {
    /// Both ways round to the nearest, and do not depend on where a value lies.
    pub fn quantize(&self) -> Quantize {
        if self.in_bits { Quantize::BitRound(self.kept) } else { Quantize::GranularBitRound(self.kept) }
    }

    fn is_single(&self) -> bool {
        self.fill.len() == size_of::<f32>()
    }

    /// Rounds native floats. A value stays as it is if it is missing, or rounding would make it missing or infinite,
    /// or it is too near zero to have the bits.
    fn apply(&self, values: &mut [u8]) {
        let (least, most) = match self.is_single() {
            true => (f32::MIN_POSITIVE.into(), f32::MAX.into()),
            false => (f64::MIN_POSITIVE, f64::MAX),
        };
        let [low, high] = self.valid.map(f64::from_bits);
        let is_plain = |value: f64| {
            (least..=most).contains(&value.abs())
                && (low..=high).contains(&value)
                && !self.marks.contains(&value.to_bits())
        };
        self.quantize().apply_if(values, &self.fill, |old, new| is_plain(old) && is_plain(new));
    }

    /// Fails unless each of `rounded` is within half a unit, in the last digit or bit kept, of its original.
    fn check(&self, original: &[u8], rounded: &[u8]) -> Result<Errors> {
        fn doubles<const N: usize>(bytes: &[u8], read: fn([u8; N]) -> f64) -> impl Iterator<Item = f64> {
            bytes.as_chunks().0.iter().map(move |&element| read(element))
        }
        let single = |bytes| f32::from_ne_bytes(bytes).into();
        match self.is_single() {
            true => self.check_pairs(doubles(original, single).zip(doubles(rounded, single))),
            false => self
                .check_pairs(doubles(original, f64::from_ne_bytes).zip(doubles(rounded, f64::from_ne_bytes))),
        }
    }

    fn check_pairs(&self, pairs: impl Iterator<Item = (f64, f64)>) -> Result<Errors> {
        let base: f64 = if self.in_bits { 2.0 } else { 10.0 };
        // The leading bit is not counted among those kept, and the leading digit is.
        let half_unit = 0.5 * base.powi(i32::from(!self.in_bits) - self.kept as i32);
        // For each binary exponent: a power of the base at or below its values, or 0 until one of them is seen.
        let (mut powers, mut errors) = (vec![0.0; 2048], Errors::default());
        for (old, new) in pairs.filter(|(old, new)| old.to_bits() != new.to_bits()) {
            let (size, error) = (old.abs(), (new - old).abs());
            let exponent = (size.to_bits() >> 52) as usize;
            if powers[exponent] == 0.0 {
                let floor = f64::from_bits((exponent as u64) << 52);
                powers[exponent] = if self.in_bits { floor } else { base.powf(floor.log10().floor()) };
            }
            // A power of ten is not exact in binary, and netCDF-C finds it by a logarithm.
            let is_next = !self.in_bits && size * (1.0 + 1e-12) >= powers[exponent] * base;
            let allowed = powers[exponent] * half_unit * if is_next { base } else { 1.0 };
            ensure!(error <= allowed * (1.0 + 1e-12), Damaged, "verification failed: {old:e} became {new:e}");
            errors = errors.max(Errors { absolute: error, relative: error / size });
        }
        Ok(errors)
    }
}

/// A source whose values are rounded as they are read.
pub struct Rounded {
    /// Gives its values in this machine's byte order.
    pub source: Box<dyn Source>,
    pub rounding: Rounding,
    pub swap: Option<usize>,
    /// If it is given, each value is checked against the promise.
    pub errors: Option<Arc<Mutex<Errors>>>,
}

impl Source for Rounded {
    fn read(&self, selection: &Selection, out: &mut [u8]) -> Result<()> {
        self.source.read(selection, out)?;
        for piece in out.chunks_mut(1 << 20) {
            let original = self.errors.as_ref().map(|errors| (errors, piece.to_vec()));
            self.rounding.apply(piece);
            if let Some((errors, original)) = original {
                let found = self.rounding.check(&original, piece)?;
                let mut errors = errors.lock();
                *errors = errors.max(found);
            }
            self.swap.into_iter().for_each(|size| swap_bytes(piece, size));
        }
        Ok(())
    }

    fn read_elements(&self, _: &Selection) -> Result<Elements> {
        unreachable!("only floats are rounded")
    }

    fn read_chunk(&self, _: &[u64]) -> Result<Option<(Vec<u8>, u32)>> {
        Ok(None)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rounding(kept: u32, in_bits: bool, size: usize) -> Rounding {
        let valid = [f64::NEG_INFINITY, f64::INFINITY].map(f64::to_bits);
        Rounding { kept, in_bits, fill: vec![0; size], marks: Vec::new(), valid }
    }

    #[test]
    fn any_bits_are_rounded_within_the_promise() {
        let mut random = fastrand::Rng::with_seed(3);
        for (size, in_bits, most) in [(4, false, 7), (4, true, 23), (8, false, 15), (8, true, 52)] {
            let near = |power: f64| (-3..=3).map(move |step| power * (1.0 + f64::from(step) * 1.2e-16));
            let edges =
                (-300..300).flat_map(|power| near(10f64.powi(power))).chain([f32::MAX.into(), f64::MAX]);
            let bytes = |it: f64| {
                if size == 4 { (it as f32).to_ne_bytes().into() } else { it.to_ne_bytes().to_vec() }
            };
            let values: Vec<u8> = edges.flat_map(bytes).chain((0..40_000).map(|_| random.u8(..))).collect();
            for kept in 1..=most {
                let (rounding, mut rounded) = (rounding(kept, in_bits, size), values.clone());
                rounding.apply(&mut rounded);
                let errors = rounding.check(&values, &rounded).unwrap();
                assert!(errors.relative > 0.0 || (in_bits && kept == most));
            }
        }
    }

    #[test]
    fn an_error_past_the_promise_is_found() {
        let passes = |rounding: Rounding, old: f64, new: f64| {
            rounding.check(&old.to_ne_bytes(), &new.to_ne_bytes()).is_ok()
        };
        assert!(
            passes(rounding(3, false, 8), 123.4, 123.89) && !passes(rounding(3, false, 8), 123.4, 123.91)
        );
        assert!(passes(rounding(3, false, 8), 99.0, 99.04) && !passes(rounding(3, false, 8), 99.0, 99.06));
        assert!(passes(rounding(2, true, 8), 4.5, 5.0) && !passes(rounding(2, true, 8), 4.4, 5.0));
        assert!(!passes(rounding(2, true, 8), 4.5, f64::NAN) && !passes(rounding(2, true, 8), f64::NAN, 1.0));
    }
}
