//! Changing version 2 B-trees.
//!
//! No order of writes in place keeps such a tree valid at every moment, so each changed path is copied, header
//! and all, and the owner then points to the new header. Every node but the root stays at least half full:
//! the stock library's removal depends on it.

use esker_error::{Result, ensure};

use super::{Compare, Tree, node, search};
use crate::format::Extent;
use crate::format::btree2::{Header, Pointer};
use crate::pager::Pager;

#[derive(Default)]
struct Node {
    records: Vec<u8>,
    children: Vec<Child>,
}

enum Child {
    Stored(Pointer),
    Loaded(Node),
}

/// A tree with its changed paths in memory.
pub struct Editor {
    header: Header,
    root: Child,
    replaced: Vec<Extent>,
}

/// What to do at the record that a search ends at.
enum Action<'a> {
    Put(&'a [u8]),
    Remove,
    RemoveLast,
}

impl Editor {
    pub fn new(header: Header) -> Self {
        Self { header, root: Child::Loaded(Node::default()), replaced: Vec::new() }
    }

    pub fn open(pager: &Pager, address: u64, record_len: usize) -> Result<Self> {
        let mut header = Tree::open(pager, address, record_len)?.header;
        let usual =
            header.record_len == record_len && (0..=header.depth).all(|depth| header.max_records(depth) >= 3);
        ensure!(
            usual,
            Unsupported,
            "the B-tree at address {address} has nodes too small or records too long to edit"
        );
        if header.root.is_none() {
            header.set_depth(0)?;
        }
        let root = header.root.map_or_else(|| Child::Loaded(Node::default()), Child::Stored);
        Ok(Self { header, root, replaced: vec![Extent::new(address, Header::len(pager.sizes) as u64)] })
    }

    /// Adds `record`, or replaces the one that matches and returns it.
    pub fn put(&mut self, pager: &Pager, record: &[u8], compare: impl Compare) -> Result<Option<Vec<u8>>> {
        self.apply(pager, &Action::Put(record), compare)
    }

    pub fn remove(&mut self, pager: &Pager, compare: impl Compare) -> Result<Option<Vec<u8>>> {
        self.apply(pager, &Action::Remove, compare)
    }

    fn apply(
        &mut self,
        pager: &Pager,
        action: &Action<'_>,
        mut compare: impl Compare,
    ) -> Result<Option<Vec<u8>>> {
        let depth = self.header.depth;
        let mut child = std::mem::replace(&mut self.root, Child::Loaded(Node::default()));
        let root = self.load(pager, &mut child, depth)?;
        let old = self.descend(pager, root, depth, action, &mut compare)?;
        if root.records.len() / self.header.record_len > self.header.max_records(depth) {
            let mut above = Node { records: Vec::new(), children: vec![child] };
            self.rebalance(pager, &mut above, 0, depth)?;
            self.header.set_depth(depth + 1)?;
            child = Child::Loaded(above);
        } else if root.records.is_empty() && depth > 0 {
            child = root.children.remove(0);
            self.header.set_depth(depth - 1)?;
        }
        self.root = child;
        Ok(old)
    }

    fn load<'a>(&mut self, pager: &Pager, child: &'a mut Child, depth: usize) -> Result<&'a mut Node> {
        if let Child::Stored(pointer) = *child {
            ensure!(
                pointer.count > 0,
                Damaged,
                "damaged B-tree: the node at address {} is empty",
                pointer.address
            );
            let bytes = node(pager, &self.header, pointer, depth)?;
            let stored = |n| Child::Stored(self.header.child(&bytes, depth, pointer.count, n));
            let children = if depth > 0 { (0..=pointer.count).map(stored).collect() } else { Vec::new() };
            *child = Child::Loaded(Node {
                records: self.header.records(&bytes, pointer.count).to_vec(),
                children,
            });
            self.replaced.push(Extent::new(pointer.address, self.header.node_size.into()));
        }
        let Child::Loaded(node) = child else { unreachable!("it was just loaded") };
        Ok(node)
    }

    fn descend(
        &mut self,
        pager: &Pager,
        node: &mut Node,
        depth: usize,
        action: &Action<'_>,
        compare: &mut impl Compare,
    ) -> Result<Option<Vec<u8>>> {
        let len = self.header.record_len;
        let count = node.records.len() / len;
        let place = match action {
            Action::RemoveLast if depth == 0 => Ok(count - 1),
            Action::RemoveLast => Err(count),
            _ => search(&node.records, len, compare)?,
        };
        let mut splice = |at: usize, remove: usize, record: &[u8]| -> Vec<u8> {
            node.records.splice(at * len..(at + remove) * len, record.iter().copied()).collect()
        };
        let (at, old) = match (place, action) {
            (Ok(at), Action::Put(record)) => return Ok(Some(splice(at, 1, record))),
            (Ok(at), _) if depth == 0 => return Ok(Some(splice(at, 1, &[]))),
            (Err(at), Action::Put(record)) if depth == 0 => {
                splice(at, 0, record);
                return Ok(None);
            }
            (Err(_), _) if depth == 0 => return Ok(None),
            (Ok(at), _) => {
                let child = self.load(pager, &mut node.children[at], depth - 1)?;
                let before = self.descend(pager, child, depth - 1, &Action::RemoveLast, compare)?;
                (at, before.map(|before| splice(at, 1, &before)))
            }
            (Err(at), _) => {
                let child = self.load(pager, &mut node.children[at], depth - 1)?;
                (at, self.descend(pager, child, depth - 1, action, compare)?)
            }
        };
        self.rebalance(pager, node, at, depth - 1)?;
        Ok(old)
    }

    /// Joins child `at`, which is at `depth`, with a neighbour if it is too small; splits it if it is too large.
    fn rebalance(&mut self, pager: &Pager, parent: &mut Node, mut at: usize, depth: usize) -> Result<()> {
        let (len, max) = (self.header.record_len, self.header.max_records(depth));
        if self.load(pager, &mut parent.children[at], depth)?.records.len() / len < max / 2 {
            at = at.saturating_sub(1);
            let right = std::mem::take(self.load(pager, &mut parent.children.remove(at + 1), depth)?);
            let left = self.load(pager, &mut parent.children[at], depth)?;
            left.records.extend(parent.records.drain(at * len..(at + 1) * len).chain(right.records));
            left.children.extend(right.children);
        }
        let left = self.load(pager, &mut parent.children[at], depth)?;
        let middle = left.records.len() / len / 2;
        if left.records.len() / len > max {
            let records = left.records.split_off((middle + 1) * len);
            let children = if depth > 0 { left.children.split_off(middle + 1) } else { Vec::new() };
            parent.records.splice(at * len..at * len, left.records.drain(middle * len..));
            parent.children.insert(at + 1, Child::Loaded(Node { records, children }));
        }
        Ok(())
    }

    /// Stores the changed nodes, and returns the address of the new header.
    pub fn finish(mut self, pager: &mut Pager) -> Result<u64> {
        self.replaced.into_iter().try_for_each(|extent| pager.free(extent))?;
        self.header.root = match self.root {
            Child::Loaded(root) if root.records.is_empty() => None,
            root => Some(store(pager, &self.header, root, self.header.depth)?),
        };
        let header = self.header.encode();
        pager.store(&header).inspect(|&address| pager.blocks.insert(address, header[..].into(), header.len()))
    }
}

fn store(pager: &mut Pager, header: &Header, child: Child, depth: usize) -> Result<Pointer> {
    let node = match child {
        Child::Stored(pointer) => return Ok(pointer),
        Child::Loaded(node) => node,
    };
    let children: Result<Vec<_>> =
        node.children.into_iter().map(|child| store(pager, header, child, depth - 1)).collect();
    store_node(pager, header, depth, &node.records, &children?)
}

fn store_node(
    pager: &mut Pager,
    header: &Header,
    depth: usize,
    records: &[u8],
    children: &[Pointer],
) -> Result<Pointer> {
    let mut bytes = header.encode_node(depth, records, children);
    // The next change is likely to pass through it.
    let used = std::sync::Arc::<[u8]>::from(&bytes[..]);
    bytes.resize(header.node_size as usize, 0);
    let (address, len) = (pager.store(&bytes)?, used.len());
    pager.blocks.insert(address, used, len);
    let count = records.len() / header.record_len;
    let total = children.iter().fold(count as u64, |total, child| total.saturating_add(child.total));
    Ok(Pointer { address, count, total })
}

/// Stores a new tree of sorted `records` with its nodes as full as they can be, and returns its address.
pub fn build(pager: &mut Pager, mut header: Header, mut records: Vec<u8>) -> Result<u64> {
    let len = header.record_len;
    let mut below: Vec<Pointer> = Vec::new();
    while !records.is_empty() {
        let (depth, count) = (header.depth, records.len() / len);
        // One record between each two nodes goes to the level above.
        let nodes = (count + 1).div_ceil(header.max_records(depth) + 1);
        let (mut above, mut level) = (Vec::new(), Vec::new());
        for n in 0..nodes {
            let (from, to) = (n * (count + 1) / nodes, (n + 1) * (count + 1) / nodes);
            let children = below.get(from..to).unwrap_or_default();
            level.push(store_node(pager, &header, depth, &records[from * len..(to - 1) * len], children)?);
            above.extend_from_slice(records.get((to - 1) * len..to * len).unwrap_or_default());
        }
        if nodes > 1 {
            header.set_depth(depth + 1)?;
        }
        (records, below) = (above, level);
    }
    header.root = below.pop();
    pager.store(&header.encode())
}
