//! `esker ls`.

mod entry;
mod hdf5;
mod json;
mod netcdf;
mod tree;

use std::io::{BufWriter, Write};
use std::path::PathBuf;

use entry::{Detail, Listing};
use esker_error::Result;
use esker_netcdf::File;

#[derive(clap::Args)]
pub struct Args {
    /// Print JSON, with sizes in bytes
    #[arg(long)]
    json: bool,
    /// An HDF5 file, or a netCDF file of any kind
    file: PathBuf,
}

pub fn run(args: Args) -> Result<()> {
    let file = File::open(&args.file)?;
    let (format, entries) = match file.hdf5() {
        Some(container) => hdf5::list(container, &file),
        None => netcdf::list_classic(&file),
    }
    .map_err(|error| error.in_file(file.name()))?;
    let listing = Listing { file: file.name(), format, size: file.store()?.size()?, entries };

    let mut out = BufWriter::new(crate::standard_output()?);
    if args.json { json::write(&listing, &mut out) } else { tree::write(&listing, &mut out) }?;
    out.flush()?;

    // The rest of a damaged file is worth seeing, so an object's error waits until here.
    listing.entries.iter().try_for_each(|entry| match &entry.detail {
        Detail::Unreadable(error) => Err(error.clone().in_object(&entry.path).in_file(&listing.file)),
        _ => Ok(()),
    })
}
