//! The unwind tables of a loaded module, as bytes.

use super::modules::Module;

impl Module<'_> {
    /// Its `.eh_frame_hdr`, which is an index of `.eh_frame` by address.
    pub fn unwind_index(&self) -> Option<&[u8]> {
        let range = self.segments(libc::PT_GNU_EH_FRAME).next()?;
        self.bytes_from(range.start)?.get(..range.len())
    }

    /// The bytes from `address` to the end of the readable segment that holds it.
    pub fn bytes_from(&self, address: usize) -> Option<&[u8]> {
        let loaded =
            self.headers.iter().filter(|header| header.p_type == libc::PT_LOAD).zip(self.segments(libc::PT_LOAD));
        let mut readable = loaded.filter(|(header, _)| header.p_flags & libc::PF_R != 0);
        let (_, segment) = readable.find(|(_, segment)| segment.contains(&address))?;
        // SAFETY: the module stays loaded while `self` exists.
        Some(unsafe { std::slice::from_raw_parts(address as *const u8, segment.end - address) })
    }
}
