//! Reads a thread's Python frames from CPython's own structures.
//!
//! mpi4py releases the GIL around its calls, and taking it there could deadlock. None is needed: a thread's frames
//! cannot change while it is inside our wrapper, and they keep their code objects alive.

mod layout;
mod lines;

pub use layout::Layout;

use crate::os::memory::Memory;
use layout::{BYTES_DATA, Entry, LENGTH, OBJECT_TYPE, Position, TEXT_HASH, TEXT_STATE};

/// Longer names and paths keep their ends.
const MAX_CHARACTERS: usize = 512;
const MAX_TABLE_BYTES: usize = 1 << 20;
/// Owners from this one up are the interpreter and the C stack.
const FIRST_FOREIGN_OWNER: u8 = 3;
/// From 3.14 the lowest bits of a frame's pointer to its code are flags.
const POINTER_FLAGS: usize = 3;

/// An instruction of a code object. The address alone would not do, since a new object can take that of a freed one.
#[derive(Clone, Copy, Debug, Hash, PartialEq, Eq)]
pub struct Instruction {
    code: usize,
    offset: u32,
    first_line: i32,
    file: usize,
    name_hash: usize,
}

#[derive(Clone, Copy, Debug)]
pub struct Frame {
    pub instruction: Instruction,
    /// It was called from C.
    pub is_entry: bool,
}

#[derive(Clone, Debug, Hash, PartialEq, Eq)]
pub struct Line {
    pub function: String,
    pub file: String,
    pub line: Option<u32>,
}

pub struct Reader<'a, M> {
    pub memory: &'a M,
    pub layout: &'static Layout,
    /// The address of the type of code objects.
    pub code_type: usize,
}

impl<M: Memory> Reader<'_, M> {
    fn field(&self, object: usize, offset: usize) -> Option<usize> {
        self.memory.word(object.checked_add(offset)?)
    }

    fn bytes<const N: usize>(&self, object: usize, offset: usize) -> Option<[u8; N]> {
        self.memory.array(object.checked_add(offset)?)
    }

    /// Adds up to `limit` of a thread's frames, innermost first. `None` means that the layout does not fit.
    pub fn frames(&self, thread_state: usize, limit: usize, frames: &mut Vec<Frame>) -> Option<()> {
        let layout = self.layout;
        let mut frame = layout.to_frame.iter().try_fold(thread_state, |object, &offset| self.field(object, offset))?;
        for _ in 0..2 * limit {
            if frame == 0 || frames.len() == limit {
                break;
            }
            let (has_code, is_entry) = match layout.entry {
                Entry::Always => (true, true),
                Entry::Flag(offset) => (true, self.bytes(frame, offset)? != [0]),
                Entry::Owner(offset) => (self.bytes(frame, offset)? < [FIRST_FOREIGN_OWNER], false),
            };
            if has_code {
                frames.extend(self.instruction(frame)?.map(|instruction| Frame { instruction, is_entry }));
            } else if let Some(callee) = frames.last_mut() {
                callee.is_entry = true;
            }
            frame = self.field(frame, layout.previous)?;
        }
        Some(())
    }

    /// `Some(None)` for the frame that CPython puts around a call of `__init__`, whose file is its name.
    fn instruction(&self, frame: usize) -> Option<Option<Instruction>> {
        let layout = self.layout;
        let code = self.field(frame, layout.code)? & !POINTER_FLAGS;
        self.field(code, OBJECT_TYPE).filter(|&kind| kind == self.code_type)?;
        // A frame that has not begun is just before its first instruction.
        let offset = match layout.position {
            Position::Index { field, unit } => i32::from_ne_bytes(self.bytes(frame, field)?).max(0) as usize * unit,
            Position::Pointer { field, instructions } => self.field(frame, field)?.saturating_sub(code + instructions),
        };
        let (name, file) = (self.field(code, layout.name)?, self.field(code, layout.file)?);
        let (offset, first_line) = (offset.try_into().ok()?, i32::from_ne_bytes(self.bytes(code, layout.first_line)?));
        let name_hash = self.field(name, TEXT_HASH)? ^ name;
        Some((name != file).then_some(Instruction { code, offset, first_line, file, name_hash }))
    }

    /// Copies what a frame from [`Self::frames`] stands for.
    pub fn line(&self, instruction: Instruction) -> Option<Line> {
        let Instruction { code, offset, first_line, file, .. } = instruction;
        let table = self.field(code, self.layout.line_table)?;
        let mut bytes = vec![0; self.field(table, LENGTH)?.min(MAX_TABLE_BYTES)];
        self.memory.read(table.checked_add(BYTES_DATA)?, &mut bytes)?;
        Some(Line {
            function: self.text(self.field(code, self.layout.name)?)?,
            file: self.text(file)?,
            line: self.layout.line_format.line(&bytes, first_line, offset as usize).filter(|&line| line > 0),
        })
    }

    /// A `str` holds code points of one, two or four bytes each.
    fn text(&self, object: usize) -> Option<String> {
        let [state] = self.bytes(object, TEXT_STATE)?;
        let (width, is_compact, is_ascii) = (usize::from(state >> 2 & 7), state & 32 != 0, state & 64 != 0);
        if !is_compact || !matches!(width, 1 | 2 | 4) {
            return Some("?".into());
        }
        let length = self.field(object, LENGTH)?;
        let skipped = length.saturating_sub(MAX_CHARACTERS);
        let start = object.checked_add(if is_ascii { self.layout.ascii_data } else { self.layout.wide_data })?;
        let mut bytes = vec![0; (length - skipped) * width];
        self.memory.read(start.checked_add(skipped.checked_mul(width)?)?, &mut bytes)?;
        let code_points =
            bytes.chunks(width).map(|unit| unit.iter().rev().fold(0, |all, &byte| all << 8 | u32::from(byte)));
        Some(code_points.map(|point| char::from_u32(point).unwrap_or(char::REPLACEMENT_CHARACTER)).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const START: usize = 0x1000;
    const CODE_TYPE: usize = 0xc0de;
    const FRAME: usize = START + 0x100;
    const CODE: usize = START + 0x300;

    fn put(memory: &mut (usize, Vec<u8>), address: usize, bytes: &[u8]) {
        memory.1[address - START..][..bytes.len()].copy_from_slice(bytes);
    }

    /// A thread of 3.14 in line 9 of `step` in `ψ.py`, which was called from C.
    fn thread() -> (usize, Vec<u8>) {
        let (shim, name, file, table) = (START + 0x200, START + 0x400, START + 0x500, START + 0x600);
        let mut memory = (START, vec![0; 0x700]);
        for (address, word) in [
            (START + 72, FRAME),
            (FRAME, CODE | 1),
            (FRAME + 8, shim),
            (FRAME + 56, CODE + 208 + 2),
            (CODE + 8, CODE_TYPE),
            (CODE + 112, file),
            (CODE + 128, name),
            (CODE + 136, table),
            (name + 16, 4),
            (file + 16, 4),
            (table + 16, 5),
        ] {
            put(&mut memory, address, &word.to_le_bytes());
        }
        let parts: [(usize, &[u8]); 7] = [
            (shim + 74, &[3]),
            (CODE + 68, &[7]),
            (name + 32, &[1 << 2 | 32 | 64]),
            (name + 40, b"step"),
            (file + 32, &[2 << 2 | 32]),
            (file + 56, b"\xc8\x03.\0p\0y\0"),
            (table + 32, &[0x80, 0, 0xe0, 4, 9]),
        ];
        for (address, bytes) in parts {
            put(&mut memory, address, bytes);
        }
        memory
    }

    fn read(memory: &(usize, Vec<u8>)) -> Option<Vec<(Option<Line>, bool)>> {
        let (reader, mut frames) = (Reader { memory, layout: Layout::of("3.14.0")?, code_type: CODE_TYPE }, Vec::new());
        reader.frames(START, 5, &mut frames)?;
        Some(frames.iter().map(|frame| (reader.line(frame.instruction), frame.is_entry)).collect())
    }

    #[test]
    fn a_frame_gives_its_function_file_and_line() {
        let line = Line { function: "step".into(), file: "ψ.py".into(), line: Some(9) };
        assert_eq!(read(&thread()), Some(vec![(Some(line), true)]));
    }

    #[test]
    fn a_frame_without_a_code_object_shows_that_the_layout_is_wrong() {
        let mut memory = thread();
        put(&mut memory, CODE + 8, &[0]);
        assert_eq!(read(&memory), None);
    }

    #[test]
    fn frames_in_a_circle_or_with_any_word_damaged_end_the_walk() {
        let mut memory = thread();
        put(&mut memory, FRAME + 8, &FRAME.to_le_bytes());
        assert_eq!(read(&memory).unwrap().len(), 5);
        for address in (START..START + 0x700).step_by(8) {
            let mut memory = thread();
            put(&mut memory, address, &[0xff; 8]);
            assert!(read(&memory).is_none_or(|frames| frames.len() <= 1));
        }
    }
}
