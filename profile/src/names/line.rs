//! One call in the source: a stack frame, or a function that was inlined into one.

use super::Origin;
use crate::model::Location;
use crate::words;

/// The most characters of a file's name that a label shows.
const LONGEST_FILE_NAME: usize = 36;

#[derive(Clone)]
pub struct Line<'a> {
    /// The frame's place, which gives the module and the address.
    pub location: &'a Location,
    /// An index into `code.frames`, for a line of a stack.
    pub frame: Option<u32>,
    pub python: bool,
    /// The short name.
    pub function: Option<String>,
    pub full_name: Option<&'a str>,
    pub file: Option<&'a str>,
    pub line: Option<u32>,
    pub origin: Origin,
}

impl<'a> Line<'a> {
    /// The lines of one frame, innermost first.
    pub(super) fn all_at(
        location: &'a Location,
        frame: Option<u32>,
        python: bool,
        installed_is_own: bool,
    ) -> Vec<Self> {
        let outer = location.inlined_in.iter().map(|at| (&at.function, &at.file, at.line));
        let sources: Vec<_> = [(&location.function, &location.file, location.line)].into_iter().chain(outer).collect();
        let mut lines = Vec::new();
        for (index, &(function, file, line)) in sources.iter().enumerate() {
            let (full_name, file) = (function.as_deref(), file.as_deref());
            let short = match full_name {
                // gcc gives an inlined lambda no other name, but the template that calls it is named after it.
                Some("operator()") => {
                    let mut callers = sources[index + 1..].iter().filter_map(|source| source.0.as_deref());
                    callers.find_map(words::lambda_among).or(full_name.map(String::from))
                }
                Some(name) => Some(words::function(name)),
                None => None,
            };
            let origin = Origin::of(location.module.as_deref(), full_name, file, python, installed_is_own);
            // The C library's own names for its functions, such as `__sqrt`, begin with underscores.
            let prefix = if origin == Origin::Runtime { "__" } else { "" };
            let function = short.map(|name| words::safe(name.strip_prefix(prefix).unwrap_or(&name)).into_owned());
            lines.push(Self { location, frame, python, function, full_name, file, line, origin });
        }
        lines
    }

    /// Whether a user could find it by its function or its source line.
    pub fn is_named(&self) -> bool {
        self.function.is_some() || self.source().is_some()
    }

    /// The function's short name, or else plain words for what is known. An address of the user's own code is kept,
    /// since `addr2line` can find it in a build with symbols.
    pub fn name(&self) -> String {
        let Location { module, offset, .. } = self.location;
        match (self.function.clone().or_else(|| self.source()), module) {
            (Some(name), _) => name,
            (None, Some(_)) if self.origin == Origin::Own && *offset != 0 => words::location(self.location),
            (None, Some(module)) => format!("unnamed code in {}", short_file_name(package_or_module(module))),
            (None, None) if *offset == Location::OTHER_SITES => "(code past the limit on places)".into(),
            (None, None) => "code in no file, such as a JIT compiler's".into(),
        }
    }

    /// Such as `halo.c:41`.
    pub fn source(&self) -> Option<String> {
        Some(format!("{}:{}", short_file_name(words::file_name(self.file?)), self.line?))
    }

    /// `halo.c:41`, or the name where the line is unknown.
    pub fn source_or_name(&self) -> String {
        self.source().unwrap_or_else(|| self.name())
    }

    /// `exchange (halo.c:41)`, or the name alone where the line is unknown.
    pub fn label(&self) -> String {
        match (&self.function, self.source()) {
            // The top level of a script is no function.
            (Some(function), Some(source)) if function != "<module>" => format!("{function} ({source})"),
            (_, Some(source)) => source,
            (_, None) => self.name(),
        }
    }

    /// The frame's place, with this line's function, file and line.
    pub fn to_location(&self) -> Location {
        let (function, file) = (self.full_name.map(String::from), self.file.map(String::from));
        Location { function, file, line: self.line, inlined_in: Vec::new(), ..self.location.clone() }
    }

    /// Whether it has one of the names that the C++ library reserves for its insides, which no programmer writes.
    pub(super) fn is_internal(&self) -> bool {
        self.function.as_deref().is_some_and(|name| name.contains("::_M_") || name.contains("::__"))
    }

    pub(super) fn is_in_libc(&self) -> bool {
        let module = self.location.module.as_deref().map_or("", words::file_name);
        ["libc.so", "libc-2", "libpthread"].iter().any(|name| module.starts_with(name))
    }

    pub(super) fn is_fortran(&self) -> bool {
        let extension = self.file.and_then(|file| file.rsplit_once('.')).map_or("", |(_, extension)| extension);
        extension.starts_with(['f', 'F']) || self.function.as_deref() == Some(words::MAIN_PROGRAM)
    }
}

/// A Python package is better known than its extension modules.
fn package_or_module(path: &str) -> &str {
    let package = path.split_once("-packages/").and_then(|(_, inside)| inside.split(['/', '.']).next());
    package.unwrap_or_else(|| words::module_name(path))
}

/// Keeps the end of a long name, which has its extension.
fn short_file_name(name: &str) -> String {
    let name = words::safe(name);
    match name.chars().count().checked_sub(LONGEST_FILE_NAME + 1) {
        Some(excess) => "...".chars().chain(name.chars().skip(excess + 4)).collect(),
        None => name.into(),
    }
}
