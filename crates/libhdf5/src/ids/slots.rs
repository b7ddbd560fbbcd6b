//! The slots that ids name. They never move and are never freed, so finding one takes no lock.

use std::any::Any;
use std::cell::RefCell;
use std::ffi::c_int;
use std::sync::atomic::{AtomicI64, Ordering};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;

use super::hid_t;
use crate::errors::{Result, failure};

pub const NUMBER_BITS: u32 = 26;
pub const GENERATIONS: hid_t = 1 << 30;
const PAGE: usize = 4096;
/// How many spare slots a thread takes or gives back at once.
const BATCH: usize = 32;

pub struct Entry {
    pub object: Arc<dyn Any + Send + Sync>,
    pub close: fn(&(dyn Any + Send + Sync)) -> Result,
    pub count: c_int,
    pub born: u64,
}

impl Entry {
    pub fn close(self) -> Result {
        (self.close)(&*self.object)
    }
}

#[derive(Default)]
#[repr(align(64))]
struct Slot {
    /// The open id, or 0. It changes only under the lock.
    id: AtomicI64,
    entry: Mutex<Option<Entry>>,
}

static PAGES: [OnceLock<Box<[Slot]>>; (1 << NUMBER_BITS) / PAGE] = [const { OnceLock::new() }; _];

/// A spare slot is kept as its next id, without a kind.
struct Pool {
    spare: Vec<hid_t>,
    used: usize,
}

static POOL: Mutex<Pool> = Mutex::new(Pool { spare: Vec::new(), used: 0 });

struct Spare(Vec<hid_t>);

impl Drop for Spare {
    fn drop(&mut self) {
        POOL.lock().spare.append(&mut self.0);
    }
}

thread_local!(static SPARE: RefCell<Spare> = const { RefCell::new(Spare(Vec::new())) });

/// A thread that is ending has lost its own list, and borrows one.
fn with_spare<T>(work: impl Fn(&mut Vec<hid_t>) -> T) -> T {
    SPARE.try_with(|spare| work(&mut spare.borrow_mut().0)).unwrap_or_else(|_| work(&mut Spare(Vec::new()).0))
}

fn refill(spare: &mut Vec<hid_t>) {
    let mut pool = POOL.lock();
    let keep = pool.spare.len().saturating_sub(BATCH);
    spare.extend(pool.spare.drain(keep..));
    if let (true, Some(page)) = (spare.is_empty(), PAGES.get(pool.used / PAGE)) {
        page.get_or_init(|| (0..PAGE).map(|_| Slot::default()).collect());
        spare.extend((pool.used..pool.used + BATCH).rev().map(|number| 1 << NUMBER_BITS | number as hid_t));
        pool.used += BATCH;
    }
}

fn slot(id: hid_t) -> Option<&'static Slot> {
    let number = id as usize % (1 << NUMBER_BITS);
    PAGES[number / PAGE].get().map(|page| &page[number % PAGE])
}

pub fn insert(kind_bits: hid_t, entry: Entry) -> Result<hid_t> {
    let next = with_spare(|spare| {
        if spare.is_empty() {
            refill(spare);
        }
        spare.pop()
    });
    let found = next.and_then(|next| Some((kind_bits | next, slot(next)?)));
    let (id, slot) = found.ok_or_else(|| failure!(ID, NOIDS, "too many ids are open"))?;
    let mut place = slot.entry.lock();
    *place = Some(entry);
    slot.id.store(id, Ordering::Relaxed);
    Ok(id)
}

pub fn with<T>(id: hid_t, work: impl FnOnce(&mut Entry) -> T) -> Option<T> {
    let slot = slot(id)?;
    slot.entry.lock().as_mut().filter(|_| slot.id.load(Ordering::Relaxed) == id).map(work)
}

/// `None` if the id is not open, and otherwise its entry if that was removed.
pub fn remove_if(id: hid_t, test: impl FnOnce(&mut Entry) -> bool) -> Option<Option<Entry>> {
    let slot = slot(id)?;
    let mut place = slot.entry.lock();
    if !test(place.as_mut().filter(|_| slot.id.load(Ordering::Relaxed) == id)?) {
        return Some(None);
    }
    slot.id.store(0, Ordering::Relaxed);
    let entry = place.take();
    drop(place);
    // No id is given out twice: a slot that has used up its generations is left empty.
    let next = id % (GENERATIONS << NUMBER_BITS) + (1 << NUMBER_BITS);
    if next < GENERATIONS << NUMBER_BITS {
        with_spare(|spare| {
            if spare.len() == 2 * BATCH {
                POOL.lock().spare.extend(spare.drain(..BATCH));
            }
            spare.push(next);
        });
    }
    Some(entry)
}

pub fn ids() -> impl Iterator<Item = hid_t> {
    let used = POOL.lock().used;
    let slots = PAGES.iter().map_while(OnceLock::get).flatten().take(used);
    slots.map(|slot| slot.id.load(Ordering::Relaxed)).filter(|&id| id != 0)
}
