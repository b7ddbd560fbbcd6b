//! The walk over an HDF5 file's links.
//!
//! A netCDF-4 file takes the same walk, so that whatever netCDF cannot name is still listed.

use std::collections::HashMap;

use bstr::ByteSlice;
use esker_error::{ErrorKind, Result};
use esker_hdf5::{File, Group, Kind, Layout, Link, Order, Target, UNLIMITED};
use esker_netcdf::container::{Shown, is_netcdf, shown};

use super::entry::{Dataset, Detail, Entry, Place, size_of_array};
use super::netcdf;
use crate::text::check_depth;

/// A group whose links are being listed.
struct Level {
    group: Group,
    /// The same group in a netCDF-4 file.
    view: Option<esker_netcdf::Group>,
    place: Place,
    links: std::vec::IntoIter<Link>,
}

#[derive(Default)]
struct Walk {
    entries: Vec<Entry>,
    /// For each object's address, the entry that lists it. No group is entered twice, so cycles end.
    listed: HashMap<u64, usize>,
}

pub fn list(file: &File, as_netcdf: &esker_netcdf::File) -> Result<(&'static str, Vec<Entry>)> {
    let view = is_netcdf(&file.root())?.then(|| as_netcdf.root());
    let format = if view.is_some() { as_netcdf.kind()?.name() } else { "HDF5" };
    let mut walk = Walk::default();
    let mut levels = vec![walk.enter(Entry::root(), file.root(), view)?];
    while let (depth, Some(level)) = (levels.len(), levels.last_mut()) {
        check_depth(depth)?;
        let Some(link) = level.links.next() else {
            levels.pop();
            continue;
        };
        match walk.link(level, &link) {
            Ok(inner) => levels.extend(inner),
            Err(error) => {
                walk.entries.push(level.place.entry(link.name.as_bstr(), Detail::Unreadable(error)))
            }
        }
    }
    Ok((format, walk.entries))
}

impl Walk {
    fn enter(&mut self, entry: Entry, group: Group, view: Option<esker_netcdf::Group>) -> Result<Level> {
        let (links, place) = (group.links_to_follow(Order::Creation)?.into_iter(), entry.inside());
        // One damaged object spoils netCDF's view of its group. The walk reports it and lists the rest as HDF5.
        let dimensions = view.as_ref().and_then(|view| netcdf::dimensions(view, &place).ok());
        let view = view.filter(|_| dimensions.is_some());
        self.listed.insert(group.address(), self.entries.len());
        self.entries.push(entry);
        self.entries.extend(dimensions.into_iter().flatten());
        Ok(Level { group, view, place, links })
    }

    /// Lists one link, and returns the group that it leads into, if any.
    fn link(&mut self, level: &Level, link: &Link) -> Result<Option<Level>> {
        let detail = match &link.target {
            Target::Hard(address) => match self.listed.get(address) {
                Some(&first) => Detail::HardLink(self.entries[first].path.clone()),
                None => return self.object(level, link),
            },
            Target::Soft(target) => {
                let found = level.group.follow(link);
                let dangling =
                    found.is_err_and(|error| matches!(error.kind(), ErrorKind::NotFound | ErrorKind::Limit));
                Detail::SoftLink { target: target.clone(), dangling }
            }
            Target::External { file, path } => {
                Detail::ExternalLink { file: file.clone(), target: path.clone() }
            }
            Target::UserDefined { class, .. } => Detail::UserLink { class: *class },
        };
        self.entries.push(level.place.entry(link.name.as_bstr(), detail));
        Ok(None)
    }

    fn object(&mut self, level: &Level, link: &Link) -> Result<Option<Level>> {
        let (mut name, object) = (link.name.clone(), level.group.follow(link)?);
        let address = object.address();
        let detail = match object.kind()? {
            Kind::Group => {
                let view = level.view.as_ref().map(|view| view.group(&name)).transpose()?.flatten();
                let entry = level.place.entry(name.as_bstr(), Detail::Group);
                return self.enter(entry, object.into_group()?, view).map(Some);
            }
            Kind::Datatype => Detail::Datatype(object.named_datatype()?.to_string()),
            Kind::Dataset => {
                let mut dataset = describe(&object.into_dataset()?)?;
                if let Some(view) = &level.view {
                    match shown(view, &level.group, link)? {
                        Shown::Variable(variable) => {
                            netcdf::describe(&mut dataset, &variable)?;
                            name = variable.name()?;
                        }
                        Shown::Dimension => return Ok(None),
                        _ => {}
                    }
                }
                Detail::Dataset(Box::new(dataset))
            }
        };
        self.listed.insert(address, self.entries.len());
        self.entries.push(level.place.entry(name.as_bstr(), detail));
        Ok(None)
    }
}

fn describe(dataset: &esker_hdf5::Dataset) -> Result<Dataset> {
    let (datatype, space) = (dataset.datatype()?, dataset.space()?);
    let (layout, chunks) = match dataset.layout()? {
        Layout::Compact => ("compact", None),
        Layout::Contiguous => ("contiguous", None),
        Layout::Chunked(chunks) => ("chunked", Some(chunks)),
        Layout::External(_) => ("external", None),
        Layout::Virtual(_) => ("virtual", None),
    };
    let size = if space.null { 0 } else { size_of_array(&space.shape, datatype.size) };
    Ok(Dataset {
        datatype: datatype.to_string(),
        max_shape: space.max_shape.iter().map(|&len| (len != UNLIMITED).then_some(len)).collect(),
        shape: (!space.null).then_some(space.shape),
        dimensions: None,
        layout,
        chunks,
        filters: dataset.filters()?,
        size: (!datatype.has_slots()).then_some(size),
        stored_size: dataset.stored_size()?,
    })
}
