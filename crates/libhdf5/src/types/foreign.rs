//! The conversion functions that a program registers. They run one at a time, and may call back in.

use std::cell::{RefCell, UnsafeCell};
use std::collections::HashMap;
use std::sync::atomic::{AtomicU16, Ordering};
use std::sync::{Arc, LazyLock};

use esker_array::{Datatype, byte_len, zeroed};
use parking_lot::ReentrantMutex;

use super::layout::{class, equal, inner_class};
use super::native::is_native;
use super::{Type, datatype};
use crate::c::*;
use crate::plists::Class;

/// `H5T_conv_t`.
pub type Function =
    unsafe extern "C" fn(hid_t, hid_t, *mut Shared, usize, usize, usize, *mut u8, *mut u8, hid_t) -> herr_t;

/// `H5T_cdata_t`.
#[repr(C)]
pub struct Shared {
    command: c_int,
    background: c_int,
    recalculate: bool,
    private: Address,
}

const INITIALIZE: c_int = 0;
const CONVERT: c_int = 1;
const FREE: c_int = 2;
const HARD: c_int = 0;
const SOFT: c_int = 1;

struct SharedCell(UnsafeCell<Shared>);

// SAFETY: it is used only under the lock of `REGISTRY`.
unsafe impl Sync for SharedCell {}

impl SharedCell {
    const fn new(background: c_int) -> Self {
        Self(UnsafeCell::new(Shared { command: INITIALIZE, background, recalculate: false, private: 0 }))
    }
}

pub fn built_in_data(needs_background: bool) -> *mut Shared {
    static DATA: [SharedCell; 2] = [SharedCell::new(0), SharedCell::new(2)];
    DATA[usize::from(needs_background)].0.get()
}

type Pair = [Arc<Datatype>; 2];

struct Registered {
    name: Vec<u8>,
    types: Pair,
    function: Function,
    /// A hard function has one state for all its uses. A soft one has a state for each pair of types.
    hard: Option<Arc<Instance>>,
}

/// A function that has accepted a pair of types.
struct Instance {
    function: Function,
    shared: SharedCell,
}

#[derive(Default)]
struct Registry {
    functions: Vec<Arc<Registered>>,
    /// What each pair of types was given, since the last change to `functions`.
    chosen: HashMap<Pair, Option<Foreign>, foldhash::fast::RandomState>,
}

static REGISTRY: LazyLock<ReentrantMutex<RefCell<Registry>>> = LazyLock::new(Default::default);
/// For each class of source, a bit for each class of target that ever had a function. Other conversions take no lock.
static CLASSES: [AtomicU16; class::COUNT] = [const { AtomicU16::new(0) }; class::COUNT];

/// Gives the program ids of two types for the length of a call.
pub fn with_ids<T>(types: &Pair, call: impl FnOnce([hid_t; 2]) -> T) -> Result<T> {
    let ids = [Type::editable(types[0].clone())?, Type::editable(types[1].clone())?];
    let outcome = call(ids);
    // The program may have closed them.
    let _ = ids.map(ids::release);
    Ok(outcome)
}

impl Instance {
    /// # Safety
    /// The function keeps its contract, and the buffers are what it needs.
    unsafe fn call(
        &self,
        command: c_int,
        [from, to]: [hid_t; 2],
        count: usize,
        buffers: [*mut u8; 2],
        transfer: hid_t,
    ) -> bool {
        let (_alone, shared) = (REGISTRY.lock(), self.shared.0.get());
        // SAFETY: by this function's contract.
        unsafe {
            (*shared).command = command;
            (self.function)(from, to, shared, count, 0, 0, buffers[0], buffers[1], transfer) >= 0
        }
    }

    /// # Safety
    /// The function keeps its contract.
    unsafe fn order(&self, command: c_int, ids: [hid_t; 2]) -> bool {
        // SAFETY: by this function's contract.
        unsafe { self.call(command, ids, 0, [std::ptr::null_mut(); 2], Class::Transfer.default_list()) }
    }

    /// `None` if the function declines the types.
    ///
    /// # Safety
    /// The function keeps its contract for as long as the result lasts.
    unsafe fn new(function: Function, types: &Pair) -> Option<Arc<Self>> {
        let instance = Self { function, shared: SharedCell::new(0) };
        // SAFETY: by this function's contract.
        if with_ids(types, |ids| unsafe { instance.order(INITIALIZE, ids) }).is_ok_and(|accepted| accepted) {
            return Some(Arc::new(instance));
        }
        crate::errors::clear();
        std::mem::forget(instance);
        None
    }
}

impl Drop for Instance {
    fn drop(&mut self) {
        // SAFETY: by the contract of `new`.
        unsafe { self.order(FREE, [-1; 2]) };
    }
}

/// A function, ready for one pair of types.
#[derive(Clone)]
pub struct Foreign {
    instance: Arc<Instance>,
    types: Pair,
    is_hard: bool,
}

impl Foreign {
    pub fn parts(&self) -> (Function, *mut Shared) {
        (self.instance.function, self.instance.shared.0.get())
    }

    pub fn is_hard(&self) -> bool {
        self.is_hard
    }

    pub fn needs_background(&self) -> bool {
        let _alone = REGISTRY.lock();
        // SAFETY: the lock is held.
        unsafe { (*self.instance.shared.0.get()).background != 0 }
    }

    /// # Safety
    /// The function keeps its contract, and each pointer in `input` is good.
    pub unsafe fn run(&self, input: &[u8], output: &mut [u8], transfer: hid_t) -> Result {
        let count = input.len() / self.types[0].size;
        if count == 0 {
            return Ok(());
        }
        let mut buffer = zeroed(byte_len(&[count as u64], self.types[0].size.max(self.types[1].size))?)?;
        buffer[..input.len()].copy_from_slice(input);
        let buffers = [buffer.as_mut_ptr(), output.as_mut_ptr()];
        // SAFETY: by this function's contract. The buffer has room for either type.
        let done = with_ids(&self.types, |ids| unsafe {
            self.instance.call(CONVERT, ids, count, buffers, transfer)
        })?;
        ensure!(done, DATATYPE, CANTCONVERT, "datatype conversion failed");
        output.copy_from_slice(&buffer[..output.len()]);
        Ok(())
    }
}

fn classes(types: &Pair) -> [c_int; 2] {
    [inner_class(&types[0]), inner_class(&types[1])]
}

/// The latest hard function for these types, or else the latest soft one that accepts them.
///
/// # Safety
/// The registered functions keep their contracts.
pub unsafe fn find(from: &Datatype, to: &Datatype) -> Option<Foreign> {
    if CLASSES[inner_class(from) as usize].load(Ordering::Acquire) >> inner_class(to) & 1 == 0 {
        return None;
    }
    let (registry, types) = (REGISTRY.lock(), [from, to].map(|datatype| Arc::new(datatype.clone())));
    if let Some(chosen) = registry.borrow().chosen.get(&types) {
        return chosen.clone();
    }
    let functions = registry.borrow().functions.clone();
    let candidates = functions.iter().rev().filter(|function| classes(&function.types) == classes(&types));
    let mut exact = candidates
        .clone()
        .filter(|function| equal(&function.types[0], from) && equal(&function.types[1], to));
    let hard = exact.find_map(|function| function.hard.clone());
    let is_hard = hard.is_some();
    // The library's conversions between C's own numbers count as hard.
    let mut soft =
        candidates.filter(|function| function.hard.is_none() && !(is_native(from) && is_native(to)));
    // SAFETY: by this function's contract.
    let instance = hard.or_else(|| soft.find_map(|soft| unsafe { Instance::new(soft.function, &types) }));
    let chosen = instance.map(|instance| Foreign { instance, types: types.clone(), is_hard });
    let _replaced = registry.borrow_mut().chosen.insert(types, chosen.clone());
    chosen
}

/// Removes some functions and adds one. What goes is freed once the registry may be used again.
fn change(goes: impl Fn(&Registered) -> bool, new: Option<Registered>) {
    let registry = REGISTRY.lock();
    let old = registry.take();
    let kept = old.functions.iter().filter(|function| !goes(function)).cloned();
    registry.borrow_mut().functions = kept.chain(new.map(Arc::new)).collect();
}

pub fn forget_conversions() {
    change(|_| true, None);
}

calls! {
    fn H5Tregister(persistence: c_int, name: Text, from: hid_t, to: hid_t, function: Option<Function>) {
        ensure!([HARD, SOFT].contains(&persistence), ARGS, BADVALUE, "invalid function persistence");
        let (name, types) = (name_of(name, "name")?.to_vec(), [datatype(from)?, datatype(to)?]);
        let function = function.ok_or_else(|| failure!(ARGS, BADVALUE, "no conversion function specified"))?;
        let hard = (persistence == HARD).then(|| {
            Instance::new(function, &types)
                .ok_or_else(|| failure!(DATATYPE, CANTINIT, "unable to initialize conversion function"))
        });
        let (hard, [from, to]) = (hard.transpose()?, classes(&types));
        let is_replaced = |old: &Registered| {
            persistence == HARD && old.hard.is_some() && (0..2).all(|end| equal(&old.types[end], &types[end]))
        };
        change(is_replaced, Some(Registered { name, types: types.clone(), function, hard }));
        CLASSES[from as usize].fetch_or(1 << to, Ordering::Release);
        Ok(())
    }

    /// Whatever is not given matches all.
    fn H5Tunregister(persistence: c_int, name: Text, from: hid_t, to: hid_t, function: Address) {
        let [from, to] = [from, to].map(|id| (id > 0).then(|| datatype(id)).transpose());
        let (name, types) = (name.bytes().unwrap_or_default(), [from?, to?]);
        let matches = |old: &Registered| {
            let is_hard = old.hard.is_some();
            let alike = |a: &Datatype, b: &Datatype| if is_hard { equal(a, b) } else { inner_class(a) == inner_class(b) };
            persistence != if is_hard { SOFT } else { HARD }
                && (name.is_empty() || name == old.name)
                && (function == 0 || function == old.function as Address)
                && types.iter().zip(&old.types).all(|(given, old)| given.as_ref().is_none_or(|given| alike(given, old)))
        };
        change(matches, None);
        Ok(())
    }
}
