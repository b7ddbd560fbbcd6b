//! Drivers that a program registers, as stores. They are called one at a time, on the thread of the program's call.

use std::cell::Cell;
use std::ffi::{CStr, CString};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use esker_error::error;
use esker_store::Store;
use parking_lot::{Mutex, ReentrantMutex};

use super::flags::{CREATE, WRITE};
use super::recall::Recall;
use crate::c::*;
use crate::plists::{self, Class, Properties};

/// `H5FD_MEM_DEFAULT`: the engine does not say what its bytes are for.
const ANY: c_int = 0;
const TRANSFER: hid_t = Class::Transfer.default_list();

static TURN: ReentrantMutex<()> = ReentrantMutex::new(());

type Ending = Option<unsafe extern "C" fn(Address, hid_t, bool) -> herr_t>;
type Transfer = Option<unsafe extern "C" fn(Address, c_int, hid_t, haddr_t, usize, Address) -> herr_t>;

/// `H5FD_class_t`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Table {
    version: c_uint,
    value: c_int,
    name: Address,
    most: haddr_t,
    degree: c_int,
    terminate: Address,
    superblock: [Address; 3],
    info_size: usize,
    get_info: Address,
    copy_info: Option<unsafe extern "C" fn(Address) -> Address>,
    free_info: Option<unsafe extern "C" fn(Address) -> herr_t>,
    transfer_info: [Address; 3],
    open: Option<unsafe extern "C" fn(*const c_char, c_uint, hid_t, haddr_t) -> Address>,
    close: Option<unsafe extern "C" fn(Address) -> herr_t>,
    compare: Address,
    query: Option<unsafe extern "C" fn(Address, *mut u64) -> herr_t>,
    allocation: [Address; 3],
    get_allocated: Address,
    set_allocated: Option<unsafe extern "C" fn(Address, c_int, haddr_t) -> herr_t>,
    get_size: Option<unsafe extern "C" fn(Address, c_int) -> haddr_t>,
    get_handle: Option<unsafe extern "C" fn(Address, hid_t, *mut Address) -> herr_t>,
    read: Transfer,
    write: Transfer,
    vectors: [Address; 4],
    flush: Ending,
    truncate: Ending,
    lock: Option<unsafe extern "C" fn(Address, bool) -> herr_t>,
    rest: [Address; 3],
    free_lists: [c_int; 7],
}

/// `H5FD_t`, with which a driver's own structure for a file begins.
#[repr(C)]
struct Base {
    driver: hid_t,
    table: *const Table,
    number: u64,
    flags: c_uint,
    features: u64,
    most: haddr_t,
    base: haddr_t,
    alignment: [hsize_t; 2],
    is_paged: bool,
}

pub struct Registered {
    table: Table,
    name: CString,
}

impl Payload for Registered {
    const KIND: Kind = Kind::DRIVER;
    const NOUN: &str = "file driver ID";
}

impl Registered {
    pub fn name(&self) -> &[u8] {
        self.name.to_bytes()
    }

    pub fn value(&self) -> c_int {
        self.table.value
    }

    pub fn features(&self) -> u64 {
        let mut features = 0;
        // SAFETY: a driver answers this without a file.
        self.table.query.map(|query| unsafe { query(0, &mut features) });
        features
    }
}

/// Whether the program is Python, and has ended. Its drivers then cannot run.
fn has_interpreter_ended() -> bool {
    // SAFETY: if there is such a function it is Python's, which can be called at any time.
    unsafe {
        let found = libc::dlsym(libc::RTLD_DEFAULT, c"Py_IsInitialized".as_ptr());
        std::mem::transmute::<*mut c_void, Option<extern "C" fn() -> c_int>>(found)
            .is_some_and(|it| it() == 0)
    }
}

/// A driver in a list, with the list's copy of what the program gave for it.
pub struct Chosen {
    pub id: hid_t,
    pub info: Address,
    driver: Held<Registered>,
    /// Whether Python was not running when it was chosen, and so is not needed.
    is_native: bool,
}

impl PartialEq for Chosen {
    fn eq(&self, other: &Self) -> bool {
        (self.id, self.info) == (other.id, other.info)
    }
}

impl Chosen {
    /// # Safety
    /// `info` is null, or what this driver takes.
    pub unsafe fn new(id: hid_t, given: Address) -> Result<Self> {
        let driver = ids::get::<Registered>(id)?;
        // SAFETY: by this function's contract.
        let info = unsafe {
            match driver.table.copy_info {
                _ if given == 0 => 0,
                Some(copy) => copy(given),
                None => esker_ffi::duplicate::<u8, Failure>(
                    In::from(given as *const u8).slice(driver.table.info_size)?,
                )?
                .raw() as Address,
            }
        };
        ensure!(info != 0 || given == 0, PLIST, CANTCOPY, "driver info copy failed");
        Ok(Self { id, info, driver, is_native: has_interpreter_ended() })
    }

    pub fn degree(&self) -> c_int {
        self.driver.table.degree
    }

    fn can_run(&self) -> bool {
        self.is_native || !has_interpreter_ended()
    }
}

impl Drop for Chosen {
    fn drop(&mut self) {
        if self.info != 0 && self.can_run() {
            let free = self.driver.table.free_info;
            // SAFETY: the copy is this one's own, and was made to match.
            unsafe { free.map_or_else(|| libc::free(self.info as _), |free| _ = free(self.info)) };
        }
    }
}

pub struct ForeignFile {
    chosen: Arc<Chosen>,
    name: String,
    /// Whether it has been written since any call failed. Python cannot run with an exception pending.
    may_flush: AtomicBool,
    recall: Mutex<Option<Recall>>,
    /// The driver's structure, which is 0 once it is closed, and the file's size.
    state: ReentrantMutex<(Cell<Address>, Cell<u64>)>,
}

impl ForeignFile {
    pub fn open(chosen: &Arc<Chosen>, name: &[u8], flags: c_uint, access: &Properties) -> Result<Self> {
        let (table, may_write) = (&chosen.driver.table, flags & WRITE != 0);
        let has_parts = table.superblock[1] != 0;
        ensure!(!has_parts, FUNC, UNSUPPORTED, "Esker does not support drivers that add to the superblock");
        let (_turn, list) = (TURN.lock(), plists::create(Class::FileAccess, access.clone())?);
        // SAFETY: the name is terminated, and the list names this driver.
        let file =
            table.open.map_or(0, |open| unsafe { open(terminated(name).as_ptr(), flags, list, table.most) });
        ids::release(list)?;
        ensure!(file != 0, VFL, CANTOPENFILE, "the driver could not open the file");
        let (driver, most, features) = (chosen.id, table.most, chosen.driver.features());
        let base = Base {
            driver,
            table,
            number: 0,
            flags,
            features,
            most,
            base: 0,
            alignment: [1; 2],
            is_paged: false,
        };
        // SAFETY: the driver leaves the start of its structure for the library to fill.
        unsafe { (file as *mut Base).write(base) };
        let (name, state) =
            (String::from_utf8_lossy(name).into(), ReentrantMutex::new((file.into(), 0.into())));
        let opened = Self {
            chosen: chosen.clone(),
            name,
            may_flush: false.into(),
            recall: (flags & CREATE != 0).then(Recall::default).into(),
            state,
        };
        opened.call("open", |table, file, size| {
            // SAFETY: the file is this driver's, and open.
            unsafe {
                if table.lock.is_some_and(|lock| access.locks && lock(file, may_write) < 0) {
                    return None;
                }
                size.set(Some(table.get_size?(file, ANY)).filter(|&size| size != haddr_t::MAX)?);
                Some(table.set_allocated?(file, ANY, size.get()))
            }
        })?;
        Ok(opened)
    }

    /// `work` gives the driver's status, or `None` if it could not get one.
    fn call(
        &self,
        verb: &str,
        work: impl FnOnce(&Table, Address, &Cell<u64>) -> Option<herr_t>,
    ) -> esker_error::Result<()> {
        let (_turn, state) = (TURN.lock(), self.state.lock());
        let is_open = state.0.get() != 0;
        match is_open.then(|| work(&self.chosen.driver.table, state.0.get(), &state.1)).flatten() {
            Some(0) => {
                self.may_flush.fetch_or(verb == "write", Ordering::Relaxed);
                Ok(())
            }
            _ => {
                self.may_flush.store(false, Ordering::Relaxed);
                Err(error!(Io, "driver {verb} request failed"))
            }
        }
    }

    pub fn can_run(&self) -> bool {
        self.chosen.can_run()
    }

    pub fn handle(&self, access: hid_t) -> Result<Address> {
        let mut handle = 0;
        // SAFETY: the file is this driver's, and open.
        self.call("handle", |table, file, _| Some(unsafe { table.get_handle?(file, access, &mut handle) }))?;
        Ok(handle)
    }

    fn flush(&self, is_closing: bool) -> esker_error::Result<()> {
        let flush = self.chosen.driver.table.flush.filter(|_| self.may_flush.load(Ordering::Relaxed));
        self.call("flush", |_, file, _| {
            // SAFETY: the file is this driver's, and open.
            Some(flush.map_or(0, |flush| unsafe { flush(file, TRANSFER, is_closing) }))
        })
    }

    pub fn close(&self) -> esker_error::Result<()> {
        let (_turn, state) = (TURN.lock(), self.state.lock());
        if state.0.get() == 0 || !self.can_run() {
            return Ok(());
        }
        let flushed = self.flush(true);
        // SAFETY: the file is this driver's, and is not used again.
        let closed = self.call("close", |table, file, _| Some(unsafe { table.close?(file) }));
        state.0.set(0);
        flushed.and(closed)
    }
}

impl Drop for ForeignFile {
    fn drop(&mut self) {
        // Only a file that failed to open is still open here, and that failure is the one to report.
        let _ = self.close();
    }
}

impl Store for ForeignFile {
    fn name(&self) -> String {
        self.name.clone()
    }

    fn size(&self) -> esker_error::Result<u64> {
        Ok(self.state.lock().1.get())
    }

    fn read_up_to(&self, offset: u64, buffer: &mut [u8]) -> esker_error::Result<usize> {
        let len = self.size()?.saturating_sub(offset).min(buffer.len() as u64) as usize;
        if len > 0 && !self.recall.lock().as_ref().is_some_and(|it| it.read(offset, &mut buffer[..len])) {
            let into = buffer.as_mut_ptr() as Address;
            self.call("read", |table, file, _| {
                // SAFETY: the file is this driver's, and the buffer is long enough.
                Some(unsafe { table.read?(file, ANY, TRANSFER, offset, len, into) })
            })?;
        }
        Ok(len)
    }

    fn write_at(&self, offset: u64, bytes: &[u8]) -> esker_error::Result<()> {
        if bytes.is_empty() {
            return Ok(());
        }
        self.recall.lock().take_if(|recall| !recall.write(offset, bytes));
        self.call("write", |table, file, size| {
            let end = size.get().max(offset + bytes.len() as u64);
            // SAFETY: the file is this driver's, and it only reads the bytes.
            let status = unsafe {
                table.set_allocated?(file, ANY, end);
                table.write?(file, ANY, TRANSFER, offset, bytes.len(), bytes.as_ptr() as Address)
            };
            size.set(end);
            Some(status)
        })
    }

    fn set_size(&self, new: u64) -> esker_error::Result<()> {
        // Truncating does not lengthen every kind of file.
        if new > self.size()? {
            return self.write_at(new - 1, &[0]);
        }
        if let Some(recall) = &mut *self.recall.lock() {
            recall.truncate(new);
        }
        self.call("truncate", |table, file, size| {
            size.set(new);
            // SAFETY: the file is this driver's, and open.
            unsafe {
                table.set_allocated?(file, ANY, new);
                Some(table.truncate.map_or(0, |truncate| truncate(file, TRANSFER, false)))
            }
        })
    }

    fn sync(&self) -> esker_error::Result<()> {
        self.flush(false)
    }
}

calls! {
    fn H5FDregister(table: In<Table>) -> hid_t [VFL CANTREGISTER "unable to register file driver ID"] {
        ensure!(table.cast::<c_uint>().slice(1)? == [1], ARGS, VERSION, "wrong file driver version #");
        let table = table.slice(1)?[0];
        let is_whole = table.open.is_some() && table.close.is_some() && table.read.and(table.write).is_some()
            && table.set_allocated.is_some() && table.get_size.is_some() && table.name != 0;
        ensure!(is_whole, ARGS, UNINITIALIZED, "the driver lacks a name, or a method that every driver has");
        ids::register(Registered { table, name: CStr::from_ptr(table.name as _).into() })
    }

    fn H5FDunregister(id: hid_t) {
        ids::close::<Registered>(id)
    }
}
