//! Where each version of CPython keeps what a path needs, as byte offsets on 64-bit little-endian machines.
//!
//! They are those that `offsetof` gives with each version's headers. A minor version's releases share them.

use super::lines::LineFormat;

/// In every object, in `bytes` and in `str`.
pub const OBJECT_TYPE: usize = 8;
pub const LENGTH: usize = 16;
pub const BYTES_DATA: usize = 32;
pub const TEXT_HASH: usize = 24;
pub const TEXT_STATE: usize = 32;

/// How a frame says which instruction it is at.
#[derive(Clone, Copy, Debug)]
pub enum Position {
    /// An `int` that counts in units of this many bytes.
    Index { field: usize, unit: usize },
    /// A pointer into the instructions, which begin this far into the code object.
    Pointer { field: usize, instructions: usize },
}

/// How to tell that a frame was called from C, and so is the outermost of one call of the evaluator.
#[derive(Clone, Copy, Debug)]
pub enum Entry {
    Always,
    /// This byte of it is set.
    Flag(usize),
    /// Its caller is a frame without code, in which this byte says that the interpreter or the C stack owns it.
    Owner(usize),
}

#[derive(Clone, Copy, Debug)]
pub struct Layout {
    /// The pointers that lead from a thread's state to its innermost frame.
    pub to_frame: &'static [usize],
    /// In a frame.
    pub previous: usize,
    pub code: usize,
    pub position: Position,
    pub entry: Entry,
    /// In a code object. The name is the qualified one where there is one.
    pub name: usize,
    pub file: usize,
    pub first_line: usize,
    pub line_table: usize,
    pub line_format: LineFormat,
    /// Where the characters of a `str` begin, if they are all ASCII and if not.
    pub ascii_data: usize,
    pub wide_data: usize,
}

const V9: Layout = Layout {
    to_frame: &[24],
    previous: 24,
    code: 32,
    position: Position::Index { field: 104, unit: 1 },
    entry: Entry::Always,
    name: 112,
    file: 104,
    first_line: 40,
    line_table: 120,
    line_format: LineFormat::Increments,
    ascii_data: 48,
    wide_data: 72,
};
const V10: Layout = Layout { position: Position::Index { field: 96, unit: 2 }, line_format: LineFormat::Ranges, ..V9 };
const V11: Layout = Layout {
    to_frame: &[56, 8],
    previous: 48,
    position: Position::Pointer { field: 56, instructions: 184 },
    entry: Entry::Flag(68),
    name: 128,
    file: 112,
    first_line: 72,
    line_table: 136,
    line_format: LineFormat::Locations,
    ..V10
};
const V12: Layout = Layout {
    to_frame: &[56, 0],
    previous: 8,
    code: 0,
    position: Position::Pointer { field: 56, instructions: 192 },
    entry: Entry::Owner(70),
    first_line: 68,
    ascii_data: 40,
    wide_data: 56,
    ..V11
};
const V13: Layout = Layout { to_frame: &[72], position: Position::Pointer { field: 56, instructions: 200 }, ..V12 };
const V14: Layout =
    Layout { position: Position::Pointer { field: 56, instructions: 208 }, entry: Entry::Owner(74), ..V13 };

impl Layout {
    /// For a value of `sys.version`. Alphas, betas and free-threaded builds have layouts of their own.
    pub fn of(version: &str) -> Option<&'static Self> {
        let (minor, micro) = version.split_whitespace().next()?.strip_prefix("3.")?.split_once('.')?;
        let is_usual =
            cfg!(target_endian = "little") && !micro.contains(['a', 'b']) && !version.contains("free-thread");
        [&V9, &V10, &V11, &V12, &V13, &V14]
            .get(minor.parse::<usize>().ok()?.checked_sub(9)?)
            .copied()
            .filter(|_| is_usual)
    }
}

#[cfg(test)]
mod tests {
    use super::Layout;

    #[test]
    fn only_released_versions_with_a_gil_are_known() {
        for version in ["3.9.18 (main, Jan  1 2024)", "3.13.0rc2 (main)", "3.14.8 | packaged by conda-forge |"] {
            assert!(Layout::of(version).is_some(), "{version}");
        }
        for version in ["2.7.18 (x)", "3.8.18 (x)", "3.15.0 (x)", "3.14.0b1 (x)", "3.14.7 free-threading build", ""] {
            assert!(Layout::of(version).is_none(), "{version}");
        }
    }
}
