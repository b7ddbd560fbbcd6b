use std::sync::Arc;

use esker_array::datatype::ReferenceKind;
use esker_array::{Datatype, Selection};
use esker_error::ErrorKind;
use esker_store::{Access, Memory};

use crate::*;

fn new_file() -> File {
    File::from_store(Arc::new(Memory::default()), Access::Create, &Options::default()).unwrap()
}

fn get(file: &File, path: &str) -> Object {
    file.root().get(path.as_bytes()).unwrap()
}

fn add_group(parent: &Group, name: &str) -> Group {
    let group = parent.file().create_group(false).unwrap();
    parent.insert(name.as_bytes(), &group).unwrap();
    group
}

fn refer(from: &Object, name: &str, to: &Object) {
    let element = to.address().to_le_bytes().to_vec().into();
    from.set_attribute(name.as_bytes(), &Datatype::OBJECT_REFERENCE.into(), &Dataspace::scalar(), &element)
        .unwrap();
}

fn referent(from: &Object, name: &str) -> Option<Object> {
    let element = from.attribute(name.as_bytes()).unwrap().unwrap().data;
    let reference = from.file().decode_reference(ReferenceKind::Object, &element).unwrap()?;
    Some(from.file().dereference(&reference).unwrap())
}

/// `/tree` has a cycle, a dataset with two names, soft links, and references both into it and to `/outside`.
fn sample() -> (File, Group) {
    let file = new_file();
    let (tree, outside) = (add_group(&file.root(), "tree"), add_group(&file.root(), "outside"));
    let inner = add_group(&tree, "inner");
    let data = file.create_dataset(&DatasetSpec::new(Datatype::U8, Dataspace::fixed(&[3]))).unwrap();
    data.write_from(&Selection::all(&[3]), &[1, 2, 3]).unwrap();
    tree.insert(b"data", &data).unwrap();
    inner.insert(b"again", &data).unwrap();
    inner.insert(b"up", &tree).unwrap();
    add_group(&outside, "mark");
    tree.insert_link(b"soft", Target::Soft("/outside".into())).unwrap();
    tree.insert_link(b"dangling", Target::Soft("/nowhere".into())).unwrap();
    refer(&tree, "near", &data);
    refer(&tree, "far", &outside);
    (file, tree)
}

/// A new file with a copy of the sample at `/copy`, reopened.
fn copied(options: CopyOptions) -> File {
    let ((_source, tree), target) = (sample(), new_file());
    tree.copy_to(&target.root(), b"copy", options).unwrap();
    let store = target.store().unwrap();
    target.close().unwrap();
    File::from_store(store, Access::Read, &Options::default()).unwrap()
}

fn is_soft(file: &File, name: &[u8]) -> bool {
    matches!(get(file, "copy").into_group().unwrap().link(name).unwrap().unwrap().target, Target::Soft(_))
}

#[test]
fn sharing_and_cycles_are_kept_and_references_out_of_the_copy_are_null() {
    let file = copied(CopyOptions::default());
    let (copy, data) = (get(&file, "copy"), get(&file, "copy/data"));
    assert!(get(&file, "copy/inner/up") == copy && get(&file, "copy/inner/again") == data);
    assert!(referent(&copy, "near") == Some(data.clone()) && referent(&copy, "far").is_none());
    assert!(is_soft(&file, b"soft") && data.link_count().unwrap() == 2);
    assert_eq!(data.into_dataset().unwrap().read(&Selection::all(&[3])).unwrap().bytes, [1, 2, 3]);
}

#[test]
fn a_shallow_copy_has_empty_groups() {
    let file = copied(CopyOptions { shallow: true, without_attributes: true, ..CopyOptions::default() });
    assert_eq!(get(&file, "copy/inner").into_group().unwrap().link_total().unwrap(), 0);
    assert_eq!(get(&file, "copy").attribute_count().unwrap(), 0);
}

#[test]
fn expanding_copies_what_links_and_references_point_to() {
    for expand_soft in [false, true] {
        let file = copied(CopyOptions { expand_soft, expand_references: true, ..CopyOptions::default() });
        let far = referent(&get(&file, "copy"), "far").unwrap().into_group().unwrap();
        assert!(far.link(b"mark").unwrap().is_some() && far.link_count().unwrap() == 1);
        assert!(is_soft(&file, b"soft") != expand_soft && is_soft(&file, b"dangling"));
        assert_eq!(file.root().link_total().unwrap(), if expand_soft { 1 } else { 2 });
    }
}

#[test]
fn a_group_copies_into_itself_once_and_its_references_stay() {
    let (file, tree) = sample();
    let copy = tree.copy_to(&tree, b"copy", CopyOptions::default()).unwrap();
    assert!(referent(&copy, "far") == Some(get(&file, "outside")));
    assert!(copy.into_group().unwrap().link(b"copy").unwrap().is_none());
    let again = tree.copy_to(&tree, b"copy", CopyOptions::default());
    assert_eq!(again.err().map(|error| error.kind()), Some(ErrorKind::Exists));
}

#[test]
fn a_region_survives_its_reference_and_takes_writes() {
    let file = new_file();
    let data = file.create_dataset(&DatasetSpec::new(Datatype::U8, Dataspace::fixed(&[2, 3]))).unwrap();
    let ragged = Region::Blocks { rank: 2, corners: vec![0, 1, 0, 2, 1, 0, 1, 0] };
    let points = Region::Points { rank: 2, coordinates: vec![1, 2, 0, 0, 1, 1] };
    for (region, values) in [(ragged, vec![1, 2, 3]), (points, vec![4, 5, 6])] {
        let reference = Reference::to(&data, Referent::Region(region.clone()));
        for kind in [ReferenceKind::Region, ReferenceKind::Revised(2)] {
            let element = file.encode_reference(kind, &reference).unwrap();
            assert_eq!(file.decode_reference(kind, &element).unwrap().as_ref(), Some(&reference));
        }
        data.write_region(&region, &values.clone().into()).unwrap();
        assert_eq!(data.read_region(&region).unwrap().bytes, values);
    }
    assert_eq!(data.read_region(&Region::All).unwrap().bytes, [5, 1, 2, 3, 6, 4]);
    assert_eq!(
        data.read_region(&Region::block(&[1, 1], &[1, 3])).unwrap_err().kind(),
        ErrorKind::OutOfBounds
    );
}
