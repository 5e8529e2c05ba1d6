//! Gives the places in a profile their function, file and line.

mod copies;
mod debug_files;
mod demangle;
mod elf;
mod module;
mod optimization;

use crate::input::shown;
use crate::message::say;
use fpmpi_profile::model::{Location, Profile};
use fpmpi_profile::words;
use module::{Loss, Module};
use std::collections::{BTreeSet, HashMap};
use std::path::Path;

/// Fills in what the job's executables and libraries still tell, and renews the analysis, whose sentences name
/// places. Returns whether anything changed.
pub fn resolve_quietly(profile: &mut Profile) -> bool {
    name_places(profile).0
}

fn name_places(profile: &mut Profile) -> (bool, Resolver) {
    let mut resolver = Resolver { command: profile.job.command.clone(), ..Resolver::default() };
    let start_unix_s = profile.job.start_unix_s;
    let changed = profile.locations_mut().fold(false, |changed, place| resolver.name(place, start_unix_s) | changed);
    for function in &mut profile.code.functions {
        keep_outermost(&mut function.location);
    }
    let code = &mut profile.code;
    for node in code.computing.iter().filter_map(|path| code.nodes.get(path.node as usize)) {
        if let Some(frame) = code.frames.get_mut(node.frame as usize) {
            keep_outermost(&mut frame.location);
        }
    }
    let changed = mark_unoptimized(profile, &resolver) | changed;
    if changed {
        fpmpi_profile::analyze(profile);
    }
    (changed, resolver)
}

/// Returns whether it found any. That takes a pass over a module's debug information, so cold modules are left out.
fn mark_unoptimized(profile: &mut Profile, resolver: &Resolver) -> bool {
    const MIN_SHARE_OF_MODULE: f64 = 0.05;
    let mut by_module = HashMap::<_, f64>::new();
    for function in &profile.code.functions {
        *by_module.entry(function.location.module.clone()).or_default() += function.time_s.sum;
    }
    let (all_s, mut has_found): (f64, _) = (by_module.values().sum(), false);
    for function in profile.code.functions.iter_mut().filter(|function| !function.unoptimized) {
        let Location { module, build_id, offset, .. } = &function.location;
        let is_hot = by_module[module] >= MIN_SHARE_OF_MODULE * all_s;
        let module = module.clone().filter(|_| is_hot).and_then(|path| resolver.modules.get(&(path, build_id.clone())));
        function.unoptimized = module.is_some_and(|module| module.is_unoptimized(offset.wrapping_sub(1)));
        has_found |= function.unoptimized;
    }
    has_found
}

/// Like [`resolve_quietly`], and says which files could not give their source lines.
pub fn resolve(profile: &mut Profile) -> bool {
    let (changed, resolver) = name_places(profile);
    // Names that were stored earlier make up for a loss.
    let named = profile.locations_mut().filter(|place| place.line.is_some());
    let named: BTreeSet<_> = named.filter_map(|place| place.module.as_deref()).collect();
    let lost = |loss| {
        let lost = resolver.modules.iter().filter(|(_, module)| module.loss() == Some(loss));
        let paths =
            lost.map(|((path, _), _)| path.as_str()).filter(|path| path.starts_with('/') && !named.contains(path));
        paths.map(|path| shown(Path::new(path))).collect::<BTreeSet<_>>()
    };
    for path in lost(Loss::Rebuilt) {
        say(format!("{path} has changed since the job ran, so no source lines are taken from it"));
    }
    explain_missing(&Vec::from_iter(lost(Loss::Missing)));
    changed
}

/// A sampled function is found by its first instruction, which may belong to another that was inlined there.
fn keep_outermost(place: &mut Location) {
    if let Some(outermost) = std::mem::take(&mut place.inlined_in).pop() {
        (place.function, place.file, place.line) = (outermost.function, outermost.file, outermost.line);
    }
}

fn explain_missing(paths: &[String]) {
    const LISTED: usize = 3;
    let mut list = paths[..paths.len().min(LISTED)].join(", ");
    if paths.len() > LISTED {
        list += &format!(" and {}", words::counted((paths.len() - LISTED) as u64, "more file"));
    }
    if !paths.is_empty() {
        say(format!("cannot read {list} for source lines; a copy in the current directory would serve `fpmpi report`"));
    }
}

/// Keeps modules open from one place to the next.
#[derive(Default)]
pub struct Resolver {
    modules: HashMap<(String, Option<String>), Module>,
    /// The job's, which may name the original of a module that is gone.
    command: Vec<String>,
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
                Module::open(Path::new(path), id.as_deref(), job_start_unix_s, &self.command)
            });
            module.describe(location);
        }
        *location != before
    }
}
