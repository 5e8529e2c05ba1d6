//! Keeps a generated file in the repository from drifting.

use std::path::Path;

/// Fails unless the file holds `expected`. With `UPDATE_GENERATED` set, it writes the file instead.
pub fn check(path: &str, expected: &str) {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(path);
    if std::env::var_os("UPDATE_GENERATED").is_some() {
        std::fs::write(&path, expected).unwrap();
    }
    let found = std::fs::read_to_string(&path).unwrap_or_default();
    assert!(found == expected, "{} is out of date: run `UPDATE_GENERATED=1 cargo test -p fpmpi`", path.display());
}
