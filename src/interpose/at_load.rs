//! Undoes what our names alone would change in a program, before it has made any call.
//!
//! A weak reference to `MPI_Init` finds ours where there is no MPI, and a library's variable that is named like a Fortran
//! routine, such as `mpi_wait`, is taken for ours. A preload also reaches shells and launchers, so in a process that has
//! neither this allocates nothing and makes no system call.

use super::{adapt_loaded_modules, signals, unloading};
use crate::guard::catch_panic;
use crate::os::fork;
use crate::os::loader::{Import, Use, for_each_module, next_in_load_order, with_loaded};
use std::ffi::CStr;
use std::ops::ControlFlow;
use std::ptr;

#[used]
#[unsafe(link_section = ".init_array")]
static AT_LOAD: extern "C" fn() = at_load;

extern "C" fn at_load() {
    catch_panic(|| {
        fork::watch();
        signals::prepare();
        unloading::DLCLOSE.address();
        let (mut own, mut is_misled, mut copies) = (0..0, false, Vec::new());
        for_each_module(|module, _| {
            own = module.span();
            if module.is_own() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        });
        for_each_module(|module, _| {
            module.mpi_imports(false, |name, import| match import.used_as {
                Use::Copy => copies.push((name.to_owned(), import)),
                // SAFETY: the module stays loaded during the visit.
                _ => is_misled |= (import.is_weak || import.is_variable) && own.contains(&unsafe { import.slot.get() }),
            });
            ControlFlow::Continue(())
        });
        for (name, import) in copies {
            copy_again(&name, import);
        }
        if is_misled {
            adapt_loaded_modules();
        }
    });
}

/// The loader has filled the program's copy of a library's variable with our code. It gets its true first value, unless
/// a constructor has set it since.
fn copy_again(name: &CStr, Import { slot, bytes, .. }: Import) -> Option<()> {
    /// No shim is shorter, and the loader copies no more than the shim.
    const COMPARED: usize = 8;
    let ours = with_loaded(|loaded| loaded.own().definition(name).filter(|&ours| ours != slot.address))?;
    let native = next_in_load_order(name)?;
    // SAFETY: the copy and the variable have this size, and the copy is writable unless it is protected.
    unsafe {
        let start = |address: usize| std::slice::from_raw_parts(address as *const u8, bytes.min(COMPARED));
        if !slot.is_protected && start(slot.address) == start(ours) {
            ptr::copy(native as *const u8, slot.address as *mut u8, bytes);
        }
    }
    Some(())
}
