//! Files, drivers, groups, links, objects and attributes.

mod attributes;
mod calls;
mod creation;
mod drivers;
mod flags;
mod foreign;
mod groups;
mod image;
mod links;
mod listing;
mod location;
mod mounts;
mod names;
mod objects;
mod opening;
mod recall;
mod statistics;

use self::attributes::Attribute;
pub use self::attributes::open_attribute;
use self::calls::File;
pub use self::creation::{creation_of, properties_of};
pub use self::drivers::{BuiltInDriver, DriverProperties};
use self::groups::Group;
pub use self::location::Location;
pub use self::objects::{flush_object, refresh_object};
pub use self::opening::Opened;
use crate::c::*;

/// In the order of their bits in `H5F_OBJ_ALL`.
const KINDS: [Kind; 5] = [Kind::FILE, Kind::DATASET, Kind::GROUP, Kind::DATATYPE, Kind::ATTRIBUTE];
const ALL_KINDS: c_uint = 0x1f;

fn ids_of(kinds: c_uint) -> impl Iterator<Item = (hid_t, Location)> {
    let kinds = KINDS.into_iter().zip(0..).filter(move |(_, bit)| kinds >> bit & 1 != 0);
    kinds.flat_map(|(kind, _)| ids::list(kind)).filter_map(|id| Some((id, Location::find(id)?)))
}

/// The open ids of files and of what is in them.
pub fn open_ids() -> impl Iterator<Item = (hid_t, Location)> {
    ids_of(ALL_KINDS)
}

/// Closes the files that this process opened, and leaves those that it inherited.
pub fn close_at_exit() -> Result {
    opening::close_all()
}
