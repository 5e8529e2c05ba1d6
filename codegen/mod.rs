//! What the build makes from the table of routines.

pub mod coverage;
pub mod exports;
pub mod table;
