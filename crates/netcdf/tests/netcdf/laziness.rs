use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use esker_array::Selection;
use esker_netcdf::{Access, File, Kind, Type};

use crate::{Image, create, numbers, put, variable};

/// The reads to open a file of `count` variables, then to get at one, and the bytes written to commit one more.
fn costs(count: i32) -> [usize; 3] {
    let (image, file) = create(Kind::Netcdf4);
    let root = file.root();
    let axes = [root.add_dimension("t", None).unwrap(), root.add_dimension("x", Some(2)).unwrap()];
    for n in 0..count {
        let added = root.add_variable(format!("v{n}"), &Type::Int, &axes).unwrap();
        added.attributes().set_text("units", "K").unwrap();
        put(&added, &[0, 0], &[1, 2], [n, n]);
    }
    file.close().unwrap();

    let image = image.snapshot();
    let file = image.open(Access::Read);
    let opening = image.reads.swap(0, Relaxed);
    let found = variable(&file.root(), "v77");
    assert_eq!(found.attributes().get("units").unwrap().unwrap().text().unwrap(), "K");
    assert_eq!(found.dimensions().unwrap()[1].name().unwrap(), "x");
    assert_eq!(numbers(&found.read(&Selection::block(&[0, 1], &[1, 1])).unwrap()), [77]);
    assert!(file.root().variable("absent").unwrap().is_none());
    let finding = image.reads.load(Relaxed);

    let file = image.open(Access::Edit);
    let axes = file.root().dimensions().unwrap();
    file.root().add_variable("first", &Type::Int, &axes).unwrap();
    file.commit().unwrap();
    image.written.store(0, Relaxed);
    file.root().add_variable("second", &Type::Int, &axes).unwrap();
    file.commit().unwrap();
    [opening, finding, image.written.load(Relaxed)]
}

#[test]
fn cost_follows_what_is_touched() {
    let (few, many) = (costs(200), costs(2000));
    assert!(few[0] <= 4 && many[0] == few[0], "{few:?} {many:?}");
    assert!(many[1] <= few[1] + 20, "{few:?} {many:?}");
    assert!(many[2] <= 2 * few[2], "{few:?} {many:?}");
}

/// A file of 200 growing variables, each with so many attributes.
fn described(attributes: usize) -> (Arc<Image>, File) {
    let (image, file) = create(Kind::Netcdf4);
    let axes = [file.root().add_dimension("t", None).unwrap()];
    for n in 0..200 {
        let added = file.root().add_variable(format!("v{n}"), &Type::Int, &axes).unwrap();
        (0..attributes).for_each(|m| added.attributes().set_text(format!("note{m}"), "some text").unwrap());
    }
    (image, file)
}

#[test]
fn a_variable_that_grows_pays_nothing_for_its_attributes() {
    let [bare, rich] = [0, 30].map(|attributes| {
        let (image, file) = described(attributes);
        for record in 0..4 {
            image.reads.store(0, Relaxed);
            image.written.store(0, Relaxed);
            file.root().variables().unwrap().iter().for_each(|it| put(it, &[record], &[1], [7]));
            file.commit().unwrap();
        }
        [image.reads.load(Relaxed), image.written.load(Relaxed)]
    });
    assert!(rich[0] <= bare[0] + 20 && rich[1] <= bare[1] + 200 * 500, "{bare:?} {rich:?}");
}

#[test]
fn a_whole_header_takes_far_fewer_reads_than_it_has_variables() {
    for attributes in [0, 12, 30] {
        let (image, file) = described(attributes);
        file.close().unwrap();
        let image = image.snapshot();
        for found in image.open(Access::Read).root().variables().unwrap() {
            assert_eq!(found.attributes().list().unwrap().len(), attributes);
        }
        let (reads, size) = (image.reads.load(Relaxed), image.memory.to_vec().len());
        assert!(reads < 30 + size / 8192, "{reads} reads of {size} bytes");
    }
}

#[test]
fn an_id_costs_far_fewer_reads_than_there_are_variables_before_it() {
    let (image, file) = create(Kind::Netcdf4);
    let root = file.root();
    let axes = [root.add_dimension("y", Some(2)).unwrap(), root.add_dimension("x", Some(2)).unwrap()];
    for n in 0..400 {
        root.add_variable(format!("v{n}"), &Type::Int, &axes).unwrap();
        if n % 100 == 0 {
            root.add_dimension(format!("bare{n}"), Some(3)).unwrap();
            root.add_group(format!("g{n}")).unwrap().add_group("inner").unwrap();
            file.commit().unwrap();
        }
    }
    file.close().unwrap();

    let image = image.snapshot();
    let root = image.open(Access::Read).root();
    assert_eq!(variable(&root, "v399").id().unwrap(), 399);
    assert_eq!(variable(&root, "v101").id().unwrap(), 101);
    assert_eq!(root.group("g200").unwrap().unwrap().id().unwrap(), 5);
    let reads = image.reads.load(Relaxed);
    assert!(reads < 150, "{reads}");
}
