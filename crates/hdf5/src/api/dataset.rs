//! The handle on a dataset.

use std::ops::Deref;
use std::path::Path;
use std::sync::Arc;

use esker_array::convert::Converter;
use esker_array::{Datatype, Dims, Elements, Selection, byte_len, zeroed};
use esker_codec::Filter;
use esker_error::{Result, ensure};

use super::file::linked::Claim;
use super::new_dataset::{Fill, Layout};
use super::virtual_dataset;
use crate::Object;
use crate::dataset::{Description, ahead, converted, read};
use crate::format::dataspace::Dataspace;
use crate::format::layout::Storage;
use crate::structures::heap::vlen::Resolver;
use crate::structures::mappings::Mappings;
use crate::transaction::{Engine, View};

/// An array in a file. Elements are read and written in the file's own type and byte order.
#[derive(Clone)]
pub struct Dataset(pub(crate) Object, pub(crate) Arc<Claim>);

impl Deref for Dataset {
    type Target = Object;

    fn deref(&self) -> &Object {
        &self.0
    }
}

impl Dataset {
    pub(crate) fn new(object: Object) -> Self {
        Self(object, Arc::default())
    }

    pub(crate) fn describe<T>(&self, read: impl FnOnce(&Engine, &Description) -> Result<T>) -> Result<T> {
        self.view(|engine, node| read(engine, node.description(&engine.pager)?))
    }

    pub fn datatype(&self) -> Result<Arc<Datatype>> {
        self.describe(|_, description| Ok(description.datatype.clone()))
    }

    /// The address of the named datatype that the dataset uses, if it uses one.
    pub fn named_type(&self) -> Result<Option<u64>> {
        self.describe(|_, description| Ok(description.named_type))
    }

    pub fn space(&self) -> Result<Dataspace> {
        let (mut space, mappings) =
            self.describe(|engine, this| Ok((this.space.clone(), engine.mappings_of(this)?)))?;
        if let Some(mappings) = mappings {
            space.shape =
                virtual_dataset::shape(self, &mappings, &space).map_err(|error| self.blame(error))?;
        }
        Ok(space)
    }

    pub fn shape(&self) -> Result<Dims> {
        Ok(self.space()?.shape)
    }

    pub fn layout(&self) -> Result<Layout> {
        self.describe(|engine, description| {
            Ok(match (&description.storage, engine.mappings_of(description)?) {
                (_, Some(mappings)) => Layout::Virtual(mappings),
                (Storage::Compact(_), _) => Layout::Compact,
                (Storage::Chunked(chunking), _) => Layout::Chunked(chunking.shape.clone()),
                _ if description.external.is_empty() => Layout::Contiguous,
                _ => Layout::External(description.external.clone()),
            })
        })
    }

    /// Names the folder of the external files or virtual sources, for as long as the dataset is open.
    pub fn set_prefix(&self, folder: &Path) {
        *self.slot.prefix.lock() = Some(folder.into());
    }

    /// Chooses where a virtual dataset ends, for as long as it is open.
    pub fn set_view(&self, view: View) -> Result<()> {
        if std::mem::replace(&mut *self.slot.view.lock(), view) == view {
            return Ok(());
        }
        self.view(|engine, node| {
            node.sources.at(engine.stamp()).blocks_found.clear();
            Ok(())
        })
    }

    pub fn filters(&self) -> Result<Vec<Filter>> {
        self.describe(|_, description| Ok(description.filters.to_vec()))
    }

    pub fn fill(&self) -> Result<Fill> {
        self.describe(|engine, Description { fill, datatype, .. }| {
            let mut value = Elements::from(fill.value.clone());
            Resolver::new(&engine.pager, &engine.heap).resolve(
                datatype,
                &mut value.bytes,
                &mut value.heap,
            )?;
            Ok(Fill {
                value: Some(value).filter(|value| !value.bytes.is_empty()),
                time: fill.time,
                undefined: fill.undefined,
            })
        })
    }

    /// The bytes that the elements take in this file, without the global heap's.
    pub fn stored_size(&self) -> Result<u64> {
        let unchunked = self.describe(|_, description| {
            Ok(match &description.storage {
                Storage::Compact(data) => Some(data.len() as u64),
                Storage::Contiguous { address, len } => {
                    Some(len.filter(|_| address.is_some() || !description.external.is_empty()).unwrap_or(0))
                }
                Storage::Virtual(_) => Some(0),
                Storage::Chunked(_) => None,
            })
        })?;
        unchunked.map_or_else(|| self.indexed_size(), Ok)
    }

    /// Where a contiguous dataset's bytes begin in the file, once it has been written.
    pub fn offset(&self) -> Result<Option<u64>> {
        self.describe(|engine, description| match description.storage {
            Storage::Contiguous { address, .. } => {
                Ok(address.map(|address| address.saturating_add(engine.pager.journal.volume().base)))
            }
            _ => Ok(None),
        })
    }

    /// Reads elements that have no part of variable length.
    pub fn read_into(&self, selection: &Selection, out: &mut [u8]) -> Result<()> {
        self.read_with_heap(selection, out, None)
    }

    /// Reads through a converter, if there is one, into elements that have no part of variable length. Many small reads
    /// that lie near each other make it read ahead.
    pub fn read_as(
        &self,
        selection: &Selection,
        converter: Option<&Converter>,
        out: &mut [u8],
    ) -> Result<()> {
        let is_read = self.view(|engine, node| {
            let (this, revision) = (node.description(&engine.pager)?, [engine.generation(), node.edits]);
            if this.has_slots || this.space.null || matches!(this.storage, Storage::Virtual(_)) {
                return Ok(false);
            }
            let (pager, size) = (&engine.pager, this.datatype.size);
            let (from, to) = converter.map_or((size, size), Converter::sizes);
            ensure!(from == size, Misuse, "the converter is for another type");
            self.slot.check_not_revoked()?;
            selection.check_with_buffer(&this.space.shape, to, out.len())?;
            let files = self.slot.lookup(&engine.search_path);
            let take = |stored: &[u8]| {
                let Some(converter) = converter else {
                    out.copy_from_slice(stored);
                    return Ok(());
                };
                converter.convert_over(stored, out)
            };
            match converter {
                _ if ahead::read((pager, revision), files, this, selection, take)? => {}
                Some(converter) => converted::read(pager, files, this, selection, converter, out)?,
                None => read::read(pager, files, this, selection, out)?,
            }
            Ok(true)
        })?;
        if is_read {
            return Ok(());
        }
        let Some(converter) = converter else { return self.read_into(selection, out) };
        let stored = self.read(selection)?;
        out.fill(0);
        converter.convert_slices(&stored.bytes, &stored.heap, out, &mut Vec::new())
    }

    pub fn read(&self, selection: &Selection) -> Result<Elements> {
        let size = self.describe(|_, this| Ok(if this.space.null { 0 } else { this.datatype.size }))?;
        let bytes = byte_len(&selection.shape(), size).and_then(zeroed).map_err(|error| self.blame(error))?;
        let mut elements = Elements::from(bytes);
        self.read_with_heap(selection, &mut elements.bytes, Some(&mut elements.heap))?;
        Ok(elements)
    }

    fn read_with_heap(
        &self,
        selection: &Selection,
        out: &mut [u8],
        mut heap: Option<&mut Vec<u8>>,
    ) -> Result<()> {
        let mappings = self.view(|engine, node| {
            let description = node.description(&engine.pager)?;
            ensure!(
                heap.is_some() || !description.has_slots,
                WrongType,
                "the elements have parts of variable length"
            );
            self.slot.check_not_revoked()?;
            if virtual_dataset::read_kept(engine, node, selection, out)? {
                return Ok(None);
            }
            if let Some(mappings) = engine.mappings_of(description)? {
                return Ok(Some(mappings));
            }
            description.check_selection(selection, out.len())?;
            read::read(&engine.pager, self.slot.lookup(&engine.search_path), description, selection, out)?;
            if let Some(heap) = heap.as_deref_mut().filter(|_| description.has_slots) {
                Resolver::new(&engine.pager, &engine.heap).resolve(&description.datatype, out, heap)?;
            }
            Ok(None)
        })?;
        self.through(mappings, selection, out.len(), |mappings| {
            virtual_dataset::read(self, mappings, selection, out, heap.unwrap_or(&mut Vec::new()))
        })
    }

    /// Runs `transfer` with no lock held, if the dataset is virtual and the selection is sound.
    fn through(
        &self,
        mappings: Option<Arc<Mappings>>,
        selection: &Selection,
        len: usize,
        transfer: impl FnOnce(&Mappings) -> Result<()>,
    ) -> Result<()> {
        let Some(mappings) = mappings else { return Ok(()) };
        let checked = selection.check_with_buffer(&self.shape()?, self.datatype()?.size, len);
        checked
            .and_then(|()| if len == 0 { Ok(()) } else { transfer(&mappings) })
            // Another thread may have revoked it meanwhile.
            .and_then(|()| self.slot.check_not_revoked())
            .map_err(|error| self.blame(error))
    }

    /// Writes elements that have no part of variable length.
    pub fn write_from(&self, selection: &Selection, values: &[u8]) -> Result<()> {
        self.write_with_heap(selection, values, &[])
    }

    pub fn write(&self, selection: &Selection, values: &Elements) -> Result<()> {
        self.write_with_heap(selection, &values.bytes, &values.heap)
    }

    pub(super) fn write_with_heap(&self, selection: &Selection, values: &[u8], heap: &[u8]) -> Result<()> {
        let mappings = self.edit(|engine| {
            let mappings = engine.mappings_of(self.slot.write(&engine.pager)?.description(&engine.pager)?)?;
            self.slot.check_not_revoked()?;
            if mappings.is_none() {
                engine.write(&self.slot, selection, values, heap)?;
            }
            Ok(mappings)
        })?;
        self.through(mappings, selection, values.len(), |mappings| {
            virtual_dataset::write(self, mappings, selection, values, heap)
        })
    }

    /// Grows or shrinks the dataset. Elements that it gains hold the fill value.
    pub fn resize(&self, shape: &[u64]) -> Result<()> {
        self.edit(|engine| engine.resize(&self.slot, shape))
    }
}
