//! Dates, for `ncdump -t` and for `time()` in CDL.

use std::ffi::{c_int, c_long, c_short};
use std::sync::atomic::{AtomicI32, Ordering};

use bstr::ByteSlice;
use esker_cdl::time::{Calendar, Moment, TimeScale, read_origin};

use crate::boundary::calls;
use crate::pointers::{Out, Text, TextOut};

/// netCDF-C's `cdCompTime`, and the start of its `CdTime`.
#[repr(C)]
pub struct Date {
    year: c_long,
    month: c_short,
    day: c_short,
    hour: f64,
}

static ERROR_OPTIONS: AtomicI32 = AtomicI32::new(0);

/// The CF name of the calendar that netCDF-C's flags describe.
fn calendar_name(flags: c_int) -> &'static [u8] {
    const DATED: c_int = 0x1;
    const LEAPS: c_int = 0x100;
    const DAYS_365: c_int = 0x1000;
    const DAYS_366: c_int = 0x2000;
    const JULIAN: c_int = 0x1_0000;
    const MIXED: c_int = 0x2_0000;
    let names: [(_, &[u8]); 5] = [
        (MIXED, b"gregorian"),
        (JULIAN, b"julian"),
        (LEAPS, b"proleptic_gregorian"),
        (DAYS_366, b"all_leap"),
        (DAYS_365, b"noleap"),
    ];
    let found = names.into_iter().find(|(flag, _)| flags & flag != 0);
    if flags & DATED == 0 { b"none" } else { found.map_or(b"360_day", |found| found.1) }
}

fn scale(calendar: c_int, units: Option<&[u8]>, separator: c_int) -> Option<TimeScale> {
    TimeScale::new(units?, calendar_name(calendar), char::from(separator as u8))
}

calls! {
    fn cdSetErrOpts(options: c_int) -> c_int = 0 => {
        ERROR_OPTIONS.swap(options, Ordering::Relaxed)
    }

    /// Returns 0 if the units are a time's. ncdump takes nothing else from this.
    fn cdParseRelunits(calendar: c_int, units: Text, unit: Out<c_int>, origin: Out<Date>) -> c_int = 1 => {
        scale(calendar, units.bytes(), 0).is_none().into()
    }

    fn cdRel2Iso(
        calendar: c_int, units: Text, separator: c_int, value: f64, text: TextOut, size: usize,
    ) -> () = () => {
        let mut quoted = Vec::new();
        if !scale(calendar, units.bytes(), separator).is_some_and(|scale| scale.push(&mut quoted, value)) {
            quoted = value.to_string().into_bytes();
        }
        let date = quoted.trim_with(|c| c == '"');
        if let Some(room) = size.checked_sub(1) {
            text.set_text(&date[..date.len().min(room)]);
        }
    }

    fn cdChar2Comp(calendar: c_int, text: Text, date: Out<Date>) -> () = () => {
        let mut moment = Moment::midnight(0, 1, 1);
        read_origin(
            &text.bytes().unwrap_or_default().to_str_lossy(),
            Calendar::named(calendar_name(calendar)),
            &mut moment,
        );
        let Moment { year, month, day, hour } = moment;
        date.set(Date { year: year as c_long, month: month as c_short, day: day as c_short, hour });
    }

    /// Hours since 1970 in the Gregorian calendar, which is the one that ncgen asks for.
    fn Cdh2e(date: Out<Date>, hours: Out<f64>) -> () = () => {
        if let Ok(&mut Date { year, month, day, hour }) = date.get() {
            hours.set(Calendar::Gregorian.hours(Moment {
                year: year as _,
                month: month.into(),
                day: day.into(),
                hour,
            }));
        }
    }
}
