//! Sentences on causes that slow every rank alike: files, idle threads, the transport and the preparing of messages.

use super::{Sentences, Writer, capital};
use crate::analysis::evidence::{Code, IdleThreads, OwnFileIo};
use crate::names::SourceLocation;
use crate::words::{self, bytes, count, counted, safe, seconds};

/// The recorded variables that choose how messages travel have one of these in their names.
const TRANSPORT_SETTINGS: [&str; 9] =
    ["_btl", "_pml", "_mtl", "UCX_TLS", "PROVIDER", "FABRICS", "LOCAL", "_SHM", "SHARED_MEM"];
const LONGEST_NAME: usize = 40;

/// `refine (amr.f90:212)`, with the library function that it called unless the summary must be brief.
fn code_of(writer: Writer, place: &SourceLocation) -> String {
    if writer.is_brief { place.own.label() } else { place.code() }
}

pub fn own_file_io(writer: Writer, io: &OwnFileIo) -> Sentences {
    let sample = io.sample.and_then(|node| writer.names.of_sample(node));
    let interval = Code { function: None, interval: io.interval };
    let (place, code) = match (&sample, writer.diagnosis.call) {
        (Some(place), _) => (format!("in {}", code_of(writer, place)), Some(place.location())),
        (None, Some(call)) => (format!("around {}", writer.call(call)), writer.location_of_the_call()),
        (None, None) => (writer.code(interval), writer.location(interval)),
    };
    let (call, verbs, to) =
        if io.is_writing { ("write", ["writes", "write"], "to") } else { ("read", ["reads", "read"], "from") };
    let file = match (&io.file, io.has_other_files) {
        (Some(path), false) => words::clipped(&safe(words::file_name(path)), LONGEST_NAME),
        (Some(path), true) => format!("files such as {}", words::clipped(&safe(words::file_name(path)), LONGEST_NAME)),
        (None, _) => "files".into(),
    };
    let who = match writer.diagnosis.ranks.len() {
        0 if writer.profile.ranks.len() == 1 => format!("The program {}", verbs[0]),
        0 => format!("The ranks {}", verbs[1]),
        _ => format!("{} {}", capital(&writer.ranks()), writer.verb(verbs[0], verbs[1])),
    };
    let each = io.bytes / io.calls.max(1);
    let is_blocked = writer.profile.ranks.iter().any(|rank| rank.io.as_ref().is_some_and(|io| io.blocked_share > 0.5));
    let formatting_s: f64 = writer.profile.ranks.iter().filter_map(|rank| Some(rank.sampled.as_ref()?.file_io_s)).sum();
    let formats = writer.profile.mean(formatting_s) > writer.diagnosis.lost_s / 3.0;
    let mut advice = match (io.is_writing, each < 4096) {
        (true, _) if formats => "Write less often, or in a binary format, which needs no formatting.".to_owned(),
        (true, true) => "Collect the data and write it in large pieces, without flushing or syncing each.".to_owned(),
        (true, false) => "Write less or less often, or overlap the writing with work.".to_owned(),
        (false, _) => "Read each file once and in large pieces, in a binary format if it is large.".to_owned(),
    };
    if !writer.diagnosis.ranks.is_empty() {
        advice += " The other ranks could share the I/O, or go on meanwhile.";
    }
    let nature = match (formats, is_blocked) {
        (true, _) => " Much of the time goes into formatting or converting the data, and not into the disk.",
        (false, true) => " The ranks were found blocked in these calls.",
        (false, false) => "",
    };
    let path = io.file.as_ref().map(|path| format!(" Most went {to} {}.", safe(path))).filter(|_| !io.has_other_files);
    Sentences {
        summary: format!(
            "{who} {to} {file} {place}: {} of {}. Avoiding that I/O would save {}.",
            counted(io.calls, call),
            bytes(each),
            writer.saving()
        ),
        evidence: format!(
            "Over all ranks, those system calls moved {}.{}{nature}",
            bytes(io.bytes),
            path.unwrap_or_default()
        ),
        advice,
        code,
    }
}

pub fn idle_threads(writer: Writer, idle: &IdleThreads) -> Sentences {
    let place = idle.sample.and_then(|node| writer.names.of_sample(node));
    let whose = if writer.diagnosis.ranks.is_empty() { String::new() } else { format!(" of {}", writer.ranks()) };
    let (cause, remedy, advice) = match (idle.is_serial, &place) {
        (true, _) => (
            place
                .as_ref()
                .map_or("computes alone".into(), |place| format!("computes alone in {}", code_of(writer, place))),
            "Sharing that work among them",
            "Run that part in parallel too. Otherwise start more ranks with fewer threads each.",
        ),
        (false, _) => (
            place.as_ref().map_or("has more of a loop's work".into(), |place| {
                let label = place.own.label();
                format!(
                    "has more of the work in the parallel region of {}",
                    label.trim_start_matches("OpenMP region in ")
                )
            }),
            "Sharing it evenly",
            "Give the loop schedule(dynamic) or schedule(guided), or divide it by its work and not by its iterations.",
        ),
    };
    Sentences {
        summary: format!("Threads{whose} are idle while one {cause}. {remedy} would save {}.", writer.saving()),
        evidence: format!(
            "Outside MPI, {:.1} of a rank's {} threads were doing useful work on average. The rest of the time they \
             spun or slept.",
            idle.useful_cores, idle.threads
        ),
        advice: advice.into(),
        code: place.map(|place| place.location()),
    }
}

pub fn slow_transport(writer: Writer, tcp_bytes: u64, all_bytes: u64, rdma_device: Option<&str>) -> Sentences {
    let settings = writer.profile.job.settings.iter();
    let in_force = settings.filter(|(name, _)| TRANSPORT_SETTINGS.iter().any(|part| name.contains(part)));
    let in_force: Vec<_> = in_force.map(|(name, value)| format!("{}={}", safe(name), safe(value))).collect();
    // The setting to blame names TCP, or forbids shared memory.
    let telling = in_force.iter().find(|setting| {
        ["tcp", "sockets", "^", "LOCAL"].iter().any(|word| {
            setting.split_once('=').is_some_and(|(name, value)| value.contains(word) || name.ends_with(word))
        })
    });
    let under = telling.filter(|_| !writer.is_brief).map(|setting| format!(", under {setting}")).unwrap_or_default();
    let (cause, remedy) = match rdma_device {
        None => ("Messages within a node go over TCP".to_owned(), "Shared memory"),
        Some(device) => {
            (format!("Messages between nodes go over TCP beside the RDMA device {}", safe(device)), "Using it")
        }
    };
    let choice = match (writer.profile.job.mpi.contains("Open MPI"), rdma_device) {
        (true, None) => "let --mca btl include shared memory (self,vader,tcp; sm from Open MPI 5 on)",
        (true, Some(_)) => "choose --mca pml ucx, and check with ompi_info that Open MPI was built with UCX",
        (false, None) => "let UCX_TLS include sm, or I_MPI_FABRICS shm, and unset MPIR_CVAR_NOLOCAL",
        (false, Some(_)) => {
            "let UCX_TLS include rc, or set FI_PROVIDER to verbs, and check that the MPI was built for it"
        }
    };
    let settings = match in_force.is_empty() {
        true => {
            "No variable that chooses the transport is set, so the MPI's build or its parameter files do.".to_owned()
        }
        false => format!("In force: {}.", in_force.join(", ")),
    };
    Sentences {
        summary: format!("{cause}{under}. {remedy} would save about {}.", writer.saving()),
        evidence: format!(
            "The ranks sent {} through MPI, and {} through those TCP connections. {settings}",
            bytes(all_bytes),
            bytes(tcp_bytes)
        ),
        advice: format!("Remove the setting that forces TCP, or {choice}."),
        code: None,
    }
}

pub fn little_work(writer: Writer, messages: u64, message_bytes: u64, computing_each_s: f64) -> Sentences {
    let lost_s = writer.diagnosis.lost_s;
    let each_s = lost_s / writer.profile.mean(messages as f64);
    Sentences {
        summary: format!(
            "There is too little work for each message: a rank computes for {} and then spends {} on one, which is {} \
             of its time. Use fewer ranks.",
            seconds(computing_each_s),
            seconds(each_s),
            writer.percent(lost_s)
        ),
        evidence: format!("The ranks sent {} messages of {} on average.", count(messages), bytes(message_bytes)),
        advice: "Use fewer ranks, or a larger problem: half as many would take little longer, if at all, for half the \
                 core-hours. fpmpi scaling finds the best number from a few runs."
            .into(),
        code: None,
    }
}

/// The method of mpi4py that makes these calls from one line, as its form for buffers is spelt.
fn buffer_method(routines: &[&str]) -> Option<&'static str> {
    let has =
        |name: &str| routines.iter().any(|routine| routine.strip_prefix("MPI_").is_some_and(|it| it.starts_with(name)));
    if has("Bcast") && (has("Send") || has("Recv")) {
        return Some("Allreduce");
    }
    ["Allgather", "Alltoall", "Gather", "Scatter", "Bcast", "Isend", "Send"].into_iter().find(|name| has(name))
}

pub fn pickling(writer: Writer, calls: u64, object_bytes: u64) -> Sentences {
    let line = writer.diagnosis.call.and_then(|call| writer.place(call)).map(|place| place.own);
    let label = line.as_ref().map(|line| line.label());
    let is_on_that_line = |path: &u32| writer.names.of_path(*path).map(|place| place.own.label()) == label;
    let paths = (0..writer.profile.code.paths.len() as u32).filter(is_on_that_line);
    let sites =
        paths.filter_map(|path| writer.profile.sites.get(writer.profile.code.paths[path as usize].site as usize));
    let routines: Vec<_> = sites.map(|site| site.routine.as_str()).collect();
    let (slow, fast) = match buffer_method(&routines) {
        Some(method) => (format!("mpi4py's {}", method.to_lowercase()), method),
        None => ("mpi4py".into(), "The method with a capital letter"),
    };
    let place = label.map(|label| format!(" at {label}")).unwrap_or_default();
    Sentences {
        summary: format!(
            "{slow} pickles objects of {}{place}. {fast}, which passes the buffer as it is, would save {}.",
            bytes(object_bytes),
            writer.saving()
        ),
        evidence: format!(
            "Each object is copied as it is pickled, and again as it is unpickled. {} carried such objects.",
            counted(calls, "MPI call")
        ),
        advice:
            "Pass NumPy arrays to the methods that begin with a capital letter, such as comm.Allreduce(array, result), \
                 and keep the array for the result from step to step."
                .into(),
        code: line.map(|line| line.to_location()),
    }
}

pub fn assembly(writer: Writer, all_bytes: u64) -> Sentences {
    Sentences {
        summary: format!(
            "Values set in other ranks' rows send {} by {}. Setting each on its own rank would save {}.",
            bytes(all_bytes),
            writer.chief_call(),
            writer.saving()
        ),
        evidence: "PETSc keeps such values until the assembly, and then sorts, sends and inserts them. The saving is \
                   the time in the assembly; setting the values gets faster too."
            .into(),
        advice: "Let each rank set the rows that MatGetOwnershipRange or VecGetOwnershipRange gives it.".into(),
        code: writer.location_of_the_call(),
    }
}
