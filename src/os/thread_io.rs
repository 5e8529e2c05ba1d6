//! What /proc tells of a thread's I/O, and of the program's descriptors. Nothing here touches a file system of the
//! program's, which might hang.

use super::memory::Memory;
use fpmpi_profile::ledger::units::Nanos;
use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

/// The unit of a thread's times in /proc.
const TICK_NS: Nanos = Nanos(10_000_000);

/// A thread's totals since it began.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct IoCounts {
    pub writes: u64,
    pub bytes_written: u64,
    pub reads: u64,
    pub bytes_read: u64,
}

fn field(text: &str, name: &str) -> Option<u64> {
    text.lines().find_map(|line| line.strip_prefix(name)?.trim().parse().ok())
}

/// `None` if the kernel does not count.
pub fn counts(thread: u32) -> Option<IoCounts> {
    let text = fs::read_to_string(format!("/proc/self/task/{thread}/io")).ok()?;
    let [writes, bytes_written, reads, bytes_read] =
        ["syscw:", "wchar:", "syscr:", "rchar:"].map(|name| field(&text, name));
    Some(IoCounts { writes: writes?, bytes_written: bytes_written?, reads: reads?, bytes_read: bytes_read? })
}

/// A thread's time in the kernel.
pub fn system_ns(thread: u32) -> Option<Nanos> {
    let stat = fs::read(format!("/proc/self/task/{thread}/stat")).ok()?;
    // proc(5): the name, which may hold anything, ends at the last bracket. It is field 2, and the time is field 15.
    let after_name = str::from_utf8(stat.rsplit(|byte| *byte == b')').next()?).ok()?;
    Some(TICK_NS * after_name.split_whitespace().nth(12)?.parse::<u64>().ok()?)
}

/// What a blocked thread waits for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Awaited {
    /// A call that reads, writes or closes this descriptor, which may be a pipe or a socket.
    Descriptor(u32),
    /// A call that opens, examines, makes or removes a file by its name.
    FileByName,
    Other,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Blocked {
    pub awaited: Awaited,
    pub stack_pointer: usize,
    /// The instruction after the system call.
    pub address: usize,
}

/// `None` while the thread is running or ready to.
pub fn blocked(thread: u32) -> Option<Blocked> {
    parse_blocked(&fs::read_to_string(format!("/proc/self/task/{thread}/syscall")).ok()?)
}

/// The line has the call's number, its arguments if it is in one, the stack pointer and the address.
fn parse_blocked(line: &str) -> Option<Blocked> {
    use libc::*;
    let mut words = line.split_whitespace();
    let number: c_long = words.next()?.parse().ok()?;
    let values: Vec<_> = words.map_while(|word| usize::from_str_radix(word.strip_prefix("0x")?, 16).ok()).collect();
    let &[stack_pointer, address] = values.last_chunk()?;
    #[allow(non_upper_case_globals)]
    let awaited = match number {
        SYS_read | SYS_write | SYS_pread64 | SYS_pwrite64 | SYS_readv | SYS_writev | SYS_preadv | SYS_pwritev
        | SYS_fsync | SYS_fdatasync | SYS_ftruncate | SYS_fallocate | SYS_close | SYS_getdents64 | SYS_flock => {
            Awaited::Descriptor(values[0] as u32)
        }
        SYS_openat | SYS_statx | SYS_mkdirat | SYS_unlinkat | SYS_renameat2 | SYS_faccessat | SYS_msync | SYS_sync => {
            Awaited::FileByName
        }
        #[cfg(target_arch = "x86_64")]
        SYS_open | SYS_creat | SYS_stat | SYS_lstat | SYS_newfstatat | SYS_access | SYS_mkdir | SYS_unlink
        | SYS_rename | SYS_renameat => Awaited::FileByName,
        _ => Awaited::Other,
    };
    Some(Blocked { awaited, stack_pointer, address })
}

/// The descriptors in the program's table. `/proc/self` shows those to every thread.
pub fn descriptors() -> Vec<u32> {
    super::files::numbers_in(c"/proc/self/fd")
}

/// What one of them leads to: a path, or a word such as `socket:[4711]`.
pub fn target_of(descriptor: u32) -> Option<PathBuf> {
    fs::read_link(format!("/proc/self/fd/{descriptor}")).ok()
}

/// Where in its file one of them stands, and whether it is open for writing.
pub fn position_and_mode_of(descriptor: u32) -> Option<(u64, bool)> {
    let info = fs::read_to_string(format!("/proc/self/fdinfo/{descriptor}")).ok()?;
    // The flags are in octal, and their last digit is the mode of access.
    Some((field(&info, "pos:")?, field(&info, "flags:")? % 10 != 0))
}

/// The process's memory, read through the kernel. That is safe while another thread changes or unmaps it.
pub struct ChangingMemory(File);

impl ChangingMemory {
    pub fn open() -> Option<Self> {
        File::open("/proc/self/mem").ok().map(Self)
    }
}

impl Memory for ChangingMemory {
    fn read(&self, address: usize, bytes: &mut [u8]) -> Option<()> {
        self.0.read_exact_at(bytes, address as u64).ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_blocked_call_gives_its_descriptor_and_its_place() {
        let line = format!("{} 0x7 0x1 0x2 0x3 0x4 0x5 0x7ffc10 0x7f20\n", libc::SYS_fsync);
        let expected = Blocked { awaited: Awaited::Descriptor(7), stack_pointer: 0x7ffc10, address: 0x7f20 };
        assert_eq!((parse_blocked(&line), parse_blocked("running\n")), (Some(expected), None));
        assert_eq!(parse_blocked("-1 0x7ffc10 0x7f20\n"), Some(Blocked { awaited: Awaited::Other, ..expected }));
    }
}
