//! Reads what `fpmpi trace` writes, as a viewer would.

use crate::fpmpi;
use fpmpi_tests::{Profile, Scratch};
use serde_json::Value;
use std::collections::{BTreeMap, BTreeSet};

pub struct Slice {
    pub rank: u32,
    thread: u64,
    pub name: String,
    pub is_region: bool,
    pub start_ns: i64,
    pub end_ns: i64,
    pub args: Value,
}

impl Slice {
    pub fn number(&self, key: &str) -> u64 {
        self.args[key].as_u64().unwrap_or(0)
    }

    /// The peer, tag and bytes of each message that it says it has sent, or received.
    fn messages(&self, direction: &str) -> Vec<[Option<u64>; 3]> {
        let own = match (direction, self.args["source"].is_null()) {
            ("to", _) => ["peer", "tag", "bytes_sent"],
            (_, true) => ["peer", "tag", "bytes_received"],
            (_, false) => ["source", "receive_tag", "bytes_received"],
        };
        let listed = self.args["messages"].as_array().into_iter().flatten();
        let listed = listed.map(|message| [direction, "tag", "bytes"].map(|key| message[key].as_u64()));
        listed.chain([[self.args[own[0]].as_u64(), self.args[own[1]].as_u64(), Some(self.number(own[2]))]]).collect()
    }
}

pub struct Trace {
    /// By rank, thread and start, with the outer one of two first.
    pub slices: Vec<Slice>,
    /// The indices of the sending and the receiving call.
    pub arrows: Vec<(usize, usize)>,
    pub clock_error_us: Option<f64>,
    pub stderr: String,
}

fn ns(microseconds: &Value) -> i64 {
    (microseconds.as_f64().unwrap() * 1e3).round() as i64
}

impl Trace {
    /// Slices must nest, and each arrow must go forwards between two calls that agree on a message.
    pub fn export(scratch: &Scratch, options: &[&str]) -> Self {
        let run = fpmpi(scratch, &["trace", "-o", "-"]).args(options).run_with_warnings();
        let file: Value = serde_json::from_str(&run.stdout).unwrap();
        let events = |phase: &'static str| {
            file["traceEvents"].as_array().unwrap().iter().filter(move |event| event["ph"] == phase)
        };
        let track = |event: &Value| (event["pid"].as_u64().unwrap() as u32, event["tid"].as_u64().unwrap());
        // Perfetto draws an arrow from the slice that starts earlier, so each must end in a slice that starts with it.
        let (arrivals, calls): (Vec<_>, Vec<_>) = events("X").partition(|event| event["cat"] == "message");
        let moment = |event: &Value| (track(event), ns(&event["ts"]));
        assert_eq!(BTreeSet::from_iter(arrivals.into_iter().map(moment)), events("f").map(moment).collect());
        let mut slices = Vec::from_iter(calls.into_iter().map(|event| Slice {
            rank: track(event).0,
            thread: track(event).1,
            name: event["name"].as_str().unwrap().into(),
            is_region: event["cat"] == "region",
            start_ns: ns(&event["ts"]),
            end_ns: ns(&event["ts"]) + ns(&event["dur"]),
            args: event["args"].clone(),
        }));
        slices.sort_by_key(|slice| (slice.rank, slice.thread, slice.start_ns, -slice.end_ns));
        let mut open: Vec<&Slice> = Vec::new();
        for slice in &slices {
            open.retain(|outer| {
                (outer.rank, outer.thread) == (slice.rank, slice.thread) && outer.end_ns > slice.start_ns
            });
            assert!(open.iter().all(|outer| slice.end_ns <= outer.end_ns), "{} does not nest", slice.name);
            open.push(slice);
        }

        let around = |event: &Value| {
            let (track, at) = (track(event), ns(&event["ts"]));
            let index = slices.partition_point(|slice| ((slice.rank, slice.thread), slice.start_ns) <= (track, at)) - 1;
            assert!(slices[index].rank == track.0 && at <= slices[index].end_ns, "{event} is in no call");
            (event["id"].as_u64().unwrap(), index)
        };
        let [starts, ends]: [BTreeMap<_, _>; 2] = ["s", "f"].map(|phase| events(phase).map(around).collect());
        assert!(starts.keys().eq(ends.keys()) && starts.len() == events("s").count());
        let arrows: Vec<_> = starts.into_values().zip(ends.into_values()).collect();
        for (send, receive) in arrows.iter().map(|&(send, receive)| (&slices[send], &slices[receive])) {
            let story = || format!("{} {} to {} {}", send.name, send.args, receive.name, receive.args);
            assert!(send.start_ns <= receive.end_ns, "{}", story());
            let arrived = |&[peer, tag, bytes]: &[Option<u64>; 3]| {
                // The MPICH family does not tell how much an MPI_Isendrecv received.
                let fits = |theirs| theirs == bytes || (send.name.starts_with("MPI_Isendrecv") && theirs > bytes);
                let is_it = |theirs: &[_; 3]| theirs[..2] == [Some(send.rank.into()), tag] && fits(theirs[2]);
                peer == Some(receive.rank.into()) && receive.messages("from").iter().any(is_it)
            };
            assert!(send.messages("to").iter().any(arrived), "{}", story());
        }
        Self { slices, arrows, clock_error_us: file["otherData"]["clock_error_us"].as_f64(), stderr: run.stderr }
    }

    pub fn calls(&self, name: &str) -> Vec<&Slice> {
        self.slices.iter().filter(|slice| slice.name == name).collect()
    }

    /// Every call, byte and message of the profile is in the trace, and no other.
    pub fn assert_equals(&self, profile: &Profile, what: &str) {
        let mut found = BTreeMap::<&str, [u64; 3]>::new();
        for slice in self.slices.iter().filter(|slice| !slice.is_region) {
            let figures = [slice.number("calls").max(1), slice.number("bytes_sent"), slice.number("bytes_received")];
            for (sum, more) in found.entry(&slice.name).or_default().iter_mut().zip(figures) {
                *sum += more;
            }
        }
        let expected = profile
            .called_routines()
            .map(|(name, row)| (name, [row.calls.sum, row.bytes_sent.sum, row.bytes_received.sum]));
        let mut expected: BTreeMap<_, _> = expected.collect();
        // The profile gives a request's bytes to the call that made it, which a trace has only once.
        for totals in [&mut found, &mut expected] {
            let parts = ["_init", "MPI_Start", "MPI_Wait", "MPI_Test", "MPI_Request_", "MPI_File_i"];
            let shared = totals.iter_mut().filter(|(name, _)| parts.iter().any(|part| name.contains(part)));
            let take = |[_, sent, received]: [u64; 3], (_, row): (_, &mut [u64; 3])| {
                [0, sent + std::mem::take(&mut row[1]), received + std::mem::take(&mut row[2])]
            };
            let of_requests = shared.fold([0; 3], take);
            totals.insert("requests", of_requests);
        }
        assert_eq!(found, expected, "{what}");

        let mut arrows = BTreeMap::<(u32, u32), u64>::new();
        for &(from, to) in self.arrows.iter() {
            *arrows.entry((self.slices[from].rank, self.slices[to].rank)).or_default() += 1;
        }
        let edges = profile.edges.iter().map(|edge| ((edge.from, edge.to), edge.messages));
        assert_eq!(arrows, edges.collect::<BTreeMap<_, _>>(), "{what}: {}", self.stderr);
    }
}
