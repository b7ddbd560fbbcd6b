//! A reader's store: committed bytes, whatever a writer does meanwhile. It needs no lock, since it looks after it reads.

use std::ops::Range;
use std::sync::Arc;

use esker_error::{Error, Result};
use esker_store::{Held, Origin, Store};
use parking_lot::RwLock;

use super::found::{Found, Mark, TRIES, View};
use super::placement::Placement;
use crate::status::refusal;

/// The most to read between two looks at the log.
const STRETCH: usize = 4 << 20;

pub struct Follower {
    store: Arc<dyn Store>,
    placement: Placement,
    seen: RwLock<Arc<(View, Mark)>>,
}

pub fn expired() -> Error {
    refusal!(Expired, EIO, "snapshot expired: a writer has moved the values; refresh, or open the file again")
}

impl Follower {
    pub fn new(store: Arc<dyn Store>, placement: Placement, view: View, mark: Mark) -> Self {
        Self { store, placement, seen: RwLock::new(Arc::new((view, mark))) }
    }

    fn read_stretch(&self, offset: u64, out: &mut [u8]) -> Result<usize> {
        for _ in 0..TRIES {
            let seen = self.seen.read().clone();
            let read = seen.0.read_up_to(offset, out);
            if self.store.is_remote() || Mark::of(&*self.store)? == seen.1 {
                return read;
            }
            let Found { outline, view, mark, .. } = Found::of(&self.store)?;
            if !self.placement.is_kept_in(&outline.placement) {
                break;
            }
            let is_plain = seen.0.is_plain() && view.is_plain();
            *self.seen.write() = Arc::new((view, mark));
            if is_plain {
                return read;
            }
        }
        Err(expired())
    }
}

impl Store for Follower {
    fn name(&self) -> String {
        self.store.name()
    }

    fn is_remote(&self) -> bool {
        self.store.is_remote()
    }

    fn origin(&self) -> Option<Origin> {
        self.store.origin()
    }

    fn size(&self) -> Result<u64> {
        self.store.size()
    }

    fn read_up_to(&self, offset: u64, out: &mut [u8]) -> Result<usize> {
        let (stretch, mut done) = (if self.is_remote() { usize::MAX } else { STRETCH }, 0);
        for out in out.chunks_mut(stretch) {
            let len = self.read_stretch(offset + done as u64, out)?;
            done += len;
            if len < out.len() {
                break;
            }
        }
        Ok(done)
    }

    fn hold(&self, ranges: &[Range<u64>]) -> Result<Held> {
        self.store.hold(ranges)
    }

    fn gathers(&self) -> Result<bool> {
        self.store.gathers()
    }
}
