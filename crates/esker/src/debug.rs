//! `Debug` for the handles. It shows only their type, so it reads nothing and takes no lock.

use std::fmt;

use crate::element::{Decoder, Encoder};
use crate::{Attributes, hdf5, netcdf, openpmd, versioned};

macro_rules! opaque {
    ($($handle:ty),*) => {$(
        impl fmt::Debug for $handle {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.debug_struct(stringify!($handle)).finish_non_exhaustive()
            }
        }
    )*};
}

opaque!(Attributes, Encoder<'_>, Decoder<'_>, hdf5::File, hdf5::Group, hdf5::Dataset);
opaque!(netcdf::File, netcdf::Group, netcdf::Dimension, netcdf::Variable);
opaque!(openpmd::Series, openpmd::Iteration, openpmd::Node);
opaque!(versioned::History, versioned::Stage, versioned::Group, versioned::Dataset);
