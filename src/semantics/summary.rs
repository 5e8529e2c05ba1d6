//! What the members of a communicator tell each other about a [batch](super::batch).

use zerocopy::{FromBytes, Immutable, IntoBytes};

/// Shows which calls a summary is about, so that members that are out of step do not combine theirs.
#[derive(Clone, Copy, PartialEq, Eq, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Label {
    pub key: u64,
    pub check: u64,
}

/// What some members know of each instance.
pub struct Summary {
    label: Label,
    is_of_one: bool,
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

/// A lone member's duration travels as 16 bits of the float that is this much larger. That rounds it down, by less
/// than 2 ns plus one part in 1,024. Every negative one becomes 0.
const OFFSET_NS: f32 = 2050.0;
const LEAST_BITS: u32 = 2048f32.to_bits();
const DROPPED_BITS: u32 = 13;

#[inline(always)]
fn encode(ns: f32) -> u16 {
    (((ns + OFFSET_NS).to_bits().wrapping_sub(LEAST_BITS) >> DROPPED_BITS) & mask(ns >= 0.0)) as u16
}

#[inline(always)]
fn decode(code: u16) -> f32 {
    f32::from_bits((u32::from(code) << DROPPED_BITS) + LEAST_BITS) - OFFSET_NS
}

impl Summary {
    pub fn of_one(label: Label, member: u32, ns: &[f32]) -> Self {
        let shortest_ns: Vec<_> = ns.iter().map(|ns| decode(encode(*ns))).collect();
        Self { label, is_of_one: true, late: vec![member; ns.len()], total_ns: shortest_ns.clone(), shortest_ns }
    }

    /// It is in this machine's byte order, and so a member of another order is out of step.
    pub fn message(&self) -> Vec<u8> {
        if self.is_of_one {
            let codes: Vec<_> = self.shortest_ns.iter().map(|ns| encode(*ns)).collect();
            return [self.label.as_bytes(), codes.as_bytes()].concat();
        }
        [self.label.as_bytes(), self.shortest_ns.as_bytes(), self.late.as_bytes(), self.total_ns.as_bytes()].concat()
    }

    /// Room for a message about one member, or about several.
    pub fn room(&self, is_of_one: bool) -> Vec<u8> {
        vec![0; size_of::<Label>() + self.late.len() * if is_of_one { 2 } else { 12 }]
    }

    /// The columns of a message, if it is about the same calls.
    fn body<'a>(&self, message: &'a [u8], bytes_each: usize) -> Option<&'a [u8]> {
        let (label, body) = Label::read_from_prefix(message).ok()?;
        (label == self.label && body.len() == bytes_each * self.late.len()).then_some(body)
    }

    fn rows<'a>(&self, message: &'a [u8]) -> Option<impl Iterator<Item = (f32, u32, f32)> + use<'a>> {
        let (shortest_ns, rest) = self.body(message, 12)?.as_chunks().0.split_at(self.late.len());
        let (late, total_ns) = rest.split_at(self.late.len());
        let rows = shortest_ns.iter().zip(late).zip(total_ns);
        Some(
            rows.map(|((ns, late), sum)| {
                (f32::from_ne_bytes(*ns), u32::from_ne_bytes(*late), f32::from_ne_bytes(*sum))
            }),
        )
    }

    /// Adds the message of other members: of `lone_member` alone, or of several. Any order gives the same shortest.
    pub fn add(&mut self, message: &[u8], lone_member: Option<u32>) -> Option<()> {
        if let Some(member) = lone_member {
            let durations = self.body(message, 2)?.as_chunks().0.iter().map(|code| decode(u16::from_ne_bytes(*code)));
            self.add_rows(durations.map(|ns| (ns, member, ns)));
        } else {
            self.add_rows(self.rows(message)?);
        }
        Some(())
    }

    /// Takes the message about all members in place of this part.
    pub fn replace(&mut self, message: &[u8]) -> Option<()> {
        let rows = self.rows(message)?;
        self.update(rows, |_, row| row);
        Some(())
    }

    #[inline(never)]
    fn add_rows(&mut self, rows: impl Iterator<Item = (f32, u32, f32)>) {
        // The compiler would turn a choice between the old value and a new one into a branch.
        let ones = std::hint::black_box(u32::MAX);
        self.update(rows, |(ns, late, total_ns), (other_ns, other_late, other_total_ns)| {
            let is_shorter = mask((other_ns < ns) | (other_ns == ns) & (other_late < late)) & ones;
            let choose = |own: u32, other: u32| own ^ (own ^ other) & is_shorter;
            let shortest_ns = f32::from_bits(choose(ns.to_bits(), other_ns.to_bits()));
            (shortest_ns, choose(late, other_late), total_ns + other_total_ns)
        });
    }

    #[inline(always)]
    fn update<Row>(
        &mut self,
        rows: impl Iterator<Item = Row>,
        change: impl Fn((f32, u32, f32), Row) -> (f32, u32, f32),
    ) {
        self.is_of_one = false;
        for (((ns, late), total_ns), row) in
            self.shortest_ns.iter_mut().zip(&mut self.late).zip(&mut self.total_ns).zip(rows)
        {
            (*ns, *late, *total_ns) = change((*ns, *late, *total_ns), row);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_duration_is_rounded_down_by_little_and_only_once() {
        const YEAR_NS: f32 = 3.2e16;
        for ns in std::iter::successors(Some(0.0), |ns| Some(ns * 1.003 + 0.7)).take_while(|ns| *ns < YEAR_NS) {
            let rounded = decode(encode(ns));
            assert!(rounded >= 0.0 && rounded <= ns * 1.000_001 && ns - rounded < 2.01 + ns / 1024.0, "{ns}");
            assert_eq!(encode(rounded), encode(ns), "{ns}");
        }
        for ns in [-0.01, -1.0, -40.0, -1e9] {
            assert!(decode(encode(decode(encode(ns)))) < 0.0);
        }
    }
}
