//! What reports call a piece of code, and which frame of a stack is the one to name.
//!
//! A user can change only their own code. So a call or a sample is named after the innermost frame of that, with the
//! library function that it called where that helps. All text from here is [`words::safe`].

mod line;
mod origin;

pub use line::Line;
pub use origin::Origin;

use crate::model::{Location, Profile};
use crate::words;
use std::cell::OnceCell;

/// A place leaves out its library function or its caller if it would have more characters than this.
const LONGEST_PLACE: usize = 100;

/// No stack is followed further.
const MOST_LINES: usize = 256;

/// Names the code of one profile. It remembers what it has worked out, so keep it for several questions.
pub struct Names<'a> {
    pub profile: &'a Profile,
    /// The job ran nothing but installed programs, such as a distribution's LAMMPS, so those count as the user's.
    runs_installed_code: bool,
    /// For each of `code.frames`.
    lines: Vec<OnceCell<Vec<Line<'a>>>>,
    telling_frames: OnceCell<Vec<Vec<u32>>>,
}

/// Where a call or a sample lies, in the user's terms.
#[derive(Clone)]
pub struct SourceLocation<'a> {
    /// The innermost line of the user's own code. If the stack has none, it is the innermost line with a name.
    pub own: Line<'a>,
    /// The library function in which the time was spent, such as `KSPSolve` or `fprintf`.
    pub library: Option<String>,
    /// Where several callers reach one call through `own`, as they do a wrapper of MPI: the caller on this path.
    pub caller: Option<Line<'a>>,
}

impl<'a> Names<'a> {
    pub fn new(profile: &'a Profile) -> Self {
        let code = &profile.code;
        let frames = code.frames.iter().map(|frame| (&frame.location, frame.python));
        let mut places = frames.chain(profile.sites.iter().map(|site| (&site.location, false)));
        let runs_installed_code = !places.any(|(place, python)| origin::is_of_the_user(place, python));
        let lines = code.frames.iter().map(|_| OnceCell::new()).collect();
        Self { profile, runs_installed_code, lines, telling_frames: OnceCell::new() }
    }

    /// The lines of a place that is in no stack, innermost first. There is at least one.
    pub fn lines_at(&self, location: &'a Location) -> Vec<Line<'a>> {
        Line::all_at(location, None, false, self.runs_installed_code)
    }

    fn lines_of(&self, frame: u32) -> &[Line<'a>] {
        let Some(row) = self.profile.code.frames.get(frame as usize) else { return &[] };
        let lines = || Line::all_at(&row.location, Some(frame), row.python, self.runs_installed_code);
        self.lines[frame as usize].get_or_init(lines)
    }

    /// The lines from one of `code.nodes` outwards. The machinery that starts a process or a thread, interprets Python
    /// or runs an OpenMP region is left out, unless it is the innermost.
    pub fn stack(&self, node: u32) -> Vec<&Line<'a>> {
        let mut lines: Vec<_> =
            self.profile.code.frames_from(node).flat_map(|frame| self.lines_of(frame)).take(MOST_LINES).collect();
        // A process starts in `_start`, and then like a thread in the C library.
        if let [.., next, last] = &lines[..]
            && next.is_in_libc()
            && last.function.as_deref().is_none_or(|name| name == "_start")
        {
            lines.pop();
        }
        while lines.len() > 1 && lines.last().is_some_and(|line| line.is_in_libc()) {
            lines.pop();
        }
        // A Fortran compiler makes up a `main` around the program.
        if let [.., program, last] = &lines[..]
            && program.is_fortran()
            && last.function.as_deref() == Some("main")
        {
            lines.pop();
        }
        let innermost = lines.first().copied();
        lines.retain(|line| {
            line.origin != Origin::Machinery || innermost.is_some_and(|first| std::ptr::eq(first, *line))
        });
        lines
    }

    /// The place of the MPI call that ends one of `code.paths`.
    pub fn of_path(&self, path: u32) -> Option<SourceLocation<'a>> {
        let stack = self.stack(self.profile.code.paths.get(path as usize)?.node);
        let (own, mut place) = place_of_call(&stack)?;
        let telling = self.telling_frames.get_or_init(|| self.profile.code.telling_frames()).get(path as usize)?;
        let is_telling =
            |line: &&&Line| line.frame != place.own.frame && line.frame.is_some_and(|at| telling.contains(&at));
        let mut above = stack[own..].iter().skip_while(|line| !is_telling(line));
        if place.library.is_none() {
            place.caller = above.find(|line| line.origin == Origin::Own && line.is_named()).map(|&line| line.clone());
        }
        Some(place)
    }

    /// The place of one of the profile's `sites`, on the path that took longest.
    pub fn of_site(&self, site: u32) -> Option<SourceLocation<'a>> {
        match self.profile.code.paths.iter().position(|path| path.site == site) {
            Some(path) => self.of_path(path as u32),
            None => Some(self.of_location(&self.profile.sites.get(site as usize)?.location)),
        }
    }

    /// The place of an MPI call whose innermost frame is one of `code.nodes`, such as that of a stuck rank.
    pub fn of_call(&self, node: u32) -> Option<SourceLocation<'a>> {
        place_of_call(&self.stack(node)).map(|(_, place)| place)
    }

    /// The place of a sampled function that is one of `code.nodes`.
    pub fn of_sample(&self, node: u32) -> Option<SourceLocation<'a>> {
        let stack = self.stack(node);
        let own = own_line(&stack)?;
        // The insides of `printf` mean nothing to a user, but a solver's kernel does.
        let named = || stack[..own].iter().filter(|line| line.function.is_some());
        let kernel = named().find(|line| line.origin == Origin::Library && !line.python);
        let entry = named().rfind(|line| line.origin != Origin::Machinery).filter(|line| !line.is_internal());
        let unnamed = stack[..own].iter().find(|line| line.origin == Origin::Library);
        let library = kernel.or(entry).or(unnamed).map(|line| line.name());
        Some(SourceLocation { own: stack[own].clone(), library, caller: None })
    }

    /// A place whose callers are unknown, such as one of `code.functions`.
    pub fn of_location(&self, location: &'a Location) -> SourceLocation<'a> {
        let mut lines = self.lines_at(location);
        let own = lines.iter().position(|line| line.origin == Origin::Own).unwrap_or(0);
        SourceLocation { own: lines.swap_remove(own), library: None, caller: None }
    }
}

/// The index of the innermost line of the user's own code. A stripped library still names the functions that it
/// exports, so a line with a name goes before the unnamed ones that it called.
fn own_line(stack: &[&Line]) -> Option<usize> {
    let first = |wanted: fn(&Line) -> bool| stack.iter().position(|line| wanted(line));
    let own = first(|line| line.origin == Origin::Own);
    let named = first(|line| line.origin == Origin::Own && line.is_named());
    let in_one_module = |own: usize, named: usize| stack[own].location.module == stack[named].location.module;
    match (own, named) {
        (Some(own), Some(named)) if in_one_module(own, named) && stack[named].name() != "main" => Some(named),
        (Some(own), _) => Some(own),
        (None, _) => first(|line| line.python).or(first(|line| line.is_named())).or(first(|_| true)),
    }
}

/// The place, and the index of its own line.
fn place_of_call<'a>(stack: &[&Line<'a>]) -> Option<(usize, SourceLocation<'a>)> {
    let own = own_line(stack)?;
    let entry = stack[..own].iter().rfind(|line| line.origin == Origin::Library && line.function.is_some());
    Some((own, SourceLocation { own: stack[own].clone(), library: entry.map(|line| line.name()), caller: None }))
}

impl SourceLocation<'_> {
    /// For computing: `refine (amr.f90:212)`, `PairLJCut::compute`, or `fprintf, called from dump (io.c:9)`.
    pub fn code(&self) -> String {
        let own = self.own.label();
        let whole = self.library.as_ref().map(|library| format!("{library}, called from {own}"));
        whole.filter(|whole| whole.chars().count() <= LONGEST_PLACE).unwrap_or(own)
    }

    /// For a call of MPI: `MPI_Send at halo.c:41`, `MPI_Send in CommBrick::exchange`,
    /// `MPI_Allreduce at sum.c:9, called from energy (cg.c:88)`, or
    /// `MPI_Allreduce in KSPSolve, called from main (heat.c:60)`.
    pub fn call(&self, routine: &str) -> String {
        let routine = words::safe(routine);
        let direct = match (self.own.source(), &self.own.function) {
            (Some(source), _) => format!("{routine} at {source}"),
            (None, Some(function)) => format!("{routine} in {function}"),
            (None, None) => format!("{routine} at {}", self.own.name()),
        };
        let (inner, outer) = match (&self.library, &self.caller) {
            (Some(library), _) => (format!("{routine} in {library}"), &self.own),
            (None, Some(caller)) => (direct, caller),
            (None, None) => return direct,
        };
        let whole = format!("{inner}, called from {}", outer.label());
        if whole.chars().count() <= LONGEST_PLACE { whole } else { format!("{routine} under {}", outer.label()) }
    }

    /// The shortest form of [`Self::call`]: `MPI_Send at halo.c:41`, `MPI_Allreduce under energy (cg.c:88)` or
    /// `MPI_Allreduce under KSPSolve at heat.c:60`.
    pub fn brief(&self, routine: &str) -> String {
        match (&self.library, &self.caller) {
            (None, Some(caller)) if caller.source().is_some() => {
                format!("{} under {}", words::safe(routine), caller.label())
            }
            (Some(library), _) => Self { library: None, ..self.clone() }.call(&format!("{routine} under {library}")),
            _ => Self { caller: None, ..self.clone() }.call(routine),
        }
    }

    /// The line that a user would open: the caller of a wrapper, or else the own line.
    pub fn location(&self) -> Location {
        self.caller.as_ref().unwrap_or(&self.own).to_location()
    }
}
