//! Runs a chunk through a pipeline, between two buffers that are kept from chunk to chunk.

use esker_array::parallel;
use esker_error::{Error, ErrorKind, Result, ensure, fail};

use crate::bitshuffle::Bitshuffle;
use crate::blosc::{self, Blosc};
use crate::buffer::{claim, room};
use crate::compressors::{Compressors, Method, bound};
use crate::id::*;
use crate::shuffle::{shuffle_on_threads, unshuffle};
use crate::szip::Szip;
use crate::zfp::Zfp;
use crate::{Anchor, Filter, bzip2, can_decode, can_encode, fletcher32, foreign, lz4, nbit, scale_offset};

/// A chunk's mask has one bit for each filter.
pub(crate) const MAX_FILTERS: usize = 32;
/// The bytes by which even the smallest chunk may be too long.
const SURPLUS: usize = 64 << 10;

/// One thread's buffers and compressor state. Making one costs nothing.
#[derive(Default)]
pub struct Coder {
    /// The last stage's output, and room for the next one's.
    buffers: [Vec<u8>; 2],
    stages: Stages,
}

#[derive(Default)]
struct Stages {
    compressors: Compressors,
    bitshuffle: Bitshuffle,
    blosc: Blosc,
    szip: Szip,
    zfp: Zfp,
}

impl Coder {
    /// Returns the bytes to store, and the mask of the filters that were skipped.
    pub fn encode<'a>(&'a mut self, filters: &[Filter], raw: &'a [u8]) -> Result<(&'a [u8], u32)> {
        self.encode_edited(filters, raw, None)
    }

    /// The same for a chunk that is written in parts, if it has an `anchor`.
    pub fn encode_edited<'a>(
        &'a mut self,
        filters: &[Filter],
        raw: &'a [u8],
        anchor: Option<Anchor>,
    ) -> Result<(&'a [u8], u32)> {
        ensure!(filters.len() <= MAX_FILTERS, Limit, "a pipeline has at most {MAX_FILTERS} filters");
        let (mut length, mut skipped) = (raw.len(), 0);
        let mut last: Option<&Filter> = None;
        for (index, filter) in filters.iter().enumerate().filter(|(_, filter)| !is_idle(filter)) {
            let [held, out] = &mut self.buffers;
            if filter.id == FLETCHER32 {
                if last.is_none() {
                    room(held, length + fletcher32::SIZE)[..length].copy_from_slice(raw);
                }
                length = fletcher32::append(held, length);
                last = Some(filter);
                continue;
            }
            let input = if last.is_some() { &held[..length] } else { raw };
            // An interruption would pass for the filter's failure, and the chunk be stored without it.
            match parallel::with_interrupt(None, || self.stages.encode(filter, last, anchor, input, out)) {
                // As with the stock filters, a chunk that these do not shrink goes without them.
                Ok(Some(size))
                    if filter.optional && size >= length && matches!(filter.id, SZIP | LZF | BLOSC) =>
                {
                    skipped |= 1 << index;
                }
                Ok(Some(size)) => {
                    (length, last) = (size, Some(filter));
                    self.buffers.swap(0, 1);
                }
                Err(error) if !filter.optional || error.kind() == ErrorKind::Unsupported => {
                    return Err(error);
                }
                _ if filter.optional => skipped |= 1 << index,
                _ => fail!(Misuse, "the mandatory {} filter cannot hold this chunk", filter.label()),
            }
        }
        Ok((if last.is_some() { &self.buffers[0][..length] } else { raw }, skipped))
    }

    /// Fails if the pipeline cannot encode chunks of `len` bytes. Only a doubtful one costs a trial.
    pub fn check_encodes(filters: &[Filter], len: usize) -> Result<()> {
        // As in the stock library, a program's optional filter is skipped where it is missing.
        let is_foreign = |filter: &Filter| {
            foreign::installed().is_some_and(|all| filter.optional || all.can_encode(filter.id))
        };
        if let Some(filter) = filters.iter().find(|filter| !can_encode(filter.id) && !is_foreign(filter)) {
            fail!(Unsupported, "data cannot be written with the filter {}", filter.label());
        }
        let is_sure = |filter: &Filter| match (filter.id, filter.parameter(0)) {
            (FLETCHER32 | LZF | LZ4 | ZSTD, _) | (DEFLATE, Some(0..=9)) | (SHUFFLE, Some(1..)) => true,
            (BZIP2, None | Some(1..=9)) => true,
            (BLOSC, _) => blosc::Settings::of(filter).is_ok_and(|settings| settings.level <= 9),
            (id, _) => filter.optional && id != BITSHUFFLE,
        };
        if len < 1 << 30 && filters.iter().all(is_sure) {
            return Ok(());
        }
        Self::default().encode(filters, &esker_array::zeroed(len)?).map(drop)
    }

    /// Fills `raw` exactly: a chunk of any other size is damaged.
    pub fn decode(&mut self, filters: &[Filter], skipped: u32, stored: &[u8], raw: &mut [u8]) -> Result<()> {
        let (length, declared) = (self.decode_into(filters, skipped, stored, raw)?, raw.len());
        ensure!(length == declared, Damaged, "a chunk of {declared} bytes decodes to {length}");
        Ok(())
    }

    /// Decodes a chunk whose writer may have given it another size than `raw` has, and returns that size. Nothing in
    /// `raw` past it has a meaning. What does not fit is dropped, up to as much again and 64 KiB.
    pub fn decode_any_size(
        &mut self,
        filters: &[Filter],
        skipped: u32,
        stored: &[u8],
        raw: &mut [u8],
    ) -> Result<usize> {
        match self.decode_into(filters, skipped, stored, raw) {
            Err(error) if error.kind() == ErrorKind::Damaged => {
                let Ok(mut roomy) = esker_array::zeroed(2 * raw.len() + SURPLUS) else { return Err(error) };
                let length = self.decode_into(filters, skipped, stored, &mut roomy).map_err(|_| error)?;
                raw.copy_from_slice(&roomy[..raw.len()]);
                Ok(length)
            }
            decoded => decoded,
        }
    }

    /// Returns the decoded length. A chunk that outgrows `raw` is damaged.
    fn decode_into(
        &mut self,
        filters: &[Filter],
        skipped: u32,
        stored: &[u8],
        raw: &mut [u8],
    ) -> Result<usize> {
        ensure!(filters.len() <= MAX_FILTERS, Damaged, "the pipeline has more than {MAX_FILTERS} filters");
        let applied = |&index: &usize| skipped >> index & 1 == 0 && !is_idle(&filters[index]);
        let first = (0..filters.len()).find(applied);
        // The most that each filter can have been given, and so the most that it may give back.
        let (mut limits, mut limit) = ([0; MAX_FILTERS], raw.len());
        for index in (0..filters.len()).filter(applied) {
            if !can_decode(filters[index].id) && foreign::installed().is_none() {
                return Err(filters[index].unsupported("read"));
            }
            limits[index] = limit;
            limit = grown(filters[index].id, limit).min(5 * raw.len() + (1 << 16));
        }

        let (mut length, mut buffered) = (stored.len(), false);
        for index in (0..filters.len()).filter(applied).rev() {
            let (filter, [held, out]) = (&filters[index], &mut self.buffers);
            let input = if buffered { &held[..length] } else { &stored[..length] };
            let blame = |error| blame(filter, error);
            if filter.id == FLETCHER32 {
                length = fletcher32::verify(input).map_err(blame)?;
            } else if Some(index) == first {
                return self.stages.decode(filter, input, raw).map_err(blame);
            } else {
                length = self.stages.decode(filter, input, room(out, limits[index])).map_err(blame)?;
                self.buffers.swap(0, 1);
                buffered = true;
            }
        }
        let decoded = if buffered { &self.buffers[0][..length] } else { &stored[..length] };
        claim(raw, length as u64)?.copy_from_slice(decoded);
        Ok(length)
    }
}

impl Stages {
    /// Returns `None` if the filter cannot hold this input.
    fn encode(
        &mut self,
        filter: &Filter,
        last: Option<&Filter>,
        anchor: Option<Anchor>,
        input: &[u8],
        out: &mut Vec<u8>,
    ) -> Result<Option<usize>> {
        let compressors = &mut self.compressors;
        let length = match filter.id {
            DEFLATE => {
                let planes = last.filter(|last| last.id == SHUFFLE).map_or(Ok(1), element_size)?;
                compressors.deflater.compress(input, filter.required(0)?, planes, out)?
            }
            SHUFFLE => {
                shuffle_on_threads(input, element_size(filter)?, room(out, input.len()))?;
                input.len()
            }
            SZIP => return self.szip.encode(filter, input, out),
            // These two drop bits of what they take for numbers, which would ruin another filter's output.
            NBIT | SCALE_OFFSET if last.is_some() => return Ok(None),
            NBIT => nbit::encode(filter, input, out)?,
            SCALE_OFFSET => return scale_offset::encode(filter, anchor, input, out),
            BZIP2 => bzip2::compress(input, filter.parameter(0).unwrap_or(9), out)?,
            LZF => compressors.compress(Method::Lzf, 0, input, room(out, bound(input.len())))?,
            BLOSC => self.blosc.encode(blosc::Settings::of(filter)?, input, out)?,
            LZ4 => lz4::encode(compressors, filter, input, out)?,
            BITSHUFFLE => self.bitshuffle.encode(compressors, filter, input, out)?,
            ZSTD => {
                let level = filter.parameter(0).unwrap_or(0) as i32;
                compressors.compress(Method::Zstd, level, input, room(out, bound(input.len())))?
            }
            _ => {
                let filters = foreign::installed().ok_or_else(|| filter.unsupported("write"))?;
                return Ok(filters.encode(filter, input, out).then_some(out.len()));
            }
        };
        Ok(Some(length))
    }

    fn decode(&mut self, filter: &Filter, input: &[u8], out: &mut [u8]) -> Result<usize> {
        self.decode_built_in(filter, input, out).or_else(|error| {
            let filters = foreign::installed().filter(|_| error.kind() == ErrorKind::Unsupported);
            filters.and_then(|filters| filters.decode(filter, input, out)).unwrap_or(Err(error))
        })
    }

    fn decode_built_in(&mut self, filter: &Filter, input: &[u8], out: &mut [u8]) -> Result<usize> {
        let compressors = &mut self.compressors;
        match filter.id {
            DEFLATE => compressors.decompress(Method::Zlib, input, out),
            SHUFFLE => {
                unshuffle(input, element_size(filter)?, claim(out, input.len() as u64)?);
                Ok(input.len())
            }
            SZIP => self.szip.decode(filter, input, out),
            NBIT => nbit::decode(filter, input, out),
            SCALE_OFFSET => scale_offset::decode(filter, input, out),
            BZIP2 => bzip2::decompress(input, out),
            LZF => compressors.decompress(Method::Lzf, input, out),
            BLOSC => self.blosc.decode(input, out),
            LZ4 => lz4::decode(compressors, input, out),
            BITSHUFFLE => self.bitshuffle.decode(compressors, filter, input, out),
            ZFP => self.zfp.decode_chunk(filter, input, out),
            ZSTD => compressors.decompress(Method::Zstd, input, out),
            BLOSC2 => self.blosc.decode_frame(input, out),
            _ => Err(filter.unsupported("read")),
        }
    }
}

/// Whether a filter's parameters make it leave every chunk as it is.
fn is_idle(filter: &Filter) -> bool {
    match filter.id {
        SHUFFLE => filter.parameter(0) == Some(1),
        NBIT => nbit::is_idle(filter),
        SCALE_OFFSET => scale_offset::is_idle(filter),
        _ => false,
    }
}

fn element_size(shuffle: &Filter) -> Result<usize> {
    let size = shuffle.required(0)?;
    ensure!(size > 0, Damaged, "the element size is 0");
    Ok(size as usize)
}

/// The most that any writer's filter makes of `length` bytes.
fn grown(id: u16, length: usize) -> usize {
    match id {
        SHUFFLE => length,
        FLETCHER32 => length + fletcher32::SIZE,
        NBIT | SCALE_OFFSET => length + scale_offset::HEADER + 1,
        DEFLATE | BZIP2 | LZF | BLOSC | ZSTD => bound(length) + 1024,
        // The others have blocks that may be tiny or mostly padding.
        _ => 5 * length + 4096,
    }
}

fn blame(filter: &Filter, error: Error) -> Error {
    match error.kind() {
        ErrorKind::Damaged => error.context(format_args!("a chunk fails its {} filter", filter.label())),
        _ => error,
    }
}
