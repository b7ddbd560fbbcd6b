//! How a variable's values are stored.

use esker_array::Dims;
use esker_codec::Filter;
use esker_codec::id::{DEFLATE, FLETCHER32, SHUFFLE, SZIP};
use esker_error::Result;

use crate::Type;
use crate::status::require;

/// A variable's storage settings. A classic file takes only the default, with or without `no_fill`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Storage {
    pub layout: Layout,
    /// In the order in which they encode. Read from a file, they have the parameters that it stores.
    pub filters: Vec<Filter>,
    /// The filters were read from a dataset of the same type and chunks, so their parameters are stored as they are.
    pub filters_are_complete: bool,
    pub endian: Endian,
    pub no_fill: bool,
    pub quantize: Option<Quantize>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Layout {
    /// To define only: default chunks if there is a filter or an unlimited dimension, else contiguous.
    #[default]
    Default,
    Contiguous,
    Compact,
    /// A length of 0 asks for the default along that axis.
    Chunked(Dims),
    /// To read only: an HDF5 virtual dataset.
    Virtual,
}

/// The byte order in the file. `Native` is reported for types that have none, and in classic files.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Endian {
    #[default]
    Native,
    Little,
    Big,
}

/// Lossy rounding of floats as they are written, with the precision to keep.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Quantize {
    /// Significant decimal digits.
    BitGroom(u32),
    /// Significant decimal digits.
    GranularBitRound(u32),
    /// Significant bits.
    BitRound(u32),
}

impl Quantize {
    pub fn precision(self) -> u32 {
        let (Self::BitGroom(kept) | Self::GranularBitRound(kept) | Self::BitRound(kept)) = self;
        kept
    }

    /// The attribute that records the setting.
    pub const fn attribute_name(self) -> &'static str {
        match self {
            Self::BitGroom(_) => "_QuantizeBitGroomNumberOfSignificantDigits",
            Self::GranularBitRound(_) => "_QuantizeGranularBitRoundNumberOfSignificantDigits",
            Self::BitRound(_) => "_QuantizeBitRoundNumberOfSignificantBits",
        }
    }
}

impl Storage {
    /// Adds a filter where netCDF-C puts it: Fletcher-32 first, then shuffle, then the others as they come.
    /// A filter that is already there takes the new parameters.
    pub fn add_filter(&mut self, id: u16, parameters: &[u32]) {
        self.filters_are_complete = false;
        if let Some(filter) = self.filters.iter_mut().find(|filter| filter.id == id) {
            filter.parameters = parameters.to_vec();
            return;
        }
        let at = match id {
            FLETCHER32 => 0,
            SHUFFLE => usize::from(self.filters.first().is_some_and(|first| first.id == FLETCHER32)),
            _ => self.filters.len(),
        };
        self.filters.insert(at, Filter::new(id, parameters));
    }

    pub fn filter(&self, id: u16) -> Option<&Filter> {
        self.filters.iter().find(|filter| filter.id == id)
    }

    pub fn deflate_level(&self) -> Option<u32> {
        self.filter(DEFLATE)?.parameters.first().copied()
    }

    pub fn shuffle(&self) -> bool {
        self.filter(SHUFFLE).is_some()
    }

    pub fn fletcher32(&self) -> bool {
        self.filter(FLETCHER32).is_some()
    }

    pub fn chunks(&self) -> Option<&[u64]> {
        if let Layout::Chunked(chunks) = &self.layout { Some(chunks) } else { None }
    }

    /// Checks the settings for a netCDF-4 variable, and makes the choices that were left open.
    pub(crate) fn with_defaults(mut self, datatype: &Type, axes: &[(u64, bool)]) -> Result<Self> {
        if axes.is_empty() {
            // netCDF-C drops these three from a scalar, and refuses the others.
            self.filters.retain(|filter| !matches!(filter.id, DEFLATE | SHUFFLE | FLETCHER32));
            require!(self.filters.is_empty(), Misuse, EINVAL, "a scalar cannot have a filter");
        }
        self.check_filters(datatype, axes)?;
        self.choose_layout(datatype, axes)?;
        let numeric = datatype.is_number();
        require!(numeric || self.endian == Endian::Native, Misuse, EINVAL, "only numbers have a byte order");
        // HDF5 always fills elements of variable length.
        self.no_fill &= !datatype.has_slots();
        if let Some(quantize) = self.quantize {
            let most = match (datatype, quantize) {
                (Type::Float, Quantize::BitRound(_)) => 23,
                (Type::Double, Quantize::BitRound(_)) => 52,
                (Type::Float, _) => 7,
                (Type::Double, _) => 15,
                _ => 0,
            };
            require!(most > 0, Misuse, EINVAL, "only float and double can be quantized");
            let kept = quantize.precision();
            require!((1..=most).contains(&kept), Misuse, EINVAL, "the precision is {kept}, not 1 to {most}");
        }
        Ok(self)
    }

    /// Has the filters judge their parameters now, since a variable that cannot be made would fail every commit.
    pub(crate) fn try_filters(&self, datatype: &Type) -> Result<()> {
        match self.chunks().filter(|_| !self.filters_are_complete) {
            Some(chunks) => {
                esker_codec::prepare(&mut self.filters.clone(), &datatype.datatype(), chunks, None)
            }
            None => Ok(()),
        }
    }

    fn check_filters(&self, datatype: &Type, axes: &[(u64, bool)]) -> Result<()> {
        let fixed = !self.fletcher32() || !datatype.has_slots();
        require!(fixed, Misuse, EFILTER, "a type of variable length cannot have a Fletcher-32 checksum");
        for filter in &self.filters {
            let known = self.filters_are_complete || esker_codec::can_encode(filter.id);
            require!(known, Unsupported, ENOFILTER, "Esker cannot write with filter {}", filter.id);
        }
        if let Some(deflate) = self.filter(DEFLATE) {
            require!(deflate.parameters.len() == 1, Misuse, EFILTER, "deflate takes one parameter");
            let level = deflate.parameters[0];
            require!(level <= 9, Misuse, EINVAL, "the deflate level is {level}, not 0 to 9");
        }
        if let Some(szip) = self.filter(SZIP).filter(|_| !self.filters_are_complete) {
            require!(self.filter(DEFLATE).is_none(), Misuse, EINVAL, "szip and deflate cannot be combined");
            require!(szip.parameters.len() >= 2, Misuse, EFILTER, "szip takes two parameters");
            let count = axes.iter().fold(1u64, |count, axis| count.saturating_mul(axis.0.max(1)));
            let block = szip.parameters[1];
            let fits = block.is_multiple_of(2) && block <= 32 && u64::from(block) <= count;
            require!(fits, Misuse, EINVAL, "szip cannot take {block} pixels in a block here");
        }
        Ok(())
    }

    fn choose_layout(&mut self, datatype: &Type, axes: &[(u64, bool)]) -> Result<()> {
        let needs_chunks = !self.filters.is_empty() || axes.iter().any(|axis| axis.1);
        let size = datatype.c_size();
        match &mut self.layout {
            Layout::Default if needs_chunks => self.layout = Layout::Chunked(default_chunks(axes, size)),
            Layout::Default => self.layout = Layout::Contiguous,
            Layout::Contiguous | Layout::Compact => {
                require!(!needs_chunks, Misuse, EINVAL, "a filter or an unlimited dimension needs chunks");
                let bytes = axes.iter().fold(datatype.size() as u64, |n, axis| n.saturating_mul(axis.0));
                let fits = self.layout == Layout::Contiguous || bytes <= 65_520;
                require!(fits, Limit, EVARSIZE, "{bytes} bytes are too many for compact storage");
            }
            Layout::Chunked(chunks) => {
                require!(!axes.is_empty(), Misuse, EINVAL, "a scalar cannot have chunks");
                let (given, rank) = (chunks.len(), axes.len());
                require!(given == rank, Misuse, EBADCHUNK, "{given} chunk lengths for {rank} dimensions");
                for (&chunk, &(len, unlimited)) in chunks.iter().zip(axes) {
                    let fits = unlimited || len == 0 || chunk <= len;
                    require!(
                        fits,
                        Misuse,
                        EBADCHUNK,
                        "a chunk of {chunk} is longer than its dimension, {len}"
                    );
                }
                if chunks.contains(&0) {
                    let defaults = default_chunks(axes, size);
                    chunks.iter_mut().zip(defaults).filter(|(c, _)| **c == 0).for_each(|(c, d)| *c = d);
                }
                require!(!too_large(chunks, size), Limit, EBADCHUNK, "a chunk must be smaller than 4 GiB");
            }
            Layout::Virtual => {
                require!(false, Unsupported, EINVAL, "a netCDF variable cannot be defined as virtual");
            }
        }
        Ok(())
    }
}

fn too_large(chunks: &[u64], element_size: usize) -> bool {
    chunks.iter().fold(element_size as u64, |bytes, &len| bytes.saturating_mul(len)) > u64::from(u32::MAX)
}

/// The chunks that netCDF-C picks. Each axis is its dimension's length and whether it is unlimited;
/// `element_size` is [`Type::c_size`].
pub fn default_chunks(axes: &[(u64, bool)], element_size: usize) -> Dims {
    const TARGET: f64 = (16 << 20) as f64;
    const SERIES: u64 = 4096;
    let size = element_size.max(1) as u64;
    let fixed = axes.iter().filter(|axis| !axis.1);
    // netCDF-C counts in single precision, which decides some lengths.
    let record = f64::from(fixed.clone().fold(1f32, |count, axis| count * axis.0 as f32));
    let (rank, fixed) = (axes.len(), fixed.count());
    let scale = (TARGET / (record * size as f64)).powf(1.0 / fixed as f64);
    let pick = |&(len, unlimited): &(u64, bool)| match (unlimited, fixed) {
        (false, _) => ((scale * len as f64 - 0.5) as u64).min(len),
        (true, 0) if rank == 1 => (TARGET as u64 / size).min(SERIES) / size,
        (true, 0) => (TARGET / size as f64).powf(1.0 / rank as f64) as u64,
        (true, _) => 1,
    };
    let mut chunks: Dims = axes.iter().map(|axis| pick(axis).max(1)).collect();
    while too_large(&chunks, element_size) && chunks.iter().any(|&len| len > 1) {
        chunks.iter_mut().for_each(|len| *len = (*len / 2).max(1));
    }
    // Spread what hangs over the end among all the chunks.
    for (chunk, &(len, _)) in chunks.iter_mut().zip(axes).filter(|(_, axis)| axis.0 > 0) {
        *chunk = len.div_ceil(len.div_ceil(*chunk));
    }
    chunks
}
