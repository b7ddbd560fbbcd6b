//! What an HDF5 input has that netCDF cannot describe, and so what a copy lacks.

use esker_error::Result;
use esker_hdf5::{Object, Order, Target};
use esker_netcdf::container::{Shown, hidden_attributes, shown};
use esker_netcdf::{Attributes, Group};
use foldhash::HashSet;

use super::Request;
use super::names::id_of;

fn notes_on(path: &str, view: Option<&Attributes>, stored: &Object) -> Result<Vec<String>> {
    let attributes =
        hidden_attributes(view, stored)?.into_iter().map(|it| format!("attribute {it} of {path}"));
    Ok(attributes.chain(stored.comment()?.map(|_| format!("the comment on {path}"))).collect())
}

impl Request<'_> {
    /// Names each, but for those that the options leave out anyway.
    pub fn omissions(&self) -> Result<Vec<String>> {
        let Some(file) = self.input.hdf5() else { return Ok(Vec::new()) };
        let mut found = Vec::from_iter((file.user_block() > 0).then(|| "the user block".to_owned()));
        self.add_omissions(&self.input.root(), &file.root(), &mut found)?;
        Ok(found)
    }

    fn add_omissions(&self, view: &Group, stored: &esker_hdf5::Group, found: &mut Vec<String>) -> Result<()> {
        let above = view.path()?.to_string();
        found.extend(notes_on(&above, Some(&view.attributes()), stored)?);
        let types: HashSet<_> = view.types()?.iter().map(|user| user.name().to_owned()).collect();
        for link in stored.links(Order::Name)? {
            let path = format!("{}/{}", above.trim_end_matches('/'), link.name);
            match shown(view, stored, &link)? {
                Shown::Group(inner) if self.chosen_groups.is_defined(&inner.id()?) => {
                    self.add_omissions(&inner, &stored.follow(&link)?.into_group()?, found)?;
                }
                Shown::Variable(variable) if self.chosen_variables.is_defined(&id_of(&variable)?) => {
                    found.extend(notes_on(&path, Some(&variable.attributes()), &stored.follow(&link)?)?);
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
