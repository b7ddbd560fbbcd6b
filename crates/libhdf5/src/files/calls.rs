//! `H5F`: files' ids, and what they open, commit and close.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use esker_store::{Access, Locking, Store};

use super::drivers::Driver;
use super::flags::{CREATE, EXCLUSIVE, SWMR_READ, SWMR_WRITE, TRUNCATE, WRITE};
use super::foreign::ForeignFile;
use super::opening::{SEMI, STRONG, path_of};
use super::{ALL_KINDS, Location, Opened, ids_of, properties_of};
use crate::c::*;
use crate::plists::{self, Class, Properties};

/// `H5F_OBJ_LOCAL`.
const LOCAL: c_uint = 0x20;

pub struct File(pub Arc<Opened>);

impl Payload for File {
    const KIND: Kind = Kind::FILE;
    const NOUN: &str = "file ID";

    /// Commits, even if other ids keep the file open.
    fn close(&self) -> Result {
        let objects = if self.0.degree == STRONG { self.objects() } else { Vec::new() };
        let closed = objects.into_iter().rev().map(ids::destroy).fold(Ok(()), Result::and);
        let committed = match self.0.close_if_last() {
            Ok(false) if self.0.engine.is_open() && self.0.process == esker_store::process_id() => {
                self.0.commit()
            }
            outcome => outcome.map(drop),
        };
        closed.and(committed)
    }
}

impl File {
    fn objects(&self) -> Vec<hid_t> {
        ids_of(ALL_KINDS & !1).filter(|(_, it)| Arc::ptr_eq(&it.file, &self.0)).map(|(id, _)| id).collect()
    }
}

impl Opened {
    /// The opening's id with one more count, or a new one if it has none.
    pub fn register(self: &Arc<Self>) -> Result<hid_t> {
        let mut id = self.id.lock();
        if ids::count(*id).is_none() || ids::retain(*id).is_err() {
            *id = ids::register(File(self.clone()))?;
        }
        Ok(*id)
    }

    pub(super) fn change_settings(&self, change: impl FnOnce(&mut Properties)) {
        let mut settings = self.settings.lock();
        let mut changed = (**settings).clone();
        change(&mut changed);
        *settings = Held::Counted(Arc::new(changed));
    }
}

pub fn file(id: hid_t) -> Result<Arc<Opened>> {
    Ok(ids::get::<File>(id)?.0.clone())
}

fn is_hdf5(name: &[u8], access: &Properties) -> Result<bool> {
    let store: Arc<dyn Store> = match &access.driver.driver {
        Driver::Foreign(driver) => Arc::new(ForeignFile::open(driver, name, 0, access)?),
        _ => esker_store::open(path_of(name), Access::Read, Locking::Off)?,
    };
    Ok(esker_hdf5::find_signature(&*store)?.is_some())
}

fn listed(id: hid_t, kinds: c_uint) -> Result<impl Iterator<Item = hid_t>> {
    ensure!(kinds & ALL_KINDS != 0, ARGS, BADVALUE, "not an object type");
    let file = (id != hid_t::from(ALL_KINDS)).then(|| file(id)).transpose()?;
    let is_in = move |other: &Arc<Opened>| match &file {
        Some(file) if kinds & LOCAL != 0 => Arc::ptr_eq(file, other),
        Some(file) => file.number == other.number,
        None => true,
    };
    Ok(ids_of(kinds).filter(move |(_, location)| is_in(&location.file)).map(|(id, _)| id))
}

fn set_bounds(id: hid_t, low: c_int, high: c_int) -> Result {
    let is_valid = (1..=plists::latest_libver()).contains(&high) && (0..=high).contains(&low);
    ensure!(is_valid, ARGS, BADVALUE, "Invalid (low,high) combination of library version bound");
    // What is written still follows the first bounds. HDF5 1.8 reads what the two lowest give.
    let file = file(id)?;
    let is_kept = file.access.libver_low <= low.max(1);
    ensure!(is_kept, FUNC, UNSUPPORTED, "Esker does not support lowering the bounds of an open file");
    file.change_settings(|list| (list.libver_low, list.libver_high) = (low, high));
    Ok(())
}

calls! {
    fn H5Fcreate(name: Text, flags: c_uint, creation: hid_t, access: hid_t) -> hid_t
    [FILE CANTCREATE "unable to synchronously create file"] {
        ensure!(flags & !(EXCLUSIVE | TRUNCATE | SWMR_WRITE) == 0, ARGS, BADVALUE, "invalid flags");
        ensure!(!flags & (EXCLUSIVE | TRUNCATE) != 0, ARGS, BADVALUE, "mutually exclusive flags for file creation");
        let flags = flags | WRITE | CREATE | if flags & TRUNCATE == 0 { EXCLUSIVE } else { 0 };
        let (creation, access) = (plists::read(creation, Class::FileCreate)?, plists::read(access, Class::FileAccess)?);
        Opened::open(name_of(name, "file name")?, flags, Some(creation), access)?.register()
    }

    fn H5Fopen(name: Text, flags: c_uint, access: hid_t) -> hid_t [FILE CANTOPENFILE "unable to synchronously open file"] {
        let flags = flags & !CREATE;
        ensure!([0, SWMR_READ, WRITE, WRITE | SWMR_WRITE].contains(&flags), ARGS, BADVALUE, "invalid file open flags");
        Opened::open(name_of(name, "file name")?, flags, None, plists::read(access, Class::FileAccess)?)?.register()
    }

    fn H5Freopen(id: hid_t) -> hid_t [FILE CANTOPENFILE "unable to synchronously reopen file"] {
        let file = file(id)?;
        Opened::new(file.shared.clone(), &file.name).register()
    }

    fn H5Fflush(id: hid_t, scope: c_int) [FILE CANTFLUSH "unable to synchronously flush file"] {
        let file = Location::of(id)?.file;
        if scope == 0 { file.commit() } else { file.top().family().iter().try_for_each(|file| file.commit()) }
    }

    fn H5Fclose(id: hid_t) {
        let file = ids::get::<File>(id)?;
        let is_held = file.0.degree == SEMI && ids::count(id) == Some(1) && !file.objects().is_empty();
        ensure!(!is_held, FILE, CANTCLOSEFILE, "can't close file, there are objects still open");
        ids::close::<File>(id).under(Code::FILE, Code::CANTCLOSEFILE, "decrementing file ID failed")
    }

    fn H5Iget_file_id(id: hid_t) -> hid_t [ID CANTGET "can't retrieve file ID"] {
        Location::of(id)?.file.register()
    }

    fn H5Fis_accessible(name: Text, access: hid_t) -> htri_t
    [FILE NOTHDF5 "unable to determine if file is accessible as HDF5"] {
        Ok(is_hdf5(name_of(name, "file name")?, &*plists::read(access, Class::FileAccess)?)?.into())
    }

    fn H5Fis_hdf5(name: Text) -> htri_t [FILE NOTHDF5 "unable to determine if file is accessible as HDF5"] {
        Ok(is_hdf5(name_of(name, "file name")?, &plists::defaults())?.into())
    }

    fn H5Fdelete(name: Text, access: hid_t) [FILE CANTDELETEFILE "unable to delete the file"] {
        let (name, access) = (name_of(name, "file name")?, plists::read(access, Class::FileAccess)?);
        let is_foreign = matches!(access.driver.driver, Driver::Foreign(_));
        ensure!(!is_foreign, FUNC, UNSUPPORTED, "Esker does not support deleting through a program's driver");
        ensure!(is_hdf5(name, &access)?, FILE, NOTHDF5, "not an HDF5 file");
        Ok(std::fs::remove_file(path_of(name)).map_err(esker_error::Error::from)?)
    }

    fn H5Fget_create_plist(id: hid_t) -> hid_t {
        let file = file(id)?;
        let mut list = file.creation.as_deref().cloned().map_or_else(|| properties_of(&file.engine.root()), Ok)?;
        list.user_block = file.engine.user_block();
        let space = file.engine.space()?;
        (list.space_strategy, list.space_persists) = (space.strategy as c_int, space.persists);
        (list.space_threshold, list.page_size) = (space.threshold, space.page_size);
        (list.address_size, list.length_size) = file.engine.field_sizes();
        plists::create(Class::FileCreate, list)
    }

    fn H5Fget_access_plist(id: hid_t) -> hid_t {
        let file = file(id)?;
        let list = Properties { close_degree: file.degree, ..(**file.settings.lock()).clone() };
        plists::create(Class::FileAccess, list)
    }

    fn H5Fget_intent(id: hid_t, intent: Out<c_uint>) {
        intent.set_with(|| Ok(file(id)?.intent.load(Ordering::Relaxed)))
    }

    fn H5Fget_fileno(id: hid_t, number: Out<u64>) {
        number.set_with(|| Ok(file(id)?.number))
    }

    fn H5Fget_name(id: hid_t, name: TextOut, size: usize) -> isize {
        Ok(name.set_cut(&Location::of(id)?.file.name, size))
    }

    fn H5Fget_obj_count(id: hid_t, kinds: c_uint) -> isize {
        Ok(listed(id, kinds)?.count() as isize)
    }

    fn H5Fget_obj_ids(id: hid_t, kinds: c_uint, most: usize, list: Out<hid_t>) -> isize {
        ensure!(!list.is_null(), ARGS, BADVALUE, "object ID list cannot be NULL");
        let ids: Vec<_> = listed(id, kinds)?.take(most).collect();
        list.fill(ids.iter().copied());
        Ok(ids.len() as isize)
    }

    /// The descriptor is only for reading, syncing and asking about the file.
    fn H5Fget_vfd_handle(id: hid_t, access: hid_t, handle: Out<Address>) [FILE CANTGET "unable to get VFD handle"] {
        let file = file(id)?;
        *handle.get()? = match (&file.foreign, &file.memory) {
            (Some(foreign), _) => foreign.handle(access)?,
            (_, Some(memory)) => memory.handle(),
            _ if file.access.driver.driver == Driver::default() => {
                let opened = std::fs::File::open(&file.path).map_err(esker_error::Error::from)?;
                let number = esker_store::platform::descriptor(&opened).expect("on Linux each file has one");
                std::ptr::from_ref(&file.descriptor.get_or_init(|| (opened, number)).1).expose_provenance()
            }
            _ => return fail!(FUNC, UNSUPPORTED, "Esker does not support a handle on this file, which is not in memory or opened by sec2"),
        };
        Ok(())
    }

    fn H5Fget_file_image(id: hid_t, buffer: Out<u8>, room: usize) -> isize [FILE CANTGET "unable to get file image"] {
        let file = file(id)?;
        file.engine.as_one_step(|| {
            file.commit()?;
            let store = file.engine.store()?;
            let size = store.size()? as usize;
            if !buffer.is_null() {
                ensure!(size <= room, FILE, BADVALUE, "supplied buffer too small");
                store.read_at(0, buffer.slice(size)?)?;
            }
            Ok(size as isize)
        })
    }

    fn H5Fstart_swmr_write(id: hid_t) [FILE SYSTEM "unable to start SWMR writing"] {
        let file = file(id)?;
        file.check_writable()?;
        let is_new = file.intent.load(Ordering::Relaxed) & SWMR_WRITE == 0;
        ensure!(is_new, FILE, BADVALUE, "file already in SWMR writing mode");
        file.engine.set_swmr()?;
        file.intent.fetch_or(SWMR_WRITE, Ordering::Relaxed);
        Ok(())
    }

    fn H5Fset_libver_bounds(id: hid_t, low: c_int, high: c_int) {
        set_bounds(id, low, high)
    }

    fn H5Fset_latest_format(id: hid_t, is_latest: bool) {
        set_bounds(id, if is_latest { plists::latest_libver() } else { 0 }, plists::latest_libver())
    }
}
