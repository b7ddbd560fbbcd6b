fn main() {
    let sources = ["src/hidden.c", "src/variadic.c"];
    sources.iter().for_each(|source| println!("cargo::rerun-if-changed={source}"));
    // Nothing calls into `hidden.c`, so the linker would leave it out.
    cc::Build::new().files(sources).link_lib_modifier("+whole-archive").compile("parts");
    if std::env::var("CARGO_CFG_TARGET_OS").is_ok_and(|os| os == "linux") {
        // With netCDF-C's soname, a preloaded copy stands in for it, and the loader never looks for the other.
        println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,libnetcdf.so.22");
        // Calls within the library stay within it, in a process that holds another netCDF as well.
        println!("cargo::rustc-cdylib-link-arg=-Wl,-Bsymbolic-functions");
    }
}
