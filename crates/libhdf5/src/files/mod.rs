//! Files, drivers, groups, links, objects and attributes.

mod pending;

use std::sync::Arc;

use bstr::BString;
use esker_hdf5::Object;

use crate::c::*;
use crate::datasets::Dataset;
use crate::plists::Properties;
use crate::types::Type;

ids::predefined! { Kind::DRIVER, enum BuiltInDriver {
    H5FD_SEC2_id H5FD_CORE_id H5FD_STDIO_id H5FD_LOG_id H5FD_DIRECT_id H5FD_ROS3_id
    H5FD_FAMILY_id H5FD_MULTI_id H5FD_SPLITTER_id H5FD_ONION_id
} }

#[unsafe(no_mangle)]
static H5O_TOKEN_UNDEF_g: [u8; 16] = [0xff; 16];

/// The part of a property list that says where a file's bytes are.
#[derive(Clone, Default, PartialEq)]
pub struct DriverProperties {}

/// One opening of a file, which its own id and those of its objects share.
pub struct Opened {
    pub engine: esker_hdf5::File,
    /// It holds the close degree.
    pub access: Held<Properties>,
    /// The process that opened it, which alone closes it at exit.
    pub process: u32,
}

/// An object, and how it was reached.
#[derive(Clone)]
pub struct Location {
    pub file: Arc<Opened>,
    pub object: Object,
    /// The path that it was opened by, if it has one.
    pub name: Option<BString>,
}

impl Location {
    /// The object of a group, dataset or committed type, a file's root, or an attribute's owner.
    pub fn of(id: hid_t) -> Result<Self> {
        let location = match Kind::of(id) {
            Kind::FILE => ids::find::<File>(id).map(|file| file.0.clone()),
            Kind::GROUP => ids::find::<Group>(id).map(|group| group.0.clone()),
            Kind::DATASET => ids::find::<Dataset>(id).map(|dataset| dataset.location.clone()),
            Kind::DATATYPE => ids::find::<Type>(id).and_then(|datatype| datatype.committed()),
            Kind::ATTRIBUTE => ids::find::<Attribute>(id).map(|attribute| attribute.owner.clone()),
            _ => None,
        };
        location.ok_or_else(|| failure!(ARGS, BADTYPE, "invalid location identifier"))
    }

    /// Follows a path from here, under a link access list.
    pub fn resolve(&self, _path: &[u8], _access: &Properties) -> Result<Self> {
        fail!(SYM, UNSUPPORTED, "paths cannot be followed")
    }

    /// Links the object that `make` creates, in the file where the path ends, as one step.
    pub fn create(
        &self,
        _path: &[u8],
        _link_creation: &Properties,
        _access: &Properties,
        _make: impl FnOnce(&Arc<Opened>) -> Result<Object>,
    ) -> Result<Self> {
        fail!(SYM, UNSUPPORTED, "objects cannot be linked")
    }

    /// An object of the same file that was reached by no path.
    pub fn unnamed(&self, object: Object) -> Self {
        Self { file: self.file.clone(), object, name: None }
    }

    /// An id of whichever kind the object is.
    pub fn register(self) -> Result<hid_t> {
        fail!(OHDR, UNSUPPORTED, "objects cannot be opened")
    }
}

/// A file's id stands for its root.
pub struct File(pub Location);

impl Payload for File {
    const KIND: Kind = Kind::FILE;
    const NOUN: &str = "file ID";
}

pub struct Group(pub Location);

impl Payload for Group {
    const KIND: Kind = Kind::GROUP;
    const NOUN: &str = "group ID";
}

pub struct Attribute {
    pub owner: Location,
    pub name: BString,
}

impl Payload for Attribute {
    const KIND: Kind = Kind::ATTRIBUTE;
    const NOUN: &str = "attribute ID";
}

/// The open ids of files and of what is in them.
pub fn open_ids() -> impl Iterator<Item = (hid_t, Location)> {
    let kinds = [Kind::FILE, Kind::DATASET, Kind::GROUP, Kind::DATATYPE, Kind::ATTRIBUTE];
    kinds.into_iter().flat_map(ids::list).filter_map(|id| Some((id, Location::of(id).ok()?)))
}

/// Closes the files that this process opened, and leaves those that it inherited.
pub fn close_at_exit() -> Result {
    let process = std::process::id();
    let ours = open_ids().map(|(_, location)| location.file).filter(|file| file.process == process);
    let outcomes: Vec<_> =
        ours.filter(|file| file.engine.is_open()).map(|file| file.engine.close()).collect();
    Ok(outcomes.into_iter().collect::<esker_error::Result<()>>()?)
}
