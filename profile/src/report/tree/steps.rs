//! Turns a stack into the steps of a path through the tree.

use crate::names::{Line, Origin};
use crate::words;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum StepKind {
    /// A function of the user's own code.
    Own,
    Library,
    Routine,
    /// Words for time that has no function, such as `queued for a core`.
    #[default]
    Remark,
}

/// One call on a path. Its text is [`words::safe`].
#[derive(Clone, Default)]
pub struct Step {
    pub name: String,
    pub kind: StepKind,
    /// The line of the user's own code that makes the call.
    pub at: Option<String>,
    /// The line is worth its room in a label: the call leaves the user's code, or has a namesake beside it.
    pub shows_line: bool,
    /// The source file or module that holds the function.
    pub home: Option<String>,
}

impl Step {
    pub fn remark(name: impl Into<String>) -> Self {
        Self { name: name.into(), ..Self::default() }
    }

    /// Such as `relax`, or `MPI_Send at halo.c:41`.
    pub fn label(&self) -> String {
        match &self.at {
            Some(at) if self.shows_line => format!("{} at {at}", self.name),
            _ => self.name.clone(),
        }
    }

    /// All that is known of it, on one line.
    pub fn description(&self) -> String {
        let home = self.home.as_ref().map(|home| format!(" in {home}")).unwrap_or_default();
        let at = self.at.as_ref().map(|at| format!(", called at {at}")).unwrap_or_default();
        format!("{}{home}{at}", self.name)
    }
}

fn own_source(caller: Option<&Line>) -> Option<String> {
    caller.filter(|caller| caller.origin == Origin::Own)?.source()
}

fn name(line: &Line) -> String {
    let module = line.location.module.as_deref().unwrap_or_default();
    match line.origin {
        Origin::Machinery if module.contains("mpi4py") => "mpi4py".into(),
        Origin::Machinery if words::file_name(module).contains("python") => "the Python interpreter".into(),
        Origin::Machinery if words::file_name(module).contains("omp") => "the OpenMP runtime".into(),
        // The top level of a script is no function.
        _ if line.function.as_deref() == Some("<module>") => {
            words::safe(words::file_name(line.file.unwrap_or("script"))).into()
        }
        _ => line.name(),
    }
}

/// The steps of `lines`, which come innermost first, and the last line.
fn steps<'a>(lines: impl DoubleEndedIterator<Item = &'a Line<'a>>) -> (Vec<Step>, Option<&'a Line<'a>>) {
    let (mut steps, mut caller) = (Vec::<Step>::new(), None);
    let lines: Vec<_> = lines.rev().collect();
    // The `main` of a stripped program would only put an address before every path.
    let is_named_and_own = |line: &&Line| line.is_named() && line.origin == Origin::Own;
    let first = lines.iter().position(is_named_and_own).unwrap_or(0);
    for (index, &line) in lines.iter().enumerate().skip(first) {
        // An address between named functions says nothing, and would split their row by its return addresses.
        let is_inside_a_library = caller.is_some_and(|caller: &Line| caller.origin == Origin::Library);
        let is_between_names = caller.is_some_and(Line::is_named) && lines[index..].iter().any(is_named_and_own);
        let is_in_the_way = is_between_names || is_inside_a_library && line.origin == Origin::Library;
        if is_in_the_way && !line.is_named() && index + 1 < lines.len() {
            continue;
        }
        let name = name(line);
        // Recursion, and a run of unnamed frames in one library, are one step.
        if steps.last().is_none_or(|last| last.name != name) {
            let kind = if line.origin == Origin::Own { StepKind::Own } else { StepKind::Library };
            let home = line.file.or(line.location.module.as_deref().filter(|_| line.is_named()));
            let home = home.map(|home| words::safe(home).into());
            steps.push(Step { name, kind, at: own_source(caller), shows_line: kind != StepKind::Own, home });
        }
        caller = Some(line);
    }
    (steps, caller)
}

fn is_written_by_someone(line: &Line) -> bool {
    matches!(line.origin, Origin::Own | Origin::Library)
}

/// The path to a call of `routine`, whose stack comes innermost first.
pub fn of_call(stack: &[&Line], routine: &str) -> Vec<Step> {
    let lines: Vec<_> = stack.iter().copied().filter(|line| is_written_by_someone(line)).collect();
    let unnamed = lines.iter().take_while(|line| line.origin == Origin::Library && !line.is_named()).count();
    let has_named_entry = lines.get(unnamed).is_some_and(|line| line.origin == Origin::Library);
    let (mut steps, caller) = steps(lines[if has_named_entry { unnamed } else { 0 }..].iter().copied());
    // A frame without a function's name would only repeat the line of the call.
    if caller.is_some_and(|caller| caller.function.is_none() && caller.source().is_some()) {
        steps.pop();
    }
    let name = words::safe(routine).into();
    steps.push(Step { name, kind: StepKind::Routine, at: own_source(caller), shows_line: true, home: None });
    steps
}

/// The path to a sampled function. Of the standard library it has only the function that was called, such as `fprintf`.
pub fn of_sample(stack: &[&Line]) -> Vec<Step> {
    let (inner, outer) =
        stack.split_at(stack.iter().position(|line| is_written_by_someone(line)).unwrap_or(stack.len()));
    let entry = inner.iter().rfind(|line| line.function.is_some()).or(inner.last());
    steps(entry.into_iter().chain(outer.iter().filter(|line| is_written_by_someone(line))).copied()).0
}
