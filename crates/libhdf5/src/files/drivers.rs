//! Which driver a file access list names. Those that only differ in how they reach one local file are all the same.

use std::sync::Arc;

use self::BuiltInDriver::*;
use super::foreign::{Chosen, Registered};
use super::image::{Callbacks, Image, Table};
use crate::c::*;
use crate::plists::{self, Class};

ids::predefined! { Kind::DRIVER, enum BuiltInDriver {
    H5FD_SEC2_id H5FD_CORE_id H5FD_STDIO_id H5FD_LOG_id H5FD_DIRECT_id H5FD_ROS3_id
    H5FD_FAMILY_id H5FD_MULTI_id H5FD_SPLITTER_id H5FD_ONION_id
} }

/// The drivers that work, each with its name and its value.
const SUPPORTED: [(BuiltInDriver, &[u8], c_int); 3] =
    [(H5FD_SEC2_id, b"sec2", 0), (H5FD_CORE_id, b"core", 1), (H5FD_STDIO_id, b"stdio", 5)];

#[derive(Clone, PartialEq)]
pub enum Driver {
    Plain(BuiltInDriver),
    Core { increment: usize, is_backed: bool },
    Foreign(Arc<Chosen>),
}

impl Default for Driver {
    fn default() -> Self {
        Self::Plain(H5FD_SEC2_id)
    }
}

impl Driver {
    /// # Safety
    /// `info` is null, or what this driver takes.
    unsafe fn new(id: hid_t, info: Address) -> Result<Self> {
        match SUPPORTED.iter().find(|(driver, ..)| driver.id() == id) {
            Some((H5FD_CORE_id, ..)) => Ok(Self::Core { increment: 1 << 20, is_backed: true }),
            Some(&(driver, ..)) => Ok(Self::Plain(driver)),
            None if ids::predefined_number(id).is_some() => Err(unsupported()),
            // SAFETY: by this function's contract.
            None => unsafe { Chosen::new(id, info) }.map(|chosen| Self::Foreign(Arc::new(chosen))),
        }
    }
}

/// The part of a property list that says where a file's bytes are.
#[derive(Clone, Default, PartialEq)]
pub struct DriverProperties {
    pub(super) driver: Driver,
    configuration: Vec<u8>,
    pub(super) image: Option<Arc<Image>>,
    pub(super) callbacks: Option<Arc<Callbacks>>,
}

fn unsupported() -> Failure {
    failure!(
        FUNC,
        UNSUPPORTED,
        "Esker does not support drivers other than sec2, stdio, core and a program's own"
    )
}

/// Changes a list. What that drops may call the program, so it goes after the list's lock.
fn edit(id: hid_t, change: impl FnOnce(&mut DriverProperties)) -> Result {
    let old = plists::edit(id, Class::FileAccess, |list| {
        let old = list.driver.clone();
        change(&mut list.driver);
        Ok(old)
    });
    old.map(drop)
}

fn read(id: hid_t) -> Result<DriverProperties> {
    Ok(plists::read(id, Class::FileAccess)?.driver.clone())
}

fn choose(id: hid_t, driver: &Driver, configuration: &[u8]) -> Result {
    edit(id, |list| (list.driver, list.configuration) = (driver.clone(), configuration.to_vec()))
}

/// The driver whose name and value are wanted.
fn find(is_wanted: impl Fn(&[u8], c_int) -> bool) -> Option<hid_t> {
    let built_in = SUPPORTED.iter().find(|&&(_, name, value)| is_wanted(name, value));
    let is_it = |&id: &hid_t| ids::find::<Registered>(id).is_some_and(|it| is_wanted(it.name(), it.value()));
    built_in.map(|(driver, ..)| driver.id()).or_else(|| ids::list(Kind::DRIVER).into_iter().find(is_it))
}

macro_rules! initializers {
    ($($name:ident $driver:ident)*) => { calls! { keeping; $(fn $name() -> hid_t { Ok($driver.id()) })* } };
}

initializers! {
    H5FD_sec2_init H5FD_SEC2_id H5FD_core_init H5FD_CORE_id H5FD_stdio_init H5FD_STDIO_id H5FD_log_init H5FD_LOG_id
    H5FD_direct_init H5FD_DIRECT_id H5FD_ros3_init H5FD_ROS3_id H5FD_family_init H5FD_FAMILY_id
    H5FD_multi_init H5FD_MULTI_id H5FD_splitter_init H5FD_SPLITTER_id H5FD_onion_init H5FD_ONION_id
}

calls! {
    fn H5FDperform_init(initialize: Option<unsafe extern "C" fn() -> hid_t>) -> hid_t {
        Ok(super::listing::operator(initialize)?())
    }

    fn H5FDis_driver_registered_by_name(name: Text) -> htri_t {
        let wanted = name.required()?;
        Ok(find(|name, _| name == wanted).is_some().into())
    }

    fn H5FDis_driver_registered_by_value(wanted: c_int) -> htri_t {
        Ok(find(|_, value| value == wanted).is_some().into())
    }

    fn H5FDdriver_query(id: hid_t, flags: Out<u64>) {
        *flags.get()? = match ids::predefined_number(id).and_then(|number| BuiltInDriver::ALL.get(number)) {
            Some(H5FD_SEC2_id) => 0x909f,
            Some(H5FD_CORE_id) => 0x0c1f,
            Some(H5FD_STDIO_id) => 0x801f,
            Some(_) => 0,
            None => ids::get::<Registered>(id)?.features(),
        };
        Ok(())
    }

    fn H5Pset_fapl_sec2(id: hid_t) {
        choose(id, &Driver::default(), &[])
    }

    fn H5Pset_fapl_stdio(id: hid_t) {
        choose(id, &Driver::Plain(H5FD_STDIO_id), &[])
    }

    fn H5Pset_fapl_core(id: hid_t, increment: usize, is_backed: bool) {
        choose(id, &Driver::Core { increment, is_backed }, &[])
    }

    fn H5Pget_fapl_core(id: hid_t, increment_out: Out<usize>, is_backed_out: Out<bool>) {
        let Driver::Core { increment, is_backed } = read(id)?.driver else {
            return fail!(PLIST, BADVALUE, "incorrect VFL driver");
        };
        increment_out.set(increment);
        is_backed_out.set(is_backed);
        Ok(())
    }

    fn H5Pset_driver(id: hid_t, driver: hid_t, info: Address) {
        choose(id, &Driver::new(driver, info)?, &[])
    }

    fn H5Pset_driver_by_name(id: hid_t, name: Text, configuration: Text) {
        let wanted = name_of(name, "driver_name")?;
        let driver = find(|name, _| name == wanted).ok_or_else(unsupported)?;
        choose(id, &Driver::new(driver, 0)?, configuration.bytes().unwrap_or_default())
    }

    fn H5Pset_driver_by_value(id: hid_t, wanted: c_int, configuration: Text) {
        let driver = find(|_, value| value == wanted).ok_or_else(unsupported)?;
        choose(id, &Driver::new(driver, 0)?, configuration.bytes().unwrap_or_default())
    }

    fn H5Pget_driver(id: hid_t) -> hid_t {
        Ok(match read(id)?.driver {
            Driver::Plain(driver) => driver.id(),
            Driver::Core { .. } => H5FD_CORE_id.id(),
            Driver::Foreign(chosen) => chosen.id,
        })
    }

    fn H5Pget_driver_info(id: hid_t) -> Address {
        Ok(if let Driver::Foreign(chosen) = read(id)?.driver { chosen.info } else { 0 })
    }

    fn H5Pget_driver_config_str(id: hid_t, text: TextOut, size: usize) -> isize {
        Ok(text.set_cut(&read(id)?.configuration, size))
    }

    fn H5Pset_file_image(id: hid_t, source: Address, len: usize) {
        ensure!((source == 0) == (len == 0), ARGS, BADVALUE, "inconsistent buf_ptr and buf_len");
        let callbacks = read(id)?.callbacks.unwrap_or_default();
        let image = (len > 0).then(|| Image::new(source, len, callbacks)).transpose()?;
        edit(id, |list| list.image = image.map(Arc::new))
    }

    fn H5Pget_file_image(id: hid_t, copy: Out<Address>, len: Out<usize>) {
        let image = read(id)?.image;
        len.set(image.as_ref().map_or(0, |image| image.bytes().len()));
        copy.set_with(|| image.map_or(Ok(0), |image| image.copy()))
    }

    fn H5Pset_file_image_callbacks(id: hid_t, table: In<Table>) {
        let table = table.slice(1)?[0];
        ensure!(read(id)?.image.is_none(), PLIST, SETDISALLOWED, "callbacks cannot be set once an image is");
        let callbacks = Arc::new(Callbacks::new(table)?);
        edit(id, |list| list.callbacks = Some(callbacks))
    }

    fn H5Pget_file_image_callbacks(id: hid_t, table: Out<Table>) {
        *table.get()? = read(id)?.callbacks.unwrap_or_default().table();
        Ok(())
    }
}
