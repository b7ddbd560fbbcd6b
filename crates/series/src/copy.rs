//! Copying a series to another format or encoding, one iteration at a time.

use std::fs;
use std::path::Path;

use bstr::ByteSlice;
use esker_array::parallel::check_interrupt;
use esker_array::{Dims, Selection, byte_len, zeroed};
use esker_bp5::Draft;
use esker_error::{Result, ensure, fail};

use crate::tree::{Array, Entry, Id, Storage, TOP};
use crate::{Access, Block, Format, Node, Options, Pattern, Role, Series, Type, pattern};

/// The most bytes of elements to hold at once.
const MOST_BYTES: usize = 32 << 20;

/// The attributes that follow from the encoding.
fn is_structural(role: Role, name: &[u8]) -> bool {
    match role {
        Role::Series => matches!(name, b"basePath" | b"iterationEncoding" | b"iterationFormat"),
        Role::Iteration | Role::Iterations => name == b"snapshot",
        _ => false,
    }
}

fn copy_attributes(from: &Node, to: &Node) -> Result<()> {
    let role = from.role()?;
    for name in from.attribute_names()?.iter().filter(|name| !is_structural(role, name)) {
        let Some(value) = from.attribute(name)? else { continue };
        if to.attribute(name)?.as_ref() != Some(&value) {
            to.set_attribute(name, value)?;
        }
    }
    Ok(())
}

/// Copies a block, in halves while it is too large.
fn copy_block(from: &Node, to: &Node, element: Type, start: &Dims, count: &Dims) -> Result<()> {
    let len = byte_len(count, element.size())?;
    if let Some(axis) = count.iter().position(|&length| length > 1).filter(|_| len > MOST_BYTES) {
        let (mut start, mut half) = (start.clone(), count.clone());
        half[axis] /= 2;
        copy_block(from, to, element, &start, &half)?;
        start[axis] += half[axis];
        half[axis] = count[axis] - half[axis];
        return copy_block(from, to, element, &start, &half);
    }
    check_interrupt()?;
    let mut bytes = zeroed(len)?;
    from.read(&Selection::block(start, count), &mut bytes)?;
    to.write(element, Some(start), count, &bytes)
}

/// Makes the groups and arrays below `from`, whether or not the standard knows them, and lists the arrays.
fn copy_structure(from: &Node, to: &Node, arrays: &mut Vec<(Node, Node)>) -> Result<()> {
    let (role, children) = from.view(|tree| {
        let named = |&id: &Id| (id, tree[id].name.clone());
        Ok((tree[from.id].role, tree[from.id].children.iter().map(named).collect::<Vec<_>>()))
    })?;
    let description = from.describe()?;
    // A component that has no dataset would not be written.
    let role = if role.is_component() && description.is_none() { Role::Other } else { role };
    to.edit(|tree| {
        let options = to.dataset_options(tree, None)?;
        let array = description.as_ref().map(|found| Array {
            is_constant: found.is_constant,
            options,
            ..Array::new(found.element, found.shape.clone(), Storage::Nowhere)
        });
        let Entry { role: own_role, array: own_array, attributes, .. } = &mut tree[to.id];
        (*own_role, *own_array) = (role, array);
        attributes.clear();
        Ok(())
    })?;
    copy_attributes(from, to)?;
    arrays.extend(description.is_some_and(|found| !found.is_constant).then(|| (from.clone(), to.clone())));
    children.into_iter().try_for_each(|(id, name)| {
        let new = to.edit(|tree| tree.child_or_new(to.id, &name))?;
        copy_structure(&Node { id, ..from.clone() }, &Node { id: new, ..to.clone() }, arrays)
    })
}

impl Node {
    /// Makes a node that has no members a copy of another, which may be in another series.
    pub fn copy_from(&self, other: &Node) -> Result<()> {
        let mut arrays = Vec::new();
        let is_bare =
            self.view(|tree| Ok(tree[self.id].children.is_empty() && tree[self.id].array.is_none()))?;
        ensure!(is_bare, Misuse, "only a new object can be made a copy of another");
        copy_structure(other, self, &mut arrays)?;
        for (from, to) in arrays {
            let element = from.describe()?.expect("it is an array").element;
            for Block { start, count, .. } in from.blocks()? {
                copy_block(&from, &to, element, &start, &count)?;
            }
        }
        Ok(())
    }
}

fn copy_series(from: &Series, to: &Series, progress: &mut dyn FnMut(u64, u64)) -> Result<()> {
    to.make_linear()?;
    copy_attributes(&from.root(), &to.root())?;
    copy_attributes(&from.iterations(), &to.iterations())?;
    let indices = from.with_indices(Clone::clone)?;
    for (index, done) in indices.iter().zip(1..) {
        check_interrupt()?;
        let target = to.advance_to(index)?;
        target.copy_from(&from.iteration(index)?)?;
        target.close()?;
        progress(done, indices.len());
    }
    to.close()
}

/// Has `write` make the files of `pattern` in a hidden folder, and only then replaces the old ones.
fn replace_files(
    pattern: &Pattern,
    output: &Path,
    write: impl FnOnce(&Path) -> Result<()>,
) -> Result<Vec<String>> {
    let time = std::time::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos();
    let folder = pattern.folder.join(format!(".esker-{}-{time:x}.tmp", esker_store::process_id()));
    fs::create_dir(&folder)?;
    let hidden = folder.join(output.file_name().unwrap_or_default());
    let drafts = write(&hidden).and_then(|()| {
        let draft = |made: &Path| {
            let mut draft = Draft::new(&pattern.folder.join(made.file_name().unwrap_or_default()))?;
            if draft.path.exists() {
                esker_bp5::remove(&draft.path)?;
            }
            fs::rename(made, &draft.path)?;
            draft.own();
            Ok(draft)
        };
        let made = Pattern::of(&hidden).expect("it has the same name").files()?;
        made.iter().map(|made| draft(made)).collect::<Result<Vec<_>>>()
    });
    let _ = fs::remove_dir_all(&folder);
    Ok(drafts?.into_iter().map(|draft| draft.place(false)).collect::<Result<Vec<_>>>()?.concat())
}

/// Copies every iteration, and returns warnings. A file appears only once it is whole. `progress` hears how many are done, of how many.
pub fn copy(
    input: &Path,
    output: &Path,
    mut options: Options,
    progress: &mut dyn FnMut(u64, u64),
) -> Result<Vec<String>> {
    let mut reading = Options::default();
    reading.embeds = true;
    let from = Series::open(input, Access::ReadOnly, reading)?;
    from.damage().map_or(Ok(()), Err)?;
    from.root().view(|root| match root[TOP].children.first() {
        Some(&id) => {
            fail!(Unsupported, "/{} lies outside the iterations, and would be lost", root[id].name.as_bstr())
        }
        None => Ok(()),
    })?;
    let shown = |error: esker_error::Error| error.in_file(esker_store::shown(output));
    let (output, format): (_, Format) = pattern::resolve(output, options.format, true).map_err(shown)?;
    let is_many = Pattern::of(&output).is_some();
    let has_files = !is_many || from.with_indices(|indices| !indices.is_empty())?;
    ensure!(has_files, Misuse, "a file-based series needs an iteration, and {} has none", from.name());
    options.format = Some(format);
    let old = Pattern::of(&output).and_then(|pattern| pattern.list().ok()).unwrap_or_default();
    // A sync that fails must do so before any old file is replaced.
    options.durable |= !old.is_empty();
    let write = |path: &Path, draft: Option<&mut Draft>| {
        let to = Series::open(path, Access::CreateLinear, options)?;
        draft.into_iter().for_each(Draft::own);
        copy_series(&from, &to, progress).inspect_err(|_| to.abandon())?;
        from.close()
    };
    let Some(pattern) = Pattern::of(&output) else {
        let mut draft = Draft::new(&output)?;
        return write(&draft.path.clone(), Some(&mut draft)).and_then(|()| draft.place(false));
    };
    for &(index, width) in &old {
        let path = pattern.path(index, width);
        let is_replaced =
            path == pattern.path(index, pattern.width) && from.with_indices(|all| all.contains(index))?;
        let advice = "remove it, or choose another name";
        ensure!(is_replaced, Exists, "{} would be mixed in with the copy: {advice}", path.display());
    }
    match old.is_empty() {
        true => write(&output, None).map(|()| Vec::new()),
        false => replace_files(&pattern, &output, |hidden| write(hidden, None)),
    }
}
