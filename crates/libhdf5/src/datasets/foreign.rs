//! One filter of a program's or a plugin's, and how it is called.

use esker_codec::Filter;
use parking_lot::ReentrantMutex;

use crate::c::*;

pub type Prelude = unsafe extern "C" fn(hid_t, hid_t, hid_t) -> c_int;
type Function = unsafe extern "C" fn(c_uint, usize, *const c_uint, usize, *mut usize, *mut Out<u8>) -> usize;

pub const ENCODES: c_uint = 1;
pub const DECODES: c_uint = 2;
pub const REVERSE: c_uint = 0x100;
/// The least number that is not the library's own.
pub const FIRST_FOREIGN: u16 = 256;

/// `H5Z_class2_t`.
#[repr(C)]
struct NewClass {
    version: c_int,
    number: c_int,
    encodes: c_uint,
    decodes: c_uint,
    parts: Parts,
}

/// `H5Z_class1_t`.
#[repr(C)]
struct OldClass {
    number: c_int,
    parts: Parts,
}

#[derive(Clone, Copy)]
#[repr(C)]
struct Parts {
    name: Text,
    can_apply: Option<Prelude>,
    set_local: Option<Prelude>,
    function: Option<Function>,
}

pub struct Foreign {
    pub number: u16,
    pub name: String,
    pub abilities: c_uint,
    pub can_apply: Option<Prelude>,
    pub set_local: Option<Prelude>,
    function: Function,
}

/// Held while a filter's code runs, since few are thread-safe.
pub static TURN: ReentrantMutex<()> = ReentrantMutex::new(());

pub fn number(number: c_int) -> Result<u16> {
    u16::try_from(number).map_err(|_| failure!(ARGS, BADVALUE, "invalid filter identification number"))
}

impl Foreign {
    /// # Safety
    /// `class` is good for a filter's class of either version.
    pub unsafe fn new(class: In<c_int>) -> Result<Self> {
        // SAFETY: by this function's contract. The older class starts with a number that cannot be 1.
        let (given, abilities, parts) = unsafe {
            if class.slice(1)?[0] == 1 {
                let NewClass { number, encodes, decodes, parts, .. } = class.cast::<NewClass>().slice(1)?[0];
                (number, c_uint::from(encodes != 0) * ENCODES + c_uint::from(decodes != 0) * DECODES, parts)
            } else {
                let OldClass { number, parts } = class.cast::<OldClass>().slice(1)?[0];
                (number, ENCODES | DECODES, parts)
            }
        };
        let (number, Parts { name, can_apply, set_local, function }) = (number(given)?, parts);
        ensure!(number >= FIRST_FOREIGN, ARGS, BADVALUE, "unable to modify predefined filters");
        let function = function.ok_or_else(|| failure!(ARGS, BADVALUE, "no filter function specified"))?;
        // SAFETY: likewise.
        let name = String::from_utf8_lossy(unsafe { name.bytes() }.unwrap_or_default()).into();
        Ok(Self { number, name, abilities, can_apply, set_local, function })
    }

    /// Gives `take` the filter's output, unless it fails.
    pub fn run<T>(
        &self,
        filter: &Filter,
        flags: c_uint,
        input: &[u8],
        take: impl FnOnce(&[u8]) -> T,
    ) -> Option<T> {
        let (mut buffer, mut room): (Out<u8>, _) = (esker_ffi::duplicate(input).ok()?, input.len());
        let (flags, values) = (flags | c_uint::from(filter.optional), &filter.parameters);
        // SAFETY: the program vouched for the function, which leaves memory from `malloc` that holds its output.
        unsafe {
            let turn = TURN.lock();
            let len =
                (self.function)(flags, values.len(), values.as_ptr(), input.len(), &mut room, &mut buffer);
            drop(turn);
            let taken = buffer.as_in().optional(len).filter(|_| len > 0).map(take);
            buffer.free();
            taken
        }
    }
}
