//! Following a classic netCDF file, whose header and record count are all that tell of a change.

use std::collections::BTreeMap;
use std::path::Path;

use esker_array::Dims;
use esker_error::Result;
use esker_netcdf::{Attributes, File};

use super::summary::{Summary, digest};
use super::{Change, POLL, Watcher};
use crate::text::counted;

/// By what the output calls them.
type Objects = BTreeMap<String, Summary>;

pub struct Header {
    file: File,
    objects: Objects,
}

fn objects(file: &File) -> Result<Objects> {
    let (root, mut objects) = (file.root(), Objects::new());
    let mut add = |path: String, kind, shape, attributes: Option<Attributes>| -> Result<()> {
        let mut summary = Summary { kind, shape, ..Summary::default() };
        for attribute in
            attributes.map(|attributes| attributes.list()).transpose()?.iter().flat_map(|list| list.iter())
        {
            let value = digest((attribute.datatype().id(), &attribute.values().bytes));
            summary.attributes.insert(attribute.name().into(), value);
        }
        objects.insert(path, summary);
        Ok(())
    };
    add("/".into(), "group", None, Some(root.attributes()))?;
    for dimension in root.dimensions()? {
        add(
            format!("dimension {}", dimension.name()?),
            "length",
            Some(Dims::from_slice(&[dimension.len()?])),
            None,
        )?;
    }
    for variable in root.variables()? {
        add(
            format!("/{}", variable.name()?),
            "variable",
            Some(variable.shape()?),
            Some(variable.attributes()),
        )?;
    }
    Ok(objects)
}

impl Header {
    pub fn open(path: &Path) -> Result<Self> {
        let file = File::open(path)?;
        Ok(Self { objects: objects(&file)?, file })
    }
}

impl Watcher for Header {
    fn contents(&self) -> String {
        counted(self.objects.len() as u64, "object")
    }

    fn next(&mut self) -> Result<Change> {
        let mut lines = Vec::new();
        std::thread::sleep(POLL);
        if self.file.refresh()? {
            let old = std::mem::replace(&mut self.objects, objects(&self.file)?);
            let gone = old.keys().filter(|key| !self.objects.contains_key(*key));
            lines.extend(gone.map(|path| format!("- {path}")));
            for (path, new) in &self.objects {
                match old.get(path) {
                    Some(old) => old.compare(new, path, false, &mut lines),
                    None => lines.push(new.added(path)),
                }
            }
        }
        Ok(Change { commits: None, lines })
    }
}
