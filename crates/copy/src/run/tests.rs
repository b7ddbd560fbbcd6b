//! The planner and the scheduler against arrays in memory, which count what is decoded and encoded.

use std::collections::HashMap;
use std::sync::Barrier;

use esker_array::{Datatype, Plan};
use esker_codec::Coder;
use parking_lot::Mutex;

use super::*;
use crate::plan::{Budget, Grid};

const SIZE: usize = 4;
const FILL: [u8; SIZE] = [9, 8, 7, 6];

/// Both ends of one copy.
struct Model {
    geometry: Geometry,
    filters: Vec<Filter>,
    unchanged: bool,
    written: Option<Vec<Region>>,
    input: Vec<u8>,
    output: Mutex<Vec<u8>>,
    decodes: Mutex<HashMap<Dims, u64>>,
    encodes: Mutex<HashMap<Dims, u64>>,
    /// Where each write began, in their order.
    writes: Mutex<Vec<Dims>>,
    /// The reads of the first and the third block meet here.
    meeting: Option<Barrier>,
    /// Whether the write of the first element fails.
    is_full: bool,
}

impl Model {
    fn new(shape: &[u64], input: Option<&[u64]>, output: Option<&[u64]>, mut filters: Vec<Filter>) -> Self {
        let count = shape.iter().product::<u64>() as u32;
        if let Some(chunk) = output {
            esker_codec::prepare(&mut filters, &Datatype::U32, chunk, None).unwrap();
        }
        let (input, output) = (input.map(Dims::from), output.map(Dims::from));
        Self {
            geometry: Geometry {
                shape: shape.into(),
                element_size: SIZE as u64,
                input,
                output,
                remote: false,
            },
            filters,
            unchanged: false,
            written: None,
            input: (0..count).flat_map(u32::to_le_bytes).collect(),
            output: Mutex::new(FILL.repeat(count as usize)),
            decodes: Mutex::default(),
            encodes: Mutex::default(),
            writes: Mutex::default(),
            meeting: None,
            is_full: false,
        }
    }

    fn grid(&self, chunk: &Option<Dims>) -> Option<Grid> {
        chunk.as_ref().map(|chunk| Grid::new(&self.geometry.shape, chunk))
    }

    /// Makes all but about one input chunk in `rarity` unwritten.
    fn thin(&mut self, rarity: u8, random: &mut fastrand::Rng) {
        let grid = self.grid(&self.geometry.input).unwrap();
        let regions = grid.under(&grid.whole()).map(|place| grid.region(&place));
        let (written, missing): (Vec<_>, Vec<_>) = regions.partition(|_| random.u8(..rarity) == 0);
        for region in missing {
            put(&mut self.input, &grid.shape, &region.selection(), &FILL.repeat(region.elements() as usize));
        }
        self.written = Some(written);
    }

    fn job(&self) -> Job<'_> {
        let route = self.geometry.output.clone().map_or(Route::Bytes, |chunk| {
            let (filters, padding) = (self.filters.clone(), FILL.to_vec());
            Route::Chunks(Encoding { chunk, filters, padding, unchanged: self.unchanged })
        });
        let (geometry, written) = (self.geometry.clone(), self.written.as_deref());
        let interleaved = geometry.shape.len() == 2;
        Job { name: "v", geometry, route, written, interleaved, source: self, sink: self, delegate: None }
    }

    fn check(&self) {
        let geometry = &self.geometry;
        assert!(self.input == *self.output.lock(), "{geometry:?} differs");
        if let Some(grid) = self.grid(&geometry.output) {
            let wanted = self.written.as_ref().map_or(grid.cell_count(), |it| grid.touched(it).len() as u64);
            let encodes = self.encodes.lock();
            assert_eq!(encodes.len() as u64, wanted, "{geometry:?}");
            assert!(encodes.values().all(|&count| count == 1), "{geometry:?} wrote a chunk twice");
        }
        if let Some(grid) = self.grid(&geometry.input).filter(|_| self.written.is_none()) {
            assert!(self.decodes.lock().values().sum::<u64>() <= 2 * grid.cell_count(), "{geometry:?}");
        }
    }

    fn most_decodes(&self) -> u64 {
        self.decodes.lock().values().copied().max().unwrap_or(0)
    }
}

fn get(array: &[u8], shape: &[u64], selection: &Selection, out: &mut [u8]) {
    for mut sink in Plan::new(selection, shape, SIZE).sinks(out) {
        let bytes = span(sink.tile());
        sink.gather(&array[bytes]);
    }
}

fn put(array: &mut [u8], shape: &[u64], selection: &Selection, values: &[u8]) {
    for tile in Plan::new(selection, shape, SIZE).tiles() {
        tile.scatter(values, &mut array[span(&tile)]);
    }
}

impl Source for Model {
    fn read(&self, selection: &Selection, out: &mut [u8]) -> Result<()> {
        if let Some(chunk) = &self.geometry.input {
            let mut decodes = self.decodes.lock();
            for tile in Plan::new(selection, chunk, SIZE).tiles() {
                *decodes.entry(tile.chunk().into()).or_default() += 1;
            }
        }
        let Region { start, count } = Region::of(selection);
        // The first block is read only once the second has been encoded, and its thread has taken the third.
        if let Some(meeting) = self.meeting.as_ref().filter(|_| start[0] == 0 || start[0] == 2 * count[0]) {
            meeting.wait();
        }
        get(&self.input, &self.geometry.shape, selection, out);
        Ok(())
    }

    fn read_elements(&self, _: &Selection) -> Result<Elements> {
        unreachable!()
    }

    /// Gives the chunks that lie wholly inside the array.
    fn read_chunk(&self, place: &[u64]) -> Result<Option<(Vec<u8>, u32)>> {
        let grid = self.grid(&self.geometry.input).unwrap();
        let region = grid.region(place);
        let mut raw = vec![0; region.elements() as usize * SIZE];
        get(&self.input, &grid.shape, &region.selection(), &mut raw);
        let encode =
            || Coder::default().encode(&self.filters, &raw).map(|(bytes, mask)| (bytes.to_vec(), mask));
        (region.count == grid.cell).then(encode).transpose()
    }
}

impl Sink for Model {
    fn minds_order(&self) -> bool {
        true
    }

    fn write(&self, selection: &Selection, values: &[u8]) -> Result<()> {
        let start = Region::of(selection).start;
        esker_error::ensure!(!self.is_full || start.iter().any(|&it| it > 0), Io, "the disk is full");
        self.writes.lock().push(start);
        put(&mut self.output.lock(), &self.geometry.shape, selection, values);
        Ok(())
    }

    fn write_elements(&self, _: &Selection, _: &Elements) -> Result<()> {
        unreachable!()
    }

    fn write_chunk(&self, place: &[u64], stored: &[u8], skipped: u32) -> Result<()> {
        *self.encodes.lock().entry(place.into()).or_default() += 1;
        let grid = self.grid(&self.geometry.output).unwrap();
        let region = grid.region(place);
        let mut raw = vec![0; grid.cell.iter().product::<u64>() as usize * SIZE];
        Coder::default().decode(&self.filters, skipped, stored, &mut raw)?;
        assert!(region.count == grid.cell || raw.ends_with(&FILL), "the overhang is not the fill value");
        let mut values = vec![0; region.elements() as usize * SIZE];
        get(&raw, &grid.cell, &Selection::all(&region.count), &mut values);
        self.write(&region.selection(), &values)
    }
}

/// Returns how many of the copies were staged.
fn copy(models: &[Model], bytes: u64, threads: usize) -> usize {
    let jobs: Vec<_> = models.iter().map(Model::job).collect();
    let folder = tempfile::tempdir().unwrap();
    let furthest = Mutex::new((0, 0));
    let progress = |done, total| {
        let mut furthest = furthest.lock();
        *furthest = (done, total).max(*furthest);
        Ok(())
    };
    let staged = run(&jobs, Budget { bytes, threads }, folder.path(), &progress).unwrap();
    let (done, total) = furthest.into_inner();
    assert_eq!(done, total);
    assert_eq!(folder.path().read_dir().unwrap().count(), 0);
    models.iter().for_each(Model::check);
    staged
}

fn random_model(random: &mut fastrand::Rng) -> Model {
    let rank = random.usize(0..5);
    let shape: Dims = (0..rank).map(|_| random.u64(1..[1, 9000, 300, 45, 16][rank])).collect();
    let mut chunk = || {
        let extent = |&n: &u64| [random.u64(1..=n + 2), n, n.div_ceil(random.u64(2..12))][random.usize(..3)];
        Some(shape.iter().map(extent).collect::<Dims>()).filter(|_| rank > 0 && random.u8(..5) > 0)
    };
    let (mut input, output) = (chunk(), chunk());
    let unchanged = output.is_some() && random.u8(..6) == 0;
    if unchanged {
        input.clone_from(&output);
    }
    let filters = [Filter::fletcher32(), Filter::shuffle(), Filter::deflate(1)];
    let filters = filters.into_iter().filter(|_| random.bool()).collect();
    let mut model = Model::new(&shape, input.as_deref(), output.as_deref(), filters);
    model.unchanged = unchanged;
    if input.is_some() && output.is_some() && random.u8(..4) == 0 {
        model.thin(4, random);
    }
    model
}

#[test]
fn any_shapes_chunks_filters_and_budget_copy_exactly() {
    let mut random = fastrand::Rng::with_seed(1);
    let mut staged = 0;
    for _ in 0..250 {
        let models: Vec<_> = (0..random.usize(1..4)).map(|_| random_model(&mut random)).collect();
        let bytes = [1, 600 << 10, 1100 << 10, 2300 << 10, 64 << 20][random.usize(..5)];
        staged += copy(&models, bytes, random.usize(1..5));
    }
    assert!(staged > 30, "only {staged} copies were staged");
}

#[test]
fn maps_become_series_with_one_decode_and_one_encode_for_each_chunk() {
    for (bytes, staged) in [(64 << 20, 0), (1500 << 10, 1)] {
        let model = [Model::new(&[150, 100, 90], Some(&[1, 100, 90]), Some(&[150, 7, 8]), vec![])];
        assert_eq!(copy(&model, bytes, 2), staged);
        assert_eq!(model[0].most_decodes(), 1);
    }
}

#[test]
fn unchanged_chunks_are_not_decoded() {
    let mut model = [Model::new(&[60, 40], Some(&[6, 20]), Some(&[6, 20]), vec![Filter::deflate(5)])];
    model[0].unchanged = true;
    copy(&model, 64 << 20, 2);
    assert_eq!(model[0].most_decodes(), 0);
}

#[test]
fn an_error_from_the_progress_call_ends_the_copy() {
    let model = Model::new(&[2000, 1000], None, Some(&[10, 1000]), vec![]);
    let stop = |done, _| if done > 0 { Err(esker_error::error!(Interrupted, "stop")) } else { Ok(()) };
    let outcome = run(&[model.job()], Budget { bytes: 1 << 30, threads: 2 }, ".".as_ref(), &stop);
    assert_eq!(outcome.unwrap_err().kind(), esker_error::ErrorKind::Interrupted);
    assert!(model.encodes.lock().len() < 50);
}

#[test]
fn chunks_that_are_early_are_written_in_their_turn() {
    let mut model = [Model::new(&[1300, 1000], None, Some(&[10, 500]), vec![])];
    model[0].meeting = Some(Barrier::new(2));
    copy(&model, 64 << 20, 2);
    assert!(model[0].writes.lock().is_sorted());
}

/// Chunks that the queue holds, chunks that it has no room for, and no chunks.
fn large_models() -> [Model; 3] {
    [Some(&[10, 500][..]), Some(&[600, 1000]), None]
        .map(|chunk| Model::new(&[3000, 1000], None, chunk, vec![]))
}

#[test]
fn writes_keep_their_order_on_any_threads_and_budget() {
    for (bytes, threads) in [(64 << 20, 7), (31 << 20, 3), (4 << 20, 4)] {
        let models = large_models();
        copy(&models, bytes, threads);
        assert!(models.iter().all(|model| model.writes.lock().is_sorted()));
    }
}

#[test]
fn a_failed_write_ends_the_threads_that_wait_for_it() {
    for mut model in large_models() {
        model.is_full = true;
        let outcome =
            run(&[model.job()], Budget { bytes: 31 << 20, threads: 3 }, ".".as_ref(), &|_, _| Ok(()));
        assert_eq!(outcome.unwrap_err().cause(), "the disk is full");
        assert!(model.writes.lock().is_empty());
    }
}
