//! Reading blocks out of the subfiles.

use std::sync::Arc;

use esker_array::flat::Slabs;
use esker_array::{ByteOrder, Plan, Selection, byte_len, strides, zeroed};
use esker_error::{Error, Result, ensure};
use esker_store::sync::Mutex;
use esker_store::{Access, DecodedChunks, Store, read_slabs};
use foldhash::HashMap;

use crate::folder::{Folder, subfile};
use crate::operator::Packed;
use crate::steps::Steps;
use crate::variable::Place;
use crate::{Block, Type, Variable};

/// The most subfiles to keep open, well below the usual limit on a process's files.
const MOST_OPEN: usize = 64;

pub struct Subfiles {
    pub folder: Arc<dyn Folder>,
    pub is_remote: bool,
    order: ByteOrder,
    open: Mutex<HashMap<u64, Arc<dyn Store>>>,
    /// Blocks with an operator that were read in part, since the next read is likely to want more of them.
    decoded: DecodedChunks,
}

impl Subfiles {
    pub fn new(steps: &Steps) -> Result<Self> {
        let (folder, is_remote, order) =
            (steps.folder.clone(), steps.index.is_remote(), steps.header.order());
        let subfiles =
            Self { folder, is_remote, order, open: Mutex::default(), decoded: DecodedChunks::new(None)? };
        if !is_remote {
            // If a writer replaces the dataset, this reader must keep the data that goes with its metadata. Should
            // the file be missing, the read that needs it says so.
            let _ = subfiles.get(0);
        }
        Ok(subfiles)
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

    fn at<T>(&self, place: Place, read: impl FnOnce(&dyn Store) -> Result<T>) -> Result<T> {
        let (store, offset) = (self.get(place.subfile)?, place.offset);
        read(&*store)
            .map_err(|error| error.context(format_args!("the block at byte {offset}")).in_file(store.name()))
    }

    fn unpack<T>(
        &self,
        place: Place,
        element: Type,
        len: usize,
        then: impl FnOnce(Packed<'_>) -> Result<T>,
    ) -> Result<T> {
        self.at(place, |store| {
            then(Packed::new(&store.read_many(&[place.range()])?[0], self.order, element, len)?)
        })
    }

    /// Sees that a subfile is long enough for a block.
    pub fn check_place(&self, place: Place) -> Result<()> {
        self.at(place, |store| {
            let (size, end) = (store.size()?, place.range().end);
            ensure!(end <= size, Damaged, "the file is truncated: it ends before byte {end}");
            Ok(())
        })
    }

    pub fn whole_block(&self, element: Type, block: &Block) -> Result<Vec<u8>> {
        let len = byte_len(&block.count, element.size())?;
        match block.place() {
            Some(place) if place.has_operator => self.unpack(place, element, len, |packed| {
                let mut elements = zeroed(len)?;
                packed.decode(&mut elements).map(|()| elements)
            }),
            place => {
                let mut elements =
                    place.map_or(Ok(()), |place| self.check_place(place)).and_then(|()| zeroed(len))?;
                self.read_block(element, block, &Selection::all(&block.count), &mut elements)
                    .map(|()| elements)
            }
        }
    }

    fn cached_block(&self, element: Type, block: &Block, place: Place) -> Result<Arc<Vec<u8>>> {
        let (key, len) =
            ([place.subfile, place.offset, element as u64], byte_len(&block.count, element.size())?);
        if let Some(elements) = self.decoded.get(key).filter(|elements| elements.len() == len) {
            return Ok(elements);
        }
        let elements = Arc::new(self.whole_block(element, block)?);
        self.decoded.insert(key, elements.clone());
        Ok(elements)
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
        let Some(place) = block.place() else {
            block.value().inspect(|value| gather(value.bytes(), out));
            return Ok(());
        };
        if !place.has_operator {
            self.at(place, |store| {
                let slabs = Slabs::new(selection, &strides(&block.count, size), size);
                read_slabs(store, place.offset, &slabs, out, |at, bytes| {
                    store.read_at(place.offset + at, bytes)
                })?;
                element.make_native(self.order, out)
            })
        } else if *selection == Selection::all(&block.count) {
            self.unpack(place, element, out.len(), |packed| packed.decode(out))
        } else {
            self.cached_block(element, block, place).map(|elements| gather(&elements, out))
        }
    }
}
