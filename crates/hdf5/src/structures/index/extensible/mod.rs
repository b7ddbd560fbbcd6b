//! The extensible array index, for datasets with one unlimited axis.

mod update;

use std::sync::Arc;

use esker_error::Result;

pub use update::update;

use super::Recent;
use super::array::{Leaf, PAGE, bit, pointer};
use crate::format::extensible_array::{Header, Run};
use crate::pager::{Pager, Structure, Walk};

const INDEX_BLOCK: Structure = Structure::sealed("extensible array index block", b"EAIB");
const SUPER_BLOCK: Structure = Structure::sealed("extensible array super block", b"EASB");
const DATA_BLOCK: Structure = Structure::sealed("extensible array data block", b"EADB");

pub fn open(pager: &Pager, recent: &Recent, address: u64) -> Result<Header> {
    if let Some(header) = recent.header {
        return Ok(header);
    }
    let bytes =
        pager.block(Structure::sealed("extensible array", b"EAHD"), address, Header::len(pager.sizes))?;
    Header::decode(&bytes, pager.sizes)
}

/// The block that points to a run's data blocks, and where in it those pointers begin.
fn parent(
    pager: &Pager,
    recent: &Recent,
    header: &Header,
    index: &Arc<[u8]>,
    run: Run,
) -> Result<Option<(Arc<[u8]>, usize)>> {
    let at = header.pointer_at(run.number);
    if !header.has_super_block(run) {
        return Ok(Some((index.clone(), at)));
    }
    let Some(address) = pointer(pager, index, at) else { return Ok(None) };
    Ok(Some((
        recent.block(pager, SUPER_BLOCK, address, header.super_block_len(run))?,
        header.super_pointers_at(run),
    )))
}

/// The data block or page that holds element `offset` of `run`.
fn run_leaf(
    pager: &Pager,
    recent: &Recent,
    header: &Header,
    run: Run,
    (parent, at): &(Arc<[u8]>, usize),
    offset: u64,
) -> Result<Option<Leaf>> {
    let block = offset / run.block_elements;
    let Some(address) = pointer(pager, parent, at + block as usize * pager.sizes.of_address()) else {
        return Ok(None);
    };
    let count = run.block_elements / run.pages.max(1);
    let first = u64::from(header.parameters.index_elements) + run.first + offset / count * count;
    if run.pages == 0 {
        let bytes = recent.block(pager, DATA_BLOCK, address, header.data_block_len(run) as usize)?;
        return Ok(Some(Leaf { bytes, at: header.prefix_len(), first, count }));
    }
    let (byte, mask) = bit(offset / count);
    if parent[header.prefix_len() + byte] & mask == 0 {
        return Ok(None);
    }
    let page = address.saturating_add(header.page_offset(offset / count % run.pages));
    Ok(Some(Leaf {
        bytes: pager.block(PAGE, page, count as usize * header.element_len + 4)?,
        at: 0,
        first,
        count,
    }))
}

fn index_leaf(header: &Header, bytes: Arc<[u8]>) -> Leaf {
    Leaf { bytes, at: header.index_prefix_len(), first: 0, count: header.parameters.index_elements.into() }
}

pub fn leaf(pager: &Pager, recent: &Recent, header: &Header, number: u64) -> Result<Option<Leaf>> {
    let Some(address) = header.index_block.filter(|_| number < header.end) else { return Ok(None) };
    let index = recent.block(pager, INDEX_BLOCK, address, header.index_block_len())?;
    let Some(number) = number.checked_sub(header.parameters.index_elements.into()) else {
        return Ok(Some(index_leaf(header, index)));
    };
    let run = header.run_of(number);
    parent(pager, recent, header, &index, run)?
        .map_or(Ok(None), |parent| run_leaf(pager, recent, header, run, &parent, number - run.first))
}

pub fn walk(
    pager: &Pager,
    recent: &Recent,
    address: u64,
    header: &Header,
    walk: &mut Walk,
    visit: &mut dyn FnMut(Leaf) -> Result<()>,
) -> Result<()> {
    walk.enter(address, Header::len(pager.sizes) as u64)?;
    let Some(address) = header.index_block else { return Ok(()) };
    let index = recent.block(pager, INDEX_BLOCK, address, header.index_block_len())?;
    walk.enter(address, index.len() as u64)?;
    visit(index_leaf(header, index.clone()))?;
    for run in (0..header.run_count()).map(|number| header.run(number)) {
        let Some(parent) = parent(pager, recent, header, &index, run)? else { continue };
        if let Some(address) =
            pointer(pager, &index, header.pointer_at(run.number)).filter(|_| header.has_super_block(run))
        {
            walk.enter(address, parent.0.len() as u64)?;
        }
        for block in 0..run.blocks {
            let Some(address) =
                pointer(pager, &parent.0, parent.1 + block as usize * pager.sizes.of_address())
            else {
                continue;
            };
            walk.enter(address, header.data_block_len(run))?;
            let offsets = block * run.block_elements..(block + 1) * run.block_elements;
            for offset in offsets.step_by((run.block_elements / run.pages.max(1)) as usize) {
                run_leaf(pager, recent, header, run, &parent, offset)?.map_or(Ok(()), &mut *visit)?;
            }
        }
    }
    Ok(())
}
