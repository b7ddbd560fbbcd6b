//! Whole jobs that are built on the handles.

pub mod check;
pub mod copy;
pub mod repair;
pub mod scales;
pub mod ties;
