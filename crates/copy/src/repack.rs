//! An HDF5 file written afresh, object by object, without its unused space.

mod datasets;
mod proof;
mod rounding;
mod storage;

use std::path::Path;

use esker_array::parallel;
use esker_error::{Error, Result, fail};
use esker_hdf5::{File, FileSpace, Order, Recoding, Tie, repack_for_cloud, repack_recoding};
use esker_store::{Access, identity};
use foldhash::HashMap;

use crate::delivery::{Delivery, check_replaceable};
use crate::slips::check_ties;
use crate::{Draft, Observer, Options, Progress, Report, cloud, run};
use datasets::{Transfer, all_datasets};
use rounding::Quantised;
use storage::Choice;

/// Writes the HDF5 file at `source` to `target`, which may be the same. On an error the target is as it was.
pub fn repack(source: &Path, target: &Path, options: &Options, observer: Observer<'_>) -> Result<Report> {
    let delivery = Delivery::begin(source, target, options)?;
    let report = checked(source, target, options, Some((&delivery.draft, observer)))?;
    delivery.finish(report)
}

/// As [`crate::rehearse`], for a repack.
pub fn rehearse_repack(source: &Path, target: &Path, options: &Options) -> Result<Report> {
    check_replaceable(source, target, options).and_then(|()| checked(source, target, options, None))
}

/// As [`crate::lacking_names`], for a repack.
pub fn lacking_in_repack(source: &Path, options: &Options) -> Result<Vec<String>> {
    storage::lacking(&File::open(source)?, options)
}

/// Opens the source, refuses what must not be done, and writes the draft if there is one.
pub fn checked(
    source: &Path,
    target: &Path,
    options: &Options,
    draft: Option<(&Draft, Observer<'_>)>,
) -> Result<Report> {
    let input = File::open_with(source, Access::Read, &cloud::reading(options))?;
    let is_in_place = identity(source).is_some_and(|file| identity(target) == Some(file));
    let ties = if is_in_place { Vec::new() } else { esker_hdf5::ties(&input)? };
    check_ties(&ties, target).map_err(|error| error.in_file(esker_store::shown(target)))?;
    if !options.force && !is_in_place {
        check_is_no_other(&input, target)?;
    }
    let named = |error: Error| error.in_file(input.name());
    let Choice { recodings, quantised, warnings } = storage::choose(&input, options).map_err(named)?;
    let mut rounded = Vec::from_iter(quantised.values().map(|it| it.name.clone()));
    rounded.sort_unstable();
    let mut report = Report { warnings, rounded, is_repacked: true, ..Report::default() };
    if let Some((draft, observer)) = draft {
        let write = || repack_into(&input, draft, recodings, &quantised, options, observer, &mut report);
        parallel::with_threads(options.budget().threads, write).map_err(named)?;
    }
    // A name that the input does not find in its own folder either is no worse off.
    let beside = ties.iter().filter(|tie| !options.in_a_tree && moved(tie, source).is_none());
    report.warnings.extend(beside.filter_map(|tie| moved(tie, target)).take(1));
    Ok(report)
}

/// Writes the whole repack into an empty `draft`.
fn repack_into(
    input: &File,
    draft: &Draft,
    recodings: HashMap<u64, Recoding>,
    quantised: &HashMap<u64, Quantised>,
    options: &Options,
    observer: Observer<'_>,
    report: &mut Report,
) -> Result<()> {
    let (store, total) = (draft.store()?, input.store()?.size()?);
    let tell = |verifying| move |done, total| observer(Progress { verifying, done, total });
    tell(false)(0, total)?;
    if !options.cloud && !input.has_metadata_first()? {
        report.staged = write(
            input,
            draft,
            input.space()?.after(input.user_block()),
            recodings,
            quantised,
            options,
            &tell(false),
        )?;
    } else if recodings.is_empty() {
        repack_for_cloud(input, &store, &cloud::creation(input, options)?)?;
    } else {
        let scratch = draft.scratch()?;
        report.staged =
            write(input, &scratch, FileSpace::default(), recodings, quantised, options, &tell(false))?;
        cloud::lay_out(scratch.store()?, &store, options)?;
    }
    if options.verify {
        let copy = File::from_store(store, Access::Read, &cloud::reading(options))?;
        report.verified = Some(proof::verify(input, &copy, quantised, options.budget(), &tell(true))?);
    }
    Ok(())
}

/// Returns how many datasets went through the intermediate file.
fn write(
    input: &File,
    draft: &Draft,
    space: FileSpace,
    recodings: HashMap<u64, Recoding>,
    quantised: &HashMap<u64, Quantised>,
    options: &Options,
    progress: run::Progress<'_>,
) -> Result<usize> {
    let creation = esker_hdf5::Options { space, ..cloud::creation(input, options)? };
    let output = File::from_store(draft.store()?, Access::Create, &creation)?;
    let fill = || {
        let names = if recodings.is_empty() { Vec::new() } else { all_datasets(input)? };
        let mut names = HashMap::from_iter(names.into_iter().map(|(name, address)| (address, name)));
        let open = |[original, copy]: [u64; 2]| {
            let name = names.remove(&original).unwrap_or_default();
            Transfer::new(
                name,
                input.object_at(original)?.into_dataset()?,
                output.object_at(copy)?.into_dataset()?,
                quantised.get(&original),
            )
        };
        let empty = repack_recoding(input, &output, recodings)?;
        let transfers: Vec<_> = empty.into_iter().map(open).collect::<Result<_>>()?;
        let jobs: Vec<_> = transfers.iter().map(Transfer::job).collect::<Result<_>>()?;
        run::run(&jobs, options.budget(), draft.folder(), progress)
    };
    // Else dropping the file would spend time on committing it.
    let staged = fill().inspect_err(|_| _ = output.rollback())?;
    output.close().map(|()| staged)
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
