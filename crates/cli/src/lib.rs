//! The esker program.
