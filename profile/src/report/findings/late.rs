//! Sentences on ranks that keep others waiting.

use super::{Sentences, Writer, capital, node};
use crate::analysis::evidence::{Code, LateRanks};
use crate::model::FindingKind;
use crate::words::{counted, seconds};

/// Code that has less of a lead is only said to have most of it.
const NEARLY_ALL: f64 = 0.9;

const WHEN_BLOCKED: &str = "Look there for reading or writing files, sleeping, a lock, a wait for a GPU or paging (strace \
                            -T shows the system calls), and do it less often or in the background.";

pub fn late_ranks(writer: Writer, late: &LateRanks) -> Sentences {
    let (ranks, code, lead, saving) = (writer.ranks(), writer.code(late.code), seconds(late.lead_s), writer.saving());
    let is_named = late.code.function.is_some() || late.code.interval.is_some();
    let code =
        if is_named && late.share_in_code < NEARLY_ALL { format!(", most of all {code}") } else { format!(" {code}") };
    let others = late.only_other.map_or("the others".into(), |rank| format!("rank {rank}"));
    let knows_cores = writer.profile.ranks.iter().all(|rank| rank.cores.is_some());
    let does = match (late.is_blocked, knows_cores) {
        (true, _) => writer.verb("is blocked", "are blocked"),
        (false, true) => writer.verb("computes", "compute"),
        (false, false) => writer.verb("works", "work"),
    };
    let up_to = writer.verb("", "up to ");
    let longer = format!("{} {does} {up_to}{lead} longer than {others}{code}", capital(&ranks));
    let evening_out = if late.is_blocked { "Evening that out" } else { "Sharing that work evenly" };
    let remedy = if late.is_dropped { "Avoiding that" } else { evening_out };

    let (cause, remedy, advice) = match (writer.diagnosis.kind, late.stall_start_s) {
        (FindingKind::Unexplained, _) => (
            format!(
                "{} {} {up_to}{lead} longer than {others}{code}, for no known reason",
                capital(&ranks),
                writer.verb("takes", "take")
            ),
            "Mending that",
            "That time was not all spent computing, and the profile cannot tell a lack of cores from files or sleep. \
             Check the ranks' binding first.",
        ),
        (_, Some(start_s)) => (
            format!("Once, {} into the run, {ranks} {does} for {lead}{code}", seconds(start_s)),
            remedy,
            if late.is_blocked {
                "Look at what happens then: a file, a lock, paging, or the process being stopped. If another run has no \
                 such stall, the machine caused it."
            } else {
                "Look for work that is done once, such as a checkpoint, a collection of garbage or a table being built, \
                 and share it out or do it while the other ranks work."
            },
        ),
        (FindingKind::SerialRoot, _) => (
            format!("{} {does} for {lead}{code}, which keeps {others} waiting", capital(&ranks)),
            remedy,
            "Share out what this rank does alone, do it less often, or let the other ranks work meanwhile.",
        ),
        (FindingKind::Blocked, _) => (longer, remedy, WHEN_BLOCKED),
        (FindingKind::SlowNode, _) => (
            longer,
            "Mending that node's lead",
            "Run again without this node. If the same ranks are late elsewhere, they have more work, and sharing it out \
             saves the smaller figure. If not, the node's processors or memory are slow.",
        ),
        _ if late.is_role => (
            longer,
            remedy,
            "These ranks run other code than the rest. Move work or ranks between the roles, so that each takes as long \
             for a step.",
        ),
        (FindingKind::SlowRank, _) => {
            (longer, remedy, "Find out why this rank has more to do there, and give some of it to the others.")
        }
        _ => (longer, remedy, "Divide that work by its cost rather than its size, or in smaller pieces on demand."),
    };

    let on_average = |is_one: bool| if is_one { "" } else { " on average" };
    let on_node = writer.host().filter(|_| writer.diagnosis.kind == FindingKind::SlowNode);
    let evidence = format!(
        "Outside MPI, {ranks} spent {}{} and {others} spent {}{}.{}{}{}",
        seconds(late.late_s),
        on_average(writer.diagnosis.ranks.len() == 1),
        seconds(late.others_s),
        on_average(late.only_other.is_some()),
        on_node.map(|host| format!(" No rank outside {} is that late.", node(host))).unwrap_or_default(),
        writer.between(late.code),
        if late.waits_at_the_end { " The waiting is in MPI_Finalize.".into() } else { where_ranks_wait(writer) },
    );
    let summary = format!("{cause}. {remedy} would save {saving}.");
    Sentences { summary, evidence, advice: advice.into(), code: writer.location(late.code) }
}

/// A sentence after a space, or nothing.
fn where_ranks_wait(writer: Writer) -> String {
    writer.diagnosis.call.map(|call| format!(" The waiting is chiefly in {}.", writer.call(call))).unwrap_or_default()
}

pub fn hot_spot(writer: Writer, code: Code, is_blocked: bool, [usual_s, long_s]: [f64; 2]) -> Sentences {
    let (doing, remedy, advice) = if is_blocked {
        ("being blocked", "Avoiding that", "Look there for files, sleep or a lock that the ranks share.")
    } else {
        (
            "computing longer",
            "Sharing the work of each step evenly",
            "Balance each step by itself, let all ranks do such work in the same step, or synchronize less often.",
        )
    };
    let usual = if usual_s > 0.0 { seconds(usual_s) } else { "next to no time".into() };
    Sentences {
        summary: format!(
            "The ranks take turns at {doing} {}. {remedy} would save {}.",
            writer.code(code),
            writer.saving()
        ),
        evidence: format!(
            "A rank takes about {} there in some steps and {usual} in the others, so a different rank is late each time.{}{}",
            seconds(long_s),
            writer.between(code),
            where_ranks_wait(writer)
        ),
        advice: advice.into(),
        code: writer.location(code),
    }
}

pub fn chain(writer: Writer, code: Code, working_ranks: f64) -> Sentences {
    Sentences {
        summary: format!(
            "The ranks work one after another: they wait for what another computes {}. Working at the same time would \
             save {}.",
            writer.code(code),
            writer.saving()
        ),
        evidence: format!(
            "On average {working_ranks:.1} of the {} were outside MPI at once, and even the busiest waited.{}{}",
            counted(writer.profile.ranks.len() as u64, "rank"),
            writer.between(code),
            where_ranks_wait(writer)
        ),
        advice:
            "Send each result as soon as it is ready, and in smaller pieces, so that the next rank can start earlier. \
                 Before a receive, do the work that does not depend on it."
                .into(),
        code: writer.location(code),
    }
}
