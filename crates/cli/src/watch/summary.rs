//! What is remembered of an object, and how two states of it differ.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};

use bstr::BString;
use esker_array::Dims;

#[derive(Default)]
pub struct Summary {
    pub kind: &'static str,
    pub shape: Option<Dims>,
    /// A digest of each one's type, shape and value.
    pub attributes: BTreeMap<BString, u64>,
}

pub fn digest(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

fn shown(shape: &[u64]) -> String {
    format!("({})", shape.iter().map(u64::to_string).collect::<Vec<_>>().join(", "))
}

impl Summary {
    /// The line for an object that is new.
    pub fn added(&self, path: &str) -> String {
        let shape = self.shape.as_ref().map(|shape| format!(" {}", shown(shape)));
        format!("+ {path}  {}{}", self.kind, shape.unwrap_or_default())
    }

    /// Adds a line for each way in which `new` differs.
    pub fn compare(&self, new: &Self, path: &str, written: bool, lines: &mut Vec<String>) {
        let shapes = self.shape.as_ref().zip(new.shape.as_ref()).filter(|(old, new)| old != new);
        let resized = shapes.map(|(old, new)| format!("{} -> {}", shown(old), shown(new)));
        let facts: Vec<_> = resized.into_iter().chain(written.then(|| "written".into())).collect();
        if !facts.is_empty() {
            lines.push(format!("~ {path}  {}", facts.join(", ")));
        }
        let gone = self.attributes.keys().filter(|name| !new.attributes.contains_key(*name));
        lines.extend(gone.map(|name| format!("- {path}  attribute {name}")));
        for (name, value) in &new.attributes {
            match self.attributes.get(name) {
                None => lines.push(format!("+ {path}  attribute {name}")),
                Some(old) if old != value => lines.push(format!("~ {path}  attribute {name}")),
                Some(_) => {}
            }
        }
    }
}
