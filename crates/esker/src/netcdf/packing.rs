//! The attributes that say which values are missing and how the others are packed, as netCDF4-python reads them.

use esker_array::convert::Converter;
use esker_array::{Class, Datatype, Selection, byte_len, zeroed};
use esker_error::{Result, ensure, error};
use esker_netcdf::{Attribute, FILL_VALUE, Type, Variable};

use crate::conversion::holds;
use crate::datatype::integer;
use crate::transfer::{Array, Source};

/// How many values are worked on at a time, so that they stay in the processor's cache.
const BATCH: usize = 4096;

/// A variable as physical values.
pub struct Packing<'a> {
    variable: &'a Variable,
    /// The variable's type, made unsigned if `_Unsigned` says so.
    stored: Datatype,
    /// The float that the caller reads or writes.
    own: Datatype,
    marks: Vec<Exact>,
    /// The element that is written for a missing value.
    mark: Vec<u8>,
    least: Option<Exact>,
    greatest: Option<Exact>,
    factor: Option<Term>,
    offset: Option<Term>,
}

/// A stored number, to compare. The second part tells apart the 64-bit integers that are one `f64`.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
struct Exact(f64, i128);

/// A factor or an offset. NumPy works in single precision for as long as all that it is given has that.
#[derive(Clone, Copy)]
struct Term {
    value: f64,
    is_single: bool,
}

impl Term {
    fn apply(term: Option<Self>, values: &mut [f64], is_single: &mut bool, work: impl Fn(f64, f64) -> f64) {
        let Some(term) = term else { return };
        *is_single &= term.is_single;
        values.iter_mut().for_each(|it| *it = work(*it, term.value));
        if *is_single {
            values.iter_mut().for_each(|it| *it = f64::from(*it as f32));
        }
    }
}

fn doubles(bytes: &[u8], datatype: &Datatype) -> Result<Vec<f64>> {
    let mut values = vec![0.0; bytes.len() / datatype.size];
    Converter::new(datatype, &Datatype::F64)?.convert_into(bytes, bytemuck::cast_slice_mut(&mut values))?;
    Ok(values)
}

fn from_doubles(values: &[f64], datatype: &Datatype, out: &mut [u8]) -> Result<()> {
    Converter::new(&Datatype::F64, datatype)?.convert_into(bytemuck::cast_slice(values), out)
}

fn exact<'a>(values: &'a [f64], bytes: &'a [u8], datatype: &'a Datatype) -> impl Iterator<Item = Exact> + 'a {
    let is_wide = !holds(&Datatype::F64, datatype);
    let pairs = values.iter().zip(bytes.chunks_exact(datatype.size));
    pairs.map(move |(&value, bytes)| Exact(value, if is_wide { integer(bytes, datatype) } else { 0 }))
}

impl<'a> Packing<'a> {
    pub fn of(variable: &'a Variable, own: &Datatype) -> Result<Self> {
        let (attributes, datatype) = (variable.attributes(), variable.datatype()?);
        ensure!(
            datatype.is_number(),
            WrongType,
            "only numbers are masked and packed, and it holds {}",
            datatype.name()
        );
        let is_float = [Datatype::F32, Datatype::F64].contains(own);
        ensure!(is_float, WrongType, "unpacked values are f32 or f64, not {}", crate::Type::of(own));

        let flag = attributes.get("_Unsigned")?;
        let flag =
            flag.as_ref().and_then(Attribute::text).and_then(|text| text.split(|&byte| byte == 0).next());
        let is_unsigned = datatype.is_integer() && matches!(flag, Some(b"true" | b"True"));
        let stored =
            if is_unsigned { Datatype::integer(datatype.size(), false) } else { datatype.datatype() };

        let usable = |name: &str, count: Option<usize>| -> Result<Option<Vec<u8>>> {
            let found =
                attributes.get(name)?.filter(|it| count.map_or(!it.is_empty(), |count| it.len() == count));
            let found = found
                .and_then(|it| if *it.datatype() == datatype { Some(it) } else { it.exactly_as(&datatype) });
            Ok(found.map(|it| it.values().bytes.clone()))
        };
        let numbers = |bytes: Option<Vec<u8>>| -> Result<Vec<Exact>> {
            let bytes = bytes.unwrap_or_default();
            Ok(exact(&doubles(&bytes, &stored)?, &bytes, &stored).collect())
        };
        let missing = usable("missing_value", None)?;
        // A byte has no value to spare for a default.
        let fill =
            usable(FILL_VALUE, Some(1))?.or_else(|| (stored.size > 1).then(|| datatype.default_fill().bytes));
        let mark = missing.as_ref().or(fill.as_ref()).map_or_else(Vec::new, |it| it[..stored.size].to_vec());
        let (least, greatest) = match numbers(usable("valid_range", Some(2))?)?[..] {
            [least, greatest] => (Some(least), Some(greatest)),
            _ => {
                (numbers(usable("valid_min", Some(1))?)?.pop(), numbers(usable("valid_max", Some(1))?)?.pop())
            }
        };
        let term = |name: &str| -> Result<Option<Term>> {
            let Some(found) = attributes.get(name)? else { return Ok(None) };
            ensure!(
                found.datatype().is_number() && found.len() == 1,
                WrongType,
                "its {name} is not one number"
            );
            let value = doubles(&found.values().bytes, &found.datatype().datatype())?[0];
            // Between integers NumPy is exact.
            Ok(Some(Term { value, is_single: *found.datatype() == Type::Float }))
        };
        let marks = [numbers(missing)?, numbers(fill)?].concat();
        let (factor, offset) = (term("scale_factor")?, term("add_offset")?);
        Ok(Self { variable, stored, own: own.clone(), marks, mark, least, greatest, factor, offset })
    }

    fn is_missing(&self, value: Exact) -> bool {
        self.marks.iter().any(|&mark| mark == value || (mark.0.is_nan() && value.0.is_nan()))
            || self.least.is_some_and(|least| value < least)
            || self.greatest.is_some_and(|greatest| value > greatest)
    }

    /// Whether each stored element is missing.
    pub fn mask(&self, stored: &[u8]) -> Result<Vec<bool>> {
        let mut mask = Vec::with_capacity(stored.len() / self.stored.size);
        for bytes in stored.chunks(BATCH * self.stored.size) {
            mask.extend(
                exact(&doubles(bytes, &self.stored)?, bytes, &self.stored).map(|it| self.is_missing(it)),
            );
        }
        Ok(mask)
    }

    fn unpack(&self, stored: &[u8], out: &mut [u8]) -> Result<()> {
        let values = doubles(stored, &self.stored)?;
        let masked = |value| if self.is_missing(value) { f64::NAN } else { value.0 };
        let mut values: Vec<_> = exact(&values, stored, &self.stored).map(masked).collect();
        let mut is_single = holds(&Datatype::F32, &self.stored);
        Term::apply(self.factor, &mut values, &mut is_single, |value, factor| value * factor);
        Term::apply(self.offset, &mut values, &mut is_single, |value, offset| value + offset);
        from_doubles(&values, &self.own, out)
    }

    fn pack(&self, given: &[u8], out: &mut [u8]) -> Result<()> {
        let given = doubles(given, &self.own)?;
        let (mut values, mut is_single) = (given.clone(), self.own == Datatype::F32);
        Term::apply(self.offset, &mut values, &mut is_single, |value, offset| value - offset);
        Term::apply(self.factor, &mut values, &mut is_single, |value, factor| value / factor);
        let mut room = None;
        if let Class::Integer { bits, signed } = self.stored.class {
            values.iter_mut().for_each(|it| *it = it.round_ties_even());
            let end = (1u128 << (bits.precision - u16::from(signed))) as f64;
            room = Some(if signed { -end..end } else { 0.0..end });
        }
        from_doubles(&values, &self.stored, out)?;
        let is_packed = self.factor.is_some() || self.offset.is_some();
        let outcomes = values.into_iter().zip(doubles(out, &self.stored)?);
        for ((given, (value, kept)), element) in
            given.iter().zip(outcomes).zip(out.chunks_exact_mut(self.stored.size))
        {
            if given.is_nan() {
                ensure!(
                    !self.mark.is_empty(),
                    WrongType,
                    "a byte needs a _FillValue or a missing_value to store NaN"
                );
                element.copy_from_slice(&self.mark);
            } else if room
                .as_ref()
                .map_or(given.is_finite() && !kept.is_finite(), |room| !room.contains(&value))
            {
                return Err(error!(
                    WrongType,
                    "{given:?} packs to {value:?}, which does not fit {}",
                    crate::Type::of(&self.stored)
                ));
            } else if is_packed && self.marks.iter().any(|mark| mark.0 == kept) {
                return Err(error!(WrongType, "{given:?} packs to {kept:?}, which marks a missing value"));
            }
        }
        Ok(())
    }
}

impl Source for Packing<'_> {
    fn fill(&self, selection: &Selection, out: &mut [u8]) -> Result<()> {
        let stored = self.variable.read(selection)?.bytes;
        let mut batches = stored.chunks(BATCH * self.stored.size).zip(out.chunks_mut(BATCH * self.own.size));
        batches.try_for_each(|(stored, out)| self.unpack(stored, out))
    }
}

impl Array for Packing<'_> {
    fn put_bytes(&self, selection: &Selection, bytes: &[u8]) -> Result<()> {
        let mut stored = zeroed(byte_len(&selection.shape(), self.stored.size)?)?;
        let mut batches =
            bytes.chunks(BATCH * self.own.size).zip(stored.chunks_mut(BATCH * self.stored.size));
        batches.try_for_each(|(given, out)| self.pack(given, out))?;
        self.variable.write_from(selection, &stored)
    }
}
