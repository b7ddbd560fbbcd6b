//! Following an HDF5 file. The log names the objects that a commit changed, and only those are read again.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use bstr::BString;
use esker_error::{ErrorKind, Result};
use esker_hdf5::{File, Kind, Options, Order, Step, Target};
use esker_store::{Access, Store};

use super::summary::{Summary, digest};
use super::{Change, POLL, Watcher};
use crate::text::{check_depth, counted};

#[derive(Default)]
struct Seen {
    /// The first path that was found to lead to it.
    path: String,
    summary: Summary,
    links: BTreeMap<BString, Target>,
    /// Whether another path has led to it too.
    is_aliased: bool,
}

pub struct Tree {
    file: File,
    objects: HashMap<u64, Seen>,
}

fn join(group: &str, name: &BString) -> String {
    format!("{}/{name}", group.strip_suffix('/').unwrap_or(group))
}

impl Tree {
    pub fn open(store: Arc<dyn Store>) -> Result<Self> {
        let mut tree = Self {
            file: File::from_store(store, Access::Read, &Options::default())?,
            objects: HashMap::new(),
        };
        tree.add(vec![("/".into(), Target::Hard(tree.file.root().address()))], &mut Vec::new())?;
        Ok(tree)
    }

    fn read(&self, address: u64, path: String) -> Result<Seen> {
        check_depth(path.matches('/').count()).map_err(|error| error.in_file(self.file.name()))?;
        let mut seen = Seen { path, ..Seen::default() };
        let mut read = || -> Result<()> {
            let object = self.file.object_at(address)?;
            for attribute in object.attributes(Order::Name)? {
                let value = digest((attribute.datatype.to_string(), &attribute.space.shape, &attribute.data));
                seen.summary.attributes.insert(attribute.name, value);
            }
            seen.summary.kind = match object.kind()? {
                Kind::Group => {
                    let links = object.into_group()?.links(Order::Name)?;
                    seen.links = links.into_iter().map(|link| (link.name, link.target)).collect();
                    "group"
                }
                Kind::Dataset => {
                    seen.summary.shape = Some(object.into_dataset()?.shape()?);
                    "dataset"
                }
                Kind::Datatype => "datatype",
            };
            Ok(())
        };
        match read() {
            Err(error) if matches!(error.kind(), ErrorKind::Io | ErrorKind::Expired) => return Err(error),
            // One bad object is no reason to stop following the rest.
            Err(_) => seen.summary.kind = "unreadable",
            Ok(()) => {}
        }
        Ok(seen)
    }

    /// Takes in new links, and all that is new under them.
    fn add(&mut self, mut links: Vec<(String, Target)>, lines: &mut Vec<String>) -> Result<()> {
        links.reverse();
        while let Some((path, target)) = links.pop() {
            lines.push(match target {
                Target::Hard(address) => match self.objects.get_mut(&address) {
                    Some(seen) => {
                        seen.is_aliased = true;
                        format!("+ {path}  hard link to {}", seen.path)
                    }
                    None => {
                        let seen = self.read(address, path)?;
                        links.extend(
                            seen.links.iter().rev().map(|(name, to)| (join(&seen.path, name), to.clone())),
                        );
                        let line = seen.summary.added(&seen.path);
                        self.objects.insert(address, seen);
                        line
                    }
                },
                Target::Soft(to) => format!("+ {path}  soft link to {to}"),
                Target::External { file, path: to } => format!("+ {path}  external link to {to} in {file}"),
                Target::UserDefined { .. } => format!("+ {path}  user-defined link"),
            });
        }
        Ok(())
    }

    /// Forgets what is known by `path` and under it. Says whether other paths may lead to any of that.
    fn forget(&mut self, path: String, target: Target) -> bool {
        let (mut links, mut aliased) = (vec![(path, target)], false);
        while let Some((path, target)) = links.pop() {
            if let Target::Hard(address) = target
                && self.objects.get(&address).is_some_and(|seen| seen.path == path)
                && let Some(seen) = self.objects.remove(&address)
            {
                aliased |= seen.is_aliased;
                links.extend(seen.links.into_iter().map(|(name, to)| (join(&path, &name), to)));
            }
        }
        aliased
    }

    /// Reads `touched` again. Each address comes with whether its elements were written.
    fn update(&mut self, touched: HashMap<u64, bool>) -> Result<Vec<String>> {
        let known = |(address, written)| Some((self.objects.get(&address)?.path.clone(), address, written));
        let mut touched: Vec<_> = touched.into_iter().filter_map(known).collect();
        // Groups come before their members, so nothing is read at the address of a deleted object.
        touched.sort_unstable();
        let (mut lines, mut added, mut aliased) = (Vec::new(), Vec::new(), false);
        for (path, address, written) in touched {
            let Some(old) = self.objects.remove(&address) else { continue };
            let new = Seen { is_aliased: old.is_aliased, ..self.read(address, old.path)? };
            old.summary.compare(&new.summary, &path, written, &mut lines);
            let gained = new.links.iter().filter(|&(name, target)| old.links.get(name) != Some(target));
            added.extend(gained.map(|(name, target)| (join(&path, name), target.clone())));
            for (name, target) in
                old.links.into_iter().filter(|(name, target)| new.links.get(name) != Some(target))
            {
                lines.push(format!("- {}", join(&path, &name)));
                aliased |= self.forget(join(&path, &name), target);
            }
            self.objects.insert(address, new);
        }
        self.add(added, &mut lines)?;
        if aliased {
            self.adopt()?;
        }
        Ok(lines)
    }

    /// Finds again the objects that lost the path by which they were known, but have another.
    fn adopt(&mut self) -> Result<()> {
        let mut lost = Vec::new();
        for seen in self.objects.values() {
            let unknown =
                |target: &Target| matches!(target, Target::Hard(to) if !self.objects.contains_key(to));
            let links = seen.links.iter().filter(|(_, target)| unknown(target));
            lost.extend(links.map(|(name, target)| (join(&seen.path, name), target.clone())));
        }
        lost.sort_by(|a, b| a.0.cmp(&b.0));
        self.add(lost, &mut Vec::new())
    }
}

impl Watcher for Tree {
    fn contents(&self) -> String {
        counted(self.objects.len() as u64, "object")
    }

    fn next(&mut self) -> Result<Change> {
        let mut written = HashMap::new();
        let commits = match self.file.step()? {
            Step::Commits { count, touched } => {
                touched
                    .iter()
                    .for_each(|object| *written.entry(object.address).or_default() |= object.written);
                Some(count)
            }
            Step::Nothing => {
                std::thread::sleep(POLL / 5);
                None
            }
            Step::Unknown => {
                written.extend(self.objects.keys().map(|&address| (address, false)));
                None
            }
        };
        let unlogged = commits.is_none() && !written.is_empty();
        let lines = self.update(written)?;
        if unlogged && lines.is_empty() {
            std::thread::sleep(POLL);
        }
        Ok(Change { commits, lines })
    }
}
