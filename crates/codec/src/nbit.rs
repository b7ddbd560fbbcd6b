//! The n-bit filter: only the significant bits of each number, packed. Its parameters are their own count, a
//! flag that says that nothing is to be gained, the elements in a chunk, and a description of the type.

use esker_array::{ByteOrder, Class, Datatype};
use esker_error::{Result, ensure, error, fail};

use crate::Filter;
use crate::bits::{BitReader, BitWriter, load, store};
use crate::buffer::{claim, room};

const NUMBER: u32 = 1;
const ARRAY: u32 = 2;
const COMPOUND: u32 = 3;
const VERBATIM: u32 = 4;

const MAX_PARAMETERS: usize = 4096;
const MAX_DEPTH: u32 = 64;

pub fn prepare(filter: &mut Filter, datatype: &Datatype, elements: u32) -> Result<()> {
    let mut parameters = vec![0, 1, elements];
    if matches!(
        datatype.class,
        Class::Integer { .. } | Class::Float(_) | Class::Array { .. } | Class::Compound(_)
    ) {
        describe(datatype, &mut parameters)?;
    }
    ensure!(parameters.len() <= MAX_PARAMETERS, Limit, "the type has too many members for the n-bit filter");
    parameters[0] = parameters.len() as u32;
    filter.parameters = parameters;
    Ok(())
}

fn describe(datatype: &Datatype, parameters: &mut Vec<u32>) -> Result<()> {
    let size = datatype.size as u32;
    match &datatype.class {
        Class::Integer { bits, .. } | Class::Float(esker_array::datatype::Float { bits, .. }) => {
            ensure!(bits.order != ByteOrder::Vax, WrongType, "the n-bit filter cannot hold VAX floats");
            let big_endian = bits.order == ByteOrder::Big;
            parameters.extend([NUMBER, size, big_endian.into(), bits.precision.into(), bits.offset.into()]);
            parameters[1] &= u32::from(usize::from(bits.precision) == 8 * datatype.size);
        }
        Class::Array { base, .. } => {
            parameters.extend([ARRAY, size]);
            describe(base, parameters)?;
        }
        Class::Compound(members) => {
            parameters.extend([COMPOUND, size, members.len() as u32]);
            for member in members {
                parameters.push(member.offset as u32);
                describe(&member.datatype, parameters)?;
            }
        }
        _ => parameters.extend([VERBATIM, size]),
    }
    Ok(())
}

/// Whether the filter leaves chunks as they are.
pub fn is_idle(filter: &Filter) -> bool {
    filter.parameter(1).is_some_and(|flag| flag != 0)
}

struct Layout {
    size: usize,
    kind: Kind,
}

enum Kind {
    Number(Field),
    Array(Box<Layout>),
    Compound(Vec<(usize, Layout)>),
}

/// The significant bits of each number in a run of them.
#[derive(Clone, Copy)]
struct Field {
    size: usize,
    big_endian: bool,
    precision: u32,
    offset: u32,
}

impl Layout {
    /// An element's layout, and the bytes in a chunk.
    fn of(filter: &Filter) -> Result<(Self, u64)> {
        let count = filter.required(0)?;
        ensure!(
            count as usize == filter.parameters.len(),
            Damaged,
            "the filter does not have {count} parameters"
        );
        let elements = u64::from(filter.required(2)?);
        let layout = Self::read(&mut filter.parameters[3..].iter(), 0)?;
        let bytes = elements * layout.size as u64;
        Ok((layout, bytes))
    }

    fn read(parameters: &mut std::slice::Iter<u32>, depth: u32) -> Result<Self> {
        let next = |parameters: &mut std::slice::Iter<u32>| {
            parameters
                .next()
                .copied()
                .ok_or_else(|| error!(Damaged, "the filter's description of the type is cut short"))
        };
        let (class, size) = (next(parameters)?, next(parameters)? as usize);
        let mut valid = size > 0 && depth <= MAX_DEPTH;
        let kind = match class {
            NUMBER => {
                let (order, precision, offset) = (next(parameters)?, next(parameters)?, next(parameters)?);
                let end = precision.checked_add(offset);
                valid &= order <= 1 && precision > 0 && end.is_some_and(|end| end as usize <= 8 * size);
                Kind::Number(Field { size, big_endian: order == 1, precision, offset })
            }
            VERBATIM => Kind::Number(Field { size: 1, big_endian: false, precision: 8, offset: 0 }),
            ARRAY if valid => {
                let base = Self::read(parameters, depth + 1)?;
                valid = size.is_multiple_of(base.size);
                Kind::Array(Box::new(base))
            }
            COMPOUND if valid => {
                let (mut members, mut used) = (Vec::new(), 0);
                for _ in 0..next(parameters)? {
                    let (offset, member) = (next(parameters)? as usize, Self::read(parameters, depth + 1)?);
                    used += member.size;
                    valid &= used <= size && offset + member.size <= size;
                    members.push((offset, member));
                }
                Kind::Compound(members)
            }
            _ => fail!(Damaged, "the filter describes no valid type"),
        };
        ensure!(valid, Damaged, "the filter describes no valid type");
        Ok(Self { size, kind })
    }

    /// Visits each run of numbers in the elements that lie in `span`, in the order in which they are packed.
    fn walk(&self, span: std::ops::Range<usize>, visit: &mut impl FnMut(Field, std::ops::Range<usize>)) {
        match &self.kind {
            Kind::Number(field) => visit(*field, span),
            Kind::Array(base) => base.walk(span, visit),
            Kind::Compound(members) => {
                for element in span.step_by(self.size) {
                    for (offset, member) in members {
                        member.walk(element + offset..element + offset + member.size, visit);
                    }
                }
            }
        }
    }
}

impl Field {
    /// For a number of any size: each significant byte's index, its lowest significant bit and how many it has.
    fn bytes(self) -> impl Iterator<Item = (usize, u32, u32)> {
        let end = self.offset + self.precision;
        (self.offset / 8..end.div_ceil(8)).rev().map(move |byte| {
            let (low, high) = (self.offset.saturating_sub(8 * byte), (end - 8 * byte).min(8));
            (if self.big_endian { self.size - 1 - byte as usize } else { byte as usize }, low, high - low)
        })
    }

    fn pack<const N: usize>(self, numbers: &[u8], bits: &mut BitWriter) {
        for number in numbers.as_chunks::<N>().0 {
            bits.write(load(number, self.big_endian) >> self.offset, self.precision);
        }
    }

    fn unpack<const N: usize>(self, bits: &mut BitReader, numbers: &mut [u8]) {
        for number in numbers.as_chunks_mut::<N>().0 {
            store(bits.read(self.precision) << self.offset, number, self.big_endian);
        }
    }
}

pub fn encode(filter: &Filter, input: &[u8], out: &mut Vec<u8>) -> Result<usize> {
    let (layout, bytes) = Layout::of(filter)?;
    ensure!(bytes == input.len() as u64, Damaged, "the filter was set up for chunks of {bytes} bytes");
    let mut bits = BitWriter::new(room(out, input.len() + BitWriter::SLACK));
    layout.walk(0..input.len(), &mut |field, span| match field.size {
        1 => field.pack::<1>(&input[span], &mut bits),
        2 => field.pack::<2>(&input[span], &mut bits),
        4 => field.pack::<4>(&input[span], &mut bits),
        8 => field.pack::<8>(&input[span], &mut bits),
        size => input[span].chunks(size).for_each(|number| {
            field.bytes().for_each(|(at, low, count)| bits.write((number[at] >> low).into(), count));
        }),
    });
    Ok(bits.finish() / 8 + 1)
}

pub fn decode(filter: &Filter, input: &[u8], out: &mut [u8]) -> Result<usize> {
    let (layout, bytes) = Layout::of(filter)?;
    let out = claim(out, bytes)?;
    if !matches!(layout.kind, Kind::Number(Field { size: 1 | 2 | 4 | 8, .. })) {
        out.fill(0);
    }
    let mut bits = BitReader::new(input);
    layout.walk(0..out.len(), &mut |field, span| match field.size {
        1 => field.unpack::<1>(&mut bits, &mut out[span]),
        2 => field.unpack::<2>(&mut bits, &mut out[span]),
        4 => field.unpack::<4>(&mut bits, &mut out[span]),
        8 => field.unpack::<8>(&mut bits, &mut out[span]),
        size => out[span].chunks_mut(size).for_each(|number| {
            field.bytes().for_each(|(at, low, count)| number[at] = (bits.read(count) << low) as u8);
        }),
    });
    bits.check()?;
    Ok(out.len())
}
