//! The sources of a new virtual dataset.

use std::path::Path;

use bstr::{BString, ByteSlice};
use esker_array::{Axis, Dims, Region, Span};
use esker_error::{Result, ensure, error, fail};
use esker_hdf5::{Dataspace, Mapping, UNLIMITED};

use super::target_name;
use crate::selection::{Resolved, Selection};

/// What a virtual dataset shows at one place.
#[derive(Clone, Debug)]
pub struct Source {
    place: Selection,
    file: BString,
    dataset: BString,
    shown: Shown,
}

#[derive(Clone, Debug)]
pub enum Shown {
    Whole,
    /// The dataset's shape, and the part to show.
    Part(Dims, Selection),
    /// All of a dataset, however far it grows.
    Growing,
    /// Datasets whose names hold a number, one after another.
    Numbered,
}

impl Source {
    pub fn new(place: Selection, file: &Path, dataset: &[u8], shown: Shown) -> Self {
        // In these names HDF5 takes a percent sign for the start of a pattern.
        let stored = |name: &[u8]| match shown {
            Shown::Numbered => name.into(),
            _ => name.replace("%", "%%").into(),
        };
        Self { place, file: stored(file.as_os_str().as_encoded_bytes()), dataset: stored(dataset), shown }
    }

    pub fn mapping(&self, space: &Dataspace) -> Result<Mapping> {
        let fixed_place = || self.place.clone().within(&space.shape);
        let (source, target) = match &self.shown {
            Shown::Whole => (Region::All, Region::from_selection(&fixed_place()?.indices)?),
            Shown::Part(shape, part) => {
                let (place, part) = (fixed_place()?, part.clone().within(shape)?);
                let (given, room) = (part.count()?, place.count()?);
                ensure!(
                    given == room,
                    Misuse,
                    "the part of {} has {given} elements but its place has {room}",
                    self.dataset
                );
                (Region::from_selection(&part.indices)?, Region::from_selection(&place.indices)?)
            }
            Shown::Growing => self.growing(space)?,
            Shown::Numbered => (Region::All, self.numbered(space)?),
        };
        Ok(Mapping { file: target_name(&self.file)?, dataset: target_name(&self.dataset)?, source, target })
    }

    fn growing(&self, space: &Dataspace) -> Result<(Region, Region)> {
        let (place, axis) = self.endless_place(space)?;
        let (Axis::Slice { start, step, .. }, true) = (&place.indices.0[axis], place.is_open(axis)) else {
            fail!(Misuse, "the place of {} must be a range without an end along axis {axis}", self.dataset)
        };
        let endless = |start, stride| Span { start, stride, count: UNLIMITED, block: 1 };
        let whole =
            |at: usize| if at == axis { endless(0, 1) } else { Span::range(0, place.indices.0[at].count()) };
        Ok((
            Region::hyperslab(place.kept_axes().map(whole)),
            self.along(&place, axis, endless(*start, *step))?,
        ))
    }

    fn numbered(&self, space: &Dataspace) -> Result<Region> {
        let (place, axis) = self.endless_place(space)?;
        let (&Axis::Slice { start, step: 1, count: block @ 1.. }, false) =
            (&place.indices.0[axis], place.is_open(axis))
        else {
            fail!(Misuse, "the first place of {} must be a range with an end along axis {axis}", self.dataset)
        };
        self.along(&place, axis, Span { start, stride: block, count: UNLIMITED, block })
    }

    /// The place, and the first axis that has no limit. Only along that may it lie outside the shape.
    fn endless_place(&self, Dataspace { shape, max_shape, .. }: &Dataspace) -> Result<(Resolved, usize)> {
        let axis = max_shape.iter().position(|&len| len == UNLIMITED).ok_or_else(|| {
            error!(Misuse, "it cannot follow {}: create it with growing() or max_shape()", self.dataset)
        })?;
        let place = self.place.clone().resolve(shape.len(), |at| Ok(shape[at]), |at| Ok(at == axis))?;
        let mut room = shape.clone();
        room[axis] = UNLIMITED;
        place.indices.check(&room).map(|()| (place, axis))
    }

    /// The place, with `span` along one axis.
    fn along(&self, place: &Resolved, axis: usize, span: Span) -> Result<Region> {
        let mut indices = place.indices.clone();
        indices.0[axis] = Axis::range(0, 1);
        let Region::Hyperslab(mut spans) = Region::from_selection(&indices)? else {
            fail!(
                Misuse,
                "the place of {} must be made of indices and ranges, and not be empty",
                self.dataset
            )
        };
        spans[axis] = span;
        Ok(Region::Hyperslab(spans))
    }
}
