//! The dataspace message (specification IV.A.2.b).

use esker_array::{Dims, MAX_RANK};
use esker_error::{Result, ensure};

use super::{Cursor, Encoder, Release, Sizes, get_address};

/// The greatest extent of an axis that can grow without limit.
pub const UNLIMITED: u64 = u64::MAX;

/// An array's shape, and how far it may grow.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Dataspace {
    pub shape: Dims,
    pub max_shape: Dims,
    /// No elements at all, where a scalar has one.
    pub null: bool,
}

impl Dataspace {
    pub fn scalar() -> Self {
        Self::default()
    }

    pub fn null() -> Self {
        Self { null: true, ..Self::default() }
    }

    pub fn fixed(shape: &[u64]) -> Self {
        Self::new(shape, shape)
    }

    pub fn new(shape: &[u64], max_shape: &[u64]) -> Self {
        Self { shape: Dims::from_slice(shape), max_shape: Dims::from_slice(max_shape), null: false }
    }

    /// Saturates for a shape of more than 2^64 elements.
    pub fn element_count(&self) -> u64 {
        self.shape.iter().fold(u64::from(!self.null), |count, &extent| count.saturating_mul(extent))
    }

    /// Checks a dataspace that a caller gave.
    pub(crate) fn check(&self, sizes: Sizes) -> Result<()> {
        let rank = self.shape.len();
        ensure!(rank <= MAX_RANK, Limit, "an array has at most {MAX_RANK} axes, not {rank}");
        ensure!(self.max_shape.len() == rank, Misuse, "the shape and the maximum shape differ in rank");
        let most = u64::MAX >> (64 - 8 * u32::from(sizes.length.min(8)));
        for (axis, (&extent, &max)) in self.shape.iter().zip(&self.max_shape).enumerate() {
            ensure!(extent <= max, Misuse, "axis {axis} cannot be {extent} long: its maximum is {max}");
            let fits = extent < most && (max < most || max == UNLIMITED);
            ensure!(fits, Limit, "axis {axis} is too long for this file's {}-byte lengths", sizes.length);
        }
        Ok(())
    }

    pub(crate) fn decode(bytes: &[u8], sizes: Sizes) -> Result<Self> {
        let mut cursor = Cursor::new(bytes, sizes, "dataspace");
        let version = cursor.version(1..=2)?;
        let (rank, flags, class) = (usize::from(cursor.u8()?), cursor.u8()?, cursor.u8()?);
        cursor.skip(if version == 1 { 4 } else { 0 })?;
        let null = version == 2 && class == 2;
        if rank > MAX_RANK || (null && rank > 0) {
            return Err(cursor.damaged(format_args!("it has {rank} axes")));
        }
        let mut shape = Dims::new();
        for _ in 0..rank {
            shape.push(cursor.length()?);
        }
        let mut max_shape = Dims::from_slice(&shape);
        if flags & 1 != 0 {
            for (max, &extent) in max_shape.iter_mut().zip(&shape) {
                *max = get_address(cursor.take(sizes.of_length())?).unwrap_or(UNLIMITED);
                if *max < extent {
                    return Err(cursor.damaged("an axis is longer than its maximum"));
                }
            }
        }
        Ok(Self { shape, max_shape, null })
    }

    pub(crate) fn encode(&self, sizes: Sizes, low: Release) -> Vec<u8> {
        let simple = !self.shape.is_empty();
        let mut out = Encoder::new(sizes);
        let rank = self.shape.len() as u8;
        match (self.null, low) {
            (true, _) => out.bytes(&[2, 0, 0, 2]),
            (false, Release::Earliest) => out.bytes(&[1, rank, simple.into(), 0, 0, 0, 0, 0]),
            (false, _) => out.bytes(&[2, rank, simple.into(), simple.into()]),
        }
        self.shape.iter().chain(&self.max_shape).for_each(|&extent| out.length(extent));
        out.finish()
    }

    /// A message of the same version as `old`, which it replaces.
    pub(crate) fn encode_like(&self, old: &[u8], sizes: Sizes) -> Vec<u8> {
        self.encode(sizes, if old.starts_with(&[1]) { Release::Earliest } else { Release::V108 })
    }
}
