//! Brings the ranks' figures to rank 0 by messages.

use crate::abi::tool_comm::{Tag, ToolComm};
use crate::guard::catch_panic;
use fpmpi_profile::merge::Partial;

const PIECE_BYTES: usize = 1 << 30;

/// Merges up a binomial tree; rank 0 gets the result. A rank that fails still passes something on.
pub fn gather(tool_comm: &ToolComm, rank: u32, ranks: u32, mut merged: Option<Partial>) -> Option<Partial> {
    let span = if rank == 0 { ranks.next_power_of_two() } else { 1 << rank.trailing_zeros() };
    for child in (0..span.ilog2()).map(|level| rank + (1 << level)).take_while(|child| *child < ranks) {
        let Some(bytes) = receive(tool_comm, child) else { continue };
        catch_panic(|| match (Partial::from_bytes(&bytes), &mut merged) {
            (Ok(other), Some(merged)) => merged.merge(other).ok(),
            (other, _) => other.ok().map(|other| merged = Some(other)),
        });
    }
    if rank == 0 {
        return merged;
    }
    let bytes = catch_panic(|| merged.map(|merged| merged.to_bytes())).flatten().unwrap_or_default();
    let length = bytes.len().to_le_bytes();
    for piece in [&length[..]].into_iter().chain(bytes.chunks(PIECE_BYTES)) {
        tool_comm.send(rank - span, Tag::Merge, piece.to_vec()).wait();
    }
    None
}

fn receive(tool_comm: &ToolComm, child: u32) -> Option<Vec<u8>> {
    let piece = |bytes| tool_comm.receive(child, Tag::Merge, vec![0; bytes]).wait();
    let length = usize::from_le_bytes(piece(size_of::<usize>())?.try_into().ok()?);
    let mut bytes = (length > 0).then(|| piece(length.min(PIECE_BYTES)))??;
    while bytes.len() < length {
        bytes.extend(piece((length - bytes.len()).min(PIECE_BYTES))?);
    }
    Some(bytes)
}
