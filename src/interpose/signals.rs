//! The C library's functions that set and show what a signal does. Through them, the program sees its own dispositions
//! and never our handler.

use crate::os::signals::{next_definition, with_programs_disposition};
use once_cell::race::OnceNonZeroUsize;
use std::ffi::{CStr, c_int};

macro_rules! in_front_of {
    ($($name:ident($($parameter:ident: $type:ty),*) -> $result:ty = $failure:expr;)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name(number: c_int, $($parameter: $type),*) -> $result {
            static NEXT: OnceNonZeroUsize = OnceNonZeroUsize::new();
            const NAME: &[u8] = concat!(stringify!($name), "\0").as_bytes();
            let find = || next_definition(CStr::from_bytes_with_nul(NAME).ok()?);
            let Ok(next) = NEXT.get_or_try_init(|| find().ok_or(())) else { return $failure };
            // SAFETY: the next definition has the same signature, and gets the caller's arguments.
            with_programs_disposition(number, || unsafe {
                std::mem::transmute::<usize, unsafe extern "C" fn(c_int, $($type),*) -> $result>(next.get())(number, $($parameter),*)
            })
        }
    )*};
}

in_front_of! {
    sigaction(new: *const libc::sigaction, old: *mut libc::sigaction) -> c_int = -1;
    signal(handler: libc::sighandler_t) -> libc::sighandler_t = libc::SIG_ERR;
    __sysv_signal(handler: libc::sighandler_t) -> libc::sighandler_t = libc::SIG_ERR;
}
