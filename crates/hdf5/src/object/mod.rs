//! What every object has: a header, and tables of links and of attributes.

mod attribute;
pub mod catalog;
pub mod messages;
pub mod reference;

use std::sync::OnceLock;

use esker_error::{Result, fail};

pub use attribute::{Attribute, AttributeRef, DIMENSION_LIST, REFERENCE_LIST};

use crate::format::Extent;
use crate::format::header::{Header, kind};
use crate::journal::Stage;
use crate::pager::Pager;
use crate::structures::heap::append::Tails;
use catalog::{Catalog, Changes, DenseCatalog};
use messages::CONTINUATION;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Group,
    Dataset,
    Datatype,
}

/// An object's header in memory, with the changes that the journal does not have yet.
#[derive(Default)]
pub struct Metadata {
    pub header: Header,
    /// Whether the header differs from the journal's.
    pub header_changed: bool,
    /// Whether its dataspace or its layout does, which `header_changed` need not tell.
    pub shape_changed: bool,
    /// Whether its count of links does.
    pub recounted: bool,
    /// Whether it was made to hold more attributes in its header than is usual.
    pub is_roomy: bool,
    /// Whether an attribute has gone straight into the header.
    pub gained_attribute: bool,
    /// The number of the first message in the continuation, if this handle has stored one.
    pub continued_at: Option<usize>,
    /// Links, then attributes.
    pub changes: [Option<Box<Changes>>; 2],
    pub dense: [OnceLock<Box<DenseCatalog>>; 2],
}

impl Metadata {
    pub fn read(pager: &Pager, address: u64) -> Result<Self> {
        Ok(Self { header: messages::header(pager, address)?, ..Self::default() })
    }

    pub fn kind(&self) -> Result<Kind> {
        let has = |kind| self.header.find(kind).is_some();
        if has(kind::SYMBOL_TABLE) || has(kind::LINK_INFO) {
            Ok(Kind::Group)
        } else if has(kind::DATATYPE) {
            Ok(if has(kind::DATASPACE) { Kind::Dataset } else { Kind::Datatype })
        } else {
            fail!(Damaged, "damaged object header: it is of no group, dataset or datatype")
        }
    }

    /// Whether a link or an attribute differs from the journal's.
    pub fn has_changed_entries(&self) -> bool {
        self.gained_attribute || self.changes.iter().any(Option::is_some)
    }

    /// Writes the changes to the journal. The commit patches the header at `stage`.
    pub fn store(&mut self, pager: &mut Pager, tails: &mut Tails, address: u64, stage: Stage) -> Result<()> {
        Catalog::Links.store(pager, tails, self)?;
        Catalog::Attributes.store(pager, tails, self)?;
        let recounted = std::mem::take(&mut self.recounted);
        self.gained_attribute = false;
        let is_shape_only = !std::mem::take(&mut self.header_changed);
        if !std::mem::take(&mut self.shape_changed) && is_shape_only {
            return if recounted { patch_old_count(pager, address, self.header.link_count) } else { Ok(()) };
        }
        let header = &mut self.header;
        let (was_old, mut old) =
            (std::mem::take(&mut header.old_version), std::mem::take(&mut header.continuations));
        if was_old {
            Catalog::upgrade(pager, header);
        }
        header.touch();
        let (mut continuation, continued_at) = (None, self.continued_at.take().filter(|_| is_shape_only));
        let first = header.encode(pager.sizes, |from, encode| {
            self.continued_at = Some(from);
            let is_in_first = |kind| header.messages.iter().take(from).any(|it| it.kind == kind);
            // So a dataset that grows pays nothing for its attributes.
            if continued_at == Some(from) && is_in_first(kind::DATASPACE) && is_in_first(kind::LAYOUT) {
                return Ok(*continuation.insert(old.remove(0)));
            }
            let block = encode();
            let same = |extent: Extent| {
                pager.block(CONTINUATION, extent.address, block.len()).is_ok_and(|stored| *stored == *block)
            };
            let address = match old[..] {
                [only] if !was_old && only.len == block.len() as u64 && same(only) => old.remove(0).address,
                _ => pager.store(&block)?,
            };
            Ok(*continuation.insert(Extent::of(address, &block)))
        })?;
        header.continuations.extend(continuation);
        old.into_iter().try_for_each(|extent| pager.free(extent))?;
        pager.write(address, &first, stage)
    }
}

/// A version 1 header has its count in its prefix. As a message of version 2, the count could push a named
/// type's own message out of the first block, where pyfive looks for it.
fn patch_old_count(pager: &mut Pager, address: u64, count: u32) -> Result<()> {
    let mut prefix = pager.journal.read_vec(Extent::new(address, 8))?;
    prefix[4..].copy_from_slice(&count.max(1).to_le_bytes());
    pager.write(address, &prefix, Stage::ObjectHeader)
}
