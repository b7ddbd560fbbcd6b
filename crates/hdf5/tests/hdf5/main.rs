//! The engine through its handles.

mod costs;
mod crashes;
mod model;
mod readers;
mod scale;
mod workload;
