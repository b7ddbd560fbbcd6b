//! The fixed array index, for datasets with no unlimited axis.

use esker_error::{Result, ensure};

use super::array::{Draft, Leaf, Numbered, PAGE, bit, prefix};
use super::record::{Codec, Record};
use crate::format::fixed_array::Header;
use crate::journal::{Arena, Placement, Stage};
use crate::pager::{Pager, Structure, Walk};

const BLOCK: Structure = Structure::sealed("fixed array block", b"FADB");

pub fn open(pager: &Pager, address: u64) -> Result<Header> {
    Header::decode(
        &pager.block(Structure::sealed("fixed array", b"FAHD"), address, Header::len(pager.sizes))?,
        pager.sizes,
    )
}

pub fn header(pager: &Pager, codec: Codec, page_bits: u8, count: u64) -> Header {
    Header {
        filtered: codec.is_filtered(),
        element_len: codec.len(),
        page_bits,
        count,
        block: None,
        sizes: pager.sizes,
    }
}

pub fn leaf(pager: &Pager, header: &Header, number: u64) -> Result<Option<Leaf>> {
    let Some(address) = header.block.filter(|_| number < header.count) else { return Ok(None) };
    let bytes = pager.block(BLOCK, address, header.block_len())?;
    if header.page_count() == 0 {
        return Ok(Some(Leaf { bytes, at: header.prefix_len(), first: 0, count: header.count }));
    }
    let page = number >> header.page_bits;
    let ((byte, mask), (offset, count)) = (bit(page), header.page(page));
    if bytes[header.prefix_len() + byte] & mask == 0 {
        return Ok(None);
    }
    let bytes = pager.block(PAGE, address + offset, count * header.element_len + 4)?;
    Ok(Some(Leaf { bytes, at: 0, first: page << header.page_bits, count: count as u64 }))
}

/// The data block with its pages.
fn whole_len(header: &Header) -> u64 {
    let pages = header.page_count();
    header.block_len() as u64
        + if pages > 0 { header.count * header.element_len as u64 + 4 * pages } else { 0 }
}

pub fn walk(
    pager: &Pager,
    address: u64,
    header: &Header,
    walk: &mut Walk,
    visit: &mut dyn FnMut(Leaf) -> Result<()>,
) -> Result<()> {
    walk.enter(address, Header::len(pager.sizes) as u64)?;
    let Some(block) = header.block else { return Ok(()) };
    walk.enter(block, whole_len(header))?;
    (0..header.page_count().max(1))
        .try_for_each(|page| leaf(pager, header, page << header.page_bits)?.map_or(Ok(()), &mut *visit))
}

/// Changes the array at `address`, or makes one from `new`. Returns its address.
pub fn update(
    pager: &mut Pager,
    address: Option<u64>,
    new: Header,
    codec: Codec,
    changes: &[Numbered],
    replaced: &mut Vec<Record>,
) -> Result<u64> {
    let mut header = address.map_or(Ok(new), |address| open(pager, address))?;
    codec.check_len(header.element_len)?;
    let sound = header.count == new.count && header.count <= 1 << 48 && (1..=32).contains(&header.page_bits);
    ensure!(sound, Damaged, "damaged fixed array: it does not fit its dataset");
    let len = Header::len(pager.sizes) as u64;
    let address = address.map_or_else(|| pager.allocate(len, Placement::Patched(Arena::IndexHeaders)), Ok)?;
    let (paged, at) = (header.page_count() > 0, header.prefix_len());
    let mut block = match header.block {
        Some(block) => Draft::load(pager, BLOCK, block, header.block_len())?,
        None => {
            let block = pager.allocate(whole_len(&header), Placement::Patched(Arena::IndexBlocks))?;
            let mut start = prefix(pager, BLOCK, codec, address);
            start.zeros(header.page_count().div_ceil(8) as usize);
            Draft::new(
                block,
                start.finish(),
                codec,
                if paged { 0 } else { header.count as usize },
                header.block_len(),
            )
        }
    };
    if paged {
        for changes in changes.chunk_by(|a, b| a.0 >> header.page_bits == b.0 >> header.page_bits) {
            let number = changes[0].0 >> header.page_bits;
            let ((byte, mask), (offset, count)) = (bit(number), header.page(number));
            let mut page = if block.bytes[at + byte] & mask != 0 {
                Draft::load(pager, PAGE, block.address + offset, count * codec.len() + 4)?
            } else {
                block.edit()[at + byte] |= mask;
                Draft::new(block.address + offset, Vec::new(), codec, count, count * codec.len() + 4)
            };
            page.set_records(codec, (0, number << header.page_bits), changes, replaced);
            page.store(pager, Stage::Leaf)?;
        }
    } else {
        block.set_records(codec, (at, 0), changes, replaced);
        block.move_if_unsafe(pager)?;
    }
    let block = Some(block.store(pager, Stage::Root)?);
    if std::mem::replace(&mut header.block, block) != block {
        pager.write(address, &header.encode(), Stage::IndexHeader)?;
    }
    Ok(address)
}
