//! What becomes of objects whose links are removed or moved.

use std::sync::Arc;

use esker_array::{Datatype, Selection};
use esker_error::ErrorKind;
use esker_hdf5::{DatasetSpec, Dataspace, File, Group, Options};
use esker_store::{Access, Memory};

use crate::workload::{STOCK, faults};

fn open(store: &Arc<Memory>, access: Access) -> File {
    File::from_store(store.clone(), access, &Options::default()).unwrap()
}

fn add_group(parent: &Group, name: &str) -> Group {
    let group = parent.file().create_group(false).unwrap();
    parent.insert(name.as_bytes(), &group).unwrap();
    group
}

fn refusal(file: &File, address: u64) -> Option<ErrorKind> {
    file.object_at(address).err().map(|error| error.kind())
}

#[test]
fn the_address_of_a_deleted_object_leads_nowhere_but_for_a_reader_of_an_earlier_commit() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("a.h5");
    let file = File::open_with(&path, Access::Create, &Options::default()).unwrap();
    let dataset = file.create_dataset(&DatasetSpec::new(Datatype::U8, Dataspace::fixed(&[3]))).unwrap();
    dataset.write_from(&Selection::all(&[3]), &[1, 2, 3]).unwrap();
    add_group(&file.root(), "group").insert(b"data", &dataset).unwrap();
    add_group(&file.root(), "last");
    let address = dataset.address();
    drop(dataset);
    file.commit().unwrap();

    let reader = File::open(&path).unwrap();
    file.root().remove(b"group").unwrap();
    file.commit().unwrap();
    assert_eq!(refusal(&file, address), Some(ErrorKind::NotFound));
    let seen = reader.object_at(address).unwrap().into_dataset().unwrap();
    assert_eq!(seen.read(&Selection::all(&[3])).unwrap().bytes, [1, 2, 3]);
    assert!(reader.refresh().unwrap());
    assert_eq!(refusal(&reader, address), Some(ErrorKind::NotFound));
    file.close().unwrap();
    assert_eq!(refusal(&File::open(&path).unwrap(), address), Some(ErrorKind::NotFound));
}

#[test]
fn a_header_of_the_oldest_version_is_erased_too() {
    let store = Arc::new(Memory::new(STOCK.to_vec()));
    let file = open(&store, Access::Edit);
    let address = file.root().get(b"d0").unwrap().address();
    file.root().remove(b"d0").unwrap();
    file.close().unwrap();
    assert_eq!(refusal(&open(&store, Access::Read), address), Some(ErrorKind::NotFound));
    assert_eq!(faults(store), [""; 0]);
}

#[test]
fn a_group_cannot_be_moved_below_itself_by_any_name() {
    let file = open(&Arc::new(Memory::default()), Access::Create);
    let root = file.root();
    let (top, other) = (add_group(&root, "top"), add_group(&root, "other"));
    let inner = add_group(&add_group(&top, "middle"), "inner");
    let refusal = |name: &[u8], to| root.move_link(name, to, b"moved").err().map(|error| error.kind());
    assert_eq!([refusal(b"top", &top), refusal(b"top", &inner)], [Some(ErrorKind::Misuse); 2]);

    // The handle on `inner` still has the path that it was made with.
    top.move_link(b"middle", &other, b"middle").unwrap();
    assert_eq!([refusal(b"other", &inner), refusal(b"top", &inner)], [Some(ErrorKind::Misuse), None]);
    assert!(root.get(b"other/middle/inner/moved").unwrap() == *top);
}
