//! openPMD series through the public interface.

use std::time::Duration;

use esker::openpmd::{Access, Series};
use esker::{Axis, ErrorKind, Result};

const ENCODINGS: [(&str, &str); 5] = [
    ("a.bp5", ""),
    ("a.bp5", "iteration_encoding = 'group_based'"),
    ("a_%T.bp5", ""),
    ("a.h5", ""),
    ("a_%T.h5", ""),
];

#[test]
fn a_reader_sees_each_iteration_once_it_is_closed() -> Result<()> {
    for (name, options) in ENCODINGS {
        let folder = tempfile::tempdir()?;
        let writer = Series::open_with(folder.path().join(name), Access::Create, options)?;
        let reader = Series::open(folder.path().join(name), Access::Read)?;
        for index in [4, 9, 2] {
            let iteration = writer.iteration(index)?;
            let x = iteration.meshes()?.get("E")?.get("x")?;
            x.define::<i32>(&[2, 3])?;
            x.write(0, &[1, 2, 3])?;
            x.write((1, 1..3), &[5, index as i32])?;
            x.attributes().set_list("labels", &["a".to_owned(), "bc".to_owned()])?;
            iteration.particles()?.get("e")?.get("charge")?.define_constant(&[3], -1f32)?;
            assert_eq!(x.write(0, &[1f32; 3]).unwrap_err().kind(), ErrorKind::WrongType);
            assert!(reader.follow(Some(Duration::ZERO))?.is_none());
            iteration.close()?;
            assert_eq!(x.write(0, &[0; 3]).unwrap_err().kind(), ErrorKind::Closed);

            let seen = reader.follow(None)?.expect("an iteration was closed");
            let x = seen.meshes()?.get("E")?.get("x")?;
            assert_eq!((seen.index(), x.shape()?), (index, vec![2, 3]));
            assert_eq!(x.read::<f64>((.., Axis::every(2, ..)))?, [1., 3., 0., index as f64]);
            assert_eq!(x.attributes().get("labels")?.unwrap().values::<String>()?, ["a", "bc"]);
            assert_eq!(seen.particles()?.get("e")?.get("charge")?.read::<f32>(1..)?, [-1.; 2]);
        }
        writer.close()?;
        assert!(reader.follow(None)?.is_none());
        assert_eq!(reader.indices()?, [2, 4, 9]);
    }
    Ok(())
}
