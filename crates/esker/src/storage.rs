//! How a new array is stored.

use esker_array::{ByteOrder, Datatype};
use esker_codec::{Filter, id};
use esker_error::{Result, ensure};
use esker_netcdf::Quantize;

use crate::element::portable;

/// How a new dataset or variable is stored. The default is contiguous, with no filter.
///
/// Filters run in the order in which they are added, but the shuffle runs before any compressor. Every HDF5 and
/// netCDF library reads deflate, the shuffle and Fletcher-32. For most others a stock reader needs a plugin.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Storage {
    pub(crate) chunks: Option<Vec<u64>>,
    pub(crate) filters: Vec<Filter>,
    pub(crate) quantize: Option<Quantize>,
    pub(crate) big_endian: bool,
}

/// The compressor inside Blosc.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Blosc {
    /// Blosc's own.
    BloscLz = 0,
    /// LZ4.
    Lz4 = 1,
    /// LZ4's slower mode, which compresses more.
    Lz4Hc = 2,
    /// Snappy.
    Snappy = 3,
    /// Deflate.
    Zlib = 4,
    /// Zstandard.
    Zstd = 5,
}

/// How Blosc regroups elements before it compresses them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum BloscShuffle {
    /// Not at all.
    None = 0,
    /// By the significance of their bytes.
    Bytes = 1,
    /// By the significance of their bits.
    Bits = 2,
}

/// Adds the filters to a type whose `filters` lends its list of them.
macro_rules! filter_methods {
    () => {
        /// Groups the elements' bytes by significance before compressing, which suits numbers.
        pub fn shuffle(mut self) -> Self {
            use esker_codec::id::{NBIT, SCALE_OFFSET, SHUFFLE};
            let filters = self.filters();
            filters.retain(|filter| filter.id != SHUFFLE);
            // These two work on numbers, so they must see them whole.
            let at = filters.iter().take_while(|filter| matches!(filter.id, NBIT | SCALE_OFFSET)).count();
            filters.insert(at, esker_codec::Filter::shuffle());
            self
        }

        /// Compresses with deflate, which h5py calls gzip, at a level from 0 to 9.
        pub fn deflate(self, level: u32) -> Self {
            self.filter(esker_codec::id::DEFLATE, &[level])
        }

        /// Compresses with Zstandard, at a level up to 22. The usual one is 3.
        pub fn zstd(self, level: i32) -> Self {
            self.filter(esker_codec::id::ZSTD, &[level.cast_unsigned()])
        }

        /// Compresses with LZ4.
        pub fn lz4(self) -> Self {
            self.filter(esker_codec::id::LZ4, &[0])
        }

        /// Compresses with LZF, which comes with h5py.
        pub fn lzf(self) -> Self {
            self.filter(esker_codec::id::LZF, &[])
        }

        /// Compresses with bzip2, at a level from 1 to 9.
        pub fn bzip2(self, level: u32) -> Self {
            self.filter(esker_codec::id::BZIP2, &[level])
        }

        /// Compresses with szip's nearest-neighbour coding. A block has an even number of elements, up to 32.
        pub fn szip(self, block: u32) -> Self {
            const NEAREST_NEIGHBOUR: u32 = 32;
            self.filter(esker_codec::id::SZIP, &[NEAREST_NEIGHBOUR, block])
        }

        /// Compresses with Blosc, at a level from 0 to 9.
        pub fn blosc(self, compressor: crate::Blosc, level: u32, shuffle: crate::BloscShuffle) -> Self {
            self.filter(esker_codec::id::BLOSC, &[0, 0, 0, 0, level, shuffle as u32, compressor as u32])
        }

        /// Groups the elements' bits by significance and compresses with LZ4, as many X-ray detectors do.
        pub fn bitshuffle_lz4(self) -> Self {
            self.filter(esker_codec::id::BITSHUFFLE, &[0, 2])
        }

        /// Groups the elements' bits by significance and compresses with Zstandard.
        pub fn bitshuffle_zstd(self, level: i32) -> Self {
            self.filter(esker_codec::id::BITSHUFFLE, &[0, 3, level.cast_unsigned()])
        }

        /// Adds a checksum to each chunk, which every read verifies.
        pub fn fletcher32(self) -> Self {
            self.filter(esker_codec::id::FLETCHER32, &[])
        }

        /// Adds any filter, by the number that The HDF Group registers: 5 is N-bit, and 32015 is Zstandard.
        pub fn filter(mut self, id: u16, parameters: &[u32]) -> Self {
            self.filters().push(esker_codec::Filter::new(id, parameters));
            self
        }
    };
}

pub(crate) use filter_methods;

impl Storage {
    /// Stores the array in chunks of this shape. If a filter or growth needs chunks and none is given, Esker picks
    /// them as netCDF-C does.
    pub fn chunks(self, shape: &[u64]) -> Self {
        Self { chunks: Some(shape.to_vec()), ..self }
    }

    filter_methods!();

    /// Rounds a netCDF-4 variable's floats to so many decimal digits, so that they compress better. The method is
    /// netCDF-C's Granular BitRound.
    pub fn significant_digits(self, digits: u32) -> Self {
        Self { quantize: Some(Quantize::GranularBitRound(digits)), ..self }
    }

    /// Rounds a netCDF-4 variable's floats to so many bits of mantissa. The method is netCDF-C's BitRound.
    pub fn significant_bits(self, bits: u32) -> Self {
        Self { quantize: Some(Quantize::BitRound(bits)), ..self }
    }

    /// Stores numbers with their most significant byte first. A classic netCDF file always does, and refuses this.
    pub fn big_endian(self) -> Self {
        Self { big_endian: true, ..self }
    }

    /// The type to give an HDF5 dataset of a Rust type.
    pub(crate) fn hdf5_type(&self, own: Datatype) -> Datatype {
        let datatype = portable(own);
        if self.big_endian { datatype.with_order(ByteOrder::Big) } else { datatype }
    }

    pub(crate) fn filters(&mut self) -> &mut Vec<Filter> {
        &mut self.filters
    }

    /// The filters of a dataset that is not a netCDF variable.
    pub(crate) fn hdf5_filters(&self) -> Result<Vec<Filter>> {
        ensure!(
            self.quantize.is_none(),
            Unsupported,
            "only a netCDF-4 variable can keep significant digits or bits"
        );
        Ok(self.filters.clone())
    }
}

/// The scale-offset filter. `factor` is decimal places for floats, and bits for integers.
pub(crate) fn scale_offset(is_float: bool, factor: u32) -> Filter {
    const DECIMAL_SCALE: u32 = 0;
    const INTEGER: u32 = 2;
    Filter::new(id::SCALE_OFFSET, [if is_float { DECIMAL_SCALE } else { INTEGER }, factor])
}

/// What a user is told of an array's filters.
pub(crate) fn listed(filters: Vec<Filter>) -> Vec<(u16, Vec<u32>)> {
    filters.into_iter().map(|filter| (filter.id, filter.parameters)).collect()
}
