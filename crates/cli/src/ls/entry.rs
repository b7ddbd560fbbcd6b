//! What a listing says, whatever the file's format.

use bstr::{BStr, BString};
use esker_array::Dims;
use esker_error::Error;
use esker_netcdf::Filter;

pub struct Listing {
    pub file: String,
    pub format: &'static str,
    pub size: u64,
    /// Depth first, from the root.
    pub entries: Vec<Entry>,
}

pub struct Entry {
    pub name: BString,
    pub path: BString,
    /// The root's is 0.
    pub depth: usize,
    pub detail: Detail,
}

/// Where the entries of one group go.
#[derive(Clone)]
pub struct Place {
    path: BString,
    depth: usize,
}

impl Entry {
    pub fn root() -> Self {
        Self { name: "/".into(), path: "/".into(), depth: 0, detail: Detail::Group }
    }

    pub fn inside(&self) -> Place {
        Place {
            path: if self.depth == 0 { BString::default() } else { self.path.clone() },
            depth: self.depth + 1,
        }
    }
}

impl Place {
    pub fn entry(&self, name: &BStr, detail: Detail) -> Entry {
        Entry {
            name: name.into(),
            path: [&self.path, &b"/"[..], name].concat().into(),
            depth: self.depth,
            detail,
        }
    }
}

pub enum Detail {
    Group,
    Dimension {
        len: u64,
        unlimited: bool,
    },
    Dataset(Box<Dataset>),
    Datatype(String),
    /// Another name for the object that was listed at this path.
    HardLink(BString),
    SoftLink {
        target: BString,
        dangling: bool,
    },
    ExternalLink {
        file: BString,
        target: BString,
    },
    UserLink {
        class: u8,
    },
    Unreadable(Error),
}

/// An HDF5 dataset or a netCDF variable.
pub struct Dataset {
    pub datatype: String,
    /// `None` is HDF5's null dataspace.
    pub shape: Option<Dims>,
    /// `None` is unlimited.
    pub max_shape: Vec<Option<u64>>,
    /// In a netCDF file.
    pub dimensions: Option<Vec<BString>>,
    pub layout: &'static str,
    pub chunks: Option<Dims>,
    pub filters: Vec<Filter>,
    /// Bytes of all the elements. `None` if they have parts of variable length.
    pub size: Option<u64>,
    pub stored_size: u64,
}

impl Dataset {
    pub fn ratio(&self) -> Option<f64> {
        self.size.filter(|_| self.stored_size > 0).map(|size| size as f64 / self.stored_size as f64)
    }
}

pub fn size_of_array(shape: &[u64], element_size: usize) -> u64 {
    shape.iter().fold(element_size as u64, |size, &len| size.saturating_mul(len))
}
