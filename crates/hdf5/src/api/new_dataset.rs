//! Making a dataset.

use std::sync::Arc;

use esker_array::{Datatype, Dims, Elements, byte_len, repeat_into};
use esker_codec::Filter;
use esker_error::{Result, ensure};

use crate::FirstAttribute;
use crate::api::types::{StoredType, TypeSpec};
use crate::dataset::{self, ExternalFile};
use crate::format::dataspace::{Dataspace, UNLIMITED};
use crate::format::external_files::ExternalFiles;
use crate::format::fill::{Allocation, FillMessage, FillTime};
use crate::format::header::{Header, MAX_MESSAGE, flag, kind};
use crate::format::layout::{Chunking, IndexKind, Storage};
use crate::format::{Release, local_heap, pipeline};
use crate::journal::{Placement, Stage};
use crate::structures::index::Grid;
use crate::structures::mappings::Mappings;
use crate::transaction::{Engine, Slot};

#[derive(Clone, Debug, PartialEq)]
pub enum Layout {
    Compact,
    Contiguous,
    Chunked(Dims),
    External(Vec<ExternalFile>),
    Virtual(Arc<Mappings>),
}

/// What unwritten elements hold.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Fill {
    /// One element. `None` is zeros.
    pub value: Option<Elements>,
    pub time: FillTime,
    pub undefined: bool,
}

/// Everything about a new dataset.
#[derive(Clone)]
pub struct DatasetSpec {
    pub datatype: TypeSpec,
    pub space: Dataspace,
    pub layout: Layout,
    pub filters: Vec<Filter>,
    /// The filters come from a file, so their parameters are stored as they are.
    pub filters_are_complete: bool,
    pub fill: Fill,
    /// What to record, if not what is usual for the layout. [`Dataset::allocate`](crate::Dataset::allocate) acts on it.
    pub allocation: Option<Allocation>,
    /// Whether the order of attributes is tracked.
    pub track_order: bool,
    pub track_times: bool,
}

impl DatasetSpec {
    /// A contiguous dataset of zeros.
    pub fn new(datatype: impl Into<TypeSpec>, space: Dataspace) -> Self {
        Self {
            datatype: datatype.into(),
            space,
            layout: Layout::Contiguous,
            filters: Vec::new(),
            filters_are_complete: false,
            fill: Fill::default(),
            allocation: None,
            track_order: false,
            track_times: false,
        }
    }

    fn check(&self, datatype: &Datatype) -> Result<()> {
        let Dataspace { shape, max_shape, .. } = &self.space;
        ensure!(
            self.filters.len() <= pipeline::MAX_FILTERS,
            Limit,
            "a dataset has at most {} filters",
            pipeline::MAX_FILTERS
        );
        ensure!(
            self.filters.is_empty() || matches!(self.layout, Layout::Chunked(_)),
            Misuse,
            "filters need a chunked layout"
        );
        match &self.layout {
            Layout::Compact | Layout::Contiguous => {
                ensure!(shape == max_shape, Misuse, "a dataset that can grow must be chunked")
            }
            Layout::Chunked(chunk) => {
                ensure!(
                    chunk.len() == shape.len() && !shape.is_empty(),
                    Misuse,
                    "the chunks and the dataset differ in rank"
                );
                ensure!(!chunk.contains(&0), Misuse, "a chunk cannot be 0 long on any axis");
                let too_long = |axis: usize| shape[axis] > 0 && chunk[axis] > max_shape[axis];
                ensure!(
                    !(0..shape.len()).any(too_long),
                    Misuse,
                    "chunks of {chunk:?} exceed the maximum shape, {max_shape:?}"
                );
            }
            Layout::External(files) => {
                ensure!(
                    shape.get(1..) == max_shape.get(1..),
                    Misuse,
                    "external storage can grow along the first axis only"
                );
                ensure!(
                    !datatype.has_slots(),
                    Unsupported,
                    "external storage cannot hold strings or lists of variable length"
                );
                let room = files.iter().fold(0, |room: u64, file| room.saturating_add(file.size));
                let needed =
                    max_shape.iter().fold(datatype.size as u64, |len, &extent| len.saturating_mul(extent));
                ensure!(
                    !files.is_empty() && (room >= needed || room == UNLIMITED),
                    Misuse,
                    "the external files are too small for the dataset"
                );
            }
            Layout::Virtual(_) => {}
        }
        Ok(())
    }
}

fn external_message(engine: &mut Engine, files: &[ExternalFile]) -> Result<Vec<u8>> {
    let (names, offsets) = local_heap::pack(files.iter().map(|file| file.name.as_slice()));
    let len = local_heap::padded_header_len(engine.pager.sizes) + names.len();
    let heap = engine.pager.allocate(len as u64, Placement::Anywhere)?;
    engine.pager.write(heap, &local_heap::encode(heap, &names, engine.pager.sizes), Stage::Leaf)?;
    let files = files.iter().zip(offsets).map(|(file, name)| [name, file.offset, file.size]).collect();
    Ok(ExternalFiles { heap, files }.encode(engine.pager.sizes))
}

pub fn create(
    engine: &mut Engine,
    spec: &DatasetSpec,
    stored_type: &StoredType,
    attributes: Vec<FirstAttribute>,
) -> Result<Arc<Slot>> {
    let (datatype, space) = (&stored_type.datatype, &spec.space);
    space.check(engine.pager.sizes)?;
    spec.check(datatype)?;
    let value = spec.fill.value.as_ref().map(|value| stored_type.store(engine, value, 1)).transpose()?;
    let (value, undefined) = (value.unwrap_or_default(), spec.fill.undefined);
    // A stock writer would take whatever an unfilled element holds for the address of a string or a list.
    let must_fill = datatype.has_slots() && (value.is_empty() || spec.fill.time == FillTime::Never);
    let time = if must_fill && !undefined { FillTime::Alloc } else { spec.fill.time };
    let (fill, low) =
        (FillMessage { value, time, undefined, allocation: spec.allocation }, engine.pager.libver.low);
    let mut filters = spec.filters.clone();
    let data_len = || if space.null { Ok(0) } else { byte_len(&space.shape, datatype.size) };
    let (storage, allocation) = match &spec.layout {
        Layout::Compact => {
            ensure!(data_len()? <= MAX_MESSAGE - 16, Limit, "a compact dataset must be under 64 KiB");
            let mut data = vec![0; data_len()?];
            repeat_into(&mut data, &fill.value);
            engine.heap.unshare_fill(&mut engine.pager, datatype, &mut data, &fill.value)?;
            (Storage::Compact(data), Allocation::Early)
        }
        Layout::Contiguous => {
            // A dataset too large ever to be written is still valid.
            let len = space.element_count().saturating_mul(datatype.size as u64);
            ensure!(len < u64::MAX, Limit, "an array of shape {:?} has more than 2^64 bytes", space.shape);
            (Storage::Contiguous { address: None, len: Some(len) }, Allocation::Late)
        }
        Layout::External(_) => {
            (Storage::Contiguous { address: None, len: Some(data_len()? as u64) }, Allocation::Late)
        }
        Layout::Chunked(shape) => {
            let chunk_len = dataset::chunk_len(shape, datatype.size)?;
            if !spec.filters_are_complete {
                esker_codec::prepare(
                    &mut filters,
                    datatype,
                    shape,
                    Some(&fill.value[..]).filter(|value| !value.is_empty()),
                )?;
            }
            let (shape, element_size, index) = (shape.clone(), datatype.size as u64, IndexKind::Implicit);
            let mut chunking =
                Chunking { shape, element_size, raw_edges: false, wide_sizes: false, index, address: None };
            let grid = Grid { chunking: &chunking, space, chunk_len, filtered: !filters.is_empty() };
            chunking.index = grid.best_index(&engine.pager);
            (Storage::Chunked(chunking), Allocation::Incremental)
        }
        Layout::Virtual(mappings) => {
            engine.pager.libver.allow(Release::V110, "a virtual dataset")?;
            let id = (!mappings.is_empty()).then(|| engine.add_mappings(mappings)).transpose()?;
            (Storage::Virtual(id), Allocation::Incremental)
        }
    };

    let mut header = Header::new(spec.track_order, spec.track_times);
    // What commits change comes first, so that it stays in the first block.
    header.set(kind::DATASPACE, 0, &space.encode(engine.pager.sizes, low));
    let layout = storage.encode(engine.pager.sizes);
    if spec.layout != Layout::Compact {
        header.set(kind::LAYOUT, 0, &layout);
    }
    header.set(kind::DATATYPE, flag::CONSTANT | stored_type.flags(), &stored_type.message);
    header.set(kind::FILL, flag::CONSTANT, &fill.encode(allocation, low));
    if !filters.is_empty() {
        header.set(kind::PIPELINE, flag::CONSTANT, &pipeline::encode(&filters, low));
    }
    if let Layout::External(files) = &spec.layout {
        header.set(kind::EXTERNAL_FILES, flag::CONSTANT, &external_message(engine, files)?);
    }
    header.set(kind::LAYOUT, 0, &layout);
    FirstAttribute::put_all(attributes, engine, &mut header);
    let slot = engine.create_object(header, 0)?;
    stored_type.named.map_or(Ok(()), |address| engine.count_link(address, 1))?;
    Ok(slot)
}
