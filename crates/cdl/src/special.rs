//! The attributes that `-s` adds, which ncgen reads back as storage settings.

use esker_codec::id::{DEFLATE, FLETCHER32, SHUFFLE};
use esker_error::Result;
use esker_netcdf::{Attributes, Endian, Filter, Layout, Type, Variable};

use crate::escape::until_null;
use crate::printer::Printer;
use crate::value::Value;

pub const PROVENANCE: &str = "_NCProperties";

impl Printer<'_> {
    pub fn storage_attributes(&mut self, variable: &Variable) -> Result<()> {
        let (storage, name) = (variable.storage()?, variable.name()?);
        let by_number = self.options.filters_by_number;
        let mut line = |attribute, value: &str| self.special_line(&name, attribute, value.as_bytes());
        let layout = match storage.layout {
            Layout::Contiguous | Layout::Default => "\"contiguous\"",
            Layout::Compact => "\"compact\"",
            Layout::Chunked(_) => "\"chunked\"",
            Layout::Virtual => "\"unknown\"",
        };
        line("_Storage", layout);
        if let Some(chunks) = storage.chunks() {
            line("_ChunkSizes", &chunks.iter().map(u64::to_string).collect::<Vec<_>>().join(", "));
        }
        if !by_number {
            for (attribute, on) in [("_Fletcher32", storage.fletcher32()), ("_Shuffle", storage.shuffle())] {
                if on {
                    line(attribute, "\"true\"");
                }
            }
            if let Some(level) = storage.deflate_level() {
                line("_DeflateLevel", &level.to_string());
            }
        }
        let filters: Vec<String> = (storage.filters.iter())
            .filter(|filter| by_number || !matches!(filter.id, DEFLATE | SHUFFLE | FLETCHER32))
            .map(filter_text)
            .collect();
        if !filters.is_empty() {
            line("_Filter", &format!("\"{}\"", filters.join("|")));
        }
        match storage.endian {
            _ if variable.datatype()?.size() == 1 => {}
            Endian::Little => line("_Endianness", "\"little\""),
            Endian::Big => line("_Endianness", "\"big\""),
            Endian::Native => {}
        }
        if storage.no_fill {
            line("_NoFill", "\"true\"");
        }
        Ok(())
    }

    pub fn format_attributes(&mut self, root: &Attributes) -> Result<()> {
        if let Some(provenance) = root.get(PROVENANCE)?.filter(|found| *found.datatype() == Type::Char) {
            self.special_line(
                b"",
                PROVENANCE,
                &[b"\"", until_null(&provenance.values().bytes), b"\""].concat(),
            );
        }
        for name in ["_SuperblockVersion", "_IsNetcdf4"] {
            if let Some(found) = root.get(name)?.filter(|found| found.datatype().is_integer())
                && let Some(value) = Value::each(found.values(), found.datatype()).next()
            {
                self.special_line(b"", name, value.integer(found.datatype()).to_string().as_bytes());
            }
        }
        self.special_line(b"", "_Format", format!("\"{}\"", self.kind.name()).as_bytes());
        Ok(())
    }

    fn special_line(&mut self, variable: &[u8], attribute: &str, value: &[u8]) {
        self.page
            .margin()
            .put("\t\t")
            .name(variable)
            .put(":")
            .put(attribute)
            .put(" = ")
            .put(value)
            .put(" ;\n");
    }
}

fn filter_text(filter: &Filter) -> String {
    filter.chosen_parameters().iter().fold(filter.id.to_string(), |text, n| format!("{text},{n}"))
}
