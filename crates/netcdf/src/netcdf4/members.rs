//! Finding out what a group's links are: one by name, or all in a scan.

use bstr::{BString, ByteSlice};
use esker_array::{Class, Datatype};
use esker_error::{ErrorKind, Result};
use esker_hdf5::{Dataset, Link, Object, Order, Target, UNLIMITED, scales};

use super::attributes::{DIMENSION_ID, numbers};
use super::datatypes::{atomic, is_user_class};
use super::tree::{DimensionNode, GroupNode, Identity, Life, Member, Scale, Tree, VariableNode, seat};
use crate::Type;
use crate::model::Key;
use crate::status::require;

/// Comes before the link name of a variable that shares a dimension's name without being its coordinate.
pub const NON_COORDINATE: &[u8] = b"_nc4_non_coord_";
/// Starts the `NAME` of a scale that is no variable.
pub const BARE_SCALE: &str = "This is a netCDF dimension but not a netCDF variable.";

pub const MAX_DEPTH: usize = 256;
/// Groups that several links lead to can make a small file look endless.
const MAX_REPEATED_LINKS: usize = 1 << 14;

/// A variable's type, unless only the survey can tell it.
pub fn plain_type(stored: &Datatype) -> Option<Type> {
    // netCDF-C lists a float that is wider than a double as a string, which then cannot be read.
    let is_text = matches!((&stored.class, stored.size), (Class::Text(_), 2..) | (Class::Float(_), 9..));
    if is_text { Some(Type::String) } else { atomic(stored) }
}

impl Tree {
    /// The group, then its parent, and so on.
    pub fn lineage(&self, group: Key) -> impl Iterator<Item = Key> {
        std::iter::successors(Some(group), |&group| self.groups[group].parent)
    }

    /// What the link of this name is. Not for use after the survey.
    pub fn member(&mut self, group: Key, name: &[u8]) -> Result<Option<Member>> {
        let node = &self.groups[group];
        let known = node.contents.members.get(name.as_bstr());
        if known.is_some() || node.contents.scan.is_some() || name.is_empty() || name.contains(&b'/') {
            return Ok(known.cloned());
        }
        node.object.link(name)?.map(|link| self.classify(group, link)).transpose()
    }

    pub fn classify(&mut self, group: Key, link: Link) -> Result<Member> {
        let mut classify = || match self.groups[group].object.follow(&link) {
            // A link that leads nowhere holds nothing to show.
            Err(error) if error.kind() == ErrorKind::NotFound && !matches!(link.target, Target::Hard(_)) => {
                Ok(Member::Skipped)
            }
            Err(error) => Err(error),
            Ok(object) => match object.kind()? {
                esker_hdf5::Kind::Group => self.read_group(group, &link.name, object),
                esker_hdf5::Kind::Dataset => self.read_dataset(group, &link.name, object.into_dataset()?),
                esker_hdf5::Kind::Datatype => Ok(Member::Type(object)),
            },
        };
        let member = classify().map_err(|error| error.in_object(&link.name))?;
        self.contents(group).members.insert(link.name, member.clone());
        Ok(member)
    }

    fn read_group(&mut self, parent: Key, name: &BString, object: Object) -> Result<Member> {
        let same = |other: &Object| {
            other.address() == object.address() && other.file().name() == object.file().name()
        };
        if self.lineage(parent).any(|ancestor| same(&self.groups[ancestor].object)) {
            return Ok(Member::Skipped);
        }
        let shallow = self.lineage(parent).count() < MAX_DEPTH;
        require!(shallow, Limit, EHDFERR, "groups are nested more than {MAX_DEPTH} deep");
        let former = self.former(parent, Identity::Group(object.address()));
        let former =
            former.filter(|&key| self.groups[key].name == *name || self.groups[key].object.is_valid());
        let (life, contents) = Default::default();
        let node = GroupNode {
            life,
            parent: Some(parent),
            name: name.clone(),
            object: object.into_group()?,
            contents,
        };
        Ok(Member::Group(seat(&mut self.groups, former, |node| node.life, node)))
    }

    fn read_dataset(&mut self, group: Key, link: &BString, dataset: Dataset) -> Result<Member> {
        let (space, stored) = (dataset.space()?, dataset.datatype()?);
        if space.null {
            return Ok(Member::Skipped);
        }
        let mut dimension = None;
        if !space.shape.is_empty() && scales::is_scale(&dataset)? {
            let bare = space.shape.len() == 1
                && scales::name(&dataset)?.is_some_and(|name| name.starts_with(BARE_SCALE.as_bytes()));
            let stated_id =
                numbers(&dataset, DIMENSION_ID)?.first().copied().filter(|id| (0..i32::MAX).contains(id));
            let unlimited = space.max_shape[0] == UNLIMITED || space.shape[0] == 0;
            dimension = Some(self.seat_dimension(DimensionNode {
                life: Life::default(),
                group,
                name: link.clone(),
                stated_id,
                id: None,
                repeats: false,
                len: if bare && unlimited { 0 } else { space.shape[0] },
                unlimited,
                longest: None,
                scale: Scale::Bare { dataset: dataset.clone(), link: link.clone() },
            }));
            if bare {
                return Ok(Member::Dataset { dimension, variable: None });
            }
        }
        let former = self.former(group, Identity::Variable(dataset.address())).filter(|&key| {
            let old = &self.variables[key];
            old.link.as_ref() == Some(link) || old.former_dataset.as_ref().is_some_and(|old| old.is_valid())
        });
        let node = VariableNode {
            group,
            name: link.strip_prefix(NON_COORDINATE).filter(|rest| !rest.is_empty()).unwrap_or(link).into(),
            link: Some(link.clone()),
            dataset: Some(dataset),
            datatype: plain_type(&stored),
            scale_of: dimension,
            ..VariableNode::default()
        };
        let variable = seat(&mut self.variables, former, |node| node.life, node);
        if let Some(dimension) = dimension {
            self.dimensions[dimension].scale = Scale::Coordinate(variable);
        }
        Ok(Member::Dataset { dimension, variable: Some(variable) })
    }

    /// Looks at every link of a group. This lists its groups, its scales, and its variables if all are atomic.
    pub fn scan(&mut self, group: Key) -> Result<()> {
        if self.group(group)?.contents.scan.is_some() {
            return Ok(());
        }
        let object = &self.groups[group].object;
        let links = object.links_to_follow(Order::Creation)?;
        if !self.found.scanned.insert((object.file().name().to_owned(), object.address())) {
            self.found.repeated_links += links.len();
            let few = self.found.repeated_links <= MAX_REPEATED_LINKS;
            require!(few, Limit, EHDFERR, "links lead to the same groups too many times");
        }
        let (mut names, mut members) = (Vec::with_capacity(links.len()), Vec::with_capacity(links.len()));
        self.contents(group).members.reserve(links.len());
        for link in links {
            names.push(link.name.clone());
            members.push(match self.contents(group).members.get(&link.name) {
                Some(known) => known.clone(),
                None => self.classify(group, link)?,
            });
        }
        let contents = self.contents(group);
        contents.scan = Some(names);
        for member in members {
            match member {
                Member::Group(key) => contents.groups.keys.push(key),
                Member::Dataset { dimension, variable } => {
                    contents.dimensions.keys.extend(dimension);
                    contents.variables.keys.extend(variable);
                }
                Member::Type(_) | Member::Skipped => {}
            }
        }
        if self.groups[group]
            .contents
            .variables
            .keys
            .iter()
            .all(|&key| self.variables[key].datatype.is_some())
        {
            self.number_variables(group);
        }
        Ok(())
    }

    /// Drops the variables that have no type, and gives the others their ids.
    pub fn number_variables(&mut self, group: Key) {
        let contents = &mut self.groups[group].contents;
        contents.variables.keys.retain(|&key| self.variables[key].datatype.is_some());
        contents.variables.keys.iter().enumerate().for_each(|(id, &key)| self.variables[key].id = id);
        contents.numbered = true;
    }

    pub fn variables_in(&mut self, group: Key) -> Result<&[Key]> {
        self.scan(group)?;
        if !self.contents(group).numbered {
            self.survey()?;
        }
        Ok(&self.contents(group).variables.keys)
    }

    pub fn find_group(&mut self, group: Key, name: &[u8]) -> Result<Option<Key>> {
        self.group(group)?;
        if self.found.surveyed {
            return Ok(self.contents(group).groups.named.get(name.as_bstr()).copied());
        }
        Ok(if let Some(Member::Group(key)) = self.member(group, name)? { Some(key) } else { None })
    }

    pub fn find_variable(&mut self, group: Key, name: &[u8]) -> Result<Option<Key>> {
        self.group(group)?;
        if !self.found.surveyed {
            let mut member = self.member(group, name)?;
            if !matches!(member, Some(Member::Dataset { variable: Some(_), .. })) {
                member = self.member(group, &[NON_COORDINATE, name].concat())?;
            }
            let Some(Member::Dataset { variable: Some(key), .. }) = member else { return Ok(None) };
            let node = &self.variables[key];
            if node.datatype.is_some() {
                return Ok((node.name == name).then_some(key));
            }
            if !node.dataset.as_ref().map(Dataset::datatype).transpose()?.is_some_and(|t| is_user_class(&t)) {
                return Ok(None);
            }
            self.survey()?;
        }
        Ok(self.contents(group).variables.named.get(name.as_bstr()).copied())
    }

    pub fn find_dimension(&mut self, group: Key, name: &[u8]) -> Result<Option<Key>> {
        self.group(group)?;
        if !self.found.surveyed {
            if let Some(Member::Dataset { dimension: Some(key), .. }) = self.member(group, name)? {
                return Ok(Some(key));
            }
            if !name.starts_with(b"phony_dim_") {
                return Ok(None);
            }
            self.survey()?;
        }
        Ok(self.contents(group).dimensions.named.get(name.as_bstr()).copied())
    }
}
