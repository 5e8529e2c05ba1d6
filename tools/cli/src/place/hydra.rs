//! The host file for the `mpiexec` of MPICH and MVAPICH.
//!
//! Hydra makes a node of every line, but for adjacent lines of one name. Ranks of different nodes share no memory even on
//! one host, so the file names each host once. Hydra gives each line its count of ranks, and starts again at the top
//! until all are placed. Any other order needs its option `-rankmap`, whose value the file keeps in comments.

/// Begins each comment that holds a part of the rank map.
pub const MAP_COMMENT: &str = "#map ";

/// Hydra reads a long line in pieces, and would take the rest of a comment for a host.
const MAP_ITEMS_PER_LINE: usize = 16;

/// Consecutive ranks on one node: the node, and their number.
fn runs(node_of_rank: &[u32]) -> impl Iterator<Item = (usize, usize)> {
    node_of_rank.chunk_by(|a, b| a == b).map(|run| (run[0] as usize, run.len()))
}

/// The lines of a host file that gives this order by itself, if there is one.
pub fn rounds(node_of_rank: &[u32], nodes: usize) -> Option<Vec<(usize, usize)>> {
    let round: Vec<_> = runs(node_of_rank).take(nodes).collect();
    let dealt = round.iter().flat_map(|&(node, count)| std::iter::repeat_n(node as u32, count)).cycle();
    // Every node has a rank, so as many runs as nodes that give the whole order name each node once.
    dealt.take(node_of_rank.len()).eq(node_of_rank.iter().copied()).then_some(round)
}

pub fn file(node_of_rank: &[u32], node_sizes: &[u32], names: &[&str]) -> String {
    if let Some(round) = rounds(node_of_rank, names.len()) {
        return round.into_iter().map(|(node, count)| format!("{}:{count}\n", names[node])).collect();
    }
    let item = |(node, count)| match count {
        1..=3 => vec![format!("{node}"); count].join(","),
        _ => format!("({node},1,{count})"),
    };
    let items: Vec<_> = runs(node_of_rank).map(item).collect();
    let hosts = names.iter().zip(node_sizes).map(|(name, size)| format!("{name}:{size}\n"));
    hosts.chain(items.chunks(MAP_ITEMS_PER_LINE).map(|line| format!("{MAP_COMMENT}{}\n", line.join(",")))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_host_has_one_line() {
        let names = ["a", "b"];
        assert_eq!(file(&[0, 0, 1, 1], &[2, 2], &names), "a:2\nb:2\n");
        assert_eq!(file(&[1, 1, 0, 1, 1, 0, 1], &[2, 5], &names), "b:2\na:1\n");
        assert_eq!(file(&[0, 1, 1, 1, 1, 0, 0, 0], &[4, 4], &names), "a:4\nb:4\n#map 0,(1,1,4),0,0,0\n");
    }
}
