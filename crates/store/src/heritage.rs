//! What a file takes over from the one that it replaces.

pub use crate::platform::hand_down;

/// A warning for each thing that [`hand_down`] could not keep of the file called `name`.
pub fn warnings(name: &str, lost: &[String]) -> Vec<String> {
    lost.iter().map(|what| format!("{name} was replaced, but {what}")).collect()
}
