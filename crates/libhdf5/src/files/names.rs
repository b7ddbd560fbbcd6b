//! An open object's name, which links that move or go may have changed since it was opened.

use std::sync::atomic::Ordering;

use bstr::BString;

use super::listing::{Index, visit};
use super::location::join;
use super::{Location, Opened};
use crate::c::*;
use crate::plists;

/// How many moves are remembered. A name that an older one changed is searched for.
const MOST_MOVES: usize = 64;

impl Opened {
    pub(super) fn note_stale_paths(&self) {
        self.has_stale_paths.store(true, Ordering::Relaxed);
    }

    pub(super) fn note_move(&self, from: BString, to: BString) {
        let mut moves = self.moves.lock();
        if moves.len() == MOST_MOVES {
            moves.pop_front();
        }
        moves.push_back((from, to));
    }

    fn after_moves(&self, path: BString) -> BString {
        self.moves.lock().iter().fold(path, |path, (from, to)| match path.strip_prefix(&from[..]) {
            Some(rest @ ([] | [b'/', ..])) => [to, rest].concat().into(),
            _ => path,
        })
    }
}

impl Location {
    /// A path that leads to the object now, if any does. The one that it was opened by comes first.
    pub fn path(&self) -> Result<Option<BString>> {
        if self.name.is_some() && !self.file.has_stale_paths.load(Ordering::Relaxed) {
            return Ok(self.name.clone());
        }
        if self.object.link_count()? == 0 {
            return Ok(None);
        }
        let (root, access) = (self.file.top().root(), plists::defaults());
        let paths = &self.file.listings.paths;
        let met = paths.lock().get(&self.object.address()).cloned();
        let known = self.name.clone().into_iter().chain(met).chain(self.object.path().map(Into::into));
        let mut guesses = known.flat_map(|path| [path.clone(), self.file.after_moves(path)]);
        let mut found =
            guesses.find(|path| root.resolve(path, &access).is_ok_and(|it| it.object == self.object));
        if found.is_none() {
            // Each search goes twice as far as the last, so that naming every object takes few of them.
            let (enough, mut met) = (2 * paths.lock().len(), foldhash::HashMap::default());
            visit(&root, Index::BY_NAME, |path, _, child| {
                if let Some(child) = child.filter(|child| child.file.number == self.file.number) {
                    let path = met.entry(child.object.address()).or_insert(join(b"", path.to_bytes()));
                    found = found.take().or_else(|| (child.object == self.object).then(|| path.clone()));
                }
                Ok((found.is_some() && met.len() >= enough).into())
            })
            .or_else(|failure| found.as_ref().map(|_| 0).ok_or(failure))?;
            *paths.lock() = met;
        }
        Ok(found)
    }
}

calls! {
    fn H5Iget_name(id: hid_t, name: TextOut, size: usize) -> isize [ID CANTGET "can't retrieve object name"] {
        Ok(name.set_cut(&Location::of(id)?.path()?.unwrap_or_default(), size))
    }
}
