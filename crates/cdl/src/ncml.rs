//! A file's header as NcML, the XML form of the classic model.

use esker_error::{Result, ensure};
use esker_netcdf::{Attributes, File, Kind, Type, Variable};

use crate::escape::without_trailing_nulls;
use crate::page::Page;
use crate::special::PROVENANCE;
use crate::value::{Speller, Value};
use crate::{Options, choice};

const NAMESPACE: &str = "https://www.unidata.ucar.edu/namespaces/netcdf/ncml-2.2";

pub fn print(page: &mut Page, file: &File, location: &[u8], options: &Options) -> Result<()> {
    ensure!(file.kind()? != Kind::Netcdf4, Unsupported, "NcML (-x) is only for files in the classic model");
    let (root, speller) = (file.root(), Speller::new(options));
    page.put("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n");
    page.put("<netcdf xmlns=\"").put(NAMESPACE).put("\" location=\"").put(location).put("\">\n");
    for dimension in root.dimensions()? {
        page.put("  <dimension name=\"").put(dimension.name()?).put("\" length=\"").integer(dimension.len()?);
        page.put(if dimension.is_unlimited()? { "\" isUnlimited=\"true\" />\n" } else { "\" />\n" });
    }
    attributes(page, &speller, &root.attributes(), true)?;
    let mut chosen = choice::variables(&root, options)?.into_iter().peekable();
    for variable in root.variables()? {
        let has_data = chosen.next_if_eq(&variable).is_some() && !options.header_only;
        element(page, &speller, &variable, has_data && !variable.shape()?.contains(&0))?;
    }
    page.put("</netcdf>\n");
    Ok(())
}

/// No values are printed, but a variable that would have some gets a closing tag.
fn element(page: &mut Page, speller: &Speller, variable: &Variable, has_data: bool) -> Result<()> {
    page.put("  <variable name=\"").put(variable.name()?);
    for (n, dimension) in variable.dimensions()?.iter().enumerate() {
        page.put(if n == 0 { "\" shape=\"" } else { " " }).put(dimension.name()?);
    }
    page.put("\" type=\"").put(variable.datatype()?.name());
    if !has_data && variable.attributes().list()?.is_empty() {
        return page.put("\" />\n").drain();
    }
    attributes(page.put("\">\n"), speller, &variable.attributes(), false)?;
    page.put("  </variable>\n").drain()
}

fn attributes(page: &mut Page, speller: &Speller, attributes: &Attributes, global: bool) -> Result<()> {
    for attribute in attributes.list()?.iter().filter(|attribute| !global || attribute.name() != PROVENANCE) {
        let (name, datatype) = (attribute.name(), attribute.datatype());
        page.put(if global { "  " } else { "    " }).put("<attribute name=\"").put(name);
        if *datatype == Type::Char {
            text(page.put("\" value=\""), &attribute.values().bytes);
        } else {
            ensure!(
                datatype.is_number(),
                Unsupported,
                "attribute {name} has a type that NcML (-x) cannot show"
            );
            page.put("\" type=\"").put(datatype.name()).put("\" value=\"");
            for (n, value) in Value::each(attribute.values(), datatype).enumerate() {
                page.put(if n > 0 { " " } else { "" });
                let real = value.real(datatype);
                if real.is_finite() {
                    speller.push_number(&mut page.text, value, datatype, true);
                } else {
                    page.put(if real.is_sign_negative() { "-" } else { "" });
                    page.put(if real.is_nan() { "nan" } else { "inf" });
                }
            }
        }
        page.put("\" />\n").drain()?;
    }
    Ok(())
}

fn text(page: &mut Page, text: &[u8]) {
    for &byte in without_trailing_nulls(text) {
        match byte {
            b'"' => page.put("&quot;"),
            b'<' => page.put("&lt;"),
            b'>' => page.put("&gt;"),
            b'&' => page.put("&amp;"),
            b'\n' | b'\r' | b'\t' => page.put(format!("&#x{byte:X};")),
            _ if byte.is_ascii_control() => page.put("&#").integer(byte).put(";"),
            _ => page.put([byte]),
        };
    }
}
