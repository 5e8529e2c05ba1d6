//! The modules whose symbols every other module sees: those that came with the program, and those that were opened, or
//! opened again, with `RTLD_GLOBAL`.
//!
//! No function tells the latter, so the list is read from glibc's description of the program, its `link_map`. The part
//! that is used has had one layout since glibc 2.1, but not one place; it is found by values that are known.

use super::{Loaded, ModuleId};
use crate::os::memory::{CheckedMemory, Memory};
use object::elf::DT_DEBUG;

const WORD: usize = size_of::<usize>();
/// `r_map` in `struct r_debug`, and `l_name` in `struct link_map`, which are public.
const FIRST_MAP: usize = WORD;
const NAME: usize = WORD;
/// `l_phdr` lies among the first words of a `link_map`. It is followed by `l_entry`, `l_phnum` and `l_searchlist`.
const SEARCHED_WORDS: usize = 128;
const HEADER_COUNT: usize = 2 * WORD;
const LIST: usize = 3 * WORD;
const LIST_LENGTH: usize = 4 * WORD;

impl Loaded {
    /// In the order in which the loader searches them.
    pub(super) fn global_scope(&self) -> Vec<ModuleId> {
        let at_start = self.members().iter().filter(|member| self.came_at_start(member));
        let mut scope: Vec<_> = at_start.map(|member| member.id).collect();
        for name_address in self.names_in_search_list().unwrap_or_default() {
            let member = self.members().iter().find(|member| member.name_address == name_address);
            scope.extend(member.filter(|member| !self.came_at_start(member)).map(|member| member.id));
        }
        scope
    }

    /// Another thread may be replacing the list, so every read is checked, and what is read is only compared.
    fn names_in_search_list(&self) -> Option<Vec<usize>> {
        let (program, memory) = (self.program(), CheckedMemory::anywhere());
        let map = memory.word(program.dynamic_values(DT_DEBUG).next()?.checked_add(FIRST_MAP)?)?;
        let mut words = (0..SEARCHED_WORDS).map(|index| map + index * WORD);
        let headers = words.find(|&at| memory.word(at) == Some(program.headers().as_ptr() as usize))?;
        let header_count = usize::from(u16::from_ne_bytes(memory.array(headers + HEADER_COUNT)?));
        let (list, length) = (memory.word(headers + LIST)?, u32::from_ne_bytes(memory.array(headers + LIST_LENGTH)?));
        if header_count != program.headers().len() || memory.word(list)? != map {
            return None;
        }
        let maps = (0..self.members().len().min(length as usize)).filter_map(|index| memory.word(list + index * WORD));
        Some(maps.filter_map(|map| memory.word(map.checked_add(NAME)?)).collect())
    }
}

#[cfg(test)]
mod tests {
    use crate::os::loader::{first_definition, with_loaded};

    #[test]
    fn a_library_joins_the_scope_when_it_is_opened_again_as_global() {
        let name = c"ns_initparse";
        // SAFETY: the library is glibc's, and its constructors do nothing.
        let open =
            |mode| assert!(!unsafe { libc::dlopen(c"libresolv.so.2".as_ptr(), libc::RTLD_NOW | mode) }.is_null());
        open(libc::RTLD_LOCAL);
        let address = with_loaded(|loaded| loaded.members().iter().find_map(|member| member.definition(name)));
        assert_eq!((address.is_some(), first_definition(name)), (true, None));
        open(libc::RTLD_GLOBAL);
        assert_eq!(first_definition(name), address);
    }
}
