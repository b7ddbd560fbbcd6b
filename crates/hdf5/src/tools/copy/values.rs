//! Copying a dataset's elements, and making the references in them point to the copies.

use esker_array::convert::Converter;
use esker_array::datatype::ReferenceKind;
use esker_array::{Axis, Class, Datatype, Dims, Elements, Selection, Slot, parallel};
use esker_error::{ErrorKind, Result};

use super::{Copier, file_key};
use crate::format::Extent;
use crate::format::datatype::for_file;
use crate::{ChunkInfo, Dataset, File, Layout, Reference};

/// The most bytes of an unchunked dataset to hold at once. Slots count for more than their own size.
const SLAB: u64 = 8 << 20;
const SLOT_WEIGHT: u64 = 256;
/// Bytes that need no translation pass through the processor's cache, this many at a time.
const PIECE: u64 = 512 << 10;
/// Chunks this near each other are read together.
const GAP: u64 = 4096;

fn is_reference(class: &Class) -> bool {
    matches!(class, Class::Reference(_))
}

/// The box of `shape` that is cell `cell` of a grid of boxes of `extent`.
fn cell_box(cell: &[u64], extent: &[u64], shape: &[u64]) -> Selection {
    let axis = |((&number, &extent), &end): ((&u64, &u64), &u64)| {
        let start = number.saturating_mul(extent).min(end);
        Axis::range(start, extent.min(end - start))
    };
    cell.iter().zip(extent).zip(shape).map(axis).collect()
}

/// Boxes of at most `most` elements that cover `shape` in row-major order.
fn slabs(shape: &[u64], mut most: u64) -> impl Iterator<Item = Selection> {
    let mut extent = Dims::from_slice(shape);
    for extent in extent.iter_mut().rev() {
        *extent = most.min(*extent).max(1);
        most /= *extent;
    }
    let counts: Dims = shape.iter().zip(&extent).map(|(end, extent)| end.div_ceil(*extent)).collect();
    (0..counts.iter().product()).map(move |mut number: u64| {
        let mut cell = counts.clone();
        for place in cell.iter_mut().rev() {
            (*place, number) = (number % *place, number / *place);
        }
        cell_box(&cell, &extent, shape)
    })
}

/// Copies chunks as they are stored. Neighbours in the file are read together.
fn copy_chunks(original: &Dataset, copy: &Dataset) -> Result<()> {
    original.encode_chunks()?;
    let (revision, chunks, mut buffer) = (original.revision()?, original.chunks()?, Vec::new());
    let (mut rest, end) = (&chunks[..], |info: &ChunkInfo| info.offset.saturating_add(info.size));
    while let [first, ..] = rest {
        parallel::check_interrupt()?;
        let follows = |pair: &&[ChunkInfo]| {
            let gap = pair[1].offset.checked_sub(end(&pair[0]));
            gap.is_some_and(|gap| gap <= GAP) && end(&pair[1]) - first.offset <= PIECE
        };
        let count = 1 + rest.windows(2).take_while(follows).count();
        let batch = rest.split_off(..count).expect("they were counted");
        let is_read = count > 1
            && original.view(|engine, node| {
                let (journal, this) = (&engine.pager.journal, node.description(&engine.pager)?);
                let is_odd = |info: &ChunkInfo| this.filters.is_empty() && info.size != this.chunk_len as u64;
                // Another thread may have replaced them since they were listed.
                if (engine.generation(), node.edits) != revision || batch.iter().any(is_odd) {
                    return Ok(false);
                }
                let all =
                    Extent::new(first.offset - journal.volume().base, end(&batch[count - 1]) - first.offset);
                journal.check(all)?;
                buffer.resize(all.len as usize, 0);
                journal.read(all.address, &mut buffer).map(|()| true)
            })?;
        for ChunkInfo { chunk, offset, size, skipped } in batch {
            if is_read {
                copy.write_chunk(
                    chunk,
                    &buffer[(offset - first.offset) as usize..][..*size as usize],
                    *skipped,
                )?;
            } else if let Some((bytes, skipped)) = original.read_chunk(chunk)? {
                copy.write_chunk(chunk, &bytes, skipped)?;
            }
        }
    }
    Ok(())
}

fn copy_bytes(original: &Dataset, copy: &Dataset, shape: &[u64], size: usize) -> Result<()> {
    let (most, mut buffer) = (if original.file().store()?.is_remote() { SLAB } else { PIECE }, Vec::new());
    slabs(shape, most / size as u64).try_for_each(|slab| {
        parallel::check_interrupt()?;
        let len = esker_array::byte_len(&slab.shape(), size)?;
        if buffer.len() < len {
            buffer = esker_array::zeroed(len)?;
        }
        let bytes = &mut buffer[..len];
        original.read_into(&slab, bytes).and_then(|()| copy.write_from(&slab, bytes))
    })
}

impl Dataset {
    /// Whether its elements hold no addresses, and so mean the same in any file.
    pub fn has_plain_values(&self) -> Result<bool> {
        self.datatype().map(|datatype| !datatype.has_slots() && !datatype.contains(&is_reference))
    }
}

impl Copier {
    pub(super) fn stored_type(&self, datatype: &Datatype) -> Datatype {
        for_file(datatype, self.target.sizes())
    }

    pub(super) fn copy_values(&mut self, original: &Dataset, copy: &Dataset) -> Result<()> {
        let (datatype, space) =
            original.describe(|_, this| Ok((this.datatype.clone(), this.space.clone())))?;
        let mut transfer = |selection: Selection| {
            parallel::check_interrupt()?;
            if selection.is_empty() {
                return Ok(());
            }
            copy.write(&selection, &self.translate(original.file(), &datatype, original.read(&selection)?)?)
        };
        let is_plain = original.has_plain_values()?;
        match original.layout()? {
            // The copy names the same other files.
            Layout::Virtual(_) | Layout::External(_) => Ok(()),
            Layout::Chunked(_) if is_plain => copy_chunks(original, copy),
            Layout::Chunked(extent) => (original.chunks()?.into_iter())
                .try_for_each(|info| transfer(cell_box(&info.chunk, &extent, &space.shape))),
            _ if space.null || original.stored_size()? == 0 => Ok(()),
            _ => {
                let weight = datatype.size as u64 * if datatype.has_slots() { SLOT_WEIGHT } else { 1 };
                esker_array::element_count(&space.shape)?;
                if is_plain {
                    return copy_bytes(original, copy, &space.shape, datatype.size);
                }
                slabs(&space.shape, SLAB / weight).try_for_each(transfer)
            }
        }
    }

    /// Makes elements of `file` into elements of the target.
    pub(super) fn translate(
        &mut self,
        file: &File,
        datatype: &Datatype,
        values: Elements,
    ) -> Result<Elements> {
        let stored = self.stored_type(datatype);
        let refers = datatype.contains(&is_reference);
        if !refers && stored == *datatype {
            return Ok(values);
        }
        if !refers {
            return Converter::new(datatype, &stored)?.convert(&values);
        }
        let len = values.bytes.len() / datatype.size * stored.size;
        let mut translation = Translation { copier: self, file, from: &values.heap, to: Vec::new() };
        let mut bytes = esker_array::zeroed(len)?;
        translation.each(datatype, &values.bytes, &stored, &mut bytes)?;
        Ok(Elements { bytes, heap: translation.to })
    }

    /// Where a reference in `file` should point in the target, if anywhere.
    fn redirect(&mut self, file: &File, reference: Reference) -> Result<Option<Reference>> {
        let home = file_key(file)?;
        if reference.file.is_some() || (!self.options.expand_references && home == file_key(&self.target)?) {
            return Ok(Some(reference));
        }
        let address = match self.copies.get(&(home, reference.address)) {
            Some(&Some(address)) => address,
            _ if self.options.expand_references => {
                let copy = match file.dereference(&reference) {
                    Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
                    original => self.copy_of(&original?, true)?,
                };
                self.referred.push(copy.clone());
                copy.address()
            }
            // A fill value is needed when its dataset is made, which may be before its object's turn.
            None if self.is_whole && (1..64).contains(&self.depth) => {
                let Ok(original) = file.dereference(&reference) else { return Ok(None) };
                let copy = self.copy_of(&original, true)?;
                self.referred.push(copy.clone());
                copy.address()
            }
            _ => return Ok(None),
        };
        Ok(Some(Reference::new(None, address, reference.referent)))
    }
}

/// A walk over elements that hold references. The two types differ at most in the size of their addresses.
struct Translation<'a> {
    copier: &'a mut Copier,
    file: &'a File,
    from: &'a [u8],
    to: Vec<u8>,
}

impl Translation<'_> {
    fn each(&mut self, from: &Datatype, input: &[u8], to: &Datatype, output: &mut [u8]) -> Result<()> {
        let mut pairs = input.chunks_exact(from.size).zip(output.chunks_exact_mut(to.size));
        pairs.try_for_each(|(input, output)| self.element(from, input, to, output))
    }

    fn element(&mut self, from: &Datatype, input: &[u8], to: &Datatype, output: &mut [u8]) -> Result<()> {
        match (&from.class, &to.class) {
            (Class::Reference(kind), _) => self.reference(*kind, input, output)?,
            (Class::Array { base: from, .. }, Class::Array { base: to, .. }) => {
                self.each(from, input, to, output)?
            }
            (Class::Compound(from), Class::Compound(to)) => {
                for (a, b) in from.iter().zip(to) {
                    let output = &mut output[b.offset..][..b.datatype.size];
                    self.element(&a.datatype, &input[a.offset..][..a.datatype.size], &b.datatype, output)?;
                }
            }
            (Class::Sequence(from), Class::Sequence(to)) => self.slot(from, input, to, output)?,
            (Class::String(_), _) => self.slot(&Datatype::U8, input, &Datatype::U8, output)?,
            _ => output.copy_from_slice(input),
        }
        Ok(())
    }

    fn slot(&mut self, from: &Datatype, input: &[u8], to: &Datatype, output: &mut [u8]) -> Result<()> {
        let Some(Slot { count, offset }) = Slot::get(input) else { return Ok(()) };
        let mut items = vec![0; count * to.size];
        self.each(from, &self.from[offset..][..count * from.size], to, &mut items)?;
        Slot { count, offset: self.to.len() }.put(output);
        self.to.extend(items);
        Ok(())
    }

    fn reference(&mut self, kind: ReferenceKind, input: &[u8], output: &mut [u8]) -> Result<()> {
        if let Some(reference) = self.file.decode_reference(kind, input)?
            && let Some(redirected) = self.copier.redirect(self.file, reference)?
        {
            output.copy_from_slice(&self.copier.target.encode_reference(kind, &redirected)?);
        }
        Ok(())
    }
}
