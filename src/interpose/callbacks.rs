//! Stands between Open MPI and the program's delete callbacks for communicators.
//!
//! When one of them fails in `MPI_Finalize`, Open MPI skips the rest, ours among them, and the other ranks would wait
//! for this one in vain. So this rank merges at that moment instead.

use crate::abi::arguments::Ints;
use crate::abi::constants::Family;
use crate::abi::{self, Handle};
use crate::job;
use crate::os::lock::Mutex;
use std::collections::BTreeMap;
use std::ffi::c_int;

type Delete = unsafe extern "C-unwind" fn(Handle, c_int, usize, usize) -> c_int;

/// The program's callback for each keyval. MPI reuses the numbers, which bounds the table.
static CALLBACKS: Mutex<BTreeMap<c_int, usize>> = Mutex::new(BTreeMap::new());

pub fn create_keyval(delete: usize, keyval: Ints<'_>, forward: &dyn Fn(usize) -> c_int) -> c_int {
    if delete == 0 || abi::mpi().is_none_or(|mpi| mpi.constants.family != Family::OpenMpi) {
        return forward(delete);
    }
    let code = forward(relay as Delete as usize);
    if code == 0 {
        CALLBACKS.lock().insert(keyval.get(0), delete);
    }
    code
}

unsafe extern "C-unwind" fn relay(comm: Handle, keyval: c_int, value: usize, state: usize) -> c_int {
    let Some(callback) = CALLBACKS.lock().get(&keyval).copied() else { return 0 };
    // SAFETY: this is the program's callback, called as MPI called us.
    let code = unsafe { std::mem::transmute::<usize, Delete>(callback)(comm, keyval, value, state) };
    if code != 0 && job::in_finalize() && abi::mpi().is_some_and(|mpi| comm == mpi.comm_self) {
        job::merge_now();
    }
    code
}
