//! The binomial tree along which a communicator's members pass their batches.

/// This rank's place in a communicator.
pub struct Membership<'a> {
    /// The same on every member, and on no other communicator.
    pub key: u64,
    /// The communicator's id in this rank's ledger.
    pub id: u32,
    pub member: u32,
    /// At least 2.
    pub size: u32,
    pub world_rank_of: &'a dyn Fn(u32) -> u32,
}

/// A member's neighbours, as world ranks. The two halves of the tree have no common root: their tops swap results,
/// which saves a step, and lets two members do their work side by side.
pub struct Neighbours {
    pub children: Vec<u32>,
    pub above: u32,
    pub is_top: bool,
}

impl Membership<'_> {
    pub(super) fn neighbours(&self) -> Neighbours {
        let (member, half) = (self.member, self.size.next_power_of_two() / 2);
        let is_top = member.is_multiple_of(half);
        let span = if is_top { half } else { 1 << member.trailing_zeros() };
        let children = (0..span.ilog2()).map(|level| member + (1 << level)).filter(|child| *child < self.size);
        Neighbours {
            children: children.map(self.world_rank_of).collect(),
            above: (self.world_rank_of)(member ^ span),
            is_top,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_tree_joins_every_member_once() {
        for size in 2..70 {
            let neighbours = |member| Membership { key: 0, id: 0, member, size, world_rank_of: &|at| at }.neighbours();
            let trees: Vec<_> = (0..size).map(neighbours).collect();
            assert_eq!(trees.iter().filter(|tree| tree.is_top).count(), 2, "{size}");
            assert_eq!(trees.iter().map(|tree| tree.children.len()).sum::<usize>(), size as usize - 2, "{size}");
            for (member, tree) in (0..size).zip(&trees) {
                let above = &trees[tree.above as usize];
                let is_joined =
                    if tree.is_top { above.is_top && above.above == member } else { above.children.contains(&member) };
                assert!(is_joined, "member {member} of {size}");
            }
        }
    }
}
