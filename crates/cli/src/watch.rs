//! `esker watch`: what each commit changed.

mod bp5;
mod classic;
mod hdf5;
mod series;
mod summary;

use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use esker_error::Result;
use esker_store::Access;

use crate::format::{self, Opened};
use crate::text::printable;

/// How often to look at a file whose writer keeps no log.
const POLL: Duration = Duration::from_millis(50);

#[derive(clap::Args)]
pub struct Args {
    /// Stop after printing this many changes [default: run until interrupted]
    #[arg(short = 'n', long, value_name = "N")]
    count: Option<u64>,
    /// Follow an openPMD series as the plain HDF5 or BP5 that it is
    #[arg(long)]
    raw: bool,
    /// An HDF5 file, a netCDF file of any kind, a BP5 dataset, or a series' files as in data_%T.h5
    #[arg(value_parser = crate::path::parser())]
    file: PathBuf,
}

/// What one look at the file found.
pub struct Change {
    /// How many commits it covers, where the format tells.
    pub commits: Option<u64>,
    pub lines: Vec<String>,
}

/// Follows a file of one format.
pub trait Watcher {
    /// How much the file holds now, as in "3 objects".
    fn contents(&self) -> String;

    /// Waits a while for a change. It gives no lines if none came.
    fn next(&mut self) -> Result<Change>;
}

fn open(file: &Path, raw: bool) -> Result<Box<dyn Watcher>> {
    let series = match crate::series::is_pattern(file) {
        true => Some(crate::series::open(file)?),
        false => crate::series::recognise(file).filter(|_| !raw),
    };
    if let Some(series) = series {
        return Ok(Box::new(series::Iterations::new(series)?));
    }
    Ok(match format::open(file, Access::Read)? {
        Opened::Hdf5(store) => Box::new(hdf5::Tree::open(store)?),
        Opened::Bp5 => Box::new(bp5::Steps::open(file)?),
        // A commit may rename a copy over the file, so it is followed by its path.
        Opened::Classic(_) => Box::new(classic::Header::open(file)?),
    })
}

pub fn run(Args { count, raw, file }: Args) -> Result<()> {
    let mut watcher = open(&file, raw)?;
    let mut out = crate::standard_output();
    let name = printable(&esker_store::shown(&file));
    out.write_all(format!("watching {name}: {}\n", watcher.contents()).as_bytes())?;
    let mut number = 0;
    while count.is_none_or(|count| number < count) {
        let Change { commits, lines } = watcher.next()?;
        if lines.is_empty() {
            continue;
        }
        number += 1;
        let mut text = match commits {
            Some(commits @ 2..) => format!("change {number} ({commits} commits)\n"),
            _ => format!("change {number}\n"),
        };
        text.extend(lines.iter().map(|line| format!("  {}\n", printable(line))));
        out.write_all(text.as_bytes())?;
    }
    Ok(())
}
