//! What a copy or a repack tells its caller, while it runs and when it has ended.

use esker_error::Result;

use crate::rounding::Errors;

/// How far a copy has come, in bytes of uncompressed values.
#[derive(Clone, Copy, Debug)]
pub struct Progress {
    /// The count starts again for this.
    pub verifying: bool,
    pub done: u64,
    pub total: u64,
}

/// Called after each block, from any thread. An error ends the copy.
pub type Observer<'a> = &'a (dyn Fn(Progress) -> Result<()> + Sync);

/// What a copy that succeeded has to tell.
#[derive(Clone, Debug, Default)]
pub struct Report {
    /// Each is one line.
    pub warnings: Vec<String>,
    /// How many variables went through the intermediate file.
    pub staged: usize,
    /// The output's, in bytes.
    pub size: u64,
    /// Whether the output is the input's bytes.
    pub is_original: bool,
    pub is_repacked: bool,
    /// The variables that are quantised.
    pub rounded: Vec<String>,
    pub verified: Option<Verified>,
}

/// What reading both files again found, besides that they agree.
#[derive(Clone, Debug, Default)]
pub struct Verified {
    /// How many were compared value by value.
    pub variables: usize,
    /// Those of them that were quantised.
    pub rounded: Vec<(String, Errors)>,
}

/// The first of `names`, and how many follow.
pub fn summary(names: &[String]) -> Option<String> {
    let (first, others) = names.split_first()?;
    Some(if others.is_empty() { first.clone() } else { format!("{first} and {} more", others.len()) })
}

/// The warning for variables that are quantised and not compressed.
pub fn in_vain(names: &[String]) -> Option<String> {
    summary(names)
        .map(|names| format!("quantising {names} saves nothing without compression; give -d or -F too"))
}
