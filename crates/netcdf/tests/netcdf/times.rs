//! What a classic file's time of change is taken to say.

use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use esker_error::{ErrorKind, Result};
use esker_netcdf::{Access, File, Kind, Options, Type, repair_classic};
use esker_store::faults::Injector;
use esker_store::{Origin, Store};

use crate::{all, put, variable};

type Hook = Box<dyn FnMut() + Send>;

/// A file as one boot of a machine sees it.
struct Dated {
    inner: Arc<Injector>,
    boot: u64,
    modified: Duration,
    /// Runs after each long read.
    hook: Mutex<Hook>,
}

fn dated(
    inner: &Arc<Injector>,
    boot: u64,
    later: u64,
    hook: impl FnMut() + Send + 'static,
) -> Arc<dyn Store> {
    let modified = Duration::from_secs(SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs() + later);
    Arc::new(Dated { inner: inner.clone(), boot, modified, hook: Mutex::new(Box::new(hook)) })
}

impl Store for Dated {
    fn name(&self) -> String {
        "dated".into()
    }

    fn size(&self) -> Result<u64> {
        self.inner.size()
    }

    fn read_up_to(&self, offset: u64, out: &mut [u8]) -> Result<usize> {
        let len = self.inner.read_up_to(offset, out);
        if out.len() > 100_000 {
            self.hook.lock().unwrap()();
        }
        len
    }

    fn write_at(&self, offset: u64, bytes: &[u8]) -> Result<()> {
        self.inner.write_at(offset, bytes)
    }

    fn set_size(&self, size: u64) -> Result<()> {
        self.inner.set_size(size)
    }

    fn outlives_power(&self) -> bool {
        true
    }

    fn origin(&self) -> Option<Origin> {
        let modified = self.modified + Duration::from_nanos(self.inner.steps() as u64 + 1);
        Some(Origin { file: 1, boot: self.boot, modified, has_holes: true })
    }
}

fn create(len: Option<u64>) -> (Arc<Injector>, File) {
    let store = Injector::new(Vec::new());
    let file = File::create_in(store.clone(), Kind::Classic, &Options::default()).unwrap();
    let axes = [file.root().add_dimension("x", len).unwrap()];
    file.root().add_variable("v", &Type::Int, &axes).unwrap();
    file.commit().unwrap();
    (store, file)
}

fn open(store: Arc<dyn Store>, access: Access) -> Result<File> {
    File::from_store(store, access, &Options::default())
}

#[test]
fn a_touch_does_not_turn_lost_records_into_zeros() {
    let (store, file) = create(None);
    file.close().unwrap();
    let end = store.size().unwrap();
    let file = open(dated(&store, 1, 0, || ()), Access::Edit).unwrap();
    for record in 0..4 {
        put(&variable(&file.root(), "v"), &[record], &[1], [7]);
        file.commit().unwrap();
    }
    let store = Injector::new(store.to_vec());
    store.write_at(end + 8, &[0; 8]).unwrap();
    let values =
        |boot, later| open(dated(&store, boot, later, || ()), Access::Read).map(|it| all(&it.root(), "v"));
    assert_eq!(values(1, 300).unwrap(), [7, 7, 0, 0]);
    assert_eq!(values(2, 0).unwrap(), [7]);
    assert!(values(2, 300).unwrap_err().to_string().contains("`esker repair` drops"));
    let note = repair_classic(&dated(&store, 2, 300, || ())).unwrap().unwrap();
    assert!(note.starts_with("dropped records 1 to 3"));
    assert_eq!(values(2, 300).unwrap(), [7]);
}

#[test]
fn a_read_has_the_values_of_one_commit_or_fails() {
    const LEN: usize = 66_000;
    for (commits, expected) in [(2, Ok(vec![2; LEN])), (i32::MAX, Err(ErrorKind::Expired))] {
        let ((store, writer), mut last) = (create(Some(LEN as u64)), 0);
        let overwrite = move || {
            if last < commits {
                last += 1;
                let target = variable(&writer.root(), "v");
                match commits {
                    2 => put(&target, &[0], &[LEN as u64], vec![last; LEN]),
                    _ => put(&target, &[0], &[1], [last]),
                }
                writer.commit().unwrap();
            }
        };
        let reader = open(dated(&store, 1, 300, overwrite), Access::Read).unwrap();
        let read = variable(&reader.root(), "v").read_all();
        assert!(read.map(|it| crate::numbers(&it)).map_err(|error| error.kind()) == expected);
    }
}
