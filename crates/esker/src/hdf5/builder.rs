//! Making a dataset.

use std::fmt;
use std::marker::PhantomData;
use std::path::Path;

use bstr::ByteSlice;
use esker_array::{Class, Datatype, Dims, Elements};
use esker_error::{Result, ensure};
use esker_hdf5::{DatasetSpec, Dataspace, ExternalFile, Fill, Layout, Mappings, TypeSpec, UNLIMITED};

use super::sources::{Shown, Source};
use super::{Dataset, Group, target_name};
use crate::conversion::Rules;
use crate::selection::{Integer, lengths};
use crate::storage::{filter_methods, scale_offset};
use crate::{Element, Selection, Storage};

/// The least bytes in a chunk that the builder picks for a dataset that grows.
const LEAST_CHUNK: u64 = 16 << 10;

/// The settings of a dataset of `T` that is yet to be made. [`Group::new_dataset`] starts one.
///
/// A dataset that has a filter or can grow is stored in chunks, whose shape Esker picks unless it is given.
/// [`Storage`] says how filters combine. A wrong setting is reported when the dataset is made.
#[must_use = "nothing is made until `create` is called"]
pub struct DatasetBuilder<T> {
    settings: Settings,
    element: PhantomData<fn(T)>,
}

#[derive(Clone, Debug)]
struct Settings {
    group: Group,
    shape: Option<Vec<u64>>,
    growth: Growth,
    named_type: Option<NamedType>,
    fill: Option<Elements>,
    storage: Storage,
    least_chunk: u64,
    sources: Vec<Source>,
    external: Vec<ExternalFile>,
    /// The first error in a setting.
    outcome: Result<()>,
}

#[derive(Clone)]
struct NamedType(esker_hdf5::Object);

impl fmt::Debug for NamedType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("NamedType").finish_non_exhaustive()
    }
}

#[derive(Clone, Debug)]
enum Growth {
    None,
    FirstAxis,
    UpTo(Vec<u64>),
}

impl<T> Clone for DatasetBuilder<T> {
    fn clone(&self) -> Self {
        Self { settings: self.settings.clone(), element: PhantomData }
    }
}

impl<T> fmt::Debug for DatasetBuilder<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("DatasetBuilder").field(&self.settings).finish()
    }
}

impl Group {
    /// Starts a dataset of `T`. Without a shape it is a scalar.
    pub fn new_dataset<T: Element>(&self) -> DatasetBuilder<T> {
        let settings = Settings {
            group: self.clone(),
            shape: None,
            growth: Growth::None,
            named_type: None,
            fill: None,
            storage: Storage::default(),
            least_chunk: LEAST_CHUNK,
            sources: Vec::new(),
            external: Vec::new(),
            outcome: Ok(()),
        };
        DatasetBuilder { settings, element: PhantomData }
    }

    /// Makes a dataset of zeros that keeps its shape. An empty shape makes a scalar. [`Self::new_dataset`] has more
    /// settings.
    pub fn create_dataset<T: Element>(
        &self,
        path: impl AsRef<[u8]>,
        shape: &[u64],
        storage: &Storage,
    ) -> Result<Dataset> {
        self.new_dataset::<T>().shape(shape).storage(storage).create(path)
    }

    /// Makes a dataset of zeros that can be resized up to `max_shape`, where `None` is no limit.
    pub fn create_growing_dataset<T: Element>(
        &self,
        path: impl AsRef<[u8]>,
        shape: &[u64],
        max_shape: &[Option<u64>],
        storage: &Storage,
    ) -> Result<Dataset> {
        self.new_dataset::<T>().shape(shape).max_shape(max_shape).storage(storage).create(path)
    }
}

impl<T: Element> DatasetBuilder<T> {
    fn set<V>(mut self, value: Result<V>, keep: impl FnOnce(&mut Settings, V)) -> Self {
        let outcome = value.map(|value| keep(&mut self.settings, value));
        self.settings.outcome = self.settings.outcome.and(outcome);
        self
    }

    fn filters(&mut self) -> &mut Vec<esker_codec::Filter> {
        self.settings.storage.filters()
    }

    /// Takes the chunks and the filters of `storage`, which promises netCDF-C's chunks where it names none.
    fn storage(self, storage: &Storage) -> Self {
        self.set(Ok(storage.clone()), |it, storage| (it.storage, it.least_chunk) = (storage, 0))
    }

    /// Its length along each axis, at first.
    pub fn shape<I: Integer>(self, shape: impl AsRef<[I]>) -> Self {
        self.set(lengths(shape.as_ref()), |it, shape| it.shape = Some(shape))
    }

    /// Lets it grow without limit along its first axis, as [`Dataset::append`] needs. Without a shape it starts as an
    /// empty list.
    pub fn growing(mut self) -> Self {
        self.settings.growth = Growth::FirstAxis;
        self
    }

    /// How far it can grow along each axis, where `None` is no limit.
    pub fn max_shape(mut self, limits: impl AsRef<[Option<u64>]>) -> Self {
        self.settings.growth =
            Growth::UpTo(limits.as_ref().iter().map(|len| len.unwrap_or(UNLIMITED)).collect());
        self
    }

    /// Stores it in chunks of this shape.
    pub fn chunks<I: Integer>(self, shape: impl AsRef<[I]>) -> Self {
        self.set(lengths(shape.as_ref()), |it, shape| it.storage.chunks = Some(shape))
    }

    /// Gives it the named datatype at `path`, such as [`Group::create_datatype`] makes. `T` must convert to that type.
    pub fn named_type(self, path: impl AsRef<[u8]>) -> Self {
        let found = self.settings.group.0.get(path.as_ref());
        self.set(found, |it, found| it.named_type = Some(NamedType(found)))
    }

    /// What an element that was never written holds, in place of zero.
    pub fn fill_value(self, value: T) -> Self {
        let rules = Rules { lossy: false, file: Some(self.settings.group.0.file()) };
        let fill = rules.encode(&[value], &T::stored_form().datatype);
        self.set(fill, |it, fill| it.fill = Some(fill))
    }

    filter_methods!();

    /// Stores each chunk's numbers as offsets from its least, in as few bits as that takes. Floats are rounded to
    /// `precision` decimal places. Integers keep `precision` bits, and with 0 they keep all that they need.
    pub fn scale_offset(mut self, precision: u32) -> Self {
        let is_float = matches!(T::stored_form().datatype.class, Class::Float(_));
        self.filters().insert(0, scale_offset(is_float, precision));
        self
    }

    /// Makes it a virtual dataset, which shows the whole of another dataset at `place`. Call it once for each source.
    ///
    /// `file` is looked for beside this one, and `.` is this one. It need not exist yet: until it does, its place
    /// holds the fill value. The source must have as many elements as its place.
    pub fn virtual_source(
        self,
        place: impl Into<Selection>,
        file: impl AsRef<Path>,
        dataset: impl AsRef<[u8]>,
    ) -> Self {
        self.source(place.into(), file.as_ref(), dataset.as_ref(), Ok(Shown::Whole))
    }

    /// As [`Self::virtual_source`], but shows only `part` of a dataset that has this `shape`.
    pub fn virtual_part<I: Integer>(
        self,
        place: impl Into<Selection>,
        file: impl AsRef<Path>,
        dataset: impl AsRef<[u8]>,
        shape: impl AsRef<[I]>,
        part: impl Into<Selection>,
    ) -> Self {
        let shown = lengths(shape.as_ref()).map(|shape| Shown::Part(shape.into(), part.into()));
        self.source(place.into(), file.as_ref(), dataset.as_ref(), shown)
    }

    /// As [`Self::virtual_source`], for a source that grows. This dataset grows with it, along its first axis that
    /// has no limit, and is as long as its longest source makes it.
    ///
    /// Along that axis `place` is a range without an end: `(.., 1)` is the second module of every frame, and
    /// `at![1..;2]` is every other frame. The source has the place's shape, without the axes that have a single index.
    /// A reader sees it grow at each [`refresh`](super::File::refresh).
    pub fn virtual_growing(
        self,
        place: impl Into<Selection>,
        file: impl AsRef<Path>,
        dataset: impl AsRef<[u8]>,
    ) -> Self {
        self.source(place.into(), file.as_ref(), dataset.as_ref(), Ok(Shown::Growing))
    }

    /// As [`Self::virtual_growing`], but it grows by whole sources, such as one file for every 1,000 frames.
    ///
    /// In `file` or `dataset`, `%b` stands for 0, 1, 2 and so on, and `%%` for a percent sign. Source 0 lies at `first`,
    /// such as `..1000`, and each of the others follows the one before. They end at the first that is missing.
    pub fn virtual_numbered(
        self,
        first: impl Into<Selection>,
        file: impl AsRef<Path>,
        dataset: impl AsRef<[u8]>,
    ) -> Self {
        self.source(first.into(), file.as_ref(), dataset.as_ref(), Ok(Shown::Numbered))
    }

    fn source(self, place: Selection, file: &Path, dataset: &[u8], shown: Result<Shown>) -> Self {
        self.set(shown, |it, shown| it.sources.push(Source::new(place, file, dataset, shown)))
    }

    /// Keeps its elements in a raw file, as `size` bytes from `offset`. Call it once for each stretch, in order. The
    /// last can have the size `None`, which takes all the rest.
    ///
    /// A relative `file` is looked for in the current folder, and then beside this one. If it is in neither, a write
    /// makes it in the current folder. A raw file is no part of a commit, so a rollback does not restore it.
    pub fn external(self, file: impl AsRef<Path>, offset: u64, size: Option<u64>) -> Self {
        self.set(target_name(file.as_ref().as_os_str().as_encoded_bytes()), |it, name| {
            it.external.push(ExternalFile { name, offset, size: size.unwrap_or(UNLIMITED) })
        })
    }

    /// Stores its numbers with their most significant byte first.
    pub fn big_endian(mut self) -> Self {
        self.settings.storage.big_endian = true;
        self
    }

    /// Makes the dataset, with the fill value in every element.
    pub fn create(&self, path: impl AsRef<[u8]>) -> Result<Dataset> {
        let usual: &[u64] = if matches!(self.settings.growth, Growth::FirstAxis) { &[0] } else { &[] };
        self.make(path.as_ref(), usual, |_| Ok(()))
    }

    /// Makes the dataset, and writes all its elements in row-major order. Without a shape it has one axis.
    pub fn create_from(&self, path: impl AsRef<[u8]>, values: &[T]) -> Result<Dataset> {
        self.make(path.as_ref(), &[values.len() as u64], |dataset| dataset.write(.., values))
    }

    /// Makes the dataset from an array or a view, whose shape it takes unless it was given one.
    #[cfg(feature = "ndarray")]
    pub fn create_from_array<D: ndarray::Dimension>(
        &self,
        path: impl AsRef<[u8]>,
        array: &ndarray::ArrayRef<T, D>,
    ) -> Result<Dataset>
    where
        T: Clone,
    {
        self.make(path.as_ref(), &lengths(array.shape())?, |dataset| dataset.write_array(.., array))
    }

    /// The dataset gets its name last, so a failure leaves none behind.
    fn make(
        &self,
        path: &[u8],
        usual_shape: &[u64],
        write: impl FnOnce(&Dataset) -> Result<()>,
    ) -> Result<Dataset> {
        let group = &self.settings.group;
        let make = || {
            let spec = self.spec(usual_shape)?;
            let (holder, name) = group.new_place(path)?;
            let dataset = Dataset::of(holder.file().create_dataset(&spec)?);
            write(&dataset).and_then(|()| holder.insert(name, &dataset.inner)).map(|()| dataset)
        };
        make().map_err(|error| error.in_object(path.as_bstr()).in_file(group.0.file().name()))
    }

    fn spec(&self, usual_shape: &[u64]) -> Result<DatasetSpec> {
        let Settings { shape, growth, fill, storage, least_chunk, sources, external, outcome, .. } =
            &self.settings;
        outcome.clone()?;
        let own = T::stored_form().datatype;
        let ((type_spec, datatype), shape) = (self.datatype(&own)?, shape.as_deref().unwrap_or(usual_shape));
        let space = match growth {
            Growth::None => Dataspace::fixed(shape),
            Growth::UpTo(limits) => Dataspace::new(shape, limits),
            Growth::FirstAxis => {
                ensure!(!shape.is_empty(), Misuse, "a scalar cannot grow");
                Dataspace::new(shape, &[&[UNLIMITED], &shape[1..]].concat())
            }
        };
        let filters = storage.hdf5_filters()?;
        let is_chunked = storage.chunks.is_some() || !filters.is_empty();
        ensure!(
            !is_chunked || !shape.is_empty(),
            Misuse,
            "a scalar has no chunks or filters: give it a shape"
        );
        let layout = match &storage.chunks {
            _ if !sources.is_empty() => {
                ensure!(
                    !is_chunked && external.is_empty(),
                    Misuse,
                    "a virtual dataset has no chunks, filters or external files"
                );
                let mappings = sources.iter().map(|source| source.mapping(&space));
                Layout::Virtual(Mappings::new(mappings.collect::<Result<Vec<_>>>()?)?.into())
            }
            _ if !external.is_empty() => {
                ensure!(!is_chunked, Misuse, "a dataset in external files has no chunks or filters");
                Layout::External(external.clone())
            }
            Some(chunks) => Layout::Chunked(chunks[..].into()),
            None if !is_chunked && space.shape == space.max_shape => Layout::Contiguous,
            None => Layout::Chunked(usual_chunks(&space, datatype.size, *least_chunk)),
        };
        let value = fill.clone().map(|fill| Rules::default().convert(fill, &own, &datatype)).transpose()?;
        let fill = Fill { value, ..Fill::default() };
        Ok(DatasetSpec { layout, filters, fill, ..DatasetSpec::new(type_spec, space) })
    }

    /// What the dataset records as its type, and the type that this stands for.
    fn datatype(&self, own: &Datatype) -> Result<(TypeSpec, Datatype)> {
        let Settings { named_type, storage, .. } = &self.settings;
        let Some(NamedType(named)) = named_type else {
            let datatype = storage.hdf5_type(own.clone());
            return Ok((datatype.clone().into(), datatype));
        };
        ensure!(!storage.big_endian, Misuse, "a named datatype has its own byte order");
        let datatype = Datatype::clone(&*named.named_datatype()?);
        Rules::default().writer(own, &datatype).map(|_| (TypeSpec::Named(named.clone()), datatype))
    }
}

/// netCDF-C's chunks. It would give each short row its own, or put all that may come into one, so along an axis that
/// grows they take about `least` bytes, if that is not 0.
fn usual_chunks(space: &Dataspace, element_size: usize, least: u64) -> Dims {
    let mut axes: Vec<_> =
        space.max_shape.iter().map(|&max| if max == UNLIMITED { (0, true) } else { (max, false) }).collect();
    let has_room = least > 0 && space.shape.first() < space.max_shape.first();
    let growing = axes.iter().position(|axis| axis.1).or(has_room.then_some(0));
    let Some(axis) = growing else { return esker_netcdf::default_chunks(&axes, element_size) };
    axes[axis] = (0, true);
    let mut chunks = esker_netcdf::default_chunks(&axes, element_size);
    let bytes = chunks.iter().fold(element_size as u64, |bytes, &len| bytes.saturating_mul(len));
    chunks[axis] = space.max_shape[axis].min(chunks[axis] * (least / bytes).max(1));
    chunks
}
