//! Frames and the tree of callers, under keys that are the same on every rank.

use crate::merge::calls::ModuleKey;
use crate::model::{CallerNode, Code, Location, StackFrame};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};
use std::hash::{DefaultHasher, Hash, Hasher};

/// A hash of what a row stands for. Among a job's few thousand rows, two are equal less than once in 10^11 jobs.
pub type Key = u64;

/// The caller of an outermost frame.
pub const NO_CALLER: Key = 0;

pub fn key_of(identity: impl Hash) -> Key {
    let mut hasher = DefaultHasher::new();
    identity.hash(&mut hasher);
    hasher.finish().max(1)
}

#[derive(Clone, Debug, Hash, PartialEq, Serialize, Deserialize)]
enum Frame {
    Native { module: Key, offset: u64 },
    Python { function: Option<String>, file: Option<String>, line: Option<u32> },
}

fn module_key(location: &Location) -> Key {
    key_of(ModuleKey::of(location))
}

/// The key of a native frame.
pub fn frame_key(location: &Location) -> Key {
    key_of(Frame::Native { module: module_key(location), offset: location.offset })
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct FrameTable {
    /// The least path of each, and its build id.
    modules: BTreeMap<Key, (Option<String>, Option<String>)>,
    frames: BTreeMap<Key, Frame>,
    /// The caller and the frame of each.
    nodes: BTreeMap<Key, (Key, Key)>,
}

impl FrameTable {
    pub fn add_frame(&mut self, StackFrame { location, python }: StackFrame) -> Key {
        let frame = if python {
            Frame::Python { function: location.function, file: location.file, line: location.line }
        } else {
            let module = module_key(&location);
            self.add_module(module, (location.module, location.build_id));
            Frame::Native { module, offset: location.offset }
        };
        let key = key_of(&frame);
        self.frames.insert(key, frame);
        key
    }

    fn add_module(&mut self, key: Key, names: (Option<String>, Option<String>)) {
        if self.modules.get(&key).is_none_or(|known| names < *known) {
            self.modules.insert(key, names);
        }
    }

    pub fn add_node(&mut self, caller: Key, frame: Key) -> Key {
        let key = key_of((caller, frame));
        self.nodes.insert(key, (caller, frame));
        key
    }

    /// The node of the same frame without callers.
    pub fn cut_off(&mut self, node: Key) -> Key {
        self.nodes.get(&node).copied().map_or(node, |(_, frame)| self.add_node(NO_CALLER, frame))
    }

    pub fn merge(&mut self, mut other: Self) {
        for (key, names) in other.modules {
            self.add_module(key, names);
        }
        self.frames.append(&mut other.frames);
        self.nodes.append(&mut other.nodes);
    }

    /// Forgets all but these nodes with their callers, and these other frames.
    pub fn keep(&mut self, nodes: impl Iterator<Item = Key>, frames: impl Iterator<Item = Key>) {
        let (mut kept, mut frames) = (BTreeMap::new(), frames.collect::<BTreeSet<_>>());
        for mut key in nodes {
            while let Some((caller, frame)) = self.nodes.remove(&key) {
                kept.insert(key, (caller, frame));
                frames.insert(frame);
                key = caller;
            }
        }
        self.nodes = kept;
        self.frames.retain(|key, _| frames.contains(key));
    }

    pub fn frame(&self, key: Key) -> StackFrame {
        match self.frames.get(&key).cloned() {
            Some(Frame::Native { module, offset }) => {
                let (module, build_id) = self.modules.get(&module).cloned().unwrap_or_default();
                StackFrame { location: Location { module, build_id, offset, ..Location::default() }, python: false }
            }
            Some(Frame::Python { function, file, line }) => {
                StackFrame { location: Location { function, file, line, ..Location::default() }, python: true }
            }
            None => StackFrame::default(),
        }
    }
}

/// Copies nodes and their frames into a profile, each when it is first needed.
#[derive(Default)]
pub struct Numbering {
    frames: BTreeMap<Key, u32>,
    nodes: BTreeMap<Key, u32>,
}

impl Numbering {
    pub fn node(&mut self, frame_table: &FrameTable, key: Key, code: &mut Code) -> Option<u32> {
        let (mut new, mut at) = (Vec::new(), key);
        while !self.nodes.contains_key(&at)
            && new.len() < frame_table.nodes.len()
            && let Some(&(caller, frame)) = frame_table.nodes.get(&at)
        {
            new.push((at, caller, frame));
            at = caller;
        }
        for (key, caller, frame) in new.into_iter().rev() {
            let frame = *self.frames.entry(frame).or_insert_with(|| {
                code.frames.push(frame_table.frame(frame));
                code.frames.len() as u32 - 1
            });
            code.nodes.push(CallerNode { caller: self.nodes.get(&caller).copied(), frame });
            self.nodes.insert(key, code.nodes.len() as u32 - 1);
        }
        self.nodes.get(&key).copied()
    }
}
