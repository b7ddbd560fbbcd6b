//! The filters that a program registers or that plugins bring. They serve where no built-in filter can.

use std::collections::BTreeMap;
use std::sync::Arc;

use esker_array::Datatype;
use esker_codec::{Filter, can_decode, can_encode, foreign, id};
use esker_error::error;
use esker_hdf5::Dataspace;
use parking_lot::{ReentrantMutex, RwLock};

use super::space::Selected;
use super::{Dataset, plugins};
use crate::c::*;
use crate::plists::{self, Class, Properties};

type Prelude = unsafe extern "C" fn(hid_t, hid_t, hid_t) -> c_int;
type Function = unsafe extern "C" fn(c_uint, usize, *const c_uint, usize, *mut usize, *mut Out<u8>) -> usize;

const ENCODES: c_uint = 1;
const DECODES: c_uint = 2;
const REVERSE: c_uint = 0x100;
/// The least number that is not the library's own.
const FIRST_FOREIGN: u16 = 256;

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
    name: String,
    abilities: c_uint,
    can_apply: Option<Prelude>,
    set_local: Option<Prelude>,
    function: Function,
}

static REGISTERED: RwLock<BTreeMap<u16, Arc<Foreign>>> = RwLock::new(BTreeMap::new());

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

    fn register(self) -> Arc<Self> {
        let shared = Arc::new(self);
        REGISTERED.write().insert(shared.number, shared.clone());
        shared
    }

    /// Gives `take` the filter's output, unless it fails.
    fn run<T>(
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

fn registered(number: u16) -> Option<Arc<Foreign>> {
    REGISTERED.read().get(&number).cloned()
}

/// The program's filter or a plugin's, unless one that is built in does all that it could.
pub fn find(number: u16) -> Option<Arc<Foreign>> {
    (!can_encode(number) && number >= FIRST_FOREIGN).then(|| load(number))?
}

fn load(number: u16) -> Option<Arc<Foreign>> {
    registered(number).or_else(|| plugins::search(number).map(Foreign::register))
}

pub fn abilities(number: u16) -> c_uint {
    let own = c_uint::from(can_encode(number)) * ENCODES + c_uint::from(can_decode(number)) * DECODES;
    own | find(number).map_or(0, |foreign| foreign.abilities)
}

pub fn name(filter: &Filter) -> String {
    match filter.id {
        _ if !filter.name.is_empty() => filter.name.clone(),
        ..FIRST_FOREIGN => id::name(filter.id).unwrap_or("Unknown library filter").into(),
        number => {
            registered(number).map_or_else(|| Filter::new(number, []).name, |foreign| foreign.name.clone())
        }
    }
}

pub fn forget_filters() {
    REGISTERED.write().clear();
}

struct Registry;

impl foreign::Filters for Registry {
    fn can_encode(&self, number: u16) -> bool {
        abilities(number) & ENCODES != 0
    }

    fn encode(&self, filter: &Filter, input: &[u8], out: &mut Vec<u8>) -> bool {
        let foreign = load(filter.id).filter(|foreign| foreign.abilities & ENCODES != 0);
        foreign.and_then(|foreign| foreign.run(filter, 0, input, |output| output.clone_into(out))).is_some()
    }

    fn decode(&self, filter: &Filter, input: &[u8], out: &mut [u8]) -> Option<esker_error::Result<usize>> {
        let copy = |output: &[u8]| {
            out.get_mut(..output.len()).map(|out| out.copy_from_slice(output)).map(|()| output.len())
        };
        Some(match load(filter.id)?.run(filter, REVERSE, input, copy) {
            Some(len) => len.ok_or_else(|| error!(Damaged, "it decodes to more than its declared size")),
            None => Err(error!(Misuse, "filter returned failure during read: {}", filter.label())),
        })
    }
}

pub fn install() {
    foreign::install(&Registry);
}

/// A list's filters, with the parameters that follow from a new dataset's type, chunks and fill value.
pub fn complete(
    list: &Properties,
    (type_id, datatype): (hid_t, &Datatype),
    chunk: &[u64],
    fill: Option<&[u8]>,
) -> Result<Vec<Filter>> {
    let (mut filters, mut foreigners) = (list.dataset.filters.clone(), Vec::new());
    for filter in &mut filters {
        match find(filter.id) {
            Some(foreign) => {
                let encodes = foreign.abilities & ENCODES != 0;
                ensure!(encodes, PLINE, NOENCODER, "Filter present but encoding is disabled.");
                foreigners.push((foreign, filter.optional));
            }
            None if can_encode(filter.id) => {
                let is_number = matches!(
                    datatype.class,
                    esker_array::Class::Integer { .. } | esker_array::Class::Float(_)
                );
                let mut prepared = [filter.clone()];
                match esker_codec::prepare(&mut prepared, datatype, chunk, fill) {
                    // Stock takes a kind of scaling that does not suit the numbers, and skips it on each chunk.
                    Err(_) if filter.id == id::SCALE_OFFSET && filter.optional && is_number => {}
                    outcome => [*filter] = outcome.map(|()| prepared)?,
                }
            }
            None => {
                ensure!(filter.optional, PLINE, NOTFOUND, "required filter {} is not registered", filter.id);
            }
        }
        if filter.id >= FIRST_FOREIGN {
            filter.name = name(filter);
        }
    }
    if foreigners.is_empty() {
        return Ok(filters);
    }
    let mut copy = list.clone();
    copy.dataset.filters = filters;
    let (list, space) =
        (plists::create(Class::DatasetCreate, copy)?, Selected::all(Dataspace::fixed(chunk)).register()?);
    let call = |prelude: Prelude| {
        let _turn = TURN.lock();
        // SAFETY: the program vouched for the function.
        unsafe { prelude(list, type_id, space) }
    };
    let completed = (|| {
        for (foreign, optional) in &foreigners {
            let answer = foreign.can_apply.map_or(1, call);
            ensure!(answer >= 0, PLINE, CANAPPLY, "error during user callback");
            ensure!(answer > 0 || *optional, PLINE, CANAPPLY, "filter parameters not appropriate");
        }
        for (foreign, _) in &foreigners {
            ensure!(foreign.set_local.map_or(0, call) >= 0, PLINE, SETLOCAL, "error during user callback");
        }
        Ok(plists::read(list, Class::DatasetCreate)?.dataset.filters.clone())
    })();
    ids::destroy(list).and(ids::destroy(space)).and(completed)
}

calls! {
    fn H5Zregister(class: In<c_int>) {
        Foreign::new(class)?.register();
        Ok(())
    }

    fn H5Zunregister(given: c_int) {
        let number = number(given)?;
        ensure!(number >= FIRST_FOREIGN, ARGS, BADVALUE, "unable to modify predefined filters");
        let uses = |dataset: Held<Dataset>| dataset.engine.filters().is_ok_and(|all| all.iter().any(|it| it.id == number));
        let is_used = ids::list(Kind::DATASET).into_iter().filter_map(ids::find).any(uses);
        ensure!(!is_used, PLINE, CANTRELEASE, "can't unregister filter because a dataset is still using it");
        let was_there = REGISTERED.write().remove(&number).is_some() || can_encode(number);
        ensure!(was_there, PLINE, NOTFOUND, "filter is not registered");
        Ok(())
    }

    fn H5Zfilter_avail(given: c_int) -> htri_t {
        // One that is built in only for reading does not count, or else programs would not register theirs.
        let number = number(given)?;
        Ok((can_encode(number) || find(number).is_some()).into())
    }

    fn H5Zget_filter_info(given: c_int, answer: Out<c_uint>) [PLINE CANTGET "Filter info not retrieved"] {
        let abilities = abilities(number(given)?);
        ensure!(abilities != 0, PLINE, NOTFOUND, "required filter {given} is not registered");
        answer.set(abilities);
        Ok(())
    }
}
