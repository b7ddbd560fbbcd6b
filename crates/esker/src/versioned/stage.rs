//! A version that is being put together.

use std::sync::{Arc, Mutex};
use std::time::SystemTime;

use bstr::BString;
use esker_error::{Result, error};
use esker_versions::{BUDGET, FIRST_VERSION, History};

use super::Group;

/// How to stage a version.
#[derive(Clone, Debug)]
pub struct StageOptions {
    parent: Option<BString>,
    make_current: bool,
    time: Option<SystemTime>,
    memory_budget: usize,
    link_unchanged: bool,
}

impl Default for StageOptions {
    fn default() -> Self {
        Self { parent: None, make_current: true, time: None, memory_budget: BUDGET, link_unchanged: false }
    }
}

impl StageOptions {
    /// Starts from this version, not the current one.
    #[must_use]
    pub fn parent(self, name: impl AsRef<[u8]>) -> Self {
        Self { parent: Some(name.as_ref().into()), ..self }
    }

    /// Starts from nothing.
    #[must_use]
    pub fn empty(self) -> Self {
        self.parent(FIRST_VERSION)
    }

    /// Whether the version becomes the current one, as it does by default.
    #[must_use]
    pub fn make_current(self, make_current: bool) -> Self {
        Self { make_current, ..self }
    }

    /// Records this time, not that of the commit.
    #[must_use]
    pub fn time(self, time: SystemTime) -> Self {
        Self { time: Some(time), ..self }
    }

    /// Keeps about this many bytes of changed chunks in memory, and the rest in the file. The default is 128 MiB.
    #[must_use]
    pub fn memory_budget(self, bytes: usize) -> Self {
        Self { memory_budget: bytes, ..self }
    }

    /// Makes a dataset that the version leaves alone cost one link, however many chunks it has.
    ///
    /// Never use versioned-hdf5's own `modify_metadata` on such a file: it changes only one of the versions that
    /// share a dataset.
    #[must_use]
    pub fn link_unchanged(self, link_unchanged: bool) -> Self {
        Self { link_unchanged, ..self }
    }
}

/// A version that is not yet part of the file. Dropping it, and the handles from it, leaves nothing behind.
#[derive(Clone)]
pub struct Stage(Arc<Shared>);

struct Shared {
    history: History,
    /// `None` once it is committed.
    stage: Mutex<Option<esker_versions::Stage>>,
    options: StageOptions,
}

impl Stage {
    pub(super) fn new(history: &History, name: &[u8], options: &StageOptions) -> Result<Self> {
        options.time.map(esker_versions::timestamp).transpose()?;
        let mut stage =
            esker_versions::Stage::new(history, name, options.parent.as_deref().map(Vec::as_slice))?;
        (stage.budget, stage.link_unchanged) = (options.memory_budget, options.link_unchanged);
        let (history, options) = (history.clone(), options.clone());
        Ok(Self(Arc::new(Shared { history, stage: Mutex::new(Some(stage)), options })))
    }

    /// The version's top group.
    pub fn root(&self) -> Group {
        Group::staged(self.clone())
    }

    /// Adds the version to the history, and commits the file. The handles from the stage end here, even on an error.
    pub fn commit(self) -> Result<()> {
        let Shared { history, stage, options } = &*self.0;
        let stage = stage.lock().ok().and_then(|mut stage| stage.take()).ok_or_else(ended)?;
        let timestamp = esker_versions::timestamp(options.time.unwrap_or_else(SystemTime::now))?;
        stage.finish(&timestamp, options.make_current)?;
        history.file().commit()
    }

    pub(super) fn history(&self) -> &History {
        &self.0.history
    }

    pub(super) fn with<T>(&self, work: impl FnOnce(&mut esker_versions::Stage) -> Result<T>) -> Result<T> {
        work(self.0.stage.lock().ok().as_mut().and_then(|stage| stage.as_mut()).ok_or_else(ended)?)
    }
}

fn ended() -> esker_error::Error {
    error!(Closed, "the stage has ended: open the version through its history")
}
