//! The scale-offset filter: each number as its distance from the chunk's least, in as few bits as that takes.
//! Floats are first scaled by a power of ten and rounded. The code with all bits set stands for the fill value.

mod floats;

use esker_array::{ByteOrder, Class, Datatype};
use esker_error::{Result, ensure, fail};

use floats::{pack_floats, unscale};

use crate::Filter;
use crate::bits::{BitReader, BitWriter, load, store};
use crate::buffer::{Cursor, claim, room};
use crate::id::SCALE_OFFSET;

const DECIMAL_SCALE: u32 = 0;
const EXPONENT_SCALE: u32 = 1;
const INTEGER: u32 = 2;

const PARAMETERS: usize = 20;
/// The width of a code, the size of the least value, and 16 bytes for that value.
pub const HEADER: usize = 21;

/// A user gives the kind of scaling, and the decimal digits or the bits to keep (0 for as many as are needed).
pub fn prepare(filter: &mut Filter, datatype: &Datatype, elements: u32, fill: Option<&[u8]>) -> Result<()> {
    let [kind, factor, ..] = filter.parameters[..] else {
        fail!(Misuse, "the scale-offset filter needs a kind of scaling and a factor");
    };
    let (float, signed, order) = match (&datatype.class, datatype.size) {
        (Class::Integer { bits, signed }, 1 | 2 | 4 | 8) => (false, *signed, bits.order),
        (Class::Float(float), 4 | 8) if float.bits.order != ByteOrder::Vax => (true, false, float.bits.order),
        _ => fail!(WrongType, "the scale-offset filter takes only integers, and floats of 4 or 8 bytes"),
    };
    let (size, big_endian) = (datatype.size as u32, order == ByteOrder::Big);
    ensure!(
        float || factor as i32 <= 8 * size as i32,
        Misuse,
        "scale-offset cannot keep {factor} bits of {size} bytes"
    );
    ensure!(float == (kind != INTEGER), Misuse, "scale-offset's kind of scaling does not suit the type");
    ensure!(fill.is_none_or(|fill| fill.len() == datatype.size), Misuse, "the fill value is not one element");
    // libhdf5 counts its default of zero as a fill value.
    let fill = fill.map_or(0, |fill| load(fill, big_endian));
    filter.parameters = vec![kind, factor, elements, float.into(), size, signed.into(), big_endian.into(), 1];
    filter.parameters.extend([fill as u32, (fill >> 32) as u32]);
    filter.parameters.resize(PARAMETERS, 0);
    Settings::of(filter).map(drop)
}

/// Whether the filter leaves chunks as they are, because it is to keep every bit.
pub fn is_idle(filter: &Filter) -> bool {
    matches!(filter.parameters[..], [INTEGER, bits, _, 0, size @ 1..=8, ..] if bits == 8 * size)
}

/// Marks a chunk that is written in parts, so that encoding it again and again costs its values nothing more. For
/// floats it is a point of the grid that they are rounded to.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Anchor(f64);

impl Anchor {
    /// For a chunk that held `decoded`, which is empty for a new one. `None` if these filters lose nothing.
    pub fn of(filters: &[Filter], decoded: &[u8]) -> Option<Self> {
        let settings = Settings::among(filters)?;
        match (settings.float, settings.size) {
            (true, 4) => Some(Self(floats::anchor::<f32, 4>(settings, decoded))),
            (true, _) => Some(Self(floats::anchor::<f64, 8>(settings, decoded))),
            _ => (settings.factor > 0).then_some(Self(0.0)),
        }
    }

    /// This one, or that of `old` if `new`, which replaces it, keeps any of its values.
    pub fn unless_kept(self, filters: &[Filter], old: &[u8], new: &[u8]) -> Self {
        let keeps = |Settings { size, fill, big_endian, .. }| {
            let mut pairs = old.chunks_exact(size).zip(new.chunks_exact(size));
            pairs.any(|(old, new)| old == new && Some(load(old, big_endian)) != fill)
        };
        Settings::among(filters).filter(|&it| keeps(it)).and_then(|_| Self::of(filters, old)).unwrap_or(self)
    }
}

#[derive(Clone, Copy)]
struct Settings {
    factor: i32,
    bytes: u64,
    float: bool,
    size: usize,
    signed: bool,
    big_endian: bool,
    fill: Option<u64>,
}

impl Settings {
    fn among(filters: &[Filter]) -> Option<Self> {
        Self::of(filters.iter().find(|filter| filter.id == SCALE_OFFSET)?).ok()
    }

    fn of(filter: &Filter) -> Result<Self> {
        let [kind, factor, elements, class, size, signed, order, has_fill, low, high, ..] =
            filter.parameters[..]
        else {
            fail!(Damaged, "the filter has only {} parameters", filter.parameters.len());
        };
        ensure!(kind != EXPONENT_SCALE, Unsupported, "scale-offset's E-scaling is not supported");
        let valid = match (kind, class, size) {
            (INTEGER, 0, 1 | 2 | 4 | 8) => factor as i32 <= 8 * size as i32,
            (DECIMAL_SCALE, 1, 4 | 8) => true,
            _ => false,
        };
        ensure!(valid, Damaged, "the filter describes no valid type");
        Ok(Self {
            factor: factor as i32,
            bytes: u64::from(elements) * u64::from(size),
            float: class == 1,
            size: size as usize,
            signed: signed == 1,
            big_endian: order == 1,
            fill: (has_fill == 1).then_some((u64::from(high) << 32 | u64::from(low)) & ones(8 * size)),
        })
    }

    /// The bits that the codes from 0 to `span` need, beside the fill value's.
    fn width(&self, span: u64) -> u32 {
        64 - span.saturating_add(self.fill.is_some().into()).leading_zeros()
    }

    fn numbers<'a, const N: usize>(&self, input: &'a [u8]) -> impl Iterator<Item = u64> + Clone + use<'a, N> {
        let big_endian = self.big_endian;
        input.as_chunks::<N>().0.iter().map(move |number| load(number, big_endian))
    }

    /// Numbers at full width are stored little-endian.
    fn copy_whole(&self, from: &[u8], to: &mut [u8]) {
        to.copy_from_slice(from);
        if self.big_endian {
            to.chunks_mut(self.size).for_each(<[u8]>::reverse);
        }
    }
}

fn ones(width: u32) -> u64 {
    u64::MAX.checked_shr(64 - width).unwrap_or(0)
}

/// Returns `None` if the filter is optional and the numbers need every bit: some releases of libhdf5 refuse
/// such a chunk, but all read one that skips the filter.
pub fn encode(
    filter: &Filter,
    anchor: Option<Anchor>,
    input: &[u8],
    out: &mut Vec<u8>,
) -> Result<Option<usize>> {
    let settings = Settings::of(filter)?;
    let bytes = settings.bytes;
    ensure!(bytes == input.len() as u64, Damaged, "the filter was set up for chunks of {bytes} bytes");
    let (header, body) = room(out, HEADER + input.len() + BitWriter::SLACK).split_at_mut(HEADER);
    let mut bits = BitWriter::new(body);
    let packed = match (settings.float, settings.size) {
        (true, 4) => pack_floats::<f32, 4>(settings, anchor, input, &mut bits),
        (true, _) => pack_floats::<f64, 8>(settings, anchor, input, &mut bits),
        (_, 1) => pack_integers::<1>(settings, anchor, input, &mut bits),
        (_, 2) => pack_integers::<2>(settings, anchor, input, &mut bits),
        (_, 4) => pack_integers::<4>(settings, anchor, input, &mut bits),
        _ => pack_integers::<8>(settings, anchor, input, &mut bits),
    };
    let (width, least, length) = match packed {
        Some((width, least)) => (width, least, bits.finish() / 8 + 1),
        None if filter.optional => return Ok(None),
        None => {
            settings.copy_whole(input, &mut body[..input.len()]);
            (8 * settings.size as u32, 0, input.len())
        }
    };
    header.fill(0);
    header[..4].copy_from_slice(&width.to_le_bytes());
    header[4] = 8;
    header[5..13].copy_from_slice(&least.to_le_bytes());
    Ok(Some(HEADER + length))
}

/// Returns the width of a code and the least value, unless nothing would be saved.
fn pack_integers<const N: usize>(
    settings: Settings,
    anchor: Option<Anchor>,
    input: &[u8],
    bits: &mut BitWriter,
) -> Option<(u32, u64)> {
    // With its sign bit flipped, a signed number sorts as an unsigned one.
    let bias = u64::from(settings.signed) << (8 * N - 1);
    let numbers = settings.numbers::<N>(input);
    let keys = numbers.clone().filter(|&number| Some(number) != settings.fill).map(|number| number ^ bias);
    let (low, high) = keys.fold((u64::MAX, 0), |(low, high), key| (low.min(key), high.max(key)));
    let (low, high) = if low > high { (bias, bias) } else { (low, high) };
    let asked = settings.factor.max(0) as u32;
    // Bits are dropped only from a chunk that comes whole and spans more than was asked for, as libhdf5 drops
    // them. In an edit, one new value would ruin the old ones.
    let drops = asked > 0 && anchor.is_none() && high - low > ones(asked);
    let width = if drops { asked } else { asked.max(settings.width(high - low)) };
    if width as usize >= 8 * N {
        return None;
    }
    for number in numbers {
        bits.write(if Some(number) == settings.fill { u64::MAX } else { (number ^ bias) - low }, width);
    }
    Some((width, low.wrapping_sub(bias)))
}

pub fn decode(filter: &Filter, input: &[u8], out: &mut [u8]) -> Result<usize> {
    let settings = Settings::of(filter)?;
    let out = claim(out, settings.bytes)?;
    let mut input = Cursor(input);
    let mut header = Cursor(input.take(HEADER)?);
    let (width, least_size) = (header.u32_le()?, header.byte()?.min(8));
    let least = load(header.take(least_size.into())?, false);
    ensure!(
        width as usize <= 8 * settings.size,
        Damaged,
        "its codes of {width} bits are wider than an element"
    );
    if width as usize == 8 * settings.size {
        settings.copy_whole(input.take(out.len())?, out);
        return Ok(out.len());
    }
    let codes = Codes { settings, width, bits: BitReader::new(input.0) };
    let integer = |code: u64| code.wrapping_add(least);
    match (settings.float, settings.size) {
        (true, 4) => codes.unpack::<4>(out, unscale::<f32>(settings, least)),
        (true, _) => codes.unpack::<8>(out, unscale::<f64>(settings, least)),
        (_, 1) => codes.unpack::<1>(out, integer),
        (_, 2) => codes.unpack::<2>(out, integer),
        (_, 4) => codes.unpack::<4>(out, integer),
        _ => codes.unpack::<8>(out, integer),
    }?;
    Ok(out.len())
}

struct Codes<'a> {
    settings: Settings,
    width: u32,
    bits: BitReader<'a>,
}

impl Codes<'_> {
    fn unpack<const N: usize>(mut self, out: &mut [u8], value: impl Fn(u64) -> u64) -> Result<()> {
        let (fill_code, fill) = self.settings.fill.map_or((u64::MAX, 0), |fill| (ones(self.width), fill));
        for number in out.as_chunks_mut::<N>().0 {
            let code = self.bits.read(self.width);
            store(if code == fill_code { fill } else { value(code) }, number, self.settings.big_endian);
        }
        self.bits.check()
    }
}
