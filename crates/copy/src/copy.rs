//! A netCDF copy from start to end: the checks, the definitions, the values and the proof.

use std::path::Path;
use std::sync::Arc;

use esker_array::parallel;
use esker_error::{Result, error};
use esker_netcdf::{Access, File};
use esker_store::Memory;

use crate::cluster::{Cluster, Dispatch, Lessor, Workers};
use crate::define::{Request, is_plain};
use crate::delivery::{Delivery, check_replaceable};
use crate::join::{Join, Part};
use crate::pair::Pair;
use crate::plan::Budget;
use crate::repack::{self, lacking_in_repack};
use crate::run::{self, Delegate};
use crate::slips::{self, check_ties};
use crate::{Draft, Observer, Options, Progress, Report, cloud, verify};

/// Copies the netCDF file at `source` to `target`, which may be the same. On an error the target is as it was.
pub fn copy(source: &Path, target: &Path, options: &Options, observer: Observer<'_>) -> Result<Report> {
    copy_all(&[source], target, options, None, observer)
}

/// As [`copy`]. Several sources are joined along their record dimension. `workers` do the decoding and encoding.
pub fn copy_all(
    sources: &[&Path],
    target: &Path,
    options: &Options,
    workers: Option<&dyn Workers>,
    observer: Observer<'_>,
) -> Result<Report> {
    let first = first_of(sources, options)?;
    let delivery = Delivery::begin(first, target, options)?;
    let write = |request: &Request<'_>| {
        let workers = workers.map(|it| Part::new(first, request.input, 0..0).map(|part| (it, part)));
        copy_into(request, workers.transpose()?, &delivery.draft, observer)
    };
    let report = checked(sources, target, options, write)?;
    let repack = || repack::checked(first, target, options, Some((&delivery.draft, observer)));
    let report = report.map_or_else(repack, Ok)?;
    delivery.finish(report)
}

/// Makes the checks of [`copy_all`] that read no values, and writes nothing.
pub fn rehearse(sources: &[&Path], target: &Path, options: &Options) -> Result<Report> {
    let first = first_of(sources, options)?;
    check_replaceable(first, target, options)?;
    let define = |request: &Request<'_>| {
        // The definitions of a classic file would take all the room of its values.
        if !request.kind().is_hdf5() {
            return Ok(Report::default());
        }
        let output = File::create_in(Arc::new(Memory::default()), request.kind(), &options.for_files())?;
        let definitions = request.define(&output);
        output.rollback().and(definitions).map(|it| it.report(options))
    };
    checked(sources, target, options, define)?
        .map_or_else(|| repack::checked(first, target, options, None), Ok)
}

/// What the options name and a file in a tree lacks.
pub fn lacking_names(source: &Path, options: &Options) -> Result<Vec<String>> {
    let input = File::open_with(source, Access::Read, &options.for_files())?;
    if options.may_repack() && is_plain(&input)? {
        return lacking_in_repack(source, options);
    }
    Ok(Request::new(&input, None, options)?.lacking)
}

fn first_of<'a>(sources: &[&'a Path], options: &Options) -> Result<&'a Path> {
    options.check(sources.len())?;
    sources.first().copied().ok_or_else(|| error!(Misuse, "there is no file to copy"))
}

/// Opens the sources, refuses what must not be done, and leaves the rest to `write`. `None` asks for a repack instead.
fn checked(
    sources: &[&Path],
    target: &Path,
    options: &Options,
    write: impl FnOnce(&Request<'_>) -> Result<Report>,
) -> Result<Option<Report>> {
    let input = File::open_with(sources[0], Access::Read, &options.for_files())?;
    let named = |error: esker_error::Error| error.in_file(input.name());
    let is_plain = is_plain(&input).map_err(named)?;
    if is_plain && options.may_repack() {
        return Ok(None);
    }
    let joins = sources.len() > 1 || options.join_along.is_some();
    let join = joins.then(|| Join::survey(&input, sources, options)).transpose().map_err(named)?;
    let request = Request::new(&input, join.as_ref(), options).map_err(named)?;
    let omissions = request.omissions(is_plain).map_err(named)?;
    if !omissions.is_empty() && options.may_repack() {
        return Ok(None);
    }
    let doubts = join.as_ref().map_or(&[][..], |join| &join.doubts);
    // A virtual dataset is among the omissions.
    let may_matter = !omissions.is_empty() || target.exists();
    let ties = if may_matter { ties_of(&input, &sources[1..], options)? } else { Vec::new() };
    slips::check_target(sources, target, options, is_plain, &omissions, doubts)
        .and_then(|()| check_ties(&ties, target))
        .map_err(|error| error.in_file(esker_store::shown(target)))?;
    let mut report = write(&request).map_err(named)?;
    report.warnings.extend(request.ignored_flags());
    report.warnings.extend(join.iter().flat_map(|join| join.doubts.iter().chain(&join.notes)).cloned());
    report.warnings.extend(is_plain.then(|| {
        let advice = "`esker repack` takes the same -F, -d, -s and chunk flags, and changes nothing else";
        format!(
            "the input is plain HDF5 and the copy is netCDF, which its own library may not load; {advice}"
        )
    }));
    let warn = |name| format!("{name} is left out, as netCDF cannot describe it; `esker repack` keeps all");
    report.warnings.extend(omissions.iter().map(warn));
    report.warnings.extend(slips::missing_sources(&ties));
    Ok(Some(report))
}

/// Those of all inputs. The `later` ones are opened only if the first has any.
fn ties_of(first: &File, later: &[&Path], options: &Options) -> Result<Vec<esker_hdf5::Tie>> {
    let of = |file: &File| file.hdf5().map_or(Ok(Vec::new()), esker_hdf5::ties);
    let mut ties = of(first)?;
    for path in if ties.is_empty() { &[] } else { later } {
        ties.extend(of(&File::open_with(path, Access::Read, &options.for_files())?)?);
    }
    Ok(ties)
}

/// Writes the whole copy into an empty `draft`. `workers` come with the first source, as they will find it.
fn copy_into(
    request: &Request<'_>,
    workers: Option<(&dyn Workers, Part)>,
    draft: &Draft,
    observer: Observer<'_>,
) -> Result<Report> {
    let (options, store, folder) = (request.options(), draft.store()?, draft.folder());
    // The layout for the cloud depends on the sizes of the chunks, and so takes a second pass.
    let scratch = options.cloud.then(|| draft.scratch()).transpose()?;
    let draft = scratch.as_ref().unwrap_or(draft);
    let budget = options.budget();
    let tell = |verifying| move |done, total| observer(Progress { verifying, done, total });
    let output = File::create_in(draft.store()?, request.kind(), &options.for_files())?;
    let write = || -> Result<_> {
        let definitions = request.define(&output).map_err(|error| error.in_file(request.input.name()))?;
        let open = |pair| Pair::open(pair).map_err(|error| error.in_object(&pair.name));
        let ends: Vec<_> = definitions.pairs.iter().map(open).collect::<Result<_>>()?;
        let connect =
            |(workers, first)| Cluster::new(workers, first, options.memory, Lessor::new(draft, &output)?);
        let cluster = workers.map(connect).transpose()?;
        let cluster = cluster.as_ref();
        let dispatches: Vec<_> =
            ends.iter().map(|ends| cluster.map(|cluster| Dispatch { cluster, ends })).collect();
        let delegates = dispatches.iter().map(|dispatch| dispatch.as_ref().map(|it| it as &dyn Delegate));
        let jobs: Vec<_> = ends.iter().zip(delegates).map(|(ends, delegate)| ends.job(delegate)).collect();
        let run = |threads| run::run(&jobs, Budget { threads, ..budget }, folder, &tell(false));
        let staged = match cluster {
            None => run(budget.threads),
            // Each order under way has a thread here that waits for it.
            Some(cluster) => cluster.supervise(|| run(cluster.workers.slots())),
        }?;
        output.close()?;
        scratch.iter().try_for_each(|scratch| cloud::lay_out(scratch.store()?, &store, options))?;
        Ok((definitions, staged))
    };
    let (definitions, staged) = parallel::with_threads(budget.threads, write).inspect_err(|_| {
        // Else dropping the file would spend time on committing it.
        let _ = output.rollback();
    })?;
    let mut report = Report { staged, ..definitions.report(options) };
    if options.verify {
        let copy = File::from_store(store, Access::Read, &options.for_files())?;
        let verified = verify::verify(&definitions.pairs, &copy, budget, &tell(true));
        report.verified = Some(verified.map_err(|it| it.in_file(copy.name()))?);
    }
    Ok(report)
}
