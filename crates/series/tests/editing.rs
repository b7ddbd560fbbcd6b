//! Changing what an HDF5 series has already written.

use esker_error::Result;
use esker_series::{Access, Options, Role, Series, Type, Value};

#[test]
fn a_record_whose_components_were_removed_can_be_a_constant() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let (path, seven) = (folder.path().join("run.h5"), Value::new(Type::U8, &[7], false));
    let series = Series::open(&path, Access::Create, Options::default())?;
    let rho = series.iteration(0)?.part(Role::Meshes)?.member(b"rho")?;
    rho.member(b"x")?.make_constant(&seven)?;
    series.flush()?;
    rho.remove(b"x")?;
    rho.define(Some(Type::U8), &[2], None)?;
    rho.make_constant(&seven)?;
    series.close()?;

    let series = Series::open(&path, Access::ReadOnly, Options::default())?;
    let rho = series.iteration(0)?.part(Role::Meshes)?.member(b"rho")?;
    assert_eq!((rho.attribute(b"value")?, rho.names()?.len()), (Some(seven), 0));
    Ok(())
}
