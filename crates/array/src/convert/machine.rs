//! Conversion between the numbers that the processor knows.

use super::swap_bytes;
use crate::{ByteOrder, Datatype};

type Kernel = fn(&[u8], &mut [u8]);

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

trait Number: Copy {
    fn load(bytes: &[u8]) -> Wide;
    fn store(value: Wide, bytes: &mut [u8]);
}

macro_rules! number {
    ($type:ty, $kind:ident, |$value:ident| $narrow:expr) => {
        impl Number for $type {
            #[inline(always)]
            fn load(bytes: &[u8]) -> Wide {
                Wide::$kind(Self::from_ne_bytes(bytes.try_into().expect("one number")).into())
            }

            #[inline(always)]
            fn store($value: Wide, bytes: &mut [u8]) {
                bytes.copy_from_slice(&Self::to_ne_bytes($narrow));
            }
        }
    };
}

macro_rules! integers {
    ($kind:ident: $($type:ty),+) => {$(
        number!($type, $kind, |value| match value {
            Wide::Signed(n) => n.clamp(Self::MIN as i64, (Self::MAX as u64).min(i64::MAX as u64) as i64) as Self,
            Wide::Unsigned(n) => n.min(Self::MAX as u64) as Self,
            Wide::Single(x) => x as Self,
            Wide::Double(x) => x as Self,
        });
    )+};
}

integers!(Signed: i8, i16, i32, i64);
integers!(Unsigned: u8, u16, u32, u64);

number!(f32, Single, |value| match value {
    Wide::Signed(n) => n as f32,
    Wide::Unsigned(n) => n as f32,
    Wide::Single(x) => x,
    // HDF5 tests the range before it rounds.
    Wide::Double(x) if x.abs() > f32::MAX.into() => f32::INFINITY.copysign(x as f32),
    Wide::Double(x) => x as f32,
});

number!(f64, Double, |value| match value {
    Wide::Signed(n) => n as f64,
    Wide::Unsigned(n) => n as f64,
    Wide::Single(x) => x.into(),
    Wide::Double(x) => x,
});

/// An IEEE half, which Rust lacks.
#[derive(Clone, Copy)]
struct Half(u16);

impl Half {
    const INFINITY: u16 = 0x7c00;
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

impl Number for Half {
    #[inline(always)]
    fn load(bytes: &[u8]) -> Wide {
        Wide::Double(Self(u16::from_ne_bytes([bytes[0], bytes[1]])).widen())
    }

    #[inline(always)]
    fn store(value: Wide, bytes: &mut [u8]) {
        let mut double = [0; 8];
        f64::store(value, &mut double);
        bytes.copy_from_slice(&Self::nearest(f64::from_ne_bytes(double)).0.to_ne_bytes());
    }
}

fn cast<A: Number, B: Number>(input: &[u8], output: &mut [u8]) {
    for (from, to) in input.chunks_exact(size_of::<A>()).zip(output.chunks_exact_mut(size_of::<B>())) {
        B::store(A::load(from), to);
    }
}

/// Evaluates `$body` with `$name` standing for the Rust type of `$datatype`, if it has one.
macro_rules! with_type {
    ($datatype:expr, $name:ident => $body:expr) => {
        with_type!($datatype, $name, $body,
            I8 i8 I16 i16 I32 i32 I64 i64 U8 u8 U16 u16 U32 u32 U64 u64 F16 Half F32 f32 F64 f64)
    };
    ($datatype:expr, $name:ident, $body:expr, $($constant:ident $type:ident)+) => {
        $(if $datatype == Datatype::$constant {
            type $name = $type;
            $body
        } else)+ {
            None
        }
    };
}

impl Cast {
    pub fn new(from: &Datatype, to: &Datatype) -> Option<Self> {
        let orders = [from.order()?, to.order()?];
        if orders.contains(&ByteOrder::Vax) {
            return None;
        }
        let [from, to] = [from, to].map(|datatype| datatype.clone().with_order(ByteOrder::NATIVE));
        let kernel = with_type!(from, A => with_type!(to, B => Some(cast::<A, B> as Kernel)))?;
        let [swap_input, swap_output] = orders.map(|order| order != ByteOrder::NATIVE);
        Some(Self { kernel, swap_input, swap_output })
    }

    pub fn run(&self, input: &[u8], from_size: usize, output: &mut [u8], to_size: usize) {
        if !self.swap_input && !self.swap_output {
            return (self.kernel)(input, output);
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
            (self.kernel)(from, to);
            if self.swap_output {
                swap_bytes(to, to_size);
            }
        }
    }
}
