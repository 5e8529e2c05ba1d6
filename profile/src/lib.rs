//! Everything about a profile that needs no MPI. Data flows one way: ledger, merge, profile, analysis, report.

pub mod bins;
pub mod ledger;
pub mod model;
