//! `esker repair`: finishes what a dead writer left.

use std::borrow::Borrow;
use std::cmp::Ordering;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use esker_error::Result;
use esker_netcdf::container;
use esker_store::{Access, Lease, Store};

use crate::format::{self, Opened};
use crate::text::{counted, printable};

#[derive(clap::Args)]
pub struct Args {
    /// A file whose writer has died
    #[arg(value_parser = crate::path::parser())]
    file: PathBuf,
}

pub fn run(Args { file }: Args) -> Result<()> {
    let pattern = esker_series::Pattern::of(&file).filter(|_| crate::series::is_pattern(&file));
    crate::series::files(&file)?.into_iter().try_for_each(repair)?;
    pattern.iter().try_for_each(esker_series::clear_writers)
}

fn repair(file: PathBuf) -> Result<()> {
    if file.is_file() {
        Lease::clear_beside(&std::fs::File::open(&file)?, &file);
    }
    let done = match format::open(&file, Access::Edit)? {
        Opened::Hdf5(store) => hdf5(store, &file)?,
        Opened::Classic(store) => return say(&file, &classic(store)?),
        Opened::Bp5 => return say(&file, &bp5(esker_bp5::repair(&file)?)),
    };
    say(&file, &done)
}

fn say(file: &Path, done: &[impl Borrow<str>]) -> Result<()> {
    let text = if done.is_empty() { "nothing to repair".into() } else { done.join("; ") };
    Ok(writeln!(std::io::stdout(), "{}: {text}", printable(&esker_store::shown(file)))?)
}

fn classic(store: Arc<dyn Store>) -> Result<Vec<String>> {
    let (size, choice) = (store.size()?, esker_netcdf::repair_classic(&store)?);
    esker_netcdf::File::from_store(store.clone(), Access::Edit, &Default::default())?.close()?;
    let resized = match store.size()?.cmp(&size) {
        Ordering::Less => Some("removed the commit log"),
        Ordering::Equal => None,
        Ordering::Greater => Some("added the padding after the last value"),
    };
    Ok(choice.into_iter().chain(resized.map(String::from)).collect())
}

/// Damage to the root is for `esker check` to name.
pub fn has_unlisted_users(path: &Path) -> bool {
    esker_hdf5::File::open(path).and_then(|file| container::has_unlisted_users(&file.root())).unwrap_or(false)
}

fn hdf5(store: Arc<dyn Store>, path: &Path) -> Result<Vec<&'static str>> {
    let repair = esker_hdf5::repair(store)?;
    let unlisted = has_unlisted_users(path);
    if unlisted {
        esker_netcdf::File::open_with(path, Access::Edit, &Default::default())?.close()?;
    }
    let steps = [
        (repair.cleared_flags, "cleared the status flags of another library's writer"),
        (repair.moved_end, "moved the recorded end to the end of the file"),
        (repair.replayed, "finished the last commit"),
        (repair.removed_log, "removed the commit log"),
        (repair.kept_log, "kept the commit log, which a reader needs"),
        (unlisted, "listed the variables of each dimension"),
    ];
    Ok(steps.into_iter().filter_map(|(done, text)| done.then_some(text)).collect())
}

fn bp5(repair: esker_bp5::Repair) -> Vec<String> {
    let steps = counted(repair.steps, "step");
    let cut = (!repair.saved.is_empty())
        .then(|| format!("cut the damaged index back to {steps}, and saved {}", repair.saved.join(", ")));
    let joined = repair.had_gaps.then(|| "made stock readers pass over a killed writer's last step".into());
    cut.into_iter()
        .chain(joined)
        .chain(repair.was_open.then(|| format!("closed the dataset after {steps}")))
        .collect()
}
