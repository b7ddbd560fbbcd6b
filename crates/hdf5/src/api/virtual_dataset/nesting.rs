//! Bounds on virtual datasets whose sources are virtual too.
//!
//! The way down passes through the ordinary calls of a dataset, so the state of one outermost call is kept
//! with its thread.

use std::cell::RefCell;
use std::sync::Arc;

use esker_array::Dims;
use esker_error::{Result, ensure};
use foldhash::HashMap;

use crate::{Dataset, File};

const MAX_DEPTH: usize = 32;
/// How many elements all levels together may move for each one asked for. Mappings that overlap at every level
/// would otherwise double the work with each.
const AMPLIFICATION: u64 = 8 * MAX_DEPTH as u64;
/// What a call costs, counted in elements, however few it moves.
const CALL: u64 = 256;

#[derive(Default)]
struct Descent {
    depth: usize,
    allowance: Option<(u64, u64)>,
    /// By store and address. Holding the file keeps its store's place in memory from being used again.
    shapes: HashMap<(usize, u64), (File, Dims)>,
}

thread_local! {
    static DESCENT: RefCell<Descent> = RefCell::default();
}

/// One level of the way down.
pub struct Level(());

impl Level {
    fn enter() -> Result<Self> {
        let depth = DESCENT.with_borrow_mut(|descent| {
            descent.depth += 1;
            descent.depth
        });
        let level = Self(());
        ensure!(
            depth <= MAX_DEPTH,
            Limit,
            "virtual datasets map each other in a circle, or over {MAX_DEPTH} deep"
        );
        Ok(level)
    }

    /// Enters a level that reads or writes `count` elements.
    pub fn moving(count: u64) -> Result<Self> {
        let level = Self::enter()?;
        let left = DESCENT.with_borrow_mut(|descent| {
            let most = count.saturating_add(CALL).saturating_mul(AMPLIFICATION);
            let (elements, calls) = descent.allowance.unwrap_or((most, most));
            descent.allowance = Some((elements.checked_sub(count)?, calls.checked_sub(1)?));
            Some(())
        });
        ensure!(left.is_some(), Limit, "nested virtual datasets map the same elements too many times");
        Ok(level)
    }
}

impl Drop for Level {
    fn drop(&mut self) {
        // Files are dropped outside the borrow.
        let _finished = DESCENT.with_borrow_mut(|descent| {
            descent.depth -= 1;
            (descent.depth == 0).then(|| std::mem::take(descent))
        });
    }
}

/// Calls `find` unless this outermost call already knows the dataset's shape.
pub fn shape_once(dataset: &Dataset, find: impl FnOnce() -> Result<Dims>) -> Result<Dims> {
    let _level = Level::enter()?;
    let key = (Arc::as_ptr(&dataset.file().store()?).addr(), dataset.address());
    if let Some(known) =
        DESCENT.with_borrow(|descent| descent.shapes.get(&key).map(|(_, shape)| shape.clone()))
    {
        return Ok(known);
    }
    let shape = find()?;
    DESCENT.with_borrow_mut(|descent| descent.shapes.insert(key, (dataset.file().clone(), shape.clone())));
    Ok(shape)
}
