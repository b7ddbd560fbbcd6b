//! What becomes of a finished copy or repack: it takes the target's name, unless it had to be smaller and is not.

use std::path::Path;

use esker_array::parallel::check_interrupt;
use esker_error::{Error, Result, ensure};
use esker_store::{Access, Locking, Store, platform};

use crate::slips::is_same;
use crate::{Draft, Options, Report};

const PIECE: u64 = 4 << 20;

pub struct Delivery<'a> {
    pub draft: Draft,
    source: &'a Path,
    target: &'a Path,
    options: &'a Options,
}

impl<'a> Delivery<'a> {
    /// The draft keeps writers away from the file that it replaces, so this comes before an input is opened: a commit
    /// made to that in between would be lost.
    pub fn begin(source: &'a Path, target: &'a Path, options: &'a Options) -> Result<Self> {
        let mut draft = Draft::beside(target)?;
        if options.in_a_tree {
            draft
                .resemble(source, is_same(source, target))
                .map_err(|error| error.in_file(source.display()))?;
        }
        Ok(Self { draft, source, target, options })
    }

    fn open_source(&self) -> Result<std::sync::Arc<dyn Store>> {
        esker_store::open(self.source, Access::Read, Locking::Off)
    }

    /// Publishes the draft, and completes `report`. The input must be closed, since the draft may be copied into it.
    pub fn finish(self, mut report: Report) -> Result<Report> {
        report.size = self.draft.store()?.size()?;
        if self.options.only_if_smaller && report.size >= self.open_source()?.size()? {
            // What was said of the discarded output holds no longer.
            let verified = self.options.verify.then(Default::default);
            report = Report {
                is_original: true,
                verified,
                size: self.open_source()?.size()?,
                ..Report::default()
            };
            if is_same(self.source, self.target) {
                return Ok(report);
            }
            self.copy_bytes()?;
        }
        self.publish(report)
    }

    fn publish(self, mut report: Report) -> Result<Report> {
        report.warnings.extend(self.draft.publish(false)?);
        Ok(report)
    }

    fn copy_bytes(&self) -> Result<()> {
        let (from, to) = (self.open_source()?, self.draft.store()?);
        let (version, size) = (from.version()?, from.size()?);
        let pieces = || (0..size).step_by(PIECE as usize).map(|at| (at, (size - at).min(PIECE) as usize));
        let read = |store: &dyn Store, (at, len)| -> Result<Vec<u8>> {
            let mut bytes = vec![0; len];
            check_interrupt()?;
            store.read_at(at, &mut bytes).map(|()| bytes).map_err(|error| error.in_file(store.name()))
        };
        to.set_size(0)?;
        for piece in pieces() {
            to.write_at(piece.0, &read(&*from, piece)?).map_err(|error| error.in_file(to.name()))?;
        }
        ensure!(
            from.version()? == version,
            Locked,
            "{}: another program has written to it meanwhile",
            from.name()
        );
        for piece in pieces().filter(|_| self.options.verify) {
            let is_same = read(&*from, piece)? == read(&*to, piece)?;
            ensure!(is_same, Damaged, "{}: verification failed: its bytes differ", to.name());
        }
        Ok(())
    }
}

/// For a dry run. A mirror removes its read-only outputs first.
pub fn check_replaceable(source: &Path, target: &Path, options: &Options) -> Result<()> {
    if target.is_file() && (!options.in_a_tree || is_same(source, target)) {
        platform::check_writable(target).map_err(|error| Error::from(error).in_file(target.display()))?;
    }
    Ok(())
}

/// Copies any file byte for byte, with the care that a netCDF file gets.
pub fn copy_as_it_is(source: &Path, target: &Path, options: &Options) -> Result<Report> {
    let delivery = Delivery::begin(source, target, options)?;
    delivery.copy_bytes()?;
    let (size, verified) = (delivery.draft.store()?.size()?, options.verify.then(Default::default));
    delivery.publish(Report { is_original: true, size, verified, ..Report::default() })
}
