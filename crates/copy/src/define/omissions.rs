//! What an HDF5 input has that netCDF cannot describe, and so what a copy lacks.

use esker_error::Result;
use esker_hdf5::{Dataset, Layout, Object, Order, Target, scales};
use esker_netcdf::container::{Shown, hidden_attributes, is_netcdf, shown};
use esker_netcdf::{Attributes, File, Group};
use foldhash::HashSet;

use super::Request;
use crate::names::id_of;

fn notes_on(path: &str, view: Option<&Attributes>, stored: &Object) -> Result<Vec<String>> {
    let attributes =
        hidden_attributes(view, stored)?.into_iter().map(|it| format!("attribute {it} of {path}"));
    Ok(attributes.chain(stored.comment()?.map(|_| format!("the comment on {path}"))).collect())
}

/// In a netCDF file, a scale's `NAME` is netCDF's own record, which a rename may have left behind.
fn notes_on_dataset(path: &str, name: &[u8], stored: &Dataset, is_plain: bool) -> Result<Vec<String>> {
    let is_other = |it: bstr::BString| !it.is_empty() && it != name;
    let has_other_name = is_plain && scales::is_scale(stored)? && scales::name(stored)?.is_some_and(is_other);
    let layout = stored.layout()?;
    let notes = [
        (has_other_name, "the scale's name of"),
        (scales::attached(stored)?.iter().any(|scales| scales.len() > 1), "a further scale on an axis of"),
        (matches!(layout, Layout::Virtual(_)), "the mapping to the sources of"),
        (matches!(layout, Layout::External(_)), "the tie to the external files of"),
    ];
    Ok(notes.into_iter().filter(|it| it.0).map(|(_, what)| format!("{what} {path}")).collect())
}

/// Whether it is HDF5 that no netCDF library wrote.
pub fn is_plain(file: &File) -> Result<bool> {
    file.hdf5().map_or(Ok(false), |file| Ok(!is_netcdf(&file.root())?))
}

impl Request<'_> {
    /// Names each, but for those that the options leave out anyway.
    pub fn omissions(&self, is_plain: bool) -> Result<Vec<String>> {
        let Some(file) = self.input.hdf5() else { return Ok(Vec::new()) };
        let mut found = Vec::from_iter((file.user_block() > 0).then(|| "the user block".to_owned()));
        self.add_omissions(&self.input.root(), &file.root(), is_plain, &mut found)?;
        Ok(found)
    }

    fn add_omissions(
        &self,
        view: &Group,
        stored: &esker_hdf5::Group,
        is_plain: bool,
        found: &mut Vec<String>,
    ) -> Result<()> {
        let above = view.path()?.to_string();
        found.extend(notes_on(&above, Some(&view.attributes()), stored)?);
        let types: HashSet<_> = view.types()?.iter().map(|user| user.name().to_owned()).collect();
        for link in stored.links(Order::Name)? {
            let path = format!("{}/{}", above.trim_end_matches('/'), link.name);
            match shown(view, stored, &link)? {
                Shown::Group(inner) if self.chosen_groups.is_defined(&inner.id()?) => {
                    self.add_omissions(&inner, &stored.follow(&link)?.into_group()?, is_plain, found)?;
                }
                Shown::Variable(variable) if self.chosen_variables.is_defined(&id_of(&variable)?) => {
                    let dataset = stored.follow(&link)?.into_dataset()?;
                    found.extend(notes_on(&path, Some(&variable.attributes()), &dataset)?);
                    found.extend(notes_on_dataset(&path, &link.name, &dataset, is_plain)?);
                }
                Shown::Type if !types.contains(&link.name) => found.push(format!("type {path}")),
                Shown::Dimension | Shown::Type => {
                    found.extend(notes_on(&path, None, &stored.follow(&link)?)?)
                }
                Shown::Not if self.chosen_variables.define_others => {
                    // The only groups that are not shown are those above.
                    let is_dataset = matches!(link.target, Target::Hard(_))
                        && stored.follow(&link)?.kind()? == esker_hdf5::Kind::Dataset;
                    found.push(format!("{} {path}", if is_dataset { "dataset" } else { "link" }));
                }
                _ => {}
            }
        }
        Ok(())
    }
}
