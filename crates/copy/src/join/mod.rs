//! Many files as one, end to end along their record dimension. The first gives every definition.

mod coordinates;
mod parts;

use std::path::Path;
use std::sync::Arc;

use bstr::{BString, ByteSlice};
use esker_array::parallel;
use esker_error::{Result, ensure, error, fail};
use esker_netcdf::{Access, Attribute, Dimension, File, Type, Variable};
use foldhash::HashMap;
use parking_lot::Mutex;

use crate::Options;
use crate::names::{all_groups, path_from_root};
use crate::report::summary;
use crate::variable::stored_alike;
use coordinates::Coordinates;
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
    /// What suggests that these files, or this order, were not meant.
    pub doubts: Vec<String>,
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

/// One name for each of CF's calendars.
fn calendar(attribute: Option<Attribute>) -> Vec<u8> {
    let name = attribute.as_ref().and_then(Attribute::text).map(|text| text.to_ascii_lowercase());
    match name.as_deref().map(|name| name.trim_end_with(|c| c == '\0')) {
        None | Some(b"gregorian") => b"standard".into(),
        Some(b"365_day") => b"noleap".into(),
        Some(b"366_day") => b"all_leap".into(),
        Some(other) => other.into(),
    }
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
            (a, b) if name == "calendar" => calendar(a) == calendar(b),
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
        let grid = Coordinates::of(&dimension, variables.values().map(|(variable, _)| variable))?;
        let check = |file: &File| -> Result<_> {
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
            let coordinates = Coordinates::of(&own, found.values().map(|(variable, _)| variable))?;
            let moved = coordinates.differing(&grid).cloned();
            if let Some(path) = moved.as_ref().filter(|_| !options.force) {
                fail!(
                    Misuse,
                    "its coordinate {path} differs from the first file's; give --force to take that"
                );
            }
            Ok((own.len()?, coordinates.times, moved.is_some()))
        };
        let surveyed = Mutex::new(vec![Default::default(); sources.len()]);
        let visit = |(): &mut (), (number, path): (usize, &&Path)| {
            let open = || File::open_with(path, Access::Read, &options.for_files());
            let file = if number == 0 { first.clone() } else { open()? };
            let (records, times, moved) = check(&file).map_err(|error| error.in_file(file.name()))?;
            surveyed.lock()[number] = (Part::new(path, &file, 0..records)?, times, moved);
            Ok(())
        };
        parallel::with_threads(parallel::limit().unwrap_or(SURVEYORS), || {
            parallel::for_each(sources.iter().enumerate(), sources.len(), visit)
        })?;
        let (mut parts, mut end, mut latest) = (Vec::new(), 0u64, f64::NAN);
        let (mut early, mut elsewhere) = (Vec::new(), Vec::new());
        for ((mut part, times, moved), path) in surveyed.into_inner().into_iter().zip(sources) {
            let start = end;
            end = start.checked_add(part.records.end).ok_or_else(|| error!(Limit, "too many records"))?;
            part.records = start..end;
            parts.push(part);
            let goes_back = times.is_some_and(|times| times.first <= latest || !times.go_on);
            early.extend(goes_back.then(|| esker_store::shown(path)));
            elsewhere.extend(moved.then(|| esker_store::shown(path)));
            latest = times.map_or(latest, |times| latest.max(times.latest));
        }
        let doubts = [
            summary(&early).map(|names| format!("the times repeat or go back in {names}")),
            summary(&elsewhere).map(|names| format!("the coordinates are not the first file's in {names}")),
        ];
        let (parts, doubts) =
            (Arc::new(Parts::new(parts, options.memory)), doubts.into_iter().flatten().collect());
        Ok(Self { dimension, parts, alike: alike.into_inner(), doubts })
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
