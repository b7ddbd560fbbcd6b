//! Searching and walking version 2 B-trees.

mod edit;
pub mod old;

use std::cmp::Ordering;
use std::sync::Arc;

use esker_error::{Result, ensure};

pub use edit::{Editor, build};

use crate::format::btree2::{Header, Pointer};
use crate::pager::{Pager, Structure, Walk};

/// How what is sought compares with a record.
pub trait Compare: FnMut(&[u8]) -> Result<Ordering> {}
impl<F: FnMut(&[u8]) -> Result<Ordering>> Compare for F {}

pub struct Tree {
    address: u64,
    pub header: Header,
}

/// The position of the record that matches, or else of the first that is greater.
fn search(records: &[u8], len: usize, compare: &mut impl Compare) -> Result<Result<usize, usize>> {
    let (mut low, mut high) = (0, records.len() / len);
    while low < high {
        let middle = low.midpoint(high);
        match compare(&records[middle * len..][..len])? {
            Ordering::Equal => return Ok(Ok(middle)),
            Ordering::Less => high = middle,
            Ordering::Greater => low = middle + 1,
        }
    }
    Ok(Err(low))
}

fn node(pager: &Pager, header: &Header, pointer: Pointer, depth: usize) -> Result<Arc<[u8]>> {
    let what = Structure::sealed("B-tree node", Header::signature(depth));
    pager.block(what, pointer.address, header.node_len(depth, pointer.count)?)
}

impl Tree {
    /// Opens a tree whose records have at least `record_len` bytes.
    pub fn open(pager: &Pager, address: u64, record_len: usize) -> Result<Self> {
        let bytes =
            pager.block(Structure::sealed("B-tree header", b"BTHD"), address, Header::len(pager.sizes))?;
        let header = Header::decode(&bytes, pager.sizes)?;
        ensure!(
            header.record_len >= record_len,
            Damaged,
            "damaged B-tree at address {address}: its records are too short"
        );
        Ok(Self { address, header })
    }

    /// Gives `found` the record that matches, if one does.
    pub fn find<T>(
        &self,
        pager: &Pager,
        mut compare: impl Compare,
        found: impl FnOnce(&[u8]) -> T,
    ) -> Result<Option<T>> {
        let Some(mut pointer) = self.header.root else { return Ok(None) };
        let len = self.header.record_len;
        for depth in (0..=self.header.depth).rev() {
            let node = node(pager, &self.header, pointer, depth)?;
            let records = self.header.records(&node, pointer.count);
            match search(records, len, &mut compare)? {
                Ok(at) => return Ok(Some(found(&records[at * len..][..len]))),
                Err(at) if depth > 0 => pointer = self.header.child(&node, depth, pointer.count, at),
                Err(_) => {}
            }
        }
        Ok(None)
    }

    /// Visits every record in order.
    pub fn walk(
        &self,
        pager: &Pager,
        walk: &mut Walk,
        visit: &mut dyn FnMut(&[u8]) -> Result<()>,
    ) -> Result<()> {
        walk.enter(self.address, Header::len(pager.sizes) as u64)?;
        self.header.root.map_or(Ok(()), |root| self.descend(pager, root, self.header.depth, walk, visit))
    }

    fn descend(
        &self,
        pager: &Pager,
        pointer: Pointer,
        depth: usize,
        walk: &mut Walk,
        visit: &mut dyn FnMut(&[u8]) -> Result<()>,
    ) -> Result<()> {
        walk.enter(pointer.address, self.header.node_size.into())?;
        let node = node(pager, &self.header, pointer, depth)?;
        let mut records = self.header.records(&node, pointer.count).chunks_exact(self.header.record_len);
        for n in 0..=pointer.count {
            if depth > 0 {
                self.descend(
                    pager,
                    self.header.child(&node, depth, pointer.count, n),
                    depth - 1,
                    walk,
                    visit,
                )?;
            }
            records.next().map_or(Ok(()), &mut *visit)?;
        }
        Ok(())
    }
}
