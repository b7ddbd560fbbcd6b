//! Internal to Esker: the netCDF copy.
//!
//! `define` defines the output as nccopy would. `plan` cuts each variable into blocks and touches no
//! file. `run` moves those blocks on this machine's threads, or has `cluster` send them to other processes.
//! `copy` puts these together.

mod chunk_goal;
mod cloud;
mod cluster;
mod copy;
mod define;
mod delivery;
mod doubles;
mod draft;
mod gaps;
mod join;
mod names;
mod options;
mod pair;
mod plan;
mod repack;
mod report;
mod rounding;
mod run;
mod slips;
mod variable;
mod verify;

pub use chunk_goal::{ChunkGoal, Reading};
pub use cluster::{Ask, Collect, Lessor, Receiver, WORTH_A_LEASE, Workers, encode_block, reaches, work};
pub use copy::{copy, copy_all, lacking_names, rehearse};
pub use define::{parse_chain, removes_all_filters};
pub use delivery::copy_as_it_is;
pub use draft::Draft;
pub use esker_netcdf::Kind;
pub use options::{Options, Subset, parse_kind, parse_memory, parse_size};
pub use plan::Region;
pub use repack::{lacking_in_repack, rehearse_repack, repack};
pub use report::{Observer, Progress, Report, Verified};
pub use rounding::Precision;
pub use slips::check_ties;
