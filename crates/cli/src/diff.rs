//! `esker diff`: what differs between two files, or between two versions in one.
//!
//! Each format gives its contents as [`Object`]s, and one walk compares those.

mod blocks;
mod bp5;
mod element;
mod hdf5;
mod netcdf;
mod object;
mod paths;
mod regions;
mod values;
mod walk;

use std::ffi::OsString;
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

use esker_error::{Result, ensure};
use esker_netcdf::container::is_netcdf;
use esker_store::shown;
use object::Object;
use walk::Report;

use crate::format::{is_bp5, open_netcdf};
use crate::text::counted;

const DIFFERENT: u8 = 1;
const TROUBLE: u8 = 2;

#[derive(clap::Args)]
#[command(
    override_usage = "esker diff [OPTIONS] FILE OTHER_FILE\n       esker diff [OPTIONS] FILE VERSION OTHER_VERSION"
)]
pub struct Args {
    /// Print nothing, and stop at the first object that differs
    #[arg(short, long)]
    quiet: bool,
    /// The most regions to print for one dataset
    #[arg(long, value_name = "N", default_value_t = 10)]
    regions: usize,
    /// An HDF5 file, a netCDF file of any kind, or a BP5 dataset
    #[arg(value_parser = crate::path::parser())]
    file: PathBuf,
    /// Another file, or two versions in the first
    #[arg(required = true, num_args = 1..=2, value_name = "OTHER")]
    others: Vec<OsString>,
}

fn files(paths: [&Path; 2]) -> Result<[Object; 2]> {
    if paths.into_iter().any(is_bp5) {
        // A path that leads nowhere is reported as that.
        paths
            .into_iter()
            .try_for_each(|path| crate::format::open(path, esker_store::Access::Read).map(drop))?;
        ensure!(
            paths.into_iter().all(is_bp5),
            Unsupported,
            "a BP5 dataset can only be compared with another"
        );
        return Ok([bp5::root(paths[0])?, bp5::root(paths[1])?]);
    }
    let [a, b] = [open_netcdf(paths[0])?, open_netcdf(paths[1])?];
    // One mark is enough: an old netCDF-4 file may have none, and its copy always has.
    if let Some((a, b)) = a.hdf5().zip(b.hdf5())
        && !(is_netcdf(&a.root())? || is_netcdf(&b.root())?)
    {
        return Ok([hdf5::root(a)?, hdf5::root(b)?]);
    }
    Ok([netcdf::root(&a)?, netcdf::root(&b)?])
}

fn compare(Args { quiet, regions, file, others }: Args) -> Result<u8> {
    let (roots, names) = match &others[..] {
        [old, new] => {
            let history = crate::log::open_history(&file)?;
            let open = |name: &OsString| hdf5::version(&history, name.as_encoded_bytes());
            ([open(old)?, open(new)?], [old, new].map(|name| name.display().to_string()))
        }
        _ => {
            let paths = [&*file, Path::new(&others[0])];
            (files(paths)?, paths.map(shown))
        }
    };
    let mut out = BufWriter::new(crate::standard_output());
    let both = names.join(" and ");
    let mut report = Report::new((!quiet).then_some(&mut out), names, regions);
    let walked = walk::compare(roots, &mut report);
    let (differs, failures) = (report.differs, report.failures);
    match walked.and_then(|()| Ok(out.flush()?)).and_then(|()| crate::check_output()) {
        // The exit status must still tell the truth, as in `esker diff A B | head -1`.
        Err(error) if error.code() != Some(esker_store::platform::EPIPE) => return Err(error),
        _ => {}
    }
    ensure!(failures == 0, Damaged, "{both}: {} could not be compared", counted(failures, "object"));
    Ok(if differs { DIFFERENT } else { 0 })
}

/// Returns the exit status, which is as `diff` has it.
pub fn run(args: Args) -> u8 {
    compare(args).unwrap_or_else(|error| {
        crate::complain(&error.to_string());
        TROUBLE
    })
}
