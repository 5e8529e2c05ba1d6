//! Finds the function, the callers and the kind of one thread's samples, from their copies of its stack.

use crate::collectors::stacks::addresses::{Addresses, ModuleOffset};
use crate::collectors::stacks::purpose::{Purpose, kind_of_stack};
use crate::collectors::stacks::unwind::Registers;
use crate::os::loader::Loaded;
use crate::os::sampling::Sample;
use fpmpi_profile::ledger::code_layout::{MAX_DEPTH, sample_kind};

/// Of how many libraries a thread remembers who called them.
const REMEMBERED_LIBRARIES: usize = 4;

pub struct Unwound<'a> {
    pub function: ModuleOffset,
    /// Innermost first.
    pub callers: &'a [ModuleOffset],
    /// One of [`sample_kind`].
    pub kind: u64,
}

impl Unwound<'_> {
    /// A sample in code that is in no module, or in one that has been closed.
    pub const UNKNOWN: Self =
        Self { function: ModuleOffset { module: 0, offset: 0 }, callers: &[], kind: sample_kind::COMPUTING };
}

#[derive(Clone, Copy)]
struct Frame {
    place: ModuleOffset,
    purpose: Purpose,
    is_in_python: bool,
}

/// The frames outside a library in the latest sample that fell in it, and whose walk got out of it.
struct LibraryCallers {
    module: u64,
    frames: Vec<Frame>,
}

#[derive(Default)]
pub struct Unwinder {
    /// The callers of the sample in hand, innermost first, in two forms. They are kept for their room.
    frames: Vec<Frame>,
    callers: Vec<ModuleOffset>,
    /// The latest last.
    libraries: Vec<LibraryCallers>,
}

impl Unwinder {
    pub fn unwind(&mut self, sample: &Sample<'_>, addresses: &mut Addresses, loaded: &Loaded) -> Unwound<'_> {
        let Some(instruction) = addresses.instruction(loaded, sample.address) else { return Unwound::UNKNOWN };
        self.frames.clear();
        if let Some(stack) = &sample.stack {
            let (frame, link) = (stack.frame_registers.map(Some), stack.link_register);
            let registers = Registers { address: sample.address, stack: stack.stack_pointer, frame, link };
            let own_code = addresses.own_code();
            let frames = addresses.walk(loaded, instruction.step.take(registers, stack), stack).take(MAX_DEPTH);
            self.frames.extend(frames.filter(|(address, _)| !own_code.contains(address)).map(|(_, found)| Frame {
                place: found.frame,
                purpose: found.purpose,
                is_in_python: found.is_in_python,
            }));
            if instruction.purpose != Purpose::General {
                self.complete_from_an_earlier_sample(instruction.function.module);
            }
        }
        // Python's frames cannot be read afterwards, and those of its interpreter would say nothing.
        let native = self.frames.iter().take_while(|frame| !frame.is_in_python && !instruction.is_in_python);
        self.callers.clear();
        self.callers.extend(native.map(|frame| frame.place));
        let purposes = [instruction.purpose].into_iter().chain(self.frames.iter().map(|frame| frame.purpose));
        Unwound { function: instruction.function, callers: &self.callers, kind: kind_of_stack(purposes) }
    }

    /// A walk may end inside the library that the sample fell in: a BLAS kernel has no unwind table, and a buffer on
    /// the stack that is larger than the sample's copy. The routines around the kernel have neither fault, so such a
    /// sample is given the callers that the latest of theirs had.
    fn complete_from_an_earlier_sample(&mut self, module: u64) {
        let known = self.libraries.iter().position(|library| library.module == module);
        let Some(outside) = self.frames.iter().position(|frame| frame.place.module != module) else {
            self.frames.extend(known.iter().flat_map(|&index| &self.libraries[index].frames));
            self.frames.truncate(MAX_DEPTH);
            return;
        };
        let replaced = known.or((self.libraries.len() == REMEMBERED_LIBRARIES).then_some(0));
        let mut frames = replaced.map_or_else(Vec::new, |index| self.libraries.remove(index).frames);
        frames.clear();
        frames.extend(&self.frames[outside..]);
        self.libraries.push(LibraryCallers { module, frames });
    }
}
