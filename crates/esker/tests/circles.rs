//! In no crate do files import each other in a circle. A module's own parts may use it, and what it exports of them.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

type Module = Vec<String>;

/// Each module's code, without comments and tests.
fn modules(folder: &Path, parent: &Module, found: &mut BTreeMap<Module, String>) {
    for path in folder.read_dir().unwrap().map(|entry| entry.unwrap().path()) {
        let name = path.file_stem().unwrap().to_str().unwrap();
        let own = Some(name.to_owned()).filter(|_| !["lib", "mod"].contains(&name));
        let module = parent.iter().cloned().chain(own).collect();
        if name != "tests" && path.is_dir() {
            modules(&path, &module, found);
        } else if !["tests", "headers"].contains(&name) && path.extension().is_some_and(|it| it == "rs") {
            let source = std::fs::read_to_string(&path).unwrap();
            let code = source.lines().take_while(|line| *line != "mod tests {");
            found.insert(module, code.filter(|line| !line.trim_start().starts_with("//")).collect());
        }
    }
}

/// Every path that starts with `crate` or `super`, from the crate's root. Braces are multiplied out.
fn paths(module: &Module, code: &str) -> Vec<Module> {
    let (mut found, mut outer, mut path) = (Vec::new(), Vec::<Module>::new(), None::<Module>);
    let code = code.replace("::{", "\x02").replace("::", "\x01");
    for word in code.split_inclusive(|it: char| !it.is_alphanumeric() && it != '_') {
        let (name, end) = word.split_at(word.floor_char_boundary(word.len() - 1));
        path = path.take().or_else(|| outer.last().cloned());
        match name {
            "crate" => path = Some(Vec::new()),
            "super" => drop(path.get_or_insert_with(|| module.clone()).pop()),
            _ => path.iter_mut().for_each(|path| path.push(name.to_owned())),
        }
        match end {
            "\x01" => {}
            "\x02" => outer.extend(path.take()),
            _ => found.extend(path.take()),
        }
        if end == "}" {
            outer.pop();
        }
    }
    found
}

#[test]
fn no_files_import_each_other() {
    let mut circles = BTreeSet::new();
    for entry in Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap().read_dir().unwrap() {
        let (folder, mut all) = (entry.unwrap().path(), BTreeMap::new());
        modules(&folder.join("src"), &Vec::new(), &mut all);
        let imports = |(module, code): (_, &String)| {
            let file = |path: Module| all.keys().rfind(|file| path.starts_with(file));
            let files = paths(module, code).into_iter().filter_map(file);
            (module, files.filter(|file| !module.starts_with(file)).collect())
        };
        let mut graph: BTreeMap<&Module, BTreeSet<&Module>> = all.iter().map(imports).collect();
        for through in all.keys() {
            let further = graph[through].clone();
            graph.values_mut().filter(|to| to.contains(through)).for_each(|to| to.extend(&further));
        }
        for (module, reached) in graph.iter().filter(|(module, reached)| reached.contains(*module)) {
            let circle = reached.iter().filter(|other| graph[*other].contains(module));
            let names: Vec<_> = circle.map(|module| module.join("/")).collect();
            circles.insert(format!("{}: {}", folder.file_name().unwrap().display(), names.join(", ")));
        }
    }
    assert!(circles.is_empty(), "{circles:#?}");
}
