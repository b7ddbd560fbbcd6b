//! The CF calendars, as day counts from 1970-01-01.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Calendar {
    /// Julian until 1582-10-04, then Gregorian. By itself it counts days as `Gregorian` does.
    Mixed,
    Gregorian,
    Julian,
    NoLeap,
    AllLeap,
    Days360,
    /// One year of 365 days that repeats, and has no number.
    Perpetual,
}

/// A date, and the hours since its midnight.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub struct Moment {
    pub year: i64,
    pub month: i64,
    pub day: i64,
    pub hour: f64,
}

/// One day under its two names.
pub const REFORM_JULIAN: Moment = Moment::midnight(1582, 10, 5);
pub const REFORM_GREGORIAN: Moment = Moment::midnight(1582, 10, 15);

impl Moment {
    pub const fn midnight(year: i64, month: i64, day: i64) -> Self {
        Self { year, month, day, hour: 0.0 }
    }
}

impl Calendar {
    /// As in ncdump, the start of a name is enough, and an unknown name is the mixed calendar.
    pub fn named(name: &[u8]) -> Self {
        let names = [
            ("gregorian", Self::Mixed),
            ("proleptic_gregorian", Self::Gregorian),
            ("noleap", Self::NoLeap),
            ("no_leap", Self::NoLeap),
            ("365_day", Self::NoLeap),
            ("allleap", Self::AllLeap),
            ("all_leap", Self::AllLeap),
            ("366_day", Self::AllLeap),
            ("360_day", Self::Days360),
            ("julian", Self::Julian),
            ("none", Self::Perpetual),
        ];
        let name = name.to_ascii_lowercase();
        names.iter().find(|(full, _)| full.as_bytes().starts_with(&name)).map_or(Self::Mixed, |known| known.1)
    }

    /// Days from the start of year 0 to the start of `year`.
    fn days_before_year(self, year: i64) -> i64 {
        let every = |period: i64| (year + period - 1).div_euclid(period);
        match self {
            Self::Mixed | Self::Gregorian => 365 * year + every(4) - every(100) + every(400),
            Self::Julian => 365 * year + every(4),
            Self::NoLeap | Self::Perpetual => 365 * year,
            Self::AllLeap => 366 * year,
            Self::Days360 => 360 * year,
        }
    }

    /// The days in `year` before each of its months.
    fn month_starts(self, year: i64) -> [i64; 12] {
        match self.days_before_year(year + 1) - self.days_before_year(year) {
            360 => [0, 30, 60, 90, 120, 150, 180, 210, 240, 270, 300, 330],
            365 => [0, 31, 59, 90, 120, 151, 181, 212, 243, 273, 304, 334],
            _ => [0, 31, 60, 91, 121, 152, 182, 213, 244, 274, 305, 335],
        }
    }

    /// Hours since 1970 began. A day past the month's end runs on, and a month that does not exist is January.
    pub fn hours(self, moment: Moment) -> f64 {
        let year = if self == Self::Perpetual { 1970 } else { moment.year };
        let month = if (1..=12).contains(&moment.month) { moment.month as usize - 1 } else { 0 };
        let new_year = self.days_before_year(year) - self.days_before_year(1970);
        (new_year + self.month_starts(year)[month] + moment.day - 1) as f64 * 24.0 + moment.hour
    }

    /// `None` beyond 2^31 days, where ncdump's count overflows.
    pub fn moment(self, hours: f64) -> Option<Moment> {
        let days = (hours / 24.0).floor();
        if days.abs() >= f64::from(i32::MAX) || days.is_nan() {
            return None;
        }
        let (days, hour) = match hours - days * 24.0 {
            24.0.. => (days as i64 + 1, 0.0),
            hour => (days as i64, hour.max(0.0)),
        };
        let days = days + self.days_before_year(1970);
        let mut year = (days * 400).div_euclid(self.days_before_year(400)) + 1;
        while self.days_before_year(year) > days {
            year -= 1;
        }
        let day = days - self.days_before_year(year);
        let starts = self.month_starts(year);
        let month = starts.partition_point(|&start| start <= day);
        Some(Moment { year, month: month as i64, day: day - starts[month - 1] + 1, hour })
    }
}

#[cfg(test)]
mod tests {
    use super::Calendar::*;
    use super::*;

    #[test]
    fn every_day_maps_back_to_its_count() {
        for calendar in [Gregorian, Julian, NoLeap, AllLeap, Days360] {
            for day in (-900_000..200_000).step_by(7).map(f64::from) {
                assert_eq!(calendar.hours(calendar.moment(day * 24.0).unwrap()), day * 24.0, "{calendar:?}");
            }
        }
    }

    #[test]
    fn only_the_julian_calendar_leaps_in_1900() {
        let after =
            |calendar: Calendar| calendar.moment(calendar.hours(Moment::midnight(1900, 2, 28)) + 24.0);
        assert_eq!(after(Gregorian), Some(Moment::midnight(1900, 3, 1)));
        assert_eq!(after(Julian), Some(Moment::midnight(1900, 2, 29)));
    }
}
