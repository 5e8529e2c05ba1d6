//! What the members of a communicator tell each other about a [batch](super::batch).

use zerocopy::{FromBytes, Immutable, IntoBytes};

const SEVERAL: u64 = u64::MAX;

/// Shows which calls a summary is about, so that members that are out of step do not combine theirs.
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct Label {
    key: u64,
    check: u64,
    /// The only member that it covers, or [`SEVERAL`]. A lone member's durations imply the other two columns.
    lone_member: u64,
}

/// What some members know of each instance. Floats keep a duration to one part in ten million.
pub struct Summary {
    label: Label,
    /// Negative if some member need not have waited for the others.
    pub shortest_ns: Vec<f32>,
    /// The member that had the shortest; the lowest, if several had.
    pub late: Vec<u32>,
    pub total_ns: Vec<f32>,
}

/// All ones or all zeros.
#[inline(always)]
pub fn mask(is_set: bool) -> u32 {
    u32::from(is_set).wrapping_neg()
}

impl Summary {
    pub fn of_one(key: u64, check: u64, member: u32, ns: Vec<f32>) -> Self {
        let label = Label { key, check, lone_member: member.into() };
        Self { label, late: vec![member; ns.len()], total_ns: ns.clone(), shortest_ns: ns }
    }

    /// It is in this machine's byte order, and so a member of another order is out of step.
    pub fn message(&self) -> Vec<u8> {
        let parts =
            [self.label.as_bytes(), self.shortest_ns.as_bytes(), self.late.as_bytes(), self.total_ns.as_bytes()];
        parts[..if self.label.lone_member == SEVERAL { 4 } else { 2 }].concat()
    }

    /// Room for another member's message.
    pub fn room(&self) -> Vec<u8> {
        vec![0; size_of::<Label>() + 3 * self.shortest_ns.as_bytes().len()]
    }

    /// The summary that has arrived in `room`, if it is about the same calls.
    pub fn accept(&self, room: &[u8]) -> Option<Self> {
        let (label, columns) = Label::read_from_prefix(room).ok()?;
        if (label.key, label.check) != (self.label.key, self.label.check) {
            return None;
        }
        let (words, length) = (columns.as_chunks().0, self.shortest_ns.len());
        let column = |number: usize| Some(words.get(number * length..)?.get(..length)?.iter().copied());
        let shortest_ns = column(0)?.map(f32::from_ne_bytes).collect();
        if label.lone_member != SEVERAL {
            return Some(Self::of_one(label.key, label.check, label.lone_member as u32, shortest_ns));
        }
        let (late, total_ns) = (column(1)?.map(u32::from_ne_bytes), column(2)?.map(f32::from_ne_bytes));
        Some(Self { label, shortest_ns, late: late.collect(), total_ns: total_ns.collect() })
    }

    /// Adds other members' summary. Either order gives the same result.
    pub fn combine(&mut self, other: Self) {
        let durations = self.shortest_ns.iter().zip(&other.shortest_ns);
        let members = durations.zip(self.late.iter().zip(&other.late)).map(|((ns, other_ns), (late, other_late))| {
            late ^ (late ^ other_late) & mask((other_ns < ns) | (other_ns == ns) & (other_late < late))
        });
        self.late = members.collect();
        self.shortest_ns.iter_mut().zip(other.shortest_ns).for_each(|(ns, other_ns)| *ns = ns.min(other_ns));
        self.total_ns.iter_mut().zip(other.total_ns).for_each(|(ns, other_ns)| *ns += other_ns);
        self.label.lone_member = SEVERAL;
    }
}
