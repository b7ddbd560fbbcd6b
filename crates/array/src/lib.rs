//! Internal to Esker: element types, selections, chunk grids and conversion. No I/O.

mod bands;
pub mod convert;
pub mod cores;
pub mod datatype;
mod elements;
pub mod flat;
pub mod footprint;
pub mod fork;
pub mod index;
pub mod parallel;
mod plan;
pub mod probe;
mod region;
pub mod runs;
mod selection;
mod shape;
mod tile;
mod type_name;

pub use bands::bands;
pub use datatype::{ByteOrder, Class, Datatype};
pub use elements::{Elements, Slot};
pub use plan::{Plan, Sink};
pub use region::{Region, SetOperator, Span};
pub use selection::{Axis, Blocks, Selection};
pub use shape::{Dims, MAX_RANK, byte_len, element_count, parse_size, repeat_into, strides, zeroed};
pub use tile::Tile;
