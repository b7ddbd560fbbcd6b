//! Version 2 B-tree headers and nodes (specification III.A.2).

use esker_error::{Result, ensure};
use smallvec::SmallVec;

use super::{Cursor, Encoder, Sizes, bytes_for, get_uint};

/// How full a node is, in percent, when a stock writer splits it and when it merges it.
pub const SPLIT_AND_MERGE: [u8; 2] = [100, 40];

/// What a parent knows of a child.
#[derive(Clone, Copy, Debug)]
pub struct Pointer {
    pub address: u64,
    /// Records in the node.
    pub count: usize,
    /// Records in the node and below it.
    pub total: u64,
}

/// The capacity of the nodes at one depth.
#[derive(Clone, Copy)]
struct Level {
    max_records: usize,
    max_total: u64,
    pointer_len: usize,
}

#[derive(Clone)]
pub struct Header {
    pub kind: u8,
    pub node_size: u32,
    pub record_len: usize,
    pub depth: usize,
    pub root: Option<Pointer>,
    split_and_merge: [u8; 2],
    sizes: Sizes,
    count_len: usize,
    /// From the leaves up, to one level above the root.
    levels: SmallVec<[Level; 6]>,
}

impl Header {
    pub fn len(sizes: Sizes) -> usize {
        22 + sizes.of_address() + sizes.of_length()
    }

    pub fn new(kind: u8, node_size: u32, record_len: usize, sizes: Sizes) -> Result<Self> {
        let max_records = (node_size as usize).saturating_sub(10).checked_div(record_len).unwrap_or(0);
        ensure!(max_records > 0, Damaged, "damaged B-tree header: no record fits a node");
        let leaves = Level { max_records, max_total: max_records as u64, pointer_len: 0 };
        let (count_len, levels) = (bytes_for(leaves.max_total), SmallVec::from_elem(leaves, 1));
        let split_and_merge = SPLIT_AND_MERGE;
        Ok(Self {
            kind,
            node_size,
            record_len,
            depth: 0,
            root: None,
            split_and_merge,
            sizes,
            count_len,
            levels,
        })
    }

    pub fn decode(bytes: &[u8], sizes: Sizes) -> Result<Self> {
        let mut cursor = Cursor::new(bytes, sizes, "B-tree header");
        cursor.signature(b"BTHD")?;
        cursor.version(0..=0)?;
        let mut header = Self::new(cursor.u8()?, cursor.u32()?, cursor.u16()?.into(), sizes)?;
        header.set_depth(cursor.u16()?.into())?;
        header.split_and_merge = [cursor.u8()?, cursor.u8()?];
        let (address, count, total) = (cursor.address()?, cursor.u16()?.into(), cursor.length()?);
        header.root = address.filter(|_| count > 0).map(|address| Pointer { address, count, total });
        Ok(header)
    }

    pub fn encode(&self) -> Vec<u8> {
        let mut out = Encoder::new(self.sizes);
        out.bytes(b"BTHD\0");
        out.u8(self.kind);
        out.u32(self.node_size);
        out.u16(self.record_len as u16);
        out.u16(self.depth as u16);
        out.bytes(&self.split_and_merge);
        out.address(self.root.map(|root| root.address));
        out.u16(self.root.map_or(0, |root| root.count as u16));
        out.length(self.total());
        out.checksum();
        out.finish()
    }

    pub fn total(&self) -> u64 {
        self.root.map_or(0, |root| root.total)
    }

    pub fn set_depth(&mut self, depth: usize) -> Result<()> {
        ensure!(depth < 64, Damaged, "damaged B-tree header: it is {depth} levels deep");
        while self.levels.len() <= depth {
            let below = self.levels[self.levels.len() - 1].max_total;
            let total_len = if self.levels.len() > 1 { bytes_for(below) } else { 0 };
            let pointer_len = self.sizes.of_address() + self.count_len + total_len;
            let max_records =
                (self.node_size as usize).saturating_sub(10 + pointer_len) / (self.record_len + pointer_len);
            let max_total = below.saturating_mul(max_records as u64 + 1).saturating_add(max_records as u64);
            self.levels.push(Level { max_records, max_total, pointer_len });
        }
        self.depth = depth;
        Ok(())
    }

    pub fn max_records(&self, depth: usize) -> usize {
        self.levels[depth].max_records
    }

    /// The bytes of a node that are in use, checksum included.
    pub fn node_len(&self, depth: usize, count: usize) -> Result<usize> {
        ensure!(count <= self.max_records(depth), Damaged, "damaged B-tree: a node holds more than it can");
        Ok(10 + count * self.record_len + (count + 1) * self.levels[depth].pointer_len)
    }

    pub fn signature(depth: usize) -> &'static [u8; 4] {
        if depth == 0 { b"BTLF" } else { b"BTIN" }
    }

    /// The records of a node, one after another.
    pub fn records<'a>(&self, node: &'a [u8], count: usize) -> &'a [u8] {
        &node[6..][..count * self.record_len]
    }

    /// Child `n` of an internal node.
    pub fn child(&self, node: &[u8], depth: usize, count: usize, n: usize) -> Pointer {
        let len = self.levels[depth].pointer_len;
        let (address, rest) =
            node[6 + count * self.record_len + n * len..][..len].split_at(self.sizes.of_address());
        let (count, total) = rest.split_at(self.count_len);
        let total = get_uint(if depth > 1 { total } else { count });
        Pointer { address: get_uint(address), count: get_uint(count) as usize, total }
    }

    pub fn encode_node(&self, depth: usize, records: &[u8], children: &[Pointer]) -> Vec<u8> {
        let mut out = Encoder::with_capacity(self.sizes, self.node_size as usize + 8);
        out.bytes(Self::signature(depth));
        out.bytes(&[0, self.kind]);
        out.bytes(records);
        for child in children {
            out.address(Some(child.address));
            out.uint(child.count as u64, self.count_len);
            out.uint(child.total, self.levels[depth].pointer_len - self.sizes.of_address() - self.count_len);
        }
        out.checksum();
        out.finish()
    }
}
