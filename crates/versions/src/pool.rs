//! Every distinct chunk that one dataset has had: `raw_data`, stacked on axis 0, and its `hash_table`.

use std::sync::Arc;

use bstr::BString;
use esker_array::{
    Axis, Class, Datatype, Dims, Elements, Plan, Selection, Slot, byte_len, repeat_into, zeroed,
};
use esker_codec::{Filter, id};
use esker_error::{Result, ensure, error};
use esker_hdf5::{Dataset, DatasetSpec, Dataspace, File, Fill, Group, Layout, UNLIMITED};
use foldhash::HashMap;
use sha2::{Digest, Sha256};

use crate::attributes;

pub type Hash = [u8; 32];
/// A row of the hash table: a hash, then the chunk's first and last row of `raw_data`.
const ROW: usize = 48;
/// A commit encodes the table's last chunk again, so it is small.
const TABLE_CHUNK: u64 = 256;

/// What all versions of a dataset share.
#[derive(Clone, Debug, PartialEq)]
pub struct Template {
    pub datatype: Arc<Datatype>,
    pub chunk: Dims,
    pub filters: Vec<Filter>,
    /// One element, or nothing for zeros.
    pub fill: Vec<u8>,
}

impl Template {
    /// The template of a chunked dataset.
    pub fn of(dataset: &Dataset) -> Result<Self> {
        let Layout::Chunked(chunk) = dataset.layout()? else {
            return Err(error!(Damaged, "raw_data is not chunked"));
        };
        let datatype = dataset.datatype()?;
        let fill = dataset
            .fill()?
            .value
            .filter(|fill| !datatype.has_slots() && fill.bytes.iter().any(|&byte| byte != 0));
        Ok(Self { datatype, chunk, filters: dataset.filters()?, fill: fill.unwrap_or_default().bytes })
    }

    pub(crate) fn check(&self) -> Result<()> {
        ensure!(!self.chunk.is_empty(), Unsupported, "Scalar datasets are not implemented.");
        ensure!(!self.chunk.contains(&0), Misuse, "a chunk cannot be 0 long on any axis");
        let hashable = match &self.datatype.class {
            Class::String(_) => true,
            Class::Sequence(base) => !base.has_slots(),
            _ => !self.datatype.has_slots(),
        };
        ensure!(
            hashable,
            Unsupported,
            "a versioned dataset cannot have strings or lists inside its elements"
        );
        let fill = if self.datatype.has_slots() { 0 } else { self.datatype.size };
        ensure!(
            self.fill.is_empty() || self.fill.len() == fill,
            Misuse,
            "the fill value is not one element of fixed size"
        );
        ensure!(self.chunk_len()? < 1 << 32, Limit, "a chunk must be under 4 GiB");
        Ok(())
    }

    pub(crate) fn chunk_len(&self) -> Result<usize> {
        byte_len(&self.chunk, self.datatype.size)
    }

    /// A chunk that holds the fill value.
    pub(crate) fn blank(&self) -> Result<Vec<u8>> {
        let mut chunk = zeroed(self.chunk_len()?)?;
        if !self.fill.is_empty() {
            repeat_into(&mut chunk, &self.fill);
        }
        Ok(chunk)
    }

    pub(crate) fn spec(&self, space: Dataspace, layout: Layout) -> DatasetSpec {
        let fill =
            Fill { value: (!self.fill.is_empty()).then(|| self.fill.clone().into()), ..Fill::default() };
        DatasetSpec { layout, fill, ..DatasetSpec::new((*self.datatype).clone(), space) }
    }

    /// An empty stack of chunks that has no name yet.
    pub(crate) fn create_stack(&self, file: &File, filters: Vec<Filter>) -> Result<Dataset> {
        let mut space = Dataspace::fixed(&self.chunk);
        (space.shape[0], space.max_shape[0]) = (0, UNLIMITED);
        file.create_dataset(&DatasetSpec { filters, ..self.spec(space, Layout::Chunked(self.chunk.clone())) })
    }

    /// The shape of a stack of `count` chunks.
    pub(crate) fn stack_shape(&self, count: u64) -> Dims {
        [count.saturating_mul(self.chunk[0])].into_iter().chain(self.chunk[1..].iter().copied()).collect()
    }

    /// The first `extent` elements of chunk `slot` of a stack.
    pub(crate) fn in_stack(&self, slot: u64, extent: &[u64]) -> Selection {
        let mut selection = Selection::all(extent);
        selection.0[0] = Axis::range(slot.saturating_mul(self.chunk[0]), extent[0]);
        selection
    }

    /// The first `extent` elements of a chunk.
    pub(crate) fn trimmed(&self, chunk: &[u8], extent: &[u64]) -> Result<Vec<u8>> {
        let mut values = zeroed(byte_len(extent, self.datatype.size)?)?;
        let plan = Plan::new(&Selection::all(extent), &self.chunk, self.datatype.size);
        plan.sinks(&mut values).for_each(|mut sink| sink.gather(&chunk[..sink.tile().span().end as usize]));
        Ok(values)
    }

    /// A chunk whose first `extent` elements are `values`.
    pub(crate) fn padded(&self, values: Vec<u8>, extent: &[u64]) -> Result<Vec<u8>> {
        if *extent == *self.chunk {
            return Ok(values);
        }
        let mut chunk = self.blank()?;
        let plan = Plan::new(&Selection::all(extent), &self.chunk, self.datatype.size);
        plan.tiles().for_each(|tile| tile.scatter(&values, &mut chunk[..tile.span().end as usize]));
        Ok(chunk)
    }

    /// SHA-256 of the elements, then of their shape as Python prints it. A string adds its length first.
    pub(crate) fn hash(&self, values: &[u8], heap: &[u8], extent: &[u64]) -> Hash {
        let mut hash = Sha256::new();
        if self.datatype.has_slots() {
            let item = if let Class::Sequence(base) = &self.datatype.class { base.size } else { 1 };
            for element in values.chunks_exact(self.datatype.size) {
                let Slot { count, offset } = Slot::get(element).unwrap_or(Slot { count: 0, offset: 0 });
                hash.update((count as u64).to_le_bytes());
                hash.update(&heap[offset..][..count * item]);
            }
        } else {
            hash.update(values);
        }
        let lengths: Vec<String> = extent.iter().map(u64::to_string).collect();
        hash.update(format!("({}{})", lengths.join(", "), if extent.len() == 1 { "," } else { "" }));
        hash.finalize().into()
    }

    pub(crate) fn is_fill(&self, values: &[u8]) -> bool {
        let mut elements = values.chunks_exact(self.datatype.size);
        match (self.datatype.has_slots(), self.fill.is_empty()) {
            (true, _) => elements.all(|element| Slot::get(element).is_none_or(|slot| slot.count == 0)),
            (false, true) => values.iter().all(|&byte| byte == 0),
            (false, false) => elements.all(|element| element == self.fill),
        }
    }
}

fn row_type() -> Datatype {
    let member = |name: &str, offset, count: usize, base: Datatype| {
        let (size, class) =
            (count * base.size, Class::Array { shape: vec![count as u64], base: Box::new(base) });
        esker_array::datatype::Member { name: name.into(), offset, datatype: Datatype { size, class } }
    };
    Datatype {
        size: ROW,
        class: Class::Compound(vec![
            member("hash", 0, 32, Datatype::U8),
            member("shape", 32, 2, Datatype::I64),
        ]),
    }
}

/// A stored chunk: its hash, its place in the stack, and how many of its rows are in use.
#[derive(Clone, Copy)]
pub struct Row {
    pub hash: Hash,
    pub slot: u64,
    pub len: u64,
}

pub struct Pool {
    pub template: Template,
    pub raw_data: Dataset,
    /// The path of `raw_data`, by which virtual datasets name it.
    pub path: BString,
    table: Dataset,
    slots: HashMap<Hash, u64>,
    /// The rows in the table. The stock library takes the next chunk's slot from it.
    count: u64,
    added: Vec<Row>,
}

fn create_table(file: &File) -> Result<Dataset> {
    let spec = DatasetSpec::new(row_type(), Dataspace::new(&[1], &[UNLIMITED]));
    let layout = Layout::Chunked([TABLE_CHUNK][..].into());
    file.create_dataset(&DatasetSpec { layout, filters: vec![Filter::new(id::LZF, Vec::new())], ..spec })
}

impl Pool {
    /// An empty pool that has no names yet.
    pub fn create(file: &File, template: &Template, path: BString) -> Result<Self> {
        let raw_data = template.create_stack(file, template.filters.clone())?;
        attributes::set_numbers(
            &raw_data,
            "chunks",
            &Dataspace::fixed(&[template.chunk.len() as u64]),
            &template.chunk,
        )?;
        let (template, table) = (Template::of(&raw_data)?, create_table(file)?);
        attributes::set_numbers(&table, "largest_index", &Dataspace::scalar(), &[0])?;
        Ok(Self { template, raw_data, path, table, slots: HashMap::default(), count: 0, added: Vec::new() })
    }

    /// Names the pool's two datasets in `group`, in place of any that are there.
    pub fn link(&self, group: &Group) -> Result<()> {
        for (name, dataset) in [(&b"raw_data"[..], &self.raw_data), (b"hash_table", &self.table)] {
            if group.link(name)?.is_some() {
                group.remove(name)?;
            }
            group.insert(name, dataset)?;
        }
        Ok(())
    }

    pub fn open(group: &Group, path: BString) -> Result<Self> {
        let (raw_data, table) =
            (group.get(b"raw_data")?.into_dataset()?, group.get(b"hash_table")?.into_dataset()?);
        let (template, count) =
            (Template::of(&raw_data)?, attributes::number(&table, "largest_index")?.unwrap_or(0));
        template.check()?;
        let mut pool =
            Self { template, raw_data, path, table, slots: HashMap::default(), count, added: Vec::new() };
        let rows = pool.rows()?;
        pool.slots = rows.iter().map(|row| (row.hash, row.slot)).collect();
        // Stock's rebuilding of a table can leave it with fewer rows than the stack has chunks.
        let used = rows.iter().map(|row| row.slot + 1).max().unwrap_or(0);
        if used > count {
            pool.replace_rows(rows, used)?;
            pool.link(group)?;
        }
        Ok(pool)
    }

    /// Whether the pool in `group` is still this one, with no chunk added by anyone else.
    pub fn is_current(&self, group: &Group) -> Result<bool> {
        let same = self.added.is_empty()
            && group.get(b"hash_table")? == *self.table
            && group.get(b"raw_data")? == *self.raw_data;
        Ok(same && attributes::number(&self.table, "largest_index")? == Some(self.count))
    }

    pub fn rows(&self) -> Result<Vec<Row>> {
        let stored = self.table.read(&Selection::all(&[self.count]))?;
        let rows =
            esker_array::convert::Converter::new(&*self.table.datatype()?, &row_type())?.convert(&stored)?;
        let row = |row: &[u8; ROW]| {
            let [start, stop] = [4, 5].map(|field| u64::from_ne_bytes(row.as_chunks().0[field]));
            Row {
                hash: row.as_chunks().0[0],
                slot: start / self.template.chunk[0],
                len: stop.saturating_sub(start),
            }
        };
        Ok(rows.bytes.as_chunks().0.iter().map(row).collect())
    }

    /// Stores a chunk unless one with its hash is there, and gives its slot. `chunk` is whole, with its padding.
    pub fn store(&mut self, hash: Hash, chunk: Elements, len: u64) -> Result<u64> {
        if let Some(&slot) = self.slots.get(&hash) {
            return Ok(slot);
        }
        let slot = self.count + self.added.len() as u64;
        self.added.push(Row { hash, slot, len });
        self.raw_data.resize(&self.template.stack_shape(slot + 1))?;
        self.raw_data.write(&self.template.in_stack(slot, &self.template.chunk), &chunk)?;
        self.slots.insert(hash, slot);
        Ok(slot)
    }

    /// Enters the chunks that were stored in the table, and says how many there were.
    pub fn flush(&mut self) -> Result<u64> {
        let added = self.added.len() as u64;
        if added > 0 {
            let encode = |row: &Row| {
                let start = row.slot * self.template.chunk[0];
                [&row.hash[..], &start.to_ne_bytes(), &(start + row.len).to_ne_bytes()].concat()
            };
            let rows = Elements::from(self.added.iter().flat_map(encode).collect::<Vec<u8>>());
            let rows = esker_array::convert::Converter::new(&row_type(), &*self.table.datatype()?)?
                .convert(&rows)?;
            self.table.resize(&[self.count + added])?;
            self.table.write(&Selection::block(&[self.count], &[added]), &rows)?;
        }
        attributes::set_numbers(&self.table, "largest_index", &Dataspace::scalar(), &[self.count + added])?;
        self.count += added;
        self.added.clear();
        Ok(added)
    }

    /// Makes a new table, which has no name yet, with a row for each of `count` slots. One that `rows` lacks gets
    /// a hash of zeros.
    pub fn replace_rows(&mut self, rows: Vec<Row>, count: u64) -> Result<()> {
        let stacked = self.raw_data.shape()?[0].div_ceil(self.template.chunk[0]);
        ensure!(count <= stacked, Damaged, "the hash table of {} names chunks that it lacks", self.path);
        self.added =
            (0..count).map(|slot| Row { hash: [0; 32], slot, len: self.template.chunk[0] }).collect();
        self.slots = rows.iter().map(|row| (row.hash, row.slot)).collect();
        rows.into_iter().for_each(|row| self.added[row.slot as usize] = row);
        (self.table, self.count) = (create_table(self.raw_data.file())?, 0);
        self.flush().map(drop)
    }
}
