//! The calls that parse filters from text, such as `307,9|4,32,32`.

#![allow(non_camel_case_types, reason = "the headers take these names")]

use std::ffi::{c_int, c_uchar, c_uint};

use esker_codec::spec::{Overflow, parse_filter, parse_parameter};
use esker_netcdf::status::EINVAL;

use crate::boundary::{Result, calls};
use crate::pointers::{Out, Text, duplicate};

#[repr(C)]
#[derive(Clone, Copy)]
pub struct NC_H5_Filterspec {
    filterid: c_uint,
    nparams: usize,
    params: Out<c_uint>,
}

fn filter(text: &str) -> Option<(u32, Vec<u32>)> {
    parse_filter(text, Overflow::Wrap).ok()
}

/// # Safety
/// `text` is good for a string, which nothing changes during `'a`.
unsafe fn utf8<'a>(text: Text) -> Result<&'a str> {
    // SAFETY: by this function's contract.
    Ok(str::from_utf8(unsafe { text.required() }?).map_err(|_| EINVAL)?)
}

calls! {
    fn ncaux_h5filterspec_parse(
        text: Text, id: Out<c_uint>, count: Out<usize>, parameters: Out<Out<c_uint>>,
    ) {
        let parsed = filter(utf8(text)?).ok_or(EINVAL)?;
        id.set(parsed.0);
        count.set(parsed.1.len());
        parameters.set_with(|| duplicate(&parsed.1))
    }

    fn ncaux_h5filterspec_parse_parameter(text: Text, count: Out<usize>, parameters: Out<c_uint>) {
        let parsed = parse_parameter(utf8(text)?, Overflow::Wrap).ok_or(EINVAL)?;
        count.set(parsed.len());
        parameters.fill(parsed);
        Ok(())
    }

    /// The text may begin with a number in brackets, which is given as the format.
    fn ncaux_h5filterspec_parselist(
        text: Text, format: Out<c_int>, count: Out<usize>, filters: Out<Out<Out<NC_H5_Filterspec>>>,
    ) {
        let text = utf8(text)?;
        let (number, text) =
            text.strip_prefix('[').map_or(Some(("0", text)), |rest| rest.split_once(']')).ok_or(EINVAL)?;
        let parsed: Vec<_> = text.split_terminator('|').map(filter).collect::<Option<_>>().ok_or(EINVAL)?;
        format.set(number.trim().parse().map_err(|_| EINVAL)?);
        count.set(parsed.len());
        filters.set_with(|| {
            let allocated = parsed.iter().map(|(filterid, parameters)| {
                duplicate(&[NC_H5_Filterspec {
                    filterid: *filterid,
                    nparams: parameters.len(),
                    params: duplicate(parameters)?,
                }])
            });
            duplicate(&allocated.collect::<Result<Vec<_>>>()?)
        })
    }

    fn ncaux_h5filterspec_free(filter: Out<NC_H5_Filterspec>) -> () = () => {
        filter.get().into_iter().for_each(|filter| filter.params.free());
        filter.free();
    }

    /// Turns a 64-bit value into two parameters, the low one first, or back.
    fn ncaux_h5filterspec_fix8(bytes: Out<c_uchar>, decode: c_int) -> () = () => {
        if let (true, Ok(bytes)) = (cfg!(target_endian = "big"), bytes.slice(8)) {
            bytes.rotate_left(4);
        }
    }
}
