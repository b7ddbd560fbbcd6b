//! A variable's dataset: making it, growing it, and reading its settings.

use std::sync::Arc;

use esker_array::{ByteOrder, Class, Dims, Elements, Selection};
use esker_error::Result;
use esker_hdf5::{Dataset, DatasetSpec, Dataspace, FillTime, UNLIMITED};

use super::attributes::{integers, numbers, store_first};
use super::tree::{Scale, Tree};
use super::values::Codec;
use crate::attribute::AttributeList;
use crate::model::{Key, Owner};
use crate::{Attribute, Endian, Layout, Quantize, Storage, Type, bounds};

fn stored_quantize(dataset: &Dataset) -> Result<Option<Quantize>> {
    for mode in [Quantize::BitGroom, Quantize::GranularBitRound, Quantize::BitRound] {
        if let Some(&kept) = numbers(dataset, mode(0).attribute_name().as_bytes())?.first() {
            return Ok(Some(mode(kept as u32)));
        }
    }
    Ok(None)
}

impl Tree {
    /// The variable's dataset, which this makes if need be.
    pub fn dataset(&mut self, key: Key) -> Result<Dataset> {
        if let Some(dataset) = &self.variable(key)?.dataset {
            return Ok(dataset.clone());
        }
        let dataset = self.spec(key).and_then(|spec| self.file.create_dataset(&spec))?;
        let node = &mut self.variables[key];
        let list = node.attributes.get_or_insert_default();
        if let Some(quantize) = node.quantize.flatten() {
            let (name, kept) = (quantize.attribute_name(), integers(&[quantize.precision() as i32]));
            let others = list.list().iter().filter(|other| other.name() != name).cloned();
            *list = AttributeList::new(
                [Attribute::new(name.as_bytes(), Type::Int, kept)].into_iter().chain(others).collect(),
            );
        }
        store_first(&dataset, list.list(), &mut self.found.forms)?;
        node.dataset = Some(dataset.clone());
        self.found.edits.unattached.insert(key);
        Ok(dataset)
    }

    fn spec(&mut self, key: Key) -> Result<DatasetSpec> {
        let (datatype, extent, fill) = (self.variable_type(key)?, self.extent(key)?, self.fill_value(key)?);
        let most: Dims = self.limits(key, &extent, UNLIMITED)?;
        let storage = self.variables[key].draft.clone().unwrap_or_default();
        let stored = match storage.endian {
            Endian::Native => datatype.datatype(),
            Endian::Little => datatype.datatype().with_order(ByteOrder::Little),
            Endian::Big => datatype.datatype().with_order(ByteOrder::Big),
        };
        let fill = Codec::new(&stored, &datatype)?.encode(fill)?;
        let mut spec = DatasetSpec::new(stored, Dataspace::new(&extent, &most));
        spec.layout = match storage.layout {
            Layout::Chunked(chunks) => esker_hdf5::Layout::Chunked(chunks),
            Layout::Compact => esker_hdf5::Layout::Compact,
            _ => esker_hdf5::Layout::Contiguous,
        };
        (spec.filters, spec.filters_are_complete) = (storage.filters, storage.filters_are_complete);
        (spec.track_order, spec.track_times) = (true, false);
        if storage.no_fill {
            spec.fill.time = FillTime::Never;
        } else {
            spec.fill.value = Some(fill);
        }
        Ok(spec)
    }

    /// Turns a variable that was never written back into a definition, since a dataset's fill value is fixed.
    pub fn drop_dataset(&mut self, key: Key) -> Result<()> {
        let Some(dataset) = self.variables[key].dataset.clone() else { return Ok(()) };
        self.attributes(Owner::Variable(key))?;
        self.unlist(key, &dataset)?;
        let node = &mut self.variables[key];
        node.dataset = None;
        if let Some(link) = node.link.take() {
            self.groups[node.group].object.remove(&link)?;
        }
        if let Some(dimension) = node.scale_of.take() {
            self.dimensions[dimension].scale = Scale::Missing;
            self.found.edits.retired.insert(dataset.address());
            self.found.edits.rescaled.insert(dimension);
            self.found.edits.dimensions.insert(dimension);
        }
        self.found.edits.variables.insert(key);
        Ok(())
    }

    /// The variable's dataset, about to take values. From here on its definition is fixed.
    pub fn dataset_to_write(&mut self, key: Key) -> Result<Dataset> {
        let dataset = self.dataset(key)?;
        self.variables[key].draft = None;
        Ok(dataset)
    }

    pub fn codec(&mut self, key: Key, dataset: &Dataset) -> Result<Arc<Codec>> {
        if let Some(codec) = &self.variables[key].codec {
            return Ok(codec.clone());
        }
        let codec = Arc::new(Codec::new(&*dataset.datatype()?, &self.variable_type(key)?)?);
        Ok(self.variables[key].codec.insert(codec).clone())
    }

    /// `extent`, with `most` along the unlimited dimensions.
    pub fn limits(&mut self, key: Key, extent: &[u64], most: u64) -> Result<Dims> {
        self.axes(key)?;
        let axes = self.variables[key].axes.iter().flatten().zip(extent);
        Ok(axes.map(|(&axis, &len)| if self.dimensions[axis].unlimited { most } else { len }).collect())
    }

    /// Checks that a selection can be written, and grows the variable to hold it.
    pub fn grow(&mut self, key: Key, selection: &Selection) -> Result<()> {
        let extent = self.extent(key)?;
        bounds::check(selection, &self.limits(key, &extent, bounds::LONGEST)?)?;
        let grown: Dims =
            bounds::reach(selection).iter().zip(&extent).map(|(&reach, &len)| reach.max(len)).collect();
        if grown != extent {
            self.dataset_to_write(key)?.resize(&grown)?;
            for (&axis, &len) in self.variables[key].axes.iter().flatten().zip(&grown) {
                self.dimensions[axis].longest.iter_mut().for_each(|longest| *longest = len.max(*longest));
            }
        }
        Ok(())
    }

    /// The dataset's fill value. Only until there is a dataset does `_FillValue` decide.
    pub fn fill_value(&mut self, key: Key) -> Result<Elements> {
        let datatype = self.variable_type(key)?;
        let node = &self.variables[key];
        let chosen = match node.dataset.clone() {
            Some(dataset) => match dataset.fill()?.value {
                Some(value) => Some(self.codec(key, &dataset)?.decode(value)?),
                None => None,
            },
            None => node.attributes.as_ref().and_then(|list| list.fill_value(&datatype)).cloned(),
        };
        Ok(chosen.unwrap_or_else(|| datatype.default_fill()))
    }

    /// How to round what is written, and the value that stays as it is.
    pub fn quantizer(&mut self, key: Key, dataset: &Dataset) -> Result<Option<(Quantize, Elements)>> {
        let node = &mut self.variables[key];
        let Some(datatype @ (Type::Float | Type::Double)) = node.datatype.clone() else { return Ok(None) };
        let quantize = match node.quantize {
            Some(known) => known,
            None => *node.quantize.insert(stored_quantize(dataset)?),
        };
        let Some(quantize) = quantize else { return Ok(None) };
        // A variable without fill can still have a `_FillValue` that marks what is missing.
        let marked = self.attribute(Owner::Variable(key), crate::FILL_VALUE.as_bytes())?;
        Ok(Some(match marked.filter(|marked| *marked.datatype() == datatype && marked.len() == 1) {
            Some(marked) => (quantize, marked.values().clone()),
            None => (quantize, self.fill_value(key)?),
        }))
    }

    pub fn storage(&mut self, key: Key) -> Result<Storage> {
        let node = self.variable(key)?;
        let Some(dataset) = &node.dataset else { return Ok(node.draft.clone().unwrap_or_default()) };
        let mut storage = Storage { quantize: stored_quantize(dataset)?, ..Storage::default() };
        storage.no_fill = dataset.fill()?.value.is_none();
        storage.layout = match dataset.layout()? {
            esker_hdf5::Layout::Compact => Layout::Compact,
            esker_hdf5::Layout::Chunked(chunks) => Layout::Chunked(chunks),
            esker_hdf5::Layout::Virtual(_) => Layout::Virtual,
            esker_hdf5::Layout::Contiguous | esker_hdf5::Layout::External(_) => Layout::Contiguous,
        };
        storage.filters = dataset.filters()?;
        storage.endian = self.endian(key)?;
        Ok(storage)
    }

    pub fn endian(&mut self, key: Key) -> Result<Endian> {
        let node = self.variable(key)?;
        let Some(dataset) = &node.dataset else {
            return Ok(node.draft.as_ref().map(|draft| draft.endian).unwrap_or_default());
        };
        let stored = dataset.datatype()?;
        Ok(match stored.class {
            Class::Integer { .. } | Class::Float(_) if stored.order() == Some(ByteOrder::Big) => Endian::Big,
            Class::Integer { .. } | Class::Float(_) => Endian::Little,
            _ => Endian::Native,
        })
    }
}
