//! Sentences on time that is lost in the calls themselves.

use super::{Sentences, Writer};
use crate::analysis::evidence::CallSite;
use crate::words::{bytes, count, counted, seconds};

/// The chief call, and the rank that stands out in it.
fn place(writer: Writer) -> String {
    let by =
        if writer.diagnosis.ranks.is_empty() { String::new() } else { format!(", most of all on {}", writer.ranks()) };
    writer.chief_call() + &by
}

fn at_the_call(writer: Writer, summary: String, evidence: String, advice: &str) -> Sentences {
    Sentences { summary, evidence, advice: advice.into(), code: writer.location_of_the_call() }
}

pub fn stalled_call(writer: Writer, start_s: f64, length_s: f64) -> Sentences {
    let cause = if writer.diagnosis.ranks.is_empty() {
        "for no known reason".into()
    } else {
        format!("while {} is not running", writer.ranks())
    };
    let (start, length, call, saving) = (seconds(start_s), seconds(length_s), writer.chief_call(), writer.saving());
    at_the_call(
        writer,
        format!("Once, {start} into the run, {call} stalls for {length} {cause}. Avoiding that would save {saving}."),
        "The ranks were all inside MPI then, and their other calls are far shorter.".into(),
        "Look in the nodes' logs for a stopped process, paging or a fault of the network at that moment.",
    )
}

pub fn tiny_messages(writer: Writer, messages: u64, most_bytes: u64, is_collective: bool) -> Sentences {
    let each = seconds(writer.diagnosis.lost_s / writer.profile.mean(messages as f64));
    at_the_call(
        writer,
        format!("Time goes to many tiny messages from {}. Joining them would save {}.", place(writer), writer.saving()),
        format!("{} messages of at most {} cost {each} each.", count(messages), bytes(most_bytes)),
        if is_collective {
            "Pass several values in one call, or overlap the call with work by its nonblocking form."
        } else {
            "Collect what goes to one rank in a buffer or a derived datatype, and send it as one message."
        },
    )
}

pub fn barriers(writer: Writer, calls: u64) -> Sentences {
    at_the_call(
        writer,
        format!("Time goes to many barriers, chiefly {}. Dropping them would save {}.", place(writer), writer.saving()),
        format!("A rank made {} there.", counted(calls, "call")),
        "Messages and collectives order themselves, so a program seldom needs a barrier. Keep it out of inner loops.",
    )
}

pub fn large_transfers(writer: Writer, all_bytes: u64, bytes_per_s: f64) -> Sentences {
    let site = writer.diagnosis.call.map(|call| &writer.profile.sites[call.site as usize]);
    let (calls, moved) = site.map_or((0, 0), |site| (site.calls.sum, site.bytes_sent.max(site.bytes_received)));
    at_the_call(
        writer,
        format!(
            "Large messages move {}, chiefly by {}. Sending less would save {}.",
            bytes(all_bytes),
            place(writer),
            writer.saving()
        ),
        format!(
            "That line made {} of {} on average. Each rank moves such messages at {}/s.",
            counted(calls, "call"),
            bytes(moved / calls.max(1)),
            bytes(bytes_per_s as u64)
        ),
        "Send only what has changed, in a narrower type, or less often. Or overlap the transfer with work. If the rate is \
         far below the network's, check the ranks' placement and for derived datatypes.",
    )
}

pub fn communicators(writer: Writer, made_by_each_rank: f64) -> Sentences {
    at_the_call(
        writer,
        format!(
            "Communicators are made again and again by {}. Keeping them would save {}.",
            place(writer),
            writer.saving()
        ),
        format!(
            "On average a rank made {}, at {} each.",
            counted(made_by_each_rank.round() as u64, "communicator"),
            seconds(writer.diagnosis.lost_s / made_by_each_rank.max(1.0))
        ),
        "Make each communicator once and keep it, or cache it as an attribute of its parent.",
    )
}

pub fn file_io(writer: Writer, calls: u64, written: u64, read: u64) -> Sentences {
    let each = written.saturating_add(read) / calls.max(1);
    let advice = if !writer.diagnosis.ranks.is_empty() {
        "Share the I/O among all ranks, by collective calls such as MPI_File_write_at_all, or overlap it with work."
    } else if each < 1 << 20 {
        "Read and write in fewer, larger pieces, with collective calls such as MPI_File_write_at_all and a file view."
    } else {
        "Write less or less often, overlap I/O with work, and check the file's striping and the MPI-IO hints."
    };
    at_the_call(
        writer,
        format!("Time goes to files in {}. Avoiding that I/O would save {}.", place(writer), writer.saving()),
        format!(
            "{} wrote {} and read {}, which is {} a call.",
            counted(calls, "call"),
            bytes(written),
            bytes(read),
            bytes(each)
        ),
        advice,
    )
}

pub fn polling(writer: Writer, polls: u64, successes: u64, awaited: Option<CallSite>) -> Sentences {
    let nearest = awaited.map(|call| format!(" The nearest code that sends messages is {}.", writer.call(call)));
    at_the_call(
        writer,
        format!(
            "Polls for other ranks' messages find nothing in {}. Polling less often would save {}.",
            place(writer),
            writer.saving()
        ),
        format!(
            "That routine was called {} and found something {}. No rank has enough extra work to explain that, so the \
             polls wait for messages that are not due yet.{}",
            counted(polls, "time"),
            counted(successes, "time"),
            nearest.unwrap_or_default()
        ),
        "Do more work between two polls. If the rank has none to do, wait with MPI_Wait or MPI_Probe, and the profile \
         names the rank that it waits for.",
    )
}

pub fn unexplained(writer: Writer, queued_s: Option<f64>) -> Sentences {
    let (cores, check) = match queued_s {
        Some(queued_s) => (format!("The ranks queued for cores for {} of the run.", writer.percent(queued_s)), ""),
        None => {
            ("Whether the ranks had cores was not recorded.".into(), "Check that every rank has a core of its own. ")
        }
    };
    Sentences {
        summary: format!(
            "{} of the run is waiting whose cause is not known, chiefly in {}.",
            writer.percent(writer.diagnosis.lost_s),
            writer.chief_call()
        ),
        evidence: format!("Even the busiest rank waits that long, and no difference in work explains it. {cores}"),
        advice: format!("{check}The network may be slow or busy. A trace (FPMPI_TRACE=yes) shows one step in order."),
        code: None,
    }
}
