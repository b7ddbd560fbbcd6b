//! A listing as a tree, for people.

use std::io::{Result, Write};

use esker_codec::id;
use esker_netcdf::Filter;

use super::entry::{Dataset, Detail, Entry, Listing};
use crate::text::{bytes, printable, sides, write_table};

pub fn write(listing: &Listing, out: &mut impl Write) -> Result<()> {
    writeln!(out, "{}  {}, {}", printable(&listing.file), listing.format, bytes(listing.size))?;
    let entries = &listing.entries[1..];
    write_table(
        entries.iter().zip(branches(entries)).map(|(entry, branch)| cells(entry, &branch)).collect(),
        out,
    )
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

fn filter(filter: &Filter) -> String {
    match (filter.id, filter.parameters.first()) {
        (id::DEFLATE | id::ZSTD | id::BZIP2, Some(&level)) => format!("{} {}", filter.label(), level as i32),
        _ => filter.label(),
    }
}
