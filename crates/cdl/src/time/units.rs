//! The `units` attribute of a time: `UNIT since DATE [TIME]`, read as leniently as ncdump reads it.

use super::calendar::{Calendar, Moment};

#[derive(Clone, Copy)]
pub enum Unit {
    /// This many make an hour.
    PerHour(f64),
    Hours(f64),
    Months(f64),
}

/// The origin when the date is missing, and the point from which the mixed calendar counts.
pub const DEFAULT_ORIGIN: Moment = Moment::midnight(1979, 1, 1);

pub fn parse(units: &[u8], calendar: Calendar) -> Option<(Unit, Moment)> {
    let units = String::from_utf8_lossy(units);
    let (name, rest) = units.trim_ascii_start().split_once(|c: char| c.is_ascii_whitespace())?;
    let unit = unit(&name.to_ascii_lowercase(), calendar)?;
    let origin = rest.trim_ascii_start().strip_prefix("since")?.trim_ascii_start();
    let mut words = origin.split_ascii_whitespace();
    let (date, time) = match words.next()? {
        word if word.starts_with('T') => return Some((unit, DEFAULT_ORIGIN)),
        word if word.contains('T') => origin.split_once('T')?,
        word => (word, words.next().unwrap_or("")),
    };
    let mut origin = Moment::midnight(0, 1, 1);
    read_origin(&format!("{date} {time}"), calendar, &mut origin);
    Some((unit, origin))
}

fn unit(name: &str, calendar: Calendar) -> Option<Unit> {
    let units = [
        ("sec", "s", Unit::PerHour(3600.0)),
        ("min", "mn", Unit::PerHour(60.0)),
        ("hour", "hr", Unit::Hours(1.0)),
        ("day", "dy", Unit::Hours(24.0)),
        ("week", "wk", Unit::Hours(168.0)),
        ("month", "mo", Unit::Months(1.0)),
        ("season", "season", Unit::Months(3.0)),
        ("year", "yr", Unit::Months(12.0)),
    ];
    let (stem, _, unit) =
        units.into_iter().find(|&(stem, short, _)| name.starts_with(stem) || name == short)?;
    (stem != "year" || calendar != Calendar::Perpetual).then_some(unit)
}

/// Fills in fields until one is missing or out of range. A time zone is ignored.
pub fn read_origin(mut text: &str, calendar: Calendar, origin: &mut Moment) -> Option<()> {
    let text = &mut text;
    if calendar == Calendar::Perpetual {
        origin.month = integer(text, "")?;
    } else {
        origin.year = integer(text, "")?;
        origin.month = integer(text, "-")?;
    }
    origin.day = integer(text, "-")?;
    origin.hour = integer(text, "").filter(|hour| (0..24).contains(hour))? as f64;
    origin.hour += integer(text, ":").filter(|minute| (0..60).contains(minute))? as f64 / 60.0;
    let second: f64 = number(text, ":", |c| c.is_ascii_digit() || c == '.')?.parse().ok()?;
    origin.hour += (0.0..=60.0).contains(&second).then_some(second)? / 3600.0;
    Some(())
}

fn integer(text: &mut &str, separator: &str) -> Option<i64> {
    number(text, separator, |c| c.is_ascii_digit())?.parse::<i32>().ok().map(i64::from)
}

fn number<'a>(text: &mut &'a str, separator: &str, is_digit: fn(char) -> bool) -> Option<&'a str> {
    let start = text.strip_prefix(separator)?.trim_ascii_start();
    *text = start.strip_prefix(['+', '-']).unwrap_or(start).trim_start_matches(is_digit);
    Some(&start[..start.len() - text.len()])
}
