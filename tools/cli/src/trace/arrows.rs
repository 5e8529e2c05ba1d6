//! Joins the two ends of each message, which know it by the same number.

use super::clocks::Quickest;
use rustc_hash::FxHashMap;

/// An end is forgotten when between one and two times as many later ones have waited for their partners.
const GENERATION: usize = 400_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct MessageId {
    pub from: u32,
    pub to: u32,
    pub tag: u32,
    pub number: u32,
    pub communicator: u64,
}

/// The start of the call that sent a message, or the end of the one that completed its receive.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct End {
    pub ns: i64,
    pub bytes: u64,
    pub thread: u32,
    pub clock: u32,
    pub is_send: bool,
    /// `bytes` is only the most that it can have had.
    pub is_room: bool,
    /// Its call is in the output.
    pub is_shown: bool,
}

#[derive(Default)]
pub struct Arrows {
    young: FxHashMap<MessageId, End>,
    old: FxHashMap<MessageId, End>,
    pub quickest: Quickest,
    /// Pairs whose sizes differ, or whose receive ended before their send began.
    pub implausible: u64,
}

impl Arrows {
    /// The send and the receive, if this is the later of the two to be read and they can be one message.
    pub fn join(&mut self, id: MessageId, end: End) -> Option<(End, End)> {
        let earlier = self.young.remove(&id).or_else(|| if self.old.is_empty() { None } else { self.old.remove(&id) });
        let Some(other) = earlier.filter(|other| other.is_send != end.is_send) else {
            if self.young.len() == GENERATION {
                self.old.clear();
                std::mem::swap(&mut self.young, &mut self.old);
            }
            self.young.insert(id, end);
            return None;
        };
        let (send, receive) = if end.is_send { (end, other) } else { (other, end) };
        let fits = send.bytes == receive.bytes || (receive.is_room && send.bytes < receive.bytes);
        let ns = receive.ns.saturating_sub(send.ns);
        if fits && send.clock != receive.clock {
            self.quickest.entry((send.clock, receive.clock)).and_modify(|least| *least = ns.min(*least)).or_insert(ns);
        }
        self.implausible += u64::from(!fits || ns < 0);
        (fits && ns >= 0).then_some((send, receive))
    }
}
