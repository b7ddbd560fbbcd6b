//! `esker dump`.

use std::ffi::OsString;
use std::io::Write;
use std::path::PathBuf;

use bstr::ByteSlice;
use esker_cdl::{Indexing, MAX_DIGITS, Options};
use esker_error::Result;

// `-h` is ncdump's, so help is only `--help`.
#[derive(clap::Args)]
#[command(disable_help_flag = true)]
pub struct Args {
    /// Print only the header
    #[arg(short = 'h', long)]
    header: bool,
    /// Print data only for coordinate variables
    #[arg(short = 'c', long)]
    coordinates: bool,
    /// Print data only for these variables
    #[arg(short = 'v', long, value_name = "NAME,...", allow_hyphen_values = true)]
    variables: Option<OsString>,
    /// Print data only in these groups
    #[arg(short = 'g', long, value_name = "NAME,...", allow_hyphen_values = true)]
    groups: Option<OsString>,
    /// Show chunks, filters, byte order and format as attributes
    #[arg(short = 's', long)]
    special: bool,
    /// With -s, show deflate, shuffle and Fletcher-32 by number, as other filters are
    #[arg(short = 'F', long)]
    filter_numbers: bool,
    /// Print only the kind of file
    #[arg(short = 'k', long)]
    kind: bool,
    /// Show times as dates
    #[arg(short = 't', long, overrides_with = "iso_times")]
    times: bool,
    /// Show times as dates, with a T before the time of day
    #[arg(short = 'i', long)]
    iso_times: bool,
    /// The name in the first line [default: the file's, without its extension]
    #[arg(short = 'n', long, allow_hyphen_values = true)]
    name: Option<OsString>,
    /// Wrap data at this column
    #[arg(short = 'l', long, value_name = "COLUMNS", default_value_t = 80, value_parser = clap::value_parser!(u32).range(10..))]
    line_length: u32,
    /// Significant digits of floats and of doubles, overriding C_format [default: 7,15]
    #[arg(short = 'p', long, value_name = "FLOAT[,DOUBLE]", value_parser = precision)]
    precision: Option<Precision>,
    /// Comment on each row with its indices, counted as in C or in Fortran
    #[arg(short = 'b', long, value_name = "c|f", value_parser = indexing)]
    annotate_rows: Option<Indexing>,
    /// Comment on each value with its indices, counted as in C or in Fortran
    #[arg(short = 'f', long, value_name = "c|f", value_parser = indexing)]
    annotate_values: Option<Indexing>,
    /// Print the header as NcML (classic model only)
    #[arg(short = 'x', long)]
    xml: bool,
    /// Print help
    #[arg(long, action = clap::ArgAction::Help)]
    help: Option<bool>,
    /// A netCDF file of any kind, or an HDF5 file
    #[arg(value_parser = crate::path::parser())]
    file: PathBuf,
}

#[derive(Clone, Copy, Default)]
struct Precision {
    float: Option<u8>,
    double: Option<u8>,
}

fn precision(text: &str) -> Result<Precision, String> {
    let digits = |part: &str| match part.trim().parse() {
        Ok(digits @ 1..=MAX_DIGITS) => Ok(digits),
        _ => Err(format!("significant digits go from 1 to {MAX_DIGITS}")),
    };
    Ok(match text.split_once(',') {
        None => Precision { float: Some(digits(text)?), double: None },
        // ncdump accepts this form and ignores it.
        Some(("", double)) => digits(double).map(|_| Precision::default())?,
        Some((float, double)) => Precision { float: Some(digits(float)?), double: Some(digits(double)?) },
    })
}

fn indexing(text: &str) -> Result<Indexing, &'static str> {
    match text.bytes().next() {
        Some(b'c' | b'C') => Ok(Indexing::C),
        Some(b'f' | b'F') => Ok(Indexing::Fortran),
        _ => Err("the language is c or f"),
    }
}

pub fn run(args: Args) -> Result<()> {
    let file = crate::format::open_netcdf(&args.file)?;
    let mut out = crate::standard_output();
    if args.kind {
        return Ok(out.write_all(format!("{}\n", file.kind()?.name()).as_bytes())?);
    }
    if args.xml {
        return esker_cdl::dump_ncml(
            &file,
            args.file.as_os_str().as_encoded_bytes(),
            &args.options(),
            &mut out,
        );
    }
    esker_cdl::dump(&file, &args.options(), &mut out)
}

impl Args {
    fn options(&self) -> Options {
        let list = |names: &Option<OsString>| {
            names
                .iter()
                .flat_map(|names| names.as_encoded_bytes().split_str(","))
                .map(<[u8]>::to_vec)
                .collect()
        };
        let file_name = self.file.file_name().unwrap_or_default().as_encoded_bytes();
        let stem = file_name.rsplit_once_str(".").map_or(file_name, |(stem, _)| stem);
        let precision = self.precision.unwrap_or_default();
        Options {
            name: self.name.as_ref().map_or(stem, |name| name.as_encoded_bytes()).to_vec(),
            header_only: self.header,
            coordinates_only: self.coordinates,
            variables: list(&self.variables),
            groups: list(&self.groups),
            special: self.special,
            filters_by_number: self.filter_numbers,
            time_separator: if self.iso_times { Some('T') } else { self.times.then_some(' ') },
            annotate_rows: self.annotate_rows.is_some(),
            annotate_values: self.annotate_values.is_some(),
            indexing: self.annotate_values.or(self.annotate_rows).unwrap_or(Indexing::C),
            line_length: self.line_length as usize,
            float_digits: precision.float,
            double_digits: precision.double,
        }
    }
}
