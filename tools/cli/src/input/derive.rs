//! Fills in what a profile with only the format's fixed fields implies.

use fpmpi_profile::model::{Kind, Profile, RankRange, Routine};
use std::collections::HashSet;

pub fn absent_fields(profile: &mut Profile) {
    // Every version of fpmpi names itself and writes all fields, and its text report must come out unchanged.
    if profile.job.fpmpi.is_empty() {
        for (name, routine) in &mut profile.routines {
            routine_fields(name, routine);
        }
        rank_fields(profile);
        missing_ranks(profile);
        locality(profile);
    }
    if profile.analysis.budget.is_empty() {
        fpmpi_profile::analyze(profile);
    }
}

fn routine_fields(name: &str, routine: &mut Routine) {
    routine.sized |= routine.messages_by_bin.iter().any(|&messages| messages > 0);
    if routine.kind == Kind::Other {
        routine.kind = kind_of(name, routine);
    }
    if let Some(sync) = routine.sync_s.filter(|_| routine.wait_s.sum == 0.0) {
        routine.wait_s = sync;
    }
}

fn kind_of(name: &str, routine: &Routine) -> Kind {
    let name = name.trim_start_matches("MPI_").to_ascii_lowercase();
    let has = |parts: &[&str]| parts.iter().any(|part| name.contains(part));
    match name.as_str() {
        _ if name.ends_with(')') => Kind::Extra,
        _ if name.starts_with("file_") => Kind::File,
        "bcast" | "reduce" | "gather" | "gatherv" | "scatter" | "scatterv" => Kind::Rooted,
        "put" | "get" | "rput" | "rget" | "fetch_and_op" | "compare_and_swap" => Kind::OneSided,
        "scan" | "exscan" => Kind::Collective,
        "reduce_local" => Kind::Other,
        _ if routine.sync_s.is_some() => Kind::Synchronizing,
        _ if has(&["accumulate"]) => Kind::OneSided,
        _ if has(&["sendrecv"]) => Kind::SendReceive,
        _ if has(&["send"]) => Kind::Send,
        _ if has(&["recv"]) => Kind::Receive,
        _ if has(&["probe"]) => Kind::Probe,
        _ if name.starts_with("wait") || name.starts_with("test") => Kind::Completion,
        _ if has(&["barrier", "bcast", "reduce", "gather", "scatter", "alltoall", "scan"]) => Kind::Collective,
        _ => Kind::Other,
    }
}

fn rank_fields(profile: &mut Profile) {
    for rank in &mut profile.ranks {
        if rank.mpi_share == 0.0 && rank.wall_s > 0.0 {
            rank.mpi_share = (rank.mpi_s / rank.wall_s).min(1.0);
        }
        if rank.partners == 0 && profile.edge_block == 1 {
            let edges = &profile.edges;
            let first = edges.partition_point(|edge| edge.from < rank.rank);
            rank.partners = edges[first..].partition_point(|edge| edge.from == rank.rank) as u32;
        }
    }
}

fn missing_ranks(profile: &mut Profile) {
    profile.missing_ranks.clear();
    let mut next = 0;
    for present in profile.ranks.iter().map(|rank| rank.rank).chain([profile.job.ranks]) {
        if present > next {
            profile.missing_ranks.push(RankRange { first: next, last: present - 1 });
        }
        next = present + 1;
    }
}

fn locality(profile: &mut Profile) {
    let Profile { locality, ranks, edges, edge_block, .. } = profile;
    if *locality != Default::default() {
        return;
    }
    locality.nodes = ranks.iter().map(|rank| &rank.host).collect::<HashSet<_>>().len() as u32;
    let host = |wanted| ranks.binary_search_by_key(&wanted, |rank| rank.rank).ok().map(|index| &ranks[index].host);
    for edge in edges {
        let traffic = match (host(edge.from), host(edge.to)) {
            (Some(from), Some(to)) if *edge_block == 1 && from == to => &mut locality.within_nodes,
            (Some(_), Some(_)) if *edge_block == 1 => &mut locality.between_nodes,
            _ => &mut locality.unknown,
        };
        traffic.messages += edge.messages;
        traffic.bytes += edge.bytes;
    }
}
