//! What the library knows of the program's MPI objects: communicators, datatypes, requests and matched messages.

mod census;
mod comm;
mod communicators;
mod epochs;
mod members;
mod messages;
mod neighbours;
pub mod requests;

pub use census::{CENSUS, Maker};
pub use comm::Comm;
pub use communicators::{COMMUNICATORS, Origin};
pub use epochs::{DATATYPE_EPOCHS, EPOCHS, EpochSeen};
pub use messages::{Match, Matched};
pub use neighbours::PERSISTENT_BLOCKS;
pub use requests::REQUESTS;
