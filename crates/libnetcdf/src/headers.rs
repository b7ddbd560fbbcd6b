//! Makes the headers in `include/` from the exported functions and the constants, and fails if they are stale.
//!
//! `ESKER_WRITE_HEADERS=1 cargo test -p esker-libnetcdf` writes them.

use std::fmt::Write;
use std::path::Path;

use esker_codec::{id, szip};
use esker_netcdf::{Quantize, Type, status};

use crate::*;

pub struct Declaration {
    pub doc: &'static [&'static str],
    pub name: &'static str,
    /// Each name and Rust type.
    pub arguments: &'static [(&'static str, &'static str)],
    /// Empty for a status.
    pub returns: &'static str,
}

/// The C type for a Rust one, ready for a name to follow.
fn c_type(rust: &str) -> String {
    let rust = rust.replace(char::is_whitespace, "");
    let pointee = |wrapper: &str| rust.strip_prefix(wrapper)?.strip_suffix('>').map(c_type);
    match (pointee("In<"), pointee("Out<")) {
        (Some(inner), _) if inner.ends_with('*') => return format!("{inner}const *"),
        (Some(inner), _) => return format!("const {inner}*"),
        (_, Some(inner)) => return format!("{inner}*"),
        _ => {}
    }
    let name = match rust.as_str() {
        "Text" => return "const char *".into(),
        "TextOut" => return "char *".into(),
        "Strings" => return "const char **".into(),
        "" => "int",
        "()" => "void",
        "usize" => "size_t",
        "isize" => "ptrdiff_t",
        "f32" => "float",
        "f64" => "double",
        "c_schar" => "signed char",
        "c_uchar" => "unsigned char",
        "c_ushort" => "unsigned short",
        "c_uint" => "unsigned int",
        "c_longlong" => "long long",
        "c_ulonglong" => "unsigned long long",
        other => other.strip_prefix("c_").unwrap_or(other),
    };
    format!("{name} ")
}

fn prototypes(sets: &[&[Declaration]]) -> String {
    let mut out = String::new();
    for set in sets {
        out.push('\n');
        for call in *set {
            call.doc.iter().for_each(|line| writeln!(out, "/*{line} */").unwrap());
            let arguments: Vec<_> = call.arguments.iter().map(|(name, rust)| c_type(rust) + name).collect();
            let arguments = if arguments.is_empty() { "void".into() } else { arguments.join(", ") };
            writeln!(out, "EXTERNL {}{}({arguments});", c_type(call.returns), call.name).unwrap();
        }
    }
    out
}

fn define(name: impl std::fmt::Display, value: impl std::fmt::Display) -> String {
    let value = value.to_string();
    if value.starts_with('-') {
        format!("#define {name} ({value})\n")
    } else {
        format!("#define {name} {value}\n")
    }
}

fn defines<N: std::fmt::Display, V: std::fmt::Display>(all: impl IntoIterator<Item = (N, V)>) -> String {
    all.into_iter().map(|(name, value)| define(name, value)).collect()
}

/// Each number's default fill value and range, as literals of the types that programs expect.
fn limits() -> String {
    let mut out = String::new();
    macro_rules! numbers {
        ($($name:literal $datatype:ident $rust:ty, $literal:literal, $signed:literal;)*) => {$(
            let fill = <$rust>::from_ne_bytes(Type::$datatype.default_fill().bytes.try_into().unwrap());
            let cast = match $name { "BYTE" => "(signed char)", "SHORT" => "(short)", _ => "" };
            out += &define(concat!("NC_FILL_", $name), format!(concat!("({}", $literal, ")"), cast, fill));
            out += &define(concat!("NC_MAX_", $name), format!(concat!("{}", $literal), "", <$rust>::MAX));
            if $signed {
                let below = if Type::$datatype.is_integer() { " - 1" } else { "" };
                out += &define(concat!("NC_MIN_", $name), format!("-NC_MAX_{}{below}", $name));
            }
        )*};
    }
    numbers! {
        "BYTE" Byte i8, "{}", true;
        "SHORT" Short i16, "{}", true;
        "INT" Int i32, "{}", true;
        "INT64" Int64 i64, "{}LL", true;
        "UBYTE" UByte u8, "{}", false;
        "USHORT" UShort u16, "{}", false;
        "UINT" UInt u32, "{}U", false;
        "UINT64" UInt64 u64, "{}ULL", false;
        "FLOAT" Float f32, "{:e}f", true;
        "DOUBLE" Double f64, "{:e}", true;
    }
    let old = ["BYTE", "CHAR", "SHORT", "LONG", "FLOAT", "DOUBLE"];
    out + &defines([
        ("NC_FILL_CHAR", "((char)0)"),
        ("NC_MAX_CHAR", "255"),
        ("NC_FILL_STRING", "((char *)\"\")"),
    ]) + &defines(
        old.map(|name| (format!("FILL_{name}"), format!("NC_FILL_{}", name.replace("LONG", "INT")))),
    )
}

fn netcdf() -> String {
    let mut out = String::from("#include <errno.h>\n#include <stddef.h>\n\n#define EXTERNL extern\n");
    for (heading, name, value) in constants::ALL {
        heading.iter().for_each(|line| write!(out, "\n/*{line} */\n").unwrap());
        out += &define(name, value);
    }
    out += &defines(status::ALL.iter().map(|(name, code, _)| (format!("NC_{name}"), code)));
    out += "#define NC_ISSYSERR(status) ((status) > 0)\n\n/* Default fill values, and ranges. */\n";
    out += &limits();
    out += "\n/* Names. */\n";
    let names = [
        ("NC_FillValue", esker_netcdf::FILL_VALUE),
        ("_FillValue", esker_netcdf::FILL_VALUE),
        ("NC_QUANTIZE_BITGROOM_ATT_NAME", Quantize::BitGroom(0).attribute_name()),
        ("NC_QUANTIZE_GRANULARBR_ATT_NAME", Quantize::GranularBitRound(0).attribute_name()),
        ("NC_QUANTIZE_BITROUND_ATT_NAME", Quantize::BitRound(0).attribute_name()),
        ("NC_UNDEFINED_ENUM_IDENT", "_UNDEFINED"),
        ("DIM_WITHOUT_VARIABLE", "This is a netCDF dimension but not a netCDF variable."),
    ];
    for (name, text) in names {
        let line = define(name, format!("{text:?}"));
        // C++ libraries use names of this form, so a program must ask for it.
        out += &if name.starts_with('_') {
            format!("#ifdef NETCDF_ENABLE_LEGACY_MACROS\n{line}#endif\n")
        } else {
            line
        };
    }
    out += "
#define NC_UNLIMITED 0L
#define NC_ALIGN_CHUNK ((size_t)-1)
#define NC_COMPOUND_OFFSET(type, member) offsetof(type, member)
#define NC_HAVE_NEW_CHUNKING_API 1
#define NC_HAVE_RENAME_GRP
#define NC_HAVE_INQ_FORMAT_EXTENDED
#define NC_HAVE_META_H

typedef int nc_type;
typedef int nclong;
typedef struct NC_Dispatch NC_Dispatch;
typedef struct { size_t len; void *p; } nc_vlen_t;

EXTERNL int ncerr;
EXTERNL int ncopts;
EXTERNL void nc_advise(const char *routine, int status, const char *format, ...);
";
    let sets = [
        messages::DECLARATIONS,
        files::DECLARATIONS,
        groups::DECLARATIONS,
        dimensions::DECLARATIONS,
        types::DECLARATIONS,
        variables::DECLARATIONS,
        storage::DECLARATIONS,
        filters::DECLARATIONS,
        attributes::DECLARATIONS,
        copying::DECLARATIONS,
        elements::DECLARATIONS,
        settings::DECLARATIONS,
        absent::DECLARATIONS,
    ];
    out + &prototypes(&sets) + &prototypes(typed::DECLARATIONS) + &prototypes(&[version2::DECLARATIONS])
}

fn filter() -> String {
    let ids = [id::DEFLATE, id::SHUFFLE, id::FLETCHER32, id::SZIP, id::BZIP2, id::BLOSC, id::ZSTD];
    let shared = (ids.into_iter().map(|id| (format!("H5Z_FILTER_{}", id::name(id).unwrap()), id.into())))
        .chain(szip::OPTIONS.map(|(name, mask)| (format!("H5_SZIP_{name}_OPTION_MASK"), mask)))
        .chain([("H5_SZIP_MAX_PIXELS_PER_BLOCK".into(), szip::MAX_BLOCK)])
        .map(|(name, value)| (name.to_uppercase(), value));
    let guarded = |(name, value): (String, u32)| format!("#ifndef {name}\n{}#endif\n", define(&name, value));
    format!(
        "/* HDF5's headers and Blosc's define these too. */
{}#ifndef BLOSC_SHUFFLE
enum BLOSC_SHUFFLE {{ BLOSC_NOSHUFFLE, BLOSC_SHUFFLE, BLOSC_BITSHUFFLE }};
#endif
#ifndef BLOSC_BLOSCLZ
enum BLOSC_SUBCOMPRESSORS {{ BLOSC_LZ, BLOSC_LZ4, BLOSC_LZ4HC, BLOSC_SNAPPY, BLOSC_ZLIB, BLOSC_ZSTD }};
#endif

#define H5_SZIP_ALL_MASKS 38
#define NC_MAX_PIXELS_PER_BLOCK 32

typedef struct NCPluginList {{ size_t ndirs; char **dirs; }} NCPluginList;
{}",
        shared.map(guarded).collect::<String>(),
        prototypes(&[filters::more::DECLARATIONS, plugin_path::DECLARATIONS])
    )
}

fn memory() -> String {
    define("NC_MEMIO_LOCKED", lent::NC_MEMIO_LOCKED)
        + "\ntypedef struct NC_memio { size_t size; void *memory; int flags; } NC_memio;\n"
        + &prototypes(&[image::DECLARATIONS])
}

fn auxiliary() -> String {
    defines([("NCAUX_ALIGN_C", 0), ("NCAUX_ALIGN_UNIFORM", 1)])
        + "\ntypedef struct NC_H5_Filterspec { unsigned int filterid; size_t nparams; unsigned int *params; } NC_H5_Filterspec;\n"
        + &prototypes(&[
            auxiliary::DECLARATIONS,
            filter_text::DECLARATIONS,
            plugin_path::auxiliary::DECLARATIONS,
        ])
}

fn meta() -> String {
    let version = messages::interface_version!();
    let has = "NC2 NC4 HDF5 SZIP SZIP_WRITE BYTERANGE DISKLESS MMAP CDF5 ERANGE_FILL QUANTIZE ZSTD BLOSC BZ2 MULTIFILTERS";
    let lacks = "HDF4 DAP2 DAP4 PNETCDF PARALLEL4 PARALLEL PAR_FILTERS LOGGING BENCHMARKS UDF_SELF_LOAD S3 S3_AWS \
        S3_INTERNAL HDF5_ROS3 NCZARR";
    let features =
        |names: &'static str, value| defines(names.split(' ').map(|name| (format!("NC_HAS_{name}"), value)));
    defines(["NC_VERSION_MAJOR", "NC_VERSION_MINOR", "NC_VERSION_PATCH"].into_iter().zip(version.split('.')))
        + &defines([("NC_VERSION_NOTE", "\"\"".to_owned()), ("NC_VERSION", format!("{version:?}"))])
        + &defines([("NC_RELAX_COORD_BOUND", 1), ("NC_DISPATCH_VERSION", 5), ("NC_HAS_ESKER", 1)])
        + &features(has, 1)
        + &features(lacks, 0)
}

#[test]
fn the_headers_follow_the_source() {
    let headers = [
        ("netcdf.h", "_NETCDF_", "", netcdf()),
        ("netcdf_aux.h", "NCAUX_H", "netcdf_filter.h", auxiliary()),
        ("netcdf_filter.h", "NETCDF_FILTER_H", "netcdf.h", filter()),
        ("netcdf_mem.h", "NETCDF_MEM_H", "netcdf.h", memory()),
        ("netcdf_meta.h", "NETCDF_META_H", "", meta()),
    ];
    for (name, guard, needs, body) in headers {
        let (includes, body) = match body.split_once("\n\n").filter(|_| body.starts_with("#include")) {
            Some((includes, body)) => (format!("{includes}\n\n"), body),
            None if needs.is_empty() => (String::new(), &body[..]),
            None => (format!("#include \"{needs}\"\n\n"), &body[..]),
        };
        let text = format!(
            "/* Esker's {name}, generated by crates/libnetcdf/src/headers.rs. */\n\n#ifndef {guard}\n#define {guard}\n\n\
             {includes}#ifdef __cplusplus\nextern \"C\" {{\n#endif\n\n{body}\n#ifdef __cplusplus\n}}\n#endif\n\n#endif\n"
        );
        let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("include").join(name);
        if std::env::var_os("ESKER_WRITE_HEADERS").is_some() {
            std::fs::write(&path, &text).unwrap();
        }
        assert!(
            std::fs::read_to_string(&path).unwrap() == text,
            "{name} is stale: set ESKER_WRITE_HEADERS=1"
        );
    }
}
