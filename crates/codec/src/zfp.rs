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
        self.load(input);
        match field.scalar_type {
            ZfpScalarType::I32 => self.decode_as::<i32>(config, field.dims, out),
            ZfpScalarType::I64 => self.decode_as::<i64>(config, field.dims, out),
            ZfpScalarType::F32 => self.decode_as::<f32>(config, field.dims, out),
            ZfpScalarType::F64 => self.decode_as::<f64>(config, field.dims, out),
        }?;
        Ok(out.len())
    }

    fn load(&mut self, input: &[u8]) {
        let (words, rest) = input.as_chunks();
        self.words.clear();
        self.words.extend(words.iter().map(|&word| u64::from_le_bytes(word)));
        self.words.extend((!rest.is_empty()).then(|| crate::bits::load(rest, false)));
    }

    fn decode_as<T: ZfpScalar + Pod>(
        &mut self,
        config: &ZfpConfig,
        shape: [usize; 4],
        out: &mut [u8],
    ) -> Result<()> {
        let decode = |values: &mut [T]| {
            let mut field = ZfpFieldMut::new(values, shape).map_err(damaged)?;
            ZfpBitStreamRef::from_words(&self.words).decompress(config, &mut field).map(drop).map_err(damaged)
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
        self.load(&header);
        let header =
            ZfpBitStreamRef::from_words(&self.words).read_header(ZfpHeaderMask::FULL).map_err(damaged)?;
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

fn damaged(cause: impl std::fmt::Display) -> Error {
    error!(Damaged, "{cause}")
}
