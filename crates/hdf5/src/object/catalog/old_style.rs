//! Storing a group's links as a symbol table, as h5py and the stock library do by default.
//!
//! netCDF-Java follows a soft link only in a symbol table, and refuses a file that has one in a fractal heap. It
//! also stops at a cycle of hard links only if some group on it has a table. So a group is stored this way if it holds
//! a soft link, has several names, or gives a group a second one. A table is written whole and never patched.

use esker_error::Result;

use super::{Changes, Entry};
use crate::format::btree1::{self, Symbol};
use crate::format::header::{Header, kind};
use crate::format::info::DEFAULT_GROUP_INFO;
use crate::format::link::{self, Link, Target};
use crate::format::{Cursor, Encoder, Release, local_heap};
use crate::journal::{Placement, Stage};
use crate::pager::Pager;

/// A group with more links is not written whole for a small change.
const MOST: u64 = 4096;
/// Up to this many, one that has a table keeps it, even if nothing in it needs one.
pub const MOST_KEPT: u64 = 256;

/// Whether the group's settings, and the size of the change, allow a table.
pub fn is_possible(pager: &Pager, header: &Header, changes: &Changes) -> bool {
    pager.libver.low == Release::Earliest
        && pager.superblock.version < 3
        && pager.sizes.length > 2
        && pager.superblock.group_tree_k.iter().all(|k| (1..1 << 15).contains(k))
        && !changes.tracks_order()
        && header.find(kind::GROUP_INFO).is_none_or(|info| info.data.starts_with(&DEFAULT_GROUP_INFO))
        && (changes.total <= MOST || 2 * changes.entries.len() as u64 >= changes.total)
}

fn class(pager: &Pager, entry: &Entry) -> Option<u8> {
    link::decode_name(&mut Cursor::new(&entry.bytes, pager.sizes, "link")).ok().map(|(class, ..)| class)
}

/// Whether a group with these links needs a table, and a table can hold them.
pub fn suits<'a>(pager: &Pager, is_wanted: bool, entries: impl Iterator<Item = &'a Entry>) -> bool {
    let highest = entries.map(|entry| class(pager, entry).unwrap_or(u8::MAX)).max().unwrap_or(0);
    highest == link::SOFT || highest == 0 && is_wanted
}

/// Stores the table, and makes the header name it.
pub fn store(pager: &mut Pager, header: &mut Header, entries: &[Entry]) -> Result<()> {
    let sizes = pager.sizes;
    let mut links =
        entries.iter().map(|entry| Link::decode(&entry.bytes, sizes)).collect::<Result<Vec<_>>>()?;
    links.sort_unstable_by(|a, b| a.name.cmp(&b.name));
    let paths = links.iter().filter_map(|link| match &link.target {
        Target::Soft(path) => Some(path.as_slice()),
        _ => None,
    });
    let (mut names, offsets) = local_heap::pack(links.iter().map(|link| link.name.as_slice()).chain(paths));
    let len = pager.readable_len(local_heap::padded_header_len(sizes) + names.len())?;
    names.resize(len - local_heap::padded_header_len(sizes), 0);
    let heap = pager.allocate(len as u64, Placement::Anywhere)?;
    pager.write(heap, &local_heap::encode(heap, &names, sizes), Stage::Leaf)?;

    let mut paths = offsets[links.len()..].iter().copied();
    let symbol = |(link, &name): (&Link, &u64)| match link.target {
        Target::Hard(header) => Symbol { name, header, soft: None },
        _ => Symbol { name, header: u64::MAX, soft: paths.next() },
    };
    let symbols: Vec<_> = links.iter().zip(&offsets).map(symbol).collect();
    let (leaf_k, mut children) = (pager.superblock.group_tree_k[0], Vec::new());
    for symbols in symbols.chunks(2 * usize::from(leaf_k)) {
        let address = pager.store(&btree1::encode_symbols(symbols, leaf_k, sizes))?;
        children.push((address, symbols[symbols.len() - 1].name));
    }
    let mut message = Encoder::new(sizes);
    message.address(Some(store_tree(pager, 0, &children)?));
    message.address(Some(heap));
    [kind::LINK, kind::LINK_INFO, kind::GROUP_INFO].into_iter().for_each(|kind| header.remove(kind));
    header.set(kind::SYMBOL_TABLE, 0, &message.finish());
    Ok(())
}

/// Stores the nodes of `level` and above, and returns the root. Each child comes with the last name under it.
fn store_tree(pager: &mut Pager, level: u8, children: &[(u64, u64)]) -> Result<u64> {
    let (sizes, k) = (pager.sizes, pager.superblock.group_tree_k[1]);
    let (most, len) = (2 * usize::from(k), btree1::group_node_len(k, sizes) as u64);
    let count = children.len().div_ceil(most).max(1);
    let nodes = (0..count).map(|_| pager.allocate(len, Placement::Anywhere)).collect::<Result<Vec<_>>>()?;
    let mut parents: Vec<(u64, u64)> = Vec::new();
    for (n, &address) in nodes.iter().enumerate() {
        let own = &children[n * most..children.len().min((n + 1) * most)];
        let (left, first_key) = parents.last().map_or((None, 0), |&(left, key)| (Some(left), key));
        let siblings = [left, nodes.get(n + 1).copied()];
        pager.write(
            address,
            &btree1::encode_group_node(level, siblings, first_key, own, k, sizes),
            Stage::Leaf,
        )?;
        parents.push((address, own.last().map_or(0, |&(_, key)| key)));
    }
    if count == 1 { Ok(nodes[0]) } else { store_tree(pager, level + 1, &parents) }
}
