//! The tables of who talks to whom: communicators, topologies, pairs of ranks and nodes.

use super::{Cell, Table, calls, figures, verdict};
use crate::analysis::share;
use crate::model::{Cartesian, Communicator, Profile, RankRange};
use crate::words;

pub fn communicators(profile: &Profile, limit: usize) -> Table {
    communicator_table(profile, profile.communicators.iter().collect(), limit)
}

/// Those that the program named or that have 1% of the time in MPI. The world alone would tell nothing.
pub fn chief_communicators(profile: &Profile, limit: usize) -> Table {
    let least_s = figures::routine_sum(profile, |routine| routine.time_s.sum) / 100.0;
    let is_named = |row: &Communicator| row.name.as_ref().is_some_and(|name| !name.starts_with("MPI_COMM_"));
    let mut rows: Vec<_> = profile.communicators.iter().filter(|row| is_named(row) || row.time_s >= least_s).collect();
    if rows.iter().all(|row| row.name.as_deref() == Some("MPI_COMM_WORLD")) {
        rows.clear();
    }
    communicator_table(profile, rows, limit).without(&["First rank", "Received"])
}

fn communicator_table(profile: &Profile, rows: Vec<&Communicator>, limit: usize) -> Table {
    let mpi_s = figures::routine_sum(profile, |routine| routine.time_s.sum);
    let rows = rows.into_iter().map(|row| {
        let several = if row.count > 1 { format!(" ({} of them)", words::count(row.count)) } else { String::new() };
        let name = Cell::text(words::communicator(row) + &several);
        let size = match (row.size, row.remote_size) {
            (0, _) => Cell::default(),
            (size, None) => Cell::number(size.to_string(), size.into()),
            (size, Some(remote)) => Cell::number(format!("{size}+{remote}"), f64::from(size) + f64::from(remote)),
        };
        vec![
            Cell { tips: row.origin_location.as_ref().map(|at| calls::place(at).tips).unwrap_or_default(), ..name },
            size,
            Cell::rank(row.first_rank),
            Cell::seconds(row.time_s),
            Cell::percent(share(row.time_s, mpi_s)),
            Cell::count(row.calls),
            Cell::bytes(row.bytes_sent),
            Cell::bytes(row.bytes_received),
        ]
    });
    let titles = ["*Communicator", "Size", "First rank", "Time", "Of MPI", "Calls", "Sent", "Received"];
    Table::new(&titles, rows, limit)
        .about("Sums over the members. Waits and tests count for the communicator of their requests.")
}

fn has_sends(cartesian: &Cartesian) -> bool {
    cartesian.ranks_by_distance.iter().skip(1).any(|&ranks| ranks > 0)
}

/// Such as `3 x 3`.
fn grid(cartesian: &Cartesian) -> String {
    cartesian.dims.iter().map(u32::to_string).collect::<Vec<_>>().join(" x ")
}

/// How far the members sent, such as `1 for 8 ranks, 2 for 1 rank`.
fn distances(cartesian: &Cartesian) -> String {
    const LISTED: usize = 5;
    let used = cartesian.ranks_by_distance.iter().enumerate().filter(|&(_, &ranks)| ranks > 0);
    let mut distances: Vec<_> =
        used.map(|(distance, &ranks)| format!("{distance} for {}", words::counted(ranks.into(), "rank"))).collect();
    if distances.len() > LISTED {
        distances.splice(LISTED - 2..distances.len() - 1, ["...".into()]);
    }
    distances.join(", ")
}

pub fn topologies(profile: &Profile, limit: usize) -> Table {
    let declared = profile.communicators.iter().filter_map(|row| Some((row, row.cartesian.as_ref()?)));
    let declared: Vec<_> = declared.filter(|(_, cartesian)| has_sends(cartesian)).collect();
    let rows = declared.into_iter().map(|(row, cartesian)| {
        let periodic: Vec<_> = cartesian.periodic.iter().map(|&wraps| if wraps { "yes" } else { "no" }).collect();
        [grid(cartesian), periodic.join(", "), distances(cartesian), words::communicator(row)].map(Cell::text).into()
    });
    Table::new(&["<Grid", "<Wraps around", "*Farthest destination", "*Communicator"], rows, limit)
        .about("1-norm distances on the program's own Cartesian communicators; 0 for a rank that sent nothing.")
        .about_if(verdict::missing(profile))
}

/// One end of an edge: a rank, or the block that it begins.
fn end(profile: &Profile, first: u32) -> Cell {
    let last = first.saturating_add(profile.edge_block.max(1)).min(profile.job.ranks).saturating_sub(1).max(first);
    let cell = Cell::number(words::ranges(&[RankRange { first, last }]), first.into());
    match profile.rank(first).filter(|_| first == last) {
        Some(rank) => cell.tip(format!("on {}", rank.host)),
        None => cell,
    }
}

fn about_blocks(profile: &Profile) -> Option<String> {
    let block = words::count(profile.edge_block.into());
    if profile.edge_block > 1 { Some(format!("A row is the sum between two blocks of {block} ranks.")) } else { None }
}

pub fn busiest_pairs(profile: &Profile, limit: usize) -> Table {
    let total: f64 = profile.edges.iter().map(|edge| edge.bytes as f64).sum();
    let edges = figures::greatest_first(profile.edges.iter().collect(), |edge| edge.bytes as f64);
    let rows = edges.into_iter().map(|edge| {
        let hosts = profile.rank(edge.from).zip(profile.rank(edge.to)).filter(|_| profile.edge_block <= 1);
        let nodes = hosts.filter(|_| profile.locality.nodes > 1);
        vec![
            end(profile, edge.from),
            end(profile, edge.to),
            Cell::bytes(edge.bytes),
            Cell::share_of(total, edge.bytes as f64, 0.0),
            Cell::count(edge.messages),
            Cell::bytes(edge.bytes / edge.messages.max(1)),
            Cell::text(nodes.map_or("", |(from, to)| if from.host == to.host { "no" } else { "yes" })),
        ]
    });
    Table::new(&["Sender", "Receiver", "Data", "Of data", "Messages", "Mean size", "<Between nodes"], rows, limit)
        .about("Point-to-point sends, the most data first.")
        .about_if(about_blocks(profile))
        .about_if(verdict::missing(profile))
}

pub fn locality(profile: &Profile, limit: usize) -> Table {
    let locality = &profile.locality;
    let mut classes = vec![
        ("Within a node", locality.within_nodes),
        ("Between nodes", locality.between_nodes),
        ("To another world", locality.outside_world),
        ("Not known", locality.unknown),
    ];
    classes.retain(|(_, traffic)| traffic.messages > 0);
    if classes.iter().all(|(name, _)| *name == "Within a node") && locality.nodes <= 1 {
        classes.clear();
    }
    let bytes: f64 = classes.iter().map(|(_, traffic)| traffic.bytes as f64).sum();
    let rows = classes.into_iter().map(|(name, traffic)| {
        let part = Cell::percent(share(traffic.bytes as f64, bytes));
        vec![Cell::text(name), Cell::count(traffic.messages), Cell::bytes(traffic.bytes), part]
    });
    Table::new(&["<Point-to-point sends", "Messages", "Data", "Of data"], rows, limit)
        .about(format!("Point-to-point sends of a job on {}.", words::counted(locality.nodes.into(), "node")))
}

pub fn one_sided(profile: &Profile, limit: usize) -> Table {
    let edges = profile.one_sided_edges.iter().collect();
    let edges = figures::greatest_first(edges, |edge| edge.bytes_sent as f64 + edge.bytes_received as f64);
    let rows = edges.into_iter().map(|edge| {
        let figures = [edge.from.into(), edge.to.into(), edge.calls, edge.bytes_sent, edge.bytes_received];
        figures.map(|figure: u64| Cell::number(figure.to_string(), figure as f64)).into()
    });
    Table::new(&["Origin", "Target", "Calls", "Bytes sent", "Bytes fetched"], rows, limit)
        .about("Largest first.")
        .about_if(about_blocks(profile))
}
