//! What a file takes over from the one that it replaces, or that it is a copy of.

pub use crate::platform::{hand_down, imitate};

/// A warning for each thing that [`hand_down`] could not keep of the file called `name`.
pub fn warnings(name: &str, lost: &[String]) -> Vec<String> {
    lost.iter().map(|what| format!("{name} was replaced, but {what}")).collect()
}
