//! What netCDF-C needs of the scales in order to change a dimension: lists of users, and ids that differ.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use esker_array::Datatype;
use esker_hdf5::scales::{self, REFERENCE_LIST, User};
use esker_hdf5::{Dataspace, Order};
use esker_netcdf::{Access, Dimension, File, Kind, Type};

use crate::{Image, create, ints, outline};

/// Checks that each scale in the root lists just the axes that name it, and counts those.
fn listed(image: &Arc<Image>) -> usize {
    let file = image.snapshot().open(Access::Read);
    let root = file.hdf5().unwrap().root();
    let (mut named, mut listed) = (Vec::new(), Vec::new());
    for link in root.links(Order::Name).unwrap() {
        let object = root.follow(&link).unwrap();
        let address = object.address();
        for (axis, list) in (0..).zip(scales::attached(&object).unwrap()) {
            named.extend(list.into_iter().map(|scale| (scale, User { address, axis })));
        }
        listed.extend(scales::users(&object).unwrap().into_iter().map(|user| (address, user)));
    }
    named.sort();
    listed.sort();
    assert_eq!(listed, named);
    listed.len()
}

fn add(file: &File, numbers: std::ops::Range<usize>, axes: &[Dimension]) {
    numbers.for_each(|n| drop(file.root().add_variable(format!("v{n}"), &Type::Int, axes).unwrap()));
}

#[test]
fn every_commit_lists_the_users() {
    let (image, file) = create(Kind::Netcdf4);
    let root = file.root();
    let axes = ["y", "x"].map(|name| root.add_dimension(name, Some(2)).unwrap());
    let committed = || file.commit().map(|()| listed(&image)).unwrap();
    let grid = root.add_variable("grid", &Type::Int, &axes).unwrap();
    let square = root.add_variable("square", &Type::Int, &[axes[1].clone(), axes[1].clone()]).unwrap();
    assert_eq!(committed(), 4);
    root.add_variable("x", &Type::Int, &axes[1..]).unwrap();
    assert_eq!(committed(), 4);
    // A coordinate variable has no scales.
    grid.rename("y").unwrap();
    assert_eq!(committed(), 2);
    axes[1].rename("z").unwrap();
    grid.rename("grid").unwrap();
    assert_eq!(committed(), 5);
    // A new fill value takes a new dataset.
    for fill in 0..2 {
        square.attributes().set("_FillValue", &Type::Int, &ints([fill])).unwrap();
        file.end_definitions(None).unwrap();
    }
    assert_eq!(committed(), 5);
    add(&file, 0..3, &axes);
    file.end_definitions(None).unwrap();
    file.rollback().unwrap();
    add(&file, 0..1, &axes);
    assert_eq!(committed(), 7);
}

#[test]
fn a_long_list_grows_at_the_cost_of_what_is_added() {
    let (image, file) = create(Kind::Netcdf4);
    let x = file.root().add_dimension("x", Some(1)).unwrap();
    let axes = vec![x; 20];
    add(&file, 0..20, &axes);
    file.commit().unwrap();
    // The list outgrows its room twice.
    let mut written = Vec::new();
    for n in 20..450 {
        add(&file, n..n + 1, &axes);
        image.written.store(0, Relaxed);
        file.commit().unwrap();
        written.push(image.written.load(Relaxed));
    }
    assert_eq!(written.iter().filter(|&&bytes| bytes > 60_000).count(), 3, "{written:?}");
    assert_eq!(listed(&image), 9000);

    add(&file, 450..451, &axes);
    file.rollback().unwrap();
    add(&file, 450..452, &axes);
    file.commit().unwrap();
    assert_eq!(listed(&image), 9040);

    let killed = image.snapshot();
    let next = killed.open(Access::Edit);
    add(&next, 452..453, &next.root().dimensions().unwrap());
    next.close().unwrap();
    file.close().unwrap();
    assert_eq!((listed(&image), listed(&killed)), (9040, 9041));
}

#[test]
fn the_first_commit_lists_what_an_earlier_release_left_unlisted() {
    let (image, file) = create(Kind::Netcdf4);
    add(&file, 0..2, &[file.root().add_dimension("x", Some(1)).unwrap()]);
    file.commit().unwrap();
    let stored = file.hdf5().unwrap();
    scales::set_users(&stored.root().get(b"x").unwrap(), &[]).unwrap();
    stored
        .root()
        .set_attribute(REFERENCE_LIST, &Datatype::I32.into(), &Dataspace::scalar(), &ints([0]))
        .unwrap();
    stored.commit().unwrap();

    let left = image.snapshot();
    assert!(left.open(Access::Read).root().attributes().list().unwrap().is_empty());
    let next = left.open(Access::Edit);
    next.commit().unwrap();
    assert_eq!(listed(&left), 2);
    assert!(next.hdf5().unwrap().root().attribute(REFERENCE_LIST).unwrap().is_none());
}

#[test]
fn dimensions_that_state_one_id_keep_their_own_across_a_rollback() {
    let (image, file) = create(Kind::Netcdf4);
    file.root().add_dimension("x", Some(2)).unwrap();
    file.root().add_group("g").unwrap().add_dimension("y", Some(2)).unwrap();
    file.commit().unwrap();
    let y = file.hdf5().unwrap().root().get(b"g/y").unwrap();
    y.set_attribute(b"_Netcdf4Dimid", &Datatype::I32.into(), &Dataspace::scalar(), &ints([0])).unwrap();
    file.close().unwrap();

    for inner_first in [false, true] {
        let image = image.snapshot();
        let file = image.open(Access::Edit);
        let group = file.root().group("g").unwrap().unwrap();
        let mut names = ["x", "y"];
        names.rotate_left(usize::from(inner_first));
        let axes = names.map(|name| group.visible_dimension(name).unwrap().unwrap());
        let ids = || axes.each_ref().map(|axis| axis.id().unwrap());
        assert_eq!(ids(), [0, 1]);
        group.add_variable("dropped", &Type::Int, &axes).unwrap();
        file.rollback().unwrap();
        assert!(file.dimension_by_id(1).unwrap().unwrap() == axes[1]);
        assert_eq!(ids(), [0, 1]);
        group.add_variable("v", &Type::Int, &axes).unwrap();
        file.close().unwrap();
        let group = image.open(Access::Read).root().group("g").unwrap().unwrap();
        assert_eq!(outline(&group), [format!("v({})", names.join(","))]);
    }
}
