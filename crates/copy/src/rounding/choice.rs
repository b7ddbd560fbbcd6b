//! Which variables `--significant-digits` and `--significant-bits` round, and which they must leave alone.

use bstr::{BString, ByteSlice};
use esker_error::{Result, ensure, error};
use esker_netcdf::{FILL_VALUE, Group, Quantize, Type, Variable};
use foldhash::{HashMap, HashSet};

use super::{Rounding, coordinates};
use crate::doubles::doubles;
use crate::names::{Lacking, VariableId, id_of, variable_at};
use crate::options::{split, unescape};

/// One `--significant-digits` or `--significant-bits`.
#[derive(Clone, Debug)]
pub struct Precision {
    /// Empty for all floats.
    pub(crate) names: Vec<BString>,
    kept: u32,
    in_bits: bool,
}

impl Precision {
    /// From `N` or `VARIABLE,VARIABLE=N`.
    pub fn parse(text: &str, in_bits: bool) -> Result<Self> {
        let (names, kept) = text.rsplit_once('=').map_or((None, text), |(names, kept)| (Some(names), kept));
        let most = if in_bits { 52 } else { 15 };
        let kept = kept.trim().parse().ok().filter(|kept| (1..=most).contains(kept));
        let kept =
            kept.ok_or_else(|| error!(Misuse, "give N or VARIABLE,VARIABLE=N, with N from 1 to {most}"))?;
        let names = names.into_iter().flat_map(|names| split(names.as_bytes(), b',')).map(unescape).collect();
        Ok(Self { names, kept, in_bits })
    }
}

fn bits_of(quantize: Quantize) -> f64 {
    let digit = if matches!(quantize, Quantize::BitRound(_)) { 1.0 } else { std::f64::consts::LOG2_10 };
    f64::from(quantize.precision()) * digit
}

/// Each number of an attribute, as it is and as the variable's type would hold it.
fn numbers(variable: &Variable, name: &str) -> Result<Vec<[f64; 2]>> {
    let Some(found) = variable.attributes().get(name)? else { return Ok(Vec::new()) };
    let doubles: Vec<f64> = match found.text() {
        Some(text) => {
            text.to_str_lossy().split([' ', ',', '\0']).filter_map(|word| word.parse().ok()).collect()
        }
        None => doubles(found.datatype(), found.values())?,
    };
    let is_single = variable.datatype()? == Type::Float;
    Ok(doubles.into_iter().map(|it| [it, if is_single { (it as f32).into() } else { it }]).collect())
}

/// The precisions, checked against one file.
#[derive(Default)]
pub struct Choice {
    /// `None` is all floats. The last word on a variable stands.
    precisions: HashMap<Option<VariableId>, Precision>,
    /// Whatever their group.
    coordinates: HashSet<BString>,
}

impl Choice {
    pub fn new(precisions: &[Precision], groups: &[Group], lacking: &mut Lacking) -> Result<Self> {
        let mut choice = Self::default();
        for group in if precisions.is_empty() { &[] } else { groups } {
            choice.coordinates.extend(coordinates::named_in(group)?);
        }
        for precision in precisions {
            if precision.names.is_empty() {
                choice.precisions.insert(None, precision.clone());
            }
            for name in &precision.names {
                let found = variable_at(&groups[0], name)?;
                let Some(variable) = lacking.note(found, "variable", name)? else { continue };
                let is_float = matches!(variable.datatype()?, Type::Float | Type::Double);
                ensure!(is_float, Misuse, "{name} is no float or double, so it cannot be quantised");
                let is_coordinate = choice.coordinates.contains(&variable.name()?);
                ensure!(
                    !is_coordinate,
                    Misuse,
                    "{name} is a coordinate or its bounds, which are never quantised"
                );
                choice.precisions.insert(Some(id_of(&variable)?), precision.clone());
            }
        }
        Ok(choice)
    }

    /// Whether a flag names the variable.
    pub fn names(&self, variable: &Variable) -> Result<bool> {
        Ok(self.precisions.contains_key(&Some(id_of(variable)?)))
    }

    /// `None` also if the variable has no more precision than is asked for. If it `is_mixed` with other files' values,
    /// its own record of that does not count.
    pub fn rounding(&self, variable: &Variable, is_mixed: bool) -> Result<Option<Rounding>> {
        let own = self.precisions.get(&Some(id_of(variable)?));
        let Some(&Precision { kept, in_bits, .. }) = own.or(self.precisions.get(&None)) else {
            return Ok(None);
        };
        let most = match (variable.datatype()?, in_bits) {
            (Type::Float, false) => 7,
            (Type::Float, true) => 23,
            (Type::Double, _) => kept,
            _ => 0,
        };
        let is_spared = || -> Result<bool> {
            Ok(variable.dimensions()?.is_empty()
                || self.coordinates.contains(&variable.name()?)
                || coordinates::is_apparent(variable)?
                || variable.attributes().get("flag_values")?.is_some())
        };
        if kept > most || (own.is_none() && is_spared()?) {
            return Ok(None);
        }
        let fill = variable.fill_value()?.bytes;
        let held = <[u8; 4]>::try_from(&fill[..]).map(|it| f32::from_ne_bytes(it).into());
        let held = held.unwrap_or_else(|_| f64::from_ne_bytes(fill.as_chunks().0[0]));
        let marks = [numbers(variable, FILL_VALUE)?, numbers(variable, "missing_value")?].concat();
        let marks = marks.iter().map(|it| it[1]).chain([held]).map(f64::to_bits).collect();
        // Readers differ in which limit counts, and in its type, so the narrowest does.
        let range = numbers(variable, "valid_range")?;
        let lows = [range.first(), numbers(variable, "valid_min")?.first()].map(|it| it.copied());
        let highs = [range.get(1), numbers(variable, "valid_max")?.first()].map(|it| it.copied());
        let low = lows.into_iter().flatten().flatten().fold(f64::NEG_INFINITY, f64::max);
        let high = highs.into_iter().flatten().flatten().fold(f64::INFINITY, f64::min);
        let rounding = Rounding { kept, in_bits, fill, marks, valid: [low, high].map(f64::to_bits) };
        let is_as_coarse = |had| bits_of(had) <= bits_of(rounding.quantize());
        Ok((is_mixed || !variable.storage()?.quantize.is_some_and(is_as_coarse)).then_some(rounding))
    }
}
