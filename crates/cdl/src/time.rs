//! Times as dates, for `-t` and `-i`.
//!
//! ncdump counts in hours held in a double, and its rounding errors show in the microseconds that it prints.
//! The order of the arithmetic here is therefore part of the format.

mod calendar;
mod clock;
mod units;

use std::io::Write;

pub use calendar::{Calendar, Moment};
use calendar::{REFORM_GREGORIAN, REFORM_JULIAN};
pub use clock::Clock;
use esker_netcdf::Type;
pub use units::read_origin;
use units::{DEFAULT_ORIGIN, Unit};

use crate::value::push_non_finite;

/// What a variable's numbers mean as dates.
pub struct TimeScale {
    calendar: Calendar,
    unit: Unit,
    origin: Moment,
    separator: char,
}

impl TimeScale {
    /// `None` if `units` does not describe a time. `separator` stands between the date and the time of day.
    pub fn new(units: &[u8], calendar: &[u8], separator: char) -> Option<Self> {
        let calendar = Calendar::named(calendar);
        let (unit, origin) = units::parse(units, calendar)?;
        Some(Self { calendar, unit, origin, separator })
    }

    /// Appends the date in quotes and returns true, unless `value` is too large to be a date.
    pub fn push(&self, out: &mut Vec<u8>, value: f64) -> bool {
        if !value.is_finite() {
            push_non_finite(out, value, &Type::Double);
            return true;
        }
        let moment = match self.unit {
            Unit::PerHour(count) => self.after_hours(value / count),
            Unit::Hours(hours) => self.after_hours(value * hours),
            Unit::Months(months) => self.after_months(value * months),
        };
        moment.is_some_and(|moment| self.write(out, moment).is_ok())
    }

    fn after_hours(&self, hours: f64) -> Option<Moment> {
        use Calendar::{Gregorian, Julian, Mixed};
        if self.calendar != Mixed {
            return self.calendar.moment(self.calendar.hours(self.origin) + hours);
        }
        let elapsed = |calendar: Calendar, moment| calendar.hours(moment) - calendar.hours(DEFAULT_ORIGIN);
        let (julian, gregorian) = ((Julian, REFORM_JULIAN), (Gregorian, REFORM_GREGORIAN));
        let starts_julian = self.origin < REFORM_GREGORIAN;
        let ((calendar, reform), other) =
            if starts_julian { (julian, gregorian) } else { (gregorian, julian) };
        let until_reform = elapsed(calendar, reform) - elapsed(calendar, self.origin);
        let ((calendar, start), hours) = if (hours <= until_reform) == starts_julian {
            ((calendar, self.origin), hours)
        } else {
            (other, hours - until_reform)
        };
        calendar.moment(calendar.hours(DEFAULT_ORIGIN) + (elapsed(calendar, start) + hours))
    }

    /// Any time but the origin itself is the first of a month.
    fn after_months(&self, months: f64) -> Option<Moment> {
        if months == 0.0 {
            return Some(self.origin).filter(|at| (1..=12).contains(&at.month) && (1..=31).contains(&at.day));
        }
        let origin = self.calendar.moment(self.calendar.hours(self.origin))?;
        let months = i32::try_from((months + 1e-10f64.copysign(months)) as i64).ok()?;
        let month = origin.month - 1 + i64::from(months);
        Some(Moment::midnight(origin.year + month.div_euclid(12), month.rem_euclid(12) + 1, 1))
    }

    /// Leaves out the fields at the end that are zero, to within half a microsecond.
    fn write(&self, out: &mut Vec<u8>, moment: Moment) -> std::io::Result<()> {
        const SLACK: f64 = 0.5e-6;
        let hour = (moment.hour + SLACK / 60.0 / 60.0) as i32;
        let minutes = 60.0 * (moment.hour - f64::from(hour));
        let minute = (minutes + SLACK / 60.0) as i32;
        let seconds = 60.0 * (minutes - f64::from(minute));
        let second = (seconds + SLACK) as i32;

        out.push(b'"');
        if self.calendar != Calendar::Perpetual {
            write!(out, "{}{:04}-", if moment.year < 0 { "-" } else { "" }, moment.year.abs())?;
        }
        write!(out, "{:02}-{:02}", moment.month, moment.day)?;
        let separator = self.separator;
        if seconds - f64::from(second) >= SLACK {
            write!(out, "{separator}{hour:02}:{minute:02}:{seconds:.6}")?;
        } else if second != 0 {
            write!(out, "{separator}{hour:02}:{minute:02}:{second:02}")?;
        } else if minute != 0 {
            write!(out, "{separator}{hour:02}:{minute:02}")?;
        } else if hour != 0 {
            write!(out, "{separator}{hour:02}")?;
        }
        out.write_all(b"\"")
    }
}
