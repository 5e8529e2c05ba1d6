//! Gives the places in a profile their function, file and line.

mod debug_files;
mod demangle;
mod elf;
mod module;

use crate::input::shown;
use crate::message::say;
use fpmpi_profile::analysis;
use fpmpi_profile::model::{Location, Profile};
use module::Module;
use std::collections::HashMap;
use std::path::Path;

/// Fills in what the job's executables and libraries still tell, and renews the analysis, whose sentences name
/// places. Returns whether anything changed.
pub fn resolve(profile: &mut Profile) -> bool {
    let mut resolver = Resolver::default();
    let start_unix_s = profile.job.start_unix_s;
    let changed = profile.locations_mut().fold(false, |changed, place| resolver.name(place, start_unix_s) | changed);
    if changed {
        analysis::analyze(profile);
    }
    for path in resolver.rebuilt {
        let path = shown(Path::new(&path));
        say(format!("{path} has changed since the job ran, so no source lines are taken from it"));
    }
    changed
}

/// Keeps modules open from one place to the next.
#[derive(Default)]
pub struct Resolver {
    modules: HashMap<(String, Option<String>), Module>,
    /// Modules whose file is no longer the one that ran.
    rebuilt: Vec<String>,
}

impl Resolver {
    /// Returns whether `location` changed.
    pub fn name(&mut self, location: &mut Location, job_start_unix_s: u64) -> bool {
        if location.line.is_some() {
            return false;
        }
        let before = location.clone();
        location.function = location.function.as_deref().map(|name| demangle::readable(name, None));
        if let Some(path) = location.module.clone() {
            let module = self.modules.entry((path, location.build_id.clone())).or_insert_with_key(|(path, id)| {
                let module = Module::open(Path::new(path), id.as_deref(), job_start_unix_s);
                self.rebuilt.extend(module.is_lost_to_rebuild().then(|| path.clone()));
                module
            });
            module.describe(location);
        }
        *location != before
    }
}
