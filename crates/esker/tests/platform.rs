//! Every call that differs between systems is in `store/src/platform`.

use std::path::Path;

/// What shows that a line depends on the system.
const SIGNS: [&str; 9] = [
    "std::os::",
    "os::unix",
    "os::windows",
    "libc::",
    "rustix",
    "windows_sys",
    "\"/proc",
    "\"/sys/",
    "\"/dev/",
];
const CONDITIONS: [&str; 5] = ["unix", "windows", "target_os", "target_family", "target_vendor"];

/// The C libraries are for Linux alone. They may take names as bytes, and use these parts of C's own interface.
const C_CRATES: [&str; 3] = ["ffi/", "libhdf5/", "libnetcdf/"];
const C_INTERFACE: &str = "std::os::unix::ffi malloc calloc realloc free memcpy FILE fwrite EOF strerror EACCES EISDIR \
    dlopen dlsym dlclose dl_iterate_phdr dl_phdr_info RTLD_";

/// These lie below `store`, and make no call. They pick a table of error codes, and the layout of a long double.
const EXCEPTIONS: [(&str, &str); 2] =
    [("error/src/lib.rs", "cfg!(windows)"), ("array/src/datatype.rs", "cfg!(target_os = \"linux\")")];

fn depends_on_system(file: &str, line: &str) -> bool {
    let mut line = line.split("// ").next().unwrap_or_default().to_owned();
    if C_CRATES.iter().any(|folder| file.starts_with(folder)) {
        for name in C_INTERFACE.split_whitespace() {
            line = line.replace(&format!("libc::{name}"), "").replace(name, "");
        }
    }
    if let Some((_, condition)) = EXCEPTIONS.iter().find(|it| it.0 == file) {
        line = line.replace(condition, "");
    }
    let words = || line.split(|it: char| !it.is_alphanumeric() && it != '_');
    let is_conditional = words().any(|word| word.starts_with("cfg")) && !words().any(|word| word == "test");
    SIGNS.iter().any(|sign| line.contains(sign))
        || (is_conditional && words().any(|word| CONDITIONS.contains(&word)))
        || (line.trim().ends_with("extern \"C\" {")
            && !C_CRATES.iter().any(|folder| file.starts_with(folder)))
}

fn search(path: &Path, name: &str, found: &mut Vec<String>) {
    if name == "store/src/platform" || name.ends_with("/tests") || name.ends_with("/tests.rs") {
        return;
    }
    for entry in path.read_dir().into_iter().flatten().map(Result::unwrap) {
        search(&entry.path(), &format!("{name}/{}", entry.file_name().display()), found);
    }
    if name.ends_with(".rs") {
        let source = std::fs::read_to_string(path).unwrap();
        let code = source.lines().take_while(|line| *line != "mod tests {");
        found.extend(code.filter(|line| depends_on_system(name, line)).map(|line| format!("{name}: {line}")));
    }
}

#[test]
fn no_call_to_the_system_lies_outside_the_platform_module() {
    let mut found = Vec::new();
    for entry in
        Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap().read_dir().unwrap().map(Result::unwrap)
    {
        search(&entry.path().join("src"), &format!("{}/src", entry.file_name().display()), &mut found);
    }
    assert!(found.is_empty(), "{found:#?}");
}

#[test]
fn each_kind_of_call_is_recognised() {
    for line in
        ["use std::os::fd::AsRawFd;", "libc::flock(file, how)", "#[cfg(unix)]", "read(\"/proc/locks\")"]
    {
        assert!(depends_on_system("hdf5/src/lib.rs", line) && depends_on_system("libhdf5/src/lib.rs", line));
    }
    let allocation = "libc::malloc(size)";
    assert!(
        depends_on_system("cli/src/lib.rs", allocation) && !depends_on_system("ffi/src/lib.rs", allocation)
    );
}
