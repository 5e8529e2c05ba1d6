//! Finds the original of a module that the job ran from somewhere else.
//!
//! `srun --bcast` and Cray's launcher run a copy of the program, under another name, and remove it afterwards. A file
//! counts only if it has the module's build id, so a wrong guess here cannot give a wrong line.

use super::debug_files;
use super::elf::{self, Elf};
use std::path::{Path, PathBuf};
use std::{env, fs};

/// A directory of results can be huge.
const MOST_LISTED: usize = 1000;

/// `command` is the job's own.
pub fn with_build_id(module: &Path, build_id: &str, command: &[String]) -> Option<Elf> {
    // Under `fpmpi run`, this process's arguments are the launcher's.
    let words = env::args_os().skip(1).map(PathBuf::from).chain(command.iter().map(PathBuf::from));
    let names: Vec<_> = words.take(MOST_LISTED).chain(module.file_name().map(PathBuf::from)).collect();
    let lists = ["PATH", "LD_LIBRARY_PATH"].map(|name| env::var_os(name).unwrap_or_default());
    let searched = [".".into()].into_iter().chain(lists.iter().flat_map(env::split_paths));
    let named = searched.flat_map(|directory: PathBuf| names.iter().map(move |name| directory.join(name)));
    let listed = [".".into()].into_iter().chain(debug_files::chosen_roots()).flat_map(|directory: PathBuf| {
        fs::read_dir(directory).into_iter().flatten().flatten().take(MOST_LISTED).map(|item| item.path())
    });
    Elf::open(&named.chain(listed).find(|path| elf::build_id_of(path).as_deref() == Some(build_id))?)
}
