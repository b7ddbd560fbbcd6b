//! Which format a path holds, for the commands that work on every one.

use std::path::Path;
use std::sync::Arc;

use esker_error::Result;
use esker_store::{Access, Locking, Store};

pub enum Opened {
    Hdf5(Arc<dyn Store>),
    Classic(Arc<dyn Store>),
}

pub fn open(path: &Path, access: Access) -> Result<Opened> {
    let store = esker_store::open(path, access, Locking::Default)?;
    let mut magic = [0; 3];
    store.read_up_to(0, &mut magic).map_err(|error| error.in_file(store.name()))?;
    Ok(if magic == *b"CDF" { Opened::Classic(store) } else { Opened::Hdf5(store) })
}

/// `count` with its noun, in the plural if need be.
pub fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
