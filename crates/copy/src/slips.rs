//! Copies that would destroy what nobody is likely to have meant to lose.

use std::path::Path;

use esker_error::{Result, ensure, fail};
use esker_hdf5::Tie;
use esker_store::identity;

use crate::Options;
use crate::report::summary;

pub fn is_same(a: &Path, b: &Path) -> bool {
    a == b || identity(a).is_some_and(|file| identity(b) == Some(file))
}

/// Refuses a target that an input takes values from, since the input would then have lost them.
pub fn check_ties(ties: &[Tie], target: &Path) -> Result<()> {
    let is_tied = ties.iter().filter_map(|tie| tie.found.as_deref()).any(|found| is_same(found, target));
    ensure!(!is_tied, Misuse, "the input takes values from the output, which would lose them");
    Ok(())
}

/// The warning for virtual sources that are not found.
pub fn missing_sources(ties: &[Tie]) -> Option<String> {
    let names =
        Vec::from_iter(ties.iter().filter(|tie| tie.is_fill).map(|tie| esker_store::shown(&tie.name)));
    summary(&names).map(|names| format!("virtual sources are missing, and copied as the fill value: {names}"))
}

/// Refuses a target that is among `sources`, unless the copy keeps all that it holds. `doubts` are a join's.
pub fn check_target(
    sources: &[&Path],
    target: &Path,
    options: &Options,
    is_plain: bool,
    omissions: &[String],
    doubts: &[String],
) -> Result<()> {
    let Some(last) = sources.iter().rposition(|source| is_same(source, target)) else { return Ok(()) };
    if let Some(names) = summary(omissions) {
        fail!(Unsupported, "a copy onto itself would lose what netCDF cannot describe: {names}");
    }
    if sources.len() > 1 {
        // Only the first gives its definitions.
        ensure!(last == 0, Misuse, "the output is also a later input, and a join can replace only its first");
        doubts.first().map_or(Ok(()), |doubt| fail!(Misuse, "the output is also an input, and {doubt}"))?;
        ensure!(options.force, Misuse, "the output is also an input; give --force to replace it");
    }
    let change = "a copy onto itself would turn plain HDF5 into netCDF; use `esker repack`, or give --force";
    ensure!(!is_plain || options.force, Misuse, "{change}");
    let loss = "a copy onto itself would lose the values that it leaves out; give --force if that is meant";
    ensure!(!options.is_subset() || options.force, Misuse, "{loss}");
    Ok(())
}
