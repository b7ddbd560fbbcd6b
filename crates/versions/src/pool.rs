//! Every distinct chunk that one dataset has had: `raw_data`, stacked on axis 0, and its `hash_table`.

use bstr::BString;
use esker_array::convert::Converter;
use esker_array::{Class, Datatype, Elements, Selection};
use esker_codec::{Filter, id};
use esker_error::{Result, ensure};
use esker_hdf5::{Dataset, DatasetSpec, Dataspace, File, Group, Layout, UNLIMITED};
use foldhash::HashMap;

use crate::attributes;
use crate::template::{Hash, Template};

/// A row of the hash table: a hash, then the chunk's first and last row of `raw_data`.
const ROW: usize = 48;
/// A commit encodes the table's last chunk again, so it is small.
const TABLE_CHUNK: u64 = 64;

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

/// A pool between commits. It does not hold `raw_data` open, which would keep its space from reuse after a deletion.
pub struct Idle {
    table: Dataset,
    slots: HashMap<Hash, u64>,
    count: u64,
}

impl Idle {
    pub fn len(&self) -> usize {
        self.slots.len()
    }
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
        attributes::set_chunks(&raw_data, &template.chunk)?;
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

    /// Opens the pool in `group`. Its table is not read if it is still that of `idle`, with no chunk added since.
    pub fn open(group: &Group, path: BString, idle: Option<Idle>) -> Result<Self> {
        let (raw_data, table) =
            (group.get(b"raw_data")?.into_dataset()?, group.get(b"hash_table")?.into_dataset()?);
        let (template, count) =
            (Template::of(&raw_data)?, attributes::number(&table, "largest_index")?.unwrap_or(0));
        template.check()?;
        let mut pool =
            Self { template, raw_data, path, table, slots: HashMap::default(), count, added: Vec::new() };
        if let Some(idle) = idle.filter(|idle| *idle.table == *pool.table && idle.count == count) {
            return Ok(Self { slots: idle.slots, ..pool });
        }
        let rows = pool.rows()?;
        pool.slots = rows.iter().map(|row| (row.hash, row.slot)).collect();
        // Stock's rebuilding of a table can leave it with fewer rows than the stack has chunks in use.
        let used = rows.iter().map(|row| row.slot + 1).fold(pool.stacked()?, u64::max);
        if used != count {
            pool.replace_rows(rows, used)?;
            pool.link(group)?;
        }
        Ok(pool)
    }

    /// How many chunks the stack has room for.
    pub fn stacked(&self) -> Result<u64> {
        Ok(self.raw_data.shape()?[0].div_ceil(self.template.chunk[0]))
    }

    /// Takes out the chunks that were stored since the last flush.
    pub fn abandon(self) -> Result<()> {
        self.raw_data.resize(&self.template.stack_shape(self.count))
    }

    /// Once it has been flushed.
    pub fn into_idle(self) -> Idle {
        Idle { table: self.table, slots: self.slots, count: self.count }
    }

    pub fn rows(&self) -> Result<Vec<Row>> {
        let stored = self.table.read(&Selection::all(&[self.count]))?;
        let rows = Converter::new(&*self.table.datatype()?, &row_type())?.convert(&stored)?;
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
            let rows = Converter::new(&row_type(), &*self.table.datatype()?)?.convert(&rows)?;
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
        // A slot in use takes at least an entry of the chunk index, or a row.
        ensure!(
            count <= self.stacked()?.min(self.raw_data.file().store()?.size()? / 8 + rows.len() as u64),
            Damaged,
            "the hash table of {} names chunks that it lacks",
            self.path
        );
        self.added =
            (0..count).map(|slot| Row { hash: [0; 32], slot, len: self.template.chunk[0] }).collect();
        self.slots = rows.iter().map(|row| (row.hash, row.slot)).collect();
        rows.into_iter().for_each(|row| self.added[row.slot as usize] = row);
        (self.table, self.count) = (create_table(self.raw_data.file())?, 0);
        self.flush().map(drop)
    }
}
