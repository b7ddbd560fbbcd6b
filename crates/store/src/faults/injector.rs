//! A store in memory that remembers every step, and so can show what a crash at any of them would have left.
//!
//! A step is a write, a change of size or a sync. A test runs its workload once, notes [`Injector::steps`] after
//! each commit, and then opens each image from [`Injector::kills`] and [`Injector::power_losses`].

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use esker_error::Result;
use fastrand::Rng;
use parking_lot::Mutex;

use crate::platform::{DEVICE_FAILED, DEVICE_FULL};
use crate::{Memory, Store};

/// A kill can cut a write short only where it crosses into another page.
const PAGE: usize = 4096;
/// A disk writes a sector whole or not at all.
const SECTOR: usize = 512;

enum Step {
    Write(usize, Vec<u8>),
    SetSize(usize),
    Sync,
}

/// Which steps return an error.
#[derive(Clone, Copy, Debug)]
pub enum Failure {
    /// This step alone. A write stores its pages but for the last.
    At(usize),
    /// This step and all later ones.
    From(usize),
    /// Whatever would take the store past this size. A write stores what fits.
    Beyond(u64),
}

/// What a crash leaves.
pub struct Crash {
    /// How many steps had returned.
    pub steps: usize,
    pub image: Vec<u8>,
}

pub struct Injector {
    initial: Vec<u8>,
    current: Memory,
    history: Mutex<Vec<Step>>,
    failure: Mutex<Option<Failure>>,
    is_due: AtomicBool,
    /// How many syncs come before one that does nothing.
    skipped_sync: Mutex<Option<usize>>,
}

fn put(image: &mut Vec<u8>, offset: usize, bytes: &[u8]) {
    if image.len() < offset + bytes.len() {
        image.resize(offset + bytes.len(), 0);
    }
    image[offset..][..bytes.len()].copy_from_slice(bytes);
}

impl Step {
    fn apply(&self, image: &mut Vec<u8>) {
        match self {
            Self::Write(offset, bytes) => put(image, *offset, bytes),
            Self::SetSize(size) => image.resize(*size, 0),
            Self::Sync => {}
        }
    }
}

/// The disk after `unsynced` were issued on top of `synced`. Each sector, and the size, is as it was after some
/// number of those steps.
fn lose_power(synced: &[u8], unsynced: &[Step], rng: &mut Rng) -> Vec<u8> {
    let (count, mut sizes) = (unsynced.len(), vec![synced.len()]);
    for step in unsynced {
        let size = sizes[sizes.len() - 1];
        sizes.push(match step {
            Step::Write(offset, bytes) => size.max(offset + bytes.len()),
            Step::SetSize(size) => *size,
            Step::Sync => size,
        });
    }
    let sectors = sizes.iter().max().map_or(0, |size| size.div_ceil(SECTOR));
    // Even chances seldom lose just one write, or keep just one, and those are what break a protocol.
    let chosen = rng.usize(..count);
    let own = match &unsynced[chosen] {
        Step::Write(offset, bytes) => offset / SECTOR..(offset + bytes.len()).div_ceil(SECTOR),
        _ => 0..0,
    };
    let style = rng.u8(..4);
    let reached = |sector| match (style, own.contains(&sector)) {
        (0, true) => chosen,
        (1, true) => chosen + 1,
        (1, false) => 0,
        (0, false) | (2, false) => count,
        _ => rng.usize(..=count),
    };
    let reached: Vec<usize> = (0..sectors).map(reached).collect();

    let mut image = synced.to_vec();
    image.resize(sectors * SECTOR, 0);
    for (number, step) in unsynced.iter().enumerate() {
        let Step::Write(start, bytes) = step else { continue };
        let (start, end) = (*start, start + bytes.len());
        for sector in (start / SECTOR..end.div_ceil(SECTOR)).filter(|&sector| number < reached[sector]) {
            let (from, to) = (start.max(sector * SECTOR), end.min((sector + 1) * SECTOR));
            image[from..to].copy_from_slice(&bytes[from - start..to - start]);
        }
    }
    image.truncate(sizes[if rng.bool() { count } else { rng.usize(..=count) }]);
    image
}

impl Injector {
    /// A store that holds `initial`, all of it synced.
    pub fn new(initial: Vec<u8>) -> Arc<Self> {
        let current = Memory::new(initial.clone());
        let (history, failure, is_due, skipped_sync) = Default::default();
        Arc::new(Self { initial, current, history, failure, is_due, skipped_sync })
    }

    /// Lets enough time pass for [`Store::is_sync_due`].
    pub fn let_time_pass(&self) {
        self.is_due.store(true, Ordering::Relaxed);
    }

    /// Makes one sync do nothing: that which comes after `others` more. A test of a loss of power must notice.
    pub fn skip_sync(&self, others: usize) {
        *self.skipped_sync.lock() = Some(others);
    }

    /// How many syncs there have been.
    pub fn syncs(&self) -> usize {
        self.history.lock().iter().filter(|step| matches!(step, Step::Sync)).count()
    }

    pub fn fail(&self, failure: Option<Failure>) {
        *self.failure.lock() = failure;
    }

    /// How many steps there have been, failed ones included.
    pub fn steps(&self) -> usize {
        self.history.lock().len()
    }

    pub fn to_vec(&self) -> Vec<u8> {
        self.current.to_vec()
    }

    /// Visits what a kill would leave before each step, at each page inside a write, and at the end.
    pub fn kills(&self, mut visit: impl FnMut(Crash)) {
        let (history, mut image) = (self.history.lock(), self.initial.clone());
        for (steps, step) in history.iter().enumerate() {
            visit(Crash { steps, image: image.clone() });
            if let Step::Write(offset, bytes) = step {
                for end in ((offset + 1).next_multiple_of(PAGE)..offset + bytes.len()).step_by(PAGE) {
                    put(&mut image, *offset, &bytes[..end - offset]);
                    visit(Crash { steps, image: image.clone() });
                }
            }
            step.apply(&mut image);
        }
        visit(Crash { steps: history.len(), image });
    }

    /// Visits what a loss of power could leave after each step: `samples` disks, on which the writes since the last
    /// sync are torn, lost and out of order.
    pub fn power_losses(&self, seed: u64, samples: usize, mut visit: impl FnMut(Crash)) {
        let (history, mut rng) = (self.history.lock(), Rng::with_seed(seed));
        let (mut synced, mut first) = (self.initial.clone(), 0);
        for steps in 1..=history.len() {
            let unsynced = &history[first..steps];
            if matches!(history[steps - 1], Step::Sync) {
                unsynced.iter().for_each(|step| step.apply(&mut synced));
                first = steps;
                visit(Crash { steps, image: synced.clone() });
            } else {
                (0..samples)
                    .for_each(|_| visit(Crash { steps, image: lose_power(&synced, unsynced, &mut rng) }));
            }
        }
    }

    /// Takes `step` or, if it is to fail, the part of it that gets through.
    fn take(&self, mut step: Step) -> Result<()> {
        let mut history = self.history.lock();
        let (end, size) = (
            match &step {
                Step::Write(offset, bytes) => offset + bytes.len(),
                Step::SetSize(size) => *size,
                Step::Sync => 0,
            },
            self.current.size()? as usize,
        );
        let fails = match *self.failure.lock() {
            Some(Failure::At(at)) if at == history.len() => {
                Some((DEVICE_FAILED, end.saturating_sub(1) / PAGE * PAGE))
            }
            Some(Failure::From(from)) if from <= history.len() => Some((DEVICE_FAILED, 0)),
            Some(Failure::Beyond(most)) if end > size.max(most as usize) => {
                Some((DEVICE_FULL, most as usize))
            }
            _ => None,
        };
        if let Some((_, reached)) = fails {
            step = match step {
                Step::Write(offset, bytes) if offset < reached => {
                    Step::Write(offset, bytes[..reached - offset].to_vec())
                }
                _ => Step::SetSize(size),
            };
        }
        match &step {
            Step::Write(offset, bytes) => self.current.write_at(*offset as u64, bytes)?,
            Step::SetSize(size) => self.current.set_size(*size as u64)?,
            Step::Sync => {}
        }
        history.push(step);
        fails.map_or(Ok(()), |(code, _)| Err(std::io::Error::from_raw_os_error(code).into()))
    }
}

impl Store for Injector {
    fn name(&self) -> String {
        self.current.name()
    }

    fn size(&self) -> Result<u64> {
        self.current.size()
    }

    fn read_up_to(&self, offset: u64, buffer: &mut [u8]) -> Result<usize> {
        self.current.read_up_to(offset, buffer)
    }

    fn write_at(&self, offset: u64, bytes: &[u8]) -> Result<()> {
        self.take(Step::Write(offset as usize, bytes.to_vec()))
    }

    fn set_size(&self, size: u64) -> Result<()> {
        self.take(Step::SetSize(size as usize))
    }

    fn sync(&self) -> Result<()> {
        self.is_due.store(false, Ordering::Relaxed);
        let mut skipped = self.skipped_sync.lock();
        let others = skipped.take();
        *skipped = others.and_then(|others| others.checked_sub(1));
        if others == Some(0) { Ok(()) } else { self.take(Step::Sync) }
    }

    fn outlives_power(&self) -> bool {
        true
    }

    fn is_sync_due(&self) -> bool {
        self.is_due.load(Ordering::Relaxed)
    }
}
