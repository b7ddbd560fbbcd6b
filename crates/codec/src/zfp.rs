//! ZFP streams, to read. The HDF5 filter keeps a version word and the stream's header in its parameters.

use bytemuck::Pod;
use esker_error::{Error, Result, ensure, error, fail};
use zfp_rs::{ZfpBitStreamRef, ZfpFieldMut, ZfpHeaderMask, ZfpScalar};
pub use zfp_rs::{ZfpConfig, ZfpDimensionality, ZfpFieldMetadata, ZfpScalarType, ZfpStreamAlignment};

use crate::Filter;
use crate::buffer::{claim, too_long};

/// One thread's buffers, which give the decoder the alignment that it needs.
#[derive(Default)]
pub struct Zfp {
    words: Vec<u64>,
    values: Vec<u64>,
}

impl Zfp {
    /// Decodes a stream without a header into numbers in native order, and returns their length in bytes.
    pub fn decode(
        &mut self,
        config: &ZfpConfig,
        field: ZfpFieldMetadata,
        input: &[u8],
        out: &mut [u8],
    ) -> Result<usize> {
        let mut extents = field.dims.iter().filter(|&&extent| extent != 0);
        let length = extents.try_fold(field.scalar_type.size(), |total, &extent| total.checked_mul(extent));
        let out = claim(out, length.ok_or_else(too_long)? as u64)?;
        match field.scalar_type {
            ZfpScalarType::I32 => self.decode_as::<i32>(config, field.dims, input, out),
            ZfpScalarType::I64 => self.decode_as::<i64>(config, field.dims, input, out),
            ZfpScalarType::F32 => self.decode_as::<f32>(config, field.dims, input, out),
            ZfpScalarType::F64 => self.decode_as::<f64>(config, field.dims, input, out),
        }?;
        Ok(out.len())
    }

    fn decode_as<T: ZfpScalar + Pod>(
        &mut self,
        config: &ZfpConfig,
        shape: [usize; 4],
        input: &[u8],
        out: &mut [u8],
    ) -> Result<()> {
        let mut stream = open(input, &mut self.words);
        let mut decode = |values: &mut [T]| {
            let mut field = ZfpFieldMut::new(values, shape).map_err(damaged)?;
            stream.decompress(config, &mut field).map(drop).map_err(damaged)
        };
        if let Ok(values) = bytemuck::try_cast_slice_mut(out) {
            return decode(values);
        }
        self.values.resize(out.len().div_ceil(8), 0);
        let aligned = &mut bytemuck::cast_slice_mut::<_, u8>(&mut self.values)[..out.len()];
        decode(bytemuck::cast_slice_mut(aligned))?;
        out.copy_from_slice(aligned);
        Ok(())
    }

    pub(crate) fn decode_chunk(&mut self, filter: &Filter, input: &[u8], out: &mut [u8]) -> Result<usize> {
        // The header is bytes that the writer took for words, so it shows the byte order of the writer and its data.
        let big_endian = filter.required(1)?.to_be_bytes().starts_with(b"zfp");
        let to_bytes = if big_endian { u32::to_be_bytes } else { u32::to_le_bytes };
        let header: Vec<u8> = filter.parameters[1..].iter().flat_map(|&word| to_bytes(word)).collect();
        ensure!(header.starts_with(b"zfp"), Damaged, "the filter's parameters hold no ZFP header");
        ensure!(header[3] == 5, Unsupported, "ZFP codec version {} is not supported", header[3]);
        let header = open(&header, &mut self.words).read_header(ZfpHeaderMask::FULL).map_err(damaged)?;
        let (Some(config), Some(field)) = (header.config, header.metadata) else {
            fail!(Damaged, "the ZFP header is incomplete");
        };
        let length = self.decode(&config, field, input, out)?;
        if big_endian != cfg!(target_endian = "big") {
            out[..length].chunks_mut(field.scalar_type.size()).for_each(<[u8]>::reverse);
        }
        Ok(length)
    }
}

/// The decoder sees only whole words. With the padding first, it notices a stream that lacks even one byte.
fn open<'a>(input: &[u8], words: &'a mut Vec<u64>) -> ZfpBitStreamRef<'a> {
    let padding = input.len().next_multiple_of(8) - input.len();
    words.resize(input.len().div_ceil(8), 0);
    bytemuck::cast_slice_mut(words)[padding..].copy_from_slice(input);
    words.iter_mut().for_each(|word| *word = u64::from_le(*word));
    let mut stream = ZfpBitStreamRef::from_words(words);
    stream.seek_read(8 * padding as u64);
    stream
}

fn damaged(cause: impl std::fmt::Display) -> Error {
    error!(Damaged, "{cause}")
}
