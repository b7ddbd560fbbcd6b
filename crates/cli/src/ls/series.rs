//! Listing an openPMD series: its iterations, and the components of one.

use std::io::Write;
use std::path::Path;

use esker_error::Result;
use esker_series::{Indices, Series};
use serde_json::json;

use crate::series::{component_lines, components, contents, recognise};
use crate::text::printable;

/// The most iteration numbers to show.
const MOST_SHOWN: usize = 8;

fn numbers(indices: &Indices) -> String {
    let mut shown: Vec<_> = indices.iter().take(MOST_SHOWN + 1).map(|index| index.to_string()).collect();
    if let Some(last) = indices.last().filter(|_| shown.len() > MOST_SHOWN) {
        shown.splice(3.., ["…".into(), last.to_string()]);
    }
    shown.join(", ")
}

fn text(series: &Series, index: Option<u64>) -> Result<String> {
    let (encoding, format) = (series.encoding()?.option(), series.format().name());
    let mut lines = vec![format!("{}: {}, {encoding} in {format}", series.name(), contents(series)?)];
    if let Some(index) = index {
        lines.push(format!("iterations {}", series.with_indices(numbers)?));
        lines.push(format!("iteration {index}"));
        lines.extend(component_lines(&series.iteration(index)?)?);
    }
    Ok(lines.iter().map(|line| printable(line) + "\n").collect())
}

fn json(series: &Series, index: Option<u64>) -> Result<String> {
    let found = index.map(|index| components(&series.iteration(index)?)).transpose()?;
    let components = found.into_iter().flatten().map(|(path, found)| {
        json!({"path": path, "type": found.element.name(), "shape": found.shape[..], "constant": found.is_constant})
    });
    let listing = json!({
        "file": series.name(),
        "format": series.format().name(),
        "encoding": series.encoding()?.option(),
        "iterations": series.with_indices(|indices| Vec::from_iter(indices.iter()))?,
        "iteration": index,
        "components": Vec::from_iter(components),
    });
    Ok(format!("{listing}\n"))
}

/// Shows one iteration, which is the last unless `index` says otherwise.
pub fn list(series: &Series, index: Option<u64>, as_json: bool, out: &mut impl Write) -> Result<()> {
    let index = index.or(series.with_indices(Indices::last)?);
    let listing = if as_json { json(series, index) } else { text(series, index) }?;
    out.write_all(listing.as_bytes())?;
    series.damage().map_or(Ok(()), Err)
}

/// Comes before the listing of a file that is a series. That listing reports any damage.
pub fn introduce(path: &Path, out: &mut impl Write) -> Result<()> {
    let found =
        recognise(path).and_then(|series| text(&series, series.with_indices(Indices::last).ok()?).ok());
    found.map_or(Ok(()), |text| Ok(writeln!(out, "{text}")?))
}
