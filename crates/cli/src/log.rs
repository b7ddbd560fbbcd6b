//! `esker log`: the versions in a file.

use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

use esker_error::{Result, error, fail};
use esker_hdf5::{File, Options};
use esker_store::Access;
use esker_versions::{History, Version};
use serde_json::json;

use crate::format::{self, Opened};
use crate::text::{bytes, write_table};

#[derive(clap::Args)]
pub struct Args {
    /// Print JSON, with sizes in bytes
    #[arg(long)]
    json: bool,
    /// An HDF5 file with versions in versioned-hdf5's layout
    #[arg(value_parser = crate::path::parser())]
    file: PathBuf,
}

pub fn open_history(path: &Path) -> Result<History> {
    let name = esker_store::shown(path);
    let Opened::Hdf5(store) = format::open(path, Access::Read)? else {
        fail!(WrongType, "{name}: it has no versions, which only an HDF5 file can have");
    };
    let file = File::from_store(store, Access::Read, &Options::default())?;
    History::open(&file.root(), b"/")?.ok_or_else(|| error!(NotFound, "it has no versions").in_file(&name))
}

pub fn run(Args { json, file }: Args) -> Result<()> {
    let history = open_history(&file)?;
    let list = || {
        let versions = history.list()?;
        Ok((history.current()?, history.bytes_added(&versions)?, versions))
    };
    let (current, added, versions) =
        list().map_err(|error: esker_error::Error| error.in_file(history.file().name()))?;
    let newest_first = versions.iter().zip(added).rev();

    let mut out = BufWriter::new(crate::standard_output());
    if json {
        let object = |(Version { name, parent, timestamp }, added): (&Version, u64)| {
            json!({
                "name": name.to_string(),
                "timestamp": timestamp.to_string(),
                "parent": parent.as_ref().map(ToString::to_string),
                "bytes_added": added,
                "current": *name == current,
            })
        };
        let versions: Vec<_> = newest_first.map(object).collect();
        writeln!(out, "{:#}", json!({"file": history.file().name(), "versions": versions}))?;
    } else {
        let row = |(Version { name, parent, timestamp }, added): (&Version, u64)| {
            vec![
                format!("{} {name}", if *name == current { '*' } else { ' ' }),
                timestamp.to_string().trim_end_matches("+0000").into(),
                parent.as_ref().map_or("-".into(), ToString::to_string),
                bytes(added),
            ]
        };
        let headings = ["  version", "time (UTC)", "parent", "added"].map(String::from).to_vec();
        write_table([headings].into_iter().chain(newest_first.map(row)).collect(), &mut out)?;
    }
    Ok(out.flush()?)
}
