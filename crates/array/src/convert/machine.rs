//! Conversion between the numbers that the processor knows.

use super::swap_bytes;
use crate::{ByteOrder, Datatype};

/// What becomes of a value that the target's type cannot hold.
#[derive(Clone, Copy, Debug)]
pub enum Overflow<'a> {
    /// HDF5's rule: the nearest integer, or an infinity, takes its place in silence.
    Clamp,
    /// netCDF-C's rule: it is reported, and `fill`, one element of the target, takes its place. Without a fill it
    /// becomes what C's cast gives on x86-64. NaN is in every range.
    Report { fill: Option<&'a [u8]> },
}

type Kernel = fn(&[u8], &mut [u8], Overflow<'_>) -> bool;

/// Converts between two machine numbers, in either byte order.
#[derive(Clone, Copy, Debug)]
pub struct Cast {
    kernel: Kernel,
    swap_input: bool,
    swap_output: bool,
}

/// A value in the widest type of its kind. After inlining, only the cast between the two ends is left.
#[derive(Clone, Copy)]
enum Wide {
    Signed(i64),
    Unsigned(u64),
    Single(f32),
    Double(f64),
}

trait Scalar: Copy {
    fn load(bytes: &[u8]) -> Wide;
    fn store(self, bytes: &mut [u8]);
    fn clamped(value: Wide) -> Self;
    /// What C's cast gives on x86-64, and whether the value is in range.
    fn wrapped(value: Wide) -> (Self, bool);
}

macro_rules! scalar {
    ($type:ty, $kind:ident, |$value:ident| $clamped:expr, $wrapped:expr) => {
        impl Scalar for $type {
            #[inline(always)]
            fn load(bytes: &[u8]) -> Wide {
                Wide::$kind(Self::from_ne_bytes(bytes.try_into().expect("one number")).into())
            }

            #[inline(always)]
            fn store(self, bytes: &mut [u8]) {
                bytes.copy_from_slice(&self.to_ne_bytes());
            }

            #[inline(always)]
            fn clamped($value: Wide) -> Self {
                $clamped
            }

            #[inline(always)]
            fn wrapped($value: Wide) -> (Self, bool) {
                $wrapped
            }
        }
    };
}

#[inline(always)]
fn holds(value: f64, least: f64, most: f64) -> bool {
    !(value < least || value > most)
}

/// As a cast to the integer that has these bounds, both of which fit an `i32`. Unlike the cast, it is vectorised.
#[inline(always)]
fn within(value: f64, least: f64, most: f64) -> i32 {
    let value = if value.is_nan() { 0.0 } else { value };
    let value = if value < least { least } else { value };
    // SAFETY: the value is a number between the bounds.
    unsafe { (if value > most { most } else { value }).to_int_unchecked() }
}

/// The processor's truncation to `$through`, which gives the least integer for whatever does not fit.
macro_rules! truncate {
    ($value:expr, $through:ty) => {{
        let (wide, most) = (f64::from($value), Self::MAX as f64);
        let cast = if Self::BITS == 64 && wide > 0.0 && wide <= most {
            $value as Self
        } else if wide.abs() < -(<$through>::MIN as f64) {
            $value as $through as Self
        } else {
            <$through>::MIN as Self
        };
        (cast, holds(wide, Self::MIN as f64, most))
    }};
}

macro_rules! integers {
    ($kind:ident: $($type:ident through $through:ty),+) => {$(
        scalar!($type, $kind, |value| match value {
            Wide::Signed(n) => n.clamp(Self::MIN as i64, (Self::MAX as u64).min(i64::MAX as u64) as i64) as Self,
            Wide::Unsigned(n) => n.min(Self::MAX as u64) as Self,
            Wide::Single(x) if Self::BITS < 32 => within(x.into(), Self::MIN as f64, Self::MAX as f64) as Self,
            Wide::Double(x) if Self::MAX as u64 <= i32::MAX as u64 => {
                within(x, Self::MIN as f64, Self::MAX as f64) as Self
            }
            Wide::Single(x) => x as Self,
            Wide::Double(x) => x as Self,
        }, match value {
            Wide::Signed(n) => (n as Self, (i128::from(Self::MIN)..=i128::from(Self::MAX)).contains(&n.into())),
            Wide::Unsigned(n) => (n as Self, (i128::from(Self::MIN)..=i128::from(Self::MAX)).contains(&n.into())),
            Wide::Single(x) => truncate!(x, $through),
            Wide::Double(x) => truncate!(x, $through),
        });
    )+};
}

integers!(Signed: i8 through i32, i16 through i32, i32 through i32, i64 through i64);
integers!(Unsigned: u8 through i32, u16 through i32, u32 through i64, u64 through i64);

scalar! { f32, Single, |value| match value {
    Wide::Signed(n) => n as f32,
    Wide::Unsigned(n) => n as f32,
    Wide::Single(x) => x,
    // HDF5 tests the range before it rounds.
    Wide::Double(x) if x.abs() > f32::MAX.into() => f32::INFINITY.copysign(x as f32),
    Wide::Double(x) => x as f32,
}, match value {
    Wide::Double(x) => (x as f32, holds(x, f32::MIN.into(), f32::MAX.into())),
    _ => (Self::clamped(value), true),
}}

scalar! { f64, Double, |value| match value {
    Wide::Signed(n) => n as f64,
    Wide::Unsigned(n) => n as f64,
    Wide::Single(x) => x.into(),
    Wide::Double(x) => x,
}, (Self::clamped(value), true) }

/// An IEEE half, which Rust lacks.
#[derive(Clone, Copy)]
struct Half(u16);

impl Half {
    const INFINITY: u16 = 0x7c00;
    const MAX: f64 = 65504.0;
    const LEAST_NORMAL: f64 = 1.0 / 16384.0;
    /// A double of this size has the half's least subnormal, 2^-24, as its last digit.
    const ALIGNER: f64 = (1 << 28) as f64;
    /// How many more mantissa bits a double has, and how much more bias, in a half's exponent field.
    const SHIFT: u32 = 42;
    const REBIAS: u64 = (1023 - 15) << 10;

    #[inline(always)]
    fn widen(self) -> f64 {
        let magnitude = match self.0 & 0x7fff {
            subnormal @ ..0x400 => f64::from(subnormal) * (Self::LEAST_NORMAL / 1024.0),
            normal @ ..Self::INFINITY => f64::from_bits((u64::from(normal) + Self::REBIAS) << Self::SHIFT),
            Self::INFINITY => f64::INFINITY,
            _ => f64::NAN,
        };
        f64::from_bits(magnitude.to_bits() | u64::from(self.0 >> 15) << 63)
    }

    #[inline(always)]
    fn nearest(value: f64) -> Self {
        let (size, bits) = (value.abs(), value.abs().to_bits());
        let magnitude = if size < Self::LEAST_NORMAL {
            (size + Self::ALIGNER).to_bits() as u16
        } else if value.is_nan() {
            Self::INFINITY | 0x200
        } else {
            let rounded = (bits + (1 << (Self::SHIFT - 1)) - 1 + (bits >> Self::SHIFT & 1)) >> Self::SHIFT;
            (rounded - Self::REBIAS).min(Self::INFINITY.into()) as u16
        };
        Self(magnitude | u16::from(value.is_sign_negative()) << 15)
    }
}

impl Scalar for Half {
    #[inline(always)]
    fn load(bytes: &[u8]) -> Wide {
        Wide::Double(Self(u16::from_ne_bytes([bytes[0], bytes[1]])).widen())
    }

    #[inline(always)]
    fn store(self, bytes: &mut [u8]) {
        self.0.store(bytes);
    }

    #[inline(always)]
    fn clamped(value: Wide) -> Self {
        Self::nearest(f64::clamped(value))
    }

    #[inline(always)]
    fn wrapped(value: Wide) -> (Self, bool) {
        (Self::clamped(value), holds(f64::clamped(value), -Self::MAX, Self::MAX))
    }
}

fn cast<A: Scalar, B: Scalar>(input: &[u8], output: &mut [u8], overflow: Overflow<'_>) -> bool {
    let sources = input.chunks_exact(size_of::<A>());
    let pairs = sources.clone().zip(output.chunks_exact_mut(size_of::<B>()));
    let Overflow::Report { fill } = overflow else {
        pairs.for_each(|(from, to)| B::clamped(A::load(from)).store(to));
        return true;
    };
    let mut all_fit = true;
    for (from, to) in pairs {
        let (value, fits) = B::wrapped(A::load(from));
        value.store(to);
        all_fit &= fits;
    }
    if let (false, Some(fill)) = (all_fit, fill) {
        let pairs = sources.zip(output.chunks_exact_mut(size_of::<B>()));
        pairs.filter(|(from, _)| !B::wrapped(A::load(from)).1).for_each(|(_, to)| to.copy_from_slice(fill));
    }
    all_fit
}

macro_rules! numbers {
    ($($name:ident $type:ident)+) => {
        /// A number that the processor knows, in its byte order.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Number {
            $($name),+
        }

        impl Number {
            fn of(datatype: &Datatype) -> Option<Self> {
                let native = datatype.clone().with_order(ByteOrder::NATIVE);
                $(if native.size == size_of::<$type>() && native == Datatype::$name { Some(Self::$name) } else)+ { None }
            }

            #[inline]
            fn kernel(self, to: Self) -> Kernel {
                const fn row<A: Scalar>() -> &'static [Kernel] {
                    &[$(cast::<A, $type>),+]
                }
                static KERNELS: &[&[Kernel]] = &[$(row::<$type>()),+];
                KERNELS[self as usize][to as usize]
            }
        }
    };
}

numbers!(I8 i8 I16 i16 I32 i32 I64 i64 U8 u8 U16 u16 U32 u32 U64 u64 F16 Half F32 f32 F64 f64);

impl Number {
    /// Converts as many values as both buffers hold. The result is false if `overflow` reports any of them.
    #[inline]
    #[must_use]
    pub fn convert(self, input: &[u8], to: Self, output: &mut [u8], overflow: Overflow<'_>) -> bool {
        self.kernel(to)(input, output, overflow)
    }
}

impl Cast {
    pub fn new(from: &Datatype, to: &Datatype) -> Option<Self> {
        let orders = [from.order()?, to.order()?];
        if orders.contains(&ByteOrder::Vax) {
            return None;
        }
        let kernel = Number::of(from)?.kernel(Number::of(to)?);
        let [swap_input, swap_output] = orders.map(|order| order != ByteOrder::NATIVE);
        Some(Self { kernel, swap_input, swap_output })
    }

    pub fn run(&self, input: &[u8], from_size: usize, output: &mut [u8], to_size: usize) {
        if !self.swap_input && !self.swap_output {
            (self.kernel)(input, output, Overflow::Clamp);
            return;
        }
        // Short batches keep both passes in the first-level cache.
        const BATCH: usize = 512;
        let mut scratch = [0; BATCH * 8];
        for (mut from, to) in input.chunks(BATCH * from_size).zip(output.chunks_mut(BATCH * to_size)) {
            if self.swap_input {
                let swapped = &mut scratch[..from.len()];
                swapped.copy_from_slice(from);
                swap_bytes(swapped, from_size);
                from = swapped;
            }
            (self.kernel)(from, to, Overflow::Clamp);
            if self.swap_output {
                swap_bytes(to, to_size);
            }
        }
    }
}
