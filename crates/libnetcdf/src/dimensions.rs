//! Dimensions.

use std::ffi::c_int;

use esker_netcdf::Dimension;
use esker_netcdf::status::{EBADDIM, EBADTYPE, ENAMEINUSE, ENOTINDEFINE};

use crate::boundary::{Result, calls, require};
use crate::groups::{lineage, qualified, unlimited_ids};
use crate::place::Place;
use crate::pointers::{NameOut, Out, Text, TextOut, set_list};
use crate::session::Namespace;

pub fn dimension(place: &Place, dimid: c_int) -> Result<Dimension> {
    Ok(place.file.dimension_by_id(dimid)?.ok_or(EBADDIM)?)
}

pub fn ids(dimensions: &[Dimension]) -> Result<Vec<c_int>> {
    dimensions.iter().map(|dimension| Ok(dimension.id()?)).collect()
}

/// # Safety
/// `name` is good for a name, and `len` for one value.
unsafe fn inquire(ncid: c_int, dimid: c_int, name: TextOut, len: Out<usize>) -> Result {
    let dimension = dimension(&Place::of(ncid)?, dimid)?;
    // SAFETY: by this function's contract.
    unsafe {
        if !name.is_null() {
            name.set_name(&dimension.name()?);
        }
        len.set_with(|| Ok(dimension.len()? as usize))
    }
}

calls! {
    fn nc_def_dim(ncid: c_int, name: Text, len: usize, dimid: Out<c_int>) {
        let place = Place::of(ncid)?;
        if !place.is_classic() {
            place.require_writable()?;
        }
        require(place.is_defining() || !place.is_strict()?, ENOTINDEFINE)?;
        let added = place.group.add_dimension(place.new_name(name.required()?)?, Some(len as u64))?;
        place.begin_defining()?;
        dimid.set_with(|| Ok(added.id()?))
    }

    fn nc_rename_dim(ncid: c_int, dimid: c_int, name: Text) {
        let place = Place::of(ncid)?;
        place.require_writable()?;
        let name = place.new_name(name.required()?)?;
        if place.is_classic() {
            require(place.group.dimension(&name)?.is_none(), ENAMEINUSE)?;
            place.require_room(Namespace::Dimensions, &dimension(&place, dimid)?.name()?, &name)?;
        }
        dimension(&place, dimid)?.rename(name)?;
        place.changed()
    }

    /// Looks in the group and then above it, or else follows a full path.
    fn nc_inq_dimid(ncid: c_int, name: Text, dimid: Out<c_int>) {
        let (place, name) = (Place::of(ncid)?, name.required()?);
        let found = match if place.is_classic() { (None, name) } else { qualified(&place, name)? } {
            (Some(group), name) => group.dimension(name)?.ok_or(EBADTYPE)?,
            (None, name) => {
                place.group.visible_dimension(name)?.ok_or_else(|| place.absent(name, EBADDIM))?
            }
        };
        dimid.set_with(|| Ok(found.id()?))
    }

    fn nc_inq_dim(ncid: c_int, dimid: c_int, name: TextOut, len: Out<usize>) {
        inquire(ncid, dimid, name, len)
    }

    fn nc_inq_dimname(ncid: c_int, dimid: c_int, name: TextOut) {
        inquire(ncid, dimid, name, Out::NULL)
    }

    fn nc_inq_dimlen(ncid: c_int, dimid: c_int, len: Out<usize>) {
        inquire(ncid, dimid, Out::NULL, len)
    }

    fn nc_inq_dimids(ncid: c_int, count: Out<c_int>, dimids: Out<c_int>, include_parents: c_int) {
        let mut all = Vec::new();
        for group in lineage(&Place::of(ncid)?.group).take(if include_parents == 0 { 1 } else { usize::MAX })
        {
            all.extend(ids(&group.dimensions()?)?);
        }
        all.sort_unstable();
        set_list(count, dimids, &all);
        Ok(())
    }

    fn nc_inq_unlimdims(ncid: c_int, count: Out<c_int>, dimids: Out<c_int>) {
        unlimited_ids(&Place::of(ncid)?.group).map(|ids| set_list(count, dimids, &ids))
    }
}
