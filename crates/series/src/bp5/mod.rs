//! A series in one BP5 dataset. Each iteration is one step, which is committed when the iteration is closed.

mod catalog;
mod load;
mod names;
mod store;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use bstr::ByteSlice;
use catalog::Catalog;
use esker_bp5::{Reader, State, Step, Writer};
use esker_error::{Error, Result, error, fail};
use esker_store::Access;
use esker_store::sync::RwLock;
use store::Steps;
pub use store::check_attribute;

use crate::container::{Borrowed, Container, Source, first_unseen};
use crate::tree::{Id, Storage, Tree};
use crate::{Encoding, Indices, Options};

pub struct Folder {
    path: PathBuf,
    steps: Option<Steps>,
    /// A writer opens it only to look back.
    reader: Option<Arc<RwLock<Reader>>>,
    is_variable_based: Option<bool>,
    catalog: Catalog,
    /// The step that a linear reader of a variable-based series has come to.
    cursor: Option<u64>,
    /// One step may hold the variables of many iterations.
    recent: Option<Step>,
}

impl Folder {
    pub fn open(path: &Path, access: Access, options: &Options) -> Result<Self> {
        options.check_bp5(access != Access::Read)?;
        let append_after = options.append_after.filter(|_| access == Access::EditOrCreate).unwrap_or(-1);
        let settings =
            esker_bp5::Options { statistics: options.statistics, append_after, durable: options.durable };
        let reader = matches!(access, Access::Read | Access::Edit).then(|| Reader::open(path)).transpose()?;
        let writer = match access {
            Access::Read => None,
            Access::Create => Some(Writer::create(path, settings)?),
            _ => Some(Writer::append(path, settings)?),
        };
        let (is_variable_based, catalog, cursor, recent) = Default::default();
        let (steps, reader) = (writer.map(Steps::new), reader.map(|reader| Arc::new(RwLock::new(reader))));
        Ok(Self { path: path.into(), steps, reader, is_variable_based, catalog, cursor, recent })
    }

    fn reader(&mut self) -> Result<Arc<RwLock<Reader>>> {
        match &self.reader {
            Some(reader) if self.steps.is_some() => reader.write().refresh().map(|_| reader.clone()),
            Some(reader) => Ok(reader.clone()),
            None => Ok(self.reader.insert(Arc::new(RwLock::new(Reader::open(&self.path)?))).clone()),
        }
    }

    /// `None` until there is a step.
    fn is_variable_based(&mut self, reader: &Reader) -> Result<Option<bool>> {
        if self.is_variable_based.is_none() && reader.step_count() > 0 {
            let encoding = load::outline(&*reader.attributes(0)?)?.encoding;
            self.is_variable_based = Some(encoding == Encoding::VariableBased);
        }
        Ok(self.is_variable_based)
    }

    fn steps(&mut self) -> Result<&mut Steps> {
        self.steps.as_mut().ok_or_else(|| error!(ReadOnly, "the dataset is open for reading only"))
    }
}

/// What was read counts only if no restart has written other steps in the place of those that the reader knows.
fn if_uncut<T>(reader: &Reader, read: impl FnOnce() -> Result<T>) -> Result<T> {
    let result = read();
    reader.check_uncut().and(result)
}

fn load_step(reader: &Reader, step: u64, index: u64) -> Result<Tree> {
    if_uncut(reader, || {
        let mut tree = Tree::new(Some(index));
        tree.location = "/data".into();
        load::variables(&mut tree, &reader.step(step)?)?;
        load::finish(tree, &*reader.attributes(step)?)
    })
}

impl Container for Folder {
    fn check(&mut self) -> Result<bool> {
        let reader = self.reader()?;
        let found = self.is_variable_based(&reader.read())?;
        self.damage().filter(|_| found.is_none()).map_or(Ok(found.is_some()), Err)
    }

    fn root(&mut self) -> Result<Option<Tree>> {
        let reader = self.reader()?;
        let reader = reader.read();
        let last =
            reader.step_count().checked_sub(1).map(|last| self.cursor.map_or(last, |step| step.min(last)));
        last.map(|step| load::root(&*reader.attributes(step)?)).transpose()
    }

    fn indices(&mut self) -> Result<&Indices> {
        let reader = self.reader()?;
        let reader = reader.read();
        match self.is_variable_based(&reader)? {
            Some(true) => self.catalog.read_steps(&reader)?,
            Some(false) => self.catalog.read_groups(&reader)?,
            None => {}
        }
        Ok(&self.catalog.indices)
    }

    fn load(&mut self, index: u64) -> Result<Tree> {
        let step = self.indices()?.step_of(index);
        let step = step.ok_or_else(|| error!(NotFound, "there is no iteration {index}"))?;
        let reader = self.reader()?;
        let reader = reader.read();
        let Some((width, steps)) = self.catalog.groups.get(&index) else {
            return load_step(&reader, step, index);
        };
        let mut tree = Tree::new(Some(index));
        tree.location = format!("/data/{index:0width$}").into();
        if_uncut(&reader, || {
            for &step in steps {
                let recent = self.recent.take().filter(|recent| recent.number == step);
                load::variables(
                    &mut tree,
                    self.recent.insert(recent.map_or_else(|| reader.step(step), Ok)?),
                )?;
            }
            load::finish(tree, &*reader.attributes(reader.step_count() - 1)?)
        })
    }

    /// A variable-based series is read in the order of its steps. Of a number that comes twice, the first counts.
    fn next(&mut self, seen: &Indices) -> Result<Option<Tree>> {
        let reader = self.reader()?;
        if self.is_variable_based(&reader.read())? != Some(true) {
            return first_unseen(self.indices()?, seen).map(|index| self.load(index)).transpose();
        }
        let reader = reader.read();
        for step in self.cursor.unwrap_or(0)..reader.step_count() {
            self.cursor = Some(step);
            let index = match reader.attributes(step)?.get(names::SNAPSHOT.as_bstr()) {
                Some(snapshot) => snapshot.unsigned().find(|&index| !seen.contains(index)),
                None => (!seen.contains(step) && catalog::counts_steps(&reader)?).then_some(step),
            };
            if let Some(index) = index {
                return load_step(&reader, step, index).map(Some);
            }
        }
        Ok(None)
    }

    fn refresh(&mut self) -> Result<bool> {
        let reader = self.reader()?;
        let mut reader = reader.write();
        reader.refresh()?;
        Ok(reader.state() == State::Writing && reader.damage().is_none())
    }

    fn damage(&self) -> Option<Error> {
        self.reader.as_ref()?.read().damage().cloned()
    }

    fn source(&mut self, tree: &Tree, id: Id) -> Result<Source> {
        let Some(Storage::Bp5(variable)) = tree[id].array.as_ref().map(|array| &array.storage) else {
            fail!(Unsupported, "a BP5 writer cannot read what it stores: open the series for reading")
        };
        let (reader, variable) = (self.reader()?, variable.clone());
        Ok(Box::new(move |_, selection, out| {
            let reader = reader.read();
            if_uncut(&reader, || reader.read(&variable, selection, out))
        }))
    }

    fn stage(&mut self, root: &Tree, tree: &mut Tree, borrowed: Borrowed<'_>) -> Result<()> {
        self.steps()?.stage(root, tree, borrowed, false)
    }

    fn publish(&mut self, _: &Tree) -> Result<()> {
        Ok(())
    }

    fn commit(&mut self, root: &Tree, tree: &mut Tree) -> Result<()> {
        let index = tree.index.expect("only an iteration is committed");
        self.steps()?.commit(root, tree, index)
    }

    fn remove(&mut self, index: u64) -> Result<()> {
        fail!(Unsupported, "BP5 cannot remove iteration {index}, which is committed")
    }

    fn close(self: Box<Self>, root: &Tree) -> Result<()> {
        self.steps.map_or(Ok(()), |steps| steps.close(root))
    }
}
