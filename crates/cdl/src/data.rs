//! A variable's entry in the data section.

use esker_array::{Elements, parallel};
use esker_error::Result;
use esker_netcdf::{FILL_VALUE, Type, Variable};

use crate::blocks::{Budget, Source};
use crate::c_format::CFormat;
use crate::escape::until_null;
use crate::printer::Printer;
use crate::rows::Rows;
use crate::time::TimeScale;
use crate::value::{Value, push_non_finite};

/// ncdump ignores a `C_format` of this many bytes or more.
const C_FORMAT_LIMIT: usize = 100;

/// How the values that are not fill are spelled.
enum Notation {
    Text,
    Numbers,
    Dates(TimeScale),
    Reals(CFormat),
    Integers(CFormat),
    Other,
}

impl Printer<'_> {
    pub fn data(&mut self, variable: &Variable) -> Result<()> {
        let (name, datatype, shape) = (variable.name()?, variable.datatype()?, variable.shape()?);
        if shape.contains(&0) {
            return Ok(());
        }
        let mut braced = Vec::new();
        for (axis, dimension) in variable.dimensions()?.iter().enumerate().skip(1) {
            braced.extend(dimension.is_unlimited()?.then_some(axis));
        }
        let (notation, storage) = (self.notation(variable, &datatype)?, variable.storage()?);
        let fill = shown_fill(variable, &datatype)?;
        let fill = fill.as_ref().and_then(|fill| Value::each(fill, &datatype).next());
        let source = Source {
            shape: &shape,
            chunk: storage.chunks(),
            element_size: datatype.size(),
            has_slots: datatype.has_slots(),
            read: &|selection| parallel::check_interrupt().and_then(|()| variable.read(selection)),
        };
        let (mut rows, speller) =
            (Rows::begin(&mut self.page, self.options, &name, &shape, braced), &mut self.speller);
        source.for_each_block(Budget::DEFAULT, &mut |block| {
            let mut run = Run { rows: &mut rows, block, datatype: &datatype, fill };
            match &notation {
                Notation::Text => rows.text(&block.bytes),
                Notation::Numbers => {
                    run.print(|out, value| speller.push_number(out, value, &datatype, false))
                }
                Notation::Dates(scale) => run.print(|out, value| {
                    if !scale.push(out, value.real(&datatype)) {
                        speller.push_number(out, value, &datatype, false);
                    }
                }),
                Notation::Integers(format) => {
                    run.print(|out, value| format.push_integer(out, value.integer(&datatype)))
                }
                Notation::Reals(format) => run.print(|out, value| match value.real(&datatype) {
                    real if real.is_finite() => format.push_real(out, real),
                    real => push_non_finite(out, real, &datatype),
                }),
                Notation::Other => run.try_print(|out, value| {
                    speller.push(out, value, &datatype).map_err(|e| e.in_object(&name))
                }),
            }
        })
    }

    fn notation(&self, variable: &Variable, datatype: &Type) -> Result<Notation> {
        let attributes = variable.attributes();
        if datatype.is_number()
            && let Some(scale) = self.time_scale(&variable.name()?, &attributes)?
        {
            return Ok(Notation::Dates(scale));
        }
        let format = (attributes.get("C_format")?)
            .filter(|format| *format.datatype() == Type::Char && (1..C_FORMAT_LIMIT).contains(&format.len()));
        let format = format.as_ref().map(|format| until_null(&format.values().bytes));
        let integers = |format| CFormat::for_integers(format).map(Notation::Integers);
        Ok(match datatype {
            Type::String | Type::User(_) => Notation::Other,
            Type::Char => {
                format.filter(|format| !format.is_empty()).and_then(integers).unwrap_or(Notation::Text)
            }
            Type::Float if self.options.float_digits.is_some() => Notation::Numbers,
            Type::Double if self.options.double_digits.is_some() => Notation::Numbers,
            Type::Float | Type::Double => {
                format.and_then(CFormat::for_reals).map_or(Notation::Numbers, Notation::Reals)
            }
            _ => format.and_then(integers).unwrap_or(Notation::Numbers),
        })
    }
}

/// The value that is shown as `_`. Bytes have none by default, since all their values are in common use.
fn shown_fill(variable: &Variable, datatype: &Type) -> Result<Option<Elements>> {
    Ok(match variable.attributes().get(FILL_VALUE)? {
        Some(fill) if fill.datatype() == datatype && fill.len() == 1 => Some(fill.values().clone()),
        _ if matches!(datatype, Type::Byte | Type::UByte | Type::User(_)) => None,
        _ => Some(datatype.default_fill()),
    })
}

/// One block of values on its way into the rows.
struct Run<'r, 'p, 'a> {
    rows: &'r mut Rows<'p, 'a>,
    block: &'r Elements,
    datatype: &'r Type,
    fill: Option<Value<'r>>,
}

impl Run<'_, '_, '_> {
    fn print(&mut self, spell: impl Fn(&mut Vec<u8>, Value)) -> Result<()> {
        self.try_print(|out, value| {
            spell(out, value);
            Ok(())
        })
    }

    fn try_print(&mut self, mut spell: impl FnMut(&mut Vec<u8>, Value) -> Result<()>) -> Result<()> {
        for value in Value::each(self.block, self.datatype) {
            self.rows.value(|out| {
                if self.fill.is_some_and(|fill| value.is_fill(fill, self.datatype)) {
                    out.push(b'_');
                    return Ok(());
                }
                spell(out, value)
            })?;
        }
        Ok(())
    }
}
