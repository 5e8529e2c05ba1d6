//! Warnings of mistakes in the use of MPI that this run survived, and a longer or larger one may not.

use crate::model::{BlockingSend, HandleKind, Leak, Location, Profile, UnmatchedCollective, Warning, WarningKind};
use crate::names::{Names, SourceLocation};
use crate::words::{self, capitalized, count, counted};
use std::collections::BTreeSet;

/// A call as a warning names it, and the line to open.
struct Named {
    text: String,
    code: Option<Location>,
}

impl Named {
    fn at(place: &SourceLocation, routine: &str) -> Self {
        Self { text: place.call(routine), code: Some(place.location()) }
    }
}

struct Mistakes<'a> {
    profile: &'a Profile,
    names: Names<'a>,
}

pub fn of(profile: &Profile) -> Vec<Warning> {
    let (mistakes, checks) = (Mistakes { profile, names: Names::new(profile) }, &profile.checks);
    let mut warnings = Vec::new();
    warnings.extend(checks.send_cycles.iter().filter_map(|cycle| mistakes.unsafe_send(cycle)));
    warnings.extend(checks.unmatched_collectives.iter().map(|calls| mistakes.unmatched_collective(calls)));
    warnings.extend(mistakes.unreceived_messages());
    warnings.extend(checks.leaks.iter().filter_map(|leak| mistakes.leak(leak)));
    warnings
}

impl<'a> Mistakes<'a> {
    /// A site may be reached from several of the user's lines, as every site of mpi4py is. The evidence does not tell
    /// from which, so then the one that took longest is an example.
    fn site(&self, index: u32) -> Option<Named> {
        let site = self.profile.sites.get(index as usize)?;
        let paths = (0..).zip(&self.profile.code.paths).filter(|(_, path)| path.site == index);
        let places: Vec<SourceLocation> = paths.filter_map(|(path, _)| self.names.of_path(path)).collect();
        let lines = BTreeSet::from_iter(places.iter().map(|place| place.own.label()));
        Some(match &places[..] {
            [] => Named::at(&self.names.of_location(&site.location), &site.routine),
            [only] => Named::at(only, &site.routine),
            [first, ..] if lines.len() == 1 => {
                Named::at(&SourceLocation { caller: None, ..first.clone() }, &site.routine)
            }
            [first, ..] => Named { text: format!("{} or another line", first.call(&site.routine)), code: None },
        })
    }

    fn call_at(&self, routine: &str, location: &'a Location) -> Named {
        let is_it = |(_, site): &(u32, &crate::model::Site)| {
            site.routine == routine
                && (&site.location.module, site.location.offset) == (&location.module, location.offset)
        };
        let site = (0..).zip(&self.profile.sites).find(is_it).and_then(|(index, _)| self.site(index));
        site.unwrap_or_else(|| Named::at(&self.names.of_location(location), routine))
    }

    fn unsafe_send(&self, cycle: &[BlockingSend]) -> Option<Warning> {
        let call = self.site(cycle.first()?.site)?;
        let ranks = words::ranges_of(BTreeSet::from_iter(cycle.iter().map(|send| send.from)));
        let who = match cycle.len() {
            1 => format!("Rank {} sends to itself before it receives", cycle[0].from),
            2 => format!("Ranks {} and {} both send to each other before they receive", cycle[0].from, cycle[1].from),
            length => format!("{} ranks in a ring all send before they receive", count(length as u64)),
        };
        let other = cycle.iter().filter_map(|send| self.site(send.site)).find(|other| other.text != call.text);
        let also = other.map(|other| format!(" The cycle also has {}.", other.text)).unwrap_or_default();
        Some(Warning {
            kind: WarningKind::UnsafeSend,
            summary: format!("{who}, in {}. Larger messages will hang there.", call.text),
            evidence: format!(
                "No receive had been posted, so the sends returned only because MPI buffered them. It does that only \
                 below its eager limit, which depends on the network and is often a few KiB.{also}"
            ),
            advice: "Use MPI_Sendrecv, or post the receive with MPI_Irecv before sending.".into(),
            ranks,
            code: call.code,
        })
    }

    /// The site at which the ranks differ by just as many calls, if only one does.
    fn unmatched_site(&self, calls: &UnmatchedCollective) -> Option<Named> {
        let of_routine = || (0..).zip(&self.profile.sites).filter(|(_, site)| site.routine == calls.routine);
        let difference = calls.most.saturating_sub(calls.fewest);
        let mut sites: Vec<_> = of_routine().collect();
        if sites.len() > 1 {
            sites.retain(|(_, site)| site.calls.max - site.calls.min == difference);
        }
        let [(index, _)] = sites[..] else { return None };
        self.site(index)
    }

    fn unmatched_collective(&self, calls: &UnmatchedCollective) -> Warning {
        let routine = words::safe(&calls.routine);
        let call = self.unmatched_site(calls).unwrap_or_else(|| Named { text: routine.to_string(), code: None });
        let row = self.profile.communicators.iter().find(|row| row.key.as_ref() == Some(&calls.communicator));
        let communicator = row.map_or_else(|| "one communicator".into(), words::communicator_in_sentence);
        let (most, fewest) = (calls.most_rank, calls.fewest_rank);
        Warning {
            kind: WarningKind::UnmatchedCollective,
            summary: format!(
                "Rank {most} made {} of {} that rank {fewest} never matched.",
                counted(calls.most.saturating_sub(calls.fewest), "call"),
                call.text
            ),
            evidence: format!(
                "On {communicator}, rank {most} called {routine} {}, and rank {fewest} {}. With more data or another \
                 MPI, that hangs or gives a wrong result.",
                counted(calls.most, "time"),
                counted(calls.fewest, "time")
            ),
            advice: "Have every member of the communicator make the same collective calls, in the same order.".into(),
            ranks: words::ranges_of(BTreeSet::from([most, fewest])),
            code: call.code,
        }
    }

    fn unreceived_messages(&self) -> Option<Warning> {
        let unreceived = &self.profile.checks.unreceived;
        let first = unreceived.first()?;
        let ranks = words::ranges_of(unreceived.iter().flat_map(|row| row.ranks.first..=row.ranks.last));
        let messages = unreceived.iter().map(|row| row.messages.max(1)).fold(0, u64::saturating_add);
        let bytes = unreceived.iter().map(|row| row.bytes).fold(0, u64::saturating_add);
        let size = if bytes > 0 { format!(" ({})", words::bytes(bytes)) } else { String::new() };
        let who = if ranks.len() > 2 { counted(words::rank_count(&ranks), "rank") } else { words::ranks(&ranks) };
        let mut summary = capitalized(&format!("{who} never received {}{size}.", counted(messages, "message")));

        // Only the last send of each pair of ranks is known, which need not be the one that was left.
        let receiver = first.ranks.first;
        let mut last_sends = self.profile.last_sends.iter().filter(|sent| sent.call.peer == Some(receiver));
        let last_send =
            last_sends.next().filter(|sent| last_sends.all(|other| other.call.location == sent.call.location));
        let mut code = None;
        if let Some((sent, location)) = last_send.and_then(|sent| Some((sent, sent.call.location.as_ref()?))) {
            let call = self.call_at(&sent.call.routine, location);
            summary += &format!(" Rank {} last sent to rank {receiver} in {}.", sent.rank, call.text);
            code = call.code;
        }
        Some(Warning {
            kind: WarningKind::UnreceivedMessages,
            summary,
            evidence: "At least that much more was sent than had been received by MPI_Finalize. Such messages fill \
                       the receiver's memory, and a large one blocks its sender for good."
                .into(),
            advice:
                "Give each send a receive with the same communicator and tag; a trace shows the sends that have none."
                    .into(),
            ranks,
            code,
        })
    }

    fn leak(&self, leak: &'a Leak) -> Option<Warning> {
        const CONTEXTS: &str = "An MPI has room for 2,048 to about 65,000 communicators and windows, and ends a job \
                                that needs more.";
        const MEMORY: &str = "Each keeps memory inside MPI until the job ends.";
        const REQUESTS: &str = "MPI need not finish an operation that nobody waits for, and keeps its memory.";
        let (noun, harm, remedy) = match leak.kind {
            HandleKind::Communicator => {
                ("communicator", CONTEXTS, "Call MPI_Comm_free on each, or make one and keep it.")
            }
            HandleKind::Window => ("window", CONTEXTS, "Call MPI_Win_free on each, or make one and keep it."),
            HandleKind::Datatype => ("datatype", MEMORY, "Call MPI_Type_free on each, or make one and keep it."),
            HandleKind::PersistentRequest => ("persistent request", MEMORY, "Call MPI_Request_free on each."),
            HandleKind::Request => (
                "request",
                REQUESTS,
                "Wait for each request before its variable is used again. Cancel a receive first if no message will come.",
            ),
            HandleKind::Other => return None,
        };
        let place = leak.stack.and_then(|node| self.names.of_call(node));
        let call =
            place.map_or_else(|| self.call_at(&leak.routine, &leak.location), |at| Named::at(&at, &leak.routine));
        let fate = if leak.kind == HandleKind::Request { "completed" } else { "freed" };
        let verb = if leak.most == 1 { "was" } else { "were" };
        let whose = match words::rank_count(&leak.ranks) {
            1 => format!("That is on {}.", words::ranks(&leak.ranks)),
            ranks => format!("That is the most on any of {}.", counted(ranks, "rank")),
        };
        let stack = leak.stack.map(|node| self.names.stack(node)).unwrap_or_default();
        let labels = Vec::from_iter(stack.iter().filter(|line| line.is_named()).take(6).map(|line| line.label()));
        let path = if labels.len() > 1 { format!(" The call path is {}.", labels.join(" < ")) } else { String::new() };
        Some(Warning {
            kind: WarningKind::LeakedHandles,
            summary: format!("{} from {} {verb} never {fate}.", counted(leak.most, noun), call.text),
            evidence: format!("{whose} {harm}{path}"),
            advice: remedy.into(),
            ranks: leak.ranks.clone(),
            code: call.code,
        })
    }
}
