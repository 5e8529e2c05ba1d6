//! A function of the C library that this library stands in front of.

use crate::os::loader::next_in_load_order;
use once_cell::race::OnceNonZeroUsize;
use std::ffi::CStr;
use std::num::NonZeroUsize;

pub struct Next {
    name: &'static CStr,
    address: OnceNonZeroUsize,
}

impl Next {
    pub const fn new(name: &'static CStr) -> Self {
        Self { name, address: OnceNonZeroUsize::new() }
    }

    /// The definition that the program would have called without us.
    pub fn address(&self) -> Option<usize> {
        let find = || next_in_load_order(self.name).and_then(NonZeroUsize::new).ok_or(());
        self.address.get_or_try_init(find).ok().map(NonZeroUsize::get)
    }
}
