//! What the commands share about openPMD series.

use std::path::{Path, PathBuf};

use esker_error::{Result, ensure};
use esker_series::{Access, Description, Node, Options, Pattern, Role, Series};

use crate::text::{counted, sides};

/// A file that has the very name is no pattern.
pub fn is_pattern(path: &Path) -> bool {
    !esker_store::is_url(path) && Pattern::of(path).is_some() && !path.exists()
}

/// The files that a pattern matches, or else the path itself.
pub fn files(path: &Path) -> Result<Vec<PathBuf>> {
    let Some(pattern) = Pattern::of(path).filter(|_| is_pattern(path)) else { return Ok(vec![path.into()]) };
    let files = pattern.files().map_err(|error| error.in_file(path.display()))?;
    ensure!(!files.is_empty(), NotFound, "{}: no file matches the pattern", path.display());
    Ok(files)
}

pub fn open(path: &Path) -> Result<Series> {
    Series::open(path, Access::ReadOnly, Options::default())
}

/// The series in a local file, if it is one. If not, the command goes on to say what it is.
pub fn recognise(path: &Path) -> Option<Series> {
    let series = (path.is_file() || path.is_dir()).then(|| open(path).ok())??;
    series.encoding().is_ok().then_some(series)
}

/// As in "an openPMD series of 3 iterations".
pub fn contents(series: &Series) -> Result<String> {
    Ok(format!(
        "an openPMD series of {}",
        counted(series.with_indices(|indices| indices.len())?, "iteration")
    ))
}

/// The components of an iteration's meshes, particles and patches, each with its path.
pub fn components(iteration: &Node) -> Result<Vec<(String, Description)>> {
    fn add(node: &Node, path: &str, found: &mut Vec<(String, Description)>) -> Result<()> {
        found.extend(node.describe()?.map(|description| (path.to_owned(), description)));
        for name in node.names()? {
            add(&node.member(&name)?, &format!("{path}/{name}"), found)?;
        }
        match node.role()? {
            Role::Species => add(&node.part(Role::Patches)?, &format!("{path}/particlePatches"), found),
            _ => Ok(()),
        }
    }
    let mut found = Vec::new();
    add(&iteration.part(Role::Meshes)?, "meshes", &mut found)?;
    add(&iteration.part(Role::Particles)?, "particles", &mut found)?;
    Ok(found)
}

/// A line for each component, in columns.
pub fn component_lines(iteration: &Node) -> Result<Vec<String>> {
    let components = components(iteration)?;
    let width = components.iter().map(|(path, _)| path.chars().count()).max().unwrap_or(0);
    let line = |(path, found): &(String, Description)| {
        let (element, shape) = (found.element.name(), sides(&found.shape));
        format!("  {path:width$}  {element} {shape}{}", if found.is_constant { ", constant" } else { "" })
    };
    Ok(components.iter().map(line).collect())
}
