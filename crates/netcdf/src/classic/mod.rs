//! Classic files: CDF-1, CDF-2 and CDF-5.

mod arrival;
mod blanks;
mod body;
mod changes;
mod commit;
mod definitions;
mod follower;
mod found;
mod handle;
mod header;
mod header_log;
mod journal;
mod log;
mod lookup;
mod model;
mod moving;
mod pages;
mod placement;
mod ranges;
mod replay;
mod row;
mod shift;
mod state;
mod steady;
mod tally;
mod trailer;
mod transaction;
mod values;

pub use found::{has_writer, repair_classic};
pub use handle::Classic;
pub use header::is_classic;
