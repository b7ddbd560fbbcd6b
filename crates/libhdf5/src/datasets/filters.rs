//! The filters that a program registers or that plugins bring. They serve where no built-in filter can.

use std::collections::BTreeMap;
use std::sync::Arc;

use esker_array::Datatype;
use esker_codec::{Filter, can_decode, can_encode, foreign, id};
use esker_error::error;
use esker_hdf5::Dataspace;
use parking_lot::RwLock;

use super::foreign::{DECODES, ENCODES, FIRST_FOREIGN, Foreign, Prelude, REVERSE, TURN, number};
use super::space::Selected;
use super::{Dataset, plugins};
use crate::c::*;
use crate::plists::{self, Class, Properties};

static REGISTERED: RwLock<BTreeMap<u16, Arc<Foreign>>> = RwLock::new(BTreeMap::new());

fn register(foreign: Foreign) -> Arc<Foreign> {
    let shared = Arc::new(foreign);
    REGISTERED.write().insert(shared.number, shared.clone());
    shared
}

fn registered(number: u16) -> Option<Arc<Foreign>> {
    REGISTERED.read().get(&number).cloned()
}

/// The program's filter or a plugin's, unless one that is built in does all that it could.
pub fn find(number: u16) -> Option<Arc<Foreign>> {
    (!can_encode(number) && number >= FIRST_FOREIGN).then(|| load(number))?
}

fn load(number: u16) -> Option<Arc<Foreign>> {
    registered(number).or_else(|| plugins::search(number).map(register))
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
        register(Foreign::new(class)?);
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
