//! What is said of a placement of ranks.

use crate::analysis::share;
use crate::model::Profile;
use crate::placement::{self, Effort, Obstacle, Placement};
use crate::words::{self, bytes, percent};

/// A gain is large if it is this share of the bytes between nodes, this share of all the job's, and this many.
const LARGE_GAIN: (f64, f64, u64) = (0.2, 0.05, 1 << 20);

/// Such as `4 x 4 x 2`.
fn shape(extents: &[u32]) -> String {
    extents.iter().map(u32::to_string).collect::<Vec<_>>().join(" x ")
}

fn saved_share(placement: &Placement) -> f64 {
    share((placement.bytes_before - placement.bytes_after) as f64, placement.bytes_before as f64)
}

/// For the summary and the page, if another order would keep much more traffic inside the job's nodes.
pub fn large_gain(profile: &Profile) -> Option<String> {
    let first = &profile.ranks.first()?.host;
    profile.ranks.iter().find(|rank| rank.host != *first)?;
    let placement = placement::place(profile, None, Effort::Quick).ok()?;
    let (saved, part) = (placement.bytes_before - placement.bytes_after, saved_share(&placement));
    let of_job = share(saved as f64, placement::job_bytes(profile).max(placement.counted_bytes) as f64);
    (part >= LARGE_GAIN.0 && of_job >= LARGE_GAIN.1 && saved >= LARGE_GAIN.2).then(|| {
        let (before, after) = (bytes(placement.bytes_before), bytes(placement.bytes_after));
        format!("Another order of ranks would cut the data between nodes from {before} to {after}; see `fpmpi place`.")
    })
}

/// Such as `3 nodes of 64 ranks, 1 node of 8 ranks`.
pub fn nodes(placement: &Placement) -> String {
    let mut sizes = placement.node_sizes.clone();
    sizes.sort_unstable();
    let like = |like: &[u32]| {
        format!("{} of {}", words::counted(like.len() as u64, "node"), words::counted(like[0].into(), "rank"))
    };
    match &Vec::from_iter(sizes.chunk_by(u32::eq).rev().map(like))[..] {
        few @ ([_] | [_, _] | [_, _, _]) => few.join(", "),
        _ => format!("{} nodes of {} to {} ranks", words::count(sizes.len() as u64), sizes[0], sizes[sizes.len() - 1]),
    }
}

/// The figures of a placement, each with its name. `is_own` says that the nodes are those that the job ran on.
pub fn figures(profile: &Profile, placement: &Placement, is_own: bool) -> Vec<(&'static str, String)> {
    let counted = placement.counted_bytes;
    let of_job = percent(share(counted as f64, placement::job_bytes(profile).max(counted) as f64));
    let between = |part: u64| {
        let of_counted = percent(share(part as f64, counted as f64));
        format!("{} between nodes, {of_counted} of that ({} bytes)", bytes(part), words::count(part))
    };
    let grid = placement.stencil.as_ref().map(|stencil| {
        let wraps = match stencil.periodic.iter().filter(|&&wraps| wraps).count() {
            0 => "",
            count if count == stencil.periodic.len() => ", periodic",
            _ => ", partly periodic",
        };
        let line = if stencil.extents.len() == 1 { "a line of " } else { "" };
        format!("{line}{} ranks{wraps}", shape(&stencil.extents))
    });
    let lines = [
        ("Nodes", Some(nodes(placement))),
        ("Grid", grid),
        ("Counted", Some(format!("{} from rank to rank, {of_job} of the job's data", bytes(counted)))),
        (if is_own { "As it ran" } else { "In order" }, Some(between(placement.bytes_before))),
        ("Reordered", (placement.bytes_after < placement.bytes_before).then(|| between(placement.bytes_after))),
    ];
    lines.into_iter().filter_map(|(name, text)| Some((name, text?))).collect()
}

pub fn conclusion(placement: &Placement) -> String {
    let blocks = placement.block.as_deref().filter(|block| block.len() > 1).map(shape);
    if placement.node_sizes.len() == 1 {
        "There is nothing to gain: all ranks are on one node. Plan for smaller nodes with --ranks-per-node.".into()
    } else if placement.bytes_after == placement.bytes_before {
        let already = blocks.map(|block| format!(" Each node already holds a block of {block}.")).unwrap_or_default();
        format!("There is nothing to gain: no order was found that sends less between nodes.{already}")
    } else {
        let order =
            blocks.map_or("The new order".into(), |block| format!("With a block of {block} on each node, the job"));
        let part = percent(saved_share(placement));
        format!("{order} sends {part} less between nodes. Only a run can show what that saves in time.")
    }
}

/// What the figures of a placement leave out.
pub fn caveats(profile: &Profile) -> Vec<String> {
    let block = words::count(profile.edge_block.into());
    let has_neighbourhood = (profile.routines.iter())
        .any(|(name, routine)| name.to_ascii_lowercase().contains("neighbor_") && routine.bytes_sent.sum > 0);
    let caveats = [
        (!profile.complete, "The job had not finished, so this covers only its traffic up to then.".into()),
        (
            profile.edge_block > 1,
            format!("The profile has traffic only between blocks of {block} ranks, so each block stays together."),
        ),
        (
            has_neighbourhood && profile.neighbour_edges.is_empty(),
            "This profile does not say where its neighbourhood collectives went, so they are not counted.".into(),
        ),
    ];
    caveats.into_iter().filter_map(|(applies, caveat)| applies.then_some(caveat)).collect()
}

/// Why there is no placement, and what can be said all the same.
pub fn obstacle(profile: &Profile, obstacle: &Obstacle) -> String {
    let known = match profile.locality.between_nodes.bytes {
        0 => String::new(),
        between => format!(" As the job ran, at least {} of its sends went between nodes.", bytes(between)),
    };
    match obstacle {
        Obstacle::MissingRanks(missing) => format!(
            "The profile lacks {}, whose nodes and traffic a placement needs.{known} If their ledgers are on other \
             nodes, `fpmpi recover --collect` brings them.",
            words::ranks(missing)
        ),
        Obstacle::NotRecorded => {
            "The profile has no bytes between ranks, because FPMPI_PROF_DESTVOL was off. Run the job with it on.".into()
        }
        Obstacle::NoTraffic => match placement::job_bytes(profile) {
            0 => "The job moved no data between ranks, so there is nothing to place.".into(),
            all => format!(
                "None of the job's {} is known to have gone from one rank to one other. MPI chooses the routes of \
                 collectives, so nothing can be said of their placement.",
                bytes(all)
            ),
        },
        Obstacle::SplitBlocks(block) => format!(
            "The profile has traffic only between blocks of {block} ranks, and these nodes do not hold whole blocks.\
             {known} A placement needs the number of ranks, and --ranks-per-node, to be multiples of {block}."
        ),
    }
}
