//! A series in one HDF5 file. Iteration N is the group `/data/N`, and closing it is one commit.

mod load;
mod presets;
mod store;
mod types;

use std::path::Path;

use esker_error::{Result, ensure, error};
use esker_hdf5::{Group, Order};
use esker_store::Access;
use foldhash::HashMap;

use crate::container::{Borrowed, Container, Source};
use crate::pattern::parse_number;
use crate::standard::Outline;
use crate::tree::{ITERATIONS, Id, TOP, Tree};
use crate::{Encoding, Indices, Options};

pub struct File {
    file: esker_hdf5::File,
    /// Held open, so that each commit finds its header decoded.
    data: Option<Group>,
    listing: Option<Listing>,
    outline: Option<Outline>,
    /// The revision of the root that was last written.
    written_root: Option<u64>,
    is_new: bool,
    presets: presets::Presets,
}

#[derive(Default)]
struct Listing {
    indices: Indices,
    /// Of the names that have leading zeros.
    widths: HashMap<u64, usize>,
    /// How many links `/data` has, whatever their names.
    links: u64,
}

impl File {
    pub fn open(path: &Path, access: Access, options: &Options) -> Result<Self> {
        let &Options { durable, embeds, .. } = options;
        let options = esker_hdf5::Options { durable, embeds, ..Default::default() };
        if access == Access::Read {
            esker_store::commit_for_reader(path)?;
        }
        // A series keeps its tree in memory, so it cannot share a writer.
        let store = esker_store::open(path, access, options.locking)?;
        let file = esker_hdf5::File::from_store(store, access, &options)?;
        let is_new = file.is_writable() && file.root().attribute_count()? + file.root().link_total()? == 0;
        Ok(Self {
            file,
            data: None,
            listing: None,
            outline: None,
            written_root: None,
            is_new,
            presets: Default::default(),
        })
    }

    /// The group of the iterations, if there is one.
    fn data(&mut self) -> Result<Option<&Group>> {
        let root = self.file.root();
        if self.data.is_none() && root.link(b"data")?.is_some() {
            self.data = Some(root.get(b"data")?.into_group()?);
        }
        Ok(self.data.as_ref())
    }

    fn outline(&mut self) -> Result<&Outline> {
        if self.outline.is_none() {
            let root = self.file.root();
            let find = |name: &str| types::decode(&root, &root.attribute(name.as_bytes()).ok()??).ok();
            // Damage must not pass for an attribute that is missing.
            root.attribute(b"openPMD")?;
            self.outline = Some(Outline::read(find)?);
        }
        Ok(self.outline.as_ref().expect("it was just read"))
    }

    /// A variable-based file has one iteration, which is `/data` itself.
    fn is_variable_based(&mut self) -> Result<bool> {
        Ok(self.outline()?.encoding == Encoding::VariableBased)
    }

    fn list(&mut self) -> Result<Listing> {
        let Some(data) = self.data()?.cloned() else { return Ok(Listing::default()) };
        if self.is_variable_based()? {
            let snapshot =
                data.attribute(b"snapshot")?.map(|found| types::decode(&data, &found)).transpose()?;
            let indices =
                snapshot.and_then(|value| value.unsigned()).unwrap_or_else(|| [0].into_iter().collect());
            return Ok(Listing { indices, ..Listing::default() });
        }
        let links = data.links(Order::Name)?;
        let numbers: Vec<_> = links.iter().filter_map(|link| parse_number(&link.name)).collect();
        Ok(Listing {
            indices: numbers.iter().map(|number| number.0).collect(),
            widths: numbers.into_iter().filter(|number| number.1 > 0).collect(),
            links: links.len() as u64,
        })
    }

    fn has_usual_name(&mut self, index: u64) -> Result<bool> {
        self.data()?.map_or(Ok(false), |data| Ok(data.link(index.to_string().as_bytes())?.is_some()))
    }

    /// The name in `/data` of an iteration, if it exists.
    fn name(&mut self, index: u64) -> Result<Option<String>> {
        if self.has_usual_name(index)? {
            return Ok(Some(index.to_string()));
        }
        self.indices()?;
        let width = self.listing.as_ref().and_then(|listing| listing.widths.get(&index));
        Ok(width.map(|&width| format!("{index:0width$}")))
    }

    /// Brings the listing up to date without reading it again, as long as the numbers rise evenly.
    fn extend_listing(&mut self) -> Result<()> {
        let (Some(mut listing), Some(data)) = (self.listing.take(), self.data()?) else { return Ok(()) };
        let links = data.link_total()?;
        while let Some(index) = listing.indices.likely_next().filter(|_| listing.links < links) {
            if !self.has_usual_name(index)? {
                break;
            }
            listing.indices.insert(index);
            listing.links += 1;
        }
        self.listing = Some(listing).filter(|listing| listing.links == links);
        Ok(())
    }

    fn write_root(&mut self, root: &Tree) -> Result<&Group> {
        if self.written_root != Some(root.revision) {
            if self.data()?.is_none() {
                self.file.root().insert(b"data", &*self.file.create_group(false)?)?;
            }
            let is_new = self.is_new;
            store::attributes(&self.file.root(), &root[TOP], is_new)?;
            store::attributes(self.data()?.expect("it was just made"), &root[ITERATIONS], is_new)?;
            (self.written_root, self.is_new, self.outline) = (Some(root.revision), false, None);
        }
        Ok(self.data.as_ref().expect("the root has been written"))
    }
}

impl Container for File {
    /// A file names its writer once that has taken space in it.
    fn announce(&mut self) -> Result<()> {
        let _unnamed = self.file.create_group(false)?;
        self.file.commit()
    }

    fn root(&mut self) -> Result<Option<Tree>> {
        let (mut tree, root) = (Tree::new(None), self.file.root());
        if root.attribute_count()? + root.link_total()? == 0 {
            return Ok(None);
        }
        load::attributes(&root, &mut tree[TOP])?;
        Outline::of(&tree)?;
        for link in root.links(Order::Name)?.iter().filter(|link| link.name != "data") {
            tree.child_or_new(TOP, &link.name)?;
        }
        if !self.is_variable_based()?
            && let Some(data) = self.data()?
        {
            load::attributes(data, &mut tree[ITERATIONS])?;
        }
        Ok(Some(tree))
    }

    fn indices(&mut self) -> Result<&Indices> {
        if self.listing.is_none() {
            self.listing = Some(self.list()?);
        }
        Ok(&self.listing.as_ref().expect("it was just listed").indices)
    }

    fn contains(&mut self, index: u64) -> Result<bool> {
        Ok(self.has_usual_name(index)? || self.indices()?.contains(index))
    }

    fn load(&mut self, index: u64) -> Result<Tree> {
        let mut tree = Tree::new(Some(index));
        tree.location = match self.is_variable_based()? {
            true => "/data".into(),
            false => {
                let missing = || error!(NotFound, "there is no iteration {index}");
                format!("/data/{}", self.name(index)?.ok_or_else(missing)?).into()
            }
        };
        let group = self.file.root().get(&tree.location)?.into_group()?;
        load::object((*group).clone(), &mut tree, TOP, &mut Vec::new())?;
        self.outline()?.interpret(&mut tree);
        Ok(tree)
    }

    fn refresh(&mut self) -> Result<bool> {
        // Asked first, so that a writer that is said to be gone has been seen whole.
        let has_writer = self.file.has_writer()?;
        if self.file.refresh()? {
            (self.data, self.outline) = (None, None);
            self.extend_listing()?;
        }
        Ok(has_writer)
    }

    fn source(&mut self, tree: &Tree, id: Id) -> Result<Source> {
        let dataset = self.file.root().get(&tree.path(id))?.into_dataset()?;
        Ok(Box::new(move |element, selection, out| load::read(&dataset, element, selection, out)))
    }

    fn stage(&mut self, root: &Tree, tree: &mut Tree, borrowed: Borrowed<'_>) -> Result<()> {
        self.listing = None;
        let data = self.write_root(root)?.clone();
        if !tree[TOP].is_changed {
            return Ok(());
        }
        store::entry(&data, &tree.path(TOP)["/data/".len()..], tree, TOP, borrowed, &mut self.presets)
    }

    fn publish(&mut self, root: &Tree) -> Result<()> {
        self.write_root(root)?;
        self.file.commit()
    }

    fn commit(&mut self, root: &Tree, tree: &mut Tree) -> Result<()> {
        self.stage(root, tree, None)?;
        self.file.commit()
    }

    fn remove(&mut self, index: u64) -> Result<()> {
        ensure!(self.file.is_writable(), ReadOnly, "the file is open for reading only");
        let name = self.name(index)?;
        self.listing = None;
        name.zip(self.data()?).map_or(Ok(()), |(name, data)| data.remove(name.as_bytes()))
    }

    fn close(mut self: Box<Self>, root: &Tree) -> Result<()> {
        let written = if self.file.is_writable() { self.write_root(root).map(drop) } else { Ok(()) };
        written.and(self.file.close())
    }
}
