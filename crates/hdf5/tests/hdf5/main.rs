//! The engine through its handles.

mod costs;
mod crashes;
mod links;
mod model;
mod readers;
mod scale;
mod workload;
