//! Conversion between element types, by HDF5's rules.
//!
//! Integers clamp to the target's range. Floats round to the nearest even value, and overflow to infinity; as
//! integers they are cut towards zero, and NaN is 0. Enums and compounds match their members by name.
//!
//! [`Number::convert`] runs the same loops under a chosen policy for [`Overflow`].

mod bitwise;
mod machine;
mod path;
mod swap;

use esker_error::{Result, ensure};

pub use machine::{Number, Overflow};
pub use swap::swap_bytes;

use crate::datatype::Padding;
use crate::{Datatype, Elements, Slot, byte_len, zeroed};

/// Converts elements of one type to another.
#[derive(Clone, Debug)]
pub struct Converter {
    from_size: usize,
    to_size: usize,
    step: Step,
}

#[derive(Clone, Debug)]
enum Step {
    Copy,
    /// Reverses runs of this many bytes.
    Swap(usize),
    Cast(machine::Cast),
    /// Between bit fields only the `keep` lowest bits carry over, where integers would clamp.
    Bitwise {
        from: bitwise::Format,
        to: bitwise::Format,
        keep: Option<u16>,
    },
    /// Pairs of enum values, sorted.
    Lookup(Vec<(Vec<u8>, Vec<u8>)>),
    /// `None` is a string of variable length.
    Text {
        from: Option<Padding>,
        to: Option<Padding>,
    },
    Sequence(Box<Converter>),
    /// Both elements are the same number of smaller ones.
    Repeat(Box<Converter>),
    /// `whole` says that the parts fill every member of the target.
    Parts {
        parts: Vec<Part>,
        whole: bool,
    },
    /// A complex number whose imaginary part is zero.
    Real(Box<Part>),
}

/// A member that both compounds have.
#[derive(Clone, Debug)]
struct Part {
    from_offset: usize,
    to_offset: usize,
    converter: Converter,
}

/// Where the slots of the input point, and where those of the output will.
struct Heaps<'a> {
    from: &'a [u8],
    to: &'a mut Vec<u8>,
}

impl Converter {
    /// Fails with `WrongType` if there is no way between the types.
    pub fn new(from: &Datatype, to: &Datatype) -> Result<Self> {
        Ok(Self { from_size: from.size, to_size: to.size, step: path::find(from, to)? })
    }

    /// The bytes in an element of the input, and in one of the output.
    pub fn sizes(&self) -> (usize, usize) {
        (self.from_size, self.to_size)
    }

    /// Whether the input is already valid output.
    pub fn is_identity(&self) -> bool {
        self.from_size == self.to_size
            && match &self.step {
                Step::Copy | Step::Text { from: None, to: None } => true,
                Step::Sequence(inner) | Step::Repeat(inner) => inner.is_identity(),
                Step::Parts { parts, whole } => {
                    *whole
                        && parts
                            .iter()
                            .all(|part| part.from_offset == part.to_offset && part.converter.is_identity())
                }
                _ => false,
            }
    }

    /// Converts `input`. Members that only the target has are zero.
    pub fn convert(&self, input: &Elements) -> Result<Elements> {
        if self.is_identity() {
            return Ok(input.clone());
        }
        let count = (input.bytes.len() / self.from_size) as u64;
        let mut output = Elements::from(zeroed(byte_len(&[count], self.to_size)?)?);
        self.convert_onto(input, &mut output)?;
        Ok(output)
    }

    /// Converts `input` over as many elements in `output`. Members that only the target has keep their values.
    pub fn convert_onto(&self, input: &Elements, output: &mut Elements) -> Result<()> {
        self.convert_slices(&input.bytes, &input.heap, &mut output.bytes, &mut output.heap)
    }

    /// [`Converter::convert_onto`] for types without slots.
    pub fn convert_into(&self, input: &[u8], output: &mut [u8]) -> Result<()> {
        let mut heap = Vec::new();
        self.convert_slices(input, &[], output, &mut heap)?;
        ensure!(heap.is_empty(), WrongType, "values of variable length do not fit a plain buffer");
        Ok(())
    }

    /// [`Converter::convert_into`], but padding and members that only the target has become zeros.
    pub fn convert_over(&self, input: &[u8], output: &mut [u8]) -> Result<()> {
        if !matches!(self.step, Step::Copy | Step::Swap(_) | Step::Cast(_)) {
            output.fill(0);
        }
        self.convert_into(input, output)
    }

    /// [`Converter::convert_onto`] for elements that are held apart from their heaps.
    pub fn convert_slices(
        &self,
        input: &[u8],
        from: &[u8],
        output: &mut [u8],
        to: &mut Vec<u8>,
    ) -> Result<()> {
        let count = input.len() / self.from_size;
        ensure!(
            input.len() == count * self.from_size && Some(output.len()) == count.checked_mul(self.to_size),
            Misuse,
            "{} bytes of {}-byte elements do not convert to {} bytes of {}-byte elements",
            input.len(),
            self.from_size,
            output.len(),
            self.to_size
        );
        self.run(input, output, &mut Heaps { from, to })
    }

    fn run(&self, input: &[u8], output: &mut [u8], heaps: &mut Heaps<'_>) -> Result<()> {
        let (from_size, to_size) = (self.from_size, self.to_size);
        let pairs = input.chunks_exact(from_size).zip(output.chunks_exact_mut(to_size));
        match &self.step {
            Step::Copy => output.copy_from_slice(input),
            Step::Swap(size) => {
                let batch = size * (16384 / size).max(1);
                for (from, to) in input.chunks(batch).zip(output.chunks_mut(batch)) {
                    to.copy_from_slice(from);
                    swap_bytes(to, *size);
                }
            }
            Step::Cast(cast) => cast.run(input, from_size, output, to_size),
            Step::Bitwise { from, to, keep } => pairs.for_each(|(source, target)| {
                let value = from.load(source);
                to.store(keep.map_or(value, |precision| value.low_bits(precision)), target);
            }),
            Step::Lookup(table) => {
                pairs.for_each(|(from, to)| match table.binary_search_by(|(value, _)| value[..].cmp(from)) {
                    Ok(found) => to.copy_from_slice(&table[found].1),
                    Err(_) => to.fill(0xff),
                });
            }
            Step::Text { from, to } => {
                for (source, target) in pairs {
                    let text = match from {
                        Some(padding) => Some(unpadded(source, *padding)),
                        None => heaps.items(source, 1)?,
                    };
                    match (to, text) {
                        (Some(padding), _) => pad(text.unwrap_or_default(), *padding, target),
                        (None, None) => target.fill(0),
                        (None, Some(text)) => heaps.append(text.len(), text, target),
                    }
                }
            }
            Step::Sequence(inner) => {
                for (source, target) in pairs {
                    let Some(items) = heaps.items(source, inner.from_size)? else {
                        target.fill(0);
                        continue;
                    };
                    let count = items.len() / inner.from_size;
                    let mut converted = zeroed(byte_len(&[count as u64], inner.to_size)?)?;
                    inner.run(items, &mut converted, heaps)?;
                    heaps.append(count, &converted, target);
                }
            }
            Step::Repeat(inner) => inner.run(input, output, heaps)?,
            Step::Parts { parts, .. } => self.run_parts(parts, input, output, heaps)?,
            Step::Real(part) => {
                output.fill(0);
                self.run_parts(std::slice::from_ref(part), input, output, heaps)?;
            }
        }
        Ok(())
    }

    /// Takes a batch of elements one member at a time, so that each member's conversion sees a packed column.
    fn run_parts(
        &self,
        parts: &[Part],
        input: &[u8],
        output: &mut [u8],
        heaps: &mut Heaps<'_>,
    ) -> Result<()> {
        let (from_size, to_size) = (self.from_size, self.to_size);
        let batch = (32768 / from_size.max(to_size)).max(1);
        let (mut before, mut after) = (Vec::new(), Vec::new());
        for (input, output) in input.chunks(batch * from_size).zip(output.chunks_mut(batch * to_size)) {
            let count = input.len() / from_size;
            for Part { from_offset, to_offset, converter } in parts {
                let (source, target) = (&input[*from_offset..], &mut output[*to_offset..]);
                let (narrow_from, narrow_to) = (converter.from_size, converter.to_size);
                if matches!(converter.step, Step::Copy) {
                    copy_column(source, from_size, target, to_size, narrow_to);
                    continue;
                }
                before.resize(count * narrow_from, 0);
                after.resize(count * narrow_to, 0);
                copy_column(source, from_size, &mut before, narrow_from, narrow_from);
                if matches!(converter.step, Step::Parts { .. } | Step::Repeat(_)) {
                    copy_column(target, to_size, &mut after, narrow_to, narrow_to);
                }
                converter.run(&before, &mut after, heaps)?;
                copy_column(&after, narrow_to, target, to_size, narrow_to);
            }
        }
        Ok(())
    }
}

impl<'a> Heaps<'a> {
    fn items(&self, element: &[u8], item_size: usize) -> Result<Option<&'a [u8]>> {
        let Some(slot) = Slot::get(element) else { return Ok(None) };
        let items = self.from.get(slot.offset..).and_then(|rest| rest.get(..slot.count * item_size));
        ensure!(items.is_some(), Misuse, "a value of variable length lies outside its heap");
        Ok(items)
    }

    fn append(&mut self, count: usize, items: &[u8], element: &mut [u8]) {
        Slot { count, offset: self.to.len() }.put(element);
        self.to.extend_from_slice(items);
    }
}

/// Copies the first `width` bytes of each row.
fn copy_column(source: &[u8], from_stride: usize, target: &mut [u8], to_stride: usize, width: usize) {
    #[inline(always)]
    fn copy<'a>(rows: impl Iterator<Item = (&'a [u8], &'a mut [u8])>, width: usize) {
        rows.for_each(|(from, to)| to[..width].copy_from_slice(&from[..width]));
    }
    let rows = source.chunks(from_stride).zip(target.chunks_mut(to_stride));
    // A constant width makes each copy one move.
    match width {
        1 => copy(rows, 1),
        2 => copy(rows, 2),
        4 => copy(rows, 4),
        8 => copy(rows, 8),
        12 => copy(rows, 12),
        16 => copy(rows, 16),
        _ => copy(rows, width),
    }
}

fn unpadded(text: &[u8], padding: Padding) -> &[u8] {
    let end = match padding {
        Padding::Spaces => text.iter().rposition(|&byte| byte != b' ').map_or(0, |last| last + 1),
        _ => text.iter().position(|&byte| byte == 0).unwrap_or(text.len()),
    };
    &text[..end]
}

fn pad(text: &[u8], padding: Padding, element: &mut [u8]) {
    let len = text.len().min(element.len() - usize::from(padding == Padding::NullTerminated));
    element[..len].copy_from_slice(&text[..len]);
    element[len..].fill(if padding == Padding::Spaces { b' ' } else { 0 });
}
