//! Finds the callers of a call in progress: native frames, with Python's in place of the interpreter's.

use super::python::{self, Instruction, Layout, Line, Reader};
use crate::collectors::stacks::addresses::{ModuleOffset, ReturnAddress};
use crate::ledger::Ledger;
use crate::os::memory::Memory;
use fpmpi_profile::ledger::code_layout::{CodeStatus, MAX_DEPTH, PYTHON, PythonLine, omission};
use fpmpi_profile::ledger::layout::Fact;
use rustc_hash::FxHashMap;

/// An interpreter has several native frames for each of Python's.
pub const MAX_NATIVE_FRAMES: usize = 4 * MAX_DEPTH;
const MAX_PYTHON_LINES: usize = 896;
const MAX_CACHED_INSTRUCTIONS: usize = 896;

/// A thread that runs Python.
#[derive(Clone, Copy)]
pub struct PythonThread {
    pub state: usize,
    pub layout: &'static Layout,
    pub code_type: usize,
    pub evaluator: usize,
}

pub struct Callers {
    ledger: &'static Ledger,
    status: &'static CodeStatus,
    /// The answer, innermost first. Like the two below, it is kept for its room.
    found: Vec<ModuleOffset>,
    native: Vec<ReturnAddress>,
    python: Vec<python::Frame>,
    ids_by_instruction: FxHashMap<Instruction, u32>,
    ids_by_line: FxHashMap<Line, u32>,
}

impl Callers {
    pub fn new(ledger: &'static Ledger, status: &'static CodeStatus) -> Self {
        Self {
            ledger,
            status,
            found: Vec::new(),
            native: Vec::new(),
            python: Vec::new(),
            ids_by_instruction: FxHashMap::default(),
            ids_by_line: FxHashMap::default(),
        }
    }

    /// The callers of a call, innermost first, from the `native` frames above its site.
    pub fn find(
        &mut self,
        native: impl Iterator<Item = ReturnAddress>,
        memory: &impl Memory,
        python: Option<PythonThread>,
    ) -> &[ModuleOffset] {
        self.native.clear();
        self.native.extend(native.take(if python.is_some() { MAX_NATIVE_FRAMES } else { MAX_DEPTH }));
        self.found.clear();
        self.python.clear();
        if let Some(thread) = python {
            let reader = Reader { memory, layout: thread.layout, code_type: thread.code_type };
            if reader.frames(thread.state, MAX_DEPTH, &mut self.python).is_none() {
                self.status.omit(omission::PYTHON_UNKNOWN);
            } else if !self.python.is_empty() {
                self.interleave(&reader, thread.evaluator);
                return &self.found[..self.found.len().min(MAX_DEPTH)];
            }
        }
        self.found.extend(self.native.iter().take(MAX_DEPTH).map(|frame| frame.frame));
        &self.found
    }

    /// Whether the latest stack went through a Python interpreter.
    pub fn met_python(&self) -> bool {
        self.native.iter().any(|frame| frame.is_in_python)
    }

    /// Each native frame of the evaluator runs Python's frames up to the next that was called from C.
    fn interleave(&mut self, reader: &Reader<'_, impl Memory>, evaluator: usize) {
        let (mut taken, mut after_python) = (0, None);
        for index in 0..self.native.len() {
            let native = self.native[index];
            if native.function == evaluator {
                while let Some(&frame) = self.python.get(taken) {
                    let line = self.line(reader, frame.instruction);
                    self.found.push(line);
                    taken += 1;
                    if frame.is_entry {
                        break;
                    }
                }
                after_python = Some(self.found.len());
            } else if native.is_in_python {
                after_python.get_or_insert(self.found.len());
            } else {
                self.found.push(native.frame);
            }
        }
        // The native walk may have ended early, or the compiler split the evaluator into parts.
        for (at, index) in (after_python.unwrap_or(self.found.len())..).zip(taken..self.python.len()) {
            let line = self.line(reader, self.python[index].instruction);
            self.found.insert(at, line);
        }
    }

    fn line(&mut self, reader: &Reader<'_, impl Memory>, instruction: Instruction) -> ModuleOffset {
        let id = self.ids_by_instruction.get(&instruction).copied().unwrap_or_else(|| {
            let id = reader.line(instruction).map_or(0, |line| self.id_of(line));
            if self.ids_by_instruction.len() == MAX_CACHED_INSTRUCTIONS {
                self.ids_by_instruction.clear();
            }
            self.ids_by_instruction.insert(instruction, id);
            id
        });
        ModuleOffset { module: PYTHON, offset: id.into() }
    }

    /// 0 once the table is full.
    fn id_of(&mut self, line: Line) -> u32 {
        if let Some(&id) = self.ids_by_line.get(&line) {
            return id;
        }
        if self.ids_by_line.len() == MAX_PYTHON_LINES {
            self.status.omit(omission::PATHS_FULL);
            return 0;
        }
        let id = self.ids_by_line.len() as u32 + 1;
        self.ids_by_line.insert(line.clone(), id);
        let Line { function, file, line } = line;
        self.ledger.append_fact(&Fact::PythonLine(PythonLine { id, function, file, line }));
        id
    }
}
