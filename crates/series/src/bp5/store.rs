//! Writing iterations as steps.

use std::io::Write;

use bstr::ByteSlice;
use esker_bp5::{Put, Staged, Writer};
use esker_error::{Error, Result, ensure};

use super::names::{BOOLEAN, GROUPS, MODIFIABLE, RUN, RUN_STEPS, SCHEMA, SNAPSHOT, USES_STEPS};
use crate::container::Borrowed;
use crate::indices::Run;
use crate::standard::{Outline, is_wanted};
use crate::tree::{Array, Chunk, Entry, ITERATIONS, Id, Storage, TOP, Tree};
use crate::{Encoding, Type, Value};

pub struct Steps {
    writer: Writer,
    /// The revision of the root that was last written, and whether its encoding is the variable-based one.
    root: Option<(u64, bool)>,
    /// [`GROUPS`], and then the path at hand.
    name: Vec<u8>,
    last: Last,
    run: Option<Run>,
    /// What left the open step half made.
    failure: Option<Error>,
}

/// What the last step listed. The buffers are used again for each.
#[derive(Default)]
struct Last {
    index: Option<u64>,
    names: Vec<u8>,
    /// Where each name ends, and the block if it is not a group's.
    items: Vec<(usize, Option<Staged>)>,
}

pub fn check_attribute(name: &[u8], value: &Value) -> Result<()> {
    ensure!(!name.contains(&b'/'), Unsupported, "in BP5, the name of an attribute cannot hold a slash");
    ensure!(value.element() != Type::ComplexLongDouble, Unsupported, "BP5 has no type clongdouble");
    Ok(())
}

/// openPMD-api stores NumPy's int8 as char, and what it appends must have the type of what is there.
fn as_stock_has(element: Type) -> Type {
    if element == Type::I8 { Type::Char } else { element }
}

fn byte(number: u8) -> Value {
    Value::new(Type::U8, &[number], false)
}

fn unsigned(number: u64) -> Value {
    Value::new(Type::U64, &number.to_ne_bytes(), false)
}

impl Steps {
    pub fn new(writer: Writer) -> Self {
        Self { writer, root: None, name: GROUPS.to_vec(), last: Last::default(), run: None, failure: None }
    }

    fn path(&self) -> &[u8] {
        &self.name[GROUPS.len()..]
    }

    fn is_variable_based(&self, root: &Tree) -> Result<bool> {
        match self.root {
            Some((revision, is_so)) if revision == root.revision => Ok(is_so),
            _ => Ok(Outline::of(root)?.encoding == Encoding::VariableBased),
        }
    }

    /// Makes an entry's path the one at hand.
    fn go_to(&mut self, tree: &Tree, id: Id, is_variable_based: bool) {
        self.name.truncate(GROUPS.len());
        if tree.index.is_some() || id == ITERATIONS {
            self.name.extend_from_slice(b"/data");
        }
        if let Some(index) = tree.index {
            if !is_variable_based {
                write!(self.name, "/{index}").expect("memory takes every write");
            }
            tree.push_path(id, &mut self.name);
        }
    }

    fn stage_chunk(&mut self, array: &Array, chunk: Chunk<'_>) -> Result<Staged> {
        let operator =
            array.options.as_ref().and_then(|options| options.operator.clone()).transpose()?.flatten();
        let (element, shape, operator) =
            (as_stock_has(array.element), Some(&array.shape[..]), operator.as_ref());
        let put = Put { element, shape, start: chunk.start, count: chunk.count, operator };
        self.writer.stage(&self.name[GROUPS.len()..], &put, chunk.bytes)
    }

    fn stage_array(&mut self, array: &mut Array, borrowed: Option<Chunk<'_>>, is_last: bool) -> Result<()> {
        // A variable exists only through its blocks, so an array that has none gets an empty one.
        let zeros = (is_last && !array.has_chunks).then(|| vec![0; array.shape.len()]);
        let empty = zeros.as_ref().map(|zeros| Chunk { start: zeros, count: zeros, bytes: &[] });
        let chunks = array.pending.iter().map(|pending| pending.chunk()).chain(borrowed).chain(empty);
        let new: Vec<_> = chunks.map(|chunk| self.stage_chunk(array, chunk)).collect::<Result<_>>()?;
        array.pending.clear();
        match &mut array.storage {
            Storage::Staged(blocks) => blocks.extend(new),
            storage => *storage = Storage::Staged(new),
        }
        Ok(())
    }

    pub fn stage(
        &mut self,
        root: &Tree,
        tree: &mut Tree,
        borrowed: Borrowed<'_>,
        is_last: bool,
    ) -> Result<()> {
        let is_variable_based = self.is_variable_based(root)?;
        for id in tree.ids() {
            let own = borrowed.filter(|chunk| chunk.0 == id).map(|chunk| chunk.1);
            let is_due = |array: &mut Array| !array.pending.is_empty() || (is_last && !array.has_chunks);
            if own.is_some() || tree[id].stored_array().is_some_and(is_due) {
                self.go_to(tree, id, is_variable_based);
                let array = tree[id].stored_array().expect("only an array has chunks");
                self.stage_array(array, own, is_last).map_err(|error| tree.blame(id, error))?;
            }
        }
        Ok(())
    }

    /// Calls `visit` with the path of each of an entry's attributes at hand.
    fn each_attribute(&mut self, entry: &Entry, visit: fn(&mut Self, &Value) -> Result<()>) -> Result<()> {
        self.name.push(b'/');
        let len = self.name.len();
        for attribute in &entry.attributes {
            self.name.truncate(len);
            self.name.extend_from_slice(&attribute.name);
            let value = attribute.value.as_ref().map_err(Clone::clone)?;
            let element = as_stock_has(value.element());
            let is_constant = || entry.array.as_ref().is_some_and(|array| array.is_constant);
            match element != value.element() && *attribute.name == *b"value" && is_constant() {
                true => visit(self, &Value::new(element, value.bytes(), false))?,
                false => visit(self, value)?,
            }
        }
        self.name.truncate(len - 1);
        Ok(())
    }

    /// An attribute keeps its first type for ever. Gives the value in that type, if it is another.
    fn retyped(&self, value: &Value) -> Result<Option<Value>> {
        let old = self.writer.attribute_type(self.path()).filter(|&old| old != value.element().stored());
        let Some(old) = old else { return Ok(None) };
        let is_exact = |new: &Value| new.converted(value.element()).is_ok_and(|back| back == *value);
        let new = value.converted(old).ok().filter(is_exact);
        ensure!(
            new.is_some(),
            WrongType,
            "the attribute {} has the type {}, which BP5 cannot change, and which cannot hold this {}",
            self.path().as_bstr(),
            old.name(),
            value.element().name()
        );
        Ok(new)
    }

    fn set_attribute(&mut self, value: &Value) -> Result<()> {
        let path = &self.name[GROUPS.len()..];
        if let Err(error) = self.writer.set_attribute(path, value.stored()) {
            self.writer.set_attribute(path, self.retyped(value)?.ok_or(error)?.stored())?;
        }
        if value.element().stored() == Type::U8 {
            let (mark, is_boolean) = ([BOOLEAN, path].concat(), value.element() == Type::Bool);
            if is_boolean || self.writer.attribute_type(&mark).is_some() {
                self.writer.set_attribute(mark, byte(is_boolean.into()).stored())?;
            }
        }
        Ok(())
    }

    /// Calls `visit` for each entry that belongs in the file, with its path at hand.
    fn each_entry(
        &mut self,
        tree: &Tree,
        is_variable_based: bool,
        mut visit: impl FnMut(&mut Self, &Entry) -> Result<()>,
    ) -> Result<()> {
        let is_due = |&id: &Id| if tree.index.is_some() { is_wanted(&tree[id]) } else { id <= ITERATIONS };
        tree.ids().filter(is_due).try_for_each(|id| {
            self.go_to(tree, id, is_variable_based);
            visit(self, &tree[id]).map_err(|error| tree.blame(id, error))
        })
    }

    fn note(&mut self, name: std::ops::Range<usize>, block: Option<Staged>) {
        self.last.names.extend_from_slice(&self.name[name]);
        self.last.items.push((self.last.names.len(), block));
    }

    /// Notes an entry's group or its blocks, for [`Steps::end_step`] to list.
    fn note_entry(&mut self, entry: &Entry) {
        let end = self.name.len();
        if let Some(Array { storage: Storage::Staged(blocks), shape, is_constant: false, .. }) = &entry.array
        {
            for block in blocks {
                let mut block = block.clone();
                block.shape = Some(shape.clone());
                self.note(GROUPS.len()..end, Some(block));
            }
        } else {
            let start = end - entry.name.len();
            entry.name.find_iter("/").for_each(|slash| self.note(0..start + slash, None));
            self.note(0..end, None);
        }
    }

    fn set_root(&mut self, root: &Tree, is_variable_based: bool) -> Result<()> {
        for (name, value) in
            [(USES_STEPS, byte(1)), (MODIFIABLE, byte(is_variable_based.into())), (SCHEMA, unsigned(0))]
        {
            self.writer.set_attribute(name, value.stored())?;
        }
        self.each_entry(root, false, |this, entry| this.each_attribute(entry, Self::set_attribute))?;
        self.root = Some((root.revision, is_variable_based));
        Ok(())
    }

    /// Lists what was noted, and commits.
    fn end_step(&mut self) -> Result<()> {
        let (step, mut start) = (unsigned(self.writer.step_count()), 0);
        for name in [&b"__openPMD_groups/"[..], b"__openPMD_groups/data"] {
            self.writer.set_attribute(name, step.stored())?;
        }
        for (end, block) in &self.last.items {
            let name = &self.last.names[std::mem::replace(&mut start, *end)..*end];
            match block {
                Some(block) => self.writer.add(name, block)?,
                None => self.writer.set_attribute(name, step.stored())?,
            }
        }
        self.writer.end_step()
    }

    fn set_snapshot(&mut self, index: u64, is_variable_based: bool) -> Result<()> {
        let step = self.writer.step_count();
        self.writer.set_attribute(SNAPSHOT, Value::unsigned_list(&[index]).stored())?;
        if !self.run.as_mut().is_some_and(|run| run.extend(index, step)) {
            self.run = Some(Run::single(index, step));
        }
        match self.run.filter(|_| is_variable_based && step > 0 && step.is_multiple_of(RUN_STEPS)) {
            Some(run) => self
                .writer
                .set_attribute(RUN, Value::unsigned_list(&[run.step, run.first, run.stride, step]).stored()),
            None => Ok(()),
        }
    }

    pub fn commit(&mut self, root: &Tree, tree: &mut Tree, index: u64) -> Result<()> {
        self.failure.clone().map_or(Ok(()), |failure| Err(failure.context("an earlier step failed")))?;
        let is_variable_based = self.is_variable_based(root)?;
        let is_root_due = self.root.is_none_or(|written| written.0 != root.revision);
        // Whatever the caller can put right is refused before the step is begun.
        self.stage(root, tree, None, true)?;
        for tree in [root, tree].into_iter().skip(usize::from(!is_root_due)) {
            let check = |this: &mut Self, value: &Value| this.retyped(value).map(drop);
            self.each_entry(tree, is_variable_based, |this, entry| this.each_attribute(entry, check))?;
        }
        let mut commit = || {
            if is_root_due {
                self.set_root(root, is_variable_based)?;
            }
            self.last.index = Some(index);
            self.last.names.clear();
            self.last.items.clear();
            self.each_entry(tree, is_variable_based, |this, entry| {
                this.note_entry(entry);
                this.each_attribute(entry, Self::set_attribute)
            })?;
            self.set_snapshot(index, is_variable_based)?;
            self.end_step()
        };
        commit().inspect_err(|error| self.failure = Some(error.clone()))?;
        tree.is_frozen = true;
        Ok(())
    }

    /// Attributes need a step. If the root has changed since the last, that step's iteration is listed again.
    pub fn close(mut self, root: &Tree) -> Result<()> {
        let is_changed = root[TOP].is_changed || self.writer.step_count() == 0;
        if self.failure.is_some() {
            return Ok(());
        }
        if is_changed && self.root.is_none_or(|written| written.0 != root.revision) {
            let is_variable_based = self.is_variable_based(root)?;
            let is_possible =
                !is_variable_based || self.last.index.is_some() || self.writer.step_count() == 0;
            ensure!(
                is_possible,
                Unsupported,
                "the series' attributes can change only along with a new iteration"
            );
            self.set_root(root, is_variable_based)?;
            self.end_step()?;
        }
        self.writer.close()
    }
}
