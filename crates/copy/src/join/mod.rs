//! Many files as one, end to end along their record dimension. The first gives every definition.

mod parts;

use std::path::Path;
use std::sync::Arc;

use bstr::BString;
use esker_array::parallel;
use esker_error::{Result, ensure, error, fail};
use esker_netcdf::{Access, Dimension, File, Type, Variable};
use foldhash::HashMap;
use parking_lot::Mutex;

use crate::Options;
use crate::names::{all_groups, path_from_root};
use crate::variable::stored_alike;
pub use parts::{Joined, Part, Parts};

/// The attributes that say what a stored number means. The values are copied as they are, so these must agree.
const MEANING: [&str; 7] =
    ["units", "calendar", "scale_factor", "add_offset", "_FillValue", "missing_value", "_Unsigned"];
const MARKS: [&str; 2] = ["_FillValue", "missing_value"];
/// Opening a file mostly waits.
const SURVEYORS: usize = 16;

pub struct Join {
    /// In the first file.
    pub dimension: Dimension,
    parts: Arc<Parts>,
    /// For each record variable's path, whether all the files store it with the same chunks and filters.
    alike: HashMap<BString, bool>,
}

/// How one variable runs through the files.
#[derive(Clone)]
pub struct Span {
    pub parts: Arc<Parts>,
    pub axis: usize,
    pub alike: bool,
}

/// The only unlimited dimension, or of several the only one that comes first in a variable.
fn record_dimension(file: &File) -> Result<Dimension> {
    let (mut unlimited, mut leading) = (Vec::new(), Vec::new());
    for group in all_groups(&file.root())? {
        for dimension in group.dimensions()? {
            unlimited.extend(dimension.is_unlimited()?.then_some(dimension));
        }
        for variable in group.variables()? {
            let axes = variable.dimensions()?;
            leading.extend(axes.first().filter(|_| axes.len() > 1).cloned());
        }
    }
    ensure!(!unlimited.is_empty(), Misuse, "it has no unlimited dimension to join along");
    if unlimited.len() > 1 {
        unlimited.retain(|dimension| leading.contains(dimension));
    }
    ensure!(
        unlimited.len() == 1,
        Misuse,
        "it has several unlimited dimensions, so which to join along is unclear"
    );
    Ok(unlimited.remove(0))
}

/// The variables along `dimension`, by path, each with the axis that it is.
fn record_variables(file: &File, dimension: &Dimension) -> Result<HashMap<BString, (Variable, usize)>> {
    let mut found = HashMap::default();
    for group in all_groups(&file.root())? {
        for variable in group.variables()? {
            let (axes, path) = (variable.dimensions()?, path_from_root(&variable)?);
            if let Some(axis) = axes.iter().position(|axis| axis == dimension) {
                let once = !axes[axis + 1..].contains(dimension);
                ensure!(once, Unsupported, "{path} has the record dimension twice, and cannot be joined");
                found.insert(path, (variable, axis));
            }
        }
    }
    Ok(found)
}

/// Checks that `later` can follow `first`, and says whether its chunks can too.
fn follows(first: &Variable, later: &Variable, axis: usize) -> Result<bool> {
    let outline = |variable: &Variable| {
        let axes = variable.dimensions()?.into_iter().enumerate();
        let named = axes.map(|(at, it)| {
            Ok(if at == axis { it.name()?.to_string() } else { format!("{}={}", it.name()?, it.len()?) })
        });
        named.collect::<Result<Vec<_>>>().map(|names| names.join(", "))
    };
    let (expected, found) = (outline(first)?, outline(later)?);
    ensure!(expected == found, Misuse, "its dimensions are ({found}), but in the first file ({expected})");
    let datatype = first.datatype()?;
    let same_type = |a: &Type, b: &Type| a.name() == b.name() && a.datatype() == b.datatype();
    ensure!(same_type(&datatype, &later.datatype()?), Misuse, "it has another type than in the first file");
    for name in MEANING {
        let same = match (first.attributes().get(name)?, later.attributes().get(name)?) {
            (Some(a), Some(b)) if a.text().is_some() => a.text() == b.text(),
            // These only mark values, so their own type does not count.
            (Some(a), Some(b)) if a.datatype() != b.datatype() && MARKS.contains(&name) => {
                b.exactly_as(a.datatype()).is_some_and(|b| b.values() == a.values())
            }
            (Some(a), Some(b)) => same_type(a.datatype(), b.datatype()) && a.values() == b.values(),
            (a, b) => a.is_none() && b.is_none(),
        };
        ensure!(same, Misuse, "its {name} differs from the first file's, so its values cannot follow those");
    }
    let (Some(a), Some(b)) = (first.dataset()?, later.dataset()?) else { return Ok(false) };
    Ok(first.storage()?.chunks() == later.storage()?.chunks() && stored_alike(&a, &b, &datatype)?)
}

impl Join {
    /// Opens each of `sources` once, and checks that it can follow `first`, which is the first of them.
    pub fn survey(first: &File, sources: &[&Path], options: &Options) -> Result<Self> {
        let dimension = record_dimension(first)?;
        let variables = record_variables(first, &dimension)?;
        let alike: Mutex<HashMap<_, _>> =
            Mutex::new(variables.keys().map(|path| (path.clone(), true)).collect());
        let check = |file: &File| -> Result<u64> {
            let own = record_dimension(file)?;
            let found = record_variables(file, &own)?;
            if let Some(path) = found.keys().filter(|path| !variables.contains_key(*path)).min() {
                fail!(Misuse, "the first file lacks its record variable {path}");
            }
            for (path, (variable, axis)) in &variables {
                let later = found.get(path).filter(|later| later.1 == *axis);
                let (later, _) =
                    later.ok_or_else(|| error!(Misuse, "it lacks the record variable {path}"))?;
                if !follows(variable, later, *axis).map_err(|error| error.in_object(path))? {
                    alike.lock().insert(path.clone(), false);
                }
            }
            own.len()
        };
        let parts = Mutex::new(vec![Part::default(); sources.len()]);
        let visit = |(): &mut (), (number, path): (usize, &&Path)| {
            let open = || File::open_with(path, Access::Read, &options.for_files());
            let file = if number == 0 { first.clone() } else { open()? };
            let records = check(&file).map_err(|error| error.in_file(file.name()))?;
            parts.lock()[number] = Part::new(path, &file, 0..records)?;
            Ok(())
        };
        parallel::with_threads(SURVEYORS, || {
            parallel::for_each(sources.iter().enumerate(), sources.len(), visit)
        })?;
        let (mut parts, mut end) = (parts.into_inner(), 0u64);
        for part in &mut parts {
            let start = end;
            end = start.checked_add(part.records.end).ok_or_else(|| error!(Limit, "too many records"))?;
            part.records = start..end;
        }
        Ok(Self { dimension, parts: Arc::new(Parts::new(parts, options.memory)), alike: alike.into_inner() })
    }

    pub fn records(&self) -> u64 {
        self.parts.records()
    }

    /// `None` if the first file's `variable` has no record dimension.
    pub fn span(&self, variable: &Variable) -> Result<Option<Span>> {
        let Some(axis) = variable.dimensions()?.iter().position(|axis| *axis == self.dimension) else {
            return Ok(None);
        };
        Ok(Some(Span { parts: self.parts.clone(), axis, alike: self.alike[&path_from_root(variable)?] }))
    }
}
