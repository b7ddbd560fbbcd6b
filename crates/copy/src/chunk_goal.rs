//! Chunks chosen for a size in bytes and a way of reading.

use bstr::ByteSlice;
use esker_array::Dims;
use esker_error::{Result, ensure, fail};
use esker_netcdf::Dimension;

const USUAL_BYTES: u64 = 4_000_000;
/// Unless a size is given, a chunk takes several maps only to reach this.
const LEAST_BYTES_OF_MAPS: u64 = 64_000;

/// What a reader is expected to ask for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Reading {
    /// The last two axes besides time, at one index of the others.
    Maps,
    /// All times at one point.
    Series,
    /// Either: a map and a series each touch about as many chunks.
    #[default]
    Balanced,
}

impl Reading {
    pub fn parse(name: &str) -> Result<Self> {
        Ok(match name.to_ascii_lowercase().replace(['-', '_', ' '], "").as_str() {
            "maps" | "map" => Self::Maps,
            "series" | "timeseries" => Self::Series,
            "balanced" => Self::Balanced,
            _ => fail!(Misuse, "give maps, series or balanced"),
        })
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ChunkGoal {
    /// The most that a chunk takes before it is compressed.
    pub bytes: Option<u64>,
    pub reading: Reading,
}

impl ChunkGoal {
    /// Either of the two asks for chosen chunks.
    pub fn of(bytes: Option<u64>, reading: Option<Reading>) -> Option<Self> {
        (bytes.is_some() || reading.is_some()).then(|| Self { bytes, reading: reading.unwrap_or_default() })
    }

    pub fn parse_bytes(text: &str) -> Result<u64> {
        let bytes = esker_array::parse_size(text)?;
        ensure!(bytes >= 100, Misuse, "{bytes} bytes are too few; give a unit, as in 4MB");
        ensure!(bytes < 1 << 32, Limit, "the format forbids a chunk of 4 GiB or more");
        Ok(bytes)
    }

    /// As [`Self::chunks`], with room for the lengths that are `asked` for on some axes. An array of under `least` bytes
    /// that one chunk would hold gets none.
    pub(crate) fn around(
        self,
        shape: &[u64],
        asked: &[Option<u64>],
        time_axis: Option<usize>,
        element_size: u64,
        least: u64,
    ) -> Option<Dims> {
        let bytes = shape.iter().fold(element_size, |bytes, &length| bytes.saturating_mul(length.max(1)));
        let open: Dims =
            shape.iter().zip(asked).map(|(&length, asked)| asked.map_or(length, |_| 1)).collect();
        let size = asked.iter().flatten().fold(element_size, |size, &length| size.saturating_mul(length));
        (bytes >= self.bytes.unwrap_or(u64::MAX).min(least)).then(|| self.chunks(&open, time_axis, size))
    }

    /// Where no axis is known to be time, the first is, unless the array is a single map.
    pub fn chunks(self, shape: &[u64], time_axis: Option<usize>, element_size: u64) -> Dims {
        let shape: Dims = shape.iter().map(|&length| length.max(1)).collect();
        let is_map = shape.len() < 3 && self.reading != Reading::Series;
        let time = Vec::from_iter(time_axis.or((!is_map && !shape.is_empty()).then_some(0)));
        let space: Vec<usize> = (0..shape.len()).filter(|axis| !time.contains(axis)).collect();
        let (levels, map) = space.split_at(space.len().saturating_sub(2));
        let count = |axes: &[usize]| axes.iter().fold(1u64, |count, &axis| count.saturating_mul(shape[axis]));
        let bytes = self.bytes.unwrap_or(match self.reading {
            Reading::Maps => count(map).saturating_mul(element_size).clamp(LEAST_BYTES_OF_MAPS, USUAL_BYTES),
            _ => USUAL_BYTES,
        });
        let elements = (bytes / element_size.max(1)).max(1);
        let mut chunk: Dims = shape.iter().map(|_| 1).collect();
        let mut grow = |axes: &[usize], most: u64| grow(&mut chunk, &shape, axes, most);
        match self.reading {
            Reading::Maps => grow(map, elements),
            Reading::Series => grow(&time, elements),
            Reading::Balanced => {
                // With the square root of the number of chunks along time, a map is cut into as many.
                let (times, points) = (count(&time) as f64, count(map) as f64);
                grow(&time, ((elements as f64 * times / points).sqrt() as u64).clamp(1, elements));
            }
        }
        grow(map, elements);
        if self.reading == Reading::Balanced {
            grow(&time, elements);
        }
        levels.iter().rev().chain(&time).for_each(|&axis| grow(&[axis], elements));
        chunk
    }
}

/// The first axis whose name or coordinate says that it is time, or else the first unlimited one.
pub fn time_axis(dimensions: &[Dimension]) -> Result<Option<usize>> {
    let mut unlimited = None;
    for (axis, dimension) in dimensions.iter().enumerate() {
        let name = dimension.name()?;
        let coordinate = dimension.group().variable(&name)?;
        let units = coordinate.map(|it| it.attributes().get("units")).transpose()?.flatten();
        if name.eq_ignore_ascii_case(b"time")
            || units.is_some_and(|it| it.text().is_some_and(|it| it.contains_str(" since ")))
        {
            return Ok(Some(axis));
        }
        unlimited = unlimited.or(dimension.is_unlimited()?.then_some(axis));
    }
    Ok(unlimited)
}

/// Chooses the chunk's lengths along `axes`, so that it has at most `most` elements. Each of those axes is cut into
/// about as many pieces, of even length.
fn grow(chunk: &mut [u64], shape: &[u64], axes: &[usize], most: u64) {
    let mut axes = axes.to_vec();
    axes.sort_by_key(|&axis| shape[axis]);
    axes.iter().for_each(|&axis| chunk[axis] = 1);
    for (done, &axis) in axes.iter().enumerate() {
        let (room, left) = ((most / chunk.iter().product::<u64>()).max(1), &axes[done..]);
        let whole: f64 = left.iter().map(|&axis| shape[axis] as f64).product();
        let pieces = (whole / room as f64).powf(1.0 / left.len() as f64).round() as u64;
        chunk[axis] = shape[axis].div_ceil(pieces.max(shape[axis].div_ceil(room)));
    }
}

#[cfg(test)]
mod tests {
    use super::Reading::*;
    use super::*;

    fn chunks(shape: &[u64], reading: Reading, bytes: Option<u64>) -> Vec<u64> {
        ChunkGoal { bytes, reading }.chunks(shape, None, 4).to_vec()
    }

    #[test]
    fn chunks_follow_the_way_of_reading() {
        let shape = [3650, 20, 360, 720];
        assert_eq!(chunks(&shape, Maps, None), [1, 1, 360, 720]);
        assert_eq!(chunks(&shape, Maps, Some(4_200_000)), [1, 4, 360, 720]);
        assert_eq!(chunks(&shape, Series, None), [3650, 1, 12, 22]);
        let both = chunks(&shape, Balanced, None);
        let touched = |axis: usize| shape[axis].div_ceil(both[axis]) as f64;
        assert!((0.7..1.4).contains(&(touched(0) / (touched(2) * touched(3)))), "{both:?}");
    }

    #[test]
    fn chunks_fit_the_shape_and_come_near_the_size() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..5000 {
            let shape: Vec<u64> =
                (0..random.usize(..6)).map(|_| random.u64(..2000) >> random.u32(..10)).collect();
            let (reading, bytes) = ([Maps, Series, Balanced][random.usize(..3)], 100 << random.u32(..20));
            let chunk = chunks(&shape, reading, Some(bytes));
            assert!(chunk.iter().zip(&shape).all(|(chunk, &length)| (1..=length.max(1)).contains(chunk)));
            let size = |lengths: &[u64]| lengths.iter().map(|&it| it.max(1)).product::<u64>() * 4;
            assert!(size(&chunk) <= bytes, "{shape:?} {bytes} {chunk:?}");
            assert!(size(&chunk) * 2 > bytes.min(size(&shape)) - 4, "{shape:?} {bytes} {chunk:?}");
        }
    }
}
