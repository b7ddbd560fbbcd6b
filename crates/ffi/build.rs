fn main() {
    println!("cargo::rerun-if-changed=src/hidden.c");
    // Nothing calls into it, so the linker would leave it out.
    cc::Build::new().file("src/hidden.c").link_lib_modifier("+whole-archive").compile("hidden");
}
