//! What a series asks of its files.

use esker_array::Selection;
use esker_error::{Error, Result};

use crate::tree::{Chunk, Id, Tree};
use crate::{Indices, Type};

/// A chunk that goes straight from its owner to an array's file.
pub type Borrowed<'a> = Option<(Id, Chunk<'a>)>;

/// An HDF5 file, a BP5 dataset, or the many of a file-based series.
pub trait Container: Send {
    /// Checks cheaply that this is a series, and says whether its writer has stored the root yet.
    fn check(&mut self) -> Result<bool> {
        Ok(self.root()?.is_some())
    }

    /// Makes an appender known to followers before it has anything to commit.
    fn announce(&mut self) -> Result<()> {
        Ok(())
    }

    /// The root's attributes, and the names of what lies beside the iterations. `None` until a writer has stored them.
    fn root(&mut self) -> Result<Option<Tree>>;

    fn indices(&mut self) -> Result<&Indices>;

    fn contains(&mut self, index: u64) -> Result<bool> {
        Ok(self.indices()?.contains(index))
    }

    /// Reads all but the elements of an iteration that exists.
    fn load(&mut self, index: u64) -> Result<Tree>;

    /// The next iteration for a linear reader that has `seen` some.
    fn next(&mut self, seen: &Indices) -> Result<Option<Tree>> {
        first_unseen(self.indices()?, seen).map(|index| self.load(index)).transpose()
    }

    /// Takes in what was committed since the last call, and says whether a writer may commit more.
    fn refresh(&mut self) -> Result<bool>;

    /// Why the iterations end early, if they do.
    fn damage(&self) -> Option<Error> {
        None
    }

    /// The elements of an array that is in the file.
    fn source(&mut self, tree: &Tree, id: Id) -> Result<Source>;

    /// Writes the chunks that wait, so that their owners can have them back. Readers see none of it yet.
    fn stage(&mut self, root: &Tree, tree: &mut Tree, borrowed: Borrowed<'_>) -> Result<()>;

    /// Lets readers see what was staged of iterations that are still open, if the format can.
    fn publish(&mut self, root: &Tree) -> Result<()>;

    /// Writes the rest of an iteration, and commits it.
    fn commit(&mut self, root: &Tree, tree: &mut Tree) -> Result<()>;

    /// Forgets what was staged of an iteration that no file has yet.
    fn discard(&mut self, _index: u64) {}

    /// Removes what the file has of an iteration.
    fn remove(&mut self, index: u64) -> Result<()>;

    fn close(self: Box<Self>, root: &Tree) -> Result<()>;
}

/// Iterations are mostly written in order, and then the answer needs no search.
pub fn first_unseen(indices: &Indices, seen: &Indices) -> Option<u64> {
    let earlier = || indices.iter().find(|&index| !seen.contains(index));
    indices.after(seen.last()).or_else(|| (indices.len() > seen.len()).then(earlier)?)
}

/// Reads an array while its series does other things.
pub type Source = Box<dyn FnOnce(Type, &Selection, &mut [u8]) -> Result<()>>;
