//! The properties that say how a dataset is stored, but for its filters.

use std::collections::BTreeMap;
use std::sync::Arc;

use esker_array::{Datatype, Dims, Elements, MAX_RANK, Region, element_count};
use esker_codec::Filter;
use esker_hdf5::{Allocation, Dataspace, ExternalFile, Mapping, Mappings, UNLIMITED};

use super::selecting::{SET, combine, hyperslab};
use super::space::{Selected, Space};
use super::transform::Transform;
use crate::c::*;
use crate::plists::{self, Class};
use crate::types::{Type, fill_to_memory, fill_to_stored};

/// The part of a property list that is about datasets.
#[derive(Clone, Default, PartialEq)]
pub struct DatasetProperties {
    pub(super) layout: Layout,
    pub(super) chunk_options: c_uint,
    pub(super) allocation: Option<Allocation>,
    pub(super) fill: FillValue,
    pub(super) filters: Vec<Filter>,
    pub(super) external: Vec<ExternalFile>,
    pub(super) transform: Option<Arc<Transform>>,
    pub(super) file_selection: Option<Region>,
}

#[derive(Clone, Default, PartialEq)]
pub enum Layout {
    Compact,
    #[default]
    Contiguous,
    /// Empty until the chunks are given a shape.
    Chunked(Dims),
    Virtual(Virtual),
}

#[derive(Clone, Default, PartialEq)]
pub struct Virtual {
    pub mappings: Arc<Mappings>,
    pub extent: Dataspace,
    /// A file does not record these, so only those that the program gave are known.
    pub source_extents: Arc<BTreeMap<usize, Dataspace>>,
}

#[derive(Clone, Default, PartialEq)]
pub enum FillValue {
    Undefined,
    #[default]
    Zeros,
    Given(Arc<(Arc<Datatype>, Elements)>),
}

impl Virtual {
    pub fn push(&mut self, mapping: &Mapping, source: Dataspace, target: Dataspace) -> Result {
        Arc::make_mut(&mut self.mappings).push(mapping)?;
        Arc::make_mut(&mut self.source_extents).insert(self.mappings.len() - 1, source);
        self.extent = target;
        Ok(())
    }

    /// The one that the program gave, or else the least that holds the mapping's source.
    pub fn source_extent(&self, number: usize, region: &Region) -> Result<Dataspace> {
        if let Some(extent) = self.source_extents.get(&number) {
            return Ok(extent.clone());
        }
        let zeros = Dataspace::fixed(&Dims::from_elem(0, region.rank().unwrap_or(0)));
        let bounds =
            Selected { region: region.clone(), ..Selected::all(zeros) }.bounds()?.unwrap_or_default();
        Ok(Dataspace::fixed(&bounds.iter().map(|&(_, last)| last.wrapping_add(1)).collect::<Dims>()))
    }
}

impl Layout {
    pub fn of_class(class: c_int) -> Result<Self> {
        Ok(match class {
            0 => Self::Compact,
            1 => Self::Contiguous,
            2 => Self::Chunked(Dims::new()),
            3 => Self::Virtual(Virtual::default()),
            _ => return fail!(ARGS, BADRANGE, "raw data layout method is not valid"),
        })
    }

    /// `H5D_layout_t`.
    pub fn class(&self) -> c_int {
        match self {
            Self::Compact => 0,
            Self::Contiguous => 1,
            Self::Chunked(_) => 2,
            Self::Virtual(_) => 3,
        }
    }

    pub fn usual_allocation(&self) -> Allocation {
        match self {
            Self::Compact => Allocation::Early,
            Self::Contiguous => Allocation::Late,
            Self::Chunked(_) | Self::Virtual(_) => Allocation::Incremental,
        }
    }
}

impl DatasetProperties {
    fn chunk(&self) -> Result<&Dims> {
        let Layout::Chunked(chunk) = &self.layout else {
            return fail!(ARGS, BADVALUE, "not a chunked storage layout");
        };
        Ok(chunk)
    }

    fn as_virtual(&self) -> Result<&Virtual> {
        let Layout::Virtual(all) = &self.layout else {
            return fail!(ARGS, BADVALUE, "not a virtual storage layout");
        };
        Ok(all)
    }
}

fn get<T>(id: hid_t, look: impl FnOnce(&DatasetProperties) -> Result<T>) -> Result<T> {
    look(&plists::read(id, Class::DatasetCreate)?.dataset)
}

fn set(id: hid_t, class: Class, change: impl FnOnce(&mut DatasetProperties)) -> Result {
    plists::edit(id, class, |list| {
        change(&mut list.dataset);
        Ok(())
    })
}

fn with_mapping<T>(id: hid_t, number: usize, look: impl FnOnce(&Virtual) -> Result<T>) -> Result<T> {
    get(id, |list| {
        let all = list.as_virtual()?;
        ensure!(number < all.mappings.len(), ARGS, BADRANGE, "invalid index (out of range)");
        look(all)
    })
}

calls! {
    fn H5Pset_layout(id: hid_t, layout: c_int) {
        let layout = Layout::of_class(layout)?;
        set(id, Class::DatasetCreate, |list| (list.layout, list.chunk_options) = (layout, 0))
    }

    fn H5Pget_layout(id: hid_t) -> c_int {
        get(id, |list| Ok(list.layout.class()))
    }

    fn H5Pset_chunk(id: hid_t, rank: c_int, shape: In<hsize_t>) {
        ensure!(rank > 0, ARGS, BADRANGE, "chunk dimensionality must be positive");
        ensure!(rank as usize <= MAX_RANK, ARGS, BADRANGE, "chunk dimensionality is too large");
        let shape = shape.slice(rank as usize)?;
        ensure!(!shape.contains(&0), ARGS, BADRANGE, "all chunk dimensions must be positive");
        element_count(shape)?;
        set(id, Class::DatasetCreate, |list| (list.layout, list.chunk_options) = (Layout::Chunked(shape.into()), 0))
    }

    fn H5Pget_chunk(id: hid_t, room: c_int, shape: Out<hsize_t>) -> c_int {
        get(id, |list| {
            shape.fill(list.chunk()?.iter().copied().take(room.max(0) as usize));
            Ok(list.chunk()?.len() as c_int)
        })
    }

    fn H5Pset_chunk_opts(id: hid_t, options: c_uint) {
        ensure!(options & !2 == 0, ARGS, BADRANGE, "unknown chunk options");
        get(id, |list| list.chunk().map(drop))?;
        set(id, Class::DatasetCreate, |list| list.chunk_options = options)
    }

    fn H5Pget_chunk_opts(id: hid_t, options: Out<c_uint>) {
        get(id, |list| list.chunk().map(|_| options.set(list.chunk_options)))
    }

    fn H5Pset_alloc_time(id: hid_t, time: c_int) {
        let times = [None, Some(Allocation::Early), Some(Allocation::Late), Some(Allocation::Incremental)];
        let &time = times.get(time as usize).ok_or_else(|| failure!(ARGS, BADVALUE, "invalid allocation time setting"))?;
        set(id, Class::DatasetCreate, |list| list.allocation = time)
    }

    fn H5Pget_alloc_time(id: hid_t, time: Out<c_int>) {
        get(id, |list| time.set_with(|| Ok(list.allocation.unwrap_or(list.layout.usual_allocation()) as c_int)))
    }

    fn H5Pset_fill_value(id: hid_t, datatype: hid_t, value: In<u8>) {
        let fill = if value.is_null() {
            FillValue::Undefined
        } else {
            let memory = ids::get::<Type>(datatype)?;
            let stored = memory.stored()?;
            let elements = fill_to_stored(&memory, value.slice(memory.size())?, &stored)?;
            FillValue::Given(Arc::new((stored, elements)))
        };
        set(id, Class::DatasetCreate, |list| list.fill = fill)
    }

    fn H5Pget_fill_value(id: hid_t, datatype: hid_t, value: Out<u8>) {
        let memory = ids::get::<Type>(datatype)?;
        let value = value.slice(memory.size())?;
        get(id, |list| match &list.fill {
            FillValue::Undefined => fail!(PLIST, CANTGET, "fill value is undefined"),
            FillValue::Given(given) => fill_to_memory(&given.0, &given.1, &memory, value),
            FillValue::Zeros => {
                value.fill(0);
                Ok(())
            }
        })
    }

    fn H5Pfill_value_defined(id: hid_t, status: Out<c_int>) {
        get(id, |list| status.set_with(|| Ok(match list.fill {
            FillValue::Undefined => 0,
            FillValue::Zeros => 1,
            FillValue::Given(_) => 2,
        })))
    }

    fn H5Pset_external(id: hid_t, name: Text, offset: i64, size: hsize_t) {
        let name = name_of(name, "name")?.into();
        ensure!(offset >= 0, ARGS, BADVALUE, "negative external file offset");
        plists::edit(id, Class::DatasetCreate, |list| {
            let files = &mut list.dataset.external;
            ensure!(files.last().is_none_or(|last| last.size != UNLIMITED), ARGS, BADVALUE, "previous file size is unlimited");
            let total = files.iter().try_fold(size, |total, file| total.checked_add(file.size));
            ensure!(size == UNLIMITED || total.is_some(), EFL, OVERFLOW, "total external data size overflowed");
            files.push(ExternalFile { name, offset: offset as u64, size });
            Ok(())
        })
    }

    fn H5Pget_external_count(id: hid_t) -> c_int {
        get(id, |list| Ok(list.external.len() as c_int))
    }

    fn H5Pget_external(id: hid_t, number: c_uint, room: usize, name: TextOut, offset: Out<i64>, size: Out<hsize_t>) {
        get(id, |list| {
            let file = list.external.get(number as usize);
            let file = file.ok_or_else(|| failure!(ARGS, BADRANGE, "external file index is out of range"))?;
            name.cast::<u8>().fill(file.name.iter().copied().chain([0]).take(room));
            offset.set(file.offset as i64);
            size.set(file.size);
            Ok(())
        })
    }

    fn H5Pset_virtual(id: hid_t, target: hid_t, file: Text, dataset: Text, source: hid_t) {
        let (file, dataset) = (file.required()?.into(), dataset.required()?.into());
        let (target, source) = (Selected::of(target)?, Selected::of(source)?);
        let (to, from) = (target.count()?, source.count()?);
        ensure!(
            to == from || to == UNLIMITED,
            ARGS,
            BADVALUE,
            "virtual and source space selections have different numbers of elements"
        );
        let mapping = Mapping { file, dataset, source: source.moved()?, target: target.moved()? };
        plists::edit(id, Class::DatasetCreate, |list| {
            let mut first = Virtual::default();
            let all = if let Layout::Virtual(all) = &mut list.dataset.layout { all } else { &mut first };
            all.push(&mapping, source.extent, target.extent)?;
            if !first.mappings.is_empty() {
                list.dataset.layout = Layout::Virtual(first);
            }
            Ok(())
        })
    }

    fn H5Pget_virtual_count(id: hid_t, count: Out<usize>) {
        get(id, |list| count.set_with(|| Ok(list.as_virtual()?.mappings.len())))
    }

    fn H5Pget_virtual_vspace(id: hid_t, number: usize) -> hid_t {
        with_mapping(id, number, |all| Space::register(all.extent.clone(), all.mappings.regions(number)?.1))
    }

    fn H5Pget_virtual_srcspace(id: hid_t, number: usize) -> hid_t {
        with_mapping(id, number, |all| {
            let region = all.mappings.regions(number)?.0;
            Space::register(all.source_extent(number, &region)?, region)
        })
    }

    fn H5Pget_virtual_filename(id: hid_t, number: usize, name: TextOut, room: usize) -> isize {
        with_mapping(id, number, |all| Ok(name.set_cut(all.mappings.names(number)[0], room)))
    }

    fn H5Pget_virtual_dsetname(id: hid_t, number: usize, name: TextOut, room: usize) -> isize {
        with_mapping(id, number, |all| Ok(name.set_cut(all.mappings.names(number)[1], room)))
    }

    fn H5Pset_data_transform(id: hid_t, expression: Text) {
        let transform = Transform::new(expression.required()?)?;
        set(id, Class::Transfer, |list| list.transform = Some(Arc::new(transform)))
    }

    fn H5Pget_data_transform(id: hid_t, expression: TextOut, room: usize) -> isize {
        match &plists::read(id, Class::Transfer)?.dataset.transform {
            Some(transform) => Ok(expression.set_cut(&transform.text, room)),
            None => fail!(PLIST, BADVALUE, "data transform has not been set"),
        }
    }

    fn H5Pset_dataset_io_hyperslab_selection(
        id: hid_t, rank: c_uint, operator: c_int, start: In<hsize_t>, stride: In<hsize_t>, count: In<hsize_t>,
        block: In<hsize_t>,
    ) {
        ensure!(rank as usize <= MAX_RANK, ARGS, BADVALUE, "invalid rank value: {rank}");
        let region = hyperslab(rank as usize, [start, stride, count, block])?;
        plists::edit(id, Class::Transfer, |list| {
            let old = list.dataset.file_selection.as_ref().unwrap_or(&Region::All);
            let fits = operator == SET || old.rank().is_none_or(|old| old == rank as usize);
            ensure!(fits, ARGS, BADVALUE, "different rank for previous and new selections");
            let shape = Dims::from_elem(UNLIMITED - 1, rank as usize);
            list.dataset.file_selection = Some(combine(old, operator, region, &shape)?);
            Ok(())
        })
    }
}
