//! Reading blocks out of the subfiles.

use std::sync::Arc;

use esker_array::flat::Slabs;
use esker_array::parallel::check_interrupt;
use esker_array::{Axis, ByteOrder, Plan, Selection, byte_len, strides, zeroed};
use esker_error::{Error, Result, ensure};
use esker_store::{Access, Store, read_slabs};
use foldhash::HashMap;
use parking_lot::Mutex;

use crate::folder::{Folder, subfile};
use crate::steps::Steps;
use crate::variable::Source;
use crate::{Block, Kind, Type, Variable, operator};

/// The most subfiles to keep open, well below the usual limit on a process's files.
const MOST_OPEN: usize = 64;

/// A block's subfile, offset and type, and its elements.
type Decoded = ((u64, u64, Type), Arc<Vec<u8>>);

pub struct Subfiles {
    pub folder: Arc<dyn Folder>,
    order: ByteOrder,
    open: Mutex<HashMap<u64, Arc<dyn Store>>>,
    /// The last block with an operator that was read in part, since the next read is likely to want more of it.
    decoded: Mutex<Option<Decoded>>,
}

impl Subfiles {
    pub fn new(folder: Arc<dyn Folder>, steps: &Steps) -> Self {
        let subfiles =
            Self { folder, order: steps.header.order(), open: Mutex::default(), decoded: Mutex::default() };
        if !steps.index.is_remote() {
            // If a writer replaces the dataset, this reader must keep the data that goes with its metadata. Should
            // the file be missing, the read that needs it says so.
            let _ = subfiles.get(0);
        }
        subfiles
    }

    pub fn get(&self, number: u64) -> Result<Arc<dyn Store>> {
        let mut open = self.open.lock();
        if let Some(store) = open.get(&number) {
            return Ok(store.clone());
        }
        if open.len() >= MOST_OPEN {
            open.retain(|&number, _| number == 0);
        }
        let store = self.folder.open(&subfile(number), Access::Read)?;
        open.insert(number, store.clone());
        Ok(store)
    }

    pub fn blame(&self, error: Error, variable: &Variable) -> Error {
        error.in_object(&variable.name).in_file(self.folder.name())
    }

    pub fn read(&self, variable: &Variable, selection: &Selection, out: &mut [u8]) -> Result<()> {
        let Variable { element, kind, ref shape, ref blocks, .. } = *variable;
        ensure!(kind != Kind::LocalArray, WrongType, "a local array can only be read block by block");
        selection.check_with_buffer(shape, element.size(), out.len())?;
        let selected = selection.shape();
        // Every writer's copy of a global value is meant to be the same, and stock takes the first.
        for block in blocks.iter().take(if kind == Kind::GlobalValue { 1 } else { usize::MAX }) {
            let axes = selection.0.iter().zip(&block.start).zip(&block.count);
            let parts = axes.map(|((axis, &start), &count)| intersect(axis, start, count));
            let Some(parts) = parts.collect::<Option<Vec<_>>>() else { continue };
            let inside: Selection = parts.iter().map(|part| part.0.clone()).collect();
            let plan = Plan::new(&parts.into_iter().map(|part| part.1).collect(), &selected, element.size());
            for tile in plan.tiles() {
                let span = tile.span();
                let span = &mut out[span.start as usize..span.end as usize];
                if tile.run().is_some() {
                    self.read_block(element, block, &inside, span)?;
                } else {
                    let mut part = zeroed(tile.element_count() as usize * element.size())?;
                    self.read_block(element, block, &inside, &mut part)?;
                    tile.scatter(&part, span);
                }
            }
            check_interrupt()?;
        }
        Ok(())
    }

    pub fn read_block(
        &self,
        element: Type,
        block: &Block,
        selection: &Selection,
        out: &mut [u8],
    ) -> Result<()> {
        ensure!(element != Type::String, WrongType, "a string is read as its block's value");
        let size = element.size();
        selection.check_with_buffer(&block.count, size, out.len())?;
        if out.is_empty() {
            return Ok(());
        }
        let gather = |elements: &[u8], out: &mut [u8]| {
            for mut sink in Plan::new(selection, &block.count, size).sinks(out) {
                let span = sink.tile().span();
                sink.gather(&elements[span.start as usize..span.end as usize]);
            }
        };
        let (subfile, offset, len, has_operator) = match block.source {
            Source::Value(ref value) => {
                gather(value.bytes(), out);
                return Ok(());
            }
            Source::Stored { subfile, offset, len, has_operator } => (subfile, offset, len, has_operator),
        };
        let store = self.get(subfile)?;
        let mut read = || {
            if !has_operator {
                let slabs = Slabs::new(selection, &strides(&block.count, size), size);
                read_slabs(&*store, offset, &slabs, out, |at, bytes| store.read_at(offset + at, bytes))?;
                return element.make_native(self.order, out);
            }
            let decode = |out: &mut [u8]| {
                let stored = store.read_many(std::slice::from_ref(&(offset..offset + len)))?;
                operator::decode(&stored[0], self.order, element, out)
            };
            if *selection == Selection::all(&block.count) {
                return decode(out);
            }
            let (key, raw) = ((subfile, offset, element), byte_len(&block.count, size)?);
            let kept = self.decoded.lock().take().filter(|kept| kept.0 == key && kept.1.len() == raw);
            let elements = match kept {
                Some(kept) => kept.1,
                None => {
                    zeroed(raw).and_then(|mut elements| decode(&mut elements).map(|()| Arc::new(elements)))?
                }
            };
            *self.decoded.lock() = Some((key, elements.clone()));
            gather(&elements, out);
            Ok(())
        };
        read()
            .map_err(|error| error.context(format_args!("the block at byte {offset}")).in_file(store.name()))
    }
}

/// The selected indices that lie in a block: where they are in the block, and where among the selected.
fn intersect(axis: &Axis, origin: u64, extent: u64) -> Option<(Axis, Axis)> {
    let end = origin.saturating_add(extent);
    match *axis {
        Axis::Slice { start, step, count } => {
            let [first, last] =
                [origin, end].map(|index| index.saturating_sub(start).div_ceil(step).min(count));
            let count = last - first;
            (count > 0).then(|| {
                (Axis::Slice { start: start + first * step - origin, step, count }, Axis::range(first, count))
            })
        }
        Axis::List(ref indices) => {
            let picks = indices.iter().zip(0u64..).filter(|(index, _)| (origin..end).contains(*index));
            let (inside, places): (Vec<_>, Vec<_>) =
                picks.map(|(index, place)| (index - origin, place)).unzip();
            (!inside.is_empty()).then(|| (Axis::List(inside.into()), Axis::List(places.into())))
        }
    }
}
