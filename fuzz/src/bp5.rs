//! BP5 datasets. An input is each of the `FILES` in turn, with the line `SEPARATOR` between them.

use std::collections::BTreeMap;
use std::sync::Arc;

use bstr::ByteSlice;
use esker_array::byte_len;
use esker_bp5::{Folder, Kind, Options, Reader, Type, Value, Variable, Writer};
use esker_error::{Result, error};
use esker_store::{Access, Memory, Store};

use crate::series::series;
use crate::{Errors, corner, is_small};

const FILES: [&str; 5] = ["md.idx", "md.0", "mmd.0", "data.0", "data.1"];
const SEPARATOR: &str = "\nnext\n";

struct Files(BTreeMap<&'static str, Arc<Memory>>);

impl Folder for Files {
    fn name(&self) -> String {
        "fuzz.bp".into()
    }

    fn open(&self, name: &str, access: Access) -> Result<Arc<dyn Store>> {
        let file = self.0.get(name).cloned().or((access == Access::CreateNew).then(Arc::default));
        Ok(file.ok_or_else(|| error!(NotFound, "there is no {name}"))?)
    }
}

pub fn bp5(input: &[u8]) -> bool {
    let contents =
        || FILES.into_iter().zip(input.splitn_str(FILES.len(), SEPARATOR).chain(std::iter::repeat(&[][..])));
    let files = contents().map(|(name, bytes)| (name, Arc::new(Memory::new(bytes.to_vec()))));
    let (folder, mut errors) = (Arc::new(Files(files.collect())), Errors::default());
    if let Some(reader) = errors.note(Reader::in_folder(folder.clone())) {
        let mut is_small = reader.step_count() <= 20;
        for number in (0..reader.step_count()).rev().take(20) {
            errors.note(reader.attributes(number));
            for variable in errors.note(reader.step(number)).unwrap_or_default().variables.values() {
                is_small &= errors.note(read(&reader, variable)) == Some(true);
            }
        }
        if is_small {
            let checked = esker_bp5::check_in(folder.clone(), |_, error| Err(error.clone()));
            errors.note(checked);
        }
        if input.contains_str("openPMD") {
            series("s.bp5", contents().map(|(name, bytes)| (format!("s.bp5/{name}"), bytes)), &mut errors);
        }
    }
    errors.note(esker_bp5::repair_in(folder.clone()));
    // A sound dataset of the other byte order refuses this.
    let _ = append(folder);
    errors.0
}

/// Reads the variable if its blocks are small, since a few sound bytes can decode to any size. Says whether it did.
fn read(reader: &Reader, variable: &Variable) -> Result<bool> {
    let size = variable.element.size();
    if !variable.blocks.iter().all(|block| is_small(&block.count, size)) {
        return Ok(false);
    }
    if variable.element != Type::String {
        (0..variable.blocks.len())
            .take(40)
            .try_for_each(|block| reader.whole_block(variable, block).map(drop))?;
        if let Some(part) = corner(&variable.shape, size).filter(|_| variable.kind != Kind::LocalArray) {
            reader.read(variable, &part, &mut vec![0; byte_len(&part.shape(), size)?])?;
        }
    }
    Ok(true)
}

fn append(folder: Arc<dyn Folder>) -> Result<()> {
    let mut writer = Writer::in_folder(folder, Options::default())?;
    writer.set_attribute("new", &Value::string("text"))?;
    writer.put_value("new", &Value::scalar(Type::U8, &[1]))?;
    writer.close()
}
