//! A long series costs no more to hold, and no more to search, than a short one.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::path::Path;

use esker_error::Result;
use esker_series::{Access, Options, Role, Series, Type, Value};

thread_local! {
    /// The bytes that this thread holds, and all that it has asked for.
    static BYTES: Cell<(isize, isize)> = const { Cell::new((0, 0)) };
}

struct Counting;

// SAFETY: it passes every call on to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let (held, asked) = BYTES.get();
        BYTES.set((held + layout.size() as isize, asked + layout.size() as isize));
        // SAFETY: the caller's promises are the same.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        let (held, asked) = BYTES.get();
        BYTES.set((held - layout.size() as isize, asked));
        // SAFETY: as above.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

fn writer(path: &Path, access: Access) -> Result<Series> {
    Series::open(path, access, Options::default()).and_then(|series| series.make_linear().map(|()| series))
}

fn time(index: u64) -> Value {
    Value::new(Type::F64, &(index as f64).to_ne_bytes(), false)
}

fn write(series: &Series, indices: impl IntoIterator<Item = u64>) -> Result<()> {
    indices
        .into_iter()
        .try_for_each(|index| series.advance_to(index)?.set_attribute(b"time", time(index)).map(drop))
}

#[test]
fn a_closed_iteration_leaves_memory() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let series = writer(&folder.path().join("a.bp5"), Access::CreateLinear)?;
    let mut held = Vec::new();
    for index in 0..3000 {
        let rho = series.advance_to(index)?.part(Role::Meshes)?.member(b"rho")?;
        rho.define(Some(Type::U8), &[64], None)?;
        rho.store(Type::U8, None, &[64], Box::new([7; 64]))?;
        held.extend((index == 300 || index == 2999).then(|| BYTES.get().0));
    }
    assert!(held[1] - held[0] < 2000, "{held:?}");
    Ok(())
}

#[test]
fn finding_the_last_iteration_does_not_read_the_others() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let asked = [2_100, 16_436].map(|count| -> Result<isize> {
        let path = folder.path().join(format!("{count}.bp5"));
        write(&writer(&path, Access::CreateLinear)?, (0..count).map(|n| 10 * n))?;
        let before = BYTES.get().1;
        let series = Series::open(&path, Access::ReadOnly, Options::default())?;
        assert_eq!(series.with_indices(|indices| indices.len())?, count);
        assert_eq!(series.iteration(10 * count - 10)?.attribute(b"time")?, Some(time(10 * count - 10)));
        Ok(BYTES.get().1 - before)
    });
    let [short, long] = asked;
    assert!(long? < short? * 5 / 4);
    Ok(())
}

#[test]
fn runs_are_found_across_appends_jumps_and_repeats() -> Result<()> {
    let folder = tempfile::tempdir()?;
    for seed in 0..4 {
        let (mut random, path) = (fastrand::Rng::with_seed(seed), folder.path().join(format!("{seed}.bp5")));
        let mut model = std::collections::BTreeMap::new();
        for session in 0..5 {
            let series = writer(&path, Access::AppendLinear)?;
            let (first, stride) = (random.u64(..2000), random.u64(1..4));
            for index in (0..random.u64(1..600)).map(|n| first + n * stride) {
                series.advance_to(index)?.set_attribute(b"time", time(session))?;
                model.insert(index, session);
            }
        }
        let series = Series::open(&path, Access::ReadOnly, Options::default())?;
        assert!(series.with_indices(|indices| indices.iter().eq(model.keys().copied()))?);
        for (&index, &session) in model.iter().step_by(7) {
            assert_eq!(series.iteration(index)?.attribute(b"time")?, Some(time(session)));
        }
    }
    Ok(())
}
