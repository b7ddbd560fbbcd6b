//! How Rust types meet a file's types: what converts, and what is refused.

use esker::hdf5::{Dataset, File, Group, Object, Reference, RegionReference};
use esker::netcdf::{self, Kind};
use esker::{Complex, Element, ErrorKind, FixedString, Opaque, Storage, Type, f16};

fn root() -> (tempfile::TempDir, Group) {
    let folder = tempfile::tempdir().unwrap();
    let root = File::create(folder.path().join("a.h5")).unwrap().root();
    (folder, root)
}

fn stored<T: Element>(root: &Group, values: &[T]) -> Dataset {
    root.new_dataset().create_from(root.names().unwrap().len().to_string(), values).unwrap()
}

#[track_caller]
fn refused<T>(result: esker::Result<T>, words: &str) {
    let message = result.err().expect("it must fail").to_string();
    assert!(message.contains(words), "{message}");
}

#[derive(Element, Clone, Copy, Debug, PartialEq)]
#[repr(u8)]
enum Gain {
    Low = 1,
    High = 2,
}

#[derive(Element, Clone, Debug, PartialEq)]
struct Hit {
    energy: f32,
    gain: Gain,
    note: String,
}

fn hit() -> Hit {
    Hit { energy: 1.5, gain: Gain::High, note: "noisy".into() }
}

#[test]
fn fields_and_variants_match_by_name() -> esker::Result<()> {
    #[derive(Element, Debug, PartialEq)]
    #[repr(u8)]
    enum Other {
        High = 7,
        Low = 8,
        Off = 255,
    }
    #[derive(Element, Debug, PartialEq)]
    struct Part {
        gain: Other,
        #[esker(skip)]
        seen: Option<u8>,
        #[esker(rename = "energy")]
        r#type: f64,
    }
    let (_folder, root) = root();
    let hits = stored(&root, &[hit()]);
    assert_eq!(hits.read::<Part>(..)?, [Part { gain: Other::High, seen: None, r#type: 1.5 }]);
    assert_eq!(hits.read_field::<u8>("gain", ..)?, [2]);
    assert_eq!(hits.datatype()?.to_string(), "{energy: f32, gain: enum<u8>, note: string}");

    // An element that was never written is 0, which has no name. It must not come back as another variant.
    let blank = root.new_dataset::<Gain>().create("blank")?;
    refused(blank.read::<Gain>(..), "0 is no variant of Gain");
    refused(blank.read::<Other>(..), "no variant");
    refused(stored(&root, &[Other::Off]).read::<Gain>(..), "Off");
    refused(stored(&root, &[257u16]).lossy().read::<Gain>(..), "does not hold");
    Ok(())
}

#[test]
fn a_write_neither_drops_nor_wipes_a_field() {
    #[derive(Element)]
    struct Energy {
        energy: f32,
    }
    let (_folder, root) = root();
    let (hits, energies) = (stored(&root, &[hit()]), stored(&root, &[Energy { energy: 0. }]));
    refused(hits.write(.., &[Energy { energy: 0. }]), "the struct has no field gain");
    refused(energies.write(.., &[hit()]), "the stored type has no field gain");
    refused(energies.read::<Hit>(..), "the stored type has no field gain");
    assert_eq!(hits.read::<Hit>(..).unwrap(), [hit()]);
}

#[test]
fn a_string_is_never_cut_short() {
    #[derive(Element)]
    struct Notes<T> {
        notes: Vec<[T; 1]>,
    }
    let (_folder, root) = root();
    let notes = |text: &str| [Notes { notes: vec![[text.to_owned()]] }];
    let fixed = root.new_dataset::<Notes<FixedString<3>>>().create("fixed").unwrap();
    refused(fixed.write(.., &notes("éé")), "field notes: a string is over 3 bytes");
    fixed.write(.., &notes("éa")).unwrap();
    assert_eq!(fixed.read_value::<Notes<String>>(..).unwrap().notes, [["éa"]]);
    refused(fixed.lossy().read::<Notes<FixedString<2>>>(..), "over 2 bytes");
}

#[test]
fn wrappers_tuples_packed_structs_and_nested_lists_read_back() -> esker::Result<()> {
    #[derive(Element, Clone, Copy, Debug, PartialEq)]
    struct Volts(f32);
    #[derive(Element, Clone, Copy, Debug, PartialEq)]
    #[repr(C, packed)]
    struct Packed(u8, Volts, usize);
    let (_folder, root) = root();
    assert_eq!(stored(&root, &[Volts(2.)]).datatype()?, Type::F32);
    let packed = stored(&root, &[Packed(1, Volts(2.), 3)]);
    assert_eq!(packed.datatype()?.to_string(), "{f0: u8, f1: f32, f2: u64}");
    assert_eq!(packed.read_value::<Packed>(0)?, Packed(1, Volts(2.), 3));

    let nested = [vec![vec![hit(), hit()], vec![]], vec![], vec![vec![hit()]]];
    let mut out = vec![Vec::new(); 3];
    stored(&root, &nested).read_into::<Vec<Vec<Hit>>>(.., &mut out)?;
    assert_eq!(out, nested);
    Ok(())
}

#[test]
fn numbers_lose_something_only_on_request() -> esker::Result<()> {
    let (_folder, root) = root();
    let reals = stored(&root, &[-1.9, 300.0, f64::NAN, 0.1]);
    refused(reals.read::<f32>(..), "lossy()");
    assert_eq!(reals.lossy().read::<u8>(..)?, [0, 255, 0, 0]);
    assert_eq!(reals.lossy().read_value::<f16>(3)?, f16::from_f64(0.1));
    assert_eq!(reals.read_value::<Complex<f64>>(1)?, Complex::new(300., 0.));
    let waves = stored(&root, &[Complex::new(1f32, 2.)]);
    assert_eq!(waves.datatype()?, Type::Complex(Box::new(Type::F32)));
    waves.lossy().write(.., &[Complex::new(3f64, 4.)])?;
    assert_eq!(waves.read::<Complex<f64>>(..)?, [Complex::new(3., 4.)]);
    refused(waves.lossy().read::<f64>(..), "does not convert");

    assert_eq!(stored(&root, &[true, false]).read::<u8>(..)?, [1, 0]);
    assert_eq!(stored(&root, &[1i64, 0]).read::<bool>(..)?, [true, false]);
    refused(stored(&root, &[257u16]).read::<bool>(..), "no variant of bool");
    root.attributes().set("count", 5i64)?;
    assert_eq!(root.attributes().get("count")?.unwrap().lossy().value::<u8>()?, 5);
    Ok(())
}

#[test]
fn an_array_or_a_vec_is_an_attribute_of_its_items() -> esker::Result<()> {
    let (folder, root) = root();
    let classic = netcdf::File::create(folder.path().join("a.nc"), Kind::Classic)?.root().attributes();
    for attributes in [&root.attributes(), &classic] {
        attributes.set("range", [1i16, 9])?;
        attributes.set("levels", vec![0.5f32, 1.5, 2.5])?;
        attributes.set("code", FixedString::<8>::new("é")?)?;
        assert_eq!(attributes.get("range")?.unwrap().shape(), [2]);
        assert_eq!(attributes.value::<[f64; 2]>("range")?, [1., 9.]);
        assert_eq!(attributes.value::<Vec<f64>>("levels")?, [0.5, 1.5, 2.5]);
        assert_eq!(attributes.value::<String>("code")?, "é");
        refused(attributes.value::<[f32; 2]>("levels"), "does not convert");
        refused(attributes.value::<f32>("none"), "no attribute none");
    }
    root.attributes().set("matrix", [[1, 2], [3, 4], [5, 6]])?;
    assert_eq!(root.attributes().value::<Vec<[i32; 2]>>("matrix")?, [[1, 2], [3, 4], [5, 6]]);
    refused(classic.set("matrix", [[1, 2], [3, 4]]), "only in HDF5");
    refused(classic.set("hit", hit()), "netCDF-4");
    Ok(())
}

#[test]
fn a_reference_stays_in_its_file() -> esker::Result<()> {
    #[derive(Element)]
    struct Source {
        whole: Reference,
        part: RegionReference,
    }
    let ((_folder, root), (_other_folder, other)) = (root(), root());
    let dark = stored(&root, &[3, 1, 4]);
    let sources = stored(&root, &[Source { whole: root.reference(), part: dark.region(1..)? }]);
    root.rename("0", &root, "moved/dark")?;
    let Source { whole, part } = sources.read_value(0)?;
    assert!(matches!(whole.open()?, Object::Group(_)));
    assert_eq!((part.read::<i32>()?, part.dataset()?.shape()?), (vec![1, 4], vec![3]));
    refused(sources.read_field::<Reference>("part", ..), "read RegionReference");
    refused(other.attributes().set("dark", dark.reference()), "another open file");
    assert_eq!(Reference::default().open().unwrap_err().kind(), ErrorKind::NotFound);
    Ok(())
}

#[test]
fn a_netcdf_type_is_defined_once_and_found_again() -> esker::Result<()> {
    #[derive(Element, Debug, PartialEq)]
    struct Pair<T> {
        value: T,
    }
    let folder = tempfile::tempdir()?;
    let (path, plain) = (folder.path().join("a.nc"), Storage::default());
    netcdf::File::create(&path, Kind::Netcdf4)?.root().create_variable::<Hit>("first", &[], &plain)?;
    let file = netcdf::File::open_with(&path, &esker::Options::new(esker::Mode::Edit))?;
    let inner = file.root().create_group("inner")?;
    inner.create_variable::<Hit>("second", &[], &plain)?.write(.., &[hit()])?;
    inner.attributes().set("narrow", Pair { value: 1u8 })?;
    inner.attributes().set("wide", Pair { value: 0.1 })?;
    refused(inner.create_variable::<f16>("half", &[], &plain), "netCDF has no type");
    file.close()?;

    let root = netcdf::File::open(&path)?.root();
    assert_eq!(root.variable("inner/second")?.read_value::<Hit>(..)?, hit());
    assert_eq!(root.group("/inner")?.attributes().value::<Pair<f64>>("wide")?, Pair { value: 0.1 });
    let root = File::open(&path)?.root();
    assert_eq!(root.names()?, ["Gain", "Hit", "first", "inner"]);
    assert_eq!(root.group("inner")?.names()?, ["Pair", "Pair_2", "second"]);
    Ok(())
}

#[test]
fn packing_refuses_a_value_that_it_would_lose() -> esker::Result<()> {
    let folder = tempfile::tempdir()?;
    let root = netcdf::File::create(folder.path().join("a.nc"), Kind::Data64)?.root();
    let depth = root.create_variable::<i16>("depth", &[], &Storage::default())?.unpacked();
    depth.attributes().set("scale_factor", 0.5)?;
    refused(depth.write(.., &[16384.]), "does not fit i16");
    refused(depth.write(.., &[f64::INFINITY]), "does not fit i16");
    refused(depth.write(.., &[-16383.5]), "marks a missing value");
    refused(depth.read::<i32>(..), "f32 or f64");
    assert!(depth.read_value::<f32>(..)?.is_nan());
    refused(
        root.create_variable::<i8>("byte", &[], &Storage::default())?.unpacked().write(.., &[f32::NAN]),
        "_FillValue",
    );

    let single = root.create_variable::<f32>("single", &[], &Storage::default())?.unpacked();
    single.attributes().set("_FillValue", -999.9f32)?;
    single.attributes().set("scale_factor", 0.1)?;
    refused(single.write(.., &[1e300]), "does not fit f32");
    refused(single.write(.., &[-99.99]), "marks a missing value");
    single.write(.., &[f64::INFINITY])?;
    refused(single.attributes().value::<f32>("absent"), "a.nc: single: there is no attribute absent");

    // As floats, these are all one number.
    root.create_dimension("n", None)?;
    let wide = root.create_variable::<i64>("wide", &["n"], &Storage::default())?;
    wide.write(.., &[i64::MIN + 1, wide.fill_value()?, i64::MIN + 3])?;
    assert_eq!(wide.mask(..)?, [false, true, false]);
    Ok(())
}

#[test]
fn versions_and_series_take_the_types_that_they_can_hold() -> esker::Result<()> {
    #[derive(Element, Debug, PartialEq)]
    struct Sample {
        gain: Gain,
        wave: Complex<f32>,
    }
    let folder = tempfile::tempdir()?;
    let history = esker::versioned::History::open(&File::create(folder.path().join("a.h5"))?)?;
    let (stage, values) = (history.stage("one")?, [Sample { gain: Gain::Low, wave: Complex::I }]);
    stage.root().create_dataset::<Sample>("samples", &[1], &Storage::default())?.write(.., &values)?;
    assert!(stage.root().create_dataset::<Hit>("hits", &[1], &Storage::default()).is_err());
    stage.commit()?;
    assert_eq!(history.get("one")?.dataset("samples")?.read::<Sample>(..)?, values);

    for name in ["run.bp5", "run.h5"] {
        use esker::openpmd::{Access, Series};
        let series = Series::open(folder.path().join(name), Access::Create)?;
        let field = series.iteration(0)?.meshes()?.get("psi")?;
        refused(field.define::<f16>(&[1]), "openPMD has no type for f16");
        field.define::<Complex<f64>>(&[1])?;
        field.write(.., &[Complex::new(1., 2.)])?;
        field.attributes().set("valid", true)?;
        series.close()?;
        let field =
            Series::open(folder.path().join(name), Access::Read)?.iteration(0)?.meshes()?.get("psi")?;
        assert_eq!(field.read::<Complex<f64>>(..)?, [Complex::new(1., 2.)]);
        assert!(field.attributes().value::<bool>("valid")?);
    }
    Ok(())
}

#[test]
fn a_parameter_that_is_skipped_need_not_be_an_element() -> esker::Result<()> {
    #[derive(Debug, PartialEq)]
    struct Metres;
    #[derive(Element, Debug, PartialEq)]
    struct Length<T, Unit>(T, #[esker(skip)] std::marker::PhantomData<Unit>);
    let (_folder, root) = root();
    let lengths = stored(&root, &[Length::<f32, Metres>(1.5, Default::default())]);
    assert_eq!((lengths.read::<f32>(..)?[0], lengths.read_value::<Length<f64, Metres>>(0)?.0), (1.5, 1.5));
    Ok(())
}

#[test]
fn attributes_lose_something_only_on_request() -> esker::Result<()> {
    let (_folder, root) = root();
    let attributes = root.create_group("run")?.attributes();
    attributes.set("frames", 12i64)?;
    refused(attributes.value::<usize>("frames"), "/run: attribute frames: u64 does not hold");
    assert_eq!(attributes.lossy().value::<usize>("frames")?, 12);
    Ok(())
}

#[test]
fn an_opaque_element_converts_only_to_its_own_size() -> esker::Result<()> {
    #[derive(Element, Debug, PartialEq)]
    struct Packet {
        id: u8,
        header: Opaque<3>,
    }
    let (folder, root) = root();
    let blobs = stored(&root, &[Opaque(*b"a\0b")]);
    assert_eq!(blobs.datatype()?, Type::Opaque(3));
    assert_eq!(blobs.read::<Vec<u8>>(..)?, [b"a\0b"]);
    refused(blobs.read::<Opaque<2>>(..), "Opaque<3>");
    refused(blobs.write(.., &[Opaque([0; 4])]), "opaque(4) does not convert to opaque(3)");

    let packets = [Packet { id: 1, header: Opaque([2, 0, 3]) }];
    assert_eq!(stored(&root, &packets).read::<Packet>(..)?, packets);
    let root = netcdf::File::create(folder.path().join("a.nc"), Kind::Netcdf4)?.root();
    let variable = root.create_variable::<Packet>("packet", &[], &Storage::default())?;
    variable.write(.., &packets)?;
    assert_eq!(variable.read::<Packet>(..)?, packets);
    Ok(())
}

#[test]
fn a_named_datatype_outlives_its_name_and_converts_as_any_other() -> esker::Result<()> {
    let (folder, _) = root();
    let path = folder.path().join("named.h5");
    let file = File::create(&path)?;
    let root = file.root();
    root.create_datatype::<Hit>("types/hit")?;
    root.create_datatype::<i32>("types/count")?;
    assert!(root.create_datatype::<u8>("types/count").is_err());
    root.new_dataset().named_type("types/hit").create_from("hits", &[hit()])?;
    root.new_dataset().named_type("types/count").shape([2]).fill_value(7u8).create("counts")?;
    refused(root.new_dataset::<i64>().named_type("types/count").create("x"), "does not hold");
    assert!(root.new_dataset::<i32>().named_type("counts").create("x").is_err());
    assert!(root.new_dataset::<i32>().named_type("absent").create("x").is_err());
    assert!(root.new_dataset::<i32>().named_type("types/count").big_endian().create("x").is_err());
    assert!(!root.contains("x")?);
    root.remove("types/hit")?;
    file.close()?;

    let root = File::open(&path)?.root();
    assert!(matches!(root.get("types/count")?, Object::Datatype(Type::I32)));
    assert_eq!(root.dataset("hits")?.read::<Hit>(..)?, [hit()]);
    let counts = root.dataset("counts")?;
    assert_eq!((counts.datatype()?, counts.read::<i32>(..)?), (Type::I32, vec![7, 7]));
    Ok(())
}

#[test]
fn any_text_is_an_attribute_in_any_file() -> esker::Result<()> {
    let (folder, root) = root();
    root.attributes().set("axes", ["y", "x"])?;
    assert_eq!(root.attributes().value::<Vec<String>>("axes")?, ["y", "x"]);
    let mut all = vec![(root.attributes(), 0)];
    // Only netCDF-4's `string` has an axis.
    for (kind, rank) in [(Kind::Classic, 0), (Kind::Netcdf4Classic, 0), (Kind::Netcdf4, 1)] {
        all.push((
            netcdf::File::create(folder.path().join(format!("{kind:?}")), kind)?.root().attributes(),
            rank,
        ));
    }
    for (attributes, rank) in all {
        let owned = "°C".to_owned();
        attributes.set("literal", "°C")?;
        attributes.set("borrowed", &owned)?;
        attributes.set("owned", owned)?;
        for (name, rank) in [("literal", 0), ("borrowed", 0), ("owned", rank)] {
            let found = attributes.get(name)?.unwrap();
            assert_eq!((found.value::<String>()?.as_str(), found.shape().len()), ("°C", rank));
        }
    }
    Ok(())
}

#[test]
fn a_fill_value_takes_the_type_of_its_variable() -> esker::Result<()> {
    let folder = tempfile::tempdir()?;
    for kind in [Kind::Classic, Kind::Netcdf4] {
        let root = netcdf::File::create(folder.path().join(format!("{kind:?}")), kind)?.root();
        let short = root.create_variable::<i16>("short", &[], &Storage::default())?;
        let float = root.create_variable::<f32>("float", &[], &Storage::default())?;
        for unfit in [40000.0, 0.5, f64::NAN] {
            refused(short.attributes().set("_FillValue", unfit), "does not fit i16");
        }
        for unfit in [1e300, 1e-300] {
            refused(float.attributes().set("_FillValue", unfit), "does not fit f32");
        }
        float.attributes().set("_FillValue", f64::NAN)?;
        assert!(float.fill_value::<f32>()?.is_nan());
        short.attributes().set("_FillValue", -999)?;
        float.attributes().set("_FillValue", 1e20)?;
        assert_eq!((short.read_value::<i16>(..)?, float.read_value::<f32>(..)?), (-999, 1e20));
        assert_eq!(short.attributes().value::<i16>("_FillValue")?, -999);
    }
    Ok(())
}
