//! The version, the words for a status, and the log.

use std::ffi::{c_char, c_int};
use std::sync::atomic::Ordering;

use esker_netcdf::status;

use crate::boundary::{LOGGING, calls};
use crate::pointers::Text;

/// The release of netCDF-C whose interface this is.
macro_rules! interface_version {
    () => {
        "4.10.1"
    };
}

#[cfg(test)]
pub(crate) use interface_version;

calls! {
    fn nc_inq_libvers() -> Text = Text::NULL => {
        let version = concat!(interface_version!(), " of Esker ", env!("CARGO_PKG_VERSION"), " $\0");
        version.as_ptr().cast::<c_char>().into()
    }

    fn nc_strerror(status: c_int) -> Text = Text::NULL => {
        let known = || status::ALL.iter().find(|known| known.1 == status);
        Text::from(match status {
            0 => c"No error".as_ptr(),
            // SAFETY: `strerror` takes any number.
            1.. => unsafe { libc::strerror(status) },
            _ => known().map_or(c"Unknown Error", |known| known.2).as_ptr(),
        })
    }

    /// From level 0 up, the file, object and cause of a failure go to the standard error.
    fn nc_set_log_level(level: c_int) {
        LOGGING.store(level >= 0, Ordering::Relaxed);
        Ok(())
    }
}
