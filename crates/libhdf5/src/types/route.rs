//! Where the two sides of a conversion lie.

use crate::c::*;
use crate::files::Location;
use crate::plists::Properties;

/// What is the same for all parts of one conversion.
#[derive(Clone, Copy)]
pub struct Route<'a> {
    /// Whether the source, and the target, are as the engine holds them.
    pub from_file: bool,
    pub to_file: bool,
    /// Any place in that file.
    pub location: Option<&'a Location>,
    pub transfer: &'a Properties,
    /// What the program's functions are told of `transfer`.
    pub transfer_id: hid_t,
}

/// Where the slots of a source in a file point, and where those of a target will.
pub struct Heaps<'a> {
    pub from: &'a [u8],
    pub to: &'a mut Vec<u8>,
}
