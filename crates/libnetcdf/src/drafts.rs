//! Types that are being defined.
//!
//! C defines a type member by member and gets its id at the start, but the data model takes a type whole. So a type
//! is a draft until something uses it, and the ids of drafts are given here.

use bstr::BString;
use esker_netcdf::status::ETYPDEFINED;
use esker_netcdf::{FIRST_USER_TYPE, Group, TypeClass, UserType};

use crate::boundary::{Result, require};
use crate::pointers::nc_type;

pub struct Draft {
    pub group: Group,
    pub name: BString,
    pub class: TypeClass,
    made: Option<UserType>,
}

impl Draft {
    fn is_empty(&self) -> bool {
        match &self.class {
            TypeClass::Compound { fields, .. } => fields.is_empty(),
            TypeClass::Enum { members, .. } => members.is_empty(),
            TypeClass::Opaque { .. } | TypeClass::Vlen { .. } => false,
        }
    }

    fn make(&mut self) -> Result<UserType> {
        if let Some(made) = &self.made {
            return Ok(made.clone());
        }
        Ok(self.made.insert(self.group.add_type(&self.name, self.class.clone())?).clone())
    }
}

/// The types that were defined since the file was opened.
#[derive(Default)]
pub struct Drafts {
    /// The id of the first. Those before it are the file's.
    first: nc_type,
    list: Vec<Draft>,
}

impl Drafts {
    pub fn add(&mut self, group: &Group, name: BString, class: TypeClass) -> Result<nc_type> {
        if self.list.is_empty() {
            self.first = FIRST_USER_TYPE + group.file().type_count()? as nc_type;
        }
        self.list.push(Draft { group: group.clone(), name, class, made: None });
        Ok(self.first + self.list.len() as nc_type - 1)
    }

    /// Whether an id of the data model's, or of C's, is that of a type that the file had when it was opened.
    pub fn precede(&self, id: nc_type) -> bool {
        self.list.is_empty() || id < self.first
    }

    fn index(&self, id: nc_type) -> Option<usize> {
        usize::try_from(id.checked_sub(self.first)?).ok().filter(|&at| at < self.list.len())
    }

    pub fn get(&self, id: nc_type) -> Option<&Draft> {
        self.index(id).map(|at| &self.list[at])
    }

    /// The members of a type that can still take more.
    pub fn open(&mut self, id: nc_type) -> Result<&mut TypeClass> {
        let at = self.index(id).ok_or(ETYPDEFINED)?;
        require(self.list[at].made.is_none(), ETYPDEFINED).map(|()| &mut self.list[at].class)
    }

    pub fn in_group<'a>(&'a self, group: &'a Group) -> impl Iterator<Item = (nc_type, &'a Draft)> {
        (self.first..).zip(&self.list).filter(move |(_, draft)| draft.group == *group)
    }

    /// Puts a draft in the file. The order there gives the ids at the next opening, so earlier drafts go first,
    /// but for those that are plainly unfinished: the empty ones, and `building`.
    pub fn make(&mut self, id: nc_type, building: Option<nc_type>) -> Result<Option<UserType>> {
        let Some(at) = self.index(id) else { return Ok(None) };
        if self.list[at].made.is_none() {
            for (id, earlier) in (self.first..).zip(&mut self.list[..at]) {
                if Some(id) != building && !earlier.is_empty() {
                    earlier.make()?;
                }
            }
        }
        self.list[at].make().map(Some)
    }

    /// The id by which C knows a type.
    pub fn id_of(&self, user: &UserType) -> nc_type {
        let mut all = (self.first..).zip(&self.list);
        all.find(|(_, draft)| draft.made.as_ref() == Some(user)).map_or(user.id(), |(id, _)| id)
    }

    /// Puts every draft in the file that can be, and reports the first that cannot.
    pub fn finish(&mut self) -> Result {
        let unmade = self.list.iter_mut().filter(|draft| draft.made.is_none());
        unmade.map(|draft| draft.make().map(drop)).fold(Ok(()), Result::and)
    }
}
