//! Property lists. The library's own properties are the fields of [`Properties`], whatever the class of the list.

mod encoding;
mod generic;
mod irregular;
mod table;
mod wire;

use std::sync::{Arc, LazyLock};

use parking_lot::Mutex;

use self::generic::{ListClass, UserProperties};
pub use self::irregular::CacheConfig;
pub use self::table::{Properties, latest_libver};
pub use self::wire::{Wire, damaged};
use crate::c::*;

macro_rules! classes {
    ($($class:ident $symbol:literal $name:literal $parent:ident $(, $list:ident)?;)*) => {
        /// The library's classes.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Class { $($class),* }

        impl Class {
            /// Each with its name and its parent.
            pub const ALL: &[(Self, &str, Self)] = &[$((Self::$class, $name, Self::$parent)),*];
        }

        $(const _: () = {
            #[unsafe(export_name = concat!("H5P_CLS_", $symbol, "_ID_g"))]
            static CLASS: hid_t = Kind::LIST_CLASS.predefined(Class::$class as usize);
            $(
                #[unsafe(export_name = concat!("H5P_LST_", $symbol, "_ID_g"))]
                static $list: hid_t = Class::$class.default_list();
            )?
        };)*
    };
}

classes! {
    Root "ROOT" "root" Root;
    ObjectCreate "OBJECT_CREATE" "object create" Root;
    StringCreate "STRING_CREATE" "string create" Root;
    LinkAccess "LINK_ACCESS" "link access" Root, LIST;
    GroupCreate "GROUP_CREATE" "group create" ObjectCreate, LIST;
    GroupAccess "GROUP_ACCESS" "group access" LinkAccess, LIST;
    FileCreate "FILE_CREATE" "file create" GroupCreate, LIST;
    FileAccess "FILE_ACCESS" "file access" Root, LIST;
    FileMount "FILE_MOUNT" "file mount" Root, LIST;
    DatasetCreate "DATASET_CREATE" "dataset create" ObjectCreate, LIST;
    DatasetAccess "DATASET_ACCESS" "dataset access" LinkAccess, LIST;
    Transfer "DATASET_XFER" "data transfer" Root, LIST;
    DatatypeCreate "DATATYPE_CREATE" "datatype create" ObjectCreate, LIST;
    DatatypeAccess "DATATYPE_ACCESS" "datatype access" LinkAccess, LIST;
    MapCreate "MAP_CREATE" "map create" ObjectCreate, LIST;
    MapAccess "MAP_ACCESS" "map access" LinkAccess, LIST;
    AttributeCreate "ATTRIBUTE_CREATE" "attribute create" StringCreate, LIST;
    AttributeAccess "ATTRIBUTE_ACCESS" "attribute access" LinkAccess, LIST;
    ObjectCopy "OBJECT_COPY" "object copy" Root, LIST;
    LinkCreate "LINK_CREATE" "link create" StringCreate, LIST;
    ConnectorInitialize "VOL_INITIALIZE" "VOL initialization" Root, LIST;
    ReferenceAccess "REFERENCE_ACCESS" "reference access" FileAccess, LIST;
}

impl Class {
    pub const fn default_list(self) -> hid_t {
        Kind::LIST.predefined(self as usize)
    }

    fn is_a(self, other: Self) -> bool {
        self == other || self != Self::Root && Self::ALL[self as usize].2.is_a(other)
    }
}

pub struct List {
    class: Held<ListClass>,
    values: Mutex<Held<Properties>>,
    user: Mutex<UserProperties>,
}

impl List {
    fn new(class: Class, values: Held<Properties>) -> Self {
        Self { class: Held::Forever(ListClass::of(class)), values: values.into(), user: Mutex::default() }
    }
}

impl Payload for List {
    const KIND: Kind = Kind::LIST;
    const NOUN: &str = "property list";

    fn predefined(number: usize) -> Option<&'static Self> {
        static LISTS: LazyLock<Vec<List>> =
            LazyLock::new(|| Class::ALL.iter().map(|&(class, ..)| List::new(class, defaults())).collect());
        LISTS.get(number)
    }

    fn close(&self) -> Result {
        generic::close_properties(self);
        Ok(())
    }
}

pub fn defaults() -> Held<Properties> {
    static DEFAULTS: LazyLock<Properties> = LazyLock::new(Properties::default);
    Held::Forever(&DEFAULTS)
}

fn list_of(id: hid_t, class: Class) -> Result<Held<List>> {
    let list = ids::get::<List>(id)?;
    ensure!(
        list.class.base.is_a(class),
        ARGS,
        BADTYPE,
        "not a {} property list",
        Class::ALL[class as usize].1
    );
    Ok(list)
}

/// What a list of this class holds now. `H5P_DEFAULT` gives the defaults.
#[inline]
pub fn read(id: hid_t, class: Class) -> Result<Held<Properties>> {
    if id == DEFAULT || id == class.default_list() {
        return Ok(defaults());
    }
    Ok(list_of(id, class)?.values.lock().clone())
}

/// Changes a list of this class. `change` runs under the list's lock, so it must not call the program.
pub fn edit<T>(id: hid_t, class: Class, change: impl FnOnce(&mut Properties) -> Result<T>) -> Result<T> {
    ensure!(
        id != DEFAULT && ids::predefined_number(id).is_none(),
        ARGS,
        BADVALUE,
        "can't modify default property list"
    );
    let list = list_of(id, class)?;
    let mut values = list.values.lock();
    loop {
        match &mut *values {
            Held::Forever(shared) => *values = Held::Counted(Arc::new(shared.clone())),
            Held::Counted(own) => return change(Arc::make_mut(own)),
        }
    }
}

/// A new list's id.
pub fn create(class: Class, values: Properties) -> Result<hid_t> {
    ids::register(List::new(class, Held::Counted(Arc::new(values))))
}
