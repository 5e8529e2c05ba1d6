//! The kernel, the loader and the processor, behind safe functions.
#![allow(unsafe_code)]

pub mod backoff;
pub mod backtrace;
pub mod cgroup;
pub mod clock;
pub mod files;
pub mod got;
pub mod heap;
pub mod hypervisor;
pub mod lock;
pub mod mapping;
pub mod memory;
pub mod modules;
pub mod node;
pub mod process;
pub mod python;
pub mod registers;
pub mod sampling;
pub mod scheduler;
pub mod scopes;
pub mod shared_page;
pub mod signals;
pub mod stack;
pub mod static_ref;
pub mod symbols;
pub mod thread;
pub mod thread_word;
mod unwind_tables;
