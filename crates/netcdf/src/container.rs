//! How the links and attributes of an HDF5 file answer to netCDF's view of it, for tools that must see both.

use bstr::BString;
use esker_error::Result;
use esker_hdf5::{Link, Object, Order, Target, scales};

use crate::netcdf4::{BARE_SCALE, CLASSIC_MODEL, COORDINATES, DIMENSION_ID, NON_COORDINATE, PROVENANCE};
use crate::{Attributes, Group, Variable};

/// What netCDF makes of a link.
pub enum Shown {
    Group(Group),
    Variable(Variable),
    /// One that is no variable.
    Dimension,
    /// A named type, which [`Group::types`] has if netCDF can describe it.
    Type,
    Not,
}

fn is_bare_scale(object: &Object) -> Result<bool> {
    Ok(scales::name(object)?.is_some_and(|name| name.starts_with(BARE_SCALE.as_bytes())))
}

/// netCDF-C has marked its files since version 4.4.1. Before that, only the dimensions tell.
pub fn is_netcdf(root: &esker_hdf5::Group) -> Result<bool> {
    if root.attribute(PROVENANCE)?.is_some() || root.attribute(CLASSIC_MODEL)?.is_some() {
        return Ok(true);
    }
    let is_dimension = |it: Object| Ok(it.attribute(DIMENSION_ID)?.is_some() || is_bare_scale(&it)?);
    // An object that cannot be read is left for the caller's walk to report.
    Ok(root.tracks_link_order()?
        && (root.links(Order::Creation)?.iter())
            .filter(|link| matches!(link.target, Target::Hard(_)))
            .any(|link| root.follow(link).and_then(is_dimension).unwrap_or(false)))
}

/// Whether Esker 0.1.0 died before it wrote each dimension scale's list of users. Any writer's commit writes them.
pub fn has_unlisted_users(root: &esker_hdf5::Group) -> Result<bool> {
    Ok(root.attribute(scales::REFERENCE_LIST)?.is_some())
}

/// `link` is in `stored`, which `view` shows.
pub fn shown(view: &Group, stored: &esker_hdf5::Group, link: &Link) -> Result<Shown> {
    if let Some(group) = view.group(&link.name)? {
        return Ok(Shown::Group(group));
    }
    let object = match stored.follow(link) {
        Err(error) if error.kind() == esker_error::ErrorKind::NotFound => return Ok(Shown::Not),
        other => other?,
    };
    if object.kind()? == esker_hdf5::Kind::Datatype {
        return Ok(Shown::Type);
    }
    if let Some(variable) = view.variable(link.name.strip_prefix(NON_COORDINATE).unwrap_or(&link.name))?
        && variable.dataset()?.is_some_and(|dataset| dataset.address() == object.address())
    {
        return Ok(Shown::Variable(variable));
    }
    let is_dimension = is_bare_scale(&object)? && view.dimension(&link.name)?.is_some();
    Ok(if is_dimension { Shown::Dimension } else { Shown::Not })
}

/// The attributes of `stored` that `view` lacks, in order of name, but for those that hold netCDF-4's own records.
pub fn hidden_attributes(view: Option<&Attributes>, stored: &Object) -> Result<Vec<BString>> {
    let listed = view.map(Attributes::list).transpose()?;
    let listed: foldhash::HashSet<_> =
        listed.iter().flat_map(|list| list.iter().map(|it| it.name())).collect();
    let is_scale = scales::is_scale(stored)?;
    let is_record = |name: &[u8]| match name {
        b"CLASS" | b"NAME" => is_scale,
        _ => {
            [b"DIMENSION_LIST", &b"REFERENCE_LIST"[..], PROVENANCE, COORDINATES, DIMENSION_ID, CLASSIC_MODEL]
                .contains(&name)
        }
    };
    let mut names = stored.attribute_names(Order::Name)?;
    names.retain(|name| !listed.contains(bstr::BStr::new(name)) && !is_record(name));
    Ok(names)
}
