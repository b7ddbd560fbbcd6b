//! The least and the greatest element of a block.

use esker_array::Class;
use smallvec::SmallVec;

use crate::Type;

/// Whether a variable's blocks record their least and greatest element.
///
/// A stock reader that sees one step announce them takes every step to have them, and crashes on one that has none.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Statistics {
    Off,
    /// Stored where a stock reader would look, but not announced. A stock writer can append with or without its own.
    Unannounced,
    On,
}

impl Statistics {
    pub(crate) fn are_stored(self) -> bool {
        self != Self::Off
    }
}

/// The least element, then the greatest.
pub type Pair = SmallVec<[u8; 32]>;

/// NaNs count only where there is nothing else. An empty block gets a range that widens no other. Complex numbers
/// have no order, and get zeros.
pub fn min_max(element: Type, data: &[u8]) -> Pair {
    #[cfg(target_arch = "x86_64")]
    if std::arch::is_x86_feature_detected!("avx2") {
        // SAFETY: the processor has AVX2.
        return unsafe { scan_avx2(element, data) };
    }
    scan(element, data)
}

/// The same loops, with the wide comparisons that baseline x86-64 lacks.
#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2")]
fn scan_avx2(element: Type, data: &[u8]) -> Pair {
    scan(element, data)
}

#[inline(always)]
fn scan(element: Type, data: &[u8]) -> Pair {
    macro_rules! scan {
        ($number:ty) => {
            scan!($number, <$number>::MIN, <$number>::MAX)
        };
        ($number:ty, $least:expr, $most:expr) => {{
            // Independent lanes, so that the compiler may use vectors though floats do not associate.
            const LANES: usize = 128 / size_of::<$number>();
            let (mut low, mut high) = ([$most; LANES], [$least; LANES]);
            let elements = data.as_chunks().0;
            let (rows, rest) = elements.as_chunks::<LANES>();
            for row in rows {
                for lane in 0..LANES {
                    let value = <$number>::from_ne_bytes(row[lane]);
                    low[lane] = if value < low[lane] { value } else { low[lane] };
                    high[lane] = if value > high[lane] { value } else { high[lane] };
                }
            }
            let rest = rest.iter().map(|&bytes| <$number>::from_ne_bytes(bytes));
            let low = rest.clone().chain(low).fold($most, |low, value| if value < low { value } else { low });
            let high = rest.chain(high).fold($least, |high, value| if value > high { value } else { high });
            let pair = match elements.first() {
                Some(&first) if low > high => [first; 2],
                _ => [low.to_ne_bytes(), high.to_ne_bytes()],
            };
            Pair::from_slice(pair.as_flattened())
        }};
    }
    match element {
        Type::I8 | Type::Char => scan!(i8),
        Type::I16 => scan!(i16),
        Type::I32 => scan!(i32),
        Type::I64 => scan!(i64),
        Type::U8 | Type::String | Type::Bool => scan!(u8),
        Type::U16 => scan!(u16),
        Type::U32 => scan!(u32),
        Type::U64 => scan!(u64),
        Type::F32 => scan!(f32, f32::NEG_INFINITY, f32::INFINITY),
        Type::F64 => scan!(f64, f64::NEG_INFINITY, f64::INFINITY),
        Type::LongDouble => long_doubles(data),
        _ => Pair::from_elem(0, 2 * element.size()),
    }
}

/// Rust has no such type, but floats of one sign are ordered as their bits are.
fn long_doubles(data: &[u8]) -> Pair {
    let Class::Float(float) = Type::LongDouble.datatype().class else { unreachable!("it is a float") };
    let sign = 1u128 << float.sign_at;
    let stored_leading_bit = u128::from(float.bits.precision == 80) << 63;
    let infinity = (sign - (1 << float.exponent_at)) | stored_leading_bit;
    let key = |bits: &u128| if bits & sign == 0 { (bits % sign) as i128 } else { -((bits % sign) as i128) };
    let all = data.as_chunks().0.iter().map(|&bytes| u128::from_ne_bytes(bytes));
    let numbers = all.clone().filter(|bits| bits % sign <= infinity);
    let first = all.clone().next();
    let low = numbers.clone().min_by_key(key).or(first).unwrap_or(infinity);
    let high = numbers.max_by_key(key).or(first).unwrap_or(sign | infinity);
    Pair::from_slice([low.to_ne_bytes(), high.to_ne_bytes()].as_flattened())
}
