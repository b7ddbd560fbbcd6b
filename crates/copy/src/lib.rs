//! Internal to Esker: the netCDF copy.
//!
//! [`Request`] defines the output as nccopy would. [`plan`] cuts each variable into blocks and touches no
//! file. `run` moves those blocks on this machine's threads. [`copy`] puts the three together.

mod define;
mod draft;
mod options;
mod pair;
pub mod plan;
mod run;
mod verify;

use std::path::Path;
use std::sync::Arc;

use esker_array::parallel;
use esker_error::Result;
use esker_netcdf::{Access, File};
use esker_store::Store;

pub use define::{Definitions, Request, removes_all_filters};
pub use draft::Draft;
pub use esker_netcdf::Kind;
pub use options::{Options, Subset, parse_kind, parse_size};
pub use pair::Pair;

/// How far a copy has come, in bytes of uncompressed values.
#[derive(Clone, Copy, Debug)]
pub struct Progress {
    /// The count starts again for this.
    pub verifying: bool,
    pub done: u64,
    pub total: u64,
}

/// Called after each block, from any thread. An error ends the copy.
pub type Observer<'a> = &'a (dyn Fn(Progress) -> Result<()> + Sync);

/// What a copy that succeeded has to tell.
#[derive(Clone, Debug, Default)]
pub struct Report {
    /// Each is one line.
    pub warnings: Vec<String>,
    /// How many variables went through the intermediate file.
    pub staged: usize,
}

/// Copies the netCDF file at `source` to `target`, which may be the same. On an error the target is as it was.
pub fn copy(source: &Path, target: &Path, options: &Options, observer: Observer<'_>) -> Result<Report> {
    let input = File::open_with(source, Access::Read, &options.for_files())?;
    let request = Request::new(&input, options).map_err(|error| error.in_file(input.name()))?;
    let draft = Draft::beside(target)?;
    let report = copy_into(&request, draft.store(), draft.folder(), observer)?;
    draft.publish(source)?;
    Ok(report)
}

/// Writes the whole copy into an empty `store`. An intermediate file, if one is needed, goes in `folder`.
pub fn copy_into(
    request: &Request<'_>,
    store: Arc<dyn Store>,
    folder: &Path,
    observer: Observer<'_>,
) -> Result<Report> {
    let options = request.options();
    let budget = options.budget();
    let tell = |verifying| move |done, total| observer(Progress { verifying, done, total });
    let output = File::create_in(store.clone(), request.kind(), &options.for_files())?;
    let write = || -> Result<_> {
        let definitions = request.define(&output)?;
        let open = |pair| Pair::open(pair).map_err(|error| error.in_object(&pair.name));
        let ends: Vec<_> = definitions.pairs.iter().map(open).collect::<Result<_>>()?;
        let jobs: Vec<_> = ends.iter().map(pair::Ends::job).collect();
        let staged = run::run(&jobs, budget, folder, &tell(false))?;
        output.close()?;
        Ok((definitions, staged))
    };
    let (definitions, staged) = parallel::with_threads(budget.threads, write).inspect_err(|_| {
        // Else dropping the file would spend time on committing it.
        let _ = output.rollback();
    })?;
    if options.verify {
        let copy = File::from_store(store, Access::Read, &options.for_files())?;
        verify::verify(&definitions.pairs, &copy, budget, &tell(true))
            .map_err(|it| it.in_file(copy.name()))?;
    }
    Ok(Report { warnings: definitions.warnings(), staged })
}
