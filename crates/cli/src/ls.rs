//! `esker ls`.

mod bp5;
mod entry;
mod hdf5;
mod json;
mod netcdf;
mod series;
mod tree;

use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

use entry::{Detail, Listing};
use esker_error::{Result, ensure};

use crate::many::{self, Item};
use crate::text::counted;

#[derive(clap::Args)]
pub struct Args {
    /// Print JSON, with sizes in bytes. Of several files or a folder, each gets one line, as in
    /// esker ls --json archive/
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
    /// HDF5 files, netCDF files of any kind, BP5 datasets, folders of them, or a series' files as in data_%T.h5
    #[arg(required = true, value_name = "FILE", value_parser = crate::path::parser())]
    files: Vec<PathBuf>,
}

pub fn run(mut args: Args) -> Result<()> {
    args.files = crate::path::expanded(args.files)?;
    let items = Vec::from_iter(args.files.iter().flat_map(|path| many::items(path)));
    if let [only] = &items[..]
        && only.path == args.files[0]
    {
        let mut out = BufWriter::new(crate::standard_output());
        let listed = only.readable().and_then(|path| list(path, &args, &mut out));
        return out.flush().map_err(Into::into).and(listed);
    }
    let work = |item: &Item| {
        let mut text = Vec::new();
        (item.readable().and_then(|path| list(path, &args, &mut text)), text)
    };
    let (mut failed, mut is_first) = (0, true);
    many::in_order(
        &items,
        |_| true,
        work,
        |item, (outcome, mut text)| {
            if args.json {
                text.retain(|&byte| byte != b'\n');
                if let Err(error) = &outcome
                    && serde_json::from_slice::<serde_json::Value>(&text).is_err()
                {
                    let line =
                        serde_json::json!({"file": esker_store::shown(&item.path), "error": error.cause()});
                    text = line.to_string().into();
                }
                text.push(b'\n');
            } else if !text.is_empty() && !std::mem::take(&mut is_first) {
                text.insert(0, b'\n');
            }
            crate::standard_output().write_all(&text)?;
            if let Err(error) = outcome {
                failed += 1;
                many::complain_of(item, error);
            }
            Ok(())
        },
    )?;
    ensure!(failed == 0, Damaged, "{failed} of {} could not be read", counted(items.len() as u64, "file"));
    Ok(())
}

fn list(path: &Path, args: &Args, out: &mut impl Write) -> Result<()> {
    if args.iteration.is_some() || crate::series::is_pattern(path) {
        ensure!(args.step.is_none() && !args.values, Misuse, "--step and --values are for one BP5 dataset");
        return series::list(&crate::series::open(path)?, args.iteration, args.json, out);
    }
    if !args.json && args.step.is_none() {
        series::introduce(path, out)?;
    }
    if crate::format::is_bp5(path) {
        let listing = bp5::Listing::new(esker_store::shown(path), esker_bp5::Reader::open(path)?, args.step)?;
        if args.json { listing.write_json(args.values, out) } else { listing.write_text(out) }?;
        return listing.finish();
    }
    let file = crate::format::open_netcdf(path)?;
    ensure!(args.step.is_none() && !args.values, Misuse, "--step and --values are only for BP5 datasets");
    let (format, entries) = match file.hdf5() {
        Some(container) => hdf5::list(container, &file),
        None => netcdf::list_classic(&file),
    }
    .map_err(|error| error.in_file(file.name()))?;
    let listing = Listing { file: file.name(), format, size: file.store()?.size()?, entries };
    if args.json { json::write(&listing, out) } else { tree::write(&listing, out) }?;

    // The rest of a damaged file is worth seeing, so an object's error waits until here.
    listing.entries.iter().try_for_each(|entry| match &entry.detail {
        Detail::Unreadable(error) => Err(error.clone().in_object(&entry.path).in_file(&listing.file)),
        _ => Ok(()),
    })
}
