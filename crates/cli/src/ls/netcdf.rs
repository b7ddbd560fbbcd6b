//! Entries for netCDF's dimensions and variables.

use bstr::ByteSlice;
use esker_error::Result;
use esker_netcdf::{File, Group, Variable};

use super::entry::{Dataset, Detail, Entry, Place, size_of_array};

pub fn list_classic(file: &File) -> Result<(&'static str, Vec<Entry>)> {
    let place = Entry::root().inside();
    let mut entries = vec![Entry::root()];
    entries.extend(dimensions(&file.root(), &place)?);
    for variable in file.root().variables()? {
        let (datatype, shape, axes) = (variable.datatype()?, variable.shape()?, variable.dimensions()?);
        let size = size_of_array(&shape, datatype.size());
        let max_shape =
            axes.iter().zip(&shape).map(|(axis, &len)| Ok((!axis.is_unlimited()?).then_some(len)));
        let max_shape: Vec<_> = max_shape.collect::<Result<_>>()?;
        let mut dataset = Dataset {
            datatype: String::new(),
            layout: if max_shape.contains(&None) { "record" } else { "contiguous" },
            shape: Some(shape),
            max_shape,
            dimensions: None,
            chunks: None,
            filters: Vec::new(),
            size: Some(size),
            stored_size: size,
        };
        describe(&mut dataset, &variable)?;
        entries.push(place.entry(variable.name()?.as_bstr(), Detail::Dataset(Box::new(dataset))));
    }
    Ok((file.kind()?.name(), entries))
}

pub fn dimensions(group: &Group, place: &Place) -> Result<Vec<Entry>> {
    let mut entries = Vec::new();
    for dimension in group.dimensions()? {
        let detail = Detail::Dimension { len: dimension.len()?, unlimited: dimension.is_unlimited()? };
        entries.push(place.entry(dimension.name()?.as_bstr(), detail));
    }
    Ok(entries)
}

/// Puts the type and the axes in netCDF's terms.
pub fn describe(dataset: &mut Dataset, variable: &Variable) -> Result<()> {
    dataset.datatype = variable.datatype()?.name().to_string();
    dataset.dimensions = Some(variable.dimensions()?.iter().map(|axis| axis.name()).collect::<Result<_>>()?);
    Ok(())
}
