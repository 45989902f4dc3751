//! Keeps the engine's imports running one way.

use std::fs;
use std::path::Path;

/// A module may use only those that come before it.
const LAYERS: [&str; 21] = [
    "error",
    "support",
    "settings",
    "access",
    "audit",
    "mail",
    "running",
    "queue",
    "content",
    "accounts",
    "slurm",
    "cluster",
    "inheritance",
    "workers",
    "homes",
    "environments",
    "jobs",
    "courses",
    "interactive",
    "storage",
    "wiring",
];

/// Returns the source of a file, or of all the files beneath a folder.
fn source_of(path: &Path) -> String {
    match fs::read_dir(path) {
        Ok(entries) => entries
            .map(|entry| source_of(&entry.unwrap().path()))
            .collect(),
        Err(_) => fs::read_to_string(path).unwrap(),
    }
}

#[test]
fn no_module_uses_one_that_comes_after_it() {
    for entry in fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("src")).unwrap() {
        let path = entry.unwrap().path();
        let module = path.file_stem().unwrap().to_str().unwrap();
        if module == "lib" {
            continue;
        }
        let Some(place) = LAYERS.iter().position(|layer| *layer == module) else {
            panic!("{module} has no place among the layers");
        };

        let source = source_of(&path);
        for later in &LAYERS[place + 1..] {
            assert!(
                !source.contains(&format!("crate::{later}::")),
                "{module} uses {later}"
            );
        }
    }
}
