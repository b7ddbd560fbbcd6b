//! Copying an attribute or a variable, perhaps to another file.

use std::ffi::c_int;

use esker_array::{Axis, Selection};
use esker_netcdf::status::{EBADDIM, EBADTYPE, EINDEFINE, ENOTNC4};
use esker_netcdf::{Attribute, Kind, Type};

use crate::attributes::{find, store};
use crate::boundary::{Result, calls, require, result_of};
use crate::files::{nc_enddef, nc_redef};
use crate::place::Place;
use crate::pointers::Text;
use crate::types::{are_equal, describe, search};
use crate::variables;

/// About how many bytes of a variable are held at once.
const PIECE: u64 = 16 << 20;

/// The type in the other file that has the same name and the same members.
fn counterpart(datatype: &Type, to: &Place) -> Result<Type> {
    let Type::User(user) = datatype else { return Ok(datatype.clone()) };
    let same = |id, name: &[u8]| {
        describe(to, id, |_, class| Ok(name == user.name() && are_equal(class, user.class())))
    };
    let found = to.datatype(search(to, same)?)?;
    // Elements are copied as they are, so their fields must lie at the same offsets.
    let Type::User(other) = &found else { return Err(EBADTYPE.into()) };
    let offsets = |at| (user.field_offset(at), other.field_offset(at));
    let aligned = (0..).map(offsets).take_while(|pair| pair.0.is_some()).all(|pair| pair.0 == pair.1);
    require(aligned && found.size() == datatype.size(), EBADTYPE).map(|()| found)
}

fn copy_attribute(attribute: &Attribute, to: &Place, varid: c_int) -> Result {
    store(to, varid, attribute.name(), &counterpart(attribute.datatype(), to)?, attribute.values())
}

calls! {
    fn nc_copy_att(ncid_in: c_int, varid_in: c_int, name: Text, ncid_out: c_int, varid_out: c_int) {
        let to = Place::of(ncid_out)?;
        if (ncid_in, varid_in) == (ncid_out, varid_out) {
            return Ok(());
        }
        copy_attribute(&find(&Place::of(ncid_in)?, varid_in, name)?, &to, varid_out)
    }

    /// The other file must have dimensions of the same names. It is left in data mode.
    fn nc_copy_var(ncid_in: c_int, varid: c_int, ncid_out: c_int) {
        let (source, to) = (Place::of(ncid_in)?.variable(varid)?, Place::of(ncid_out)?);
        let mut dimids = Vec::new();
        for axis in source.dimensions()? {
            dimids.push(to.group.visible_dimension(axis.name()?)?.ok_or(EBADDIM)?.id()?);
        }
        let datatype = source.datatype()?;
        require(
            to.file.kind()?.holds(&datatype) || !to.is_classic() || source.file().kind()? != Kind::Netcdf4,
            ENOTNC4,
        )?;
        let xtype = to.type_id(&counterpart(&datatype, &to)?);
        result_of(nc_redef(ncid_out)).or_else(|status| require(status.0 == EINDEFINE, status.0))?;
        let new_varid = variables::define(&to, &source.name()?, xtype, &dimids)?;
        source
            .attributes()
            .list()?
            .iter()
            .try_for_each(|attribute| copy_attribute(attribute, &to, new_varid))?;
        result_of(nc_enddef(ncid_out))?;

        let (target, shape) = (to.variable(new_varid)?, source.shape()?);
        let Some((&rows, rest)) = shape.split_first() else {
            return Ok(target.write(&Selection::all(&shape), &source.read_all()?)?);
        };
        let row = rest.iter().fold(datatype.size() as u64, |bytes, &len| bytes.saturating_mul(len));
        let step = (PIECE / row.max(1)).max(1);
        let mut selection = Selection::all(&shape);
        for start in (0..rows).step_by(step as usize) {
            selection.0[0] = Axis::range(start, step.min(rows - start));
            target.write(&selection, &source.read(&selection)?)?;
        }
        Ok(())
    }
}
