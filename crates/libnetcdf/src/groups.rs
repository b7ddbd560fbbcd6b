//! Groups, and the counts of what is in one.

use std::ffi::c_int;

use esker_netcdf::status::{EBADGRPID, EINVAL, ENOGRP, ESTRICTNC3};
use esker_netcdf::{Group, checked_name};

use crate::boundary::{Result, Status, calls, require, result_of};
use crate::place::Place;
use crate::pointers::{NameOut, Out, Text, TextOut, set_list};

fn child(group: &Group, name: &[u8]) -> Result<Group> {
    // Plain HDF5 can hold a name that netCDF would not give.
    group.group(name)?.map_or_else(|| checked_name(name).map_err(Status::from).and(Err(ENOGRP.into())), Ok)
}

/// Follows a path down from `start`, even one that begins with a slash.
pub fn descend(start: Group, path: &[u8]) -> Result<Group> {
    let mut names = path.split(|&byte| byte == b'/').filter(|name| !name.is_empty());
    names.try_fold(start, |group, name| child(&group, name))
}

/// Splits `/a/b/name` into its group and its name. Any other text is a name, if it has no slash.
pub fn qualified<'a>(place: &Place, text: &'a [u8]) -> Result<(Option<Group>, &'a [u8])> {
    let Some(at) = text.iter().rposition(|&byte| byte == b'/') else { return Ok((None, text)) };
    require(text[0] == b'/' && at > 0, EINVAL)?;
    Ok((Some(descend(place.file.root(), &text[..at])?), &text[at + 1..]))
}

pub fn unlimited_ids(group: &Group) -> Result<Vec<c_int>> {
    let mut found = Vec::new();
    for dimension in group.dimensions()? {
        if dimension.is_unlimited()? {
            found.push(dimension.id()?);
        }
    }
    Ok(found)
}

pub fn lineage(group: &Group) -> impl Iterator<Item = Group> + use<> {
    std::iter::successors(Some(group.clone()), Group::parent)
}

/// # Safety
/// `name` is good for a string, and `found` for one value.
unsafe fn find(ncid: c_int, name: Text, found: Out<c_int>) -> Result {
    let place = Place::of(ncid)?;
    // SAFETY: by this function's contract.
    unsafe {
        let group = match name.bytes() {
            Some(name) if !place.is_classic() => child(&place.group, name)?,
            _ => place.file.root(),
        };
        found.set_with(|| place.ncid_of(group))
    }
}

/// # Safety
/// Each pointer is good for one value.
unsafe fn inquire(
    ncid: c_int,
    dims: Out<c_int>,
    vars: Out<c_int>,
    atts: Out<c_int>,
    unlimited: Out<c_int>,
) -> Result {
    let group = Place::of(ncid)?.group;
    // SAFETY: by this function's contract.
    unsafe {
        dims.set_with(|| Ok(group.dimensions()?.len() as c_int))?;
        vars.set_with(|| Ok(group.variable_count()? as c_int))?;
        atts.set_with(|| Ok(group.attributes().list()?.len() as c_int))?;
        unlimited.set_with(|| Ok(unlimited_ids(&group)?.first().copied().unwrap_or(-1)))
    }
}

calls! {
    fn nc_inq(ncid: c_int, ndims: Out<c_int>, nvars: Out<c_int>, natts: Out<c_int>, unlimited: Out<c_int>) {
        inquire(ncid, ndims, nvars, natts, unlimited)
    }

    fn nc_inq_ndims(ncid: c_int, ndims: Out<c_int>) {
        inquire(ncid, ndims, Out::NULL, Out::NULL, Out::NULL)
    }

    fn nc_inq_nvars(ncid: c_int, nvars: Out<c_int>) {
        inquire(ncid, Out::NULL, nvars, Out::NULL, Out::NULL)
    }

    fn nc_inq_natts(ncid: c_int, natts: Out<c_int>) {
        inquire(ncid, Out::NULL, Out::NULL, natts, Out::NULL)
    }

    fn nc_inq_unlimdim(ncid: c_int, dimid: Out<c_int>) {
        inquire(ncid, Out::NULL, Out::NULL, Out::NULL, dimid)
    }

    fn nc_def_grp(ncid: c_int, name: Text, new_ncid: Out<c_int>) {
        let place = Place::of_netcdf4(ncid)?;
        let name = place.new_name(name.required()?)?;
        require(!place.is_strict()?, ESTRICTNC3)?;
        place.begin_defining()?;
        place.ncid_of(place.group.add_group(name)?).map(|id| new_ncid.set(id))
    }

    fn nc_rename_grp(ncid: c_int, name: Text) {
        let place = Place::of_netcdf4(ncid)?;
        place.require_writable()?;
        let parent = place.group.parent().ok_or(EBADGRPID)?;
        let name = Place::of(place.ncid_of(parent)?)?.new_name(name.required()?)?;
        place.group.rename(name)?;
        place.begin_defining()
    }

    fn nc_inq_ncid(ncid: c_int, name: Text, group_ncid: Out<c_int>) {
        find(ncid, name, group_ncid)
    }

    fn nc_inq_grp_ncid(ncid: c_int, name: Text, group_ncid: Out<c_int>) {
        find(ncid, name, group_ncid)
    }

    fn nc_inq_grp_full_ncid(ncid: c_int, path: Text, group_ncid: Out<c_int>) {
        let place = Place::of(ncid)?;
        require(!place.is_classic(), ENOGRP)?;
        let group = descend(place.group.clone(), path.required()?)?;
        require(group != place.group || group.parent().is_none(), ENOGRP)?;
        group_ncid.set_with(|| place.ncid_of(group))
    }

    fn nc_inq_grps(ncid: c_int, count: Out<c_int>, ncids: Out<c_int>) {
        let place = Place::of(ncid)?;
        let groups = place.group.groups()?;
        if ncids.is_null() {
            count.set(groups.len() as c_int);
            return Ok(());
        }
        let ids: Result<Vec<c_int>> = groups.into_iter().map(|group| place.ncid_of(group)).collect();
        ids.map(|ids| set_list(count, ncids, &ids))
    }

    fn nc_inq_grp_parent(ncid: c_int, parent_ncid: Out<c_int>) {
        let place = Place::of(ncid)?;
        let parent = place.group.parent().ok_or(ENOGRP)?;
        parent_ncid.set_with(|| place.ncid_of(parent))
    }

    fn nc_inq_grpname(ncid: c_int, name: TextOut) {
        name.set_name(&Place::of(ncid)?.group.name()?);
        Ok(())
    }

    fn nc_inq_grpname_full(ncid: c_int, len: Out<usize>, path: TextOut) {
        let full = Place::of(ncid)?.group.path()?;
        len.set(full.len());
        path.set_text(&full);
        Ok(())
    }

    fn nc_inq_grpname_len(ncid: c_int, len: Out<usize>) {
        result_of(nc_inq_grpname_full(ncid, len, Out::NULL))
    }
}
