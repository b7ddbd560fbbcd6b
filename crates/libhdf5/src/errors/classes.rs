//! The classes of errors and their messages: the library's, and those that programs register.

use std::sync::LazyLock;

use crate::abi;
use crate::c::*;

ids::predefined! { Kind::ERROR_CLASS, enum Library { H5E_ERR_CLS } }
pub const LIBRARY: hid_t = Library::H5E_ERR_CLS.id();

pub const MAJOR: c_int = 0;
pub const MINOR: c_int = 1;

pub struct Class {
    pub name: String,
    pub library: String,
    pub version: String,
}

impl Payload for Class {
    const KIND: Kind = Kind::ERROR_CLASS;
    const NOUN: &str = "error class ID";

    fn predefined(number: usize) -> Option<&'static Self> {
        static OURS: LazyLock<Class> = LazyLock::new(|| {
            let version = abi::version().map(|part| part.to_string()).join(".");
            Class { name: "HDF5".into(), library: "HDF5".into(), version }
        });
        (number == 0).then(|| &*OURS)
    }
}

pub struct Message {
    pub class: hid_t,
    pub rank: c_int,
    pub text: String,
}

impl Payload for Message {
    const KIND: Kind = Kind::ERROR_MESSAGE;
    const NOUN: &str = "error message ID";

    fn predefined(number: usize) -> Option<&'static Self> {
        static OURS: LazyLock<Vec<Message>> = LazyLock::new(|| {
            let rank = |code: Code| if code.is_major() { MAJOR } else { MINOR };
            Code::ALL
                .iter()
                .map(|&(code, text)| Message { class: LIBRARY, rank: rank(code), text: text.into() })
                .collect()
        });
        OURS.get(number)
    }
}
