//! `H5F_ACC_*`: how a file is opened.

use std::ffi::c_uint;

pub const WRITE: c_uint = 0x01;
pub const TRUNCATE: c_uint = 0x02;
pub const EXCLUSIVE: c_uint = 0x04;
pub const CREATE: c_uint = 0x10;
pub const SWMR_WRITE: c_uint = 0x20;
pub const SWMR_READ: c_uint = 0x40;
