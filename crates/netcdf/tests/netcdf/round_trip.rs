use esker_array::{Axis, Elements, Selection};
use esker_netcdf::{
    Access, Endian, Field, Kind, Layout, Quantize, Storage, Type, TypeClass, default_chunks, status,
};

use crate::{FILL, KINDS, all, create, ints, numbers, outline, put, status_of, variable};

#[test]
fn every_atomic_type_survives_in_every_kind_that_holds_it() {
    for kind in KINDS {
        let (image, file) = create(kind);
        let root = file.root();
        let axes = [root.add_dimension("t", None).unwrap(), root.add_dimension("x", Some(3)).unwrap()];
        let values = |datatype: &Type| match datatype {
            Type::String => Elements::from_strings(["a", "", "céd"]),
            _ => (1..=3 * datatype.size() as u8).collect::<Vec<u8>>().into(),
        };
        let same = |datatype: &Type, found: &Elements| match datatype {
            Type::String => found
                .bytes
                .chunks(16)
                .map(|s| found.items(s, 1).unwrap_or_default())
                .eq(["a", "", "céd"].map(str::as_bytes)),
            _ => *found == values(datatype),
        };
        for datatype in &Type::ATOMIC {
            let added = root.add_variable(datatype.name(), datatype, &axes);
            assert_eq!(added.is_ok(), kind.holds(datatype));
            if let Ok(added) = added {
                added.attributes().set("a", datatype, &values(datatype)).unwrap();
                added.attributes().set("none", datatype, &Elements::default()).unwrap();
                added.write(&Selection::block(&[1, 0], &[1, 3]), &values(datatype)).unwrap();
            }
        }
        file.close().unwrap();
        let file = image.open(Access::Read);
        assert_eq!(file.kind().unwrap(), kind);
        for datatype in Type::ATOMIC.iter().filter(|datatype| kind.holds(datatype)) {
            let found = file.root().variable(datatype.name()).unwrap().unwrap();
            assert_eq!(
                (found.datatype().unwrap(), found.id().unwrap()),
                (datatype.clone(), datatype.id() - 1)
            );
            assert!(same(datatype, &found.read(&Selection::block(&[1, 0], &[1, 3])).unwrap()));
            let attributes = found.attributes().list().unwrap();
            assert!(same(datatype, attributes[0].values()));
            assert_eq!((attributes[1].datatype(), attributes[1].len(), attributes.len()), (datatype, 0, 2));
            if *datatype != Type::String {
                assert_eq!(found.read(&Selection::block(&[0, 2], &[1, 1])).unwrap(), datatype.default_fill());
            }
        }
    }
}

#[test]
fn user_types_groups_and_ids_survive() {
    let (image, file) = create(Kind::Netcdf4);
    let root = file.root();
    let members = vec![("no".into(), -1), ("yes".into(), 1)];
    let flag = Type::User(root.add_type("flag", TypeClass::Enum { base: Type::Short, members }).unwrap());
    let field = |name: &str, offset, datatype, shape| Field { name: name.into(), offset, datatype, shape };
    let fields = vec![
        field("s", 0, Type::String, vec![]),
        field("f", 8, flag, vec![2]),
        field("n", 12, Type::Int, vec![]),
    ];
    let class = TypeClass::Compound { size: 16, fields };
    let inner = root.add_group("a").unwrap().add_group("b").unwrap();
    root.add_group("c").unwrap();
    let record = inner.add_type("record", class.clone()).unwrap();
    assert_eq!(record.field_offset(2), Some(20));
    let mut value = Elements::from_strings(["text"]);
    value.bytes.extend([1, 0, 0xff, 0xff, 7, 0, 0, 0]);
    let x = root.add_dimension("x", Some(1)).unwrap();
    inner.add_variable("v", &Type::User(record), &[x]).unwrap().write(&Selection::all(&[1]), &value).unwrap();
    file.close().unwrap();

    let file = image.open(Access::Read);
    let inner = file.root().group("a").unwrap().unwrap().group("b").unwrap().unwrap();
    let found = variable(&inner, "v");
    let Type::User(record) = found.datatype().unwrap() else { panic!("not a user type") };
    assert_eq!((record.id(), record.class()), (33, &class));
    assert_eq!(file.group_of_type(&record).unwrap().path().unwrap(), "/a/b");
    assert_eq!(file.group_by_id(3).unwrap().unwrap().name().unwrap(), "c");
    let read = found.read_all().unwrap();
    assert_eq!((read.items(&read.bytes, 1).unwrap(), &read.bytes[16..]), (&b"text"[..], &value.bytes[16..]));
}

#[test]
fn a_variable_reads_as_fill_beyond_its_own_extent() {
    let (image, file) = create(Kind::Netcdf4);
    let root = file.root();
    let axes = [root.add_dimension("s", None).unwrap(), root.add_dimension("t", None).unwrap()];
    let short = root.add_variable("short", &Type::Int, &axes).unwrap();
    short.attributes().set("_FillValue", &Type::Int, &ints([9])).unwrap();
    put(&short, &[0, 0], &[1, 2], [1, 2]);
    put(
        &root.add_group("g").unwrap().add_variable("long", &Type::Int, &axes).unwrap(),
        &[1, 2],
        &[1, 1],
        [3],
    );
    root.add_variable("never", &Type::Int, &axes[..1]).unwrap();
    let check = |root: &esker_netcdf::Group| {
        let short = variable(root, "short");
        assert_eq!(
            (short.extent().unwrap().to_vec(), short.shape().unwrap().to_vec()),
            (vec![1, 2], vec![2, 3])
        );
        assert_eq!((all(root, "short"), all(root, "never")), (vec![1, 2, 9, 9, 9, 9], vec![FILL; 2]));
        let listed = [Axis::range(0, 1), Axis::List([2, 1, 2, 0].into())].into_iter().collect();
        assert_eq!(numbers(&short.read(&listed).unwrap()), [9, 2, 9, 1]);
    };
    check(&root);
    file.close().unwrap();
    check(&image.open(Access::Read).root());
}

#[test]
fn storage_settings_are_kept_and_applied() {
    let (image, file) = create(Kind::Netcdf4);
    let x = [file.root().add_dimension("x", Some(2)).unwrap()];
    let mut storage =
        Storage { endian: Endian::Big, quantize: Some(Quantize::BitRound(3)), ..Storage::default() };
    storage.add_filter(1, &[4]);
    storage.add_filter(2, &[]);
    storage.add_filter(3, &[]);
    let added = file.root().add_variable("v", &Type::Float, &x).unwrap();
    added.set_storage(storage.clone()).unwrap();
    added.write_from(&Selection::all(&[2]), &[1.07f32, 100.0].map(f32::to_ne_bytes).concat()).unwrap();
    assert_eq!(status_of(added.set_storage(storage)), status::ELATEDEF);
    file.close().unwrap();
    let found = variable(&image.open(Access::Read).root(), "v");
    let storage = found.storage().unwrap();
    assert_eq!(storage.filters.iter().map(|filter| filter.id).collect::<Vec<_>>(), [3, 2, 1]);
    assert_eq!((storage.endian, storage.quantize), (Endian::Big, Some(Quantize::BitRound(3))));
    assert_eq!(storage.layout, Layout::Chunked([2].into_iter().collect()));
    assert_eq!(found.read_all().unwrap().bytes, [1.125f32, 104.0].map(f32::to_ne_bytes).concat());
}

#[test]
fn default_chunks_are_stock_ones() {
    assert_eq!(default_chunks(&[(0, true)], 8)[..], [512]);
    assert_eq!(default_chunks(&[(0, true), (180, false), (600, false)], 4)[..], [1, 180, 600]);
    assert_eq!(
        default_chunks(&[(0, true), (47, false), (180, false), (600, false)], 4)[..],
        [1, 24, 90, 300]
    );
}

#[test]
fn refusals_carry_stock_statuses() {
    for kind in KINDS {
        let (image, file) = create(kind);
        let root = file.root();
        let x = [root.add_dimension("e\u{301}", Some(2)).unwrap()];
        assert_eq!(status_of(root.add_dimension("\u{e9}", Some(2))), status::ENAMEINUSE);
        for name in ["", "a/b", "-a", "a ", "a\n"] {
            assert_eq!(status_of(root.add_dimension(name, Some(1))), status::EBADNAME);
        }
        assert_eq!(status_of(root.add_dimension("n".repeat(257), Some(1))), status::EMAXNAME);
        root.add_dimension("t", None).unwrap();
        let second = if kind == Kind::Netcdf4 { 0 } else { status::EUNLIMIT };
        assert_eq!(status_of(root.add_dimension("u", None)), second);
        let groups = match kind {
            Kind::Netcdf4 => 0,
            Kind::Netcdf4Classic => status::ESTRICTNC3,
            _ => status::ENOTNC4,
        };
        assert_eq!(status_of(root.add_group("g")), groups);
        let v = root.add_variable("v", &Type::Int, &x).unwrap();
        assert_eq!(status_of(v.read(&Selection::block(&[2], &[1]))), status::EINVALCOORDS);
        assert_eq!(status_of(v.read(&Selection::block(&[2], &[0]))), 0);
        assert_eq!(status_of(v.write(&Selection::block(&[1], &[2]), &ints([1, 2]))), status::EEDGE);
        assert_eq!(status_of(v.write(&Selection::all(&[2]), &ints([1]))), status::EINVAL);
        assert_eq!(status_of(v.attributes().delete("absent")), status::ENOTATT);
        file.close().unwrap();
        assert_eq!(status_of(v.name()), status::EBADID);
        let root = image.open(Access::Read).root();
        assert_eq!(outline(&root), ["v(\u{e9})"]);
        assert!(root.dimension("e\u{301}").unwrap().is_some());
        assert_eq!(status_of(root.attributes().set_text("a", "b")), status::EPERM);
    }
}
