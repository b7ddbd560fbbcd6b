//! What the coordinates of joined files say: whether their times go on, and whether their grids are one.

use bstr::{BString, ByteSlice};
use esker_array::Selection;
use esker_array::convert::Converter;
use esker_error::Result;
use esker_netcdf::{Dimension, Type, Variable};
use foldhash::HashMap;

use crate::names::path_from_root;

/// Longer coordinates are compared only this far.
const MOST_COMPARED: u64 = 1 << 16;

/// One file's, from the dimensions of its record variables.
#[derive(Clone, Default)]
pub struct Coordinates {
    /// Its first time and its last.
    pub times: Option<[f64; 2]>,
    /// The others, by path.
    fixed: HashMap<BString, Vec<f64>>,
}

/// Unpacked, with NaN for the fill value.
fn numbers(variable: &Variable, start: u64, count: u64) -> Result<Vec<f64>> {
    let doubles = |datatype: &Type, values| -> Result<Vec<f64>> {
        let values = Converter::new(&datatype.datatype(), &Type::Double.datatype())?.convert(values)?;
        Ok(values.bytes.as_chunks().0.iter().map(|bytes| f64::from_ne_bytes(*bytes)).collect())
    };
    let attribute = |name| -> Result<Option<f64>> {
        let found = variable.attributes().get(name)?.and_then(|it| it.exactly_as(&Type::Double));
        Ok(found.and_then(|it| it.values().bytes.first_chunk().map(|bytes| f64::from_ne_bytes(*bytes))))
    };
    let (scale, offset) = (attribute("scale_factor")?.unwrap_or(1.), attribute("add_offset")?.unwrap_or(0.));
    let (datatype, fill) = (variable.datatype()?, variable.fill_value()?);
    let values = variable.read(&Selection::block(&[start], &[count]))?;
    let fill = doubles(&datatype, &fill)?;
    let unpack = |value: f64| if fill.contains(&value) { f64::NAN } else { value * scale + offset };
    Ok(doubles(&datatype, &values)?.into_iter().map(unpack).collect())
}

/// The numeric variable that has the dimension's name, and no other dimension.
fn coordinate(dimension: &Dimension) -> Result<Option<Variable>> {
    let Some(variable) = dimension.group().variable(dimension.name()?)? else { return Ok(None) };
    let datatype = variable.datatype()?;
    let is_number = datatype.is_integer() || matches!(datatype, Type::Float | Type::Double);
    Ok((is_number && variable.dimensions()? == [dimension.clone()]).then_some(variable))
}

fn is_time(variable: &Variable) -> Result<bool> {
    let (name, units) = (variable.name()?.to_ascii_lowercase(), variable.attributes().get("units")?);
    let has_origin = units.is_some_and(|units| units.text().is_some_and(|text| text.contains_str(" since ")));
    Ok(has_origin || name == b"t" || name.contains_str("time"))
}

impl Coordinates {
    pub fn of<'a>(record: &Dimension, variables: impl Iterator<Item = &'a Variable>) -> Result<Self> {
        let (mut found, mut seen) = (Self::default(), foldhash::HashSet::default());
        for variable in variables {
            seen.extend(variable.dimensions()?);
        }
        for dimension in seen {
            let (Some(variable), len @ 1..) = (coordinate(&dimension)?, dimension.len()?) else { continue };
            if dimension != *record {
                found
                    .fixed
                    .insert(path_from_root(&variable)?, numbers(&variable, 0, len.min(MOST_COMPARED))?);
            } else if is_time(&variable)? {
                found.times = Some([numbers(&variable, 0, 1)?[0], numbers(&variable, len - 1, 1)?[0]]);
            }
        }
        Ok(found)
    }

    /// A coordinate that differs from `first`'s by more than single precision explains.
    pub fn differing(&self, first: &Self) -> Option<&BString> {
        let differs = |(a, b): (&f64, &f64), largest: f64| (a - b).abs() > 1e-6 * largest;
        let differing = self.fixed.iter().filter(|(path, values)| {
            let largest = values.iter().fold(0., |most: f64, value| most.max(value.abs()));
            first
                .fixed
                .get(*path)
                .is_some_and(|other| values.iter().zip(other).any(|it| differs(it, largest)))
        });
        differing.map(|(path, _)| path).min()
    }
}
