//! The crate's folders are layers, in the order in which `lib.rs` lists them.

use std::path::{Path, PathBuf};

fn sources(folder: &Path) -> Vec<PathBuf> {
    let paths = folder.read_dir().unwrap().map(|entry| entry.unwrap().path());
    paths.flat_map(|path| if path.is_dir() { sources(&path) } else { vec![path] }).collect()
}

/// The name that each path from the crate's root begins with. A list of several names has none.
fn roots<'a>(source: &'a str, to_root: &str) -> Vec<&'a str> {
    let code = source
        .lines()
        .take_while(|line| *line != "mod tests {")
        .filter(|line| !line.trim_start().starts_with("//"));
    let paths = code.flat_map(|line| line.split("crate::").skip(1).chain(line.split(to_root).skip(1)));
    paths.map(|path| path.split(|it: char| !it.is_alphanumeric() && it != '_').next().unwrap()).collect()
}

#[test]
fn no_layer_imports_from_above() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let lib = std::fs::read_to_string(root.join("lib.rs")).unwrap();
    let layers: Vec<_> =
        lib.lines().filter_map(|line| line.strip_prefix("mod ")?.strip_suffix(';')).collect();
    assert_eq!(layers.len() + 1, root.read_dir().unwrap().count(), "only lib.rs lies outside the layers");
    // What the root exports is for the handles and those above them.

    let level_of =
        |name: &str| [name, "api"].iter().find_map(|name| layers.iter().position(|layer| layer == name));
    let mut imports = 0;
    for (level, layer) in layers.iter().enumerate() {
        for path in sources(&root.join(layer)) {
            let depth =
                path.strip_prefix(&root).unwrap().iter().count() - usize::from(path.ends_with("mod.rs"));
            let source = std::fs::read_to_string(&path).unwrap();
            for name in roots(&source, &"super::".repeat(depth)) {
                assert!(level_of(name) <= Some(level), "{} imports crate::{name}", path.display());
                imports += 1;
            }
        }
    }
    assert!(imports > layers.len());
}
