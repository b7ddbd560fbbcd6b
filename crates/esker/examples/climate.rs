//! A year of sea surface temperature in a CF file, packed into 16 bits and with the land masked.
//!
//! `cargo run -p esker --example climate -- sst.nc` writes the file, and then prints each month's mean.

use esker::netcdf::{File, Group, Kind, Variable};
use esker::{Storage, at};

fn coordinate(root: &Group, name: &str, len: Option<u64>, units: &str) -> esker::Result<Variable> {
    root.create_dimension(name, len)?;
    let variable = root.create_variable::<f64>(name, &[name], &Storage::default())?;
    variable.attributes().set("units", units)?;
    Ok(variable)
}

/// In kelvin, or NaN over the one square continent.
fn temperature(month: usize, latitude: f64, longitude: f64) -> f64 {
    let season = (month as f64 / 12.0 * std::f64::consts::TAU).cos() * latitude.to_radians().sin();
    let is_land = (0.0..60.0).contains(&latitude) && longitude < 90.0;
    if is_land { f64::NAN } else { 275.0 + 25.0 * latitude.to_radians().cos() - 3.0 * season }
}

fn write(path: &str) -> esker::Result<()> {
    let latitudes: Vec<f64> = (0..36).map(|row| -87.5 + 5.0 * f64::from(row)).collect();
    let longitudes: Vec<f64> = (0..72).map(|column| 2.5 + 5.0 * f64::from(column)).collect();

    let file = File::create(path, Kind::Netcdf4)?;
    let root = file.root();
    root.attributes().set("Conventions", "CF-1.11")?;
    let time = coordinate(&root, "time", None, "days since 2000-01-01")?;
    time.attributes().set("calendar", "360_day")?;
    coordinate(&root, "lat", Some(36), "degrees_north")?.write(.., &latitudes)?;
    coordinate(&root, "lon", Some(72), "degrees_east")?.write(.., &longitudes)?;

    let storage = Storage::default().shuffle().deflate(4);
    let sst = root.create_variable::<i16>("sst", &["time", "lat", "lon"], &storage)?;
    sst.attributes().set("_FillValue", i16::MIN)?;
    sst.attributes().set("scale_factor", 0.001)?;
    sst.attributes().set("add_offset", 290.0)?;
    sst.attributes().set("standard_name", "sea_surface_temperature")?;
    sst.attributes().set("units", "K")?;

    for month in 0..12 {
        let row =
            |&latitude| longitudes.iter().map(move |&longitude| temperature(month, latitude, longitude));
        let map: Vec<f64> = latitudes.iter().flat_map(row).collect();
        // Each month is one commit, so a run that is killed leaves whole months.
        file.transaction(|| {
            time.write(at![month], &[30.0 * month as f64 + 15.0])?;
            sst.unpacked().write(at![month], &map)
        })?;
    }
    file.close()
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let path = std::env::args().nth(1).ok_or("usage: climate FILE")?;
    write(&path)?;

    let root = File::open(&path)?.root();
    let sst = root.variable("sst")?.unpacked();
    let units: String = sst.attributes().value("units")?;
    for (month, day) in root.variable("time")?.read::<f64>(..)?.into_iter().enumerate() {
        let mut sea: Vec<f64> = sst.read(at![month])?;
        sea.retain(|value| !value.is_nan());
        println!("day {day}: {:.3} {units}", sea.iter().sum::<f64>() / sea.len() as f64);
    }
    Ok(())
}
