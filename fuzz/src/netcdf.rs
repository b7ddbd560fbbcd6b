//! netCDF files, classic and netCDF-4.

use std::sync::Arc;

use esker_error::Result;
use esker_netcdf::{Access, File, Options, Type};
use esker_store::Memory;

use crate::{Errors, MOST_BYTES, corner};

pub fn netcdf(input: &[u8]) -> bool {
    let (store, mut errors) = (Arc::new(Memory::new(input.to_vec())), Errors::default());
    let options = Options { confine: true, ..Options::default() };
    if let Some(file) = errors.note(File::from_store(store.clone(), Access::Read, &options)) {
        errors.note(dump(&file));
        errors.note(read(&file));
    }
    // A classic file takes the size that its header declares at the first edit.
    if !errors.0 {
        errors.note(File::from_store(store, Access::Edit, &options).and_then(|file| edit(&file)));
    }
    errors.0
}

fn dump(file: &File) -> Result<()> {
    let options = esker_cdl::Options {
        name: b"fuzz".into(),
        header_only: false,
        coordinates_only: false,
        variables: Vec::new(),
        groups: Vec::new(),
        special: true,
        filters_by_number: false,
        time_separator: Some(' '),
        annotate_rows: false,
        annotate_values: false,
        indexing: esker_cdl::Indexing::C,
        line_length: 80,
        float_digits: None,
        double_digits: None,
    };
    esker_cdl::dump(file, &options, &mut &mut vec![0; MOST_BYTES as usize][..])
}

fn read(file: &File) -> Result<()> {
    file.root().variables()?.iter().take(40).try_for_each(|variable| {
        corner(&variable.shape()?, variable.datatype()?.size())
            .map(|it| variable.read(&it))
            .transpose()
            .map(drop)
    })
}

fn edit(file: &File) -> Result<()> {
    let root = file.root();
    // This overwrites what is committed, and the definitions then move it.
    if let Some(last) = root.variables()?.last().filter(|_| file.hdf5().is_none())
        && let Some(part) = corner(&last.shape()?, last.datatype()?.size())
    {
        last.write(&part, &last.read(&part)?)?;
    }
    root.attributes().set_text("new", "text")?;
    root.add_variable("new", &Type::Int, &[root.add_dimension("new", Some(2))?])?;
    root.variables()?.first().map(|first| first.rename("renamed")).transpose()?;
    root.dimensions()?.first().map(|first| first.rename("axis")).transpose()?;
    file.close()
}
