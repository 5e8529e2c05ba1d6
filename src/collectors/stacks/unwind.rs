//! Steps from a native frame to its caller's, by the tables that compilers leave for exceptions (`.eh_frame`).
//!
//! A table's rules for one address are boiled down to a [`Step`], which is worth keeping: finding it takes
//! microseconds, and taking it nanoseconds. Whatever does not fit one ends the walk.

use crate::os::loader::Module;
use crate::os::memory::Memory;
use crate::os::registers::{ADDRESS_BITS, FRAME_REGISTERS, STACK_POINTER};
use gimli::{
    BaseAddresses, CfaRule, EhFrame, EhFrameHdr, EndianSlice, FrameDescriptionEntry, NativeEndian, Operation, Register,
    RegisterRule, UnwindContext, UnwindContextStorage, UnwindExpression, UnwindSection, UnwindTableRow, Vendor,
};
use std::ops::Range;

type Bytes<'a> = EndianSlice<'a, NativeEndian>;

/// Enough for every register that a function can save, in a few KiB.
pub struct Storage;

impl UnwindContextStorage<usize> for Storage {
    type Rules = [(Register, RegisterRule<usize>); 34];
    type Stack = [UnwindTableRow<usize, Self>; 4];
}

pub type Scratch = UnwindContext<usize, Storage>;

/// One frame's registers, as far as they are known.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Registers {
    /// Just past an instruction of the frame's function, as a return address is.
    pub address: usize,
    pub stack: usize,
    pub frame: [Option<usize>; 2],
    /// The register that a call leaves its return address in. Only a sample's first frame has it, and not on x86-64.
    pub link: Option<usize>,
}

/// What an offset is added to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Base {
    Stack,
    /// An index into [`FRAME_REGISTERS`].
    Frame(u8),
    /// The caller's stack pointer, which DWARF calls the CFA.
    CallerStack,
    Link,
}

/// How to get a value of the caller's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Rule {
    Sum(Base, i32),
    SavedAt(Base, i32),
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Step {
    stack: Rule,
    address: Rule,
    frame: [Rule; 2],
}

impl Step {
    /// The step from a frame whose caller cannot be found.
    pub const NONE: Self = Self { stack: Rule::Unknown, address: Rule::Unknown, frame: [Rule::Unknown; 2] };

    /// The caller's registers. Every step goes up the stack, so no walk can go round in a circle.
    #[inline]
    pub fn take(self, from: Registers, memory: &impl Memory) -> Option<Registers> {
        let apply = |rule: Rule, caller_stack: Option<usize>| {
            let sum = |base: Base, offset: i32| {
                let base = match base {
                    Base::Stack => from.stack,
                    Base::Frame(index) => from.frame[usize::from(index) % 2]?,
                    Base::CallerStack => caller_stack?,
                    Base::Link => from.link?,
                };
                base.checked_add_signed(offset as isize)
            };
            match rule {
                Rule::Sum(base, offset) => sum(base, offset),
                Rule::SavedAt(base, offset) => memory.word(sum(base, offset)?),
                Rule::Unknown => None,
            }
        };
        let is_above = |&stack: &usize| stack > from.stack || (stack == from.stack && from.link.is_some());
        let stack = apply(self.stack, None).filter(is_above)?;
        let address = Some(apply(self.address, Some(stack))? & ADDRESS_BITS).filter(|&address| address != 0)?;
        let frame = [0, 1].map(|index| match self.frame[index] {
            // A sample fell in an epilogue, whose table does not say that it has popped the register already.
            Rule::SavedAt(Base::CallerStack, offset) if stack.wrapping_add_signed(offset as isize) < from.stack => {
                from.frame[index]
            }
            rule => apply(rule, Some(stack)),
        });
        Some(Registers { address, stack, frame, link: None })
    }
}

fn base_of(register: Register) -> Option<Base> {
    let index = FRAME_REGISTERS.iter().position(|&number| number == register.0);
    index.map(|index| Base::Frame(index as u8)).or((register.0 == STACK_POINTER).then_some(Base::Stack))
}

/// The entry of a module's tables for one function.
pub struct Function<'a> {
    section: EhFrame<Bytes<'a>>,
    bases: BaseAddresses,
    entry: FrameDescriptionEntry<Bytes<'a>>,
}

impl<'a> Function<'a> {
    /// The function that holds the instruction at `address`.
    pub fn around(module: &'a Module, address: usize) -> Option<Self> {
        let index = module.unwind_index()?;
        let bases = BaseAddresses::default().set_eh_frame_hdr(index.as_ptr() as u64);
        let index = EhFrameHdr::new(index, NativeEndian).parse(&bases, 8).ok()?;
        let start = index.eh_frame_ptr().direct().ok()?;
        let (mut section, bases) =
            (EhFrame::new(module.bytes_from(start as usize)?, NativeEndian), bases.set_eh_frame(start));
        section.set_vendor(if cfg!(target_arch = "aarch64") { Vendor::AArch64 } else { Vendor::Default });
        let entry = index.table()?.fde_for_address(&section, &bases, address as u64, EhFrame::cie_from_offset).ok()?;
        Some(Self { section, bases, entry })
    }

    pub fn addresses(&self) -> Range<usize> {
        self.entry.initial_address() as usize..self.entry.end_address() as usize
    }

    /// The step from the instruction at `address`, and the instructions around it that have the same.
    pub fn step(&self, address: usize, scratch: &mut Scratch) -> Option<(Step, Range<usize>)> {
        // Above a signal handler lies code that was interrupted, and did not call it.
        if self.entry.is_signal_trampoline() {
            return None;
        }
        let row = self.entry.unwind_info_for_address(&self.section, &self.bases, scratch, address as u64).ok()?;
        let stack = match *row.cfa() {
            CfaRule::RegisterAndOffset { register, offset } => Rule::Sum(base_of(register)?, offset.try_into().ok()?),
            CfaRule::Expression(expression) => self.evaluate(expression)?,
        };
        let rule = |register: Register, if_untouched: Rule| match row.register(register) {
            None | Some(RegisterRule::SameValue) => if_untouched,
            Some(RegisterRule::Offset(offset)) => {
                offset.try_into().map_or(Rule::Unknown, |offset| Rule::SavedAt(Base::CallerStack, offset))
            }
            Some(RegisterRule::Expression(expression)) => match self.evaluate(expression) {
                Some(Rule::Sum(base, offset)) => Rule::SavedAt(base, offset),
                _ => Rule::Unknown,
            },
            Some(_) => Rule::Unknown,
        };
        let frame = [0, 1].map(|index| rule(Register(FRAME_REGISTERS[index]), Rule::Sum(Base::Frame(index as u8), 0)));
        let address = rule(self.entry.cie().return_address_register(), Rule::Sum(Base::Link, 0));
        Some((Step { stack, address, frame }, row.start_address() as usize..row.end_address() as usize))
    }

    /// The two forms of expression that GCC gives a function that realigns the stack, and that of the PLT.
    fn evaluate(&self, expression: UnwindExpression<usize>) -> Option<Rule> {
        let mut operations = expression.get(&self.section).ok()?.operations(self.entry.cie().encoding());
        let Operation::RegisterOffset { register, offset, .. } = operations.next().ok()?? else { return None };
        let (base, offset) = (base_of(register)?, offset.try_into().ok()?);
        match (operations.next().ok()?, operations.next().ok()?) {
            (None, _) => Some(Rule::Sum(base, offset)),
            (Some(Operation::Deref { size: 8, space: false, .. }), None) => Some(Rule::SavedAt(base, offset)),
            // It adds a word in the entry's last instruction, which runs once.
            (Some(Operation::RegisterOffset { .. }), Some(_)) => Some(Rule::Sum(base, offset)),
            _ => None,
        }
    }
}

#[cfg(all(test, assembly))]
mod tests {
    use super::*;
    use crate::os::memory::{CheckedMemory, StackBounds};
    use crate::os::{loader, registers};
    use proptest::prelude::*;
    use std::hint::black_box;
    use std::sync::atomic::AtomicU64;

    /// The starts of the functions on a stack.
    fn walk(first: Registers, memory: &impl Memory) -> Vec<usize> {
        let (mut at, mut starts, mut scratch) = (Some(first), Vec::new(), Scratch::new_in());
        while let Some(frame) = at {
            at = loader::with_loaded(|loaded| {
                let function = Function::around(loaded.around(frame.address - 1)?, frame.address - 1)?;
                starts.push(function.addresses().start);
                function.step(frame.address - 1, &mut scratch)?.0.take(frame, memory)
            });
        }
        starts
    }

    #[inline(never)]
    fn inner(action: &mut dyn FnMut(Registers)) {
        let words = [const { AtomicU64::new(0) }; 3];
        registers::save(words.each_ref());
        let [address, stack, frame] = words.map(|word| word.into_inner() as usize);
        action(Registers { address, stack, frame: [Some(frame), None], link: None });
        black_box(());
    }

    /// Its array makes the compiler realign the stack, so that its frame is known only by a frame register.
    #[inline(never)]
    fn realigned(action: &mut dyn FnMut(Registers)) {
        #[repr(align(256))]
        struct Aligned([u8; 300]);
        let array = Aligned([1; 300]);
        inner(action);
        black_box(&array.0);
    }

    #[test]
    fn a_walk_finds_the_callers_in_order() {
        let mut starts = Vec::new();
        realigned(&mut |first| starts = walk(first, &CheckedMemory::new(&StackBounds::of_this_thread(), first.stack)));
        assert_eq!(starts[..2], [inner as *const () as usize, realigned as *const () as usize]);
        assert!(starts.len() > 5, "it goes on into the test harness");
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..ProptestConfig::with_cases(64) })]

        #[test]
        fn a_stack_of_rubbish_gives_a_short_walk(picks in prop::collection::vec((0..3u8, any::<usize>()), 256)) {
            let mut real = None;
            inner(&mut |first| real = Some(first));
            let (real, mut words) = (real.unwrap(), vec![0; picks.len()]);
            let stack = words.as_ptr() as usize;
            for (word, (kind, any)) in words.iter_mut().zip(picks) {
                *word = [any, stack + any % 2048, real.address + any % 65536][usize::from(kind)];
            }
            let first = Registers { stack, frame: [Some(words[0]), Some(words[1])], ..real };
            let starts = walk(first, &CheckedMemory::new(&StackBounds::of_this_thread(), stack));
            prop_assert!((1..300).contains(&black_box((starts, words)).0.len()));
        }
    }
}
