//! Looks addresses up in one executable or library, provided that it is still the one that ran.

use super::elf::Elf;
use super::{copies, debug_files, demangle, optimization};
use addr2line::Loader;
use fpmpi_profile::model::{Frame, Location};
use std::cell::OnceCell;
use std::ops::Range;
use std::path::Path;

/// Why a module gives no names.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Loss {
    /// Another file has taken its path.
    Rebuilt,
    Missing,
}

pub struct Module {
    /// The module and its separate debug file, as far as they exist and match.
    files: Vec<Elf>,
    dwarf: Option<Loader>,
    rebuilt: bool,
    unoptimized: OnceCell<Vec<Range<u64>>>,
}

impl Module {
    pub fn open(path: &Path, build_id: Option<&str>, job_start_unix_s: u64, command: &[String]) -> Self {
        let found = Elf::open(path);
        // Without a build id, only the file's age can show that it is the same.
        let rebuilt = found.as_ref().is_some_and(|elf| match build_id {
            Some(_) => elf.build_id.as_deref() != build_id,
            None => elf.modified_unix_s > job_start_unix_s,
        });
        let module = found.filter(|_| !rebuilt).or_else(|| copies::with_build_id(path, build_id?, command));
        let debug = match &module {
            Some(elf) if elf.has_dwarf => None,
            _ => build_id.and_then(debug_files::by_build_id).or_else(|| debug_files::by_debug_link(module.as_ref()?)),
        };
        let files: Vec<_> = module.into_iter().chain(debug).collect();
        let dwarf = (files.iter().find(|elf| elf.has_dwarf))
            .and_then(|elf| Loader::new_with_sup(&elf.path, debug_files::supplement_of(elf)).ok());
        Self { files, dwarf, rebuilt, unoptimized: OnceCell::new() }
    }

    /// `None` if the module, a copy or a debug file was found.
    pub fn loss(&self) -> Option<Loss> {
        self.files.is_empty().then_some(if self.rebuilt { Loss::Rebuilt } else { Loss::Missing })
    }

    /// Whether the debug information says that the code at this address was compiled without optimization.
    pub fn is_unoptimized(&self, address: u64) -> bool {
        let find = || optimization::unoptimized_code(&self.files.iter().find(|elf| elf.has_dwarf)?.path);
        self.unoptimized.get_or_init(|| find().unwrap_or_default()).iter().any(|code| code.contains(&address))
    }

    pub fn describe(&self, location: &mut Location) {
        // The return address may already belong to the next line, or even the next function.
        let Some(call) = location.offset.checked_sub(1) else { return };
        let mut frames = self.frames(call);
        if frames.is_empty() {
            frames.push(Frame::default());
        }
        let symbol = self.files.iter().find_map(|elf| elf.function_at(call));
        if let Some(Frame { function, .. }) = frames.last_mut() {
            // gcc's debug information leaves the class out of a local C++ function's name, and the symbol has it.
            let lacks_class = |name: &String| !name.contains("::") || name.ends_with('>');
            let is_cxx = symbol.is_some_and(|symbol| symbol.name.starts_with("_Z"));
            if function.as_ref().is_none_or(|name| is_cxx && lacks_class(name)) {
                *function = symbol.map(|symbol| demangle::readable(&symbol.name, None)).or(location.function.take());
            }
        }
        let is_nameless_region = |frame: &&mut Frame| frame.function.as_deref().is_some_and(is_nameless_region);
        for region in frames.iter_mut().filter(is_nameless_region) {
            if let Some(enclosing) = symbol.and_then(|symbol| self.function_around_region(symbol.address)) {
                region.function = Some(format!("{enclosing}.omp_outlined"));
            }
        }
        Frame { function: location.function, file: location.file, line: location.line } = frames.remove(0);
        location.inlined_in = frames;
    }

    /// Before version 17, clang does not name an OpenMP region after its function. Both have code for the line of the
    /// `#pragma`, with which the region starts, and the compiler puts them close together.
    fn function_around_region(&self, region: u64) -> Option<String> {
        const NEARBY_BYTES: u64 = 1 << 16;
        let dwarf = self.dwarf.as_ref()?;
        let pragma = dwarf.find_location(region).ok()??;
        let nearby = dwarf.find_location_range(region.saturating_sub(NEARBY_BYTES), region + NEARBY_BYTES).ok()?;
        let on_that_line = nearby.filter(|(_, _, at)| (at.file, at.line) == (pragma.file, pragma.line));
        let mut functions = on_that_line.filter_map(|(address, ..)| self.frames(address).into_iter().next()?.function);
        functions.find(|name| !name.starts_with(".omp"))
    }

    /// Innermost first.
    fn frames(&self, address: u64) -> Vec<Frame> {
        let mut frames = Vec::new();
        let Some(mut found) = self.dwarf.as_ref().and_then(|dwarf| dwarf.find_frames(address).ok()) else {
            return frames;
        };
        while let Ok(Some(frame)) = found.next() {
            let (file, line) = frame.location.map_or((None, None), |place| (place.file, place.line));
            let function = frame
                .function
                .as_ref()
                .and_then(|function| Some(demangle::readable(&function.raw_name().ok()?, function.language)));
            frames.push(Frame { function, file: file.map(String::from), line: line.filter(|&line| line > 0) });
        }
        frames
    }
}

fn is_nameless_region(name: &str) -> bool {
    name.starts_with(".omp_outlined")
}
