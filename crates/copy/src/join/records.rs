//! The variables along the joined dimension, and whether one file's can follow another's.

use bstr::BString;
use esker_error::{Result, ensure, fail};
use esker_netcdf::{Dimension, File, Type, Variable};
use foldhash::HashMap;

use super::times::{Scale, Shift, is_number, text};
use crate::names::{all_groups, path_from_root};
use crate::rounding::QUANTISED;
use crate::variable::stored_alike;

/// With `units` and `calendar`, the attributes that say what a stored number means.
const PACKING: [&str; 3] = ["scale_factor", "add_offset", "_Unsigned"];
const MARKS: [&str; 2] = ["_FillValue", "missing_value"];

/// Readers hide the values outside these.
const LIMITS: [&str; 3] = ["valid_min", "valid_max", "valid_range"];
const FLAGS: [&str; 3] = ["flag_values", "flag_masks", "flag_meanings"];

pub struct RecordVariable {
    pub variable: Variable,
    /// Which of its axes is the joined dimension.
    pub axis: usize,
    scale: Scale,
}

/// What a later file's values need.
pub enum Treatment {
    /// Nothing, and its chunks can be copied as they are.
    Alike,
    Recoding,
    Conversion(Shift),
}

/// By path.
pub fn record_variables(file: &File, dimension: &Dimension) -> Result<HashMap<BString, RecordVariable>> {
    let mut found = HashMap::default();
    for group in all_groups(&file.root())? {
        let (mut along, mut coordinates) = (Vec::new(), HashMap::default());
        for variable in group.variables()? {
            let (axes, path) = (variable.dimensions()?, path_from_root(&variable)?);
            if let Some(axis) = axes.iter().position(|axis| axis == dimension) {
                let once = !axes[axis + 1..].contains(dimension);
                ensure!(once, Unsupported, "{path} has the record dimension twice, and cannot be joined");
                for bounds in [text(&variable, "bounds")?, text(&variable, "climatology")?] {
                    coordinates.insert(bounds, variable.clone());
                }
                along.push((path, variable, axis));
            }
        }
        for (path, variable, axis) in along {
            let coordinate = coordinates.get(&variable.name()?).or(coordinates.get(&path));
            found.insert(path, RecordVariable { scale: Scale::of(&variable, coordinate)?, variable, axis });
        }
    }
    Ok(found)
}

fn is_same_type(a: &Type, b: &Type) -> bool {
    a.name() == b.name() && a.datatype() == b.datatype()
}

impl RecordVariable {
    fn outline(&self) -> Result<String> {
        let named = self.variable.dimensions()?.into_iter().enumerate().map(|(at, it)| {
            Ok(if at == self.axis { it.name()?.to_string() } else { format!("{}={}", it.name()?, it.len()?) })
        });
        named.collect::<Result<Vec<_>>>().map(|names| names.join(", "))
    }

    fn agrees(&self, later: &Self, name: &str) -> Result<bool> {
        Ok(match (self.variable.attributes().get(name)?, later.variable.attributes().get(name)?) {
            (Some(a), Some(b)) if a.text().is_some() => a.text() == b.text(),
            // The others only mark values, so their own type does not count.
            (Some(a), Some(b)) if a.datatype() != b.datatype() && !PACKING.contains(&name) => {
                b.exactly_as(a.datatype()).is_some_and(|b| b.values() == a.values())
            }
            (Some(a), Some(b)) => is_same_type(a.datatype(), b.datatype()) && a.values() == b.values(),
            (a, b) => a.is_none() && b.is_none(),
        })
    }

    /// The attributes that would be false once `later` follows, each with whether a reader would miss it.
    pub fn outdated(&self, later: &Self, is_converted: bool) -> Result<Vec<(&'static str, bool)>> {
        let limits = LIMITS.map(|name| (name, !is_converted && !self.scale.has_dates()));
        let records = QUANTISED.into_iter().chain(["actual_range"]).map(|name| (name, false));
        let mut found = Vec::new();
        for (name, matters) in limits.into_iter().chain(records).chain(FLAGS.map(|name| (name, true))) {
            if (is_converted && !matters) || !self.agrees(later, name)? {
                found.push((name, matters));
            }
        }
        Ok(found)
    }

    /// The first attribute by which a stored number means something else in `later`.
    fn difference(&self, later: &Self) -> Result<Option<&'static str>> {
        for name in PACKING.into_iter().chain(MARKS).chain(["units"]) {
            if !self.agrees(later, name)? {
                return Ok(Some(name));
            }
        }
        Ok(self.scale.difference(&later.scale))
    }

    fn has_plain_numbers(&self) -> Result<bool> {
        let packing = PACKING.map(|name| self.variable.attributes().get(name));
        let packing = packing.into_iter().collect::<Result<Vec<_>>>()?;
        Ok(is_number(&self.variable.datatype()?) && packing.iter().all(Option::is_none))
    }

    /// Fails if `later` cannot follow this one, which is the first file's.
    pub fn treatment(&self, later: &Self) -> Result<Treatment> {
        let (expected, found) = (self.outline()?, later.outline()?);
        ensure!(
            expected == found,
            Misuse,
            "its dimensions are ({found}), but in the first file ({expected})"
        );
        let (datatype, difference) = (self.variable.datatype()?, self.difference(later)?);
        let same_type = is_same_type(&datatype, &later.variable.datatype()?);
        if (difference.is_some() || !same_type)
            && self.has_plain_numbers()?
            && later.has_plain_numbers()?
            && let Some(shift) = Shift::between(&later.scale, &self.scale)?
        {
            return Ok(Treatment::Conversion(shift));
        }
        ensure!(same_type, Misuse, "it has another type than in the first file");
        if let Some(name) = difference {
            fail!(
                Misuse,
                "its attribute {name} differs from the first file's, so its values cannot follow those"
            );
        }
        let is_alike = match (self.variable.dataset()?, later.variable.dataset()?) {
            (Some(a), Some(b)) => {
                self.variable.storage()?.chunks() == later.variable.storage()?.chunks()
                    && stored_alike(&a, &b, &datatype)?
            }
            _ => false,
        };
        Ok(if is_alike { Treatment::Alike } else { Treatment::Recoding })
    }
}
