//! Whether programs other than Esker have a writer's file open.

use std::fs::File;

use esker_error::Result;

use crate::locks::{Hold, Sight};
use crate::platform::{Kind, Readers, find_readers};

/// `alone` is what a write lease said. The cheap signs come first.
pub(crate) fn has_stock_reader(file: &File, hold: &Hold, alone: Option<bool>) -> Result<bool> {
    if alone == Some(true) {
        return Ok(false);
    }
    if hold.kind(file) == Kind::Opaque || hold.is_covered(file)? {
        return Ok(true);
    }
    Ok(match find_readers(file, hold.has_flock()) {
        Readers::Stock => true,
        Readers::Own => false,
        Readers::Unseen => alone == Some(false) && hold.reader(file, 0..u64::MAX)? == Sight::Free,
    })
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;
    use crate::platform::listed;
    use crate::{Access, Disk, Locking, Locks};

    #[test]
    fn stock_readers_are_told_from_ours() {
        let path = std::env::temp_dir().join(format!("esker-company-{}", std::process::id()));
        let writer = Disk::open(&path, Access::Create, Locking::Default).unwrap();
        // A child that another test is starting holds copies of our descriptors for a moment.
        let sees = |alone, stock| {
            (0..20).any(|_| {
                (writer.is_alone() == Some(true), writer.has_stock_reader().unwrap()) == (alone, stock)
            })
        };
        let check = |alone| {
            for is_locked in [true, false] {
                assert!(sees(alone, false));
                let stock = File::open(&path).unwrap();
                assert!(!is_locked || stock.try_lock_shared().is_ok());
                assert!(writer.is_alone() != Some(true) && writer.has_stock_reader().unwrap());
            }
        };
        check(true);
        for locking in [Locking::Off, Locking::Default] {
            let _unregistered = Disk::open(&path, Access::Read, locking).unwrap();
            check(false);
        }
        let reader = Disk::open(&path, Access::Read, Locking::Default).unwrap();
        reader.register(0).unwrap();
        for (from, to) in [(0, 7), (7, 8), (8, 0)] {
            check(false);
            reader.register(to).and_then(|()| reader.unregister(from)).unwrap();
        }
        check(false);
        let listed = listed(writer.file()).unwrap();
        assert_eq!((listed.flocks, listed.readers, listed.writers), (2, 1, 1));
        std::fs::remove_file(&path).unwrap();
    }

    #[test]
    fn an_open_that_meets_the_lease_harms_nobody() {
        let path = std::env::temp_dir().join(format!("esker-lease-{}", std::process::id()));
        let writer = Disk::open(&path, Access::Create, Locking::Default).unwrap();
        std::thread::scope(|scope| {
            let opener = scope.spawn(|| (0..20_000).for_each(|_| drop(File::open(&path).unwrap())));
            while !opener.is_finished() {
                writer.is_alone();
            }
        });
        assert!(File::open(&path).unwrap().try_lock().is_err());
        std::fs::remove_file(&path).unwrap();
    }
}
