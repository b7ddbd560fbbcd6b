//! Internal to Esker: netCDF files as CDL text, byte for byte as netCDF-C's ncdump prints them.

mod attribute;
mod blocks;
mod c_format;
mod choice;
mod data;
mod escape;
mod ncml;
mod number;
mod options;
mod page;
mod printer;
mod rows;
mod special;
pub mod time;
mod value;

use std::io::Write;

use esker_error::Result;
use esker_netcdf::File;
pub use number::MAX_DIGITS;
pub use options::{Indexing, Options};
use page::Page;
use printer::Printer;

/// Writes the file as CDL. After an error, `out` holds what came before it.
pub fn dump(file: &File, options: &Options, out: &mut dyn Write) -> Result<()> {
    let mut printer = Printer::new(Page::new(out, options.line_length), file.root(), file.kind()?, options);
    let printed = choice::check(&file.root(), options).and_then(|()| printer.file());
    printed.and(printer.page.flush()).map_err(|error| error.in_file(file.name()))
}

/// Writes the header of a file in the classic model as NcML, which says that the file is at `location`.
pub fn dump_ncml(file: &File, location: &[u8], options: &Options, out: &mut dyn Write) -> Result<()> {
    let mut page = Page::new(out, options.line_length);
    let printed =
        choice::check(&file.root(), options).and_then(|()| ncml::print(&mut page, file, location, options));
    printed.and(page.flush()).map_err(|error| error.in_file(file.name()))
}
