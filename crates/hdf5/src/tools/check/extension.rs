//! Checking what belongs to the whole file, and the structures that no read of an object needs.

use esker_error::{Result, ensure, error};

use super::Checker;
use crate::format::header::kind;
use crate::format::{Extent, free_space, shared};
use crate::pager::{Structure, Walk};
use crate::structures::btree::Tree;
use crate::structures::heap::fractal::FractalHeap;

impl Checker<'_> {
    pub(super) fn superblock(&mut self) -> Result<()> {
        let (superblock, volume) = (&self.engine.pager.superblock, self.engine.pager.journal.volume());
        self.claim(Extent::new(0, superblock.len()))?;
        if superblock.has_stock_writer() {
            return self.note(error!(
                Damaged,
                "another library is writing the file, or died writing it; if it died, run `esker repair`"
            ));
        }
        volume.ensure_length(superblock, volume.size()?.max(self.engine.pager.journal.known_size()))?;
        let is_whole = self.engine.space.page().is_none_or(|page| superblock.end.is_multiple_of(page));
        ensure!(is_whole, Damaged, "the file is paged, but ends inside a page; `esker repack` mends that");
        Ok(())
    }

    fn sealed(
        &mut self,
        name: &'static str,
        signature: &'static [u8],
        extent: Extent,
    ) -> Result<std::sync::Arc<[u8]>> {
        self.claim(extent)?;
        self.engine.pager.block(Structure::sealed(name, signature), extent.address, extent.len as usize)
    }

    pub(super) fn extension(&mut self) -> Result<()> {
        let Some(address) = self.engine.pager.superblock.extension else { return Ok(()) };
        let (header, sizes) = (self.header(address)?, self.engine.pager.sizes);
        if let Some(message) = header.find(kind::FILE_SPACE_INFO) {
            for manager in free_space::decode_message(&message.data, sizes)? {
                self.attempt(|this| this.free_space_manager(manager))?;
            }
        }
        let Some(table) = self.engine.pager.superblock.shared_table else { return Ok(()) };
        for index in shared::decode_table(&self.sealed("shared message table", b"SMTB", table)?, sizes)? {
            let mut walk = Walk::default();
            match (index.address, index.list_len) {
                (Some(list), Some(len)) => {
                    drop(self.sealed("shared message list", b"SMLI", Extent::new(list, len))?)
                }
                (Some(tree), None) => Tree::open(&self.engine.pager, tree, 1)?.walk(
                    &self.engine.pager,
                    &mut walk,
                    &mut |_| Ok(()),
                )?,
                (None, _) => {}
            }
            if let Some(heap) = index.heap {
                FractalHeap::open(&self.engine.pager, heap)?.walk(&self.engine.pager, &mut walk)?;
                self.heap_free_space(heap)?;
            }
            self.claim_all(walk)?;
        }
        Ok(())
    }

    fn free_space_manager(&mut self, address: u64) -> Result<()> {
        let sizes = self.engine.pager.sizes;
        let header =
            self.sealed("free-space manager", b"FSHD", Extent::new(address, free_space::header_len(sizes)))?;
        let sections = free_space::decode_header(&header, sizes)?;
        sections.map_or(Ok(()), |sections| self.sealed("free-space list", b"FSSE", sections).map(drop))
    }

    pub(super) fn heap_free_space(&mut self, address: u64) -> Result<()> {
        let manager = FractalHeap::open(&self.engine.pager, address)?.header.free_space_manager;
        manager.map_or(Ok(()), |manager| self.free_space_manager(manager))
    }
}
