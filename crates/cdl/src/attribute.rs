//! Attributes, and the dates that comment on them.

use bstr::{BString, ByteSlice};
use esker_error::Result;
use esker_netcdf::{Attribute, Attributes, Kind, Type, TypeClass};

use crate::escape::{Quoting, until_null};
use crate::printer::Printer;
use crate::special::PROVENANCE;
use crate::time::TimeScale;
use crate::value::{Value, push_string};

/// Directly before a colon these would start a section.
const KEYWORDS: [&str; 5] = ["variables", "dimensions", "data", "group", "types"];

impl Printer<'_> {
    /// Prints the attributes of a variable, or else of the current group.
    pub fn attributes(&mut self, variable: Option<&BString>, attributes: &Attributes) -> Result<()> {
        for attribute in attributes.list()?.iter() {
            let (name, datatype) = (attribute.name(), attribute.datatype());
            if variable.is_none() && name == PROVENANCE && self.at_root() {
                continue;
            }
            self.page.margin().put("\t\t");
            if matches!(datatype, Type::String | Type::User(_)) {
                self.type_name(datatype)?.put(" ");
            }
            if let Some(variable) = variable {
                self.page.name(variable).put(if KEYWORDS.iter().any(|word| variable == word) {
                    " "
                } else {
                    ""
                });
            }
            self.page.put(":").name(name).put(" = ");
            self.attribute_values(attribute)
                .map_err(|error| error.in_object(format_args!("attribute {name}")))?;
            self.page.put(" ;");
            if let Some(variable) = variable
                && datatype.is_number()
                && let Some(scale) = self.time_scale(variable, attributes)?
            {
                self.dates(attribute, &scale);
            }
            if name == "bounds" && (attribute.is_empty() || matches!(datatype, Type::Char | Type::String)) {
                // ncdump never finds the variable that a `string` names.
                self.bounds = (*datatype == Type::Char).then(|| (first_text(attribute), attributes.clone()));
            }
            self.page.put("\n").drain()?;
        }
        Ok(())
    }

    fn attribute_values(&mut self, attribute: &Attribute) -> Result<()> {
        let quoting = if self.kind == Kind::Netcdf4 { Quoting::Attribute } else { Quoting::ClassicAttribute };
        let datatype = attribute.datatype();
        if attribute.is_empty() || *datatype == Type::Char {
            quoting.push_quoted(&mut self.page.text, &attribute.values().bytes);
            return Ok(());
        }
        for (n, value) in Value::each(attribute.values(), datatype).enumerate() {
            let (start, mut wraps) = (self.page.text.len(), false);
            let out = &mut self.page.text;
            match datatype {
                Type::String => push_string(out, value, quoting),
                Type::User(user) => {
                    self.speller.push(out, value, datatype)?;
                    if matches!(user.class(), TypeClass::Enum { .. }) {
                        let member = out.split_off(start);
                        self.page.name(&member);
                    }
                    wraps = matches!(user.class(), TypeClass::Vlen { .. } | TypeClass::Compound { .. });
                }
                _ => {
                    self.speller.push_number(out, value, datatype, true);
                    self.page.put(if value.real(datatype).is_finite() { suffix(datatype) } else { "" });
                }
            }
            self.page.put(if n + 1 < attribute.len() { ", " } else { "" });
            if wraps {
                self.page.wrap_from(start);
            }
        }
        Ok(())
    }

    /// One or two dates follow on the attribute's line. More get comment lines of their own.
    fn dates(&mut self, attribute: &Attribute, scale: &TimeScale) {
        /// The width of two tabs, two spaces and the comment's mark.
        const MARGIN: usize = 21;
        let (count, datatype) = (attribute.len(), attribute.datatype());
        let (mut date, mut column) = (Vec::new(), 0);
        for (n, value) in Value::each(attribute.values(), datatype).enumerate() {
            date.clear();
            if !scale.push(&mut date, value.real(datatype)) {
                date.extend_from_slice(b"\"\"");
            }
            date.extend((n + 1 < count).then_some(b','));
            column += 1 + date.len();
            if count > 2 && (n == 0 || column > self.page.line_length) {
                self.page.put("\n").margin().put("\t\t  // ");
                column = MARGIN + date.len();
            } else {
                self.page.put(if n == 0 { " // " } else { " " });
            }
            self.page.put(&date);
        }
    }

    /// The scale of a variable that is to be shown as dates. A bounds variable has that of the one it bounds.
    pub fn time_scale(&self, variable: &BString, own: &Attributes) -> Result<Option<TimeScale>> {
        let Some(separator) = self.options.time_separator else { return Ok(None) };
        let attributes =
            self.bounds.as_ref().filter(|bounds| bounds.0 == *variable).map_or(own, |bounds| &bounds.1);
        let text = |name| {
            Ok::<_, esker_error::Error>(attributes.get(name)?.as_ref().map(first_text).unwrap_or_default())
        };
        Ok(TimeScale::new(&text("units")?, &text("calendar")?, separator))
    }
}

fn first_text(attribute: &Attribute) -> BString {
    let text = match attribute.datatype() {
        Type::Char => Some(until_null(&attribute.values().bytes)),
        Type::String => Value::each(attribute.values(), &Type::String).next().and_then(Value::string),
        _ => None,
    };
    text.unwrap_or_default().as_bstr().to_owned()
}

/// What tells ncgen the type of a number.
fn suffix(datatype: &Type) -> &'static str {
    match datatype {
        Type::Byte => "b",
        Type::Short => "s",
        Type::Float => "f",
        Type::UByte => "UB",
        Type::UShort => "US",
        Type::UInt => "U",
        Type::Int64 => "LL",
        Type::UInt64 => "ULL",
        _ => "",
    }
}
