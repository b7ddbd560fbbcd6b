//! What to print, and how.

/// ncdump's flags.
#[derive(Clone, Debug)]
pub struct Options {
    /// The name after `netcdf` in the first line.
    pub name: Vec<u8>,
    pub header_only: bool,
    pub coordinates_only: bool,
    /// Print data only for these, by name or by path. Empty means all.
    pub variables: Vec<Vec<u8>>,
    /// Print data only in these, by name or by absolute path. Empty means all.
    pub groups: Vec<Vec<u8>>,
    /// Show storage settings and provenance as attributes.
    pub special: bool,
    /// Among the special attributes, show every filter by its number.
    pub filters_by_number: bool,
    /// Show times as dates, with this between the date and the time of day.
    pub time_separator: Option<char>,
    pub annotate_rows: bool,
    pub annotate_values: bool,
    pub indexing: Indexing,
    pub line_length: usize,
    /// Significant digits, from 1 to [`MAX_DIGITS`](crate::MAX_DIGITS). They override `C_format`.
    pub float_digits: Option<u8>,
    pub double_digits: Option<u8>,
}

/// How annotations count.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Indexing {
    /// From 0, slowest axis first.
    C,
    /// From 1, fastest axis first.
    Fortran,
}

impl Options {
    pub(crate) fn float_precision(&self) -> u8 {
        self.float_digits.unwrap_or(7)
    }

    pub(crate) fn double_precision(&self) -> u8 {
        self.double_digits.unwrap_or(15)
    }
}
