//! Dataspaces, datasets, chunks and filters.

mod pending;

use esker_array::Region;
use esker_hdf5::Dataspace;
use parking_lot::RwLock;

use crate::c::*;
use crate::files::Location;
use crate::plists::{self, Properties};

/// What a dataspace's id stands for.
pub struct Space(pub RwLock<Selected>);

#[derive(Clone)]
pub struct Selected {
    pub extent: Dataspace,
    pub region: Region,
    /// Empty, or what `H5Soffset_simple` set.
    pub offset: Vec<hssize_t>,
}

impl Payload for Space {
    const KIND: Kind = Kind::DATASPACE;
    const NOUN: &str = "dataspace";
}

impl Space {
    pub fn register(extent: Dataspace, region: Region) -> Result<hid_t> {
        ids::register(Self(RwLock::new(Selected { extent, region, offset: Vec::new() })))
    }

    pub fn extent(&self) -> Dataspace {
        self.0.read().extent.clone()
    }

    /// The selection, moved by its offset.
    pub fn region(&self) -> Result<Region> {
        Ok(self.0.read().region.clone())
    }
}

/// What a dataset's id stands for.
pub struct Dataset {
    pub location: Location,
    pub engine: esker_hdf5::Dataset,
    pub access: Held<Properties>,
}

impl Payload for Dataset {
    const KIND: Kind = Kind::DATASET;
    const NOUN: &str = "dataset";
}

impl Dataset {
    /// An id for the dataset at a location. Without a list, it has the default access.
    pub fn register(location: Location, access: Option<Held<Properties>>) -> Result<hid_t> {
        let engine = location.object.clone().into_dataset()?;
        ids::register(Self { location, engine, access: access.unwrap_or_else(plists::defaults) })
    }
}

/// The part of a property list that says how a dataset is stored.
#[derive(Clone, Default, PartialEq)]
pub struct DatasetProperties {}
