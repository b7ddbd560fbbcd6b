//! Conversion of numbers under `H5Pset_type_conv_cb`, which tells the program of each value that does not carry over.

use std::sync::Arc;

use esker_array::convert::Converter;
use esker_array::{Class, Datatype};

use super::foreign::with_ids;
use super::native::is_native;
use crate::c::*;
use crate::plists::Properties;

type Callback = unsafe extern "C" fn(Exception, hid_t, hid_t, *mut u8, *mut u8, Address) -> c_int;

/// `H5T_conv_except_t`.
#[derive(Clone, Copy)]
#[repr(C)]
enum Exception {
    TooHigh,
    TooLow,
    Precision,
    Truncation,
    Infinity,
    NegativeInfinity,
    NotANumber,
}

/// Reads the numbers of one type.
struct Reader {
    whole: Converter,
    real: Converter,
}

impl Reader {
    fn new(datatype: &Datatype) -> Option<Self> {
        let whole = Converter::new(datatype, &Datatype::integer(16, true)).ok()?;
        Some(Self { whole, real: Converter::new(datatype, &Datatype::F64).ok()? })
    }

    /// The value cut to an integer, and rounded to a double.
    fn read(&self, element: &[u8]) -> Result<(i128, f64)> {
        let (mut whole, mut real) = ([0; 16], [0; 8]);
        self.whole.convert_into(element, &mut whole)?;
        self.real.convert_into(element, &mut real)?;
        Ok((i128::from_ne_bytes(whole), f64::from_ne_bytes(real)))
    }
}

pub struct Watched {
    types: [Arc<Datatype>; 2],
    readers: [Reader; 2],
    converter: Converter,
    /// HDF5 takes a C number's infinity for a value out of range, and its NaN for one with a fraction.
    is_native: bool,
    callback: Callback,
    data: Address,
}

impl Watched {
    /// `None` without a callback, or for what is no number.
    pub fn new(from: &Datatype, to: &Datatype, transfer: &Properties, converter: &Converter) -> Option<Self> {
        // SAFETY: the program gave this address as such a function.
        let callback = unsafe { std::mem::transmute::<Address, Option<Callback>>(transfer.on_exception) }?;
        Some(Self {
            readers: [Reader::new(from)?, Reader::new(to)?],
            types: [from, to].map(|datatype| Arc::new(datatype.clone())),
            converter: converter.clone(),
            is_native: is_native(from) && is_native(to),
            callback,
            data: transfer.on_exception_data,
        })
    }

    fn exception(&self, source: &[u8], target: &[u8]) -> Result<Option<Exception>> {
        let ((whole, real), (new_whole, new_real)) =
            (self.readers[0].read(source)?, self.readers[1].read(target)?);
        let outside = if real < 0.0 { Exception::TooLow } else { Exception::TooHigh };
        let is_float = |end: usize| matches!(self.types[end].class, Class::Float(_));
        Ok(match (&self.types[0].class, &self.types[1].class) {
            (Class::Enum { members, .. }, Class::Enum { .. }) => {
                members.iter().all(|member| member.1 != source).then_some(Exception::TooHigh)
            }
            _ if !self.is_native && real.is_nan() => Some(Exception::NotANumber),
            _ if !self.is_native && real == f64::INFINITY => Some(Exception::Infinity),
            _ if !self.is_native && real == f64::NEG_INFINITY => Some(Exception::NegativeInfinity),
            _ if is_float(1) && new_real.is_infinite() => {
                (real.is_finite() || self.types[0].size > self.types[1].size).then_some(outside)
            }
            _ if is_float(1) => (!is_float(0) && whole != new_whole).then_some(Exception::Precision),
            _ if whole != new_whole => Some(outside),
            _ => (is_float(0) && real.fract() != 0.0).then_some(Exception::Truncation),
        })
    }

    /// # Safety
    /// The callback keeps its contract.
    pub unsafe fn run(&self, input: &[u8], output: &mut [u8]) -> Result {
        self.converter.convert_into(input, output)?;
        let pairs = input.chunks_exact(self.types[0].size).zip(output.chunks_exact_mut(self.types[1].size));
        with_ids(&self.types, |[from, to]| {
            for (source, target) in pairs {
                let Some(exception) = self.exception(source, target)? else { continue };
                // The callback gets aligned copies.
                let (mut source, mut answer) = (source.to_vec(), target.to_vec());
                // SAFETY: by this function's contract.
                match unsafe {
                    (self.callback)(exception, from, to, source.as_mut_ptr(), answer.as_mut_ptr(), self.data)
                } {
                    ..0 => return fail!(DATATYPE, CANTCONVERT, "can't handle conversion exception"),
                    0 => {}
                    _ => target.copy_from_slice(&answer),
                }
            }
            Ok(())
        })?
    }
}
