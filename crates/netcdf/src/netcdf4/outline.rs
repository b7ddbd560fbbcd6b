//! The id of one variable or group, without a scan or a survey.
//!
//! An id counts the variables, or the groups, that come earlier in creation order. No index gives that count: links
//! may have been deleted, and some lead to bare dimensions or to types. So each earlier link is looked at, but only
//! as far as it takes to tell what it is, and for most variables that is not as far as their attributes.

use esker_error::Result;
use esker_hdf5::{Link, Order, Target};

use super::members::plain_type;
use super::tree::{Member, Outline, Tree};
use crate::model::{Key, ROOT};

/// The most links that are peeked at together.
const BATCH: usize = 48;

impl Tree {
    /// `None` if another link has led to the same group, which the survey guards against.
    fn outline(&mut self, group: Key) -> Result<Option<&mut Outline>> {
        let node = &mut self.groups[group];
        if node.contents.outline.is_none() {
            if !self.found.outlined.insert((node.object.file().name().to_owned(), node.object.address())) {
                return Ok(None);
            }
            let rest = node.object.links(Order::Creation)?.into_iter();
            node.contents.outline = Some(Box::new(Outline { rest, ..Outline::default() }));
        }
        Ok(node.contents.outline.as_deref_mut())
    }

    /// Peeks at the group's next links, as far as the one named `until`.
    fn peek_at_links(&mut self, group: Key, until: &[u8]) -> Result<()> {
        let node = &mut self.groups[group];
        let Some(outline) = node.contents.outline.as_mut().filter(|outline| outline.plain.is_empty()) else {
            return Ok(());
        };
        let links = &outline.rest.as_slice()[..outline.rest.len().min(BATCH)];
        let links = &links[..links.iter().position(|link| link.name == until).unwrap_or(links.len())];
        let hard = |link: &Link| if let Target::Hard(address) = link.target { Some(address) } else { None };
        let headers = node.object.file().peek_datasets(&links.iter().map_while(hard).collect::<Vec<_>>())?;
        // A dataset with a single axis may be a bare dimension.
        outline.plain.extend(headers.into_iter().map(|header| {
            header.is_some_and(|(space, stored)| {
                !space.null && space.shape.len() != 1 && plain_type(&stored).is_some()
            })
        }));
        Ok(())
    }

    /// Takes in the group's next link, and says whether there was one. The caller will stop at `until`.
    fn advance(&mut self, group: Key, until: &[u8]) -> Result<bool> {
        self.peek_at_links(group, until)?;
        let next = |outline: &mut Outline| Some((outline.rest.next()?, outline.plain.pop_front()));
        let Some((link, plain)) = self.outline(group)?.and_then(next) else { return Ok(false) };
        let mut look = || match self.groups[group].contents.members.get(&link.name) {
            Some(known) => Ok(Some(known.clone())),
            None if plain == Some(true) => Ok(None),
            None => self.classify(group, link.clone()).map(Some),
        };
        // The links after one that could not be read must not be counted without it.
        let member = look().inspect_err(|_| self.contents(group).outline = None)?;
        let Some(outline) = &mut self.groups[group].contents.outline else { return Ok(false) };
        match member {
            Some(Member::Group(child)) => outline.children.push(child),
            Some(Member::Dataset { variable: Some(key), .. }) if self.variables[key].datatype.is_none() => {
                outline.stopped_counting = true;
            }
            None | Some(Member::Dataset { variable: Some(_), .. }) if !outline.stopped_counting => {
                let id = outline.variables.len();
                outline.variables.insert(link.name, id);
            }
            _ => {}
        }
        Ok(true)
    }

    pub fn variable_id(&mut self, key: Key) -> Result<usize> {
        let node = self.variable(key)?;
        let (group, link) = (node.group, node.link.clone().unwrap_or_default());
        while !self.contents(group).numbered {
            let Some(outline) = self.outline(group)? else { break };
            if let Some(&id) = outline.variables.get(&link) {
                return Ok(id);
            }
            if outline.stopped_counting || !self.advance(group, &link)? {
                break;
            }
        }
        self.variables_in(group)?;
        Ok(self.variables[key].id)
    }

    /// How far the id of `child` lies beyond its parent's. Without a child, that of the next group not below it.
    fn offset(&mut self, parent: Key, child: Option<Key>) -> Result<Option<usize>> {
        let until = child.map(|child| self.groups[child].name.clone()).unwrap_or_default();
        loop {
            let Some(outline) = self.outline(parent)? else { return Ok(None) };
            if let Some(&offset) = child.and_then(|child| outline.offsets.get(&child)) {
                return Ok(Some(offset));
            }
            let next = 1 + outline.below;
            match outline.children.get(outline.offsets.len()).copied() {
                Some(other) if Some(other) == child => return Ok(Some(next)),
                Some(other) => {
                    let Some(size) = self.offset(other, None)? else { return Ok(None) };
                    let Some(outline) = self.outline(parent)? else { return Ok(None) };
                    outline.offsets.insert(other, next);
                    outline.below += size;
                }
                None if self.advance(parent, &until)? => {}
                None => return Ok(child.is_none().then_some(next)),
            }
        }
    }

    pub fn group_id(&mut self, key: Key) -> Result<i32> {
        self.group(key)?;
        let (mut id, mut child) = (0, key);
        while let Some(parent) = self.groups[child].parent.filter(|_| !self.found.surveyed) {
            let Some(offset) = self.offset(parent, Some(child))? else { break };
            (id, child) = (id + offset, parent);
        }
        if child == ROOT {
            return Ok(id as i32);
        }
        self.survey()?;
        Ok(self.group(key)?.contents.id)
    }
}
