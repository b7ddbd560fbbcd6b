fn main() {
    println!("cargo::rerun-if-changed=src/errors/variadic.c");
    cc::Build::new().file("src/errors/variadic.c").compile("variadic");
    if std::env::var("CARGO_CFG_TARGET_OS").is_ok_and(|os| os == "linux") {
        println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,libhdf5.so.320");
        // Calls within the library stay within it. Variables must not, since a program may hold their copies.
        println!("cargo::rustc-cdylib-link-arg=-Wl,-Bsymbolic-functions");
        // The engine's threads outlive a `dlclose`.
        println!("cargo::rustc-cdylib-link-arg=-Wl,-z,nodelete");
    }
}
