//! The levels of `MPI_Pcontrol` that fpmpi.h declares.

use std::ffi::c_int;

/// Record calls. A mask without this bit stops recording.
pub const FPMPI_PROF_ON: c_int = 0x1;
/// Record the sync time of synchronizing routines.
pub const FPMPI_PROF_COLLSYNC: c_int = 0x2;
/// Record partners.
pub const FPMPI_PROF_DESTS: c_int = 0x4;
/// Estimate the waiting in other calls.
pub const FPMPI_PROF_WAITTIME: c_int = 0x8;
/// Likewise, for messages of at least the size in the int that follows the mask.
pub const FPMPI_PROF_WAITTIME_SIZE: c_int = 0x10;
/// Record the sync time of rooted collectives and scans, if the variable of this name was set at start-up.
pub const FPMPI_PROF_COLLSYNC_ALT: c_int = 0x20;
/// Record the bytes sent to each partner.
pub const FPMPI_PROF_DESTVOL: c_int = 0x40;
/// The same as FPMPI_PROF_DESTVOL.
pub const FPMPI_PROF_DESTVOL_DETAIL: c_int = 0x80;
/// Not a mask: MPI_Pcontrol(FPMPI_PROF_END_PHASE, name) is fpmpi_EndPhase(name).
pub const FPMPI_PROF_END_PHASE: c_int = 0xffff;
