//! The tree of where the ranks of an unfinished job were.

use super::{Cell, Table};
use crate::model::HangNode;
use crate::words;

/// Outermost functions first. A row is indented, and names its ranks, only where ranks part.
pub fn table(tree: &[HangNode], limit: usize) -> Table {
    let mut callers: Vec<(&[_], usize)> = Vec::new();
    let rows = tree.iter().map(|node| {
        callers.truncate(node.depth as usize);
        let goes_on = callers.last().is_some_and(|&(ranks, _)| ranks == node.ranks);
        let depth = callers.last().map_or(0, |&(_, depth)| depth + usize::from(!goes_on));
        callers.push((&node.ranks, depth));
        let ranks = if goes_on { String::new() } else { words::ranges(&node.ranks) };
        vec![Cell::text(ranks), Cell::text(&node.label).indented(depth.min(32))]
    });
    Table { is_tree: true, ..Table::new(&["<Ranks", "*Call path"], rows, limit) }
}
