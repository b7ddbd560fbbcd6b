//! The path of each object in a file, by its address. They are found when a reference first needs one.

use std::cell::OnceCell;
use std::collections::VecDeque;
use std::collections::hash_map::{Entry, HashMap};
use std::rc::Rc;

use bstr::BString;
use esker_error::Result;
use esker_hdf5::{File, Kind, Order, Target};

/// For each object but the root, a group's address and its name there.
type Homes = HashMap<u64, (u64, BString)>;

pub struct Paths {
    pub file: File,
    homes: OnceCell<Result<Homes>>,
}

impl Paths {
    pub fn new(file: &File) -> Rc<Self> {
        Rc::new(Self { file: file.clone(), homes: OnceCell::new() })
    }

    /// The names from the object up to the root. Of several paths, it is the first among the shortest.
    pub fn get(&self, address: u64) -> Result<Option<Vec<&BString>>> {
        let homes = self.homes.get_or_init(|| self.find()).as_ref().map_err(Clone::clone)?;
        let steps = std::iter::successors(homes.get(&address), |(group, _)| homes.get(group));
        let names: Vec<_> = steps.map(|(_, name)| name).collect();
        Ok((!names.is_empty() || address == self.file.root().address()).then_some(names))
    }

    fn find(&self) -> Result<Homes> {
        let (root, mut homes) = (self.file.root(), Homes::new());
        let mut pending = VecDeque::from([root.clone()]);
        while let Some(group) = pending.pop_front() {
            for link in group.links(Order::Name)? {
                if let Target::Hard(address) = link.target
                    && address != root.address()
                    && let Entry::Vacant(entry) = homes.entry(address)
                {
                    let object = group.follow(&link)?;
                    entry.insert((group.address(), link.name));
                    if object.kind()? == Kind::Group {
                        pending.push_back(object.into_group()?);
                    }
                }
            }
        }
        Ok(homes)
    }
}
