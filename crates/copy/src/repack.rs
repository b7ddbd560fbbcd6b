//! An HDF5 file written afresh, object by object, without its unused space.

use std::path::Path;

use esker_error::{Result, fail};
use esker_hdf5::{File, Order, Release, Tie};
use esker_store::{Access, identity};

use crate::delivery::Delivery;
use crate::slips::check_ties;
use crate::{Observer, Options, Progress, Report};

/// Writes the HDF5 file at `source` to `target`, which may be the same. On an error the target is as it was.
pub fn repack(source: &Path, target: &Path, options: &Options, observer: Observer<'_>) -> Result<Report> {
    let delivery = Delivery::begin(source, target, options)?;
    let input = File::open(source)?;
    let is_in_place = identity(source).is_some_and(|file| identity(target) == Some(file));
    let ties = if is_in_place { Vec::new() } else { esker_hdf5::ties(&input)? };
    check_ties(&ties, target).map_err(|error| error.in_file(esker_store::shown(target)))?;
    if !options.force && !is_in_place && !options.in_a_tree {
        check_is_no_other(&input, target)?;
    }
    let root = input.root();
    let creation = esker_hdf5::Options {
        user_block: input.user_block(),
        libver: if options.latest { Release::V110 } else { Release::Earliest }.into(),
        track_order: root.tracks_link_order()? || root.tracks_attribute_order()?,
        ..Default::default()
    };
    let total = input.store()?.size()?;
    observer(Progress { verifying: false, done: 0, total })?;
    let output = File::from_store(delivery.draft.store()?, Access::Create, &creation)?;
    if let Err(error) = esker_hdf5::repack(&input, &output) {
        // Else dropping the file would spend time on committing it.
        let _ = output.rollback();
        return Err(error.in_file(input.name()));
    }
    output.close()?;
    observer(Progress { verifying: false, done: total, total })?;
    let mut report = Report::default();
    // A name that the input does not find in its own folder either is no worse off.
    let beside = ties.iter().filter(|tie| !options.in_a_tree && moved(tie, source).is_none());
    report.warnings.extend(beside.filter_map(|tie| moved(tie, target)).take(1));
    delivery.finish(&mut report).map(|()| report)
}

/// As [`crate::rehearse`], for a repack.
pub fn rehearse_repack(source: &Path, _: &Options) -> Result<Vec<String>> {
    File::open(source).map(|_| Vec::new())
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
