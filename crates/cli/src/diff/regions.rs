//! The elements that differ in one array, as few boxes.

use std::fmt;

use esker_array::Dims;

/// With more boxes than this, only the one around them all is kept.
const MOST: usize = 1 << 15;

/// The elements from `start` to before `end` on each axis.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Region {
    pub start: Dims,
    pub end: Dims,
}

impl Region {
    pub fn shape(&self) -> Dims {
        self.start.iter().zip(&self.end).map(|(start, end)| end - start).collect()
    }

    pub fn count(&self) -> u64 {
        self.shape().into_iter().fold(1, u64::saturating_mul)
    }

    fn apart_from(&self, axis: usize) -> impl Iterator<Item = (&u64, &u64)> {
        self.start.iter().zip(&self.end).enumerate().filter(move |it| it.0 != axis).map(|it| it.1)
    }

    /// Takes in `next` if that goes on from this one along `axis`.
    fn join(&mut self, next: &Self, axis: usize) -> bool {
        let joins = self.end[axis] == next.start[axis] && self.apart_from(axis).eq(next.apart_from(axis));
        if joins {
            self.end[axis] = next.end[axis];
        }
        joins
    }
}

/// As NumPy indexes it.
impl fmt::Display for Region {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let axis = |(&start, &end): (&u64, &u64)| {
            if end - start == 1 { start.to_string() } else { format!("{start}:{end}") }
        };
        write!(f, "[{}]", Vec::from_iter(self.start.iter().zip(&self.end).map(axis)).join(", "))
    }
}

#[derive(Default)]
pub struct Regions {
    /// How many elements they hold.
    pub count: u64,
    pub around: Option<Region>,
    boxes: Vec<Region>,
    is_scattered: bool,
}

impl Regions {
    /// Adds a region that overlaps none of the others.
    pub fn add(&mut self, region: Region) {
        self.note(region.count(), &region);
        if self.is_scattered {
            return;
        }
        self.boxes.push(region);
        while let [.., last, next] = &mut self.boxes[..]
            && (0..next.start.len()).any(|axis| last.join(next, axis))
        {
            self.boxes.pop();
        }
        if self.boxes.len() > 2 * MOST {
            self.join_all();
        }
    }

    /// Adds `count` elements that lie anywhere in `region`.
    pub fn add_scattered(&mut self, count: u64, region: &Region) {
        self.note(count, region);
        (self.is_scattered, self.boxes) = (true, Vec::new());
    }

    fn note(&mut self, count: u64, region: &Region) {
        self.count = self.count.saturating_add(count);
        let around = self.around.get_or_insert_with(|| region.clone());
        around.start.iter_mut().zip(&region.start).for_each(|(ours, &its)| *ours = its.min(*ours));
        around.end.iter_mut().zip(&region.end).for_each(|(ours, &its)| *ours = its.max(*ours));
    }

    fn join_all(&mut self) {
        let rank = self.around.as_ref().map_or(0, |around| around.start.len());
        let mut before = usize::MAX;
        while std::mem::replace(&mut before, self.boxes.len()) > before {
            for axis in (0..rank).rev() {
                self.boxes.sort_unstable_by(|a, b| {
                    a.apart_from(axis).cmp(b.apart_from(axis)).then(a.start[axis].cmp(&b.start[axis]))
                });
                self.boxes.dedup_by(|next, last| last.join(next, axis));
            }
        }
        if self.boxes.len() > MOST {
            (self.is_scattered, self.boxes) = (true, Vec::new());
        }
    }

    /// The boxes in row-major order, unless they are too many to keep.
    pub fn boxes(&mut self) -> Option<&[Region]> {
        self.join_all();
        self.boxes.sort_unstable();
        (!self.is_scattered).then_some(&self.boxes)
    }
}
