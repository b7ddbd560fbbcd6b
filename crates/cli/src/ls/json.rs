//! A listing as JSON, one object a line. `docs/program.md` has the schema, to which keys may only be added.

use std::io::{Result, Write};

use serde_json::{Value, json};

use super::entry::{Dataset, Detail, Entry, Listing};

pub fn write(listing: &Listing, out: &mut impl Write) -> Result<()> {
    let (file, format) = (json!(listing.file), json!(listing.format));
    write!(out, r#"{{"file":{file},"format":{format},"size":{},"objects":["#, listing.size)?;
    for (n, entry) in listing.entries.iter().enumerate() {
        write!(out, "{}\n{}", if n > 0 { "," } else { "" }, object(entry))?;
    }
    writeln!(out, "\n]}}")
}

fn object(entry: &Entry) -> Value {
    let path = entry.path.to_string();
    match &entry.detail {
        Detail::Group => json!({"path": path, "kind": "group"}),
        Detail::Dimension { len, unlimited } => {
            json!({"path": path, "kind": "dimension", "length": len, "unlimited": unlimited})
        }
        Detail::Dataset(found) => dataset(&path, found),
        Detail::Datatype(datatype) => json!({"path": path, "kind": "datatype", "type": datatype}),
        Detail::HardLink(target) => json!({"path": path, "kind": "hard_link", "target": target.to_string()}),
        Detail::SoftLink { target, dangling } => {
            json!({"path": path, "kind": "soft_link", "target": target.to_string(), "dangling": dangling})
        }
        Detail::ExternalLink { file, target } => {
            json!({"path": path, "kind": "external_link", "file": file.to_string(), "target": target.to_string()})
        }
        Detail::UserLink { class } => json!({"path": path, "kind": "user_link", "class": class}),
        Detail::Unreadable(error) => json!({"path": path, "kind": "unreadable", "error": error.cause()}),
    }
}

fn dataset(path: &str, dataset: &Dataset) -> Value {
    let filters = (dataset.filters.iter())
        .map(|filter| json!({"id": filter.id, "name": filter.label(), "parameters": filter.parameters}));
    let dimensions =
        dataset.dimensions.as_ref().map(|names| Vec::from_iter(names.iter().map(ToString::to_string)));
    json!({
        "path": path,
        "kind": "dataset",
        "type": dataset.datatype,
        "shape": dataset.shape.as_deref(),
        "max_shape": dataset.shape.as_ref().map(|_| &dataset.max_shape),
        "dimensions": dimensions,
        "layout": dataset.layout,
        "chunks": dataset.chunks.as_deref(),
        "filters": Vec::from_iter(filters),
        "size": dataset.size,
        "stored_size": dataset.stored_size,
        "ratio": dataset.ratio(),
    })
}
