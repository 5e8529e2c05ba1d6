//! Whole call paths with their full names, for the formats that programs read: CSV, folded paths and `fpmpi diff`.

use super::calls;
use super::figures::{greatest_first, mostly_estimated};
use crate::model::{CallPath, ComputingPath, Location, Profile, Site, StackFrame};
use crate::words;

/// The C library's frames around `main` or a thread's first function are at most this many.
const START_UP_FRAMES: usize = 4;

/// Sums over the ranks, of a path or of several.
#[derive(Clone, Copy, Default)]
pub struct Times {
    pub time_s: f64,
    pub sampled_s: f64,
    pub wait_s: f64,
    pub compute_s: f64,
    pub compute_sampled_s: f64,
}

impl Times {
    fn of(path: &CallPath) -> Self {
        Self {
            time_s: path.time_s.sum,
            sampled_s: path.time_sampled_s,
            wait_s: path.wait_s.sum,
            compute_s: path.compute_s.sum,
            compute_sampled_s: path.compute_sampled_s,
        }
    }

    pub fn add(&mut self, other: Self) {
        self.time_s += other.time_s;
        self.sampled_s += other.sampled_s;
        self.wait_s += other.wait_s;
        self.compute_s += other.compute_s;
        self.compute_sampled_s += other.compute_sampled_s;
    }

    pub fn is_sampled(&self) -> bool {
        mostly_estimated(self.time_s, self.sampled_s)
    }
}

/// One frame of a [`Stack`].
#[derive(Clone, Copy)]
pub struct Caller<'a> {
    pub location: &'a Location,
    pub python: bool,
}

impl<'a> Caller<'a> {
    fn of(frame: &'a StackFrame) -> Self {
        Self { location: &frame.location, python: frame.python }
    }

    /// Its function and those that it was inlined in, innermost first. Python's read `function (file.py:line)`.
    pub fn functions(self) -> impl Iterator<Item = String> {
        let own = match (self.python, self.location.function.as_deref()) {
            (true, Some(name)) => format!("{name} ({})", words::location(self.location)),
            (false, Some(name)) => words::without_parameters(name).into(),
            (_, None) => words::location(self.location),
        };
        let outer = self.location.inlined_in.iter().filter_map(|frame| frame.function.as_deref());
        [own]
            .into_iter()
            .chain(outer.map(|name| words::without_parameters(name).into()))
            .map(|name| words::safe(&name).into())
    }

    /// The first of [`Self::functions`].
    pub fn function(self) -> String {
        self.functions().next().unwrap_or_default()
    }

    /// Such as `halo.c:41 in exchange`. In a chain of callers an address would only be noise beside a name.
    pub fn brief(self) -> String {
        match self.location {
            Location { function: Some(_), line: None, .. } => self.function(),
            location => calls::label(location),
        }
    }

    fn is_in_libc(&self) -> bool {
        let module = self.location.module.as_deref().map_or("", words::file_name);
        ["libc.so", "libc-2", "libpthread"].iter().any(|name| module.starts_with(name))
    }
}

/// A call path with its frames, or a site whose callers were not recorded.
pub struct Stack<'a> {
    pub site: &'a Site,
    pub path: Option<&'a CallPath>,
    /// Innermost first, without those that only start a process or a thread. There is at least one.
    pub frames: Vec<Caller<'a>>,
    /// The frames that tell it from the other paths of its site, innermost first. There is at least one.
    pub telling: Vec<Caller<'a>>,
    pub times: Times,
}

impl<'a> Stack<'a> {
    /// The frame that reports lead with.
    pub fn lead(&self) -> Caller<'a> {
        self.telling[0]
    }

    /// The telling frames after the lead; if there are none, the lead's own caller.
    pub fn called_from(&self) -> Vec<Caller<'a>> {
        let lead = self.lead();
        let outer = self.frames.iter().skip_while(|frame| !std::ptr::eq(frame.location, lead.location)).skip(1);
        match &self.telling[1..] {
            [] => outer.filter(|frame| frame.python || !lead.python).take(1).copied().collect(),
            telling => telling.to_vec(),
        }
    }

    /// The names of its functions, outermost first, and then its routine.
    pub fn names(&self) -> Vec<String> {
        let routine = words::safe(&self.site.routine).into_owned();
        let mut names: Vec<_> =
            [routine].into_iter().chain(self.frames.iter().flat_map(|frame| frame.functions())).collect();
        names.reverse();
        names
    }
}

fn without_start_up(mut frames: Vec<Caller>) -> Vec<Caller> {
    let outermost = frames.len().saturating_sub(START_UP_FRAMES).max(1);
    if let Some(at) = frames.iter().skip(outermost).position(Caller::is_in_libc) {
        frames.truncate(outermost + at);
    }
    frames
}

/// The names of the functions on the path of some samples, outermost first.
pub fn sampled_names(profile: &Profile, path: &ComputingPath) -> Vec<String> {
    let frames = profile.code.frames_from(path.node).filter_map(|frame| profile.code.frames.get(frame as usize));
    let mut names: Vec<_> =
        without_start_up(frames.map(Caller::of).collect()).into_iter().flat_map(Caller::functions).collect();
    names.reverse();
    names
}

/// Every call path, and every site that has none, longest in MPI first. Together they hold all completed calls.
pub fn stacks(profile: &Profile) -> Vec<Stack<'_>> {
    let code = &profile.code;
    let mut has_paths = vec![false; profile.sites.len()];
    let mut stacks = Vec::new();
    for (path, telling) in code.paths.iter().zip(code.telling_frames()) {
        let frames = without_start_up(code.stack(path).map(Caller::of).collect());
        let (Some(site), Some(&first)) = (profile.sites.get(path.site as usize), frames.first()) else { continue };
        let mut telling: Vec<_> =
            telling.iter().filter_map(|&frame| code.frames.get(frame as usize)).map(Caller::of).collect();
        telling.retain(|told| frames.iter().any(|frame| std::ptr::eq(frame.location, told.location)));
        if telling.is_empty() {
            telling.push(first);
        }
        has_paths[path.site as usize] = true;
        stacks.push(Stack { site, path: Some(path), frames, telling, times: Times::of(path) });
    }
    for (site, _) in profile.sites.iter().zip(has_paths).filter(|&(_, has_paths)| !has_paths) {
        let times = Times {
            time_s: site.time_s.sum,
            wait_s: site.wait_s.sum,
            compute_s: site.compute_s.sum,
            ..Times::default()
        };
        let frames = vec![Caller { location: &site.location, python: false }];
        stacks.push(Stack { site, path: None, telling: frames.clone(), frames, times });
    }
    greatest_first(stacks, |stack| stack.times.time_s)
}

/// Whether any path knows more than its site.
pub fn has_callers(profile: &Profile) -> bool {
    profile.code.nodes.iter().any(|node| node.caller.is_some())
}
