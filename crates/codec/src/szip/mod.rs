//! The szip filter: the chunk's size, then scanlines, each padded to whole blocks and Rice-coded. Its parameters
//! are an option mask, the pixels in a block, the bits in a pixel and the pixels in a scanline.

mod rice;

use esker_array::{ByteOrder, Class, Datatype};
use esker_error::{Result, ensure, fail};
use rice::Rice;

use crate::Filter;
use crate::bits::{BitReader, BitWriter, load, store};
use crate::buffer::{Cursor, claim, room};
use crate::shuffle::{shuffle, unshuffle};

const ALLOW_K13: u32 = 1;
const CHIP: u32 = 2;
const ENTROPY_CODING: u32 = 4;
const LITTLE_ENDIAN: u32 = 8;
const BIG_ENDIAN: u32 = 16;
const NEAREST_NEIGHBOUR: u32 = 32;
const RAW: u32 = 128;
/// The options that a user chooses.
pub const CODINGS: u32 = CHIP | ENTROPY_CODING | NEAREST_NEIGHBOUR;
/// Each option by the name that it has in HDF5.
pub const OPTIONS: [(&str, u32); 7] = [
    ("allow_k13", ALLOW_K13),
    ("chip", CHIP),
    ("ec", ENTROPY_CODING),
    ("lsb", LITTLE_ENDIAN),
    ("msb", BIG_ENDIAN),
    ("nn", NEAREST_NEIGHBOUR),
    ("raw", RAW),
];

pub const MAX_BLOCK: u32 = 32;
const MAX_BLOCKS_IN_LINE: u32 = 128;

/// A user gives the mask and the pixels in a block.
pub(crate) fn prepare(filter: &mut Filter, datatype: &Datatype, chunk: &[u64], elements: u32) -> Result<()> {
    let [mask, block, ..] = filter.parameters[..] else {
        fail!(Misuse, "szip needs an option mask and the pixels in a block");
    };
    let valid = block.is_multiple_of(2) && (2..=MAX_BLOCK).contains(&block);
    ensure!(valid, Misuse, "szip's pixels in a block must be even and at most {MAX_BLOCK}, not {block}");
    ensure!(block <= elements, Misuse, "szip's block of {block} pixels is larger than a chunk of {elements}");
    let (precision, order) = pixel(datatype)?;
    let line = chunk.last().map(|&line| line as u32).filter(|&line| line >= block).unwrap_or(elements);
    let mask = mask & !(CHIP | LITTLE_ENDIAN | BIG_ENDIAN) | ALLOW_K13 | RAW | order;
    filter.parameters = vec![mask, block, precision, line.min(block * MAX_BLOCKS_IN_LINE)];
    Ok(())
}

/// The bits in a pixel, and the option for its byte order.
fn pixel(datatype: &Datatype) -> Result<(u32, u32)> {
    let bits = match &datatype.class {
        Class::Integer { bits, .. } | Class::Bitfield(bits) | Class::Time(bits) => bits,
        Class::Float(esker_array::datatype::Float { bits, .. }) if bits.order != ByteOrder::Vax => bits,
        Class::Enum { base, .. } | Class::Array { base, .. } | Class::Complex(base) => return pixel(base),
        _ => fail!(WrongType, "szip takes only numbers"),
    };
    let precision = match if bits.offset == 0 { bits.precision.into() } else { 8 * datatype.size as u32 } {
        25..=32 => 32,
        33..=64 => 64,
        other => other,
    };
    Ok((precision, if bits.order == ByteOrder::Big { BIG_ENDIAN } else { LITTLE_ENDIAN }))
}

struct Settings {
    rice: Rice,
    sample_size: usize,
    /// Pixels of 32 and 64 bits are shuffled and coded as bytes.
    planes: usize,
    big_endian: bool,
    line: usize,
}

impl Settings {
    fn of(filter: &Filter) -> Result<Self> {
        let [mask, block, pixel_bits, line] = filter.parameters[..] else {
            fail!(Damaged, "the filter has {} parameters, not 4", filter.parameters.len());
        };
        let valid =
            block.is_multiple_of(2) && (2..=64).contains(&block) && (1..=4096 * block).contains(&line);
        ensure!(valid, Damaged, "blocks of {block} pixels in scanlines of {line} are not valid");
        let (sample_bits, planes) = match pixel_bits {
            32 | 64 => (8, pixel_bits as usize / 8),
            1..32 => (pixel_bits, 1),
            _ => fail!(Damaged, "pixels of {pixel_bits} bits are not valid"),
        };
        Ok(Self {
            rice: Rice { sample_bits, block: block as usize, predict: mask & NEAREST_NEIGHBOUR != 0 },
            sample_size: sample_bits.div_ceil(8).next_power_of_two() as usize,
            planes,
            big_endian: mask & BIG_ENDIAN != 0,
            line: line as usize,
        })
    }
}

#[derive(Default)]
pub struct Szip {
    planes: Vec<u8>,
    interval: Vec<u32>,
}

impl Szip {
    /// Returns `None` for data that szip would not give back: part of a pixel, or bits beyond a pixel's.
    pub fn encode(&mut self, filter: &Filter, input: &[u8], out: &mut Vec<u8>) -> Result<Option<usize>> {
        let Settings { rice, sample_size, planes, big_endian, line } = Settings::of(filter)?;
        let (Ok(length), 0) = (u32::try_from(input.len()), input.len() % (sample_size * planes)) else {
            return Ok(None);
        };
        if planes > 1 {
            shuffle(input, planes, room(&mut self.planes, input.len()));
        }
        let input = if planes > 1 { &self.planes[..input.len()] } else { input };
        let blocks = line.div_ceil(rice.block);
        self.interval.resize(blocks * rice.block, 0);
        let lines = input.chunks(line * sample_size);
        let (header, body) =
            room(out, 4 + lines.len() * rice.bound(blocks) + BitWriter::SLACK).split_at_mut(4);
        header.copy_from_slice(&length.to_le_bytes());
        let mut bits = BitWriter::new(body);
        for line in lines {
            let (samples, padding) = self.interval.split_at_mut(line.len() / sample_size);
            match sample_size {
                1 => widen::<1>(line, samples, big_endian),
                2 => widen::<2>(line, samples, big_endian),
                _ => widen::<4>(line, samples, big_endian),
            }
            if samples.iter().fold(0, |all, sample| all | sample) > rice.largest() {
                return Ok(None);
            }
            padding.fill(if rice.predict { samples[samples.len() - 1] } else { 0 });
            rice.encode(&mut self.interval, &mut bits);
        }
        Ok(Some(4 + bits.finish().div_ceil(8)))
    }

    pub fn decode(&mut self, filter: &Filter, input: &[u8], out: &mut [u8]) -> Result<usize> {
        let Settings { rice, sample_size, planes, big_endian, line } = Settings::of(filter)?;
        let mut input = Cursor(input);
        let out = claim(out, input.u32_le()?.into())?;
        ensure!(out.len().is_multiple_of(sample_size), Damaged, "it holds part of a pixel");
        self.interval.resize(line.next_multiple_of(rice.block), 0);
        let mut bits = BitReader::new(input.0);
        let lines = if planes > 1 { room(&mut self.planes, out.len()) } else { &mut *out };
        for line in lines.chunks_mut(line * sample_size) {
            rice.decode(&mut bits, &mut self.interval, line.len() / sample_size)?;
            match sample_size {
                1 => narrow::<1>(&self.interval, line, big_endian),
                2 => narrow::<2>(&self.interval, line, big_endian),
                _ => narrow::<4>(&self.interval, line, big_endian),
            }
        }
        if planes > 1 {
            unshuffle(&self.planes[..out.len()], planes, out);
        }
        Ok(out.len())
    }
}

fn widen<const N: usize>(line: &[u8], samples: &mut [u32], big_endian: bool) {
    for (bytes, sample) in line.as_chunks::<N>().0.iter().zip(samples) {
        *sample = load(bytes, big_endian) as u32;
    }
}

fn narrow<const N: usize>(samples: &[u32], line: &mut [u8], big_endian: bool) {
    for (bytes, &sample) in line.as_chunks_mut::<N>().0.iter_mut().zip(samples) {
        store(sample.into(), bytes, big_endian);
    }
}
