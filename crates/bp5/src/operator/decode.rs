//! Undoing an operator.

use esker_array::{ByteOrder, parallel};
use esker_codec::blosc::{Blosc, Header};
use esker_error::{Result, ensure, error, fail};

use super::{BLOSC, BZIP2, NULL, VERSION, ZFP, zfp};
use crate::Type;
use crate::format::{Cursor, cut_short};

const UNSUPPORTED: [(u8, &str); 13] = [
    (2, "libpressio"),
    (3, "mgard"),
    (4, "png"),
    (5, "sirius"),
    (6, "sz"),
    (8, "mgardplus"),
    (9, "bigwhoop"),
    (10, "mgard_complex"),
    (11, "sz3"),
    (41, "mdr"),
    (42, "prodm"),
    (45, "caesar"),
    (53, "plugin"),
];

/// Fills `out`, which has the block's size, with its elements in native order.
pub fn decode(stored: &[u8], order: ByteOrder, element: Type, out: &mut [u8]) -> Result<()> {
    let whole = Cursor { bytes: stored, order };
    let mut input = whole.at(4)?;
    let (id, version) = (stored[0], stored[1]);
    if ![BLOSC, BZIP2, ZFP, NULL].contains(&id) {
        let name =
            UNSUPPORTED.iter().find(|entry| entry.0 == id).map_or(id.to_string(), |entry| entry.1.into());
        fail!(Unsupported, "the operator {name} is not supported: Esker reads blosc, bzip2 and zfp");
    }
    ensure!(version == VERSION, Unsupported, "version {version} of its operator is not supported");
    if id == ZFP {
        return zfp::decode(input, element, out);
    }
    let (stated, len) = (input.word()?, out.len() as u64);
    ensure!(stated == len, Damaged, "it holds {stated} bytes, but its shape takes {len}");
    match id {
        BLOSC => blosc(input, out)?,
        BZIP2 => bzip2(whole, input, out)?,
        _ => out.copy_from_slice(input.take(len)?),
    }
    element.make_native(order, out)
}

fn blosc(input: Cursor<'_>, mut out: &mut [u8]) -> Result<()> {
    let mut input = input.at(3)?;
    // Early writers stored one chunk with no count before it, and a chunk never starts with zeros.
    if input.bytes.starts_with(&[0; 4]) && input.unsigned(4)? + input.unsigned(4)? == 0 {
        out.copy_from_slice(input.take(out.len() as u64)?);
        return Ok(());
    }
    let (threads, mut chunks) = (out.len() >> 20, Vec::new());
    while !out.is_empty() {
        let header = Header::read(input.bytes)?;
        let part = out.split_off_mut(..header.decoded_size);
        let part = part.ok_or_else(|| error!(Damaged, "it decodes to more than its declared size"))?;
        chunks.push((input.take(header.stored_size as u64)?, part));
    }
    let threads = threads.min(chunks.len());
    parallel::for_each(chunks.into_iter(), threads, |blosc: &mut Blosc, (chunk, part)| {
        blosc.decode(chunk, part).map(drop)
    })
}

fn bzip2(whole: Cursor<'_>, mut input: Cursor<'_>, mut out: &mut [u8]) -> Result<()> {
    for _ in 0..input.word()? {
        let (_, raw, offset, len) =
            (input.unsigned(4)?, input.unsigned(4)?, input.unsigned(4)?, input.unsigned(4)?);
        let part = out.split_off_mut(..raw as usize).ok_or_else(cut_short)?;
        let decoded = esker_codec::bzip2::decompress(whole.at(offset)?.take(len)?, part)?;
        ensure!(decoded == part.len(), Damaged, "it decodes to less than its declared size");
    }
    ensure!(out.is_empty(), Damaged, "it decodes to less than its declared size");
    Ok(())
}
