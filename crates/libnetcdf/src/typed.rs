//! The families of `get` and `put`, one for each type in memory.

use std::ffi::{
    c_char, c_int, c_long, c_longlong, c_schar, c_short, c_uchar, c_uint, c_ulonglong, c_ushort, c_void,
};

use esker_netcdf::Type;

use crate::attributes;
use crate::boundary::calls;
use crate::pointers::{In, Out, Strings, Text, TextOut, nc_type};
use crate::slab::Slab;
use crate::transfer::{get, put};

const LONG: Type = if size_of::<c_long>() == 8 { Type::Int64 } else { Type::Int };

macro_rules! family {
    ($suffix:literal, $memory:expr, $in:ty, $out:ty) => {
        calls! { $suffix
            fn nc_put_var(ncid: c_int, varid: c_int, values: $in) {
                put(ncid, varid, Slab::Whole, $memory, values.cast())
            }

            fn nc_get_var(ncid: c_int, varid: c_int, values: $out) {
                get(ncid, varid, Slab::Whole, $memory, values.cast())
            }

            fn nc_put_var1(ncid: c_int, varid: c_int, index: In<usize>, value: $in) {
                put(ncid, varid, Slab::One(index), $memory, value.cast())
            }

            fn nc_get_var1(ncid: c_int, varid: c_int, index: In<usize>, value: $out) {
                get(ncid, varid, Slab::One(index), $memory, value.cast())
            }

            fn nc_put_vara(ncid: c_int, varid: c_int, start: In<usize>, count: In<usize>, values: $in) {
                put(ncid, varid, Slab::Block(start, count), $memory, values.cast())
            }

            fn nc_get_vara(ncid: c_int, varid: c_int, start: In<usize>, count: In<usize>, values: $out) {
                get(ncid, varid, Slab::Block(start, count), $memory, values.cast())
            }

            fn nc_put_vars(
                ncid: c_int, varid: c_int, start: In<usize>, count: In<usize>, stride: In<isize>, values: $in,
            ) {
                put(ncid, varid, Slab::Strided(start, count, stride), $memory, values.cast())
            }

            fn nc_get_vars(
                ncid: c_int, varid: c_int, start: In<usize>, count: In<usize>, stride: In<isize>, values: $out,
            ) {
                get(ncid, varid, Slab::Strided(start, count, stride), $memory, values.cast())
            }

            fn nc_put_varm(
                ncid: c_int, varid: c_int, start: In<usize>, count: In<usize>, stride: In<isize>, map: In<isize>,
                values: $in,
            ) {
                put(ncid, varid, Slab::Mapped(start, count, stride, map), $memory, values.cast())
            }

            fn nc_get_varm(
                ncid: c_int, varid: c_int, start: In<usize>, count: In<usize>, stride: In<isize>, map: In<isize>,
                values: $out,
            ) {
                get(ncid, varid, Slab::Mapped(start, count, stride, map), $memory, values.cast())
            }

            fn nc_get_att(ncid: c_int, varid: c_int, name: Text, values: $out) {
                attributes::get(ncid, varid, name, $memory, values.cast())
            }
        }
    };
}

macro_rules! families {
    (
        $($module:ident $suffix:literal $memory:expr, $in:ty, $out:ty;)*
        @numbers $($number:ident $ending:literal $datatype:expr, $c:ty;)*
    ) => {
        $(mod $module {
            use super::*;

            family!($suffix, $memory, $in, $out);
        })*

        $(mod $number {
            use super::*;

            family!($ending, Some($datatype), In<$c>, Out<$c>);

            pub mod attribute {
                use super::*;

                calls! { $ending
                    fn nc_put_att(ncid: c_int, varid: c_int, name: Text, xtype: nc_type, len: usize, values: In<$c>) {
                        attributes::put((ncid, varid, name), xtype, len, Some($datatype), values.cast())
                    }
                }
            }
        })*

        #[cfg(test)]
        pub const DECLARATIONS: &[&[crate::headers::Declaration]] =
            &[$($module::DECLARATIONS,)* $($number::DECLARATIONS, $number::attribute::DECLARATIONS,)*];
    };
}

families! {
    untyped "" None, In<c_void>, Out<c_void>;
    text "_text" Some(Type::Char), In<c_char>, Out<c_char>;
    string "_string" Some(Type::String), Strings, Out<TextOut>;
    @numbers
    schar "_schar" Type::Byte, c_schar;
    uchar "_uchar" Type::UByte, c_uchar;
    ubyte "_ubyte" Type::UByte, c_uchar;
    short "_short" Type::Short, c_short;
    ushort "_ushort" Type::UShort, c_ushort;
    int "_int" Type::Int, c_int;
    uint "_uint" Type::UInt, c_uint;
    long "_long" LONG, c_long;
    longlong "_longlong" Type::Int64, c_longlong;
    ulonglong "_ulonglong" Type::UInt64, c_ulonglong;
    float "_float" Type::Float, f32;
    double "_double" Type::Double, f64;
}
