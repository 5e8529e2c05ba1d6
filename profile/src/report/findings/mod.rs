//! The sentences of findings, made from the analysis's evidence.
//!
//! A summary gives the cause, one place and the saving. All else is evidence or advice.

mod calls;
mod cores;
mod late;
mod shared;

use crate::analysis::evidence::{CallSite, Code, Diagnosis, Evidence, Interval};
use crate::analysis::share;
use crate::model::{Finding, FindingKind, Location, Profile};
use crate::names::{Names, Origin, SourceLocation};
use crate::words::{self, safe};

/// The most characters of a summary.
const LONGEST_SUMMARY: usize = 200;
/// A summary counts the ranks if listing them would take more characters.
const LONGEST_LIST: usize = 24;

/// What is said about one diagnosis.
struct Sentences {
    summary: String,
    evidence: String,
    advice: String,
    code: Option<Location>,
}

/// Names the ranks and the code of one diagnosis.
#[derive(Clone, Copy)]
struct Writer<'a> {
    profile: &'a Profile,
    names: &'a Names<'a>,
    diagnosis: &'a Diagnosis,
    /// The summary came out too long, so places and ranks get their shortest names.
    is_brief: bool,
}

pub fn write(profile: &Profile, diagnoses: &[Diagnosis]) -> Vec<Finding> {
    let names = Names::new(profile);
    diagnoses.iter().map(|diagnosis| Writer { profile, names: &names, diagnosis, is_brief: false }.finding()).collect()
}

impl<'a> Writer<'a> {
    fn sentences(self) -> Sentences {
        match self.diagnosis.evidence {
            Evidence::LateRanks(ref late) => late::late_ranks(self, late),
            Evidence::HotSpot { code, is_blocked, usual_s, long_s } => {
                late::hot_spot(self, code, is_blocked, [usual_s, long_s])
            }
            Evidence::Chain { code, working_ranks } => late::chain(self, code, working_ranks),
            Evidence::Cores(ref cores) => cores::shortage(self, cores),
            Evidence::StalledCall { start_s, length_s } => calls::stalled_call(self, start_s, length_s),
            Evidence::Barriers { calls } => calls::barriers(self, calls),
            Evidence::TinyMessages { messages, most_bytes, is_collective } => {
                calls::tiny_messages(self, messages, most_bytes, is_collective)
            }
            Evidence::LargeTransfers { bytes, bytes_per_s } => calls::large_transfers(self, bytes, bytes_per_s),
            Evidence::Communicators { made_by_each_rank } => calls::communicators(self, made_by_each_rank),
            Evidence::FileIo { calls, written, read } => calls::file_io(self, calls, written, read),
            Evidence::OwnFileIo(ref io) => shared::own_file_io(self, io),
            Evidence::IdleThreads(ref idle) => shared::idle_threads(self, idle),
            Evidence::SlowTransport { tcp_bytes, bytes, ref rdma_device } => {
                shared::slow_transport(self, tcp_bytes, bytes, rdma_device.as_deref())
            }
            Evidence::LittleWork { messages, message_bytes, computing_each_s } => {
                shared::little_work(self, messages, message_bytes, computing_each_s)
            }
            Evidence::Pickling { calls, object_bytes } => shared::pickling(self, calls, object_bytes),
            Evidence::Assembly { bytes } => shared::assembly(self, bytes),
            Evidence::Polling { polls, successes, awaited } => calls::polling(self, polls, successes, awaited),
            Evidence::Unexplained { queued_s } => calls::unexplained(self, queued_s),
        }
    }

    fn finding(self) -> Finding {
        let Sentences { mut summary, evidence, advice, code } = self.sentences();
        if summary.chars().count() > LONGEST_SUMMARY {
            summary = Self { is_brief: true, ..self }.sentences().summary;
        }
        if summary.chars().count() > LONGEST_SUMMARY {
            summary = summary.chars().take(LONGEST_SUMMARY - 3).chain("...".chars()).collect();
        }
        let Diagnosis { kind, saving_s, bounds, ref ranks, call, .. } = *self.diagnosis;
        let names_the_worst = ranks.len() == 1 || matches!(kind, FindingKind::SlowNode | FindingKind::LoadImbalance);
        Finding {
            kind,
            seconds: saving_s,
            bounds,
            summary,
            evidence,
            advice,
            rank: ranks.first().copied().filter(|_| names_the_worst),
            host: self.host().map(String::from),
            site: call.map(|call| call.site),
            ranks: self.ranges(),
            code,
        }
    }

    fn ranges(self) -> Vec<crate::model::RankRange> {
        let mut ranks = self.diagnosis.ranks.clone();
        ranks.sort_unstable();
        words::ranges_of(ranks)
    }

    /// The node of the diagnosis's ranks, if they share one.
    fn host(self) -> Option<&'a str> {
        let mut hosts = self.diagnosis.ranks.iter().filter_map(|&rank| Some(self.profile.rank(rank)?.host.as_str()));
        hosts.next().filter(|&first| hosts.all(|host| host == first))
    }

    /// `rank 17 on node c4`, `ranks 4-7` or `412 ranks`. The node is left out where it is the job's only one.
    fn ranks(self) -> String {
        let mut ranks = words::ranks(&self.ranges());
        if ranks.len() > LONGEST_LIST {
            ranks = words::counted(self.diagnosis.ranks.len() as u64, "rank");
        }
        match self.host().filter(|&host| !self.is_brief && self.profile.ranks.iter().any(|rank| rank.host != host)) {
            Some(host) => format!("{ranks} on {}", node(host)),
            None => ranks,
        }
    }

    /// The form of a verb that agrees with [`Self::ranks`].
    fn verb(self, singular: &'static str, plural: &'static str) -> &'static str {
        if self.diagnosis.ranks.len() == 1 { singular } else { plural }
    }

    /// Seconds as a share of the run: `31%`.
    fn percent(self, seconds: f64) -> String {
        words::percent(share(seconds, self.profile.ranks.iter().map(|rank| rank.wall_s).fold(0.0, f64::max)))
    }

    /// `31% of the run`, `up to 31% of the run` or `20% to 31% of the run`.
    fn saving(self) -> String {
        let amount = match self.diagnosis.bounds {
            Some(bounds) if bounds.least_s < bounds.most_s / 10.0 => format!("up to {}", self.percent(bounds.most_s)),
            Some(bounds) if bounds.least_s < 0.9 * bounds.most_s => {
                format!("{} to {}", self.percent(bounds.least_s), self.percent(bounds.most_s))
            }
            _ => self.percent(self.diagnosis.saving_s),
        };
        format!("{amount} of the run")
    }

    fn place(self, call: CallSite) -> Option<SourceLocation<'a>> {
        call.path.and_then(|path| self.names.of_path(path)).or_else(|| self.names.of_site(call.site))
    }

    /// `MPI_Allreduce at sum.c:9, called from energy (cg.c:88)`.
    fn call(self, call: CallSite) -> String {
        match self.place(call).filter(|_| !self.is_brief) {
            Some(place) => place.call(&self.profile.sites[call.site as usize].routine),
            None => self.call_briefly(call),
        }
    }

    /// `MPI_Allreduce at cg.c:88`, or behind a wrapper `MPI_Allreduce under energy (cg.c:88)`.
    fn call_briefly(self, call: CallSite) -> String {
        let routine = &self.profile.sites[call.site as usize].routine;
        match self.place(call) {
            Some(SourceLocation { caller: Some(line), .. } | SourceLocation { own: line, library: Some(_), .. }) => {
                format!("{} under {}", safe(routine), line.label())
            }
            Some(place) => place.call(routine),
            None => safe(routine).into(),
        }
    }

    /// The diagnosis's own call, or `MPI` if it has none.
    fn chief_call(self) -> String {
        self.diagnosis.call.map_or_else(|| "MPI".into(), |call| self.call(call))
    }

    fn location_of_the_call(self) -> Option<Location> {
        Some(self.place(self.diagnosis.call?)?.location())
    }

    fn function(self, code: Code) -> Option<SourceLocation<'a>> {
        let function = &self.profile.code.functions.get(code.function? as usize)?.location;
        let place = self.names.of_location(function);
        if place.own.origin == Origin::Own && place.own.is_named() {
            return Some(place);
        }
        // A library's function is named with the user's own code that calls it. Without its callers and its name, the
        // call that ends the interval tells more.
        let is_telling = |place: &SourceLocation| place.own.is_named() || place.own.origin == Origin::Own;
        let with_callers = self.chief_callers(function).and_then(|node| self.names.of_sample(node)).filter(is_telling);
        with_callers.or(Some(place).filter(|place| is_telling(place) || code.interval.is_none()))
    }

    /// The node of the chain of callers through which a function ran longest, on the worst rank if there is one.
    fn chief_callers(self, function: &Location) -> Option<u32> {
        let code = &self.profile.code;
        let worst = self.diagnosis.ranks.first().and_then(|&rank| code.rank(rank));
        let times: Vec<(usize, f64)> = match worst {
            Some(breakdown) => breakdown.computing.iter().map(|row| (row.index as usize, row.time_s)).collect(),
            None => code.computing.iter().map(|row| row.time_s.sum).enumerate().collect(),
        };
        let is_the_function = |node: u32| {
            let frame = code.frames_from(node).next().and_then(|frame| code.frames.get(frame as usize));
            frame.is_some_and(|frame| {
                frame.location.module == function.module && frame.location.offset == function.offset
            })
        };
        let nodes = times.into_iter().filter_map(|(index, seconds)| Some((code.computing.get(index)?.node, seconds)));
        nodes.filter(|&(node, _)| is_the_function(node)).max_by(|a, b| a.1.total_cmp(&b.1)).map(|(node, _)| node)
    }

    /// `in refine (amr.f90:212)`, `before MPI_Allreduce at cg.c:88` or `outside MPI`.
    fn code(self, code: Code) -> String {
        match (self.function(code), code.interval) {
            (Some(place), _) if self.is_brief => format!("in {}", place.own.name()),
            (Some(place), _) => format!("in {}", place.code()),
            (None, Some(Interval { before: Some(call), .. })) => format!("before {}", self.call_briefly(call)),
            (None, Some(_)) => "before MPI_Finalize".into(),
            (None, None) => "outside MPI".into(),
        }
    }

    /// The function, or else the call that ends the interval.
    fn location(self, code: Code) -> Option<Location> {
        self.function(code).or_else(|| self.place(code.interval?.before?)).map(|place| place.location())
    }

    /// A sentence, after a space, with the calls on both sides of the code. It is empty if it would tell nothing new.
    fn between(self, code: Code) -> String {
        let Some(Interval { after, before }) = code.interval else { return String::new() };
        // One line of the user's may make several calls, as mpi4py's `allreduce` or a solver does.
        let line = |call: Option<CallSite>| {
            let place = self.place(call?)?;
            place.caller.unwrap_or(place.own).source()
        };
        let one_line = line(after).filter(|own| line(before).as_ref() == Some(own));
        let calls = match (after.map(|call| self.call_briefly(call)), before.map(|call| self.call_briefly(call))) {
            (Some(after), Some(before)) if after == before => format!("between one {before} and the next"),
            (Some(after), Some(before)) => match one_line {
                Some(line) => format!("between calls of MPI that all come from {line}"),
                None => format!("between {after} and {before}"),
            },
            _ if self.function(code).is_none() => return String::new(),
            (_, Some(before)) => format!("just before {before}"),
            (_, None) => "after the last call of MPI".into(),
        };
        format!(" That time lies {calls}.")
    }
}

/// `node c4`, but `node17`.
fn node(host: &str) -> String {
    format!("{}{}", if host.starts_with("node") { "" } else { "node " }, safe(host))
}

/// Starts a sentence with text that begins with one of the report's own words.
fn capital(text: &str) -> String {
    let mut characters = text.chars();
    characters.next().map(|first| first.to_ascii_uppercase()).into_iter().chain(characters).collect()
}
