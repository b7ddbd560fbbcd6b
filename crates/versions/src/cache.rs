//! What each commit would otherwise read again: hash tables, and the last map of each dataset.

use bstr::BString;
use esker_hdf5::Dataset;
use foldhash::HashMap;

use crate::chunk_map::ChunkMap;
use crate::pool::{Idle, Pool};

/// About the most bytes to keep. The last pool stays whatever its size.
const BUDGET: usize = 256 << 20;
/// About the bytes of a pool apart from its chunks, of a table's row, and of a mapping.
const POOL: usize = 4096;
const ROW: usize = 64;
const MAPPING: usize = 256;

#[derive(Default)]
pub struct Cache {
    /// The file's, which changes with each rollback.
    generation: u64,
    /// By the dataset's path, each with the address of its `raw_data` and what it adds to `size`.
    pools: HashMap<BString, (Idle, u64, usize)>,
    /// By the address of `raw_data`.
    maps: HashMap<u64, ChunkMap>,
    size: usize,
}

impl Cache {
    pub fn follow(&mut self, generation: u64) {
        if self.generation != generation {
            *self = Self { generation, ..Self::default() };
        }
    }

    pub fn take(&mut self, path: &BString) -> Option<Idle> {
        let (idle, address, size) = self.pools.remove(path)?;
        self.maps.remove(&address);
        self.size -= size;
        Some(idle)
    }

    pub fn keep(&mut self, path: &BString, pool: Pool, map: ChunkMap) {
        self.take(path);
        let (address, idle) = (pool.raw_data.address(), pool.into_idle());
        let size = POOL + ROW * idle.len() + MAPPING * map.chunks().len();
        if self.size + size > BUDGET {
            *self = Self { generation: self.generation, ..Self::default() };
        }
        self.size += size;
        self.maps.insert(address, map);
        self.pools.insert(path.clone(), (idle, address, size));
    }

    /// The map of the last dataset that was made over `raw_data`.
    pub fn map(&self, raw_data: &Dataset) -> Option<ChunkMap> {
        self.maps.get(&raw_data.address()).cloned()
    }
}
