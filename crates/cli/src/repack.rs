//! `esker repack`: an HDF5 file written afresh, without its unused space.

use std::path::{Path, PathBuf};

use esker_copy::Draft;
use esker_error::Result;
use esker_hdf5::{File, Options, Release};
use esker_store::Access;

use crate::copy::name_input;
use crate::signals::until_signal;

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
}

pub fn run(Args { input, output, latest }: Args) -> Result<()> {
    let output = output.as_ref().unwrap_or(&input);
    until_signal(|| repack(&input, output, latest)).map_err(|error| name_input(error, &input, output))
}

fn repack(input: &Path, output: &Path, latest: bool) -> Result<()> {
    crate::format::check_is_file(input)?;
    // The draft keeps writers away from the file that it replaces, so it comes first: a commit made to the
    // input after it was opened would be lost.
    let draft = Draft::beside(output)?;
    let source = File::open(input)?;
    let root = source.root();
    let options = Options {
        user_block: source.user_block(),
        libver: if latest { Release::V110 } else { Release::Earliest }.into(),
        track_order: root.tracks_link_order()? || root.tracks_attribute_order()?,
        ..Options::default()
    };
    let target = File::from_store(draft.store(), Access::Create, &options)?;
    if let Err(error) = esker_hdf5::repack(&source, &target) {
        // Else dropping the file would spend time on committing it.
        let _ = target.rollback();
        return Err(error.in_file(source.name()));
    }
    target.close()?;
    draft.publish(false).map(|warnings| crate::warn(&warnings))
}
