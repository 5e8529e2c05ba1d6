//! Finds separate debug files in the places where GDB looks for them.

use super::elf::Elf;
use std::path::{Path, PathBuf};
use std::{env, fs};

/// The directories of `DEBUG_FILE_DIRECTORY`.
pub fn chosen_roots() -> Vec<PathBuf> {
    let chosen = env::var_os("DEBUG_FILE_DIRECTORY").unwrap_or_default();
    env::split_paths(&chosen).filter(|root| !root.as_os_str().is_empty()).collect()
}

fn roots() -> Vec<PathBuf> {
    [chosen_roots(), vec!["/usr/lib/debug".into()]].concat()
}

pub fn by_build_id(build_id: &str) -> Option<Elf> {
    let (directory, name) = build_id.split_at_checked(2)?;
    let candidates = roots().into_iter().map(|root| root.join(format!(".build-id/{directory}/{name}.debug")));
    candidates.filter_map(|path| Elf::open(&path)).find(|elf| elf.build_id.as_deref() == Some(build_id))
}

pub fn by_debug_link(module: &Elf) -> Option<Elf> {
    let (name, checksum) = module.debug_link.as_ref()?;
    let directory = real_directory(&module.path)?;
    let below_root = directory.strip_prefix("/").ok()?;
    let mirrors = roots().into_iter().map(|root| root.join(below_root));
    let directories = [directory.clone(), directory.join(".debug")].into_iter().chain(mirrors);
    directories.filter_map(|directory| Elf::open(&directory.join(name))).filter(|elf| elf.has_dwarf).find(|elf| match (
        &module.build_id,
        &elf.build_id,
    ) {
        (Some(wanted), Some(found)) => wanted == found,
        _ => fs::read(&elf.path).is_ok_and(|bytes| crc32fast::hash(&bytes) == *checksum),
    })
}

pub fn supplement_of(debug: &Elf) -> Option<PathBuf> {
    let (path, build_id) = debug.supplement.as_ref()?;
    let named = Elf::open(&real_directory(&debug.path)?.join(path));
    named.filter(|elf| elf.build_id.as_ref() == Some(build_id)).or_else(|| by_build_id(build_id)).map(|elf| elf.path)
}

fn real_directory(file: &Path) -> Option<PathBuf> {
    Some(file.canonicalize().ok()?.parent()?.into())
}
