//! Filter identifiers, as The HDF Group registers them.

pub const DEFLATE: u16 = 1;
pub const SHUFFLE: u16 = 2;
pub const FLETCHER32: u16 = 3;
pub const SZIP: u16 = 4;
pub const NBIT: u16 = 5;
pub const SCALE_OFFSET: u16 = 6;
pub const BZIP2: u16 = 307;
pub const LZF: u16 = 32000;
pub const BLOSC: u16 = 32001;
pub const LZ4: u16 = 32004;
pub const BITSHUFFLE: u16 = 32008;
pub const ZFP: u16 = 32013;
pub const ZSTD: u16 = 32015;
pub const BLOSC2: u16 = 32026;

/// The short names of these, and of other registered filters.
pub const NAMES: &[(u16, &str)] = &[
    (DEFLATE, "deflate"),
    (SHUFFLE, "shuffle"),
    (FLETCHER32, "fletcher32"),
    (SZIP, "szip"),
    (NBIT, "nbit"),
    (SCALE_OFFSET, "scaleoffset"),
    (305, "lzo"),
    (BZIP2, "bzip2"),
    (LZF, "lzf"),
    (BLOSC, "blosc"),
    (32002, "mafisc"),
    (32003, "snappy"),
    (LZ4, "lz4"),
    (32005, "apax"),
    (32006, "cbf"),
    (32007, "jpeg-xr"),
    (BITSHUFFLE, "bitshuffle"),
    (32009, "spdp"),
    (32010, "lpc-rice"),
    (32011, "ccsds-123"),
    (32012, "jpeg-ls"),
    (ZFP, "zfp"),
    (32014, "fpzip"),
    (ZSTD, "zstd"),
    (32016, "b3d"),
    (32017, "sz"),
    (32018, "fcidecomp"),
    (32019, "jpeg"),
    (32020, "vbz"),
    (32021, "fapec"),
    (32022, "bitgroom"),
    (32023, "granular-bitround"),
    (32024, "sz3"),
    (32025, "delta-rice"),
    (BLOSC2, "blosc2"),
    (32027, "flac"),
    (32028, "sperr"),
];

pub fn name(id: u16) -> Option<&'static str> {
    NAMES.iter().find(|known| known.0 == id).map(|known| known.1)
}
