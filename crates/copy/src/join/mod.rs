//! Many files as one, end to end along one dimension, whose indices are the records. The first gives every definition.

mod coordinates;
mod dimension;
mod parts;
mod records;
mod times;

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

use bstr::BString;
use esker_array::parallel;
use esker_codec::id;
use esker_error::{Result, ensure, error, fail};
use esker_netcdf::{Access, Dimension, File, Layout, Storage, Type, Variable};
use foldhash::HashMap;
use parking_lot::Mutex;

use crate::Options;
use crate::names::{path_from_root, variable_at};
use crate::report::summary;
use coordinates::{Coordinates, Exact, Fixed, Times};
pub use parts::{Joined, Part, Parts};
use records::{RecordVariable, Treatment, record_variables};
use times::{Conversion, Scale, Shift};

/// Opening a file mostly waits.
const SURVEYORS: usize = 16;

pub struct Join {
    /// In the first file.
    pub dimension: Dimension,
    parts: Arc<Parts>,
    /// By each record variable's path.
    needs: HashMap<BString, Need>,
    /// What suggests that these files, or this order, were not meant.
    pub doubts: Vec<String>,
    /// What the later files have that the join does not keep.
    pub notes: Vec<String>,
    /// The attributes of record variables that would be false of the whole, by the variable's path.
    outdated: BTreeSet<(BString, &'static str)>,
}

/// The most that any of the files needs done to a variable.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Need {
    /// All store it with the same chunks and filters.
    Nothing,
    Recoding,
    /// Its times are restated in the first file's units.
    Conversion,
    /// They are, and only doubles hold them.
    Widening,
}

/// How one variable runs through the files.
#[derive(Clone)]
pub struct Span {
    pub parts: Arc<Parts>,
    pub axis: usize,
    pub need: Need,
    /// Its attributes that would be false of the whole.
    pub outdated: Vec<&'static str>,
}

impl Span {
    /// The joined variable's type, if it is not the first file's.
    pub fn widened(&self) -> Option<Type> {
        (self.need == Need::Widening).then_some(Type::Double)
    }

    /// Takes out of `storage` what suited only the first file's values.
    pub fn adapt(&self, storage: &mut Storage) {
        if storage.layout == Layout::Compact {
            storage.layout = Layout::Contiguous;
        }
        if self.need >= Need::Conversion {
            storage.filters.retain(|filter| !matches!(filter.id, id::SCALE_OFFSET | id::NBIT));
            storage.filters_are_complete = false;
        }
    }

    /// The same for the attributes that `output` took from `first`.
    pub fn amend(&self, output: &Variable, first: &Variable) -> Result<()> {
        if self.need >= Need::Conversion { times::amend(output, first) } else { Ok(()) }
    }
}

/// What the later files are checked against.
struct First<'a> {
    file: &'a File,
    /// The path of the joined dimension.
    dimension: BString,
    variables: HashMap<BString, RecordVariable>,
    grid: Coordinates,
    needs: Mutex<HashMap<BString, Need>>,
    outdated: Mutex<BTreeSet<(BString, &'static str)>>,
    /// Those of them that a reader would miss.
    missed: Mutex<BTreeSet<String>>,
    fixed: Fixed,
    /// The variables without the dimension that a later file has otherwise, or alone.
    overruled: Mutex<BTreeSet<String>>,
    force: bool,
}

/// What one file was found to have.
#[derive(Clone, Default)]
struct Survey {
    part: Part,
    times: Option<Times>,
    has_other_grid: bool,
    shifts: HashMap<BString, Shift>,
}

fn need_of(shift: Shift, first: &Variable, later: &Variable) -> Result<Need> {
    for (is_widened, need) in [(false, Need::Conversion), (true, Need::Widening)] {
        if Conversion::new(shift, first, is_widened)?.holds(later)? {
            return Ok(need);
        }
    }
    fail!(Misuse, "neither the first file's type nor a double holds its times in the first file's units")
}

impl First<'_> {
    /// The values of the file that `is_first` have been read already.
    fn survey(&self, path: &Path, file: &File, is_first: bool) -> Result<Survey> {
        let dimension = dimension::named(file, &self.dimension)?;
        let (found, mut shifts) = (record_variables(file, &dimension)?, HashMap::default());
        if let Some(path) = found.keys().filter(|path| !self.variables.contains_key(*path)).min() {
            fail!(Misuse, "the first file lacks its record variable {path}");
        }
        for (path, first) in &self.variables {
            let later = found.get(path).filter(|later| later.axis == first.axis);
            let later = later.ok_or_else(|| error!(Misuse, "it lacks the record variable {path}"))?;
            let need = first.treatment(later).and_then(|treatment| match treatment {
                Treatment::Alike => Ok(Need::Nothing),
                Treatment::Recoding => Ok(Need::Recoding),
                Treatment::Conversion(shift) => {
                    shifts.insert(path.clone(), shift);
                    need_of(shift, &first.variable, &later.variable)
                }
            });
            let need = need.map_err(|error| error.in_object(path))?;
            for (name, matters) in first.outdated(later, need >= Need::Conversion)? {
                let why = "differs from the first file's; give --force to leave it out";
                ensure!(self.force || !matters, Misuse, "the attribute {name} of {path} {why}");
                self.outdated.lock().insert((path.clone(), name));
                self.missed.lock().extend(matters.then(|| format!("{path}:{name}")));
            }
            self.needs.lock().entry(path.clone()).and_modify(|most| *most = need.max(*most)).or_insert(need);
        }
        let part = Part::new(path, file, 0..dimension.len()?)?;
        if is_first {
            return Ok(Survey { part, times: self.grid.times, has_other_grid: false, shifts });
        }
        let shift_of = |later: &Variable| {
            let Some(first) = variable_at(&self.file.root(), &path_from_root(later)?)? else {
                return Ok(None);
            };
            Ok(Shift::between(&Scale::of(later, None)?, &Scale::of(&first, None)?).ok().flatten())
        };
        let coordinates = Coordinates::of(&dimension, found.values().map(|it| &it.variable), &shift_of)?;
        let moved = coordinates.differing(&self.grid);
        if let Some(path) = moved.filter(|_| !self.force) {
            fail!(Misuse, "its coordinate {path} differs from the first file's; give --force to take that");
        }
        let others = Fixed::of(&dimension, &coordinates, &shift_of)?;
        self.overruled.lock().extend(others.differing(&self.fixed).map(ToString::to_string));
        Ok(Survey { part, times: coordinates.times, has_other_grid: moved.is_some(), shifts })
    }
}

impl Join {
    /// Opens each of `sources` once, and checks that it can follow `file`, which is the first of them.
    pub fn survey(file: &File, sources: &[&Path], options: &Options) -> Result<Self> {
        let asked = options.join_along.as_ref();
        let dimension = asked.map_or_else(|| dimension::usual(file), |name| dimension::named(file, name))?;
        let variables = record_variables(file, &dimension)?;
        let grid = Coordinates::of(&dimension, variables.values().map(|it| &it.variable), &|_| Ok(None))?;
        let (path, force) = (dimension::path_of(&dimension)?, options.force);
        ensure!(asked.is_none() || !variables.is_empty(), Misuse, "no variable has the dimension {path}");
        let fixed = Fixed::of(&dimension, &grid, &|_| Ok(None))?;
        let (needs, outdated, missed, overruled) = Default::default();
        let first = First {
            file,
            dimension: path,
            variables,
            grid,
            needs,
            outdated,
            missed,
            fixed,
            overruled,
            force,
        };
        let surveys = Mutex::new(vec![Survey::default(); sources.len()]);
        let visit = |(): &mut (), (number, path): (usize, &&Path)| {
            let open = || File::open_with(path, Access::Read, &options.for_files());
            let file = if number == 0 { file.clone() } else { open()? };
            let survey =
                first.survey(path, &file, number == 0).map_err(|error| error.in_file(file.name()))?;
            surveys.lock()[number] = survey;
            Ok(())
        };
        parallel::with_threads(parallel::limit().unwrap_or(SURVEYORS), || {
            parallel::for_each(sources.iter().enumerate(), sources.len(), visit)
        })?;
        let needs = first.needs.into_inner();
        let mut widened = Vec::from_iter(needs.iter().filter(|it| *it.1 == Need::Widening).map(|it| it.0));
        widened.sort_unstable();
        let (mut parts, mut end, mut latest) = (Vec::new(), 0u64, None);
        let (mut early, mut elsewhere) = (Vec::new(), Vec::new());
        for (survey, path) in surveys.into_inner().into_iter().zip(sources) {
            let (Survey { mut part, times, has_other_grid, mut shifts }, start) = (survey, end);
            end = start.checked_add(part.records.end).ok_or_else(|| error!(Limit, "too many records"))?;
            part.records = start..end;
            for &name in &widened {
                shifts.entry(name.clone()).or_insert(Shift::NONE);
            }
            for (name, shift) in shifts {
                let conversion =
                    Conversion::new(shift, &first.variables[&name].variable, widened.contains(&&name))?;
                part.conversions.push((name.into(), conversion));
            }
            parts.push(part);
            let goes_back =
                times.is_some_and(|times| latest.is_some_and(|it| times.first <= it) || !times.go_on);
            early.extend(goes_back.then(|| esker_store::shown(path)));
            elsewhere.extend(has_other_grid.then(|| esker_store::shown(path)));
            latest = times.map(|times| times.latest).into_iter().chain(latest).reduce(Exact::max);
        }
        let doubts = [
            summary(&early).map(|names| format!("the times repeat or go back in {names}")),
            summary(&elsewhere).map(|names| format!("the coordinates are not the first file's in {names}")),
            summary(&Vec::from_iter(widened.iter().map(ToString::to_string))).map(|names| {
                format!("the first file's type cannot hold the later times, so these become double: {names}")
            }),
        ];
        let (parts, doubts) =
            (Arc::new(Parts::new(parts, options.memory)), doubts.into_iter().flatten().collect());
        let listed = |names: Mutex<BTreeSet<String>>| summary(&Vec::from_iter(names.into_inner()));
        let notes = [
            listed(first.missed).map(|names| format!("attributes that differ among the files are left out: {names}")),
            listed(first.overruled).map(|names| {
                format!("only the first file's variables without the joined dimension are kept, and a later file differs in {names}")
            }),
        ];
        let (notes, outdated) = (notes.into_iter().flatten().collect(), first.outdated.into_inner());
        Ok(Self { dimension, parts, needs, doubts, notes, outdated })
    }

    pub fn records(&self) -> u64 {
        self.parts.records()
    }

    /// `None` if the first file's `variable` has no record dimension.
    pub fn span(&self, variable: &Variable) -> Result<Option<Span>> {
        let Some(axis) = variable.dimensions()?.iter().position(|axis| *axis == self.dimension) else {
            return Ok(None);
        };
        let path = path_from_root(variable)?;
        let own = self.outdated.range((path.clone(), "")..).take_while(|it| it.0 == path);
        let outdated = own.map(|it| it.1).collect();
        Ok(Some(Span { parts: self.parts.clone(), axis, need: self.needs[&path], outdated }))
    }
}

#[cfg(test)]
mod tests {
    use esker_array::Selection;
    use esker_netcdf::Kind;
    use esker_store::Memory;
    use esker_store::faults::Counting;

    use super::*;

    #[test]
    fn the_first_files_coordinates_are_read_once() {
        const BYTES: u64 = 4 << 20;
        let store = Counting::new(Arc::new(Memory::default()));
        let file = File::create_in(store.clone(), Kind::Classic, &Default::default()).unwrap();
        let axes =
            [("time", None), ("x", Some(BYTES / 8))].map(|it| file.root().add_dimension(it.0, it.1).unwrap());
        file.root().add_variable("v", &Type::Byte, &axes).unwrap();
        let x = file.root().add_variable("x", &Type::Double, &axes[1..]).unwrap();
        x.write_from(&Selection::all(&[BYTES / 8]), &vec![1; BYTES as usize]).unwrap();
        file.close().unwrap();
        let file = File::from_store(store.clone(), Access::Read, &Default::default()).unwrap();
        store.take();
        Join::survey(&file, &["first.nc".as_ref()], &Options::default()).unwrap();
        assert_eq!(store.take().bytes_read / BYTES, 1);
    }
}
