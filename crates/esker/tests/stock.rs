//! Every kind of element and every filter, written and read back.
//!
//! `tests/test_rust.py` runs the ignored tests, to exchange the same samples with h5py and netCDF4.

use std::fmt::Debug;
use std::path::{Path, PathBuf};

use esker::hdf5::{Link, Object, Reference, RegionReference};
use esker::{
    Blosc, BloscShuffle, Complex, Element, FixedString, Mode, Opaque, Options, Storage, at, f16, hdf5, netcdf,
};

#[derive(Element, Clone, Copy, Debug, PartialEq)]
#[repr(i16)]
enum Sky {
    Clear = -1,
    #[esker(rename = "partly cloudy")]
    Cloudy = 300,
}

#[derive(Element, Clone, Debug, PartialEq)]
struct Point {
    flag: u8,
    x: f64,
}

#[derive(Element, Clone, Debug, PartialEq)]
struct Station {
    id: i16,
    #[esker(rename = "où")]
    place: Point,
    matrix: [[f32; 3]; 2],
    code: FixedString<5>,
}

#[derive(Element, Clone, Debug, PartialEq)]
struct Report {
    sky: Sky,
    valid: bool,
    note: String,
    samples: Vec<i32>,
    wave: Complex<f32>,
}

/// A file that samples are written to or checked against.
enum Target {
    Hdf5(hdf5::Group),
    Netcdf(netcdf::Group),
}

struct Samples {
    target: Target,
    writing: bool,
    /// Samples that the file's writer cannot make.
    without: &'static [&'static str],
}

impl Samples {
    /// The values are both an array and an attribute.
    fn one<T: Element + Debug + PartialEq>(&self, name: &str, values: [T; 2]) -> esker::Result<()> {
        let (attributes, read) = match &self.target {
            _ if self.without.contains(&name) => return Ok(()),
            Target::Hdf5(root) => {
                if self.writing {
                    root.new_dataset().create_from(name, &values)?;
                }
                (root.attributes(), root.dataset(name)?.read::<T>(..)?)
            }
            Target::Netcdf(root) => {
                if self.writing {
                    root.create_variable::<T>(name, &["n"], &Storage::default())?.write(.., &values)?;
                }
                (root.attributes(), root.variable(name)?.read::<T>(..)?)
            }
        };
        assert_eq!(read, values, "{name}");
        if self.without.contains(&&*format!("@{name}")) {
            return Ok(());
        }
        if self.writing {
            attributes.set_list(name, &values)?;
        }
        assert_eq!(attributes.value::<Vec<T>>(name)?, values, "@{name}");
        Ok(())
    }

    fn all(&self) -> esker::Result<()> {
        let point = Point { flag: 1, x: 0.5 };
        let matrix = [[1., 2., 3.], [4., 5., 6.]];
        let station =
            |id, code: &str| Station { id, place: point.clone(), matrix, code: code.parse().unwrap() };
        let wave = Complex::new(1., -2.);
        let report = |sky, note: &str, samples| Report { sky, valid: true, note: note.into(), samples, wave };
        self.one("flags", [true, false])?;
        self.one("halves", [f16::from_f32(0.5), f16::MAX])?;
        self.one("waves", [Complex::new(1f64, -2.), Complex::new(0., 0.25)])?;
        self.one("words", ["Zürich".to_owned(), String::new()])?;
        self.one("codes", [FixedString::<4>::new("éab")?, FixedString::new("x")?])?;
        self.one("lists", [vec![1i32, 2, 3], vec![]])?;
        self.one("skies", [Sky::Cloudy, Sky::Clear])?;
        self.one("points", [point.clone(), Point { flag: 255, x: -1e300 }])?;
        self.one("stations", [station(1, "ABCDE"), station(-2, "F")])?;
        self.one("reports", [report(Sky::Clear, "é", vec![7, 8]), report(Sky::Cloudy, "", vec![9])])
    }
}

const NOT_IN_NETCDF: &[&str] = &["halves", "codes"];

fn ramp() -> Vec<i32> {
    (0..4000).map(|at| at / 7).collect()
}

fn write(folder: &Path) -> esker::Result<()> {
    let file = hdf5::File::create(folder.join("samples.h5"))?;
    let root = file.root();
    Samples { target: Target::Hdf5(root.clone()), writing: true, without: &[] }.all()?;

    let plain = || root.new_dataset::<i32>().chunks([1000]);
    for (name, builder) in [
        ("gzip", plain().deflate(4).shuffle().fletcher32()),
        ("zstd", plain().zstd(3)),
        ("lz4", plain().lz4()),
        ("lzf", plain().lzf()),
        ("bzip2", plain().bzip2(9)),
        ("szip", plain().szip(8)),
        ("blosc", plain().blosc(Blosc::Zstd, 5, BloscShuffle::Bits)),
        ("bitshuffle_lz4", plain().bitshuffle_lz4()),
        ("bitshuffle_zstd", plain().bitshuffle_zstd(3)),
        ("scale_offset", plain().shuffle().scale_offset(0).deflate(1)),
    ] {
        builder.create_from(format!("filters/{name}"), &ramp())?;
    }

    let grid = root.new_dataset().shape([2, 3]).growing().chunks([1, 3]).fill_value(-1i8).create("grid")?;
    grid.write_chunk([1, 0], &[4, 5, 6], 0)?;
    grid.append(&[7i8, 8, 9])?;
    grid.attach_scale(1, &root.new_dataset().create_from("x", &[0.5, 1.5, 2.5])?)?;
    root.new_dataset().create_from("references", &[grid.reference(), Reference::default()])?;
    root.attributes().set("region", grid.region(at![1.., ..;2])?)?;
    let stack = root.new_dataset::<f64>().shape([3, 3]).fill_value(-1.).virtual_source(0, ".", "x");
    stack.virtual_source(1, "absent.h5", "x").virtual_source(2, ".", "100%b").create("stack")?;
    root.link_soft("100%b", "x")?;
    let part = root.new_dataset::<i8>().shape([2, 2]).virtual_part(.., ".", "grid", [3, 3], at![1.., ..;2]);
    part.create("corners")?;
    let swapped = root.new_dataset().shape([2]).big_endian().fill_value(Point { flag: 1, x: 0.5 });
    swapped.create("swapped")?.write(1, &[Point { flag: 255, x: -1e300 }])?;
    root.new_dataset().external(folder.join("ramp.raw"), 8, None).create_from("raw", &ramp())?;
    root.new_dataset().create_from("blobs", &[Opaque(*b"a\0b"), Opaque(*b"cde")])?;
    root.attributes().set("blob", Opaque(*b"f\0"))?;
    root.create_datatype::<Point>("point")?;
    root.new_dataset().named_type("point").create_from("named", &[Point { flag: 1, x: 0.5 }])?;
    let growing = || root.new_dataset::<i8>().growing().fill_value(-2);
    growing().shape([0, 2, 3]).virtual_growing((.., 1), ".", "grid").create("modules")?;
    growing().shape([0, 3]).virtual_growing(at![1..;2], ".", "grid").create("turns")?;
    growing().shape([0, 3]).virtual_numbered(..3, ".", "part%b").create("numbered")?;
    root.link_hard("part0", "grid").and_then(|()| root.link_hard("part1", "grid"))?;
    root.link_hard("links/hard", "grid")?;
    root.link_soft("links/soft", "/grid")?;
    root.link_external("links/external", "samples.nc", "/points")?;
    file.close()?;

    let file = netcdf::File::create(folder.join("samples.nc"), netcdf::Kind::Netcdf4)?;
    let root = file.root();
    root.create_dimension("n", Some(2))?;
    root.create_dimension("width", Some(4))?;
    Samples { target: Target::Netcdf(root.clone()), writing: true, without: NOT_IN_NETCDF }.all()?;
    let names = root.create_variable::<FixedString<4>>("codes", &["n", "width"], &Storage::default())?;
    names.write(.., &["éab".to_owned(), "x".into()])?;
    root.create_variable::<Opaque<2>>("blob", &[], &Storage::default())?.write(.., &[Opaque([0xab, 0])])?;
    let rounded =
        root.create_variable::<f32>("rounded", &["n"], &Storage::default().significant_digits(2))?;
    rounded.write(.., &[1.234_567f32, 7654.321])?;
    root.create_variable::<i16>("swapped", &["n"], &Storage::default().big_endian())?
        .write(.., &[1i16, -2])?;
    file.close()
}

fn check(folder: &Path, without: &'static [&'static str]) -> esker::Result<()> {
    let root = hdf5::File::open(folder.join("samples.h5"))?.root();
    Samples { target: Target::Hdf5(root.clone()), writing: false, without: &[] }.all()?;
    let filters = root.group("filters")?;
    assert_eq!(filters.names()?.len(), 10);
    for name in filters.names()? {
        let dataset = filters.dataset(&name)?;
        assert_eq!(dataset.read::<i32>(..)?, ramp(), "{name}");
        assert!(dataset.stored_size()? < 8000, "{name}");
    }

    let references = root.dataset("references")?.read::<Reference>(..)?;
    let Object::Dataset(grid) = references[0].open()? else { panic!("it is no dataset") };
    assert!(references[1].is_null());
    assert_eq!(grid.read::<i8>(..)?, [-1, -1, -1, 4, 5, 6, 7, 8, 9]);
    assert_eq!((grid.fill_value::<i8>()?, grid.max_shape()?), (-1, vec![None, Some(3)]));
    assert_eq!((grid.read_chunk([0, 0])?, grid.read_chunk([2, 0])?), (None, Some((vec![7, 8, 9], 0))));
    assert_eq!(root.attributes().value::<RegionReference>("region")?.read::<i8>()?, [4, 6, 7, 9]);
    assert_eq!(
        (root.link("links/hard")?, root.link("links/soft")?),
        (Link::Hard, Link::Soft("/grid".into()))
    );
    assert_eq!(root.dataset("links/external")?.read_field::<f64>("x", 0)?, [0.5]);

    assert_eq!(root.dataset("stack")?.read::<f64>((.., 1))?, [1.5, -1., 1.5]);
    assert_eq!(root.dataset("corners")?.read::<i8>(..)?, [4, 6, 7, 9]);
    assert_eq!(root.dataset("swapped")?.read_field::<f64>("x", ..)?, [0.5, -1e300]);
    assert_eq!(root.dataset("raw")?.read::<i32>(..)?, ramp());

    assert_eq!(root.dataset("blobs")?.read::<Opaque<3>>(..)?, [Opaque(*b"a\0b"), Opaque(*b"cde")]);
    assert_eq!(root.attributes().value::<Opaque<2>>("blob")?, Opaque(*b"f\0"));

    let root = netcdf::File::open(folder.join("samples.nc"))?.root();
    assert_eq!(root.variable("codes")?.read::<String>(..)?, ["éab", "x"]);
    Samples { target: Target::Netcdf(root), writing: false, without }.all()
}

#[test]
fn every_sample_reads_back() -> esker::Result<()> {
    let folder = tempfile::tempdir()?;
    write(folder.path()).and_then(|()| check(folder.path(), NOT_IN_NETCDF))
}

fn exchange() -> PathBuf {
    std::env::var_os("ESKER_EXCHANGE").expect("tests/test_rust.py names the folder").into()
}

#[test]
#[ignore = "tests/test_rust.py runs it"]
fn write_samples() -> esker::Result<()> {
    write(&exchange())
}

#[test]
#[ignore = "tests/test_rust.py runs it"]
fn check_samples() -> esker::Result<()> {
    let root = hdf5::File::open(exchange().join("samples.h5"))?.root();
    assert_eq!(root.dataset("blobs")?.read::<Vec<u8>>(..)?, [b"a\0b", b"cde"]);
    assert_eq!(root.attributes().value::<Vec<u8>>("blob")?, b"f\0");
    assert!(root.dataset("blobs")?.write(0, &[vec![1u8, 2, 3]]).is_err());
    check(&exchange(), &["halves", "codes", "reports", "@flags", "@waves", "@lists", "@skies", "@stations"])
}

/// Each group has `stored` values, what netCDF4 made of them as `unpacked`, and an empty `repacked` to write those to.
#[test]
#[ignore = "tests/test_rust.py runs it"]
fn unpack_and_repack() -> esker::Result<()> {
    let file = netcdf::File::open_with(exchange().join("packed.nc"), &Options::new(Mode::Edit))?;
    for case in file.root().groups()? {
        let (name, stored, unpacked) = (case.name()?, case.variable("stored")?, case.variable("unpacked")?);
        let (ours, theirs) = (stored.unpacked().read::<f64>(..)?, unpacked.read::<f64>(..)?);
        assert_eq!(format!("{ours:?}"), format!("{theirs:?}"), "{name}");
        assert_eq!(stored.mask(..)?, case.variable("mask")?.read::<bool>(..)?, "{name}");
        let repacked = case.variable("repacked")?.unpacked();
        match unpacked.datatype()? {
            esker::Type::F32 => repacked.write(.., &unpacked.read::<f32>(..)?)?,
            _ => repacked.write(.., &theirs)?,
        }
    }
    file.close()
}
