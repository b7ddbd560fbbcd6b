//! Mending the pointers between siblings. Readers descend from the root, but a stock writer follows these.

use esker_error::{Result, ensure};

use super::Geometry;
use crate::format::btree1::{LEVEL, Node, SIBLINGS, header_len};
use crate::format::{Extent, get_address, put_address};
use crate::journal::Stage;
use crate::pager::Pager;

/// The roots of two subtrees that lie side by side. `None` is the tree's edge.
pub type Seam = [Option<u64>; 2];

/// Makes the nodes along a seam point to each other, on every level. It trusts no pointer that it finds.
pub fn link(pager: &mut Pager, geometry: Geometry<'_>, mut seam: Seam) -> Result<()> {
    let (sizes, mut parent) = (pager.sizes, None);
    while parent != Some(0) {
        let (above, mut level) = (seam, 0);
        for (side, address) in above.into_iter().enumerate() {
            let Some(address) = address else { continue };
            // What an open dataset holds of these pointers is not kept up to date.
            let mut bytes = pager.read_sized(address, |prefix| Node::len(prefix, sizes, geometry.key_len))?;
            let node = geometry.node(&bytes, parent)?;
            let sound = node.count > 0 && (side == 0 || above[0].is_none() || node.level == level);
            ensure!(sound, Damaged, "damaged B-tree node: it is empty, or at the wrong level");
            (level, seam[side]) = (node.level, Some(node.child(if side == 0 { node.count - 1 } else { 0 })));
            let at = SIBLINGS + (1 - side) * sizes.of_address();
            let field = &mut bytes[at..][..sizes.of_address()];
            let found = get_address(field);
            if found != above[1 - side] {
                // A stock writer is misled by two nodes in the tree of which only one points to the other. An appended
                // node is not in it yet, so its neighbour can point to it first.
                let stage = if found.is_none() && side == 0 { Stage::Data } else { Stage::Sibling };
                put_address(field, above[1 - side]);
                pager.write(address + at as u64, field, stage)?;
                pager.blocks.remove(address);
            }
        }
        parent = Some(level);
    }
    Ok(())
}

/// Checks that no node points to another than its neighbour. `nodes` are all of a tree's, each level from left to right.
pub fn check_siblings(pager: &Pager, nodes: &[Extent]) -> Result<()> {
    let (sizes, mut last_of_level) = (pager.sizes, [None; 64]);
    let wrong = |found: Option<u64>, right: Option<u64>| found.is_some() && found != right;
    for node in nodes {
        let header = pager.journal.read_vec(Extent::new(node.address, header_len(sizes) as u64))?;
        let (left, right) = header[SIBLINGS..].split_at(sizes.of_address());
        let last = &mut last_of_level[usize::from(header[LEVEL]) % 64];
        let (before, its_right) = last.replace((node.address, get_address(right))).unzip();
        ensure!(
            !wrong(get_address(left), before) && !wrong(its_right.flatten(), Some(node.address)),
            Damaged,
            "damaged chunk index: the node at address {} is not linked with its neighbour, which can mislead a stock \
             writer; `esker repack` mends that",
            node.address
        );
    }
    Ok(())
}
