//! The other files that a file's values lie in.

use std::path::{Path, PathBuf};

use esker_array::parallel::check_interrupt;
use esker_error::Result;
use foldhash::HashSet;

use crate::structures::mappings::check::{expand, is_numbered};
use crate::{Dataset, File, Kind, Layout, Mappings, Object, Order, Purpose, Target};

/// A name in an external link, in external storage or in a virtual dataset.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Tie {
    pub name: PathBuf,
    /// Whether the name is in the file that was asked about, and not in one that it leads to.
    pub is_own: bool,
    /// The local file that it leads to.
    pub found: Option<PathBuf>,
    /// Whether it is a virtual source that is missing, and so reads as the fill value.
    pub is_fill: bool,
}

struct Walk<'a> {
    head: &'a File,
    waiting: Vec<Object>,
    seen: HashSet<(String, u64)>,
    ties: Vec<Tie>,
}

/// Each once, in order. What cannot be opened is passed over, since reading it says why.
pub fn ties(file: &File) -> Result<Vec<Tie>> {
    let mut walk = Walk { head: file, waiting: Vec::new(), seen: HashSet::default(), ties: Vec::new() };
    walk.meet(&file.root());
    while let Some(object) = walk.waiting.pop() {
        check_interrupt()?;
        let _ = walk.visit(object);
    }
    walk.ties.sort_unstable();
    walk.ties.dedup();
    Ok(walk.ties)
}

impl Walk<'_> {
    /// An object that waits keeps its file open, so only those do that can lead further.
    fn meet(&mut self, object: &Object) {
        let layout = object.clone().into_dataset().and_then(|dataset| dataset.layout());
        let leads_on = matches!(layout, Err(_) | Ok(Layout::External(_) | Layout::Virtual(_)));
        if leads_on && self.seen.insert((object.file().name().to_owned(), object.address())) {
            self.waiting.push(object.clone());
        }
    }

    fn note(&mut self, holder: &Object, name: &[u8], found: Option<PathBuf>, is_fill: bool) {
        let (name, is_own) =
            (esker_store::platform::os_str(name).into_owned().into(), holder.file() == self.head);
        self.ties.push(Tie { name, is_own, found, is_fill });
    }

    fn arrive(&mut self, holder: &Object, name: &[u8], object: &Object) -> Result<()> {
        if object.file() != self.head {
            self.note(holder, name, object.file().store()?.path().map(Path::to_owned), false);
        }
        self.meet(object);
        Ok(())
    }

    fn visit(&mut self, object: Object) -> Result<()> {
        if object.kind()? == Kind::Group {
            let group = object.into_group()?;
            for link in group.links(Order::Name)? {
                match (&link.target, group.follow(&link)) {
                    (Target::External { file, .. }, Ok(found)) => self.arrive(&group, file, &found)?,
                    (_, Ok(found)) => self.meet(&found),
                    _ => {}
                }
            }
            return Ok(());
        }
        let dataset = object.into_dataset()?;
        match dataset.layout()? {
            Layout::Virtual(mappings) => self.visit_sources(&dataset, &mappings),
            Layout::External(files) => files.iter().try_for_each(|file| {
                let places = (dataset.file())
                    .view(|engine| engine.search_path.places(None, &file.name, Purpose::ExternalStorage))?;
                self.note(&dataset, &file.name, places.into_iter().find(|place| place.exists()), false);
                Ok(())
            }),
            _ => Ok(()),
        }
    }

    fn visit_sources(&mut self, dataset: &Dataset, mappings: &Mappings) -> Result<()> {
        let mut seen = HashSet::default();
        for number in (0..mappings.len()).filter(|&number| seen.insert(mappings.source_key(number))) {
            let [name, path] = mappings.names(number);
            // Numbered sources end with the first that is missing.
            let is_open_ended = is_numbered(name)? || is_numbered(path)?;
            for block in 0..if is_open_ended { u64::MAX } else { 1 } {
                let (name, path) = (expand(name, block)?, expand(path, block)?);
                let Ok(file) = dataset.source_file(&name, false) else { break };
                let Some(source) = file.and_then(|file| file.root().get(&path).ok()) else {
                    if !is_open_ended {
                        self.note(dataset, &name, None, true);
                    }
                    break;
                };
                self.arrive(dataset, &name, &source)?;
            }
        }
        Ok(())
    }
}
