//! `esker ls`.

mod bp5;
mod entry;
mod hdf5;
mod json;
mod netcdf;
mod series;
mod tree;

use std::io::{BufWriter, Write};
use std::path::PathBuf;

use entry::{Detail, Listing};
use esker_error::{Result, ensure};

#[derive(clap::Args)]
pub struct Args {
    /// Print JSON, with sizes in bytes
    #[arg(long)]
    json: bool,
    /// Show one step of a BP5 dataset, counted from 0 [default: all]
    #[arg(long, value_name = "N")]
    step: Option<u64>,
    /// Print the elements of a BP5 dataset's blocks too
    #[arg(long, requires = "json")]
    values: bool,
    /// Show only this iteration of an openPMD series
    #[arg(long, value_name = "N", conflicts_with_all = ["step", "values"])]
    iteration: Option<u64>,
    /// An HDF5 file, a netCDF file of any kind, a BP5 dataset, or a series' files as in data_%T.h5
    #[arg(value_parser = crate::path::parser())]
    file: PathBuf,
}

fn list_bp5(args: &Args) -> Result<()> {
    let listing =
        bp5::Listing::new(esker_store::shown(&args.file), esker_bp5::Reader::open(&args.file)?, args.step)?;
    let mut out = BufWriter::new(crate::standard_output());
    if args.json { listing.write_json(args.values, &mut out) } else { listing.write_text(&mut out) }?;
    out.flush()?;
    listing.finish()
}

pub fn run(args: Args) -> Result<()> {
    if args.iteration.is_some() || crate::series::is_pattern(&args.file) {
        ensure!(args.step.is_none() && !args.values, Misuse, "--step and --values are for one BP5 dataset");
        return series::list(&crate::series::open(&args.file)?, args.iteration, args.json);
    }
    if !args.json && args.step.is_none() {
        series::introduce(&args.file)?;
    }
    if crate::format::is_bp5(&args.file) {
        return list_bp5(&args);
    }
    let file = crate::format::open_netcdf(&args.file)?;
    ensure!(args.step.is_none() && !args.values, Misuse, "--step and --values are only for BP5 datasets");
    let (format, entries) = match file.hdf5() {
        Some(container) => hdf5::list(container, &file),
        None => netcdf::list_classic(&file),
    }
    .map_err(|error| error.in_file(file.name()))?;
    let listing = Listing { file: file.name(), format, size: file.store()?.size()?, entries };

    let mut out = BufWriter::new(crate::standard_output());
    if args.json { json::write(&listing, &mut out) } else { tree::write(&listing, &mut out) }?;
    out.flush()?;

    // The rest of a damaged file is worth seeing, so an object's error waits until here.
    listing.entries.iter().try_for_each(|entry| match &entry.detail {
        Detail::Unreadable(error) => Err(error.clone().in_object(&entry.path).in_file(&listing.file)),
        _ => Ok(()),
    })
}
