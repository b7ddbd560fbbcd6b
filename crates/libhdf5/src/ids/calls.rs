//! `H5I`: counts, and the kinds of id that programs register.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;

use super::slots;
use crate::c::*;
use crate::{errors, files, library, plists, types};

/// The second argument is for asynchronous requests.
type Free = Option<unsafe extern "C" fn(Address, Address) -> herr_t>;

struct UserKind {
    free: Free,
    count: c_int,
}

static KINDS: Mutex<BTreeMap<Kind, UserKind>> = Mutex::new(BTreeMap::new());

struct UserObject {
    address: Address,
    free: Free,
}

impl Payload for UserObject {
    const KIND: Kind = Kind::USER;
    const NOUN: &str = "program's object";

    fn close(&self) -> Result {
        // SAFETY: the program registered this function for this object.
        let status = self.free.map_or(0, |free| unsafe { free(self.address, 0) });
        ensure!(status >= 0, ID, CANTDEC, "the program could not free its object");
        Ok(())
    }
}

pub fn forget_kinds() {
    KINDS.lock().clear();
}

pub fn is_predefined(id: hid_t) -> bool {
    ids::predefined_number(id).is_some_and(|number| {
        number
            < match Kind::of(id) {
                Kind::DATATYPE => types::Predefined::ALL.len(),
                Kind::DRIVER => files::BuiltInDriver::ALL.len(),
                Kind::CONNECTOR => library::Connector::ALL.len(),
                Kind::LIST_CLASS | Kind::LIST => plists::Class::ALL.len(),
                Kind::ERROR_CLASS => errors::Library::ALL.len(),
                Kind::ERROR_MESSAGE => errors::Code::ALL.len(),
                _ => 0,
            }
    })
}

fn with_kind<T>(kind: Kind, work: impl FnOnce(&mut UserKind) -> T) -> Result<T> {
    ensure!(
        !(Kind::FILE..Kind::USER).contains(&kind),
        ID,
        BADGROUP,
        "cannot call public function on library type"
    );
    KINDS.lock().get_mut(&kind).map(work).ok_or_else(|| failure!(ARGS, BADRANGE, "invalid type number"))
}

fn register_kind(free: Free) -> Result<c_int> {
    let mut kinds = KINDS.lock();
    let kind = (Kind::USER.0..127).map(Kind).find(|kind| !kinds.contains_key(kind));
    let kind = kind.ok_or_else(|| failure!(ID, NOSPACE, "Maximum number of ID types exceeded"))?;
    kinds.insert(kind, UserKind { free, count: 1 });
    Ok(kind.0)
}

fn clear_kind(kind: Kind, force: bool) -> Result {
    with_kind(kind, |_| ())?;
    for id in ids::list(kind).into_iter().filter(|&id| force || ids::count(id) == Some(1)) {
        // One object that cannot be freed does not keep the others.
        let _ = ids::destroy(id);
    }
    Ok(())
}

fn destroy_kind(kind: Kind) -> Result {
    clear_kind(kind, true)?;
    KINDS.lock().remove(&kind);
    Ok(())
}

fn address_of(id: hid_t, kind: Kind) -> Result<Address> {
    with_kind(kind, |_| ())?;
    Ok(ids::find::<UserObject>(id).filter(|_| Kind::of(id) == kind).map_or(0, |object| object.address))
}

calls! {
    fn H5Iget_type(id: hid_t) -> c_int {
        Ok(if is_predefined(id) || ids::count(id).is_some() { Kind::of(id).0 } else { -1 })
    }

    /// A predefined id belongs to the library, and so is not valid, unless some call hands it to the program.
    fn H5Iis_valid(id: hid_t) -> htri_t {
        let handed = matches!(Kind::of(id), Kind::CONNECTOR) && is_predefined(id);
        Ok((handed || ids::count(id).is_some()).into())
    }

    fn H5Iinc_ref(id: hid_t) -> c_int [ID CANTINC "can't increment ID ref count"] {
        ids::retain(id)
    }

    fn H5Idec_ref(id: hid_t) -> c_int [ID CANTDEC "can't decrement ID ref count"] {
        ids::release(id)
    }

    fn H5Iget_ref(id: hid_t) -> c_int [ID CANTGET "can't get ID ref count"] {
        ids::count(id).or(is_predefined(id).then_some(0)).ok_or_else(super::unknown)
    }

    fn H5Iregister_type(hash_size: usize, reserved: c_uint, free: Free) -> c_int {
        register_kind(free)
    }

    fn H5Iregister_type1(hash_size: usize, reserved: c_uint, free: Free) -> c_int {
        register_kind(free)
    }

    fn H5Iregister_type2(reserved: c_uint, free: Free) -> c_int {
        register_kind(free)
    }

    fn H5Itype_exists(kind: Kind) -> htri_t {
        ensure!((Kind::USER.0..127).contains(&kind.0), ARGS, BADRANGE, "invalid type number");
        Ok(KINDS.lock().contains_key(&kind).into())
    }

    fn H5Iclear_type(kind: Kind, force: bool) {
        clear_kind(kind, force)
    }

    fn H5Idestroy_type(kind: Kind) {
        destroy_kind(kind)
    }

    fn H5Iinc_type_ref(kind: Kind) -> c_int {
        with_kind(kind, |kind| {
            kind.count += 1;
            kind.count
        })
    }

    fn H5Idec_type_ref(kind: Kind) -> c_int {
        let left = with_kind(kind, |kind| {
            kind.count -= 1;
            kind.count
        })?;
        if left == 0 {
            destroy_kind(kind)?;
        }
        Ok(left)
    }

    fn H5Iget_type_ref(kind: Kind) -> c_int {
        with_kind(kind, |kind| kind.count)
    }

    fn H5Inmembers(kind: Kind, count: Out<hsize_t>) {
        with_kind(kind, |_| ())?;
        count.set_with(|| Ok(ids::list(kind).len() as hsize_t))
    }

    fn H5Iregister(kind: Kind, address: Address) -> hid_t {
        super::register_as(kind, Arc::new(UserObject { address, free: with_kind(kind, |kind| kind.free)? }))
    }

    fn H5Iobject_verify(id: hid_t, kind: Kind) -> Address {
        address_of(id, kind)
    }

    fn H5Iremove_verify(id: hid_t, kind: Kind) -> Address {
        let address = address_of(id, kind)?;
        let removed = slots::remove_if(id, |_| Kind::of(id) == kind).flatten();
        Ok(removed.map_or(0, |_| address))
    }

    fn H5Isearch(
        kind: Kind, test: Option<unsafe extern "C" fn(Address, hid_t, Address) -> c_int>, key: Address,
    ) -> Address {
        with_kind(kind, |_| ())?;
        let test = test.ok_or_else(|| failure!(ARGS, BADVALUE, "no callback"))?;
        for id in ids::list(kind) {
            let Some(object) = ids::find::<UserObject>(id) else { continue };
            match test(object.address, id, key) {
                0 => {}
                status => return Ok(if status > 0 { object.address } else { 0 }),
            }
        }
        Ok(0)
    }

    fn H5Iiterate(kind: Kind, visit: Option<unsafe extern "C" fn(hid_t, Address) -> herr_t>, data: Address) {
        if !(Kind::FILE..Kind::USER).contains(&kind) {
            with_kind(kind, |_| ())?;
        }
        let visit = visit.ok_or_else(|| failure!(ARGS, BADVALUE, "no callback"))?;
        let open = ids::list(kind).into_iter().filter(|&id| ids::count(id).is_some());
        let stop = open.map(|id| visit(id, data)).find(|&status| status != 0);
        ensure!(stop.unwrap_or(0) >= 0, ID, BADITER, "iteration failed");
        Ok(())
    }
}
