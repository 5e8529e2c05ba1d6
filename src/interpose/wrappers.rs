//! The C wrappers, which the build writes from the table of routines with these macros.
//!
//! Every argument is taken and passed on as a word, so one wrapper serves every ABI.
// The code is generated for all routines alike, under MPI's names.
#![allow(non_snake_case, unused_variables, unused_unsafe, clippy::too_many_arguments, clippy::missing_safety_doc)]

use super::missing::{self, Narrowing, unsupported};
use super::{callbacks, callers, lifecycle};
use crate::abi::arguments::{Buffer, Datatype, FileHandle, Handles, Ints, Operation, Requests, Scope};
use crate::abi::blocks::{CountsArgument, Extent, Per};
use crate::abi::status::StatusArgument;
use crate::objects::Maker;
use crate::record::{self, Rule};
use crate::routes::{Export, Route};
use crate::rules::vocabulary::*;
use std::ffi::c_int;

/// Calls another definition of an export.
macro_rules! call {
    ($definition:expr, ($($parameter:ident)*)) => {
        // SAFETY: it takes the same arguments.
        unsafe {
            type Function = unsafe extern "C-unwind" fn($($parameter: usize),*) -> c_int;
            std::mem::transmute::<*mut (), Function>($definition)($($parameter),*)
        }
    };
}

macro_rules! next {
    ($index:literal, $parameters:tt) => {
        call!(ROUTES[$index].next(), $parameters)
    };
}

/// A row's meaning, for the arguments of the call in progress.
macro_rules! meaning {
    ($meaning:block) => {
        // SAFETY: each view is made from the parameter that the table says it is.
        unsafe { $meaning }
    };
}

macro_rules! general {
    ($name:ident, $index:literal, $routine:literal, ($($parameter:ident)*), $replaced:ident, $meaning:block) => {
        #[inline(never)]
        #[unsafe(link_section = "fpmpi_wrappers")]
        unsafe extern "C-unwind" fn $name($($parameter: usize,)* caller: f64) -> c_int {
            let caller = caller.to_bits() as usize;
            let divert = || callers::diverted($index, caller).map(|elsewhere| call!(elsewhere, ($($parameter)*)));
            let forward = move |$replaced: usize| next!($index, ($($parameter)*));
            record::general($routine, caller, meaning!($meaning), &forward, &divert, lifecycle::start_late)
        }
    };
}

macro_rules! hot {
    ($name:ident, $traced:literal, $general:ident, $index:literal, $routine:literal, ($($parameter:ident)*), $replaced:ident, $meaning:block) => {
        #[inline(never)]
        #[unsafe(link_section = "fpmpi_wrappers")]
        unsafe extern "C-unwind" fn $name($($parameter: usize,)* caller: f64) -> c_int {
            let start = crate::os::clock::counter();
            let rule = meaning!($meaning);
            match record::cached($routine, caller.to_bits() as usize, &rule).filter(|_| rule.is_simple()) {
                Some(call) => rule.run_hot::<$traced>(call, start, move |$replaced: usize| next!($index, ($($parameter)*))),
                // SAFETY: these are the arguments of the call in progress.
                None => unsafe { $general($($parameter,)* caller) },
            }
        }
    };
}

/// Comes before the hot wrapper of a poll, and serves the calls that need not be timed.
macro_rules! untimed {
    ($name:ident, $timed:ident, $index:literal, $routine:literal, ($($parameter:ident)*), $replaced:ident, $meaning:block) => {
        #[unsafe(link_section = "fpmpi_wrappers")]
        unsafe extern "C-unwind" fn $name($($parameter: usize,)* caller: f64) -> c_int {
            let rule = meaning!($meaning);
            match record::untimed_poll($routine, caller.to_bits() as usize, &rule) {
                Some(call) => rule.run_hot_untimed(call, move |$replaced: usize| next!($index, ($($parameter)*))),
                // SAFETY: these are the arguments of the call in progress.
                None => unsafe { $timed($($parameter,)* caller) },
            }
        }
    };
}

macro_rules! watched {
    ($name:ident, $index:literal, ($($parameter:ident)*), $forward:ident($replaced:ident), $maker:ident($routine:literal), $meaning:block) => {
        unsafe extern "C-unwind" fn $name($($parameter: usize,)* caller: f64) -> c_int {
            if let Some(elsewhere) = callers::diverted($index, caller.to_bits() as usize) {
                return call!(elsewhere, ($($parameter)*));
            }
            let $maker = Maker { routine: $routine, caller: caller.to_bits() as usize };
            let $forward = &move |$replaced: usize| next!($index, ($($parameter)*));
            meaning!($meaning)
        }
    };
}

/// Serves a large-count call with the int form, which is export `$index`.
macro_rules! narrowed {
    ($name:ident, $index:literal, ($($parameter:ident: $narrowing:expr),*)) => {
        unsafe extern "C-unwind" fn $name($($parameter: usize),*) -> c_int {
            let forward = |arguments: &[usize]| match *arguments {
                [$($parameter),*] => next!($index, ($($parameter)*)),
                _ => unsupported(),
            };
            // SAFETY: these are the arguments of the call in progress.
            unsafe { missing::narrow(&EXPORTS[$index], &mut [$($parameter),*], &[$($narrowing),*], &forward) }
        }
    };
}

include!(concat!(env!("OUT_DIR"), "/wrappers.rs"));
