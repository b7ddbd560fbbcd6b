//! Values go from the file to a caller's buffer without a second copy in memory.

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use esker::{Complex, Storage, hdf5, netcdf};

struct Watched;

static LARGEST: AtomicUsize = AtomicUsize::new(0);

// SAFETY: the system's allocator does all the work.
unsafe impl GlobalAlloc for Watched {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        LARGEST.fetch_max(layout.size(), Relaxed);
        // SAFETY: the caller keeps the same contract.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: as above.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Watched = Watched;

const COUNT: usize = 1 << 21;

#[track_caller]
fn allocates_little(work: impl FnOnce() -> esker::Result<()>) {
    LARGEST.store(0, Relaxed);
    work().unwrap();
    let largest = LARGEST.load(Relaxed);
    assert!(largest <= COUNT, "{largest} bytes were allocated at once");
}

#[test]
fn a_read_into_a_buffer_allocates_nothing_of_its_size() -> esker::Result<()> {
    let folder = tempfile::tempdir()?;
    let (path, mut reals) = (folder.path().join("a.h5"), vec![1.5f32; COUNT]);
    let (mut waves, mut wider) = (vec![Complex::<f32>::I; COUNT], vec![0f64; COUNT]);
    let file = hdf5::File::create(&path)?;
    file.root().new_dataset().create_from("reals", &reals)?;
    file.root().new_dataset().create_from("waves", &waves)?;
    file.close()?;
    let root = hdf5::File::open(&path)?.root();
    allocates_little(|| root.dataset("reals")?.read_into(.., &mut reals));
    allocates_little(|| root.dataset("waves")?.read_into(.., &mut waves));
    allocates_little(|| root.dataset("reals")?.read_into(.., &mut wider));
    assert_eq!(wider[COUNT - 1], 1.5);

    for kind in [netcdf::Kind::Classic, netcdf::Kind::Netcdf4] {
        let path = folder.path().join(format!("{kind:?}.nc"));
        let file = netcdf::File::create(&path, kind)?;
        file.root().create_dimension("x", Some(COUNT as u64))?;
        file.root().create_variable::<f32>("reals", &["x"], &Storage::default())?.write(.., &reals)?;
        file.close()?;
        allocates_little(|| netcdf::File::open(&path)?.root().variable("reals")?.read_into(.., &mut reals));
    }
    Ok(())
}
