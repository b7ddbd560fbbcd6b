//! Batched reads. A remote store fetches a window of ranges at once, and holds them while they are read.

use std::any::Any;
use std::ops::Range;
use std::sync::Arc;

use esker_array::flat::Slabs;
use esker_error::Result;

use crate::Store;

/// About the most that one call holds of a remote file at once.
pub const WINDOW: u64 = 64 << 20;
/// Ranges this near each other are fetched by one request.
pub const GAP: u64 = 128 << 10;
/// Bounds the list itself, where the ranges are tiny.
const MOST_RANGES: usize = 1 << 16;

/// Keeps fetched ranges in memory until it is dropped.
pub type Held = Option<Arc<dyn Any + Send + Sync>>;

/// The ranges of one batch.
#[derive(Default)]
pub struct Window {
    pub ranges: Vec<Range<u64>>,
    /// Their bytes, and those of the gaps that may come with them.
    cost: u64,
}

impl Window {
    pub fn push(&mut self, range: Range<u64>) {
        let gap = self.ranges.last().map_or(0, |last| range.start.abs_diff(last.end).min(GAP));
        self.cost = self.cost.saturating_add(gap).saturating_add(range.end.saturating_sub(range.start));
        self.ranges.push(range);
    }

    pub fn is_full(&self) -> bool {
        self.cost >= WINDOW || self.ranges.len() >= MOST_RANGES
    }
}

/// Gives `work` the items a window at a time, while the store holds their ranges.
pub(crate) fn in_windows<T>(
    store: &(impl Store + ?Sized),
    mut items: impl Iterator<Item = (Range<u64>, T)>,
    mut work: impl FnMut(Vec<T>) -> Result<()>,
) -> Result<()> {
    loop {
        let (mut window, mut batch) = (Window::default(), Vec::new());
        while !window.is_full()
            && let Some((range, item)) = items.next()
        {
            window.push(range);
            batch.push(item);
        }
        if batch.is_empty() {
            return Ok(());
        }
        let _held = store.hold(&window.ranges)?;
        work(batch)?;
    }
}

/// As [`Slabs::read`], for an array at `offset` in `store`.
pub fn read_slabs(
    store: &dyn Store,
    offset: u64,
    slabs: &Slabs,
    out: &mut [u8],
    read: impl Fn(u64, &mut [u8]) -> Result<()> + Sync,
) -> Result<()> {
    if !store.is_remote() {
        return slabs.read(out, read);
    }
    let mut scratch = Vec::new();
    let sinks = slabs
        .sinks(out)
        .map(|(range, sink)| (offset.saturating_add(range.start)..offset.saturating_add(range.end), sink));
    in_windows(store, sinks, |sinks| {
        sinks.into_iter().try_for_each(|sink| slabs.fill(sink, &mut scratch, &read))
    })
}
