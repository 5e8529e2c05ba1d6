//! Looks up what a module exports, in the hash tables that the loader itself uses.

use super::{Module, for_each_module};
use object::elf::{self, DT_GNU_HASH, DT_HASH, DT_VERSYM};
use std::ffi::{CStr, c_char, c_int, c_ulong};
use std::ops::ControlFlow;
use std::ptr::null_mut;

/// The bit of a symbol's version that says it is not the default one.
const HIDDEN_VERSION: u16 = 0x8000;

/// A `DT_GNU_HASH` table: a header, a Bloom filter, buckets, and a hash for each symbol from `first_hashed` on.
struct GnuTable<'a> {
    buckets: &'a [u32],
    first_hashed: usize,
}

impl GnuTable<'_> {
    /// The indices and hashes of the symbols in a bucket. The lowest bit of a hash marks the last one.
    fn chain(&self, first: u32) -> impl Iterator<Item = (usize, u32)> {
        let mut next = Some(first as usize).filter(|&first| first != 0 && first >= self.first_hashed);
        std::iter::from_fn(move || {
            let index = next?;
            // SAFETY: the hashes follow the buckets, and the chain has not ended.
            let hash = unsafe { *self.buckets.as_ptr_range().end.add(index - self.first_hashed) };
            next = (hash & 1 == 0).then_some(index + 1);
            Some((index, hash))
        })
    }
}

impl Module {
    fn gnu_table(&self) -> Option<GnuTable<'_>> {
        let table = self.table(DT_GNU_HASH)? as *const u32;
        // SAFETY: the loader has mapped the table.
        unsafe {
            let [buckets, first_hashed, filter_words] = table.cast::<[u32; 3]>().read().map(|word| word as usize);
            let buckets = std::slice::from_raw_parts(table.add(4 + 2 * filter_words), buckets);
            Some(GnuTable { buckets, first_hashed })
        }
    }

    /// The older `DT_HASH` table: its buckets, and for each symbol the next in its bucket.
    fn old_table(&self) -> Option<(&[u32], &[u32])> {
        let table = self.table(DT_HASH)? as *const u32;
        // SAFETY: the loader has mapped the table.
        unsafe {
            let [buckets, symbols] = table.cast::<[u32; 2]>().read().map(|word| word as usize);
            Some(std::slice::from_raw_parts(table.add(2), buckets + symbols).split_at(buckets))
        }
    }

    /// The address of what the module itself exports as `name`.
    pub fn definition(&self, name: &CStr) -> Option<usize> {
        if let Some(table) = self.gnu_table() {
            let hash = elf::gnu_hash(name.to_bytes());
            let first = table.buckets[(hash as usize).checked_rem(table.buckets.len())?];
            let mut candidates = table.chain(first).filter(|(_, found)| found | 1 == hash | 1);
            return candidates.find_map(|(index, _)| self.address_if_named(index, name));
        }
        let (buckets, next) = self.old_table()?;
        let first = buckets[(elf::hash(name.to_bytes()) as usize).checked_rem(buckets.len())?];
        let chain = std::iter::successors(Some(first), |&index| next.get(index as usize).copied());
        chain.take_while(|&index| index != 0).find_map(|index| self.address_if_named(index as usize, name))
    }

    fn address_if_named(&self, index: usize, name: &CStr) -> Option<usize> {
        let symbols = self.symbols()?;
        // SAFETY: the index is from a hash table, and the table of versions has an entry for each symbol.
        let (symbol, version) =
            unsafe { (symbols.get(index), self.table(DT_VERSYM).map_or(0, |table| *(table as *const u16).add(index))) };
        if symbol.st_shndx == 0 || version & HIDDEN_VERSION != 0 || symbols.name(symbol) != name {
            return None;
        }
        let address = self.base.wrapping_add(symbol.st_value as usize);
        if symbol.st_info & 15 != elf::STT_GNU_IFUNC.0 {
            return Some(address);
        }
        // SAFETY: such a symbol is a function that chooses the real one, and this is how the loader calls it.
        unsafe {
            let choose = std::mem::transmute::<usize, unsafe extern "C" fn(c_ulong, usize) -> usize>(address);
            Some(choose(libc::getauxval(libc::AT_HWCAP), 0)).filter(|&chosen| chosen != 0)
        }
    }

    /// The name of the exported function that holds `address`. This goes through all of the module's symbols.
    pub fn function_at(&self, address: usize) -> Option<&CStr> {
        let indices = match self.gnu_table() {
            Some(table) => table.first_hashed..table.chain(*table.buckets.iter().max()?).last()?.0 + 1,
            None => 1..self.old_table()?.1.len(),
        };
        let (symbols, offset) = (self.symbols()?, address.wrapping_sub(self.base) as u64);
        // SAFETY: the indices are from a hash table.
        let mut all = indices.map(|index| unsafe { symbols.get(index) });
        let holder = all.find(|symbol| {
            let is_function = symbol.st_shndx != 0 && symbol.st_info & 15 == elf::STT_FUNC.0;
            is_function && offset.wrapping_sub(symbol.st_value) < symbol.st_size
        });
        holder.map(|symbol| symbols.name(symbol))
    }
}

/// The definition that one of our exports stands in front of: that of the first later module, as in a preload, or else
/// of the last earlier one, which is the C library. Any process may come here, so nothing is allocated.
pub fn next_in_load_order(name: &CStr) -> Option<usize> {
    let (mut found, mut is_past_us) = (None, false);
    for_each_module(|module, _| {
        if module.is_own() {
            is_past_us = true;
        } else if let Some(address) = module.definition(name) {
            found = Some(address);
            if is_past_us {
                return ControlFlow::Break(());
            }
        }
        ControlFlow::Continue(())
    });
    found
}

/// A symbol as its programmer wrote it, if it is C++ and the process has that language's runtime.
pub fn demangled(symbol: &CStr) -> String {
    type Demangle = unsafe extern "C" fn(*const c_char, *mut c_char, *mut usize, *mut c_int) -> *mut c_char;
    let demangle = super::first_definition(c"__cxa_demangle").filter(|_| symbol.to_bytes().starts_with(b"_Z"));
    // SAFETY: `__cxa_demangle` has this signature, and returns null or a string in malloc's memory.
    unsafe {
        let readable = demangle.map_or(null_mut(), |demangle| {
            std::mem::transmute::<usize, Demangle>(demangle)(symbol.as_ptr(), null_mut(), null_mut(), &mut 0)
        });
        let text = if readable.is_null() { symbol } else { CStr::from_ptr(readable) }.to_string_lossy().into_owned();
        libc::free(readable.cast());
        text
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::os::loader::with_loaded;

    #[test]
    fn lookups_agree_with_the_loaders() {
        // These have several versions, a function that chooses the real one, and neither.
        for name in [c"pthread_cond_wait", c"realpath", c"strlen", c"getppid", c"no_such_function"] {
            // SAFETY: the name is a C string.
            let expected = unsafe { libc::dlsym(libc::RTLD_NEXT, name.as_ptr()) } as usize;
            assert_eq!(next_in_load_order(name).unwrap_or(0), expected, "{name:?}");
        }
    }

    #[test]
    fn an_address_inside_a_function_has_its_name() {
        let address = next_in_load_order(c"getloadavg").unwrap();
        let name = with_loaded(|loaded| loaded.around(address)?.function_at(address + 4).map(CStr::to_owned));
        assert_eq!(name.as_deref(), Some(c"getloadavg"));
    }
}
