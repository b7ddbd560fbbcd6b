//! A dataset's chunks as they are stored.

use std::sync::Arc;

use esker_array::Dims;
use esker_codec::Filter;
use esker_hdf5::{ChunkInfo, Layout};

use super::{Dataset, Space};
use crate::c::*;
use crate::plists::{self, Class};

type Visitor = unsafe extern "C" fn(*const hsize_t, c_uint, haddr_t, hsize_t, Address) -> c_int;

/// A dataset, and the shape of its chunks.
struct Chunked(Held<Dataset>, Dims);

impl Chunked {
    fn of(id: hid_t, transfer: hid_t) -> Result<Self> {
        plists::read(transfer, Class::Transfer)?;
        let dataset = ids::get::<Dataset>(id)?;
        let Layout::Chunked(shape) = dataset.engine.layout()? else {
            return fail!(ARGS, BADTYPE, "not a chunked dataset");
        };
        Ok(Self(dataset, shape))
    }

    /// The place in the grid of the chunk that holds an element, which may have to be its first.
    ///
    /// # Safety
    /// `element` is good for the coordinates.
    unsafe fn place(&self, element: In<hsize_t>, is_first: bool) -> Result<Dims> {
        // SAFETY: by this function's contract.
        let axes = unsafe { element.slice(self.1.len()) }?.iter().zip(&self.1);
        let fits = !is_first || axes.clone().all(|(at, len)| at % len == 0);
        ensure!(fits, DATASPACE, BADTYPE, "offset doesn't fall on chunks's boundary");
        Ok(axes.map(|(at, len)| at / len).collect())
    }

    fn first_element(&self, info: &ChunkInfo) -> Dims {
        info.chunk.iter().zip(&self.1).map(|(at, len)| at * len).collect()
    }

    /// PyTables reads Blosc2 chunks from the file itself, at the addresses that it is told, so they must be there.
    fn expose(&self) -> Result {
        let Dataset { engine, location, .. } = &*self.0;
        let is_blosc2 = |filter: &Filter| filter.id == esker_codec::id::BLOSC2;
        if engine.file().is_writable() && engine.filters()?.iter().any(is_blosc2) {
            location.file.commit()?;
        }
        Ok(())
    }

    /// The list is kept, since programs ask for its entries one by one.
    fn list(&self, space: hid_t) -> Result<Arc<[ChunkInfo]>> {
        if space != DEFAULT {
            ids::get::<Space>(space)?;
        }
        self.expose()?;
        let Dataset { engine, listed_chunks, .. } = &*self.0;
        let revision = engine.revision()?;
        if let Some((_, list)) = listed_chunks.lock().as_ref().filter(|(listed, _)| *listed == revision) {
            return Ok(list.clone());
        }
        let list: Arc<[_]> = engine.chunks()?.into();
        *listed_chunks.lock() = Some((revision, list.clone()));
        Ok(list)
    }

    /// Reads a chunk if it fits in `room` bytes, and gives its size.
    ///
    /// # Safety
    /// The pointers are good, `buffer` for the chunk if it is read.
    unsafe fn read(
        &self,
        first: In<hsize_t>,
        skipped: Out<u32>,
        buffer: Out<u8>,
        room: usize,
    ) -> Result<usize> {
        // SAFETY: by this function's contract.
        unsafe {
            let (place, skipped) = (self.place(first, true)?, skipped.get()?);
            let missing = || failure!(DATASET, CANTGET, "chunk storage is not allocated");
            if room == 0 {
                return Ok(self.0.engine.chunk_info(&place)?.ok_or_else(missing)?.size as usize);
            }
            let (bytes, mask) = self.0.engine.read_chunk(&place)?.ok_or_else(missing)?;
            if bytes.len() <= room {
                buffer.slice(bytes.len())?.copy_from_slice(&bytes);
            }
            *skipped = mask;
            Ok(bytes.len())
        }
    }
}

/// # Safety
/// Each pointer is good for one value.
unsafe fn tell(info: Option<&ChunkInfo>, skipped: Out<c_uint>, address: Out<haddr_t>, size: Out<hsize_t>) {
    // SAFETY: by this function's contract.
    unsafe {
        skipped.set(info.map_or(0, |info| info.skipped));
        address.set(info.map_or(haddr_t::MAX, |info| info.offset));
        size.set(info.map_or(0, |info| info.size));
    }
}

calls! {
    fn H5Dwrite_chunk(id: hid_t, transfer: hid_t, skipped: u32, first: In<hsize_t>, len: usize, bytes: In<u8>)
    [DATASET WRITEERROR "can't write unprocessed chunk data"] {
        let chunked = Chunked::of(id, transfer)?;
        Ok(chunked.0.engine.write_chunk(&chunked.place(first, true)?, bytes.slice(len)?, skipped)?)
    }

    fn H5Dread_chunk(id: hid_t, transfer: hid_t, first: In<hsize_t>, skipped: Out<u32>, buffer: Out<u8>)
    [DATASET READERROR "can't read unprocessed chunk data"] {
        Chunked::of(id, transfer)?.read(first, skipped, buffer, usize::MAX).map(drop)
    }

    fn H5Dread_chunk1(id: hid_t, transfer: hid_t, first: In<hsize_t>, skipped: Out<u32>, buffer: Out<u8>)
    [DATASET READERROR "can't read unprocessed chunk data"] {
        Chunked::of(id, transfer)?.read(first, skipped, buffer, usize::MAX).map(drop)
    }

    fn H5Dread_chunk2(id: hid_t, transfer: hid_t, first: In<hsize_t>, skipped: Out<u32>, buffer: Out<u8>, room: Out<usize>)
    [DATASET READERROR "can't read unprocessed chunk data"] {
        let room = room.get()?;
        *room = Chunked::of(id, transfer)?.read(first, skipped, buffer, if buffer.is_null() { 0 } else { *room })?;
        Ok(())
    }

    fn H5Dget_chunk_storage_size(id: hid_t, first: In<hsize_t>, size: Out<hsize_t>)
    [DATASET CANTGET "can't get storage size of chunk"] {
        *size.get()? = Chunked::of(id, DEFAULT)?.read(first, Out::from(&mut 0u32 as *mut u32), Out::NULL, 0)? as hsize_t;
        Ok(())
    }

    fn H5Dget_num_chunks(id: hid_t, space: hid_t, count: Out<hsize_t>) [DATASET CANTGET "Can't get number of chunks"] {
        *count.get()? = Chunked::of(id, DEFAULT)?.list(space)?.len() as hsize_t;
        Ok(())
    }

    fn H5Dget_chunk_info(
        id: hid_t, space: hid_t, index: hsize_t, first: Out<hsize_t>, skipped: Out<c_uint>, address: Out<haddr_t>,
        size: Out<hsize_t>,
    ) [DATASET CANTGET "Can't get chunk info by index"] {
        let chunked = Chunked::of(id, DEFAULT)?;
        let list = chunked.list(space)?;
        let info = list.get(index as usize);
        ensure!(info.is_some() || list.is_empty(), DATASET, BADRANGE, "chunk index is out of range");
        first.fill(info.map(|info| chunked.first_element(info)).unwrap_or_default());
        tell(info, skipped, address, size);
        Ok(())
    }

    fn H5Dget_chunk_info_by_coord(
        id: hid_t, element: In<hsize_t>, skipped: Out<c_uint>, address: Out<haddr_t>, size: Out<hsize_t>,
    ) [DATASET CANTGET "Can't get chunk info by its logical coordinates"] {
        let chunked = Chunked::of(id, DEFAULT)?;
        chunked.expose()?;
        let info = match chunked.0.engine.chunk_info(&chunked.place(element, false)?) {
            Err(error) if error.kind() == esker_error::ErrorKind::OutOfBounds => None,
            info => info?,
        };
        tell(info.as_ref(), skipped, address, size);
        Ok(())
    }

    fn H5Dchunk_iter(id: hid_t, transfer: hid_t, visitor: Option<Visitor>, data: Address) -> herr_t
    [DATASET BADITER "error iterating over dataset chunks"] {
        let visitor = visitor.ok_or_else(|| failure!(ARGS, BADVALUE, "invalid callback to chunk iteration"))?;
        let chunked = Chunked::of(id, transfer)?;
        let visit = |info: &ChunkInfo| visitor(chunked.first_element(info).as_ptr(), info.skipped, info.offset, info.size, data);
        let answer = chunked.list(DEFAULT)?.iter().map(visit).find(|&answer| answer != 0).unwrap_or(0);
        ensure!(answer >= 0, DATASET, CANTNEXT, "iteration operator failed");
        Ok(answer)
    }

    fn H5Dget_chunk_index_type(id: hid_t, index: Out<c_int>) {
        *index.get()? = ids::get::<Dataset>(id)?.engine.chunk_index()?.0 as c_int;
        Ok(())
    }
}
