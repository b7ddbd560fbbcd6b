//! A set of addresses.

use std::collections::BTreeMap;

use crate::format::Extent;

/// Ranges that neither overlap nor touch, as a map from start to end.
#[derive(Default)]
pub struct Extents(BTreeMap<u64, u64>);

impl Extents {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = Extent> {
        self.0.iter().map(|(&start, &end)| Extent::new(start, end - start))
    }

    /// The ranges that begin at these `addresses`.
    pub fn starting_in(&self, addresses: std::ops::Range<u64>) -> impl Iterator<Item = Extent> {
        self.0.range(addresses).map(|(&start, &end)| Extent::new(start, end - start))
    }

    /// The range that holds all of `extent`.
    pub fn around(&self, extent: Extent) -> Option<Extent> {
        // Most questions are about the newest range, or about what lies before them all.
        let (&start, &end) = match self.0.last_key_value()? {
            last if *last.0 <= extent.address => last,
            _ if *self.0.first_key_value()?.0 > extent.address => return None,
            _ => self.0.range(..=extent.address).next_back()?,
        };
        (extent.end() <= end && extent.address < end).then(|| Extent::new(start, end - start))
    }

    /// Adds `extent`, tells `absorbed` of each range that it joins, and returns the joined range.
    pub fn insert(&mut self, extent: Extent, mut absorbed: impl FnMut(Extent)) -> Extent {
        let (mut start, mut end) = (extent.address, extent.end());
        while let Some((&from, to)) = self.0.range_mut(..=end).next_back().filter(|(_, to)| **to >= start) {
            absorbed(Extent::new(from, *to - from));
            (start, end) = (start.min(from), end.max(*to));
            if start == from {
                *to = end;
                return Extent::new(start, end - start);
            }
            self.0.remove(&from);
        }
        self.0.insert(start, end);
        Extent::new(start, end - start)
    }

    /// Takes `extent` out of the range that holds it, and returns what is left on each side.
    pub fn remove(&mut self, extent: Extent) -> Option<[Extent; 2]> {
        let whole = self.around(extent)?;
        let sides = [
            Extent::new(whole.address, extent.address - whole.address),
            Extent::new(extent.end(), whole.end() - extent.end()),
        ];
        self.0.remove(&whole.address);
        self.0.extend(sides.iter().filter(|side| side.len > 0).map(|side| (side.address, side.end())));
        Some(sides)
    }
}
