//! Undoing an operator.

use esker_array::{ByteOrder, parallel};
use esker_codec::blosc::{Blosc, Header};
use esker_error::{Result, ensure, error, fail};

use super::{BLOSC, BZIP2, NULL, VERSION, ZFP, zfp};
use crate::Type;
use crate::format::Cursor;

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

/// A stored block whose own headers agree with its shape, so that memory may be spent on it.
pub struct Packed<'a> {
    order: ByteOrder,
    element: Type,
    form: Form<'a>,
}

/// A stream, and the bytes that it decodes to.
type Piece<'a> = (&'a [u8], usize);

enum Form<'a> {
    Plain(&'a [u8]),
    Blosc(Vec<Piece<'a>>),
    Bzip2(Vec<Piece<'a>>),
    Zfp(zfp::Stream<'a>),
}

impl<'a> Packed<'a> {
    /// `len` is the bytes of the block's elements.
    pub fn new(stored: &'a [u8], order: ByteOrder, element: Type, len: usize) -> Result<Self> {
        let whole = Cursor { bytes: stored, order };
        let mut input = whole.at(4)?;
        let (id, version) = (stored[0], stored[1]);
        if let Some((_, name)) = UNSUPPORTED.iter().find(|entry| entry.0 == id) {
            fail!(Unsupported, "the operator {name} is not supported: Esker reads blosc, bzip2 and zfp");
        }
        ensure!([BLOSC, BZIP2, ZFP, NULL].contains(&id), Unsupported, "operator number {id} is unknown");
        ensure!(version == VERSION, Unsupported, "version {version} of its operator is not supported");
        if id == ZFP {
            // ZFP takes an axis of length 0 for no axis, and the others could then be of any length.
            let form =
                if len == 0 { Form::Plain(&[]) } else { Form::Zfp(zfp::Stream::new(input, element, len)?) };
            return Ok(Self { order, element, form });
        }
        let stated = input.word()?;
        ensure!(stated == len as u64, Damaged, "it holds {stated} bytes, but its shape takes {len}");
        let form = match id {
            BLOSC => blosc(input, len)?,
            BZIP2 => bzip2(whole, input)?,
            _ => Form::Plain(input.take(stated)?),
        };
        if let Form::Blosc(pieces) | Form::Bzip2(pieces) = &form {
            let total: usize = pieces.iter().map(|piece| piece.1).sum();
            ensure!(total == len, Damaged, "it decodes to {total} bytes, but its shape takes {len}");
        }
        Ok(Self { order, element, form })
    }

    /// Fills `out`, which has the block's size, with its elements in native order.
    pub fn decode(&self, out: &mut [u8]) -> Result<()> {
        match &self.form {
            Form::Zfp(stream) => return stream.decode(out),
            Form::Plain(bytes) => out.copy_from_slice(bytes),
            Form::Blosc(pieces) => decode_pieces(pieces, out, Blosc::decode)?,
            Form::Bzip2(pieces) => {
                decode_pieces(pieces, out, |(), stream, part| esker_codec::bzip2::decompress(stream, part))?;
            }
        }
        self.element.make_native(self.order, out)
    }
}

fn decode_pieces<S: Default>(
    pieces: &[Piece<'_>],
    mut out: &mut [u8],
    decode: impl Fn(&mut S, &[u8], &mut [u8]) -> Result<usize> + Sync,
) -> Result<()> {
    let threads = pieces.len().min(out.len() >> 20);
    let parts = pieces.iter().map_while(move |&(stream, len)| Some((stream, out.split_off_mut(..len)?)));
    parallel::for_each(parts, threads, |scratch, (stream, part)| {
        ensure!(decode(scratch, stream, part)? == part.len(), Damaged, "it decodes to less than it declares");
        Ok(())
    })
}

fn blosc(input: Cursor<'_>, len: usize) -> Result<Form<'_>> {
    let mut input = input.at(3)?;
    // Early writers stored one chunk with no count before it, and a chunk never starts with zeros.
    if input.bytes.starts_with(&[0; 4]) && input.unsigned(4)? + input.unsigned(4)? == 0 {
        return input.take(len as u64).map(Form::Plain);
    }
    let (mut pieces, mut total) = (Vec::new(), 0);
    while total < len {
        let Header { stored_size, decoded_size, .. } = Header::read(input.bytes)?;
        ensure!(stored_size > 0 && decoded_size > 0, Damaged, "it has an empty Blosc chunk");
        pieces.push((input.take(stored_size as u64)?, decoded_size));
        total += decoded_size;
    }
    Ok(Form::Blosc(pieces))
}

fn bzip2<'a>(whole: Cursor<'a>, mut input: Cursor<'a>) -> Result<Form<'a>> {
    let (mut pieces, mut left) = (Vec::new(), whole.bytes.len() as u64);
    for _ in 0..input.word()? {
        let (_, raw, offset, len) =
            (input.unsigned(4)?, input.unsigned(4)?, input.unsigned(4)?, input.unsigned(4)?);
        left = left.checked_sub(len).ok_or_else(|| error!(Damaged, "its bzip2 streams overlap"))?;
        pieces.push((whole.at(offset)?.take(len)?, raw as usize));
    }
    Ok(Form::Bzip2(pieces))
}
