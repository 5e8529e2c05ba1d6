//! The ledger: all that one rank has counted, in a form that outlives the process.

pub mod layout;
pub mod places;
