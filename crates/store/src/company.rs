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
    use crate::platform::{census, has_rival_writer};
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
        assert_eq!(census(writer.file(), |it| (it.flocks, it.readers, it.writers)), Some((2, 1, 1)));
        std::fs::remove_file(&path).unwrap();
    }

    #[test]
    fn locks_on_other_files_are_not_taken_for_company() {
        let path = |name| std::env::temp_dir().join(format!("esker-busy-{name}-{}", std::process::id()));
        let writer = Disk::open(path(0), Access::Create, Locking::Default).unwrap();
        let reader = Disk::open(path(0), Access::Read, Locking::Default).unwrap();
        reader.register(0).unwrap();
        let others: Vec<_> = (1..5).map(|name| File::create(path(name)).unwrap()).collect();
        std::thread::scope(|scope| {
            let asker = scope.spawn(|| {
                for _ in 0..100 {
                    assert!(!writer.has_stock_reader().unwrap() && !has_rival_writer(writer.file()));
                }
            });
            while !asker.is_finished() {
                others.iter().for_each(|other| other.lock_shared().unwrap());
                others.iter().for_each(|other| other.unlock().unwrap());
            }
        });
        (0..5).for_each(|name| std::fs::remove_file(path(name)).unwrap());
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
