//! The kernel, the loader and the processor, behind safe functions.
#![allow(unsafe_code)]

pub mod clock;
pub mod files;
pub mod local;
pub mod mapping;
pub mod modules;
pub mod process;
pub mod signals;
pub mod slots;
pub mod stack;
pub mod static_ref;
pub mod symbols;
