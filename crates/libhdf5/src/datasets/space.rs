//! Dataspaces: an extent, and a selection in it.

use esker_array::{Dims, MAX_RANK, Region, SetOperator, element_count};
use esker_hdf5::{Dataspace, UNLIMITED, decode_space, encode_space};
use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};

use crate::c::*;
use crate::plists::{self, Class};

/// What a dataspace's id stands for.
pub struct Space(Mutex<State>);

struct State {
    selected: Selected,
    /// Hyperslabs that the selection has yet to be united with. Programs add thousands, one by one.
    waiting: Vec<Region>,
}

#[derive(Clone, PartialEq)]
pub struct Selected {
    pub extent: Dataspace,
    pub region: Region,
    /// Empty, or what `H5Soffset_simple` set.
    pub offset: Vec<hssize_t>,
    /// A simple space whose shape has not been set, or has been taken away, is null but for its class.
    pub unset_class: Option<c_int>,
}

const SCALAR: c_int = 0;
const SIMPLE: c_int = 1;
const NULL: c_int = 2;

impl Payload for Space {
    const KIND: Kind = Kind::DATASPACE;
    const NOUN: &str = "dataspace";
}

impl Space {
    /// An id for a selection that comes from a file.
    pub fn register(extent: Dataspace, mut region: Region) -> Result<hid_t> {
        if let Region::Blocks { rank, .. } = region {
            region = region.combine(SetOperator::Union, &Region::None, &Dims::from_elem(0, rank))?;
        }
        Selected { region, ..Selected::all(extent) }.register()
    }

    pub fn extent(&self) -> Dataspace {
        self.0.lock().selected.extent.clone()
    }

    pub fn require_extent(&self) -> Result {
        self.lock()?.require_extent()
    }

    /// The selection, moved by its offset.
    pub fn region(&self) -> Result<Region> {
        self.lock()?.moved()
    }

    pub(super) fn lock(&self) -> Result<MappedMutexGuard<'_, Selected>> {
        let mut state = self.0.lock();
        if !state.waiting.is_empty() {
            state.selected.region = unite(&state.waiting, &state.selected.extent.shape)?.combine(
                SetOperator::Union,
                &state.selected.region,
                &state.selected.extent.shape,
            )?;
            state.waiting = Vec::new();
        }
        Ok(MutexGuard::map(state, |state| &mut state.selected))
    }

    pub(super) fn rank(&self) -> usize {
        self.0.lock().selected.extent.shape.len()
    }

    /// Adds a hyperslab to a selection of hyperslabs. Gives it back if either is anything else.
    pub(super) fn add(&self, region: Region) -> Option<Region> {
        let mut state = self.0.lock();
        let fits = |region: &Region| {
            matches!(region, Region::Hyperslab(_) | Region::Blocks { .. })
                && region.unlimited_axis().is_none()
                && region.rank() == Some(state.selected.extent.shape.len())
        };
        if !fits(&state.selected.region) || !fits(&region) {
            return Some(region);
        }
        state.waiting.push(region);
        None
    }
}

/// The union of regions, taken in halves.
pub fn unite(regions: &[Region], shape: &[u64]) -> Result<Region> {
    Ok(match regions.split_at(regions.len() / 2) {
        (_, []) => Region::None,
        ([], [only]) => only.clone(),
        (left, right) => unite(left, shape)?.combine(SetOperator::Union, &unite(right, shape)?, shape)?,
    })
}

/// Moves a region along each axis.
pub fn shift(region: &mut Region, by: &[hssize_t]) -> Result {
    let step = |(index, &by): (&mut u64, &hssize_t)| index.checked_add_signed(by).map(|moved| *index = moved);
    let moved = match region {
        Region::None | Region::All => Some(()),
        Region::Hyperslab(spans) => spans.iter_mut().map(|span| &mut span.start).zip(by).try_for_each(step),
        Region::Points { coordinates: all, .. } | Region::Blocks { corners: all, .. } => {
            all.iter_mut().zip(by.iter().cycle()).try_for_each(step)
        }
    };
    let is_sound = moved.is_some() && region.fault().is_none();
    ensure!(is_sound, DATASPACE, BADRANGE, "selection + offset not within extent");
    Ok(())
}

impl Selected {
    pub fn all(extent: Dataspace) -> Self {
        Self { extent, region: Region::All, offset: Vec::new(), unset_class: None }
    }

    /// A copy of what an id stands for.
    pub fn of(id: hid_t) -> Result<Self> {
        with(id, |selected| Ok(selected.clone()))
    }

    pub fn register(self) -> Result<hid_t> {
        ids::register(Space(Mutex::new(State { selected: self, waiting: Vec::new() })))
    }

    pub fn moved(&self) -> Result<Region> {
        let mut region = if self.extent.null { Region::None } else { self.region.clone() };
        if !self.offset.is_empty() {
            shift(&mut region, &self.offset)?;
        }
        Ok(region)
    }

    /// How many elements are selected. It may be [`UNLIMITED`].
    pub fn count(&self) -> Result<u64> {
        Ok(match &self.region {
            Region::All => self.extent.element_count(),
            Region::Hyperslab(_) if self.region.unlimited_axis().is_some() => UNLIMITED,
            Region::Hyperslab(spans) => {
                let lens = spans.iter().map(|span| span.count * span.block);
                let product = lens.clone().try_fold(1, u64::checked_mul);
                product.map_or_else(|| element_count(&lens.collect::<Dims>()), Ok)?
            }
            other => element_count(&other.selected_shape(&self.extent.shape)?)?,
        })
    }

    /// The moved selection, which must lie inside the extent.
    pub fn checked(&self) -> Result<Region> {
        let (region, shape) = (self.moved()?, &self.extent.shape);
        let is_inside = match &region {
            Region::None | Region::All => true,
            Region::Hyperslab(spans) => {
                spans.len() == shape.len()
                    && spans.iter().zip(shape).all(|(span, &len)| span.end().is_some_and(|end| end <= len))
            }
            other => other.check(shape).is_ok(),
        };
        ensure!(is_inside, DATASPACE, BADRANGE, "selection + offset not within extent");
        Ok(region)
    }

    pub fn require_extent(&self) -> Result {
        ensure!(self.unset_class.is_none(), ARGS, BADVALUE, "dataspace does not have extent set");
        Ok(())
    }

    fn class(&self) -> c_int {
        let class = if self.extent.shape.is_empty() { SCALAR } else { SIMPLE };
        self.unset_class.unwrap_or(if self.extent.null { NULL } else { class })
    }

    /// A selection of another rank cannot stay.
    fn set_extent(&mut self, extent: Dataspace, unset_class: Option<c_int>) {
        if extent.shape.len() != self.extent.shape.len() {
            self.offset.clear();
            if self.region.rank().is_some() {
                self.region = Region::All;
            }
        }
        (self.extent, self.unset_class) = (extent, unset_class);
    }
}

/// `look` runs under the space's lock.
#[inline]
pub fn with<T>(id: hid_t, look: impl FnOnce(&mut Selected) -> Result<T>) -> Result<T> {
    look(&mut *ids::get::<Space>(id)?.lock()?)
}

/// # Safety
/// Both pointers are good for `rank` values.
unsafe fn extent_of(rank: c_int, shape: In<hsize_t>, most: In<hsize_t>) -> Result<Dataspace> {
    ensure!(rank >= 0, ARGS, BADVALUE, "dimensionality cannot be negative");
    ensure!(rank as usize <= MAX_RANK, ARGS, BADVALUE, "dimensionality is too large");
    // SAFETY: by this function's contract.
    let (shape, most) = unsafe { (shape.optional(rank as usize), most.optional(rank as usize)) };
    let shape = shape.ok_or_else(|| failure!(ARGS, BADVALUE, "invalid dataspace information"))?;
    let most = most.unwrap_or(shape);
    ensure!(
        !shape.contains(&UNLIMITED),
        ARGS,
        BADVALUE,
        "current dimension must have a specific size, not H5S_UNLIMITED"
    );
    ensure!(
        shape.iter().zip(most).all(|(len, most)| len <= most),
        ARGS,
        BADVALUE,
        "maxdims is smaller than dims"
    );
    Ok(Dataspace::new(shape, most))
}

/// # Safety
/// `buffer` is good for as many bytes as `room` says.
unsafe fn encode(id: hid_t, buffer: Out<u8>, room: Out<usize>) -> Result {
    let bytes = with(id, |selected| Ok(encode_space(&selected.extent, &selected.region)?))?;
    // SAFETY: by this function's contract.
    unsafe {
        let room = room.get()?;
        match buffer.is_null() || *room < bytes.len() {
            true => *room = bytes.len(),
            false => buffer.fill(bytes),
        }
    }
    Ok(())
}

calls! {
    fn H5Screate(class: c_int) -> hid_t {
        ensure!((SCALAR..=NULL).contains(&class), ARGS, BADVALUE, "invalid dataspace type");
        let extent = if class == SCALAR { Dataspace::scalar() } else { Dataspace::null() };
        Selected { unset_class: (class == SIMPLE).then_some(SIMPLE), ..Selected::all(extent) }.register()
    }

    fn H5Screate_simple(rank: c_int, shape: In<hsize_t>, most: In<hsize_t>) -> hid_t {
        Selected::all(extent_of(rank, shape, most)?).register()
    }

    fn H5Scopy(id: hid_t) -> hid_t {
        Selected::of(id)?.register()
    }

    fn H5Sclose(id: hid_t) {
        ids::close::<Space>(id)
    }

    fn H5Sset_extent_simple(id: hid_t, rank: c_int, shape: In<hsize_t>, most: In<hsize_t>) {
        with(id, |selected| {
            selected.set_extent(extent_of(rank, shape, most)?, None);
            selected.offset.clear();
            Ok(())
        })
    }

    fn H5Sset_extent_none(id: hid_t) {
        with(id, |selected| {
            selected.set_extent(Dataspace::null(), None);
            Ok(())
        })
    }

    fn H5Sextent_copy(to: hid_t, from: hid_t) {
        let from = Selected::of(from)?;
        with(to, |selected| {
            selected.set_extent(from.extent, from.unset_class);
            Ok(())
        })
    }

    fn H5Sextent_equal(one: hid_t, other: hid_t) -> htri_t {
        Ok((ids::get::<Space>(one)?.extent() == ids::get::<Space>(other)?.extent()).into())
    }

    fn H5Sis_simple(id: hid_t) -> htri_t {
        with(id, |selected| Ok((selected.class() != NULL).into()))
    }

    fn H5Sget_simple_extent_type(id: hid_t) -> c_int {
        with(id, |selected| Ok(selected.class()))
    }

    fn H5Sget_simple_extent_ndims(id: hid_t) -> c_int {
        Ok(ids::get::<Space>(id)?.rank() as c_int)
    }

    fn H5Sget_simple_extent_npoints(id: hid_t) -> hssize_t {
        Ok(ids::get::<Space>(id)?.extent().element_count() as hssize_t)
    }

    fn H5Sget_simple_extent_dims(id: hid_t, shape: Out<hsize_t>, most: Out<hsize_t>) -> c_int {
        let extent = ids::get::<Space>(id)?.extent();
        shape.fill(extent.shape.iter().copied());
        most.fill(extent.max_shape.iter().copied());
        Ok(extent.shape.len() as c_int)
    }

    fn H5Sencode1(id: hid_t, buffer: Out<u8>, room: Out<usize>) {
        encode(id, buffer, room)
    }

    fn H5Sencode2(id: hid_t, buffer: Out<u8>, room: Out<usize>, access: hid_t) {
        plists::read(access, Class::FileAccess)?;
        encode(id, buffer, room)
    }

    fn H5Sdecode(buffer: In<u8>) -> hid_t [DATASPACE CANTDECODE "can't decode object"] {
        let (extent, region) = decode_space(|len| buffer.optional(len).unwrap_or_default())?;
        let fits = region.rank().is_none_or(|rank| rank == extent.shape.len());
        ensure!(fits, DATASPACE, BADRANGE, "rank of serialized selection does not match dataspace");
        Space::register(extent, region)
    }
}
