//! Operators: what ADIOS2 calls its compressors. A stored block starts with the operator's id and a version.

mod decode;
mod zfp;

use esker_codec::blosc::{Blosc, Method, Settings, Shuffle};
use esker_error::{Result, error, fail};

pub(crate) use decode::Packed;

use crate::Type;
use crate::format::put_words;

const BLOSC: u8 = 0;
const BZIP2: u8 = 1;
const ZFP: u8 = 7;
const NULL: u8 = 127;
const VERSION: u8 = 1;

/// The most to give Blosc at once.
const BLOSC_CHUNK: usize = 8 << 20;
/// Stock readers count on this size for every bzip2 stream but the last.
const BZIP2_BATCH: usize = (1 << 31) - 102_400;

/// A way to compress blocks.
#[derive(Clone, Copy, Debug)]
pub struct Operator(Choice);

#[derive(Clone, Copy, Debug)]
enum Choice {
    Null,
    /// Blocks of fewer bytes than `threshold` are stored as they are.
    Blosc {
        method: Method,
        level: u32,
        shuffle: Shuffle,
        threshold: usize,
    },
    Bzip2 {
        level: u32,
    },
}

impl Operator {
    pub(crate) const NULL: Self = Self(Choice::Null);

    /// Takes ADIOS2's name for an operator and its parameters, in any letter case.
    pub fn new<'a>(name: &str, parameters: impl IntoIterator<Item = (&'a str, &'a str)>) -> Result<Self> {
        let mut choice = match &*name.to_ascii_lowercase() {
            "null" => Choice::Null,
            "blosc" => {
                Choice::Blosc { method: Method::BloscLz, level: 1, shuffle: Shuffle::Bytes, threshold: 128 }
            }
            "bzip2" => Choice::Bzip2 { level: 1 },
            _ => fail!(Unsupported, "the operator {name} cannot be written: Esker writes blosc and bzip2"),
        };
        for (key, value) in parameters {
            let wrong =
                |allowed: &str| error!(Misuse, "the {name} operator's {key} must be {allowed}, not {value}");
            let level_from = |least: u32| {
                let level = value.trim().parse().ok().filter(|level| (least..=9).contains(level));
                level.ok_or_else(|| wrong(&format!("from {least} to 9")))
            };
            match (&mut choice, &*key.to_ascii_lowercase()) {
                (Choice::Blosc { level, .. }, "clevel" | "compression_level") => *level = level_from(0)?,
                (Choice::Blosc { threshold, .. }, "threshold") => {
                    *threshold = value.trim().parse().map_err(|_| wrong("a number of bytes"))?;
                }
                (Choice::Blosc { shuffle, .. }, "doshuffle") => {
                    *shuffle = match &*value.to_ascii_uppercase() {
                        "BLOSC_NOSHUFFLE" => Shuffle::None,
                        "BLOSC_SHUFFLE" => Shuffle::Bytes,
                        "BLOSC_BITSHUFFLE" => Shuffle::Bits,
                        _ => return Err(wrong("BLOSC_SHUFFLE, BLOSC_NOSHUFFLE or BLOSC_BITSHUFFLE")),
                    }
                }
                (Choice::Blosc { method, .. }, "compressor") => {
                    *method = match &*value.to_ascii_lowercase() {
                        "blosclz" => Method::BloscLz,
                        "lz4" => Method::Lz4,
                        "lz4hc" => Method::Lz4Hc,
                        "zlib" => Method::Zlib,
                        "zstd" => Method::Zstd,
                        _ => return Err(wrong("blosclz, lz4, lz4hc, zlib or zstd")),
                    }
                }
                (Choice::Bzip2 { level }, "blocksize100k") => *level = level_from(1)?,
                // These tune the stock compressors, and mean nothing to a reader.
                (Choice::Blosc { .. }, "nthreads" | "blocksize")
                | (Choice::Bzip2 { .. }, "verbosity" | "workfactor") => {}
                _ => fail!(Misuse, "the {name} operator has no parameter {key}"),
            }
        }
        Ok(Self(choice))
    }

    /// Gives `write` the stored block, piece by piece.
    pub(crate) fn encode(
        self,
        element: Type,
        data: &[u8],
        blosc: &mut Blosc,
        mut write: impl FnMut(&[u8]) -> Result<()>,
    ) -> Result<()> {
        let header = |id| [&[id, VERSION, 0, 0][..], &(data.len() as u64).to_ne_bytes()].concat();
        match self.0 {
            Choice::Blosc { method, level, shuffle, threshold } if data.len() >= threshold.max(1) => {
                let (chunks, mut out) = (data.chunks(BLOSC_CHUNK), Vec::new());
                let library_version = [2, 0, 0];
                write(
                    &[&header(BLOSC)[..], &library_version, &[0; 4], &(chunks.len() as u32).to_ne_bytes()]
                        .concat(),
                )?;
                let settings = Settings { method, level, shuffle, element_size: element.size() };
                for chunk in chunks {
                    let len = blosc.encode(settings, chunk, &mut out)?;
                    write(&out[..len])?;
                }
                Ok(())
            }
            Choice::Bzip2 { level } if !data.is_empty() => {
                if data.len() >= BZIP2_BATCH {
                    fail!(Limit, "a block for the bzip2 operator must have fewer than {BZIP2_BATCH} bytes");
                }
                let (mut header, mut out) = (header(BZIP2), Vec::new());
                let len = esker_codec::bzip2::compress(data, level, &mut out)?;
                put_words(&mut header, &[1]);
                let batch = [0, data.len(), header.len() + 16, len];
                header.extend(batch.iter().flat_map(|&number| (number as u32).to_ne_bytes()));
                write(&header)?;
                write(&out[..len])
            }
            _ => write(&header(NULL)).and_then(|()| write(data)),
        }
    }
}
