//! Tells from debug information whether code was compiled without optimization.

use addr2line::gimli::{self, EndianSlice, RunTimeEndian};
use object::{Object, ObjectSection, ReadCache};
use std::borrow::Cow;
use std::fs::File;
use std::ops::Range;
use std::path::Path;

type Bytes<'a> = EndianSlice<'a, RunTimeEndian>;

/// The addresses of a file's compilation units that were not optimized.
pub fn unoptimized_code(debug_file: &Path) -> Option<Vec<Range<u64>>> {
    let cache = ReadCache::new(File::open(debug_file).ok()?);
    let file = object::File::parse(&cache).ok()?;
    let section = |id: gimli::SectionId| -> Result<Cow<[u8]>, object::Error> {
        file.section_by_name(id.name()).map_or(Ok(Cow::default()), |section| section.uncompressed_data())
    };
    let sections = gimli::DwarfSections::load(section).ok()?;
    let endian = if file.is_little_endian() { RunTimeEndian::Little } else { RunTimeEndian::Big };
    let dwarf = sections.borrow(|section| EndianSlice::new(section, endian));
    let (mut headers, mut found) = (dwarf.units(), Vec::new());
    while let Ok(Some(header)) = headers.next() {
        let Ok(unit) = dwarf.unit(header) else { continue };
        if is_unoptimized(&dwarf, &unit) == Some(true) {
            let mut ranges = dwarf.unit_ranges(&unit).ok()?;
            while let Ok(Some(range)) = ranges.next() {
                found.push(range.begin..range.end);
            }
        }
    }
    Some(found)
}

/// `None` where the unit does not tell.
fn is_unoptimized(dwarf: &gimli::Dwarf<Bytes>, unit: &gimli::Unit<Bytes>) -> Option<bool> {
    let mut entries = unit.entries();
    let producer = entries.next_dfs().ok()??.attr_value(gimli::DW_AT_producer)?;
    let producer = dwarf.attr_string(unit, producer).ok()?.to_string_lossy();
    if let Some(answer) = by_options(&producer) {
        return Some(answer);
    }
    // clang records no options by default, but it describes a function's calls only when it optimizes.
    if !producer.contains("clang version") || unit.header.version() < 5 {
        return None;
    }
    while let Some(entry) = entries.next_dfs().ok()? {
        if entry.tag() == gimli::DW_TAG_subprogram && entry.attr_value(gimli::DW_AT_frame_base).is_some() {
            return Some(entry.attr_value(gimli::DW_AT_call_all_calls).is_none());
        }
    }
    None
}

/// What the options in a `DW_AT_producer` say. The last level counts, and GCC's default is none.
fn by_options(producer: &str) -> Option<bool> {
    let options: Vec<_> = producer.split_whitespace().filter(|word| word.starts_with('-')).collect();
    // The unit that link-time optimization makes has the options of the link, and an assembler has none to give.
    let is_gcc = ["GNU C", "GNU Fortran"].iter().any(|compiler| producer.starts_with(compiler));
    match options.iter().rfind(|option| option.starts_with("-O")) {
        Some(&level) => Some(level == "-O0"),
        None if is_gcc && !options.is_empty() => Some(true),
        None => None,
    }
}

#[test]
fn the_last_level_counts_and_gcc_without_one_does_not_optimize() {
    for (producer, expected) in [
        ("GNU C17 12.2.0 -mtune=generic -march=x86-64 -g", Some(true)),
        ("GNU Fortran2008 12.2.0 -g -O2 -O0", Some(true)),
        ("GNU C++17 12.2.0 -g -O0 -Ofast", Some(false)),
        ("GNU C17 12.2.0", None),
        ("GNU GIMPLE 12.2.0 -g -fltrans", None),
        ("Debian clang version 14.0.6", None),
    ] {
        assert_eq!(by_options(producer), expected, "{producer}");
    }
}
