//! The few instructions behind each exported name, for each processor.
//!
//! A wrapper learns its caller from a last parameter of type `f64`: no MPI routine that we wrap has a floating-point
//! argument, so that register is free and the other arguments stay where they are.
//!
//! - `export!` is a C routine.
//! - `shim!` is a Fortran routine of any signature. Its inner entry notes the caller, and jumps on to the MPI's own
//!   binding. Its exported entry first asks where the caller belongs.
//! - `from_fortran!` is what that binding then calls. It takes the noted caller; if there is none, the program has
//!   called the `pmpi_` name, and the call is not counted.
//! - `wrapped!` serves a static MPI, whose bindings have no slots to set. The linker's `--wrap` sends every call of a
//!   routine, and of its `PMPI_` twin, to these two entries.

macro_rules! code {
    ($function:expr) => {
        // SAFETY: the build writes each function from the same row of the table as its export.
        unsafe { crate::routes::Code::new($function as *mut ()) }
    };
}

#[cfg(assembly)]
macro_rules! naked {
    ($(#[$attribute:meta])* $name:ident, $($assembly:tt)*) => {
        $(#[$attribute])*
        #[unsafe(naked)]
        pub unsafe extern "C" fn $name() {
            std::arch::naked_asm!($($assembly)*)
        }
    };
}

/// Defines a function that only a static link can see.
#[cfg(assembly)]
macro_rules! hidden {
    ($name:expr, [$($line:literal),*], $($operands:tt)*) => {
        std::arch::global_asm!(
            concat!(".pushsection .text.", $name, ",\"ax\",%progbits"),
            concat!(".globl ", $name), concat!(".hidden ", $name), concat!(".type ", $name, ", %function"),
            ".p2align 2",
            concat!($name, ":"), $($line,)*
            ".popsection",
            $($operands)*
        );
    };
}

#[cfg(assembly = "x86_64")]
#[macro_use]
mod processor {
    macro_rules! wrapped {
        ($name:ident, $from_fortran:ident) => {
            hidden!(concat!("__wrap_P", stringify!($name)), ["jmp {from_fortran}"], from_fortran = sym $from_fortran);
            hidden!(concat!("__wrap_", stringify!($name)),
                ["mov r10, [rip + fpmpi_local@GOTTPOFF]", "cmp qword ptr fs:[r10 + 8], 0", "jne {from_fortran}", "jmp {export}"],
                from_fortran = sym $from_fortran, export = sym $name);
        };
    }

    macro_rules! export {
        ($name:ident, $index:literal, $parameters:tt) => {
            naked!(#[unsafe(no_mangle)] $name,
                "movq xmm0, [rsp]",
                "jmp [rip + {routes} + 16 * {index}]",
                routes = sym ROUTES, index = const $index);
        };
    }

    macro_rules! from_fortran {
        ($name:ident, $index:literal, $parameters:tt) => {
            naked!($name,
                "mov r10, [rip + fpmpi_local@GOTTPOFF]",
                "mov r11, fs:[r10 + 8]",
                "test r11, r11",
                "jz 2f",
                "mov qword ptr fs:[r10 + 8], 0",
                "movq xmm0, r11",
                "jmp [rip + {routes} + 16 * {index}]",
                "2: jmp [rip + {routes} + 16 * {index} + 8]",
                routes = sym ROUTES, index = const $index);
        };
    }

    macro_rules! shim {
        ($name:ident, $index:literal, $is_counted:literal) => {
            naked!(#[unsafe(no_mangle)] $name,
                "cmp byte ptr [rip + {is_open} + {index}], 0",
                "je 2f",
                "3:",
                ".if {is_counted}",
                "mov r10, [rip + fpmpi_local@GOTTPOFF]",
                "mov r11, [rsp]",
                "mov fs:[r10 + 8], r11",
                ".endif",
                "jmp [rip + {bindings} + 8 * {index}]",
                "2: mov r11d, {index}",
                "lea r10, [rip + 3b]",
                "jmp {first_call}",
                is_open = sym IS_OPEN, is_counted = const $is_counted as u8,
                bindings = sym BINDINGS, index = const $index, first_call = sym first_call);
        };
    }

    /// Defines `first_call`, which asks where the shim in r11, with its inner entry in r10, goes on. It leaves every
    /// argument as it was.
    macro_rules! first_call {
        ($resolve:ident) => {
            naked!(first_call,
                ".cfi_startproc",
                "sub rsp, 184",
                ".cfi_adjust_cfa_offset 184",
                ".irp n, 0,1,2,3,4,5,6,7", "movups [rsp + 16 * \\n], xmm\\n", ".endr",
                "mov [rsp + 128], rdi", "mov [rsp + 136], rsi", "mov [rsp + 144], rdx", "mov [rsp + 152], rcx",
                "mov [rsp + 160], r8", "mov [rsp + 168], r9", "mov [rsp + 176], rax",
                "mov edi, r11d", "mov rsi, [rsp + 184]", "mov rdx, r10",
                "call {resolve}",
                "mov r10, rax",
                ".irp n, 0,1,2,3,4,5,6,7", "movups xmm\\n, [rsp + 16 * \\n]", ".endr",
                "mov rdi, [rsp + 128]", "mov rsi, [rsp + 136]", "mov rdx, [rsp + 144]", "mov rcx, [rsp + 152]",
                "mov r8, [rsp + 160]", "mov r9, [rsp + 168]", "mov rax, [rsp + 176]",
                "add rsp, 184",
                ".cfi_adjust_cfa_offset -184",
                "jmp r10",
                ".cfi_endproc",
                resolve = sym $resolve);
        };
    }
}

#[cfg(assembly = "aarch64")]
#[macro_use]
mod processor {
    macro_rules! wrapped {
        ($name:ident, $from_fortran:ident) => {
            hidden!(concat!("__wrap_P", stringify!($name)), ["b {from_fortran}"], from_fortran = sym $from_fortran);
            hidden!(concat!("__wrap_", stringify!($name)),
                ["mrs x9, tpidr_el0", "adrp x10, :gottprel:fpmpi_local", "ldr x10, [x10, :gottprel_lo12:fpmpi_local]",
                 "add x9, x9, x10", "ldr x10, [x9, 8]", "cbz x10, 2f", "b {from_fortran}", "2: b {export}"],
                from_fortran = sym $from_fortran, export = sym $name);
        };
    }

    macro_rules! export {
        ($name:ident, $index:literal, $parameters:tt) => {
            naked!(#[unsafe(no_mangle)] $name,
                "fmov d0, x30",
                "adrp x16, {routes} + 16 * {index}",
                "ldr x16, [x16, :lo12:{routes} + 16 * {index}]",
                "br x16",
                routes = sym ROUTES, index = const $index);
        };
    }

    macro_rules! from_fortran {
        ($name:ident, $index:literal, $parameters:tt) => {
            naked!($name,
                "mrs x9, tpidr_el0",
                "adrp x10, :gottprel:fpmpi_local",
                "ldr x10, [x10, :gottprel_lo12:fpmpi_local]",
                "add x9, x9, x10",
                "ldr x10, [x9, 8]",
                "str xzr, [x9, 8]",
                "fmov d0, x10",
                "adrp x16, {routes} + 16 * {index}",
                "add x16, x16, :lo12:{routes} + 16 * {index}",
                "ldp x16, x17, [x16]",
                "cmp x10, 0",
                "csel x16, x17, x16, eq",
                "br x16",
                routes = sym ROUTES, index = const $index);
        };
    }

    macro_rules! shim {
        ($name:ident, $index:literal, $is_counted:literal) => {
            naked!(#[unsafe(no_mangle)] $name,
                "adrp x16, {is_open} + {index}",
                "add x16, x16, :lo12:{is_open} + {index}",
                "ldarb w16, [x16]",
                "cbz w16, 2f",
                "3:",
                ".if {is_counted}",
                "mrs x9, tpidr_el0",
                "adrp x10, :gottprel:fpmpi_local",
                "ldr x10, [x10, :gottprel_lo12:fpmpi_local]",
                "add x9, x9, x10",
                "str x30, [x9, 8]",
                ".endif",
                "adrp x16, {bindings} + 8 * {index}",
                "ldr x16, [x16, :lo12:{bindings} + 8 * {index}]",
                "cbz x16, 2f",
                "br x16",
                "2: mov x9, {index}",
                "adr x10, 3b",
                "b {first_call}",
                is_open = sym IS_OPEN, is_counted = const $is_counted as u8,
                bindings = sym BINDINGS, index = const $index, first_call = sym first_call);
        };
    }

    /// Defines `first_call`, which asks where the shim in x9, with its inner entry in x10, goes on. It leaves every
    /// argument as it was.
    macro_rules! first_call {
        ($resolve:ident) => {
            naked!(first_call,
                ".cfi_startproc",
                "sub sp, sp, 208",
                ".cfi_adjust_cfa_offset 208",
                "stp q0, q1, [sp]", "stp q2, q3, [sp, 32]", "stp q4, q5, [sp, 64]", "stp q6, q7, [sp, 96]",
                "stp x0, x1, [sp, 128]", "stp x2, x3, [sp, 144]", "stp x4, x5, [sp, 160]", "stp x6, x7, [sp, 176]",
                "stp x8, x30, [sp, 192]",
                ".cfi_rel_offset x30, 200",
                "mov x0, x9", "mov x1, x30", "mov x2, x10",
                "bl {resolve}",
                "mov x16, x0",
                "ldp q0, q1, [sp]", "ldp q2, q3, [sp, 32]", "ldp q4, q5, [sp, 64]", "ldp q6, q7, [sp, 96]",
                "ldp x0, x1, [sp, 128]", "ldp x2, x3, [sp, 144]", "ldp x4, x5, [sp, 160]", "ldp x6, x7, [sp, 176]",
                "ldp x8, x30, [sp, 192]",
                "add sp, sp, 208",
                ".cfi_adjust_cfa_offset -208",
                ".cfi_restore x30",
                "br x16",
                ".cfi_endproc",
                resolve = sym $resolve);
        };
    }
}

/// Without assembly the caller is unknown, and a shim passes on more words than any routine has.
#[cfg(not(assembly))]
#[macro_use]
pub mod processor {
    thread_local! {
        pub static IS_NOTED: std::cell::Cell<bool> = const { std::cell::Cell::new(false) };
    }

    macro_rules! wrapped {
        ($name:ident, $from_fortran:ident) => {};
    }

    macro_rules! through {
        ($function:expr, ($($parameter:ident)*)) => {
            // SAFETY: the function takes these arguments, and ignores the last if it is not a wrapper.
            unsafe {
                type Function = unsafe extern "C-unwind" fn($($parameter: usize,)* f64) -> std::ffi::c_int;
                std::mem::transmute::<*mut (), Function>($function)($($parameter,)* 0.0)
            }
        };
    }

    macro_rules! export {
        ($name:ident, $index:literal, ($($parameter:ident)*)) => {
            #[unsafe(no_mangle)]
            pub unsafe extern "C-unwind" fn $name($($parameter: usize),*) -> std::ffi::c_int {
                through!(ROUTES[$index].current(), ($($parameter)*))
            }
        };
    }

    macro_rules! from_fortran {
        ($name:ident, $index:literal, ($($parameter:ident)*)) => {
            unsafe extern "C-unwind" fn $name($($parameter: usize),*) -> std::ffi::c_int {
                let route = &ROUTES[$index];
                let target = if super::thunks::processor::IS_NOTED.take() { route.current() } else { route.next() };
                through!(target, ($($parameter)*))
            }
        };
    }

    macro_rules! shim {
        ($name:ident, $index:literal, $is_counted:literal) => {
            shim!($name, $index, $is_counted, (a b c d e f g h i j k l m n o p));
        };
        ($name:ident, $index:literal, $is_counted:literal, ($($parameter:ident)*)) => {
            #[unsafe(no_mangle)]
            pub unsafe extern "C-unwind" fn $name($($parameter: usize),*) -> std::ffi::c_int {
                through!(first_call($index, $is_counted), ($($parameter)*))
            }
        };
    }

    macro_rules! first_call {
        ($resolve:ident) => {
            #[inline(never)]
            fn first_call(index: usize, is_counted: bool) -> *mut () {
                if is_counted {
                    super::thunks::processor::IS_NOTED.set(true);
                }
                let is_open = IS_OPEN[index].load(Ordering::Acquire);
                (if is_open { BINDINGS[index].load(Ordering::Acquire) } else { $resolve(index, 0, 0) }) as *mut ()
            }
        };
    }
}
