//! Holds the order of the library's layers.

use std::fs;
use std::path::{Path, PathBuf};

/// From the top. A module may import only from the lines under its own.
const LAYERS: [&[&str]; 13] = [
    &["interpose"],
    &["api"],
    &["job"],
    &["rules"],
    &["record"],
    &["objects"],
    &["sync", "collectors"],
    &["ledger", "config", "routes"],
    &["abi"],
    &["guard", "routines"],
    &["messages"],
    &["os"],
    &["generated_file", "layers"],
];

fn depth(module: &str) -> usize {
    LAYERS.iter().position(|layer| layer.contains(&module)).unwrap_or_else(|| panic!("{module} is in no layer"))
}

fn sources(path: &Path) -> Vec<PathBuf> {
    match fs::read_dir(path) {
        Ok(entries) => entries.flat_map(|entry| sources(&entry.unwrap().path())).collect(),
        Err(_) => Vec::from_iter(path.extension().is_some_and(|end| end == "rs").then(|| path.to_owned())),
    }
}

/// The top-level modules that paths which begin with `root` lead to, those of `root{a, b::c}` included.
fn imports(source: &str, root: &str) -> Vec<String> {
    let name =
        |path: &str| path.trim().chars().take_while(|letter| letter.is_alphanumeric() || *letter == '_').collect();
    let mut modules = Vec::new();
    for path in source.split(root).skip(1) {
        let Some(list) = path.strip_prefix('{') else {
            modules.push(name(path));
            continue;
        };
        let mut nesting = 0;
        let outermost = list.chars().map_while(|letter| {
            nesting += i32::from(letter == '{') - i32::from(letter == '}');
            (nesting >= 0).then_some(if nesting == 0 { letter } else { ' ' })
        });
        modules.extend(outermost.collect::<String>().split(',').map(name).filter(|name: &String| !name.is_empty()));
    }
    modules
}

#[test]
fn imports_are_found_in_every_form() {
    let source = "use crate::{a::{x, y}, b,}; use crate::c::{z}; crate::d::f();";
    assert_eq!(imports(source, "crate::"), ["a", "b", "c", "d"]);
}

#[test]
fn no_module_imports_from_its_own_layer_or_one_above() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let mut checked = 0;
    for path in sources(&root).iter().filter(|path| !path.ends_with("lib.rs") && !path.ends_with("layers.rs")) {
        let parts: Vec<_> =
            path.strip_prefix(&root).unwrap().with_extension("").iter().map(ToOwned::to_owned).collect();
        let (module, source) = (parts[0].to_str().unwrap(), fs::read_to_string(path).unwrap());
        // Outside its inner modules, enough of `super::` leads to the crate's root too.
        let way_up = "super::".repeat(parts.len() - usize::from(path.ends_with("mod.rs")));
        let product = source
            .split("#[cfg(test)]\nmod tests")
            .next()
            .unwrap()
            .replace("\n    use super::", "")
            .replace("\n    pub use super::", "");
        for imported in [imports(&source, "crate::"), imports(&product, &way_up)].concat() {
            assert!(imported == module || depth(&imported) > depth(module), "{} imports {imported}", path.display());
            checked += 1;
        }
    }
    assert!(checked > 100, "the sources were not found");
}
