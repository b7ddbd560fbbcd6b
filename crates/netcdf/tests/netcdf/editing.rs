use esker_array::Datatype;
use esker_hdf5::{DatasetSpec, Dataspace, scales};
use esker_netcdf::{Access, File, Kind, Type, status};

use crate::{Image, KINDS, all, create, ints, outline, put, status_of, variable};

fn users(file: &File, scale: &str) -> usize {
    scales::users(&file.hdf5().unwrap().root().get(scale.as_bytes()).unwrap()).unwrap().len()
}

#[test]
fn handles_outlive_a_rollback_unless_it_drops_them() {
    for kind in KINDS {
        let (_, file) = create(kind);
        let x = file.root().add_dimension("x", Some(1)).unwrap();
        let kept = file.root().add_variable("kept", &Type::Int, std::slice::from_ref(&x)).unwrap();
        file.commit().unwrap();
        kept.rename("x").unwrap();
        x.rename("y").unwrap();
        let dropped = file.root().add_variable("dropped", &Type::Int, &[]).unwrap();
        file.end_definitions(None).unwrap();
        file.rollback().unwrap();
        file.root().add_variable("dropped", &Type::Int, &[]).unwrap();
        assert_eq!((kept.name().unwrap(), x.name().unwrap()), ("kept".into(), "x".into()));
        assert_eq!(status_of(dropped.name()), status::ENOTVAR);
    }
}

#[test]
fn a_reader_sees_new_records_through_its_old_handles() {
    let folder = tempfile::tempdir().unwrap();
    for kind in KINDS {
        let path = folder.path().join(kind.name());
        let writer = File::create(&path, kind).unwrap();
        let t = writer.root().add_dimension("t", None).unwrap();
        let written = writer.root().add_variable("v", &Type::Int, &[t]).unwrap();
        writer.commit().unwrap();
        let reader = File::open(&path).unwrap();
        let (v, t) = (variable(&reader.root(), "v"), reader.root().dimension("t").unwrap().unwrap());
        put(&written, &[0], &[2], [1, 2]);
        assert!(!reader.refresh().unwrap());
        writer.commit().unwrap();
        assert_eq!(t.len().unwrap(), 0);
        assert!(reader.refresh().unwrap());
        assert_eq!((t.len().unwrap(), v.read_all().unwrap()), (2, ints([1, 2])));
    }
}

#[test]
fn the_fill_value_can_change_until_the_first_write() {
    let (image, file) = create(Kind::Netcdf4);
    let x = [file.root().add_dimension("x", Some(2)).unwrap()];
    let added = ["x", "v"].map(|name| file.root().add_variable(name, &Type::Int, &x).unwrap());
    file.commit().unwrap();
    added[0].attributes().set("_FillValue", &Type::Int, &ints([5])).unwrap();
    put(&added[0], &[0], &[1], [1]);
    assert_eq!(status_of(added[0].attributes().set("_FillValue", &Type::Int, &ints([6]))), status::ELATEFILL);
    file.close().unwrap();
    let file = image.open(Access::Read);
    assert_eq!(
        (outline(&file.root()), all(&file.root(), "x")),
        (vec!["x(x)".into(), "v(x)".into()], vec![1, 5])
    );
    assert_eq!(users(&file, "x"), 1);
}

#[test]
fn plain_hdf5_gets_phony_dimensions_that_an_edit_keeps() {
    let image = Image::of(Vec::new());
    let plain = esker_hdf5::File::from_store(image.clone(), Access::Create, &Default::default()).unwrap();
    let (root, inner) = (plain.root(), plain.create_group(false).unwrap());
    root.insert(b"g", &inner).unwrap();
    inner.insert(b"up", &root).unwrap();
    let add = |group: &esker_hdf5::Group, name: &[u8], datatype, shape: &[u64]| {
        let dataset = plain.create_dataset(&DatasetSpec::new(datatype, Dataspace::fixed(shape))).unwrap();
        group.insert(name, &dataset).unwrap();
        dataset
    };
    add(&root, b"b", Datatype::I32, &[3, 3]);
    add(&root, b"a", Datatype::I32, &[2, 3]);
    add(&root, b"references", Datatype::OBJECT_REFERENCE, &[7]);
    let (user, scale) = (add(&inner, b"c", Datatype::I32, &[3, 4]), add(&inner, b"s", Datatype::I32, &[3]));
    scales::attach(&user, 0, &scale).unwrap();
    scales::set_label(&user, 1, b"wide").unwrap();
    assert_eq!(
        (scales::label(&user, 0).unwrap(), scales::label(&user, 1).unwrap()),
        ("".into(), "wide".into())
    );
    scales::attach(&user, 1, &scale).unwrap();
    scales::detach(&user, 1, &scale).unwrap();
    plain.close().unwrap();

    let expected = ["a(phony_dim_2,phony_dim_3)", "b(phony_dim_3,phony_dim_4)"];
    let file = image.open(Access::Edit);
    assert_eq!(outline(&file.root()), expected);
    assert_eq!(status_of(file.root().add_variable("references", &Type::Int, &[])), status::ENAMEINUSE);
    file.root().add_dimension("new", Some(3)).unwrap();
    file.close().unwrap();
    let root = image.open(Access::Read).root();
    assert_eq!(outline(&root), expected);
    let inner = root.group("g").unwrap().unwrap();
    assert_eq!(outline(&inner), ["c(s,phony_dim_1)", "s(s)"]);
    assert!(inner.groups().unwrap().is_empty());
}

#[test]
fn a_readers_handles_never_pass_to_what_takes_a_deleted_objects_place() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("a.h5");
    let writer = esker_hdf5::File::open_with(&path, Access::Create, &Default::default()).unwrap();
    let add = |[variable, group]: [&str; 2]| {
        let dataset = writer.create_dataset(&DatasetSpec::new(Datatype::I32, Dataspace::scalar())).unwrap();
        let child = writer.create_group(false).unwrap();
        writer.root().insert(variable.as_bytes(), &dataset).unwrap();
        writer.root().insert(group.as_bytes(), &child).unwrap();
        writer.commit().unwrap();
        [dataset.address(), child.address()]
    };
    let addresses = add(["old", "old group"]);
    add(["kept", "kept group"]);
    // Beside a reader, space is reused only once there is much of it.
    let large = writer.create_dataset(&DatasetSpec::new(Datatype::U8, Dataspace::fixed(&[300_000]))).unwrap();
    large.write_from(&esker_array::Selection::all(&[300_000]), &[1; 300_000]).unwrap();
    writer.commit().unwrap();
    let reader = File::open(&path).unwrap();
    let (old, old_group) = (variable(&reader.root(), "old"), reader.root().group("old group").unwrap());
    let kept = variable(&reader.root(), "kept");

    writer.root().move_link(b"kept", &writer.root(), b"renamed").unwrap();
    writer.commit().and_then(|()| reader.refresh()).unwrap();
    assert_eq!(kept.name().unwrap(), "renamed");
    ["old", "old group"].iter().for_each(|name| writer.root().remove(name.as_bytes()).unwrap());
    drop(large);
    let (mut reused, mut round) = ([false; 2], 0);
    while reused != [true; 2] {
        round += 1;
        assert!(round < 50, "the addresses were never reused");
        let new = add([&format!("new {round}"), &format!("new group {round}")]);
        reused = [0, 1].map(|at| reused[at] || new[at] == addresses[at]);
        reader.refresh().unwrap();
    }
    assert_eq!(status_of(old.name()), status::ENOTVAR);
    assert_eq!(status_of(old_group.unwrap().name()), status::EBADGRPID);
    assert_eq!(kept.name().unwrap(), "renamed");
}

#[test]
fn a_rollback_that_overlaps_another_openings_write_fails_that_ones_commit() {
    for kind in KINDS {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("a.nc");
        let first = File::create(&path, kind).unwrap();
        let second = File::open_with(&path, Access::Edit, &Default::default()).unwrap();
        // The write has been made, and its call has yet to return.
        first.edit(|| {
            second.root().add_dimension("x", Some(1)).unwrap();
            second.rollback().unwrap();
        });
        second.close().unwrap();
        assert!(first.commit().is_err() && first.close().is_err());
    }
}
