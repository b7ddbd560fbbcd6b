//! `esker repack`: an HDF5 file written afresh, without its unused space.

use std::path::{Path, PathBuf};

use esker_copy::Draft;
use esker_error::{Result, fail};
use esker_hdf5::{File, Options, Order, Release, Tie};
use esker_store::{Access, identity};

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
    /// Replace an output that holds what the input lacks
    #[arg(long)]
    force: bool,
}

pub fn run(Args { input, output, latest, force }: Args) -> Result<()> {
    let output = output.as_ref().unwrap_or(&input);
    until_signal(|| repack(&input, output, latest, force)).map_err(|error| name_input(error, &input, output))
}

/// The names at the root of a local HDF5 or netCDF file.
fn root_names(path: &Path) -> Result<Vec<Vec<u8>>> {
    match File::open(path) {
        Ok(file) => Ok(file.root().links(Order::Name)?.into_iter().map(|link| link.name.into()).collect()),
        Err(_) => {
            let file = esker_netcdf::File::open(path)?;
            file.root().variables()?.iter().map(|variable| variable.name().map(Vec::from)).collect()
        }
    }
}

/// Else `esker repack *.h5`, with two matches, would destroy the second.
fn check_is_no_other(source: &File, output: &Path) -> Result<()> {
    for name in output.is_file().then(|| root_names(output).ok()).flatten().unwrap_or_default() {
        if source.root().link(&name)?.is_none() {
            let (output, name) = (output.display(), String::from_utf8_lossy(&name));
            fail!(Exists, "{output} holds /{name}, which the input lacks; give --force to replace it");
        }
    }
    Ok(())
}

/// A warning if the input's name for another file does not lead there from the output's folder.
fn moved(tie: &Tie, output: &Path) -> Option<String> {
    let file = identity(tie.found.as_deref().filter(|_| tie.is_own && tie.name.is_relative())?);
    (identity(&esker_store::parent(output).join(&tie.name)) != file).then(|| {
        let (output, name) = (esker_store::shown(output), tie.name.display());
        format!("{output} names {name}, which is not beside it, so those values will be missing there")
    })
}

fn repack(input: &Path, output: &Path, latest: bool, force: bool) -> Result<()> {
    crate::format::check_is_file(input)?;
    // The draft keeps writers away from the file that it replaces, so it comes first: a commit made to the
    // input after it was opened would be lost.
    let draft = Draft::beside(output)?;
    let source = File::open(input)?;
    let is_in_place = identity(input).is_some_and(|file| identity(output) == Some(file));
    let ties = if is_in_place { Vec::new() } else { esker_hdf5::ties(&source)? };
    esker_copy::check_ties(&ties, output).map_err(|error| error.in_file(esker_store::shown(output)))?;
    if !force && !is_in_place {
        check_is_no_other(&source, output)?;
    }
    let root = source.root();
    let options = Options {
        user_block: source.user_block(),
        libver: if latest { Release::V110 } else { Release::Earliest }.into(),
        track_order: root.tracks_link_order()? || root.tracks_attribute_order()?,
        ..Options::default()
    };
    let target = File::from_store(draft.store()?, Access::Create, &options)?;
    if let Err(error) = esker_hdf5::repack(&source, &target) {
        // Else dropping the file would spend time on committing it.
        let _ = target.rollback();
        return Err(error.in_file(source.name()));
    }
    target.close()?;
    let mut warnings = draft.publish(false)?;
    // A name that the input does not find in its own folder either is no worse off.
    let beside = ties.iter().filter(|tie| moved(tie, input).is_none());
    warnings.extend(beside.filter_map(|tie| moved(tie, output)).take(1));
    crate::warn(&warnings);
    Ok(())
}
