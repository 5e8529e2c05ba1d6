//! The kernel, the loader and the processor, behind safe functions.
#![allow(unsafe_code)]

pub mod backoff;
pub mod clock;
pub mod files;
pub mod got;
pub mod mapping;
pub mod modules;
pub mod process;
pub mod signals;
pub mod stack;
pub mod static_ref;
pub mod symbols;
pub mod thread_word;
