//! Record components: their datasets, and the chunks that are stored in them and loaded from them.

use std::sync::Arc;

use esker_array::{Dims, MAX_RANK, Selection, byte_len, repeat_into};
use esker_error::{Result, ensure, error};

use crate::container::Source;
use crate::standard::set_component_defaults;
use crate::tree::{Array, Buffer, Chunk, Entry, Id, Pending, Storage, TOP, Tree};
use crate::{Access, DatasetOptions, Format, Node, Type, Value, bp5};

/// As a length: the axis begins empty, and each chunk that is stored goes at its end.
pub const JOINED: u64 = u64::MAX;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Description {
    pub element: Type,
    pub shape: Dims,
    pub is_constant: bool,
    pub joined_axis: Option<usize>,
}

/// A part of a component that was written as one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Block {
    pub start: Dims,
    pub count: Dims,
    pub writer: u32,
}

fn array(entry: &Entry) -> Result<&Array> {
    entry.array.as_ref().ok_or_else(|| error!(Misuse, "it has no dataset: give it a type and a shape first"))
}

fn check_component(entry: &Entry) -> Result<()> {
    ensure!(entry.role.is_record() || entry.role.is_component(), WrongType, "it is not a record component");
    ensure!(entry.children.is_empty(), Misuse, "a record that has components cannot be scalar too");
    Ok(())
}

/// Puts an array that has no chunks in place of any other. A constant takes `value`, or keeps the one that it has.
fn replace(tree: &mut Tree, id: Id, array: Array, value: Option<Value>) {
    let entry = &mut tree[id];
    if array.is_constant {
        entry.set(b"shape", Value::unsigned_list(&array.shape));
        value.map(|value| entry.set(b"value", value));
    } else if entry.array.as_ref().is_some_and(|old| old.is_constant) {
        entry.unset(b"shape");
        entry.unset(b"value");
    }
    let stays_group = entry.is_group() && array.is_constant;
    entry.array = Some(array);
    set_component_defaults(entry);
    if !stays_group {
        tree.rewrite(id);
    }
}

fn grow(array: &mut Array, element: Type, shape: &[u64]) -> Result<()> {
    let (old, name) = (&array.shape, array.element.name());
    ensure!(element == array.element, Misuse, "it holds chunks of type {name}, so its type cannot change");
    let is_growth =
        old.len() == shape.len() && old.iter().zip(shape).all(|(old, new)| old <= new && *new != JOINED);
    ensure!(
        is_growth,
        Misuse,
        "it holds chunks, so its shape can only grow: {old:?} cannot become {shape:?}"
    );
    let is_fixed = matches!(array.storage, Storage::Hdf5 { is_resizable: false }) && **old != *shape;
    ensure!(!is_fixed, Misuse, "an HDF5 dataset can grow after a flush only if it has the option resizable");
    array.shape = shape.into();
    Ok(())
}

impl Node {
    /// `None` unless the node is a component that has a dataset.
    pub fn describe(&self) -> Result<Option<Description>> {
        self.view(|tree| {
            Ok(tree[self.id].array.as_ref().map(
                |&Array { element, ref shape, is_constant, joined_axis, .. }| Description {
                    element,
                    shape: shape.clone(),
                    is_constant,
                    joined_axis,
                },
            ))
        })
    }

    pub(crate) fn dataset_options(
        &self,
        tree: &Tree,
        own: Option<&DatasetOptions>,
    ) -> Result<Option<Arc<DatasetOptions>>> {
        let paths = || {
            let (full, top) = (tree.numbered_path(self.id), tree.numbered_path(TOP).len() + 1);
            [&full[..], &full[top..]].map(|path| String::from_utf8_lossy(path).into_owned())
        };
        self.series.0.options.for_dataset(self.series.format(), own, paths)
    }

    /// Gives the component a type and a shape. With no type, it keeps the one that it has.
    pub fn define(
        &self,
        element: Option<Type>,
        shape: &[u64],
        options: Option<&DatasetOptions>,
    ) -> Result<()> {
        self.edit(|tree| {
            check_component(&tree[self.id])?;
            ensure!(
                (1..=MAX_RANK).contains(&shape.len()),
                Misuse,
                "a dataset must have from 1 to {MAX_RANK} axes"
            );
            let own_options = options.is_some();
            let mut options = self.dataset_options(tree, options)?;
            let old = tree[self.id].array.as_mut();
            let element = element.or(old.as_ref().map(|old| old.element));
            let element =
                element.ok_or_else(|| error!(Misuse, "the first dataset that it is given needs a type"))?;
            ensure!(element != Type::String, Unsupported, "openPMD has no datasets of strings");
            let mut new = Array::new(element, shape.into(), Storage::Nowhere);
            match old {
                Some(old) if old.has_chunks => return grow(old, element, shape),
                Some(old) if old.is_constant && !old.is_placeholder => {
                    (new.element, new.is_constant) = (old.element, true)
                }
                Some(old) if !own_options => options = old.options.clone(),
                _ => {}
            }
            new.joined_axis = shape.iter().position(|&length| length == JOINED);
            new.joined_axis.inspect(|&axis| new.shape[axis] = 0);
            ensure!(!new.shape.contains(&JOINED), Misuse, "only one axis can be joined");
            byte_len(&new.shape, element.size())?;
            new.options = options;
            new.is_placeholder = !new.is_constant && new.shape.contains(&0) && !new.is_resizable();
            new.is_constant |= new.is_placeholder;
            let zero = new.is_placeholder.then(|| Value::new(element, &[0; 32][..element.size()], false));
            zero.as_ref().map(|zero| self.check_constant(zero)).transpose()?;
            replace(tree, self.id, new, zero);
            Ok(())
        })
    }

    fn check_constant(&self, value: &Value) -> Result<()> {
        ensure!(
            value.count() == 1 && value.element() != Type::String,
            Misuse,
            "a constant must be one number"
        );
        if self.series.format() == Format::Bp5 { bp5::check_attribute(b"value", value) } else { Ok(()) }
    }

    /// Makes every element the same. The component takes the value's type.
    pub fn make_constant(&self, value: &Value) -> Result<()> {
        self.edit(|tree| {
            let old = &tree[self.id];
            check_component(old)?;
            self.check_constant(value)?;
            let has_chunks = old.array.as_ref().is_some_and(|old| old.has_chunks);
            ensure!(!has_chunks, Misuse, "it holds chunks, so it cannot be made constant");
            let shape = old.array.as_ref().map_or([1][..].into(), |old| old.shape.clone());
            let new = Array { is_constant: true, ..Array::new(value.element(), shape, Storage::Nowhere) };
            replace(tree, self.id, new, Some(Value::new(value.element(), value.bytes(), false)));
            Ok(())
        })
    }

    /// Checks a chunk that is to be stored, and says where it starts. No `start` is the origin, or the end of a
    /// joined axis.
    fn admit(
        &self,
        tree: &mut Tree,
        element: Type,
        start: Option<&[u64]>,
        count: &[u64],
        len: usize,
    ) -> Result<Option<Dims>> {
        let old = array(&tree[self.id])?;
        let (given, held, rank) = (element.name(), old.element.name(), old.shape.len());
        let is_same = |one: Type| if one == Type::Char { Type::I8 } else { one };
        ensure!(
            is_same(element) == is_same(old.element),
            WrongType,
            "a chunk of {given} does not fit a dataset of {held}"
        );
        let (mut shape, mut origin) = (old.shape.clone(), Dims::from_elem(0, rank));
        ensure!(
            count.len() == rank,
            OutOfBounds,
            "the chunk has {} axes but the dataset has {rank}",
            count.len()
        );
        if let Some(axis) = old.joined_axis {
            ensure!(start.is_none(), Misuse, "a chunk of a joined dataset takes no offset");
            origin[axis] = shape[axis];
            shape[axis] = shape[axis].saturating_add(count[axis]);
        }
        let start = start.map_or(origin, Dims::from_slice);
        ensure!(
            start.len() == rank,
            OutOfBounds,
            "the offset has {} axes but the dataset has {rank}",
            start.len()
        );
        Selection::block(&start, count).check_with_buffer(&shape, element.size(), len)?;
        if len == 0 {
            return Ok(None);
        }
        ensure!(!old.is_constant, Misuse, "a constant cannot store chunks");
        if self.series.format() == Format::Bp5 {
            element.check_dataset()?;
        }
        let array = tree[self.id].array.as_mut().expect("it was just checked");
        (array.shape, array.has_chunks) = (shape, true);
        tree.touch(self.id);
        Ok(Some(start))
    }

    /// Stores a chunk at the next flush. Its elements are read then, not now.
    pub fn store(&self, element: Type, start: Option<&[u64]>, count: &[u64], buffer: Buffer) -> Result<()> {
        self.within(true, |_, tree| {
            if let Some(start) = self.admit(tree, element, start, count, (*buffer).as_ref().len())? {
                let array = tree[self.id].array.as_mut().expect("it admitted a chunk");
                array.pending.push(Pending { start, count: count.into(), buffer });
            }
            Ok(())
        })
    }

    /// Stores a chunk now. Readers see it once it is committed.
    pub fn write(&self, element: Type, start: Option<&[u64]>, count: &[u64], bytes: &[u8]) -> Result<()> {
        self.within(true, |state, tree| match self.admit(tree, element, start, count, bytes.len())? {
            Some(start) => state.stage(tree, Some((self.id, Chunk { start: &start, count, bytes }))),
            None => Ok(()),
        })
    }

    /// Reads elements in the component's own type. Those that were never stored are left as they are, or are zero.
    pub fn read(&self, selection: &Selection, out: &mut [u8]) -> Result<()> {
        let found: Option<(Source, Type)> = self.within(false, |state, tree| {
            let is_passed = tree.is_closed && state.access == Access::ReadLinear;
            ensure!(
                !is_passed,
                Closed,
                "the iteration is closed: a linear reader must load chunks before that"
            );
            let (entry, array) = (&tree[self.id], array(&tree[self.id])?);
            let element = array.element;
            selection.check_with_buffer(&array.shape, element.size(), out.len())?;
            if array.is_constant || out.is_empty() {
                repeat_into(out, entry.value("value").map_or(&[], Value::bytes));
                return Ok(None);
            }
            if tree[TOP].is_changed && !tree.is_closed && !state.access.is_reading() {
                state.stage(tree, None)?;
            }
            Ok(Some((state.container()?.source(tree, self.id)?, element)))
        })?;
        // No lock is held, so threads read side by side.
        found.map_or(Ok(()), |(source, element)| source(element, selection, out))
    }

    /// The parts that have been written. HDF5 does not say, so there it is the whole.
    pub fn blocks(&self) -> Result<Vec<Block>> {
        self.view(|tree| {
            let array = array(&tree[self.id])?;
            if !array.has_chunks && !array.is_constant {
                return Ok(Vec::new());
            }
            let Storage::Bp5(variable) = &array.storage else {
                let start = Dims::from_elem(0, array.shape.len());
                return Ok(vec![Block { start, count: array.shape.clone(), writer: 0 }]);
            };
            let blocks = variable.blocks.iter().filter(|block| !block.count.contains(&0));
            Ok(blocks
                .map(|one| Block { start: one.start.clone(), count: one.count.clone(), writer: one.writer })
                .collect())
        })
    }
}
