//! Internal to Esker: ADIOS2's BP5 format.
//!
//! A dataset is a folder. `md.idx` has one record for each step, which points into `md.0`. There each writer has a
//! record of its variables and one of its attributes, laid out as `mmd.0` describes. Arrays lie in `data.N`.

mod arrays;
mod blocks;
mod check;
mod copy;
mod draft;
mod folder;
mod format;
mod layouts;
mod log;
mod names;
mod open_step;
mod operator;
mod reader;
mod repair;
mod replay;
mod restart;
mod scan;
mod statistics;
mod steps;
mod subfiles;
#[cfg(test)]
mod tests;
mod value;
mod variable;
mod window;
mod writer;

pub use blocks::{Put, Staged};
pub use check::{Report, check, check_in};
pub use copy::copy;
pub use draft::{Draft, remove};
pub use folder::{Folder, is_bp5};
pub use operator::Operator;
pub use reader::Reader;
pub use repair::{Repair, repair, repair_in};
pub use scan::Attributes;
pub use statistics::Statistics;
pub use steps::State;
pub use value::{Type, Value};
pub use variable::{Block, Kind, Step, Variable};
pub use writer::{Options, Writer};
