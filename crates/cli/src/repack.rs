//! `esker repack`: an HDF5 file written afresh, without its unused space.

use std::path::PathBuf;

use esker_copy::{Options, repack};
use esker_error::Result;

use crate::batch::{BatchFlags, Task, Way};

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
    #[command(flatten)]
    batch: BatchFlags,
}

pub fn run(Args { input, output, latest, force, batch }: Args) -> Result<()> {
    let output = output.as_ref().unwrap_or(&input);
    let options = Options { latest, force, only_if_smaller: batch.only_if_smaller, ..Options::default() };
    let task = Task { way: Way::Repack, converts: false, options };
    batch.run(&task, [&input, output], |observer| repack(&input, output, &task.options, observer))
}
