//! Lists whose heap objects are shared, as only damage makes them.

use std::sync::Arc;

use esker_array::{Datatype, Elements, Selection};
use esker_error::ErrorKind;
use esker_hdf5::{DatasetSpec, Dataspace, File, Options};
use esker_store::{Access, Memory, Store};

use crate::workload::faults;

#[test]
fn lists_that_double_at_every_level_are_refused() {
    let (mut datatype, mut values) = (Datatype::sequence(Datatype::U8), Elements::default());
    values.push_slot(2, &[7, 7]);
    for _ in 0..40 {
        // Each list holds the one before it, and an empty one.
        let items = [&std::mem::take(&mut values.bytes)[..], &[0; 16]].concat();
        values.push_slot(2, &items);
        datatype = Datatype::sequence(datatype);
    }
    let (store, all) = (Arc::new(Memory::default()), Selection::all(&[1]));
    let file = File::from_store(store.clone(), Access::Create, &Options::default()).unwrap();
    let dataset = file.create_dataset(&DatasetSpec::new(datatype, Dataspace::fixed(&[1]))).unwrap();
    file.root().insert(b"lists", &dataset).unwrap();
    dataset.write(&all, &values).unwrap();
    assert_eq!(dataset.read(&all).unwrap().heap.len(), values.heap.len());
    file.close().unwrap();

    let mut bytes = vec![0; store.size().unwrap() as usize];
    store.read_at(0, &mut bytes).unwrap();
    let is_list = |&at: &usize| bytes[at..].starts_with(&[32, 0, 0, 0, 0, 0, 0, 0, 2, 0, 0, 0]);
    let lists: Vec<usize> = (0..bytes.len()).filter(is_list).collect();
    assert_eq!(lists.len(), 40);
    lists.into_iter().for_each(|at| bytes.copy_within(at + 8..at + 24, at + 24));

    let store = Arc::new(Memory::new(bytes));
    assert!(faults(store.clone())[0].contains("twice"));
    let file = File::from_store(store, Access::Edit, &Options::default()).unwrap();
    let dataset = file.root().get(b"lists").unwrap().into_dataset().unwrap();
    assert_eq!(dataset.read(&all).unwrap_err().kind(), ErrorKind::Damaged);
    dataset.write(&all, &values).unwrap();
    assert_eq!(dataset.read(&all).unwrap().heap.len(), values.heap.len());
}
