//! Defining, finding and describing variables.

use std::ffi::c_int;

use esker_netcdf::status::{EBADTYPE, EINVAL, EMAXDIMS, ENAMEINUSE, ENOTVAR, ESTRICTNC3};
use esker_netcdf::{Dimension, Kind};

use crate::boundary::{Result, calls, require, result_of};
use crate::constants::{NC_DOUBLE, NC_GLOBAL, NC_MAX_VAR_DIMS, NC_NAT};
use crate::dimensions::{dimension, ids};
use crate::place::Place;
use crate::pointers::{In, NameOut, Out, Text, TextOut, nc_type};
use crate::session::Namespace;

fn count_attributes(place: &Place, varid: c_int) -> Result<c_int> {
    Ok(place.attribute_list(varid)?.len() as c_int)
}

/// For a file in define mode.
pub fn define(place: &Place, name: &[u8], xtype: nc_type, dimids: &[c_int]) -> Result<c_int> {
    let name = place.new_name(name)?;
    require(xtype <= NC_DOUBLE || place.file.kind()? != Kind::Netcdf4Classic, ESTRICTNC3)?;
    let datatype = place.datatype(xtype)?;
    let axes: Vec<Dimension> = dimids.iter().map(|&id| dimension(place, id)).collect::<Result<_>>()?;
    let variable = place.group.add_variable(name, &datatype, &axes)?;
    let id = variable.id()?;
    if !place.is_classic() {
        let mut state = place.state();
        state.defined.insert(place.key(id), variable.storage()?);
        state.unended.entry(place.group_id()).or_insert(id..id).end = id + 1;
    }
    Ok(id)
}

calls! {
    fn nc_def_var(
        ncid: c_int, name: Text, xtype: nc_type, ndims: c_int, dimids: In<c_int>, varid: Out<c_int>,
    ) {
        let place = Place::of(ncid)?;
        place.begin_defining()?;
        require(xtype > NC_NAT, EBADTYPE)?;
        require(ndims <= NC_MAX_VAR_DIMS, EMAXDIMS)?;
        let dimids = dimids.slice(usize::try_from(ndims).map_err(|_| EINVAL)?)?;
        define(&place, name.required()?, xtype, dimids).map(|id| varid.set(id))
    }

    fn nc_rename_var(ncid: c_int, varid: c_int, name: Text) {
        let place = Place::of(ncid)?;
        place.require_writable()?;
        let (name, variable) = (place.new_name(name.required()?)?, place.variable(varid));
        let taken = place.group.variable(&name)?.is_some();
        require(!taken || (variable.is_err() && !place.is_classic()), ENAMEINUSE)?;
        let variable = variable?;
        place.require_room(Namespace::Variables, &variable.name()?, &name)?;
        variable.rename(name)?;
        place.changed()
    }

    /// Finds the name through the file's index. The id is the one that netCDF-C gives.
    fn nc_inq_varid(ncid: c_int, name: Text, varid: Out<c_int>) {
        let (place, name) = (Place::of(ncid)?, name.required()?);
        let found = place.group.variable(name)?.ok_or_else(|| place.absent(name, ENOTVAR))?;
        varid.set_with(|| place.varid_of(found))
    }

    fn nc_inq_varids(ncid: c_int, count: Out<c_int>, varids: Out<c_int>) {
        let total = Place::of(ncid)?.group.variable_count()? as c_int;
        count.set(total);
        varids.fill(0..total);
        Ok(())
    }

    fn nc_inq_var(
        ncid: c_int, varid: c_int, name: TextOut, xtype: Out<nc_type>, ndims: Out<c_int>, dimids: Out<c_int>,
        natts: Out<c_int>,
    ) {
        let place = Place::of(ncid)?;
        if varid == NC_GLOBAL && !natts.is_null() && !place.is_classic() {
            return natts.set_with(|| count_attributes(&place, varid));
        }
        let variable = place.variable(varid)?;
        if !name.is_null() {
            name.set_name(&variable.name()?);
        }
        xtype.set_with(|| Ok(place.type_id(&variable.datatype()?)))?;
        ndims.set_with(|| Ok(variable.extent()?.len() as c_int))?;
        if !dimids.is_null() {
            dimids.fill(ids(&variable.dimensions()?)?);
        }
        natts.set_with(|| count_attributes(&place, varid))
    }

    fn nc_inq_varname(ncid: c_int, varid: c_int, name: TextOut) {
        result_of(nc_inq_var(ncid, varid, name, Out::NULL, Out::NULL, Out::NULL, Out::NULL))
    }

    fn nc_inq_vartype(ncid: c_int, varid: c_int, xtype: Out<nc_type>) {
        result_of(nc_inq_var(ncid, varid, Out::NULL, xtype, Out::NULL, Out::NULL, Out::NULL))
    }

    fn nc_inq_varndims(ncid: c_int, varid: c_int, ndims: Out<c_int>) {
        result_of(nc_inq_var(ncid, varid, Out::NULL, Out::NULL, ndims, Out::NULL, Out::NULL))
    }

    fn nc_inq_vardimid(ncid: c_int, varid: c_int, dimids: Out<c_int>) {
        result_of(nc_inq_var(ncid, varid, Out::NULL, Out::NULL, Out::NULL, dimids, Out::NULL))
    }

    fn nc_inq_varnatts(ncid: c_int, varid: c_int, natts: Out<c_int>) {
        count_attributes(&Place::of(ncid)?, varid).map(|count| natts.set(count))
    }
}
