//! Writes Chrome's trace-event JSON, an event to a line. Times are in microseconds.

use super::job_trace::JobTrace;
use fpmpi_profile::ledger::trace_layout::Message;
use rustc_hash::FxHashMap;
use serde_json::{Value, json};
use std::io::{self, Write};

const BUFFER_BYTES: usize = 1 << 20;

/// A thread of a rank.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Track {
    pub rank: u32,
    pub thread: u32,
}

/// A call. A peer or a tag above `i32::MAX` is none.
#[derive(Clone, Copy)]
pub struct Slice {
    pub track: Track,
    /// An index into [`JobTrace::sites`].
    pub site: u32,
    pub start_ns: i64,
    pub end_ns: i64,
    pub peer: u32,
    pub tag: u32,
    /// Of an exchange, whose `peer` and `tag` are those of its send.
    pub source: u32,
    pub receive_tag: u32,
    pub sent: u64,
    pub received: u64,
}

impl Slice {
    pub const NONE: u32 = u32::MAX;

    pub fn new(track: Track, site: u32, start_ns: i64, end_ns: i64) -> Self {
        let [peer, tag, source, receive_tag] = [Self::NONE; 4];
        Self { track, site, start_ns, end_ns, peer, tag, source, receive_tag, sent: 0, received: 0 }
    }
}

/// What a slice says beside its own fields.
pub enum Extra<'a> {
    /// The messages of the requests that it started or completed, each with the word for its direction.
    Messages(&'a [(&'static str, Message)]),
    Polls {
        calls: u64,
        ns: i64,
    },
    Unreturned,
}

pub struct Chrome<'a> {
    out: &'a mut dyn Write,
    buffer: Vec<u8>,
    /// For each site, its events up to the middle of their arguments.
    heads: Vec<String>,
    /// The timestamp of the latest arrowhead on each track.
    arrivals: FxHashMap<Track, i64>,
    pub events: u64,
    pub arrows: u64,
}

impl<'a> Chrome<'a> {
    pub fn new(out: &'a mut dyn Write, trace: &JobTrace) -> Self {
        let heads = trace.sites.iter().map(|site| {
            let [name, kind, place] = [json!(site.routine), json!(site.kind), json!(site.place)];
            format!(",\n{{\"ph\":\"X\",\"name\":{name},\"cat\":{kind},\"args\":{{\"site\":{place}")
        });
        let arrivals = FxHashMap::default();
        let mut chrome = Self { out, buffer: Vec::new(), heads: heads.collect(), arrivals, events: 0, arrows: 0 };
        chrome.text("{\"displayTimeUnit\":\"ns\",\"traceEvents\":[");
        for (index, rank_trace) in trace.ranks.iter().enumerate() {
            let (pid, name) = (rank_trace.rank, format!("rank {} on {}", rank_trace.rank, rank_trace.host));
            let named = json!({"ph": "M", "name": "process_name", "pid": pid, "args": {"name": name}});
            let sorted = json!({"ph": "M", "name": "process_sort_index", "pid": pid, "args": {"sort_index": pid}});
            chrome.text(&format!("{}\n{named},\n{sorted}", if index == 0 { "" } else { "," }));
        }
        chrome
    }

    #[inline]
    fn text(&mut self, text: &str) {
        self.buffer.extend_from_slice(text.as_bytes());
    }

    #[inline]
    fn number(&mut self, key: &str, number: u64) {
        self.text(key);
        self.text(itoa::Buffer::new().format(number));
    }

    #[inline]
    fn microseconds(&mut self, key: &str, ns: i64) {
        let ns = ns.max(0) as u64;
        self.number(key, ns / 1000);
        let digit = |place: u64| b'0' + (ns / place % 10) as u8;
        self.buffer.extend_from_slice(&[b'.', digit(100), digit(10), digit(1)]);
    }

    #[inline]
    fn rank_or_tag(&mut self, key: &str, value: u32) {
        if value <= i32::MAX as u32 {
            self.number(key, value.into());
        }
    }

    fn timestamp(&mut self, track: Track, ns: i64) {
        self.number(",\"pid\":", track.rank.into());
        self.number(",\"tid\":", track.thread.into());
        self.microseconds(",\"ts\":", ns);
    }

    fn end_slice(&mut self, track: Track, start_ns: i64, end_ns: i64) {
        self.timestamp(track, start_ns);
        self.microseconds(",\"dur\":", end_ns.saturating_sub(start_ns));
        self.text("}");
        self.events += 1;
    }

    pub fn name_thread(&mut self, Track { rank, thread }: Track) {
        let args = json!({"name": format!("thread {thread}")});
        self.text(&format!(
            ",\n{}",
            json!({"ph": "M", "name": "thread_name", "pid": rank, "tid": thread, "args": args})
        ));
    }

    pub fn call(&mut self, slice: &Slice, extra: Extra) {
        self.buffer.extend_from_slice(self.heads[slice.site as usize].as_bytes());
        self.rank_or_tag(",\"peer\":", slice.peer);
        self.rank_or_tag(",\"tag\":", slice.tag);
        self.rank_or_tag(",\"source\":", slice.source);
        self.rank_or_tag(",\"receive_tag\":", slice.receive_tag);
        if slice.sent != 0 {
            self.number(",\"bytes_sent\":", slice.sent);
        }
        if slice.received != 0 {
            self.number(",\"bytes_received\":", slice.received);
        }
        match extra {
            Extra::Messages([]) => {}
            Extra::Messages(messages) => {
                for (index, (direction, message)) in messages.iter().enumerate() {
                    self.number(if index == 0 { ",\"messages\":[{\"bytes\":" } else { "},{\"bytes\":" }, message.bytes);
                    self.rank_or_tag(direction, message.envelope.peer);
                    self.rank_or_tag(",\"tag\":", message.envelope.tag);
                }
                self.text("}]");
            }
            Extra::Polls { calls, ns } => {
                self.number(",\"found_nothing\":true,\"calls\":", calls);
                self.microseconds(",\"in_mpi_us\":", ns);
            }
            Extra::Unreturned => self.text(",\"unreturned\":true"),
        }
        self.text("}");
        self.end_slice(slice.track, slice.start_ns, slice.end_ns);
    }

    pub fn region(&mut self, track: Track, name: &str, start_ns: i64, end_ns: i64) {
        self.text(",\n{\"ph\":\"X\",\"cat\":\"region\",\"name\":");
        self.text(&json!(name).to_string());
        self.end_slice(track, start_ns, end_ns);
    }

    /// A viewer gives each end to the call around its time, so the ends lie just inside their calls. Perfetto
    /// draws an arrow from the slice that starts earlier, which for a late sender is the receive. So the arrowhead gets a
    /// slice of its own, in the last nanosecond of the receive.
    pub fn arrow(&mut self, (from, start_ns): (Track, i64), (to, end_ns): (Track, i64)) {
        self.arrows += 1;
        let arrival_ns = end_ns.saturating_sub(1);
        if self.arrivals.insert(to, arrival_ns) != Some(arrival_ns) {
            self.text(",\n{\"ph\":\"X\",\"name\":\"arrival\",\"cat\":\"message\",\"dur\":0.001");
            self.timestamp(to, arrival_ns);
            self.text("}");
        }
        self.number(",\n{\"ph\":\"s\",\"name\":\"message\",\"cat\":\"message\",\"id\":", self.arrows);
        self.timestamp(from, start_ns.saturating_add(1));
        self.number("},\n{\"ph\":\"f\",\"bp\":\"e\",\"name\":\"message\",\"cat\":\"message\",\"id\":", self.arrows);
        self.timestamp(to, arrival_ns);
        self.text("}");
    }

    pub fn flush_if_full(&mut self) -> io::Result<()> {
        if self.buffer.len() >= BUFFER_BYTES {
            self.out.write_all(&self.buffer)?;
            self.buffer.clear();
        }
        Ok(())
    }

    pub fn finish(mut self, other_data: &Value) -> io::Result<()> {
        self.text(&format!("\n],\"otherData\":{other_data}}}\n"));
        self.out.write_all(&self.buffer)?;
        self.out.flush()
    }
}

pub const TO: &str = ",\"to\":";
pub const FROM: &str = ",\"from\":";
