//! What the sentences call ranks, calls and functions.

use super::greatest_by;
use super::run::Run;
use crate::model::{Location, Rank, Site, StackFrame};
use crate::words::{self, safe};

/// `rank 17 on node c4`, or `ranks 4-7`. The node is left out where it is the job's only one or theirs differ.
pub fn ranks<'a>(run: &Run, ranks: impl IntoIterator<Item = &'a Rank>) -> String {
    let mut ranks: Vec<&Rank> = ranks.into_iter().collect();
    ranks.sort_by_key(|rank| rank.rank);
    let list = words::ranks(&words::ranges_of(ranks.iter().map(|rank| rank.rank)));
    let host = ranks.first().map(|first| &first.host).filter(|&host| {
        ranks.iter().all(|rank| rank.host == *host) && run.profile.ranks.iter().any(|rank| rank.host != *host)
    });
    host.map_or_else(|| list.clone(), |host| format!("{list} on {}", node(host)))
}

/// `node c4`, but `node17`.
pub fn node(host: &str) -> String {
    format!("{}{}", if host.starts_with("node") { "" } else { "node " }, safe(host))
}

/// `refine_patches (amr.f90:212)`, `dgemm_ (libblas.so.3)` or `solver+0x1a20`.
pub fn function(location: &Location) -> String {
    let Some(name) = location.function.as_deref().map(words::function) else { return words::location(location) };
    match (location.line, &location.module) {
        (Some(_), _) => format!("{} ({})", safe(&name), words::location(location)),
        (None, Some(module)) => format!("{} ({})", safe(&name), safe(words::file_name(module))),
        (None, None) => safe(&name).into(),
    }
}

/// The calls of one site, and the path by which they came where that is known.
#[derive(Clone, Copy)]
pub struct Place<'a> {
    run: &'a Run<'a>,
    pub index: u32,
    pub site: &'a Site,
    pub path: Option<u32>,
}

impl<'a> Place<'a> {
    /// A site, with the path on which it took longest.
    pub fn of_site(run: &'a Run<'a>, index: u32) -> Option<Self> {
        let paths = (0..).zip(&run.profile.code.paths).filter(|(_, path)| path.site == index);
        let path = greatest_by(paths, |(_, path)| path.time_s.sum).map(|(path, _)| path);
        Some(Self { run, index, site: run.site(index)?, path })
    }

    pub fn of_path(run: &'a Run<'a>, path: u32) -> Option<Self> {
        let index = run.profile.code.paths.get(path as usize)?.site;
        Some(Self { run, index, site: run.site(index)?, path: Some(path) })
    }

    /// A row of a breakdown: a path if the profile has any, and otherwise a site.
    pub fn of_row(run: &'a Run<'a>, index: u32) -> Option<Self> {
        if run.profile.code.paths.is_empty() { Self::of_site(run, index) } else { Self::of_path(run, index) }
    }

    /// Innermost first.
    fn stack(self) -> impl Iterator<Item = &'a StackFrame> {
        let code = &self.run.profile.code;
        self.path.and_then(|path| code.paths.get(path as usize)).into_iter().flat_map(|path| code.stack(path))
    }

    /// The line that makes the call, and then the callers that tell it from other uses of that line.
    fn frames(self) -> (&'a Location, Vec<&'a Location>) {
        let own = self.stack().find(|frame| frame.python).map_or(&self.site.location, |frame| &frame.location);
        let is_same = |frame: &Location| {
            (&frame.module, frame.offset, frame.line) == (&own.module, own.offset, own.line) && frame.file == own.file
        };
        let telling = self.path.map_or(&[][..], |path| self.run.telling_frames(path)).iter();
        let telling = telling.filter_map(|&frame| Some(&self.run.profile.code.frames.get(frame as usize)?.location));
        (own, telling.filter(|frame| !is_same(frame)).collect())
    }

    /// The nearest caller in another file. With one way to the call, that is all that a wrapper shows by.
    fn caller_elsewhere(self, own: &Location) -> Option<&'a Location> {
        let outer = self.stack().map(|frame| &frame.location).skip_while(|frame| frame.file != own.file);
        let mut elsewhere = outer.filter(|frame| frame.line.is_some() && frame.file != own.file);
        elsewhere.next().filter(|frame| !is_start_up(frame))
    }

    /// The line that a user would look at.
    pub fn lead(self) -> &'a Location {
        let (own, callers) = self.frames();
        callers.first().copied().unwrap_or(own)
    }

    /// `MPI_Allreduce at cg.c:88`, or behind a wrapper `MPI_Allreduce at sum.c:9, called from energy (cg.c:88)`.
    pub fn call(self) -> String {
        let (own, mut callers) = self.frames();
        if callers.is_empty() {
            callers.extend(self.caller_elsewhere(own));
        }
        let call = format!("{} at {}", safe(&self.site.routine), words::location(own));
        let callers: Vec<String> = callers.into_iter().take(2).map(function).collect();
        if callers.is_empty() { call } else { format!("{call}, called from {}", callers.join(" in ")) }
    }

    /// `MPI_Allreduce at cg.c:88`, or behind a wrapper `MPI_Allreduce under energy (cg.c:88)`.
    pub fn briefly(self) -> String {
        match self.frames() {
            (own, callers) if callers.is_empty() => format!("{} at {}", safe(&self.site.routine), words::location(own)),
            (_, callers) => format!("{} under {}", safe(&self.site.routine), function(callers[0])),
        }
    }
}

/// The C library's frames above `main` and above a thread, which have lines where its debug files are installed.
fn is_start_up(frame: &Location) -> bool {
    frame.module.as_deref().is_some_and(|module| words::file_name(module).starts_with("libc.so"))
}
