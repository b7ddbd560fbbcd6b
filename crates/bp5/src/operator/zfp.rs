//! The ZFP operator: a block's shape and the user's parameters, then a stream without a header.

use bstr::ByteSlice;
use esker_array::{ByteOrder, Dims, MAX_RANK, byte_len};
use esker_codec::zfp::{
    Zfp, ZfpConfig, ZfpDimensionality, ZfpFieldMetadata, ZfpScalarType, ZfpStreamAlignment,
};
use esker_error::{Result, ensure, error, fail};

use crate::Type;
use crate::format::Cursor;

/// The most bytes that one stored byte can stand for: a bit for each block of 256 doubles.
const MOST_GAIN: usize = 8 * 256 * 8;

pub struct Stream<'a> {
    config: ZfpConfig,
    field: ZfpFieldMetadata,
    bytes: &'a [u8],
}

impl<'a> Stream<'a> {
    pub fn decode(&self, out: &mut [u8]) -> Result<()> {
        Zfp::default().decode(&self.config, self.field, self.bytes, out).map(drop)
    }

    /// `len` is the bytes of the block's elements.
    pub fn new(mut input: Cursor<'a>, element: Type, len: usize) -> Result<Self> {
        ensure!(
            input.order == ByteOrder::Little,
            Unsupported,
            "ZFP blocks from big-endian writers are not supported"
        );
        let scalar_type = match element {
            Type::I32 => ZfpScalarType::I32,
            Type::I64 => ZfpScalarType::I64,
            Type::F32 | Type::ComplexF32 => ZfpScalarType::F32,
            Type::F64 | Type::ComplexF64 => ZfpScalarType::F64,
            _ => fail!(Damaged, "ZFP cannot hold elements of type {}", element.adios_name()),
        };
        let rank = input.word()?;
        ensure!(rank <= MAX_RANK as u64, Damaged, "its ZFP header has {rank} axes");
        let mut shape = (0..rank).map(|_| input.word()).collect::<Result<Dims>>()?;
        ensure!(byte_len(&shape, element.size())? == len, Damaged, "its ZFP header has the shape {shape:?}");
        // The element type, and the library's version.
        input.take(4 + 3)?;

        // ADIOS2 drops axes of length 1, merges the first ones until four are left, and hands them over unreversed.
        shape.retain(|extent| *extent != 1);
        while shape.len() > 4 {
            let first = shape.remove(0);
            shape[0] *= first;
        }
        let Some(last) = shape.last_mut() else { fail!(Damaged, "ZFP cannot hold a single element") };
        *last <<= u8::from(element.is_complex());
        let dims = std::array::from_fn(|axis| shape.get(axis).map_or(0, |&extent| extent as usize));
        let axes =
            [ZfpDimensionality::D1, ZfpDimensionality::D2, ZfpDimensionality::D3, ZfpDimensionality::D4];

        let mut config = ZfpConfig::new();
        for _ in 0..input.unsigned(1)? {
            let mut text = || input.unsigned(1).and_then(|len| input.take(len));
            match (text()?, text()?) {
                (b"accuracy", value) => config = ZfpConfig::fixed_accuracy(number(value)?),
                (b"precision", value) => config = ZfpConfig::fixed_precision(number(value)? as u32),
                (b"rate", value) => {
                    let alignment = ZfpStreamAlignment::Unaligned;
                    config =
                        ZfpConfig::fixed_rate(number(value)?, scalar_type, axes[shape.len() - 1], alignment)
                            .map_err(|cause| error!(Damaged, "its ZFP rate is wrong: {cause}"))?;
                }
                _ => {}
            }
        }
        ensure!(len / MOST_GAIN <= input.bytes.len(), Damaged, "its ZFP stream is too short for its shape");
        Ok(Self { config, field: ZfpFieldMetadata { scalar_type, dims }, bytes: input.bytes })
    }
}

fn number(text: &[u8]) -> Result<f64> {
    let number = text.to_str().ok().and_then(|text| text.trim().parse().ok());
    number.ok_or_else(|| error!(Damaged, "the ZFP parameter {} is not a number", text.as_bstr()))
}
