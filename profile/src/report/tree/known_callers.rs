//! Gives a sample its outer callers. A sample holds only the top of the stack, but an MPI call's path is whole.

use super::Node;
use super::steps::{Step, StepKind};
use std::collections::HashMap;

/// A function has known callers if this share of the MPI time under it came through one chain of them.
const NEARLY_ALL: f64 = 0.95;

/// For each function that has one chain of callers, the steps up to and including it.
#[derive(Default)]
pub struct KnownCallers(HashMap<String, Vec<Step>>);

/// The heaviest path to a function, its time, and the time of all paths to it.
#[derive(Default)]
struct Paths {
    heaviest: Vec<Step>,
    heaviest_s: f64,
    all_s: f64,
}

fn collect(node: &Node, path: &mut Vec<Step>, functions: &mut HashMap<String, Paths>) {
    for callee in node.callees.values().filter(|callee| matches!(callee.step.kind, StepKind::Own | StepKind::Library)) {
        path.push(callee.step.clone());
        let (paths, time_s) = (functions.entry(callee.step.name.clone()).or_default(), callee.means.all.total_s());
        paths.all_s += time_s;
        if time_s > paths.heaviest_s {
            (paths.heaviest, paths.heaviest_s) = (path.clone(), time_s);
        }
        collect(callee, path, functions);
        path.pop();
    }
}

impl KnownCallers {
    /// `root` holds the paths of MPI calls.
    pub(super) fn in_tree(root: &Node) -> Self {
        let mut functions = HashMap::new();
        collect(root, &mut Vec::new(), &mut functions);
        // Words for unnamed code stand for many functions.
        functions
            .retain(|name, paths| paths.heaviest_s > NEARLY_ALL * paths.all_s && !name.starts_with("unnamed code"));
        Self(functions.into_iter().map(|(name, paths)| (name, paths.heaviest)).collect())
    }

    /// Puts the known callers of the outermost step before it.
    pub fn complete(&self, steps: Vec<Step>) -> Vec<Step> {
        match steps.first().and_then(|first| self.0.get(&first.name)) {
            Some(callers) => [callers, &steps[1..]].concat(),
            None => steps,
        }
    }
}
