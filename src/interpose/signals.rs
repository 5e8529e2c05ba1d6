//! The C library's functions that set and show what a signal does. Through them, the program sees its own dispositions
//! and never our handler.

use super::next::Next;
use crate::os::signals::with_programs_disposition;
use std::ffi::c_int;

macro_rules! in_front_of {
    ($($next:ident $text:literal $name:ident($($parameter:ident: $type:ty),*) -> $result:ty = $failure:expr;)*) => {
        $(
            static $next: Next = Next::new($text);

            #[unsafe(no_mangle)]
            unsafe extern "C" fn $name(number: c_int, $($parameter: $type),*) -> $result {
                let Some(next) = $next.address() else { return $failure };
                // SAFETY: the next definition has the same signature, and gets the caller's arguments.
                with_programs_disposition(number, || unsafe {
                    std::mem::transmute::<usize, unsafe extern "C" fn(c_int, $($type),*) -> $result>(next)(number, $($parameter),*)
                })
            }
        )*

        /// Looks the functions up, so that a later call, which may come from a signal handler, need not.
        pub fn prepare() {
            $($next.address();)*
        }
    };
}

in_front_of! {
    SIGACTION c"sigaction" sigaction(new: *const libc::sigaction, old: *mut libc::sigaction) -> c_int = -1;
    SIGNAL c"signal" signal(handler: libc::sighandler_t) -> libc::sighandler_t = libc::SIG_ERR;
    SYSV_SIGNAL c"__sysv_signal" __sysv_signal(handler: libc::sighandler_t) -> libc::sighandler_t = libc::SIG_ERR;
}
