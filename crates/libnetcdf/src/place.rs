//! A group of an open file, and the ids of what is in it.

use std::ffi::c_int;
use std::ops::Deref;
use std::sync::Arc;

use bstr::BString;
use esker_netcdf::status::*;
use esker_netcdf::{Attribute, Attributes, FIRST_USER_TYPE, Group, Type, Variable};

use crate::boundary::{Result, require};
use crate::constants::NC_GLOBAL;
use crate::pointers::nc_type;
use crate::session::{Session, VariableId};
use crate::table;

/// What an `ncid` names.
pub struct Place {
    session: Arc<Session>,
    pub group: Group,
    ncid: c_int,
}

impl Deref for Place {
    type Target = Session;

    fn deref(&self) -> &Session {
        &self.session
    }
}

impl Place {
    pub fn of(ncid: c_int) -> Result<Self> {
        let session = table::get(ncid)?;
        let group = match ncid & 0xffff {
            0 => session.file.root(),
            id => {
                let known = session.state().groups.get(&id).cloned();
                known.map_or_else(|| session.file.group_by_id(id), |group| Ok(Some(group)))?.ok_or(EBADID)?
            }
        };
        Ok(Self { session, group, ncid })
    }

    /// For a call that classic files do not have.
    pub fn of_netcdf4(ncid: c_int) -> Result<Self> {
        Self::of(ncid).and_then(|place| place.require_netcdf4().map(|()| place))
    }

    pub fn group_id(&self) -> c_int {
        self.ncid & 0xffff
    }

    /// The `ncid` of a group in this file.
    pub fn ncid_of(&self, group: Group) -> Result<c_int> {
        let id = group.id()?;
        require(id <= 0xffff, EBADGRPID)?;
        self.state().groups.entry(id).or_insert(group);
        Ok(self.ncid & !0xffff | id)
    }

    pub fn key(&self, varid: c_int) -> VariableId {
        (self.group_id(), varid)
    }

    /// The `varid` of a variable in this group.
    pub fn varid_of(&self, variable: Variable) -> Result<c_int> {
        let id = variable.id()?;
        self.state().variables.insert(self.key(id), variable);
        Ok(id)
    }

    pub fn variable(&self, varid: c_int) -> Result<Variable> {
        if let Some(known) = self.state().variables.get(&self.key(varid)) {
            return Ok(known.clone());
        }
        Ok(self.group.variable_by_id(varid)?.ok_or(ENOTVAR)?)
    }

    pub fn attributes(&self, varid: c_int) -> Result<Attributes> {
        Ok(if varid == NC_GLOBAL { self.group.attributes() } else { self.variable(varid)?.attributes() })
    }

    pub fn attribute_list(&self, varid: c_int) -> Result<Arc<Vec<Attribute>>> {
        let attributes = self.attributes(varid)?;
        if self.file.is_writable() || self.is_classic() {
            return Ok(attributes.list()?);
        }
        let mut state = self.state();
        Ok(state.listed.insert((self.key(varid), attributes.list()?)).1.clone())
    }

    /// Checks and normalises the name of a new dimension, variable or group, which a draft type may have taken.
    pub fn new_name(&self, name: &[u8]) -> Result<BString> {
        let name = esker_netcdf::checked_name(name)?;
        let taken = self.state().drafts.in_group(&self.group).any(|(_, draft)| draft.name == name);
        require(!taken, ENAMEINUSE).map(|()| name)
    }

    /// The type that C knows by `id`. From here on it takes no more members.
    pub fn datatype(&self, id: nc_type) -> Result<Type> {
        self.member_type(id, None)
    }

    /// As [`Self::datatype`], for a part of the type that is being built.
    pub fn member_type(&self, id: nc_type, building: Option<nc_type>) -> Result<Type> {
        if id < FIRST_USER_TYPE {
            return Ok(Type::atomic(id).ok_or(EBADTYPE)?);
        }
        match self.state().drafts.make(id, building)? {
            Some(made) => Ok(Type::User(made)),
            None => Ok(self.file.type_by_id(id)?.ok_or(EBADTYPE)?),
        }
    }

    /// The id by which C knows a type.
    pub fn type_id(&self, datatype: &Type) -> nc_type {
        let Type::User(user) = datatype else { return datatype.id() };
        self.state().drafts.id_of(user)
    }
}
