//! What the coordinates of joined files say: whether their times go on, and whether their grids are one.

use bstr::{BString, ByteSlice};
use esker_array::parallel::check_interrupt;
use esker_array::{Dims, Selection, element_count};
use esker_error::Result;
use esker_netcdf::{Dimension, Number, Type, Variable};
use foldhash::{HashMap, HashSet};

use super::times::{NOT_A_TIME, PIECE, Shift, is_number, text};
use crate::names::{all_groups, path_from_root};

/// Larger coordinates are compared only this far, and times are read in pieces of this many.
const MOST_COMPARED: u64 = 1 << 20;

/// Other variables without the record dimension are compared only if they have no more values than this.
const SMALL: u64 = 1 << 12;

/// The nearest double and what that leaves out, so that integers of 64 bits keep every digit and their order.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub struct Exact(f64, f64);

impl Exact {
    fn of(number: Number) -> Self {
        let near = number.to_f64();
        Self(near, if let Number::Whole(whole) = number { (whole - near as i128) as f64 } else { 0. })
    }

    pub fn max(self, other: Self) -> Self {
        if other > self { other } else { self }
    }

    fn distance(self, other: Self) -> f64 {
        (self.0 - other.0 + (self.1 - other.1)).abs()
    }
}

#[derive(Clone, PartialEq)]
enum Values {
    /// With the share of the largest that rounding can explain.
    Numbers(Vec<Exact>, f64),
    Text(Vec<BString>),
}

/// Of one file's records that have a time.
#[derive(Clone, Copy)]
pub struct Times {
    pub first: Exact,
    pub latest: Exact,
    pub go_on: bool,
}

/// Those of one file's record variables.
#[derive(Clone, Default)]
pub struct Coordinates {
    pub times: Option<Times>,
    /// Those without the record dimension, by path.
    fixed: HashMap<BString, Values>,
}

/// One file's other variables without the record dimension, by path, with the values of the small ones.
pub struct Fixed(HashMap<BString, Option<Values>>);

/// What restates a variable's times in the first file's units.
type ShiftOf<'a> = &'a dyn Fn(&Variable) -> Result<Option<Shift>>;

/// Unpacked and in the first file's units, with NaN for the fill value.
fn numbers(variable: &Variable, selection: &Selection, shift_of: ShiftOf<'_>) -> Result<Vec<Exact>> {
    let attribute = |name| -> Result<Option<f64>> {
        let found = variable.attributes().get(name)?.and_then(|it| it.exactly_as(&Type::Double));
        Ok(found.and_then(|it| it.values().bytes.first_chunk().map(|bytes| f64::from_ne_bytes(*bytes))))
    };
    let (scale, offset) = (attribute("scale_factor")?.unwrap_or(1.), attribute("add_offset")?.unwrap_or(0.));
    let (datatype, shift) = (variable.datatype()?.datatype(), shift_of(variable)?);
    let fill = Number::read(&datatype, &variable.fill_value()?.bytes)?;
    let restate = |mut value: Number| {
        if fill.contains(&value) || value == NOT_A_TIME {
            return Exact(f64::NAN, 0.);
        }
        if (scale, offset) != (1., 0.) {
            value = (value.to_f64() * scale + offset).into();
        }
        Exact::of(shift.map_or(value, |shift| shift.apply(value).0))
    };
    let mut found = Vec::new();
    for piece in variable.read(selection)?.bytes.chunks(PIECE * datatype.size) {
        found.extend(Number::read(&datatype, piece)?.into_iter().map(restate));
    }
    Ok(found)
}

fn values(variable: &Variable, shift_of: ShiftOf<'_>) -> Result<Option<Values>> {
    let (datatype, mut count, mut room) = (variable.datatype()?, variable.shape()?, MOST_COMPARED);
    for len in count.iter_mut().rev() {
        *len = room.min(*len);
        room /= (*len).max(1);
    }
    let part = Selection::block(&Dims::from_elem(0, count.len()), &count);
    let rounding = match datatype {
        _ if count.contains(&0) => return Ok(None),
        Type::Char => {
            let rows = variable.read(&part)?.bytes;
            let rows = rows.chunks(count.last().map_or(1, |&len| len as usize));
            return Ok(Some(Values::Text(rows.map(|row| row.trim_end_with(|c| c == '\0').into()).collect())));
        }
        Type::String => {
            let all = variable.read(&part)?;
            let slots = all.bytes.chunks(datatype.datatype().size);
            return Ok(Some(Values::Text(
                slots.map(|it| all.items(it, 1).unwrap_or_default().into()).collect(),
            )));
        }
        Type::Float => f32::EPSILON.into(),
        Type::Double => 1e-13,
        _ if is_number(&datatype) => 0.,
        _ => return Ok(None),
    };
    Ok(Some(Values::Numbers(numbers(variable, &part, shift_of)?, rounding)))
}

/// The records' time: their own coordinate, or else the variable that is called so, or else the only one.
fn time_axis(record: &Dimension, along: Vec<(Variable, bool)>) -> Result<Option<Variable>> {
    let mut ranked = [const { Vec::new() }; 3];
    for (variable, is_coordinate) in along {
        let name = variable.name()?.to_ascii_lowercase();
        let is_time =
            text(&variable, "units")?.contains_str(" since ") || name == b"t" || name.contains_str("time");
        let is_called_so =
            name == b"time" || text(&variable, "axis")? == "T" || text(&variable, "standard_name")? == "time";
        let rank =
            [variable.name()? == record.name()?, is_called_so, is_coordinate].iter().position(|&is| is);
        if let Some(rank) = rank.filter(|_| is_time) {
            ranked[rank].push(variable);
        }
    }
    // Observations at several places share their times.
    let is_sampled = record.group().file().root().attributes().get("featureType")?.is_some();
    let best = ranked.into_iter().take(if is_sampled { 1 } else { 3 }).find(|found| !found.is_empty());
    Ok(best.filter(|found| found.len() == 1).and_then(|mut found| found.pop()))
}

fn times(variable: &Variable, shift_of: ShiftOf<'_>) -> Result<Option<Times>> {
    let (len, mut found) = (variable.extent()?[0], None);
    for start in (0..len).step_by(MOST_COMPARED as usize) {
        check_interrupt()?;
        let piece =
            numbers(variable, &Selection::block(&[start], &[MOST_COMPARED.min(len - start)]), shift_of)?;
        for time in piece.into_iter().filter(|time| !time.0.is_nan()) {
            found = Some(match found {
                None => Times { first: time, latest: time, go_on: true },
                Some(Times { first, latest, go_on }) => {
                    Times { first, latest: time.max(latest), go_on: go_on && time > latest }
                }
            });
        }
    }
    Ok(found)
}

impl Values {
    /// Whether they differ by more than rounding explains.
    fn differ(&self, other: &Self) -> bool {
        let (Self::Numbers(a, coarse), Self::Numbers(b, other)) = (self, other) else { return self != other };
        let finite = a.iter().map(|value| value.0).filter(|value| value.is_finite());
        let most = coarse.max(*other) * finite.fold(0., |most: f64, value| most.max(value.abs()));
        a.len() != b.len()
            || a.iter().zip(b).any(|(a, b)| a.distance(*b) > most || a.0.is_nan() != b.0.is_nan())
    }
}

impl Coordinates {
    pub fn of<'a>(
        record: &Dimension,
        variables: impl Iterator<Item = &'a Variable>,
        shift_of: ShiftOf<'_>,
    ) -> Result<Self> {
        let (mut names, mut along, mut all) = (HashSet::default(), Vec::new(), HashMap::default());
        for variable in variables {
            let (group, dimensions) = (variable.group(), variable.dimensions()?);
            if dimensions.len() == 1 && is_number(&variable.datatype()?) {
                along.push(variable.clone());
            }
            let mut wanted: Vec<_> = dimensions.iter().map(Dimension::name).collect::<Result<_>>()?;
            wanted.extend(text(variable, "coordinates")?.fields_with(char::is_whitespace).map(BString::from));
            let path = group.path()?;
            for name in wanted.into_iter().filter(|name| names.insert((path.clone(), name.clone()))) {
                for group in std::iter::successors(Some(group.clone()), |group| group.parent()) {
                    // A name that no variable can have names none.
                    if let Some(found) = group.variable(&name).ok().flatten() {
                        all.insert(path_from_root(&found)?, found);
                        break;
                    }
                }
            }
        }
        let along = along.into_iter().map(|it| Ok((it.clone(), all.contains_key(&path_from_root(&it)?))));
        let axis = time_axis(record, along.collect::<Result<_>>()?)?;
        let mut found =
            Self { times: axis.as_ref().map_or(Ok(None), |axis| times(axis, shift_of))?, ..Self::default() };
        for (path, variable) in all {
            if !variable.dimensions()?.contains(record) {
                found.fixed.extend(values(&variable, shift_of)?.map(|values| (path, values)));
            }
        }
        Ok(found)
    }

    /// A coordinate that differs from `first`'s.
    pub fn differing(&self, first: &Self) -> Option<&BString> {
        let differs = |path, values: &Values| first.fixed.get(path).is_some_and(|other| values.differ(other));
        self.fixed.iter().filter(|(path, values)| differs(*path, values)).map(|(path, _)| path).min()
    }
}

impl Fixed {
    pub fn of(record: &Dimension, coordinates: &Coordinates, shift_of: ShiftOf<'_>) -> Result<Self> {
        let mut found = HashMap::default();
        for group in all_groups(&record.group().file().root())? {
            for variable in group.variables()? {
                let path = path_from_root(&variable)?;
                if !coordinates.fixed.contains_key(&path) && !variable.dimensions()?.contains(record) {
                    let is_small = element_count(&variable.shape()?)? <= SMALL;
                    found.insert(path, if is_small { values(&variable, shift_of)? } else { None });
                }
            }
        }
        Ok(Self(found))
    }

    /// Those that `first` lacks, or has with other values.
    pub fn differing<'a>(&'a self, first: &'a Self) -> impl Iterator<Item = &'a BString> {
        let differs = |path, values: &Option<Values>| match (values, first.0.get(path)) {
            (Some(values), Some(Some(other))) => values.differ(other),
            (values, other) => other.is_none_or(|other| values.is_some() != other.is_some()),
        };
        self.0.iter().filter(move |(path, values)| differs(*path, values)).map(|(path, _)| path)
    }
}
