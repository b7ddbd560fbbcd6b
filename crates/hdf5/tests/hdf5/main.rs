//! The engine through its handles.

mod model;
mod scale;
