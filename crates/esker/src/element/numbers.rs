//! Numbers and `bool` as elements.

use esker_array::{Class, Datatype};
use esker_error::{Result, error};
use half::f16;
use half::slice::HalfFloatSliceExt;
use half::vec::HalfBitsVecExt;
use num_complex::Complex;

use super::{Decoder, Element, Encoder, Form, Number, Sealed, bytes_of, too_many, with_room};

/// Implements a number, given how to see a slice of it as plain data and how to make zeros of it.
macro_rules! number {
    ($rust:ty, $datatype:expr, $plain:expr, $plain_mut:expr, $zeros:expr) => {
        impl Number for $rust {}
        impl Sealed for $rust {}
        impl Element for $rust {
            #[inline]
            fn stored_form() -> Form {
                Form::of($datatype)
            }

            #[inline]
            fn store_element(value: &Self, out: &mut Encoder<'_>) -> Result<()> {
                out.put(bytes_of(&[*value]));
                Ok(())
            }

            #[inline]
            fn load_element(input: &mut Decoder<'_>) -> Result<Self> {
                let mut one = [Self::default()];
                bytemuck::cast_slice_mut($plain_mut(&mut one[..])).copy_from_slice(input.take(size_of::<Self>()));
                Ok(one[0])
            }

            #[inline]
            fn stored_bytes(values: &[Self]) -> Option<&[u8]> {
                Some(bytemuck::cast_slice($plain(values)))
            }

            fn stored_bytes_mut(values: &mut [Self]) -> Option<&mut [u8]> {
                Some(bytemuck::cast_slice_mut($plain_mut(values)))
            }

            fn stored_zeros(count: usize) -> Option<Result<Vec<Self>>> {
                Some($zeros(count))
            }
        }
    };
    ($($rust:ty => $name:ident),*) => {$(
        number!($rust, Datatype::$name, std::convert::identity, std::convert::identity, zeros);
    )*};
}

number!(i8 => I8, i16 => I16, i32 => I32, i64 => I64, u8 => U8, u16 => U16, u32 => U32, u64 => U64);
number!(f32 => F32, f64 => F64);
number!(f16, Datatype::F16, <[f16]>::reinterpret_cast, <[f16]>::reinterpret_cast_mut, half_zeros);
number!(Complex<f32>, complex(Datatype::F32), parts, parts_mut, complex_zeros);
number!(Complex<f64>, complex(Datatype::F64), parts, parts_mut, complex_zeros);

fn zeros<T: bytemuck::Zeroable>(count: usize) -> Result<Vec<T>> {
    bytemuck::try_zeroed_vec(count).map_err(|()| too_many(count))
}

fn half_zeros(count: usize) -> Result<Vec<f16>> {
    zeros::<u16>(count).map(HalfBitsVecExt::reinterpret_into)
}

fn complex_zeros<T: Clone + Default>(count: usize) -> Result<Vec<Complex<T>>> {
    let mut values = with_room(count)?;
    values.resize(count, Complex::default());
    Ok(values)
}

fn complex(part: Datatype) -> Datatype {
    Datatype { size: 2 * part.size, class: Class::Complex(Box::new(part)) }
}

fn parts<T>(values: &[Complex<T>]) -> &[[T; 2]] {
    // SAFETY: num-complex promises that `Complex<T>` has the layout of `[T; 2]`.
    unsafe { std::slice::from_raw_parts(values.as_ptr().cast(), values.len()) }
}

fn parts_mut<T>(values: &mut [Complex<T>]) -> &mut [[T; 2]] {
    // SAFETY: as in `parts`, and the borrow of `values` passes to the result.
    unsafe { std::slice::from_raw_parts_mut(values.as_mut_ptr().cast(), values.len()) }
}

macro_rules! sizes {
    ($($rust:ty => $wide:ty),*) => {$(
        impl Element for $rust {
            fn stored_form() -> Form {
                <$wide>::stored_form()
            }

            #[inline]
            fn store_element(value: &Self, out: &mut Encoder<'_>) -> Result<()> {
                <$wide>::store_element(&(*value as $wide), out)
            }

            #[inline]
            fn load_element(input: &mut Decoder<'_>) -> Result<Self> {
                let wide = <$wide>::load_element(input)?;
                wide.try_into().map_err(|_| error!(WrongType, "{wide} does not fit {}", stringify!($rust)))
            }
        }
    )*};
}

sizes!(usize => u64, isize => i64);

impl Element for bool {
    fn stored_form() -> Form {
        Form::enumeration("bool", &[("FALSE", 0i8), ("TRUE", 1)])
    }

    #[inline]
    fn store_element(value: &Self, out: &mut Encoder<'_>) -> Result<()> {
        i8::store_element(&(*value).into(), out)
    }

    #[inline]
    fn load_element(input: &mut Decoder<'_>) -> Result<Self> {
        match i8::load_element(input)? {
            value @ (0 | 1) => Ok(value == 1),
            // A wider integer has been clamped, so its value is not known here.
            _ => Err(error!(WrongType, "a value is no variant of bool: read it as an integer")),
        }
    }
}
