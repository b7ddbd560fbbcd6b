//! Restating a later file's times in the first file's units.

use bstr::{BString, ByteSlice};
use esker_array::{Dims, Selection};
use esker_cdl::time::Clock;
use esker_error::{Result, ensure, error};
use esker_netcdf::{FILL_VALUE, Number, Type, Variable};
use serde::{Deserialize, Serialize};

/// The most that a double may round a time, in nanoseconds. One that counts days from the year 1 rounds by 5 µs.
const MOST_ROUNDING: f64 = 100_000.;
/// How many times are converted at once.
pub const PIECE: usize = 1 << 16;
/// How xarray stores a missing time, with no attribute to say so.
pub const NOT_A_TIME: Number = Number::Whole(i64::MIN as i128);
/// From here on, a double cannot hold every integer.
const COARSE: f64 = (1u64 << f64::MANTISSA_DIGITS) as f64;
const MARKS: [&str; 2] = [FILL_VALUE, "missing_value"];

pub fn text(variable: &Variable, name: &str) -> Result<BString> {
    let found = variable.attributes().get(name)?;
    Ok(found
        .and_then(|it| it.text().map(|text| text.trim_end_with(|c| c == '\0').into()))
        .unwrap_or_default())
}

pub fn is_number(datatype: &Type) -> bool {
    datatype.is_integer() || matches!(datatype, Type::Float | Type::Double)
}

/// What a variable's numbers count.
#[derive(PartialEq)]
pub struct Scale {
    units: String,
    /// One name for each of CF's calendars.
    calendar: String,
}

impl Scale {
    /// Bounds take what they lack from their `coordinate`.
    pub fn of(variable: &Variable, coordinate: Option<&Variable>) -> Result<Self> {
        let inherited = |name| match (text(variable, name)?, coordinate) {
            (own, Some(coordinate)) if own.is_empty() => text(coordinate, name).map(|it| it.to_string()),
            (own, _) => Ok(own.to_string()),
        };
        let calendar = inherited("calendar")?.to_ascii_lowercase();
        let calendar = match &calendar[..] {
            "" | "gregorian" => "standard",
            "365_day" => "noleap",
            "366_day" => "all_leap",
            other => other,
        };
        Ok(Self { units: inherited("units")?, calendar: calendar.into() })
    }

    pub fn has_dates(&self) -> bool {
        self.units.to_ascii_lowercase().contains(" since ")
    }

    /// The first attribute in which it differs from `other`.
    pub fn difference(&self, other: &Self) -> Option<&'static str> {
        (self != other).then_some(if self.units == other.units { "calendar" } else { "units" })
    }
}

/// From one scale to another: times `factor`, plus `offset`, over `divisor`.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Shift {
    factor: i128,
    offset: i128,
    divisor: i128,
    /// How far a result may be rounded.
    slack: f64,
    /// Before this result, the two calendars give a day different names.
    earliest: Option<f64>,
}

impl Shift {
    pub const NONE: Self = Self { factor: 1, offset: 0, divisor: 1, slack: 0., earliest: None };

    /// `None` unless both are dates, or both are durations in units that differ.
    pub fn between(from: &Scale, to: &Scale) -> Result<Option<Self>> {
        if from == to || from.has_dates() != to.has_dates() {
            return Ok((from == to && to.has_dates()).then_some(Self::NONE));
        }
        let is_gregorian = |it: &Scale| matches!(&it.calendar[..], "standard" | "proleptic_gregorian");
        let is_same = from.calendar == to.calendar;
        ensure!(
            is_same || (is_gregorian(from) && is_gregorian(to)),
            Misuse,
            "its calendar differs from the first file's: {} and {}",
            from.calendar,
            to.calendar
        );
        let clock = |scale: &Scale| Clock::new(&scale.units, &scale.calendar);
        let (old, new) = match clock(from).and_then(|old| Ok((old, clock(to)?))) {
            Err(_) if !to.has_dates() => return Ok(None),
            Err(why) => {
                return Err(why.context("its units differ from the first file's, and cannot be converted"));
            }
            Ok(both) => both,
        };
        let offset = old.origin - new.origin;
        let common = greatest_divisor(greatest_divisor(old.step, new.step), offset.abs());
        Ok(Some(Self {
            factor: old.step / common,
            offset: offset / common,
            divisor: new.step / common,
            slack: MOST_ROUNDING.min(old.step as f64 / 2.) / new.step as f64,
            earliest: (!is_same).then(|| (Clock::reform() - new.origin) as f64 / new.step as f64),
        }))
    }

    /// The result, and by how much it is rounded.
    pub fn apply(&self, time: Number) -> (Number, f64) {
        let (factor, offset, divisor) = (self.factor as f64, self.offset as f64, self.divisor as f64);
        let (whole, dropped) = match time {
            Number::Whole(whole) => (whole.checked_mul(self.factor), 0.),
            // Such as 1.5 ms in nanoseconds since 1970, whose sum in doubles would be 96 ns off.
            Number::Real(real)
                if self.factor > 1
                    && real.abs() < COARSE
                    && (real * factor).abs() + offset.abs() >= COARSE =>
            {
                let part = real.fract() * factor;
                let whole = (real as i128).checked_mul(self.factor).map(|it| it + part.round() as i128);
                (whole, (part - part.round()).abs() / divisor)
            }
            Number::Real(_) => (None, 0.),
        };
        let Some(sum) = whole.and_then(|product| product.checked_add(self.offset)) else {
            let result = time.to_f64().mul_add(factor, offset) / divisor;
            let is_kept = (self.factor, self.offset, self.divisor) == (1, 0, 1) || !result.is_finite();
            return (result.into(), if is_kept { 0. } else { (result.abs().next_up() - result.abs()) / 2. });
        };
        let (quotient, fraction) = (sum / self.divisor, (sum % self.divisor) as f64 / divisor);
        if fraction == 0. {
            return (Number::Whole(quotient), dropped);
        }
        let result = if sum.abs() < 1 << 53 { sum as f64 / divisor } else { quotient as f64 + fraction };
        (result.into(), ((result as i128 - quotient) as f64 + result.fract() - fraction).abs() + dropped)
    }
}

fn greatest_divisor(a: i128, b: i128) -> i128 {
    if b == 0 { a } else { greatest_divisor(b, a % b) }
}

/// The numbers that mean a missing time in `variable`, if it were of `datatype`. The first is the one to write.
fn marks(variable: &Variable, datatype: &Type) -> Result<Vec<Number>> {
    let mut marks = Vec::new();
    for name in MARKS {
        if let Some(found) = variable.attributes().get(name)?.filter(|it| is_number(it.datatype())) {
            let numbers = Number::read(&found.datatype().datatype(), &found.values().bytes)?;
            marks.extend(Number::as_marks(numbers, &variable.datatype()?.datatype())?);
        }
    }
    marks.extend((*datatype == Type::Int64).then_some(NOT_A_TIME));
    if marks.is_empty() || variable.attributes().get(FILL_VALUE)?.is_none() {
        marks.extend(Number::read(&datatype.datatype(), &datatype.default_fill().bytes)?);
    }
    Number::as_marks(marks, &datatype.datatype())
}

/// How one file's variable becomes the joined one.
#[derive(Clone, Serialize, Deserialize)]
pub struct Conversion {
    shift: Shift,
    /// The joined variable's type, by its id, and its marks of missing times.
    datatype: i32,
    marks: Vec<u8>,
}

impl Conversion {
    /// To the `first` file's variable, or to its like in doubles.
    pub fn new(shift: Shift, first: &Variable, is_widened: bool) -> Result<Self> {
        let datatype = if is_widened { Type::Double } else { first.datatype()? };
        let marks = Number::store(&marks(first, &datatype)?, &datatype.datatype())?;
        Ok(Self { shift, datatype: datatype.id(), marks })
    }

    /// Gives `take` the converted values of `selection`, in order. `false` if the type does not hold one.
    fn convert(
        &self,
        variable: &Variable,
        selection: &Selection,
        mut take: impl FnMut(&[u8]),
    ) -> Result<bool> {
        let to = Type::atomic(self.datatype).ok_or_else(|| error!(Misuse, "no type has this id"))?;
        let (from, is_float, to) = (variable.datatype()?, !to.is_integer(), to.datatype());
        let (old_marks, new_marks) = (marks(variable, &from)?, Number::read(&to, &self.marks)?);
        for piece in variable.read(selection)?.bytes.chunks(PIECE * from.size()) {
            let mut times = Number::read(&from.datatype(), piece)?;
            for time in &mut times {
                if is_float && (time.is_nan() || *time == NOT_A_TIME) && !new_marks.contains(time) {
                    *time = Number::Real(f64::NAN);
                } else if time.is_nan() || old_marks.contains(time) {
                    *time = if new_marks.contains(time) { *time } else { new_marks[0] };
                } else {
                    let (mut result, mut rounding) = self.shift.apply(*time);
                    // Only a time that had a fraction may be rounded to the nearest double.
                    if let (true, Number::Real(_), Number::Whole(whole)) = (is_float, *time, result) {
                        result = (whole as f64).into();
                        rounding += (whole - whole as f64 as i128).abs() as f64;
                    }
                    let is_early = self.shift.earliest.is_some_and(|earliest| result.to_f64() < earliest);
                    ensure!(
                        !is_early,
                        Misuse,
                        "its calendar differs from the first file's before 15 October 1582"
                    );
                    if rounding > self.shift.slack || new_marks.contains(&result) {
                        return Ok(false);
                    }
                    *time = result;
                }
            }
            let bytes = Number::store(&times, &to)?;
            if Number::read(&to, &bytes)?
                .iter()
                .zip(&times)
                .any(|(held, time)| held != time && !time.is_nan())
            {
                return Ok(false);
            }
            take(&bytes);
        }
        Ok(true)
    }

    /// Whether the joined variable holds all the times of `variable`.
    pub fn holds(&self, variable: &Variable) -> Result<bool> {
        let shape = variable.shape()?;
        let row: u64 = shape[1..].iter().product();
        let rows = (PIECE as u64).div_ceil(row.max(1));
        let (mut start, mut count) = (Dims::from_elem(0, shape.len()), shape.clone());
        while start[0] < shape[0] && row > 0 {
            esker_array::parallel::check_interrupt()?;
            count[0] = rows.min(shape[0] - start[0]);
            if !self.convert(variable, &Selection::block(&start, &count), |_| ())? {
                return Ok(false);
            }
            start[0] += count[0];
        }
        Ok(true)
    }

    pub fn read(&self, variable: &Variable, selection: &Selection, mut out: &mut [u8]) -> Result<()> {
        let take =
            |bytes: &[u8]| out.split_off_mut(..bytes.len()).expect("it has room").copy_from_slice(bytes);
        if self.convert(variable, selection, take)? {
            Ok(())
        } else {
            // A file that does not fit for its own sake is refused before this.
            let why = "another file's times need a double, which cannot hold this file's exactly";
            Err(error!(Misuse, "{why}").in_file(variable.file().name()))
        }
    }
}

/// Makes the attributes that `output` took from the first file true of the converted times.
pub fn amend(output: &Variable, first: &Variable) -> Result<()> {
    let (attributes, datatype) = (output.attributes(), output.datatype()?);
    for name in if datatype == first.datatype()? { &[][..] } else { &MARKS } {
        if let Some(found) = first.attributes().get(name)?.filter(|it| is_number(it.datatype())) {
            let numbers = Number::read(&found.datatype().datatype(), &found.values().bytes)?;
            let numbers = Number::as_marks(numbers, &first.datatype()?.datatype())?;
            attributes.put(
                name.as_bytes(),
                Type::Double,
                Number::store(&numbers, &datatype.datatype())?.into(),
            )?;
        }
    }
    Ok(())
}
