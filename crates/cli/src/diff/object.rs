//! What is compared, whatever the file's format.

use std::collections::BTreeMap;
use std::rc::Rc;

use bstr::BString;
use esker_array::{Datatype, Dims, Elements, Selection};
use esker_error::Result;

use super::paths::Paths;

/// A member's place among the others, which is 0 unless they are numbered, and its name.
pub type Name = (u64, BString);
pub type Opener = Box<dyn FnOnce() -> Result<Object>>;
pub type Reader = Box<dyn Fn(&Selection) -> Result<Elements>>;

#[derive(Default)]
pub struct Object {
    pub kind: &'static str,
    /// Tells an object that can have several names from the others in its file.
    pub address: Option<u64>,
    /// Facts that are compared as text, such as a link's target.
    pub properties: BTreeMap<String, String>,
    pub attributes: BTreeMap<BString, Attribute>,
    pub members: BTreeMap<Name, Opener>,
    pub array: Option<Array>,
    /// In place of an array, where it is as small as an attribute.
    pub value: Option<Attribute>,
    /// The element that marks a missing value if no attribute names one. Only netCDF has it.
    pub default_fill: Vec<u8>,
    /// Whether its members are the steps of a BP5 dataset.
    pub has_steps: bool,
}

impl Object {
    pub fn new(kind: &'static str) -> Self {
        Self { kind, ..Self::default() }
    }

    #[must_use]
    pub fn with(mut self, property: impl ToString, value: impl ToString) -> Self {
        self.properties.insert(property.to_string(), value.to_string());
        self
    }

    pub fn add(&mut self, name: BString, open: impl FnOnce() -> Result<Self> + 'static) {
        self.members.insert((0, name), Box::new(open));
    }
}

/// What an array's elements are.
pub struct Form {
    pub datatype: Datatype,
    /// `None` is HDF5's null dataspace.
    pub shape: Option<Dims>,
    /// Where its references lead.
    pub paths: Option<Rc<Paths>>,
}

pub struct Attribute {
    pub form: Form,
    pub values: Elements,
}

pub struct Array {
    pub form: Form,
    pub read: Reader,
    pub stored: Stored,
}

/// What can be told of an array's values without decoding them.
pub enum Stored {
    Unknown,
    /// This dataset has the array's shape and its values.
    In(esker_hdf5::Dataset),
    /// The same, and it belongs to a version.
    Versioned(esker_hdf5::Dataset),
}
