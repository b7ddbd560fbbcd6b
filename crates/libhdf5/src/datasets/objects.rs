//! Making and opening datasets, and asking what they are.

use std::ffi::OsStr;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use esker_array::convert::Converter;
use esker_array::{Datatype, Dims, Elements, Region};
use esker_hdf5::{Allocation, ChunkInfo, DatasetSpec, Dataspace, Fill, FillTime, Object, TypeSpec, View};
use parking_lot::Mutex;

use super::filters;
use super::properties::{DatasetProperties, FillValue, Layout, Virtual};
use super::space::{Space, with};
use crate::c::*;
use crate::files::{self, Location, Opened};
use crate::plists::{self, Class, Properties};
use crate::types::{Type, fill_to_memory};

/// In the order of `H5D_fill_time_t`.
const FILL_TIMES: [FillTime; 3] = [FillTime::Alloc, FillTime::Never, FillTime::IfSet];

/// A dataset's revision, and its chunks then.
type ListedChunks = ((u64, u64), Arc<[ChunkInfo]>);

/// What a dataset's id stands for.
pub struct Dataset {
    pub location: Location,
    pub engine: esker_hdf5::Dataset,
    pub(super) datatype: Arc<Datatype>,
    pub(super) listed_chunks: Mutex<Option<ListedChunks>>,
    access: Held<Properties>,
    is_written: AtomicBool,
}

impl Payload for Dataset {
    const KIND: Kind = Kind::DATASET;
    const NOUN: &str = "dataset";

    /// A program's filter may be gone by the time of the commit.
    fn close(&self) -> Result {
        let encode = || match esker_codec::foreign::is_needed(&self.engine.filters()?) {
            true => self.engine.encode_chunks(),
            false => Ok(()),
        };
        let encoded =
            if self.is_written.load(Ordering::Relaxed) && self.engine.is_valid() { encode() } else { Ok(()) };
        self.location.close().and(encoded.map_err(Into::into))
    }
}

impl Dataset {
    /// An id for the dataset at a location. Without a list, it has the default access.
    pub fn register(location: Location, access: Option<Held<Properties>>) -> Result<hid_t> {
        filters::install();
        let engine = location.object.clone().into_dataset()?;
        let access = access.unwrap_or_else(plists::defaults);
        if !access.virtual_prefix.is_empty() || !access.external_file_prefix.is_empty() {
            let is_virtual = matches!(engine.layout()?, esker_hdf5::Layout::Virtual(_));
            let prefix = if is_virtual { &access.virtual_prefix } else { &access.external_file_prefix };
            if !prefix.is_empty() {
                engine.set_prefix(OsStr::from_bytes(prefix).as_ref());
            }
        }
        let gap = access.virtual_gap.try_into().unwrap_or(u32::MAX);
        engine.set_view(View { ends_at_first_missing: access.virtual_view == 0, gap })?;
        let (datatype, listed_chunks) = (engine.datatype()?, Mutex::default());
        ids::register(Self { location, engine, datatype, listed_chunks, access, is_written: false.into() })
    }

    pub(super) fn note_write(&self) {
        self.is_written.store(true, Ordering::Relaxed);
    }

    /// `choose` gives an axis's length from the one that it has and the one that is asked for.
    ///
    /// # Safety
    /// `wanted` is good for a shape.
    unsafe fn resize(&self, wanted: In<hsize_t>, choose: fn(u64, u64) -> u64) -> Result {
        let old = self.engine.shape()?;
        // SAFETY: by this function's contract.
        let wanted = unsafe { wanted.slice(old.len()) }?;
        self.location.file.check_writable()?;
        self.engine.resize(&old.iter().zip(wanted).map(|(&old, &new)| choose(old, new)).collect::<Dims>())?;
        self.note_write();
        if self.engine.allocation()? == Some(Allocation::Early) {
            self.engine.allocate(&old)?;
        }
        Ok(())
    }

    fn creation(&self) -> Result<Properties> {
        let (engine, mut dataset) = (&self.engine, DatasetProperties::default());
        match engine.layout()? {
            esker_hdf5::Layout::Compact => dataset.layout = Layout::Compact,
            esker_hdf5::Layout::Contiguous => {}
            esker_hdf5::Layout::External(files) => dataset.external = files,
            esker_hdf5::Layout::Chunked(shape) => {
                (dataset.layout, dataset.chunk_options) =
                    (Layout::Chunked(shape), 2 * c_uint::from(engine.chunk_index()?.1));
            }
            esker_hdf5::Layout::Virtual(mappings) => {
                dataset.layout = Layout::Virtual(Virtual {
                    mappings,
                    extent: engine.space()?,
                    source_extents: Arc::default(),
                });
            }
        }
        let Fill { value, time, undefined } = engine.fill()?;
        dataset.fill = match value {
            Some(value) => FillValue::Given(Arc::new((self.datatype.clone(), value))),
            None if undefined => FillValue::Undefined,
            None => FillValue::Zeros,
        };
        dataset.allocation = engine.allocation()?.filter(|&time| time != dataset.layout.usual_allocation());
        dataset.filters = engine.filters()?;
        Ok(Properties { dataset, fill_time: time as c_int, ..files::properties_of(engine)? })
    }
}

/// A list's fill value as an element of a new dataset.
fn fill_value(list: &DatasetProperties, memory: &Type, stored: &Datatype) -> Result<Option<Elements>> {
    let FillValue::Given(given) = &list.fill else { return Ok(None) };
    let (from, value) = &**given;
    if **from == *stored || from.has_slots() || stored.has_slots() || stored.size != memory.size() {
        return Ok(Some(Converter::new(from, stored)?.convert(value)?));
    }
    let mut bytes = esker_array::zeroed(stored.size)?;
    // SAFETY: the program vouched for the conversions that it registered.
    unsafe { fill_to_memory(from, value, memory, &mut bytes) }?;
    Ok(Some(bytes.into()))
}

/// Checks the arguments of a new dataset, and gives what makes it.
fn maker(type_id: hid_t, space: hid_t, list: hid_t) -> Result<impl FnOnce(&Arc<Opened>) -> Result<Object>> {
    filters::install();
    let (memory, list) = (ids::get::<Type>(type_id)?, plists::read(list, Class::DatasetCreate)?);
    let space: Dataspace =
        with(space, |selected| selected.require_extent().map(|()| selected.extent.clone()))?;
    let (stored, given) = (memory.stored()?, &list.dataset);
    let (time, undefined) = (FILL_TIMES[list.fill_time as usize], given.fill == FillValue::Undefined);
    ensure!(
        !undefined || time != FillTime::Alloc,
        DATASET,
        BADVALUE,
        "fill value writing on allocation set, but no fill value defined"
    );
    let can_skip = time != FillTime::Never || !stored.has_slots();
    ensure!(
        can_skip,
        DATASET,
        UNSUPPORTED,
        "Dataset doesn't support VL datatype when fill value is not defined"
    );
    let fill = Fill { value: fill_value(given, &memory, &stored)?, time, undefined };
    let is_plain = given.filters.iter().all(|filter| filter.optional && space.shape.is_empty());
    let (layout, filters) = match &given.layout {
        Layout::Chunked(chunk) if given.external.is_empty() => {
            ensure!(
                chunk.len() == space.shape.len(),
                DATASET,
                BADVALUE,
                "dimensionality of chunks doesn't match the dataspace"
            );
            let value = fill.value.as_ref().map(|value| &value.bytes[..]);
            (
                esker_hdf5::Layout::Chunked(chunk.clone()),
                filters::complete(&list, (type_id, &stored), chunk, value)?,
            )
        }
        _ if !is_plain => return fail!(DATASET, BADVALUE, "filters can only be used with chunked layout"),
        Layout::Contiguous if given.external.is_empty() => (esker_hdf5::Layout::Contiguous, Vec::new()),
        Layout::Contiguous => (esker_hdf5::Layout::External(given.external.clone()), Vec::new()),
        _ if !given.external.is_empty() => {
            return fail!(DATASET, BADVALUE, "external storage needs the contiguous layout");
        }
        Layout::Virtual(all) => (esker_hdf5::Layout::Virtual(all.mappings.clone()), Vec::new()),
        _ if given.allocation.is_some_and(|time| time != Allocation::Early) => {
            return fail!(DATASET, BADVALUE, "compact dataset must have early space allocation");
        }
        _ => (esker_hdf5::Layout::Compact, Vec::new()),
    };
    let creation = files::creation_of(&list, false);
    let spec = DatasetSpec {
        datatype: memory
            .committed()
            .map_or_else(|| (*stored).clone().into(), |named| TypeSpec::Named(named.object)),
        space,
        layout,
        filters,
        filters_are_complete: true,
        fill,
        allocation: given.allocation,
        track_order: creation.attribute_order.is_tracked,
        track_times: creation.tracks_times,
    };
    Ok(move |file: &Arc<Opened>| {
        let dataset = file.engine.create_dataset(&spec)?;
        dataset.set_creation(&creation)?;
        if spec.allocation == Some(Allocation::Early) {
            dataset.allocate(&[])?;
            dataset.encode_chunks()?;
        }
        Ok((*dataset).clone())
    })
}

fn create(
    place: hid_t,
    path: &[u8],
    datatype: hid_t,
    space: hid_t,
    [links, creation, access]: [hid_t; 3],
) -> Result<hid_t> {
    let (links, access) =
        (plists::read(links, Class::LinkCreate)?, plists::read(access, Class::DatasetAccess)?);
    let location = Location::of(place)?.create(path, &links, &access, maker(datatype, space, creation)?)?;
    Dataset::register(location, Some(access))
}

fn open(place: hid_t, path: &[u8], access: hid_t) -> Result<hid_t> {
    let access = plists::read(access, Class::DatasetAccess)?;
    Dataset::register(Location::of(place)?.resolve(path, &access)?, Some(access))
}

calls! {
    fn H5Dcreate1(place: hid_t, name: Text, datatype: hid_t, space: hid_t, creation: hid_t) -> hid_t
    [DATASET CANTINIT "unable to create dataset"] {
        create(place, name_of(name, "name")?, datatype, space, [DEFAULT, creation, DEFAULT])
    }

    fn H5Dcreate2(place: hid_t, name: Text, datatype: hid_t, space: hid_t, links: hid_t, creation: hid_t, access: hid_t) -> hid_t
    [DATASET CANTCREATE "unable to synchronously create dataset"] {
        create(place, name_of(name, "name")?, datatype, space, [links, creation, access])
    }

    fn H5Dcreate_anon(place: hid_t, datatype: hid_t, space: hid_t, creation: hid_t, access: hid_t) -> hid_t
    [DATASET CANTCREATE "unable to create dataset"] {
        let (place, access) = (Location::of(place)?, plists::read(access, Class::DatasetAccess)?);
        place.file.check_writable()?;
        Dataset::register(place.unnamed(maker(datatype, space, creation)?(&place.file)?), Some(access))
    }

    fn H5Dopen1(place: hid_t, name: Text) -> hid_t [DATASET CANTOPENOBJ "unable to open dataset"] {
        open(place, name_of(name, "name")?, DEFAULT)
    }

    fn H5Dopen2(place: hid_t, name: Text, access: hid_t) -> hid_t [DATASET CANTOPENOBJ "unable to synchronously open dataset"] {
        open(place, name_of(name, "name")?, access)
    }

    fn H5Dclose(id: hid_t) {
        ids::close::<Dataset>(id)
    }

    fn H5Dget_space(id: hid_t) -> hid_t [DATASET CANTGET "unable to synchronously get dataspace"] {
        Space::register(ids::get::<Dataset>(id)?.engine.space()?, Region::All)
    }

    fn H5Dget_type(id: hid_t) -> hid_t {
        let Dataset { location, engine, datatype, .. } = &*ids::get::<Dataset>(id)?;
        let named = engine.named_type()?.map(|address| engine.file().object_at(address)).transpose()?;
        Type::register(datatype.clone(), named.map(|object| location.unnamed(object)))
    }

    fn H5Dget_create_plist(id: hid_t) -> hid_t {
        plists::create(Class::DatasetCreate, ids::get::<Dataset>(id)?.creation()?)
    }

    fn H5Dget_access_plist(id: hid_t) -> hid_t {
        let dataset = ids::get::<Dataset>(id)?;
        let mut list = Properties { file_cache: dataset.location.file.access.file_cache, ..(*dataset.access).clone() };
        for (variable, prefix) in [("HDF5_EXTFILE_PREFIX", &mut list.external_file_prefix), ("HDF5_VDS_PREFIX", &mut list.virtual_prefix)] {
            if let Some(chosen) = std::env::var_os(variable).filter(|value| !value.is_empty()) {
                *prefix = chosen.into_vec();
            }
            if let Some(rest) = prefix.strip_prefix(b"${ORIGIN}")
                && let Ok(file) = std::path::absolute(OsStr::from_bytes(&dataset.location.file.name))
            {
                *prefix = [file.parent().unwrap_or(&file).as_os_str().as_bytes(), b"/", rest].concat();
            }
        }
        plists::create(Class::DatasetAccess, list)
    }

    fn H5Dget_storage_size(id: hid_t) -> hsize_t {
        Ok(ids::get::<Dataset>(id)?.engine.stored_size()?)
    }

    fn H5Dget_offset(id: hid_t) -> haddr_t = haddr_t::MAX => {
        Ok(ids::get::<Dataset>(id)?.engine.offset()?.unwrap_or(haddr_t::MAX))
    }

    fn H5Dget_space_status(id: hid_t, status: Out<c_int>) {
        let engine = &ids::get::<Dataset>(id)?.engine;
        let (stored, all) = match engine.layout()? {
            esker_hdf5::Layout::Chunked(chunk) => {
                let grid: Dims = engine.shape()?.iter().zip(&chunk).map(|(len, chunk)| len.div_ceil(*chunk)).collect();
                (engine.chunks()?.len() as u64, Dataspace::fixed(&grid).element_count())
            }
            esker_hdf5::Layout::Contiguous => (engine.offset()?.is_some().into(), 1),
            _ => (1, 1),
        };
        status.set(if stored == 0 { 0 } else if stored < all { 1 } else { 2 });
        Ok(())
    }

    fn H5Dset_extent(id: hid_t, shape: In<hsize_t>) [DATASET CANTSET "unable to synchronously change a dataset's dimensions"] {
        ids::get::<Dataset>(id)?.resize(shape, |_, new| new)
    }

    fn H5Dextend(id: hid_t, shape: In<hsize_t>) [DATASET CANTSET "unable to extend dataset"] {
        ids::get::<Dataset>(id)?.resize(shape, u64::max)
    }

    fn H5Dflush(id: hid_t) [DATASET CANTFLUSH "unable to flush dataset"] {
        ids::get::<Dataset>(id).map(drop).and_then(|()| files::flush_object(id))
    }

    fn H5Drefresh(id: hid_t) [DATASET CANTLOAD "unable to refresh dataset"] {
        ids::get::<Dataset>(id).map(drop).and_then(|()| files::refresh_object(id))
    }
}
