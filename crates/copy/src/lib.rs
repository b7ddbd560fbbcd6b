//! Internal to Esker: the netCDF copy.
//!
//! `define` defines the output as nccopy would. `plan` cuts each variable into blocks and touches no
//! file. `run` moves those blocks on this machine's threads, or has `cluster` send them to other processes.
//! [`copy_all`] puts these together.

mod chunk_goal;
mod cloud;
mod cluster;
mod define;
mod delivery;
mod draft;
mod gaps;
mod join;
mod names;
mod options;
mod pair;
mod plan;
mod repack;
mod report;
mod rounding;
mod run;
mod slips;
mod variable;
mod verify;

use std::path::Path;

use esker_array::parallel;
use esker_error::{Result, ensure, error};
use esker_netcdf::{Access, File};

pub use chunk_goal::{ChunkGoal, Reading};
pub use cluster::{Ask, Collect, Lessor, Receiver, WORTH_A_LEASE, Workers, encode_block, reaches, work};
use cluster::{Cluster, Dispatch};
use define::Request;
pub use define::{parse_chain, removes_all_filters};
use delivery::Delivery;
pub use delivery::copy_as_it_is;
pub use draft::Draft;
pub use esker_netcdf::Kind;
use join::{Join, Part};
pub use options::{Options, Subset, parse_kind, parse_memory, parse_size};
use pair::Pair;
use plan::Budget;
pub use plan::Region;
pub use repack::{rehearse_repack, repack};
pub use report::{Observer, Progress, Report, Verified};
pub use rounding::Precision;
use run::Delegate;
pub use slips::check_ties;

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
    let first = sources.first().ok_or_else(|| error!(Misuse, "there is no file to copy"))?;
    let is_whole = sources.len() == 1 && options.variables.is_none() && options.groups.is_none();
    ensure!(is_whole || !options.only_if_smaller, Misuse, "the input cannot stand in for a join or a subset");
    let delivery = Delivery::begin(first, target, options)?;
    let input = File::open_with(first, Access::Read, &options.for_files())?;
    let named = |error: esker_error::Error| error.in_file(input.name());
    let join =
        (sources.len() > 1 || options.join_along.is_some()).then(|| Join::survey(&input, sources, options)).transpose().map_err(named)?;
    let request = Request::new(&input, join.as_ref(), options).map_err(named)?;
    let workers = workers.map(|it| Part::new(first, &input, 0..0).map(|part| (it, part))).transpose()?;
    let (is_plain, omissions) = (request.is_plain().map_err(named)?, request.omissions().map_err(named)?);
    let doubts = join.as_ref().map_or(&[][..], |join| &join.doubts);
    // A virtual dataset is among the omissions.
    let may_matter = !omissions.is_empty() || target.exists();
    let ties = if may_matter { ties_of(&input, &sources[1..], options)? } else { Vec::new() };
    slips::check_target(sources, target, options, is_plain, &omissions, doubts)
        .and_then(|()| check_ties(&ties, target))
        .map_err(|error| error.in_file(esker_store::shown(target)))?;
    let mut report = copy_into(&request, workers, &delivery.draft, observer).map_err(named)?;
    report.warnings.extend_from_slice(doubts);
    report.warnings.extend(is_plain.then(|| {
        let advice = "`esker repack` takes the same -F, -d, -s and chunk flags, and changes nothing else";
        format!(
            "the input is plain HDF5 and the copy is netCDF, which its own library may not load; {advice}"
        )
    }));
    let warn = |name| format!("{name} is left out, as netCDF cannot describe it; `esker repack` keeps all");
    report.warnings.extend(omissions.iter().map(warn));
    report.warnings.extend(slips::missing_sources(&ties));
    delivery.finish(&mut report).map(|()| report)
}

/// Checks the options against a file, and writes nothing. Returns what they name and the file may lack, in a tree.
pub fn rehearse(source: &Path, options: &Options) -> Result<Vec<String>> {
    let input = File::open_with(source, Access::Read, &options.for_files())?;
    Ok(Request::new(&input, None, options).map_err(|error| error.in_file(input.name()))?.lacking)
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
    let mut report = Report { warnings: definitions.warnings(options), staged, ..Report::default() };
    if options.verify {
        let copy = File::from_store(store, Access::Read, &options.for_files())?;
        let verified = verify::verify(&definitions.pairs, &copy, budget, &tell(true));
        report.verified = Some(verified.map_err(|it| it.in_file(copy.name()))?);
    }
    Ok(report)
}
