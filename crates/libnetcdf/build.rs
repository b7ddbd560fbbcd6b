fn main() {
    println!("cargo::rerun-if-changed=src/variadic.c");
    cc::Build::new().file("src/variadic.c").compile("variadic");
    if std::env::var("CARGO_CFG_TARGET_OS").is_ok_and(|os| os == "linux") {
        // With netCDF-C's soname, a preloaded copy stands in for it, and the loader never looks for the other.
        println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,libnetcdf.so.22");
        // Calls within the library stay within it, in a process that holds another netCDF as well.
        println!("cargo::rustc-cdylib-link-arg=-Wl,-Bsymbolic-functions");
    }
}
