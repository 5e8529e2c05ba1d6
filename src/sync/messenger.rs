//! The exchange's transport in a real job.

use super::exchange::Transport;
use crate::abi::tool_comm::{Progress, Tag, ToolComm, Transfer};
use std::collections::VecDeque;

pub struct Messenger {
    tool_comm: &'static ToolComm,
    sends: VecDeque<Transfer>,
    /// With their sources. They are given out in the order in which they matched.
    receives: VecDeque<(u32, Transfer)>,
    sent: u64,
    received: u64,
}

impl Messenger {
    pub fn new(tool_comm: &'static ToolComm) -> Self {
        Self { tool_comm, sends: VecDeque::new(), receives: VecDeque::new(), sent: 0, received: 0 }
    }

    /// How many messages this rank has sent, and how many it has received.
    pub fn message_counts(&self) -> [u64; 2] {
        [self.sent, self.received]
    }

    /// For when every message is known to have been received.
    pub fn complete_sends(&mut self) {
        for send in self.sends.drain(..) {
            _ = send.wait();
        }
    }
}

impl Transport for Messenger {
    fn send(&mut self, to: u32, message: Vec<u8>) {
        // Two are looked at for each that is added, in turn, so one that is never received holds up no other.
        for _ in 0..self.sends.len().min(2) {
            if let Some(mut send) = self.sends.pop_front()
                && send.test() == Progress::Pending
            {
                self.sends.push_back(send);
            }
        }
        let send = self.tool_comm.send(to, Tag::Sync, message);
        self.sent += u64::from(!send.has_failed());
        self.sends.push_back(send);
    }

    fn receive(&mut self) -> Option<(u32, Vec<u8>)> {
        if let Some(envelope) = self.tool_comm.probe(Tag::Sync) {
            let receive = self.tool_comm.receive(envelope.source, Tag::Sync, vec![0; envelope.bytes]);
            self.receives.push_back((envelope.source, receive));
        }
        if self.receives.front_mut()?.1.test() == Progress::Pending {
            return None;
        }
        let (from, receive) = self.receives.pop_front()?;
        self.received += 1;
        Some((from, receive.into_buffer().unwrap_or_default()))
    }
}
