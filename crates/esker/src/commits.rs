//! What an HDF5 file and a netCDF file do alike.

/// Adds the methods of commits to a `File` that wraps one of the engine's.
macro_rules! commit_methods {
    () => {
        /// Makes every change since the last commit part of the file, all at once, unless a transaction will.
        pub fn commit(&self) -> Result<()> {
            self.0.commit()
        }

        /// Forgets every change since the last commit. Handles on what was made since then become errors.
        pub fn rollback(&self) -> Result<()> {
            self.0.rollback()
        }

        /// Commits, runs `change`, and commits again. If `change` fails or panics, all that it did is rolled back.
        ///
        /// The file has one transaction, so what any thread changes or commits meanwhile is part of it. So is a
        /// transaction inside it, whose failure fails both.
        pub fn transaction<T, E: From<crate::Error>>(
            &self,
            change: impl FnOnce() -> Result<T, E>,
        ) -> Result<T, E> {
            let transaction = esker_store::Transaction::begin(self.0.clone(), true)?;
            match change() {
                Ok(value) => Ok(transaction.commit().map(|()| value)?),
                failed => transaction.rollback().map_err(E::from).and(failed),
            }
        }

        /// Moves a reader to the file's last commit, and says whether that is a new one.
        pub fn refresh(&self) -> Result<bool> {
            self.0.refresh()
        }

        /// Waits for a later commit and moves to it. Says whether one came in time.
        pub fn wait(&self, timeout: Option<std::time::Duration>) -> Result<bool> {
            self.0.wait(timeout)
        }

        /// Whether another handle is writing the file, or may be on another machine.
        pub fn has_writer(&self) -> Result<bool> {
            self.0.has_writer()
        }

        /// Commits, and ends every handle. Dropping the last handle does the same, but cannot report a failure.
        pub fn close(self) -> Result<()> {
            self.0.close()
        }
    };
}

pub(crate) use commit_methods;
