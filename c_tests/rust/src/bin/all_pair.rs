//! The port of all_pair.c.

use fpmpi_ports::World;
use mpi_sys::*;
use std::ffi::c_void;
use std::mem::zeroed;
use std::ptr::{null, null_mut};

const CAPACITY: i32 = 2000;
const SMALL: i32 = 400;
const LARGE: i32 = 666;
/// The number of floats in each step's message.
const STEPS: [i32; 11] = [SMALL, SMALL, LARGE, SMALL, LARGE, LARGE, SMALL, LARGE, LARGE, SMALL, LARGE];

/// Repeats a call that sets a flag until it does.
fn until(mut poll: impl FnMut(&mut i32) -> i32) {
    let mut flag = 0;
    while flag == 0 {
        poll(&mut flag);
    }
}

/// Rank 0 sends `count` floats from `out`, and rank 1 returns them; both receive into `inbox`. Gives the receive's status.
///
/// # Safety
///
/// Both buffers hold `CAPACITY` floats. Every request is complete when this returns.
unsafe fn step(world: &World, duplicate: MPI_Comm, tag: i32, out: *const c_void, inbox: *mut c_void) -> MPI_Status {
    let (comm, peer, count) = (world.comm, 1 - world.rank, STEPS[tag as usize - 1]);
    let message = if world.rank == 0 { out } else { inbox };
    // SAFETY: the caller vouches for the buffers; all other pointers are to locals that outlive the requests.
    unsafe {
        let (float, ignore) = (RSMPI_FLOAT, RSMPI_STATUS_IGNORE);
        let (mut requests, mut statuses) = ([RSMPI_REQUEST_NULL; 2], zeroed::<[MPI_Status; 2]>());
        let (receiving, status) = (requests.as_mut_ptr(), statuses.as_mut_ptr());
        let sending = receiving.add(1);

        macro_rules! send {
            ($routine:ident $(, $request:expr)?) => { $routine(message, count, float, peer, tag, comm $(, $request)?) };
        }
        macro_rules! receive {
            ($routine:ident, $last:expr) => {
                $routine(inbox, CAPACITY, float, RSMPI_ANY_SOURCE, RSMPI_ANY_TAG, comm, $last)
            };
        }
        let iprobe = |found: &mut i32| MPI_Iprobe(RSMPI_ANY_SOURCE, RSMPI_ANY_TAG, comm, found, status);
        let meet = || MPI_Sendrecv(null(), 0, float, peer, tag, null_mut(), 0, float, peer, tag, duplicate, ignore);
        let some_until_done = |some: unsafe extern "C" fn(_, _, _, _, _) -> i32| {
            let mut left = 2;
            while left > 0 {
                let (mut done, mut indices, mut found) = (0i32, [0i32; 2], zeroed::<[MPI_Status; 2]>());
                some(2, receiving, &raw mut done, indices.as_mut_ptr(), found.as_mut_ptr());
                (0..done as usize).for_each(|i| *status.add(indices[i] as usize) = found[i]);
                left -= done;
            }
        };

        let persistent = (7..=9).contains(&tag);
        if persistent {
            let init = [MPI_Send_init, MPI_Rsend_init, MPI_Ssend_init][tag as usize - 7];
            send!(init, sending);
            receive!(MPI_Recv_init, receiving);
        }
        match (tag, world.rank) {
            (1, 0) => {
                send!(MPI_Send);
                receive!(MPI_Recv, status);
            }
            (1 | 10 | 11, 1) => {
                receive!(MPI_Recv, status);
                send!(MPI_Send);
            }
            (2, 0) => {
                MPI_Recv(null_mut(), 0, float, peer, tag, comm, ignore);
                send!(MPI_Rsend);
                MPI_Probe(RSMPI_ANY_SOURCE, RSMPI_ANY_TAG, comm, status);
                receive!(MPI_Recv, status);
            }
            (2, 1) => {
                receive!(MPI_Irecv, receiving);
                MPI_Send(null(), 0, float, peer, tag, comm);
                MPI_Wait(receiving, status);
                send!(MPI_Send);
            }
            (3, 0) => {
                let mut found = 0;
                iprobe(&mut found);
                assert_eq!(found, 0);
                send!(MPI_Ssend);
                until(iprobe);
                receive!(MPI_Recv, status);
            }
            (3, 1) => {
                receive!(MPI_Recv, status);
                send!(MPI_Ssend);
            }
            (4, 0) => {
                receive!(MPI_Irecv, receiving);
                send!(MPI_Isend, sending);
                MPI_Waitall(2, receiving, status);
            }
            (4, 1) => {
                receive!(MPI_Recv, status);
                send!(MPI_Isend, sending);
                MPI_Wait(sending, ignore);
            }
            (5, 0) => {
                receive!(MPI_Irecv, receiving);
                meet();
                send!(MPI_Irsend, sending);
                for _ in 0..2 {
                    let (mut index, mut found) = (0, zeroed());
                    MPI_Waitany(2, receiving, &mut index, &mut found);
                    *status.add(index as usize) = found;
                }
            }
            (5, 1) => {
                receive!(MPI_Irecv, receiving);
                meet();
                until(|done| MPI_Test(receiving, done, status));
                send!(MPI_Irsend, sending);
                MPI_Waitall(1, sending, RSMPI_STATUSES_IGNORE);
            }
            (6, 0) => {
                receive!(MPI_Irecv, receiving);
                send!(MPI_Issend, sending);
                until(|done| MPI_Testall(2, receiving, done, status));
            }
            (6, 1) => {
                receive!(MPI_Recv, status);
                send!(MPI_Issend, sending);
                until(|done| MPI_Testany(1, sending, &mut 0, done, ignore));
            }
            (7, 0) => {
                MPI_Startall(2, receiving);
                MPI_Waitall(2, receiving, status);
            }
            (7, 1) => {
                MPI_Start(receiving);
                MPI_Wait(receiving, status);
            }
            (8, 0) => {
                MPI_Start(receiving);
                MPI_Barrier(comm);
                MPI_Start(sending);
                some_until_done(MPI_Waitsome);
            }
            (8, 1) => {
                MPI_Start(receiving);
                MPI_Barrier(comm);
                until(|done| MPI_Test(receiving, done, status));
            }
            (9, 0) => {
                MPI_Startall(2, receiving);
                some_until_done(MPI_Testsome);
            }
            (9, 1) => {
                MPI_Start(receiving);
                until(|done| MPI_Testany(1, receiving, &mut 0, done, status));
            }
            (10, 0) => {
                MPI_Sendrecv(out, count, float, peer, tag, inbox, count, float, peer, tag, comm, status);
            }
            (11, 0) => {
                inbox.cast::<f32>().copy_from(out.cast(), count as usize);
                MPI_Sendrecv_replace(inbox, count, float, peer, tag, peer, tag, comm, status);
            }
            _ => unreachable!("there are eleven steps and two ranks"),
        }
        if persistent {
            if world.rank == 1 {
                MPI_Start(sending);
                MPI_Wait(sending, ignore);
            }
            MPI_Request_free(receiving);
            MPI_Request_free(sending);
        }
        *status
    }
}

fn main() {
    let world = World::init();
    if world.size != 2 {
        world.refuse(&format!("all_pair needs 2 ranks, not {}", world.size));
    }
    let mut duplicate = world.comm;
    // SAFETY: the output is a local.
    unsafe { MPI_Comm_dup(world.comm, &mut duplicate) };

    for (tag, count) in (1..).zip(STEPS) {
        let out: Vec<_> = (0..CAPACITY).map(|i| (tag * CAPACITY + i) as f32).collect();
        let (mut inbox, mut items) = (vec![-1.0; out.len()], 0);
        // SAFETY: both buffers hold `CAPACITY` floats.
        let status = unsafe {
            let status = step(&world, duplicate, tag, out.as_ptr().cast(), inbox.as_mut_ptr().cast());
            MPI_Get_count(&status, RSMPI_FLOAT, &mut items);
            status
        };
        assert_eq!((status.MPI_SOURCE, status.MPI_TAG, items), (1 - world.rank, tag, count));
        let (filled, untouched) = inbox.split_at(count as usize);
        assert!(out.starts_with(filled) && untouched.iter().all(|&item| item == -1.0), "wrong values in step {tag}");
    }

    // SAFETY: nothing uses the duplicate any more.
    unsafe { MPI_Comm_free(&mut duplicate) };
    if world.rank == 0 {
        println!("all_pair: {} steps passed", STEPS.len());
    }
}
