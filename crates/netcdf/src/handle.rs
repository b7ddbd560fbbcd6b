//! What the handles on groups, dimensions and variables have in common.

/// Defines a handle: a file, and a key among the file's things of one sort.
macro_rules! handle {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone)]
        pub struct $name {
            pub(crate) file: crate::File,
            pub(crate) key: crate::model::Key,
        }

        impl $name {
            pub fn file(&self) -> &crate::File {
                &self.file
            }

            /// Tells it from the file's others of its sort, across renames, rollbacks and refreshes. It costs no read.
            pub fn key(&self) -> usize {
                self.key
            }
        }

        impl PartialEq for $name {
            fn eq(&self, other: &Self) -> bool {
                self.key == other.key && self.file.is(&other.file)
            }
        }

        impl Eq for $name {}

        impl std::hash::Hash for $name {
            fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
                self.key.hash(state);
            }
        }
    };
}

pub(crate) use handle;
