//! `esker repack`: an HDF5 file written afresh, without its unused space.

use std::path::PathBuf;

use esker_copy::{Options, repack};
use esker_error::Result;

use crate::copy::name_input;
use crate::signals::{check_signal, until_signal};

#[derive(clap::Args)]
pub struct Args {
    /// An HDF5 or netCDF-4 file
    #[arg(value_parser = crate::path::parser())]
    input: PathBuf,
    /// The file to make or to replace [default: the input]
    #[arg(value_parser = crate::path::parser())]
    output: Option<PathBuf>,
    /// Use the structures of HDF5 1.10, which a stock SWMR writer needs and many readers lack
    #[arg(short = 'L', long)]
    latest: bool,
    /// Replace an output that holds what the input lacks
    #[arg(long)]
    force: bool,
}

pub fn run(Args { input, output, latest, force }: Args) -> Result<()> {
    let output = output.as_ref().unwrap_or(&input);
    crate::format::check_is_file(&input)?;
    let options = Options { latest, force, ..Options::default() };
    let report = until_signal(|| repack(&input, output, &options, &|_| check_signal()));
    report.map(|report| crate::warn(&report.warnings)).map_err(|error| name_input(error, &input, output))
}
