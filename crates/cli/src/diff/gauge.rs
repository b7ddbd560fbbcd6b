//! How far apart the numbers of two arrays lie, and whether that is within the tolerance.

use std::collections::BTreeMap;

use bstr::BString;
use esker_array::datatype::Member;
use esker_array::{Class, Datatype};
use esker_error::Result;
use esker_netcdf::{FILL_VALUE, Number};

use super::element::{Meanings, is_number};
use super::object::Attribute;

/// How many elements are turned into numbers at once.
const STRETCH: usize = 4096;

/// As NumPy's `isclose` has it: the relative part counts from the second number.
#[derive(Clone, Copy, Default)]
pub struct Tolerance {
    pub absolute: f64,
    pub relative: f64,
}

/// What CF's attributes say that an array's stored numbers mean.
#[derive(Default, PartialEq)]
pub struct Convention {
    missing: Vec<Number>,
    /// `scale_factor` and `add_offset`.
    packing: Option<(f64, f64)>,
    /// What `_Unsigned` adds to a negative number.
    wrap: i128,
}

impl Convention {
    /// `default_fill` marks a missing value where no attribute does.
    pub fn of(
        attributes: &BTreeMap<BString, Attribute>,
        datatype: &Datatype,
        default_fill: &[u8],
    ) -> Result<Self> {
        if !is_number(datatype) {
            return Ok(Self::default());
        }
        let numbers = |name: &str| match attributes.get(name.as_bytes()) {
            Some(it) if is_number(&it.form.datatype) => Number::read(&it.form.datatype, &it.values.bytes),
            _ => Ok(Vec::new()),
        };
        let mut missing = Number::as_marks(numbers(FILL_VALUE)?, datatype)?;
        if missing.is_empty() {
            missing = Number::read(datatype, default_fill)?;
        }
        missing.extend(Number::as_marks(numbers("missing_value")?, datatype)?);
        missing.retain(|mark| !mark.is_nan());
        let first = |name| numbers(name).map(|all| all.first().map(|number| number.to_f64()));
        let packing = (first("scale_factor")?.unwrap_or(1.), first("add_offset")?.unwrap_or(0.));
        let unsigned = attributes.get(&b"_Unsigned"[..]).and_then(super::element::shown);
        let wraps = matches!(datatype.class, Class::Integer { .. })
            && datatype.size <= 8
            && unsigned.is_some_and(|text| text.eq_ignore_ascii_case("\"true\""));
        let wrap = if wraps { 1 << (8 * datatype.size) } else { 0 };
        Ok(Self { missing, packing: Some(packing).filter(|it| *it != (1., 0.)), wrap })
    }

    /// Unpacked, with NaN for what is missing.
    fn numbers(&self, datatype: &Datatype, bytes: &[u8]) -> Result<Vec<Number>> {
        let meaning = |stored: Number| {
            let number = match stored {
                _ if self.missing.contains(&stored) => Number::Real(f64::NAN),
                Number::Whole(whole) if whole < 0 => Number::Whole(whole + self.wrap),
                _ => stored,
            };
            self.packing.map_or(number, |(scale, offset)| (number.to_f64() * scale + offset).into())
        };
        Ok(Number::read(datatype, bytes)?.into_iter().map(meaning).collect())
    }
}

#[derive(Default)]
pub struct Errors {
    /// How many pairs of finite numbers there were.
    count: u64,
    pub largest: f64,
    /// In units of the largest, so that no square overflows or vanishes.
    squares: f64,
    /// How many numbers are missing or infinite on one side only.
    pub unmatched: u64,
}

impl Errors {
    fn add(&mut self, error: f64, times: u64) {
        self.count = self.count.saturating_add(times);
        if error > self.largest {
            (self.squares, self.largest) = (self.squares * (self.largest / error).powi(2), error);
        }
        if error > 0. {
            self.squares += (error / self.largest).min(1.).powi(2) * times as f64;
        }
    }

    pub fn root_mean_square(&self) -> f64 {
        self.largest * (self.squares / self.count.max(1) as f64).sqrt()
    }
}

/// h5py's complex numbers.
fn is_complex(members: &[Member]) -> bool {
    matches!(members, [r, i] if r.name == "r" && i.name == "i" && r.datatype == i.datatype && is_number(&r.datatype))
}

/// How many numbers an element has. A list counts as one item.
pub fn numbers_in(datatype: &Datatype) -> u64 {
    match &datatype.class {
        Class::Integer { .. } | Class::Float(_) | Class::Complex(_) => 1,
        Class::Compound(members) if is_complex(members) => 1,
        Class::Compound(members) => members.iter().map(|member| numbers_in(&member.datatype)).sum(),
        Class::Array { base, .. } => (datatype.size / base.size) as u64 * numbers_in(base),
        Class::Sequence(base) => numbers_in(base),
        _ => 0,
    }
}

/// Items of one type on one side: its elements, or a part of each.
#[derive(Clone, Copy)]
struct Column<'a> {
    side: &'a Meanings<'a>,
    datatype: &'a Datatype,
    bytes: &'a [u8],
}

impl<'a> Column<'a> {
    fn items(&self) -> std::slice::ChunksExact<'a, u8> {
        self.bytes.chunks_exact(self.datatype.size)
    }

    fn gather(&self, members: &[Member]) -> Vec<u8> {
        let parts = |item: &'a [u8]| members.iter().map(move |it| &item[it.offset..][..it.datatype.size]);
        self.items().flat_map(parts).flatten().copied().collect()
    }
}

#[derive(Default)]
pub struct Gauge {
    /// Without one, each bit counts.
    pub tolerance: Option<Tolerance>,
    conventions: [Convention; 2],
    pub errors: Errors,
    /// For how many elements each measured one stands, besides itself.
    pub repeats: u64,
}

impl Gauge {
    pub fn new(tolerance: Option<Tolerance>, conventions: [Convention; 2]) -> Self {
        Self { tolerance, conventions, ..Self::default() }
    }

    /// Whether elements that are stored alike count as equal.
    pub fn trusts_bytes(&self) -> bool {
        self.tolerance.is_none() || self.conventions[0] == self.conventions[1]
    }

    /// Whether only reading equal elements can tell how many of them are missing.
    pub fn may_miss(&self, datatype: &Datatype) -> bool {
        self.conventions.iter().any(|it| *it != Convention::default())
            || datatype.contains(&|class| matches!(class, Class::Float(_) | Class::Sequence(_)))
    }

    /// Counts elements that were not read as equal numbers.
    pub fn assume_equal(&mut self, datatype: &Datatype, elements: u64) {
        self.errors.add(0., elements.saturating_mul(numbers_in(datatype)));
    }

    /// Calls `visit` with the place of each element that differs, in order. Returns whether the errors were measured,
    /// which they are not if all elements are equal.
    pub fn compare(&mut self, a: &Meanings, b: &Meanings, mut visit: impl FnMut(usize)) -> Result<bool> {
        if self.tolerance.is_some() {
            let is_equal = self.trusts_bytes() && a.is_stored_like(b);
            return if is_equal { Ok(false) } else { self.measure(a, b, visit).map(|()| true) };
        }
        let mut differs = false;
        a.compare(b, |place| {
            differs = true;
            visit(place);
        })?;
        if differs && numbers_in(&a.datatype) > 0 {
            self.measure(a, b, |_| ())?;
        }
        Ok(differs)
    }

    /// Adds to the errors, and calls `visit` with the place of each element that is beyond the tolerance.
    pub fn measure(&mut self, a: &Meanings, b: &Meanings, mut visit: impl FnMut(usize)) -> Result<()> {
        for first in (0..a.count()).step_by(STRETCH) {
            let stretch = first..a.count().min(first + STRETCH);
            let [a, b] = [a, b].map(|side| Column {
                side,
                datatype: &side.datatype,
                bytes: side.bytes(stretch.clone()),
            });
            stretch.zip(self.far(a, b)?).filter(|it| it.1).for_each(|it| visit(it.0));
        }
        Ok(())
    }

    /// For each item, whether it is beyond the tolerance. The two types differ in their numbers at most.
    fn far(&mut self, a: Column<'_>, b: Column<'_>) -> Result<Vec<bool>> {
        match (&a.datatype.class, &b.datatype.class) {
            _ if is_number(a.datatype) => self.numbers(a, b, 1),
            (Class::Complex(ours), Class::Complex(theirs)) => {
                self.numbers(Column { datatype: ours, ..a }, Column { datatype: theirs, ..b }, 2)
            }
            (Class::Compound(ours), Class::Compound(theirs)) => {
                let width = if is_complex(ours) && is_complex(theirs) { 2 } else { 1 };
                let mut far = vec![false; a.items().len()];
                for (ours, theirs) in ours.chunks(width).zip(theirs.chunks(width)) {
                    let bytes = [a.gather(ours), b.gather(theirs)];
                    let a = Column { datatype: &ours[0].datatype, bytes: &bytes[0], ..a };
                    let b = Column { datatype: &theirs[0].datatype, bytes: &bytes[1], ..b };
                    let own = if width == 2 { self.numbers(a, b, 2) } else { self.far(a, b) }?;
                    far.iter_mut().zip(own).for_each(|(far, own)| *far |= own);
                }
                Ok(far)
            }
            (Class::Array { base: ours, .. }, Class::Array { base: theirs, .. }) => {
                let far = self.far(Column { datatype: ours, ..a }, Column { datatype: theirs, ..b })?;
                Ok(far.chunks(a.datatype.size / ours.size).map(|items| items.contains(&true)).collect())
            }
            (Class::Sequence(ours), Class::Sequence(theirs)) => {
                let lists = |(x, y)| {
                    let a = Column { datatype: ours, bytes: a.side.list(x, ours), ..a };
                    let b = Column { datatype: theirs, bytes: b.side.list(y, theirs), ..b };
                    Ok(a.items().len() != b.items().len() || self.far(a, b)?.contains(&true))
                };
                a.items().zip(b.items()).map(lists).collect()
            }
            _ => {
                let differ = |(x, y)| {
                    let (mut ours, mut theirs) = (Vec::new(), Vec::new());
                    a.side.spell(a.datatype, x, &mut ours)?;
                    b.side.spell(b.datatype, y, &mut theirs).map(|()| ours != theirs)
                };
                a.items().zip(b.items()).map(differ).collect()
            }
        }
    }

    /// A number has `parts` items: two if it is complex.
    fn numbers(&mut self, a: Column<'_>, b: Column<'_>, parts: usize) -> Result<Vec<bool>> {
        let ours = self.conventions[0].numbers(a.datatype, a.bytes)?;
        let theirs = self.conventions[1].numbers(b.datatype, b.bytes)?;
        Ok(ours.chunks(parts).zip(theirs.chunks(parts)).map(|(a, b)| self.is_far(a, b)).collect())
    }

    fn is_far(&mut self, a: &[Number], b: &[Number]) -> bool {
        let times = self.repeats.saturating_add(1);
        if a.iter().chain(b).any(|part| matches!(part, Number::Real(real) if !real.is_finite())) {
            let is_unmatched = a != b && ![a, b].iter().all(|number| number.iter().any(|part| part.is_nan()));
            self.errors.unmatched = self.errors.unmatched.saturating_add(u64::from(is_unmatched) * times);
            return is_unmatched;
        }
        let distance = |(a, b): (&Number, &Number)| match (a, b) {
            (Number::Whole(a), Number::Whole(b)) => a.abs_diff(*b) as f64,
            _ => (a.to_f64() - b.to_f64()).abs(),
        };
        let error = a.iter().zip(b).map(distance).reduce(f64::hypot).unwrap_or(0.);
        let size = b.iter().map(|part| part.to_f64().abs()).reduce(f64::hypot).unwrap_or(0.);
        self.errors.add(error, times);
        let Tolerance { absolute, relative } = self.tolerance.unwrap_or_default();
        error > absolute + relative * size
    }
}
