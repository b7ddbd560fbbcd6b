//! What a dataset's header says, with the changes that are not stored yet.

use std::sync::{Arc, OnceLock};

use esker_array::{Datatype, Dims, byte_len};
use esker_codec::Filter;
use esker_error::{Result, ensure, error};
use parking_lot::Mutex;

use super::ExternalFile;
use super::habit::Habit;
use super::staged::{Staged, StagedChunks};
use crate::format::dataspace::Dataspace;
use crate::format::external_files::ExternalFiles;
use crate::format::fill::{FillMessage, FillTime};
use crate::format::header::{Header, flag, kind};
use crate::format::layout::Storage;
use crate::format::{Extent, local_heap, pipeline};
use crate::object::messages;
use crate::pager::Pager;
use crate::structures::heap::local;
use crate::structures::index::{Grid, Index, Recent, Record};
use crate::structures::mappings::Mappings;

/// The most bytes in one chunk, decoded.
pub const MAX_CHUNK_LEN: usize = u32::MAX as usize;

pub struct Description {
    pub datatype: Arc<Datatype>,
    pub has_slots: bool,
    pub named_type: Option<u64>,
    pub space: Dataspace,
    pub storage: Storage,
    /// The bytes of one chunk, decoded.
    pub chunk_len: usize,
    pub filters: Arc<[Filter]>,
    /// Set once the filters are known to encode.
    pub encodes: OnceLock<()>,
    pub fill: FillMessage,
    pub external: Vec<ExternalFile>,
    pub mappings: OnceLock<Arc<Mappings>>,

    pub habit: Mutex<Habit>,
    pub recent: Recent,
    pub staged: StagedChunks,
    pub space_changed: bool,
    pub storage_changed: bool,
    pub shrank: bool,
    /// One bit for each axis at whose end no chunk is stored short.
    pub padded: u32,
}

pub fn chunk_len(shape: &[u64], element_size: usize) -> Result<usize> {
    let len = byte_len(shape, element_size).ok().filter(|&len| len <= MAX_CHUNK_LEN);
    len.ok_or_else(|| error!(Limit, "chunks of shape {shape:?} are too large: a chunk must be under 4 GiB"))
}

fn external_files(pager: &Pager, message: &[u8]) -> Result<Vec<ExternalFile>> {
    let list = ExternalFiles::decode(message, pager.sizes)?;
    let names = pager.journal.read_vec(local::data(pager, list.heap)?)?;
    let file = |[name, offset, size]: [u64; 3]| {
        let name = local_heap::name(&names, name)?;
        ensure!(name.len() <= 4096, Damaged, "damaged external file list: a name is too long for a path");
        Ok(ExternalFile { name: name.into(), offset, size })
    };
    list.files.into_iter().map(file).collect()
}

/// The heap that holds the names of a dataset's external files, if it has any.
pub fn external_names(pager: &Pager, header: &Header) -> Result<Vec<Extent>> {
    let Some(message) = header.find(kind::EXTERNAL_FILES) else { return Ok(Vec::new()) };
    let heap = ExternalFiles::decode(&messages::message(pager, message)?, pager.sizes)?.heap;
    Ok(vec![Extent::new(heap, local_heap::header_len(pager.sizes) as u64), local::data(pager, heap)?])
}

impl Description {
    /// What an element holds until it is written. Nothing means zeros.
    pub fn unwritten(&self) -> &[u8] {
        if self.fill.time == FillTime::Never && !self.has_slots { &[] } else { &self.fill.value }
    }

    /// Whether the chunk is stored as it is in memory.
    pub fn is_raw(&self, record: Record) -> bool {
        let all = (1u64 << self.filters.len()) - 1;
        u64::from(record.skipped) & all == all && record.size >= self.chunk_len as u64
    }

    pub fn decode(pager: &Pager, header: &Header) -> Result<Self> {
        let optional = |kind| header.find(kind).map(|message| messages::message(pager, message)).transpose();
        let required = |kind, what| {
            header.find(kind).ok_or_else(|| error!(Damaged, "damaged dataset: it has no {what}"))
        };
        let message = required(kind::DATATYPE, "datatype")?;
        let (datatype, named_type) =
            messages::datatype(pager, &message.data, message.flags & flag::SHARED != 0)?;
        let space = Dataspace::decode(
            &messages::message(pager, required(kind::DATASPACE, "dataspace")?)?,
            pager.sizes,
        )?;
        let mut storage = Storage::decode(&required(kind::LAYOUT, "layout")?.data, pager.sizes)?;
        let fill = match optional(kind::FILL)? {
            Some(message) => FillMessage::decode(&message)?,
            // Before the new message there was no default value, only one that was set or none.
            None => FillMessage::decode_old(optional(kind::OLD_FILL)?.as_deref().unwrap_or(&[0; 4]))?,
        };
        let fits = fill.value.is_empty() || fill.value.len() == datatype.size;
        ensure!(
            fits,
            Damaged,
            "damaged dataset: its fill value has {} bytes, not {}",
            fill.value.len(),
            datatype.size
        );
        let external =
            optional(kind::EXTERNAL_FILES)?.map(|message| external_files(pager, &message)).transpose()?;

        let needed = space.element_count().saturating_mul(datatype.size as u64);
        let mut len = 0;
        match &mut storage {
            Storage::Compact(data) => {
                ensure!(data.len() as u64 >= needed, Damaged, "damaged dataset: its data is too short")
            }
            Storage::Contiguous { address, len } => {
                let enough = *len.get_or_insert(needed) >= needed || address.is_none();
                let unwritten = address.is_none() && external.is_none();
                ensure!(
                    enough && needed < if unwritten { u64::MAX } else { 1 << 63 },
                    Damaged,
                    "damaged dataset: its shape is larger than its storage"
                );
            }
            Storage::Chunked(chunking) => {
                ensure!(
                    chunking.shape.len() == space.shape.len(),
                    Damaged,
                    "damaged dataset: its chunks differ from it in rank"
                );
                len = chunk_len(&chunking.shape, datatype.size)?;
            }
            Storage::Virtual(_) => {}
        }
        Ok(Self {
            has_slots: datatype.has_slots(),
            datatype,
            named_type,
            space,
            storage,
            chunk_len: len,
            filters: optional(kind::PIPELINE)?
                .map(|message| pipeline::decode(&message))
                .transpose()?
                .unwrap_or_default()
                .into(),
            fill,
            external: external.unwrap_or_default(),
            encodes: OnceLock::new(),
            mappings: OnceLock::new(),
            habit: Mutex::default(),
            recent: Recent::default(),
            staged: StagedChunks::default(),
            space_changed: false,
            storage_changed: false,
            shrank: false,
            padded: 0,
        })
    }

    pub fn grid(&self) -> Result<Grid<'_>> {
        let Storage::Chunked(chunking) = &self.storage else {
            return Err(error!(WrongType, "the dataset is not chunked"));
        };
        Ok(Grid {
            chunking,
            space: &self.space,
            chunk_len: self.chunk_len,
            filtered: !self.filters.is_empty(),
        })
    }

    pub fn index<'a>(&'a self, pager: &'a Pager) -> Result<Index<'a>> {
        Index::open(pager, self.grid()?, &self.recent)
    }

    /// How much of `chunk` lies inside an array of `shape`.
    pub fn extent_of(&self, chunk: &[u64], shape: &[u64]) -> Dims {
        let Storage::Chunked(chunking) = &self.storage else { return Dims::new() };
        let axes = chunk.iter().zip(&chunking.shape).zip(shape);
        axes.map(|((&at, &len), &extent)| extent.saturating_sub(at.saturating_mul(len)).min(len)).collect()
    }

    /// Where a chunk that is not held decoded is stored.
    pub fn record(&self, pager: &Pager, chunk: &[u64]) -> Result<Option<Record>> {
        match self.staged.get(chunk) {
            Some(Staged::Stored(record)) => Ok(Some(*record)),
            Some(_) => Ok(None),
            None => self.index(pager)?.get(chunk),
        }
    }

    /// Every stored chunk in row-major order, with the index's blocks added to `walk`.
    pub fn records(&self, pager: &Pager, walk: &mut crate::pager::Walk) -> Result<Vec<(Dims, Record)>> {
        let mut records = Vec::new();
        self.for_each_record(pager, walk, |chunk, record| records.push((chunk, record)))?;
        records.sort_by(|a, b| a.0.cmp(&b.0));
        Ok(records)
    }

    /// The same in no order, and without a list of them.
    pub fn for_each_record(
        &self,
        pager: &Pager,
        walk: &mut crate::pager::Walk,
        mut visit: impl FnMut(Dims, Record),
    ) -> Result<()> {
        self.index(pager)?.walk(walk, &mut |chunk, record| {
            if !self.staged.contains(&chunk) {
                visit(chunk, record);
            }
            Ok(())
        })?;
        for (chunk, staged) in self.staged.iter() {
            if let Staged::Stored(record) = staged {
                visit(chunk.clone(), *record);
            }
        }
        Ok(())
    }
}
