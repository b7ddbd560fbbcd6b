//! A number of any stored type, in a form that loses no digit of a 64-bit integer.

use esker_array::convert::Converter;
use esker_array::{Class, Datatype};
use esker_error::Result;

/// Equal numbers are equal values, whatever types they came from. NaN equals nothing.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Number {
    Whole(i128),
    /// It has a fraction, or is beyond 64 bits.
    Real(f64),
}

impl From<f64> for Number {
    fn from(value: f64) -> Self {
        let magnitude = value.abs() as u64;
        match magnitude as f64 == value.abs() && magnitude < u64::MAX {
            true if value < 0.0 => Self::Whole(-i128::from(magnitude)),
            true => Self::Whole(magnitude.into()),
            false => Self::Real(value),
        }
    }
}

/// The type of eight bytes that is nearest to `datatype`, and whether that is a signed integer.
fn widest(datatype: &Datatype) -> (Datatype, Option<bool>) {
    match datatype.class {
        Class::Integer { signed, .. } if datatype.size <= 8 => {
            (if signed { Datatype::I64 } else { Datatype::U64 }, Some(signed))
        }
        _ => (Datatype::F64, None),
    }
}

impl Number {
    /// Those in `bytes`, which are integers or floats.
    pub fn read(datatype: &Datatype, bytes: &[u8]) -> Result<Vec<Self>> {
        let ((wide, signed), mut words) = (widest(datatype), vec![[0; 8]; bytes.len() / datatype.size]);
        Converter::new(datatype, &wide)?.convert_into(bytes, words.as_flattened_mut())?;
        let number = |word| match signed {
            Some(true) => Self::Whole(i64::from_ne_bytes(word).into()),
            Some(false) => Self::Whole(u64::from_ne_bytes(word).into()),
            None => f64::from_ne_bytes(word).into(),
        };
        Ok(words.into_iter().map(number).collect())
    }

    /// As elements of `datatype`. Only reading them back shows whether it holds them.
    pub fn store(numbers: &[Self], datatype: &Datatype) -> Result<Vec<u8>> {
        let ((wide, signed), mut bytes) = (widest(datatype), vec![0; numbers.len() * datatype.size]);
        let word = |number: &Self| match (signed, *number) {
            (Some(_), Self::Whole(whole)) => (whole as u64).to_ne_bytes(),
            (Some(_), Self::Real(real)) => (real as i64).to_ne_bytes(),
            (None, number) => number.to_f64().to_ne_bytes(),
        };
        let words = Vec::from_iter(numbers.iter().map(word));
        Converter::new(&wide, datatype)?.convert_into(words.as_flattened(), &mut bytes).map(|()| bytes)
    }

    /// The marks of missing values as a variable of `datatype` has them: a double 1e20 is not the float 1e20.
    pub fn as_marks(marks: Vec<Self>, datatype: &Datatype) -> Result<Vec<Self>> {
        let held = Self::read(datatype, &Self::store(&marks, datatype)?)?;
        let is_float = matches!(datatype.class, Class::Float(_));
        Ok(held
            .into_iter()
            .zip(marks)
            .filter(|(held, mark)| is_float || held == mark)
            .map(|it| it.0)
            .collect())
    }

    pub fn to_f64(self) -> f64 {
        match self {
            Self::Whole(whole) => whole as f64,
            Self::Real(real) => real,
        }
    }

    pub fn is_nan(self) -> bool {
        matches!(self, Self::Real(real) if real.is_nan())
    }
}
