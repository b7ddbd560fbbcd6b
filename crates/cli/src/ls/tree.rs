//! A listing as a tree, for people.

use std::io::{Result, Write};

use esker_codec::id;
use esker_netcdf::Filter;

use super::entry::{Dataset, Detail, Entry, Listing};
use crate::printable;

/// A longer cell overruns its column, so that one long name does not push every line apart.
const MAX_ALIGNED: usize = 56;

pub fn write(listing: &Listing, out: &mut impl Write) -> Result<()> {
    writeln!(out, "{}  {}, {}", printable(&listing.file), listing.format, bytes(listing.size))?;
    let entries = &listing.entries[1..];
    write_table(
        entries.iter().zip(branches(entries)).map(|(entry, branch)| cells(entry, &branch)).collect(),
        out,
    )
}

/// Writes rows with their cells in columns.
pub fn write_table(mut rows: Vec<Vec<String>>, out: &mut impl Write) -> Result<()> {
    rows.iter_mut().flatten().for_each(|cell| *cell = printable(cell));
    let mut widths = Vec::new();
    for row in &rows {
        widths.resize(widths.len().max(row.len()), 0);
        for (width, cell) in widths.iter_mut().zip(&row[..row.len() - 1]) {
            *width = Some(cell.chars().count()).filter(|&len| len <= MAX_ALIGNED).unwrap_or(0).max(*width);
        }
    }
    for row in rows {
        let used = row.iter().zip(&widths).filter(|(cell, width)| **width > 0 || !cell.is_empty());
        let line: String = used.map(|(cell, &width)| format!("{cell:width$}  ")).collect();
        writeln!(out, "{}", line.trim_end())?;
    }
    Ok(())
}

/// The lines that lead to each entry. They depend on what follows it, so they are drawn from the end.
fn branches(entries: &[Entry]) -> impl Iterator<Item = String> {
    let mut goes_on: Vec<bool> = Vec::new();
    let draw = |entry: &Entry| {
        goes_on.resize(entry.depth, false);
        let (own, above) = goes_on.split_last_mut().expect("only the root is at depth 0");
        let branch = if std::mem::replace(own, true) { "├── " } else { "└── " };
        above.iter().map(|&more| if more { "│   " } else { "    " }).chain([branch]).collect()
    };
    entries.iter().rev().map(draw).collect::<Vec<String>>().into_iter().rev()
}

fn cells(entry: &Entry, branch: &str) -> Vec<String> {
    let name = format!("{branch}{}", entry.name);
    match &entry.detail {
        Detail::Group => vec![name + "/"],
        Detail::Dimension { len, unlimited } => {
            vec![name, format!("dimension of {len}{}", if *unlimited { ", unlimited" } else { "" })]
        }
        Detail::Dataset(dataset) => {
            let filters: Vec<String> = dataset.filters.iter().map(filter).collect();
            let ratio = dataset.ratio().filter(|_| dataset.chunks.is_some());
            vec![
                name,
                shape(dataset),
                dataset.datatype.clone(),
                dataset
                    .chunks
                    .as_ref()
                    .map_or(dataset.layout.into(), |chunks| format!("chunks {}", sides(chunks))),
                filters.join(", "),
                format!("{:>8}", bytes(dataset.stored_size)),
                ratio.map_or(String::new(), |ratio| format!("{ratio:.2}:1")),
            ]
        }
        Detail::Datatype(datatype) => vec![name, format!("type {datatype}")],
        Detail::HardLink(target) => vec![name, format!("same as {target}")],
        Detail::SoftLink { target, dangling } => {
            vec![name, format!("-> {target}{}", if *dangling { " (dangling)" } else { "" })]
        }
        Detail::ExternalLink { file, target } => vec![name, format!("-> {target} in {file}")],
        Detail::UserLink { class } => vec![name, format!("user-defined link of class {class}")],
        Detail::Unreadable(error) => vec![name, format!("unreadable: {}", error.cause())],
    }
}

fn shape(dataset: &Dataset) -> String {
    match (dataset.shape.as_deref(), &dataset.dimensions) {
        (None, _) => "null".into(),
        (Some([]), _) => "scalar".into(),
        (Some(shape), Some(names)) if names.len() == shape.len() => {
            names.iter().zip(shape).map(|(name, len)| format!("{name}={len}")).collect::<Vec<_>>().join(" × ")
        }
        (Some(shape), _) => {
            let axis = |(len, max): (&u64, &Option<u64>)| match max {
                None => format!("{len}/∞"),
                Some(max) if max != len => format!("{len}/{max}"),
                Some(_) => len.to_string(),
            };
            shape.iter().zip(&dataset.max_shape).map(axis).collect::<Vec<_>>().join("×")
        }
    }
}

pub fn sides(shape: &[u64]) -> String {
    shape.iter().map(u64::to_string).collect::<Vec<_>>().join("×")
}

fn filter(filter: &Filter) -> String {
    match (filter.id, filter.parameters.first()) {
        (id::DEFLATE | id::ZSTD | id::BZIP2, Some(&level)) => format!("{} {}", filter.label(), level as i32),
        _ => filter.label(),
    }
}

/// To three significant digits, in powers of 1000.
pub fn bytes(count: u64) -> String {
    if count < 1000 {
        return format!("{count} B");
    }
    let (mut value, mut unit) = (count as f64 / 1000.0, 0);
    while value >= 999.5 {
        (value, unit) = (value / 1000.0, unit + 1);
    }
    let decimals = usize::from(value < 99.95) + usize::from(value < 9.995);
    format!("{value:.decimals$} {}B", ['k', 'M', 'G', 'T', 'P', 'E'][unit])
}

#[cfg(test)]
mod tests {
    #[test]
    fn sizes_keep_three_digits_across_units() {
        let sizes = [999, 1000, 9996, 99_960, 999_600, u64::MAX].map(super::bytes);
        assert_eq!(sizes, ["999 B", "1.00 kB", "10.0 kB", "100 kB", "1.00 MB", "18.4 EB"]);
    }
}
