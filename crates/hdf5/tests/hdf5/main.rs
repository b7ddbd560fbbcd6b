//! The engine through its handles.

mod chunk_trees;
mod costs;
mod crashes;
mod layers;
mod leases;
mod links;
mod lists;
mod model;
mod overwriting;
mod power;
mod readers;
mod scale;
mod workload;
