//! The `units` of a time, read strictly and exactly (CF, section 4.4), for those who compute with them.
//!
//! ncdump's reading, in `units.rs`, guesses at what it does not understand, rounds, and ignores the time zone.

use esker_error::{Result, ensure, error};

use super::calendar::{Calendar, Moment, REFORM_GREGORIAN, REFORM_JULIAN};

const SECOND: i128 = 1_000_000_000;
const HOUR: i128 = 3600 * SECOND;

/// What a variable's numbers count, in nanoseconds.
pub struct Clock {
    pub step: i128,
    /// From the start of 1970. It is 0 for a duration.
    pub origin: i128,
}

fn step(unit: &str, calendar: Option<Calendar>) -> Result<i128> {
    let days = match calendar {
        Some(Calendar::Days360) => 360,
        Some(Calendar::NoLeap) => 365,
        _ => 0,
    };
    let steps: [(&[&str], &[&str], i128); 10] = [
        (&["nanosecond", "nanosec", "nsec"], &["ns"], 1),
        (&["microsecond", "microsec", "usec"], &["us", "µs"], 1000),
        (&["millisecond", "millisec", "msec"], &["ms"], 1_000_000),
        (&["second", "sec"], &["s"], SECOND),
        (&["minute", "min"], &[], 60 * SECOND),
        (&["hour", "hr"], &["h"], HOUR),
        (&["day"], &["d"], 24 * HOUR),
        (&["week"], &[], 7 * 24 * HOUR),
        (&["month"], &[], if days == 360 { 30 * 24 * HOUR } else { 0 }),
        (&["common_year"], &[], if days == 365 { 365 * 24 * HOUR } else { 0 }),
    ];
    let name = unit.to_ascii_lowercase();
    let name = name.strip_suffix('s').unwrap_or(&name);
    let found = steps.iter().find(|(names, symbols, _)| names.contains(&name) || symbols.contains(&unit));
    found
        .map(|it| it.2)
        .filter(|&step| step > 0)
        .ok_or_else(|| error!(Misuse, "{unit} is no unit of fixed length"))
}

fn digits(text: &str) -> Option<i64> {
    text.parse().ok().filter(|_| text.len() <= 9 && text.bytes().all(|byte| byte.is_ascii_digit()))
}

fn midnight(calendar: Calendar, moment: Moment) -> i128 {
    calendar.hours(moment) as i128 * HOUR
}

fn date(text: &str, calendar: Calendar) -> Option<i128> {
    let (sign, text) = text.strip_prefix('-').map_or((1, text), |rest| (-1, rest));
    let (mut year, month, day) = match text.split('-').map(digits).collect::<Option<Vec<_>>>()?[..] {
        [year] if text.len() <= 4 => (sign * year, 1, 1),
        [packed] if text.len() == 8 => (sign * (packed / 10_000), packed / 100 % 100, packed % 100),
        [year, month] => (sign * year, month, 1),
        [year, month, day] => (sign * year, month, day),
        _ => return None,
    };
    if matches!(calendar, Calendar::Mixed | Calendar::Julian) && year < 1 {
        // These have no year 0.
        year = (year < 0).then_some(year + 1)?;
    }
    let moment = Moment::midnight(year, month, day);
    let is_julian = calendar == Calendar::Mixed && moment < REFORM_GREGORIAN;
    let own = if is_julian { Calendar::Julian } else { calendar };
    let exists = own.moment(own.hours(moment)) == Some(moment) && !(is_julian && moment >= REFORM_JULIAN);
    let lag = if is_julian { Clock::reform() - midnight(own, REFORM_JULIAN) } else { 0 };
    exists.then(|| midnight(own, moment) + lag)
}

/// `H`, `H:M` or `H:M:S.F`, or the same in pairs of digits without colons.
fn time_of_day(text: &str) -> Option<i128> {
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    let fields: Option<Vec<_>> = match whole.contains(':') || whole.len() <= 2 {
        true => whole.split(':').map(digits).collect(),
        false => (0..whole.len()).step_by(2).map(|at| digits(whole.get(at..at + 2)?)).collect(),
    };
    let (fields, fraction) = (fields?, fraction.trim_end_matches('0'));
    let is_valid = (fields.len() == 3 || (fields.len() < 3 && fraction.is_empty()))
        && fields.iter().zip([24, 60, 60]).all(|(&field, end)| field < end);
    let seconds: i64 = fields.iter().zip([3600, 60, 1]).map(|(field, each)| field * each).sum();
    is_valid.then_some(i128::from(seconds) * SECOND + i128::from(digits(&format!("{fraction:0<9}"))?))
}

fn origin(text: &str, calendar: Calendar) -> Option<i128> {
    let text = ["utc", "gmt", "z"].iter().find_map(|zone| text.strip_suffix(zone)).unwrap_or(text).trim();
    let (day, rest) = text.split_once([' ', 't']).unwrap_or((text, ""));
    let rest = rest.trim();
    let (time, zone) = rest.split_at(rest.find([' ', '+', '-']).unwrap_or(rest.len()));
    let zone = zone.trim();
    let (sign, zone) = zone.strip_prefix('-').map_or((1, zone.trim_start_matches('+')), |rest| (-1, rest));
    let span = |text: &str| if text.is_empty() { Some(0) } else { time_of_day(text) };
    Some(date(day, calendar)? + span(time)? - sign * span(zone)?)
}

impl Clock {
    /// From `UNIT since DATE [TIME [ZONE]]` in one of CF's calendars, or from a unit alone.
    pub fn new(units: &str, calendar: &str) -> Result<Self> {
        let (unit, rest) = units.trim().split_once(' ').unwrap_or((units.trim(), ""));
        let rest = rest.trim().to_ascii_lowercase();
        if rest.is_empty() {
            return Ok(Self { step: step(unit, None)?, origin: 0 });
        }
        let known = ["standard", "proleptic_gregorian", "julian", "noleap", "all_leap", "360_day"];
        ensure!(known.contains(&calendar), Misuse, "the calendar {calendar:?} is not known");
        let own = Calendar::named(calendar.as_bytes());
        let origin = rest.strip_prefix("since ").and_then(|text| origin(text, own));
        let origin =
            origin.ok_or_else(|| error!(Misuse, "{units:?} names no date of the {calendar} calendar"))?;
        Ok(Self { step: step(unit, Some(own))?, origin })
    }

    /// From when the standard calendar is the Gregorian one.
    pub fn reform() -> i128 {
        midnight(Calendar::Gregorian, REFORM_GREGORIAN)
    }
}
