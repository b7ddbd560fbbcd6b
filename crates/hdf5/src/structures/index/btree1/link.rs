//! Mending the pointers between siblings. Readers descend from the root, but a stock writer follows these.

use esker_error::{Result, ensure};

use super::Geometry;
use crate::format::btree1::{Node, SIBLINGS};
use crate::format::{get_address, put_address};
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
            // What a cache holds of these pointers is not kept up to date.
            let mut bytes = pager.read_sized(address, |prefix| Node::len(prefix, sizes, geometry.key_len))?;
            let node = geometry.node(&bytes, parent)?;
            let sound = node.count > 0 && (side == 0 || above[0].is_none() || node.level == level);
            ensure!(sound, Damaged, "damaged B-tree node: it is empty, or at the wrong level");
            (level, seam[side]) = (node.level, Some(node.child(if side == 0 { node.count - 1 } else { 0 })));
            let at = SIBLINGS + (1 - side) * sizes.of_address();
            let field = &mut bytes[at..][..sizes.of_address()];
            if get_address(field) != above[1 - side] {
                put_address(field, above[1 - side]);
                pager.write(address + at as u64, field, Stage::Sibling)?;
            }
        }
        parent = Some(level);
    }
    Ok(())
}
