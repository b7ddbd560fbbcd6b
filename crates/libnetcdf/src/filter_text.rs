//! Filters as text: `307,9|4,32,32`. A parameter's suffix gives its type, and one of 64 bits becomes two.

#![allow(non_camel_case_types, reason = "the headers take these names")]

use std::ffi::{c_int, c_uchar, c_uint};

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

fn parameter(text: &str) -> Option<Vec<u32>> {
    let text = text.trim().to_ascii_lowercase();
    let integer =
        || text.trim_end_matches(['u', 'b', 's', 'l']).parse::<i128>().ok().map(|number| number as u64);
    let real = || text.trim_end_matches(['f', 'd']).parse::<f64>().ok();
    let halves = |bits: u64| vec![bits as u32, (bits >> 32) as u32];
    Some(match text.chars().last()? {
        'b' => vec![integer()? as u8 as u32],
        's' => vec![integer()? as u16 as u32],
        'l' => halves(integer()?),
        'f' | '.' => vec![(real()? as f32).to_bits()],
        'd' => halves(real()?.to_bits()),
        _ => vec![integer()? as u32],
    })
}

fn filter(text: &str) -> Option<(u32, Vec<u32>)> {
    let mut parts = text.split(',');
    let id = parts.next()?.trim().trim_end_matches(['u', 'U']).parse().ok()?;
    Some((id, parts.map(parameter).collect::<Option<Vec<_>>>()?.concat()))
}

fn utf8<'a>(text: Text) -> Result<&'a str> {
    Ok(str::from_utf8(text.required()?).map_err(|_| EINVAL)?)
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
        let parsed = parameter(utf8(text)?).ok_or(EINVAL)?;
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
