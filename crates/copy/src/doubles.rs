//! Numbers of any netCDF type, as doubles.

use esker_array::Elements;
use esker_array::convert::Converter;
use esker_error::Result;
use esker_netcdf::Type;

pub fn doubles(datatype: &Type, values: &Elements) -> Result<Vec<f64>> {
    let values = Converter::new(&datatype.datatype(), &Type::Double.datatype())?.convert(values)?;
    Ok(values.bytes.as_chunks().0.iter().map(|bytes| f64::from_ne_bytes(*bytes)).collect())
}
