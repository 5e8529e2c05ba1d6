//! Short ways to ask a profile for a figure.

use crate::Profile;
use crate::model::{Routine, Site};
use std::collections::BTreeMap;

pub trait Figures {
    /// The row of a routine that must have been called.
    fn routine(&self, name: &str) -> &Routine;

    /// The calls of all ranks; 0 if there is no row.
    fn calls(&self, name: &str) -> u64;

    /// Calls, bytes sent and bytes received, summed over ranks.
    #[track_caller]
    fn totals(&self, name: &str) -> (u64, u64, u64) {
        let routine = self.routine(name);
        (routine.calls.sum, routine.bytes_sent.sum, routine.bytes_received.sum)
    }

    /// The bins that hold messages, as (bin, messages).
    #[track_caller]
    fn bins(&self, name: &str) -> Vec<(usize, u64)> {
        self.routine(name).messages_by_bin.into_iter().enumerate().filter(|&(_, messages)| messages > 0).collect()
    }

    /// The calls of every row.
    fn all_calls(&self) -> BTreeMap<&str, u64>;

    /// Each edge as (from, to, messages, bytes).
    fn edge_list(&self) -> Vec<(u32, u32, u64, u64)>;

    fn sites_of(&self, routine: &str) -> Vec<&Site>;
}

impl Figures for Profile {
    #[track_caller]
    fn routine(&self, name: &str) -> &Routine {
        let Some(routine) = self.routines.get(name) else { panic!("no {name} among {:?}", self.all_calls()) };
        routine
    }

    fn calls(&self, name: &str) -> u64 {
        self.routines.get(name).map_or(0, |routine| routine.calls.sum)
    }

    fn all_calls(&self) -> BTreeMap<&str, u64> {
        self.routines.iter().map(|(name, routine)| (name.as_str(), routine.calls.sum)).collect()
    }

    fn edge_list(&self) -> Vec<(u32, u32, u64, u64)> {
        self.edges.iter().map(|edge| (edge.from, edge.to, edge.messages, edge.bytes)).collect()
    }

    fn sites_of(&self, routine: &str) -> Vec<&Site> {
        self.sites.iter().filter(|site| site.routine == routine).collect()
    }
}
