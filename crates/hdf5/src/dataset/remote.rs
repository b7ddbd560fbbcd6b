//! Reading chunks from a remote store: look a window of them up, fetch it at once, then decode.

use std::ops::Range;

use esker_array::{Dims, Sink};
use esker_error::Result;
use esker_store::{GAP, WINDOW, Window};

use super::description::Description;
use crate::journal::Volume;
use crate::pager::Pager;

/// After this many chunks in a row, the rest are taken to follow them.
const CONVINCING: u64 = 16;
/// Bounds a window of chunks that need no fetching.
const MOST_TILES: usize = 1 << 16;

/// Ranges that lie one after another in the file.
#[derive(Default)]
struct Run {
    span: Range<u64>,
    count: u64,
}

/// The latest runs, newest first. The stock library writes the chunks at an array's edges apart from the rest.
#[derive(Default)]
struct Runs([Run; 4]);

impl Runs {
    /// Adds `range` to the run that it continues, or else to a new one in place of the oldest.
    fn push(&mut self, range: &Range<u64>) -> &Run {
        // Index blocks and other datasets' chunks may lie between, if they would be fetched anyway.
        let continued = |run: &Run| run.count > 0 && range.start.wrapping_sub(run.span.end) <= GAP;
        let found = self.0.iter().position(continued);
        self.0[..=found.unwrap_or(3)].rotate_right(1);
        let run = &mut self.0[0];
        if found.is_none() {
            *run = Run { span: range.clone(), count: 0 };
        }
        (run.span.end, run.count) = (range.end, run.count + 1);
        run
    }
}

impl Run {
    /// The run from `start` on, with `more` chunks and a margin, but at most a window.
    fn extended(&self, start: u64, more: u64) -> Range<u64> {
        let each = (self.span.end - self.span.start) / self.count;
        let end = self.span.end.saturating_add(each.saturating_mul(more.saturating_add(more / 16)));
        let start = start.clamp(self.span.start, self.span.end);
        start..end.min(start.saturating_add(WINDOW))
    }
}

/// Gives `fill` the `count` tiles a window at a time, while the store holds their chunks.
///
/// The stock library writes index blocks among the chunks, and each would cost a round trip of its own. So once
/// in a window, a run of chunks is fetched ahead of the index, which then comes with it.
pub fn in_windows<'a>(
    pager: &Pager,
    description: &Description,
    mut count: u64,
    mut tiles: impl Iterator<Item = (Dims, Sink<'a>)>,
    fill: impl Fn(Vec<(Dims, Sink<'a>)>) -> Result<()>,
) -> Result<()> {
    let Volume { store, base } = pager.journal.volume();
    let mut index = description.index(pager)?;
    let mut runs = Runs::default();
    loop {
        let (mut window, mut batch, mut prefetched) = (Window::default(), Vec::new(), None);
        while !window.is_full()
            && batch.len() < MOST_TILES
            && let Some((chunk, sink)) = tiles.next()
        {
            count = count.saturating_sub(1);
            let record = index.get(&chunk)?.filter(|record| pager.chunks.get(record.address).is_none());
            let span = sink.tile().span();
            batch.push((chunk, sink));
            let Some(record) = record else { continue };
            pager.journal.check(record.extent())?;
            let part = if description.is_raw(record) { span } else { 0..record.size };
            let range = base + record.address + part.start..base + record.address + part.end;
            let run = runs.push(&range);
            let (start, len) = (range.start, range.end - range.start);
            window.push(range);
            match &prefetched {
                None if run.count >= CONVINCING && count >= CONVINCING => {
                    let guess = run.extended(window.ranges[0].start, count);
                    prefetched = Some((guess.clone(), store.hold(&[guess])?));
                }
                // The next chunk would lie past what was fetched, so it begins the next window.
                Some((guess, _)) if guess.contains(&start) && start + 2 * len > guess.end => break,
                _ => {}
            }
        }
        if batch.is_empty() {
            return Ok(());
        }
        let _held = store.hold(&window.ranges)?;
        fill(batch)?;
    }
}
