//! Encoded attributes. Most of an iteration's are those of the one before.

use esker_error::Result;
use esker_hdf5::{File, FirstAttribute};
use foldhash::HashMap;

use super::types;
use crate::Value;
use crate::tree::{Entry, Name};

const MOST_KEPT: usize = 1024;

/// The last value of each name, and its encoding.
#[derive(Default)]
pub struct Presets(HashMap<Name, (Value, FirstAttribute)>);

impl Presets {
    /// An entry's attributes, unless they do not suit a header.
    pub fn of(&mut self, file: &File, entry: &Entry) -> Result<Option<Vec<FirstAttribute>>> {
        if entry.attributes.len() > FirstAttribute::MOST {
            return Ok(None);
        }
        if self.0.len() > MOST_KEPT {
            self.0.clear();
        }
        let mut all = Vec::with_capacity(entry.attributes.len());
        for attribute in &entry.attributes {
            let value = attribute.value.as_ref().map_err(Clone::clone)?;
            if let Some((_, kept)) = self.0.get(&attribute.name).filter(|kept| kept.0 == *value) {
                all.push(kept.clone());
                continue;
            }
            let (datatype, space, values) = types::encode(value);
            let Some(new) = file.first_attribute(&attribute.name, &datatype, &space, &values)? else {
                return Ok(None);
            };
            self.0.insert(attribute.name.clone(), (value.clone(), new.clone()));
            all.push(new);
        }
        Ok(Some(all))
    }
}
