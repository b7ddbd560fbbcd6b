//! Chunk plans and slabs move exactly the elements that a loop over the selection would.

use std::sync::atomic::{AtomicUsize, Ordering};

use esker_array::flat::Slabs;
use esker_array::{Axis, Plan, Selection, bands, repeat_into, strides};
use fastrand::Rng;

fn random_axis(rng: &mut Rng, extent: u64) -> Axis {
    let (start, step) = (rng.u64(..extent), [1, 1, 2, 3, rng.u64(1..=extent)][rng.usize(..5)]);
    let least = u64::from(rng.u8(..20) > 0);
    match rng.u8(..10) {
        8 | 9 => {
            let (len, room) = (rng.u64(2..6), extent - start);
            let stride = len + step;
            Axis::blocks(start, stride, len, rng.u64(least..=room / stride * len + (room % stride).min(len)))
        }
        0 | 1 => Axis::range(0, extent),
        2 | 3 => Axis::List((0..rng.usize(..9)).map(|_| rng.u64(..extent)).collect()),
        _ => Axis::Slice { start, step, count: rng.u64(least..=(extent - start).div_ceil(step)) },
    }
}

/// The coordinates of each selected element, in the buffer's order.
fn points(selection: &Selection) -> Vec<Vec<u64>> {
    selection.0.iter().fold(vec![Vec::new()], |points, axis| {
        let longer =
            |point: Vec<u64>| (0..axis.count()).map(move |n| [&point[..], &[axis.index(n)]].concat());
        points.into_iter().flat_map(longer).collect()
    })
}

fn offset(point: &[u64], strides: &[u64]) -> usize {
    point.iter().zip(strides).map(|(index, stride)| index * stride).sum::<u64>() as usize
}

fn noise(rng: &mut Rng, len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    rng.fill(&mut bytes);
    bytes
}

#[test]
fn tiles_gather_scatter_and_fill_as_a_loop_would() {
    for seed in 0..3000 {
        let rng = &mut Rng::with_seed(seed);
        let shape: Vec<u64> = (0..rng.usize(..5)).map(|_| rng.u64(1..9)).collect();
        let chunk: Vec<u64> = shape.iter().map(|extent| rng.u64(1..extent + 3)).collect();
        let selection: Selection = shape.iter().map(|&extent| random_axis(rng, extent)).collect();
        let size = [1, 2, 3, 4, 8, 12, 20, 40, 70][rng.usize(..9)];
        let (points, chunk_strides) = (points(&selection), strides(&chunk, size));
        let plan = Plan::new(&selection, &chunk, size);
        let (values, element) = (noise(rng, points.len() * size), noise(rng, size));
        let (mut out, mut expected) = (noise(rng, values.len()), vec![0; values.len()]);
        let mut seen = Vec::new();
        for mut sink in plan.sinks(&mut out) {
            let number = sink.tile().chunk().to_vec();
            let stored = noise(rng, chunk.iter().product::<u64>() as usize * size);
            let (mut written, mut model, filled) = (stored.clone(), stored.clone(), rng.bool());
            let mut inside = Vec::new();
            for (place, point) in points.iter().enumerate() {
                if point.iter().zip(&chunk).map(|(index, extent)| index / extent).eq(number.iter().copied()) {
                    let local: Vec<u64> =
                        point.iter().zip(&chunk).map(|(index, extent)| index % extent).collect();
                    let at = offset(&local, &chunk_strides);
                    expected[place * size..][..size].copy_from_slice(if filled {
                        &element
                    } else {
                        &stored[at..at + size]
                    });
                    model[at..at + size].copy_from_slice(&values[place * size..][..size]);
                    inside.push(at);
                }
            }
            inside.sort_unstable();
            let span = sink.tile().span().start as usize..sink.tile().span().end as usize;
            assert_eq!(span, inside[0]..inside[inside.len() - 1] + size, "seed {seed}");
            assert_eq!(sink.tile().element_count(), inside.len() as u64, "seed {seed}");
            let whole = inside.iter().copied().eq((0..stored.len()).step_by(size));
            assert_eq!(sink.tile().covers(&chunk), whole, "seed {seed}");
            sink.tile().scatter(&values, &mut written[span.clone()]);
            assert_eq!(written, model, "seed {seed}");
            match sink.as_run().filter(|_| !filled && rng.bool()) {
                Some(run) => run.copy_from_slice(&stored[span]),
                None if filled => sink.fill(&element),
                None => sink.gather(&stored[span]),
            }
            seen.push(number);
        }
        assert_eq!(out, expected, "seed {seed}");
        assert!(seen.is_sorted_by(|a, b| a < b) && seen.len() as u64 == plan.tile_count(), "seed {seed}");
    }
}

#[test]
fn slabs_read_and_write_as_a_loop_would() {
    for seed in 0..600 {
        let rng = &mut Rng::with_seed(seed);
        let rank = rng.usize(..4);
        let most = [0, 3000, 60, 16][rank];
        let shape: Vec<u64> = (0..rank).map(|_| rng.u64(1..most)).collect();
        let size = [1, 4, 8, 600, 3000][rng.usize(..5)];
        let mut strides = strides(&shape, size);
        // Records have other variables between them.
        if let Some(record) = strides.first_mut().filter(|_| rng.bool()) {
            *record += [4, 1000, 5000][rng.usize(..3)];
        }
        let selection: Selection = shape.iter().map(|&extent| random_axis(rng, extent)).collect();
        let last: Vec<u64> = shape.iter().map(|extent| extent - 1).collect();
        let mut stored = vec![0; offset(&last, &strides) + size];
        repeat_into(&mut stored, &noise(rng, 4099));
        let offsets: Vec<usize> = points(&selection).iter().map(|point| offset(point, &strides)).collect();
        let slabs = Slabs::new(&selection, &strides, size);
        let read = |stored: &Vec<u8>, at: u64, out: &mut [u8]| {
            out.copy_from_slice(&stored[at as usize..][..out.len()]);
            Ok(())
        };

        let mut values = vec![0; offsets.len() * size];
        slabs.read(&mut values, |at, out| read(&stored, at, out)).unwrap();
        assert!(
            offsets.iter().zip(values.chunks(size)).all(|(&at, value)| *value == stored[at..at + size]),
            "seed {seed}"
        );

        repeat_into(&mut values, &noise(rng, 1009));
        let mut model = stored.clone();
        offsets
            .iter()
            .zip(values.chunks(size))
            .for_each(|(&at, value)| model[at..at + size].copy_from_slice(value));
        let write = |stored: &mut Vec<u8>, at: u64, bytes: &[u8]| {
            stored[at as usize..][..bytes.len()].copy_from_slice(bytes);
            Ok(())
        };
        slabs.write(&values, &mut stored, |stored, at, out| read(stored, at, out), write).unwrap();
        assert!(stored == model, "seed {seed}");
    }
}

#[test]
fn slabs_merge_near_elements_and_skip_far_gaps() {
    let cost = |axes: [Axis; 2]| {
        let selection: Selection = axes.into_iter().collect();
        let (calls, bytes) = (AtomicUsize::new(0), AtomicUsize::new(0));
        let mut out = vec![0; selection.shape().iter().product::<u64>() as usize * 4];
        let count = |_, out: &mut [u8]| {
            calls.fetch_add(1, Ordering::Relaxed);
            bytes.fetch_add(out.len(), Ordering::Relaxed);
            Ok(())
        };
        Slabs::new(&selection, &[40_000, 4], 4).read(&mut out, count).unwrap();
        (calls.into_inner(), bytes.into_inner())
    };
    assert_eq!(cost([Axis::range(0, 100), Axis::range(0, 10_000)]), (1, 4_000_000));
    assert_eq!(cost([Axis::range(0, 100), Axis::range(7, 1)]), (100, 400));
    assert!(cost([Axis::range(0, 100), Axis::Slice { start: 0, step: 2, count: 5000 }]).0 <= 20);
}

#[test]
fn sorted_sinks_are_the_same_tiles_in_order_of_key() {
    for seed in 0..300 {
        let rng = &mut Rng::with_seed(seed);
        let chunk: Vec<u64> = (0..rng.usize(..4)).map(|_| rng.u64(1..4)).collect();
        let selection: Selection = chunk.iter().map(|_| random_axis(rng, 12)).collect();
        let (plan, mut out) = (Plan::new(&selection, &chunk, 1), vec![0; points(&selection).len()]);
        let key = |chunk: &[u64]| chunk.iter().fold(0, |key, at| (key * 5 + at) % 7);
        let mut expected: Vec<_> = plan.tiles().map(|tile| tile.chunk().to_vec()).collect();
        expected.sort_by_key(|chunk| key(chunk));
        assert!(
            plan.sinks_by_key(&mut out, key).map(|sink| sink.tile().chunk().to_vec()).eq(expected),
            "seed {seed}"
        );
    }
}

#[test]
fn blocks_touch_the_chunks_that_their_indices_do() {
    let rng = &mut Rng::with_seed(1);
    for _ in 0..20_000 {
        let (len, chunk) = (rng.u64(2..12), rng.u64(1..9));
        let axis = Axis::blocks(rng.u64(..20), len + rng.u64(1..20), len, rng.u64(1..150));
        let tiles = |axis: Axis| -> Vec<_> {
            let plan = Plan::new(&[axis].into_iter().collect(), &[chunk], 1);
            plan.tiles().map(|tile| (tile.chunk()[0], tile.element_count(), tile.span())).collect()
        };
        assert_eq!(tiles(axis.clone()), tiles(Axis::List(axis.indices().collect())), "{axis:?} by {chunk}");
    }
    let vast = |stride| [Axis::blocks(0, stride, 2, 1 << 40)].into_iter().collect();
    assert_eq!(Plan::new(&vast(4), &[1024], 1).tile_count(), 1 << 31);
    assert_eq!(Plan::new(&vast(4096), &[1024], 1).tile_count(), 1 << 39);
}

#[test]
fn bands_make_up_their_selection_in_order() {
    let rng = &mut Rng::with_seed(7);
    for _ in 0..2000 {
        let shape: Vec<u64> = (0..rng.usize(..4)).map(|_| rng.u64(1..14)).collect();
        let chunk: Vec<u64> = shape.iter().map(|&extent| rng.u64(1..=extent)).collect();
        let selection: Selection = shape.iter().map(|&extent| random_axis(rng, extent)).collect();
        let found = bands(&selection, &chunk, rng.u64(1..60));
        assert_eq!(found.iter().flat_map(points).collect::<Vec<_>>(), points(&selection), "{selection:?}");
    }
}
