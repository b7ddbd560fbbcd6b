//! What all versions of a dataset share, and what follows from it for one chunk.

use std::sync::Arc;

use esker_array::{Axis, Class, Datatype, Dims, Plan, Selection, Slot, byte_len, repeat_into, zeroed};
use esker_codec::Filter;
use esker_error::{Result, ensure, error};
use esker_hdf5::{Dataset, DatasetSpec, Dataspace, File, Fill, Layout, UNLIMITED};
use sha2::{Digest, Sha256};

pub type Hash = [u8; 32];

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

    /// The first `rows` of a chunk that holds the fill value.
    pub(crate) fn blank(&self, rows: u64) -> Result<Vec<u8>> {
        let mut chunk = zeroed(self.chunk_len()? / self.chunk[0] as usize * rows as usize)?;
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

    /// The first `rows` of a chunk whose first `extent` elements are `values`.
    pub(crate) fn padded(&self, values: Vec<u8>, extent: &[u64], rows: u64) -> Result<Vec<u8>> {
        if extent[0] == rows && extent[1..] == self.chunk[1..] {
            return Ok(values);
        }
        let mut chunk = self.blank(rows)?;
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

    /// Checks a new dataset's template against this one, which earlier versions have fixed. It may leave out
    /// filters.
    pub(crate) fn admit(&self, new: &Self) -> Result<()> {
        let (old, given) = (&self.datatype, &new.datatype);
        let strings = [old, given].iter().all(|datatype| matches!(datatype.class, Class::String(_)));
        let texts = [old, given].iter().all(|datatype| matches!(datatype.class, Class::Text(_)));
        let alike = old == given || strings || (texts && old.size == given.size);
        ensure!(alike, Misuse, "the type is {given}, but earlier versions have {old}");
        let (old, given) = (&self.chunk, &new.chunk);
        ensure!(old == given, Misuse, "the chunks are {given:?}, but earlier versions have {old:?}");
        let zeros = |fill: &[u8]| fill.iter().all(|&byte| byte == 0);
        let alike = self.fill == new.fill || (zeros(&self.fill) && zeros(&new.fill));
        ensure!(alike, Misuse, "the fill value differs from that of earlier versions");
        // Some of a filter's parameters only say which release of it made the dataset.
        let settings = |filter: &Filter| {
            let mut filter = [filter.clone()];
            esker_codec::prepare(&mut filter, &self.datatype, &self.chunk, None)?;
            let [Filter { id, parameters, .. }] = filter;
            Ok((id, parameters))
        };
        if !new.filters.is_empty() && new.filters != self.filters {
            let old = self.filters.iter().map(settings).collect::<Result<Vec<_>>>()?;
            for given in &new.filters {
                ensure!(
                    old.contains(&settings(given)?),
                    Misuse,
                    "only a dataset's first version can choose its filters"
                );
            }
        }
        Ok(())
    }
}
