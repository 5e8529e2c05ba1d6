//! The kernel, the loader and the processor, behind safe functions.
#![allow(unsafe_code)]

pub mod backoff;
pub mod backtrace;
pub mod cgroup;
pub mod clock;
pub mod descriptors;
pub mod files;
pub mod fork;
pub mod futex;
pub mod heap;
pub mod hypervisor;
pub mod launcher;
pub mod loader;
pub mod lock;
pub mod mapping;
pub mod memory;
pub mod node;
pub mod process;
pub mod python;
pub mod registers;
pub mod sampling;
pub mod scheduler;
pub mod shared_page;
pub mod signals;
pub mod sockets;
pub mod stack;
pub mod static_ref;
pub mod thread;
pub mod thread_io;
pub mod thread_word;
mod unwinding;
