//! What was run, and with which settings.

use super::{Batch, Launcher};
use std::collections::BTreeMap;

model! {
    pub struct Job {
        /// The program and its arguments on the lowest rank.
        pub command: Vec<String>,
        /// The size of MPI_COMM_WORLD.
        pub ranks: u32,
        /// The MPI library's name for itself.
        pub mpi: String,
        /// The version of fpmpi that recorded the job.
        #[serde(default)]
        pub fpmpi: String,
        /// When MPI_Init returned, in seconds since 1970.
        #[serde(default)]
        pub start_unix_s: u64,
        /// The same in every ledger of this job: 16 hexadecimal digits.
        #[serde(default)]
        pub id: String,
        /// Set when `fpmpi run` started the job.
        #[serde(default)]
        pub run_id: Option<String>,
        #[serde(default)]
        pub options: Options,
        /// The program's name without its directory; for an interpreter, that of its script or module.
        #[serde(default)]
        pub program: String,
        /// Empty in a profile that does not say.
        #[serde(default)]
        pub user: String,
        #[serde(default)]
        pub uid: Option<u32>,
        /// The ranks times the cores of the lowest, up to what their nodes allowed them; 0 in a profile that does not say.
        #[serde(default)]
        pub cores: u64,
        /// Null outside a batch job.
        #[serde(default)]
        pub batch: Option<Batch>,
        /// Set in the profile of an unfinished job that `fpmpi run` made.
        #[serde(default)]
        pub launcher: Option<LauncherEnd>,
        /// How many processes the launcher was asked for. Null if no known launcher started the lowest rank.
        #[serde(default)]
        pub requested_size: Option<Launcher>,
        /// The variables of MPI and of thread libraries that were set on the lowest rank, from a fixed list of names.
        #[serde(default)]
        pub settings: BTreeMap<String, String>,
    }

    /// How the command that `fpmpi run` started came to its end.
    #[derive(Copy, Eq)]
    pub struct LauncherEnd {
        /// Its exit status; null if it died of a signal.
        pub status: Option<i32>,
        /// The signal that it died of, or one that told `fpmpi run` to stop.
        pub signal: Option<i32>,
    }

    /// How the wait in a synchronizing routine is measured.
    #[derive(Copy, Eq)]
    #[serde(rename_all = "snake_case")]
    pub enum SyncMethod {
        #[default]
        Batch,
        Barrier,
        /// Something that a later version of fpmpi knows.
        #[serde(other)]
        Other,
    }

    /// How the ranks' figures come together.
    #[derive(Copy, Eq)]
    #[serde(rename_all = "snake_case")]
    pub enum Gather {
        #[default]
        Mpi,
        Files,
        /// Something that a later version of fpmpi knows.
        #[serde(other)]
        Other,
    }

    /// How the text report lists the volumes.
    #[derive(Copy, Eq)]
    #[serde(rename_all = "snake_case")]
    pub enum VolumeLayout {
        #[default]
        Byrow,
        Coo,
        /// Something that a later version of fpmpi knows.
        #[serde(other)]
        Other,
    }
}

/// The settings at start-up.
#[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
pub struct Options {
    /// FPMPI_PROF
    pub recording: bool,
    /// FPMPI_PROF_COLLSYNC
    pub sync: bool,
    /// FPMPI_SYNC_METHOD
    pub sync_method: SyncMethod,
    /// FPMPI_PROF_COLLSYNC_ALT
    pub sync_rooted: bool,
    /// FPMPI_PROF_DESTS
    pub partners: bool,
    /// FPMPI_PROF_DESTVOL
    pub volumes: bool,
    /// FPMPI_PROF_DESTVOL_OUTPUT
    pub volume_layout: VolumeLayout,
    /// FPMPI_PROF_WAITTIME
    pub wait_estimates: bool,
    /// FPMPI_PROF_WAITTIME_SIZE
    pub wait_min_bytes: u64,
    /// FPMPI_DETAILED_PARTNER
    pub partner_list_ranks: u32,
    /// The opposite of FPMPI_NO_HEADER
    pub legend: bool,
    /// FPMPI_EXCLUDE
    pub excluded: Vec<String>,
    /// FPMPI_GATHER
    pub gather: Gather,
    /// How many frames above their callers the sites were taken; only profiles of 0.1.0 can have other than 0.
    pub stack_depth: u32,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            recording: true,
            sync: true,
            sync_method: SyncMethod::Batch,
            sync_rooted: false,
            partners: true,
            volumes: true,
            volume_layout: VolumeLayout::Byrow,
            wait_estimates: true,
            wait_min_bytes: 0,
            partner_list_ranks: 8,
            legend: true,
            excluded: Vec::new(),
            gather: Gather::Mpi,
            stack_depth: 0,
        }
    }
}
