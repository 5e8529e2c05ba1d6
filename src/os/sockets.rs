//! How much has gone through the program's TCP connections, and which other networks its node has.

use super::thread_io;
use rustix::process::{PidfdFlags, PidfdGetfdFlags, getpid, pidfd_getfd, pidfd_open};
use std::fs;
use std::mem::ManuallyDrop;
use std::net::TcpStream;
use std::os::fd::{AsRawFd, FromRawFd};
use std::os::unix::ffi::OsStrExt;

/// One connection's totals since it was made.
pub struct Connection {
    /// Tells it from every other socket.
    pub inode: u64,
    pub is_within_node: bool,
    pub bytes_sent: u64,
    pub bytes_received: u64,
}

/// The start of `struct tcp_info` in linux/tcp.h, up to its counts of bytes. glibc's stops before the counts.
#[derive(Default)]
#[repr(C)]
struct TcpInfo {
    earlier: [u64; 15],
    bytes_acked: u64,
    bytes_received: u64,
}

fn describe(socket: &TcpStream, inode: u64) -> Option<Connection> {
    let (mut info, mut length) = (TcpInfo::default(), size_of::<TcpInfo>() as libc::socklen_t);
    // SAFETY: the option fills at most `length` bytes, and any other kind of descriptor gives an error.
    let code = unsafe {
        libc::getsockopt(socket.as_raw_fd(), libc::IPPROTO_TCP, libc::TCP_INFO, (&raw mut info).cast(), &raw mut length)
    };
    if code != 0 {
        return None;
    }
    let (own, peer) = (socket.local_addr().ok()?.ip(), socket.peer_addr().ok()?.ip());
    Some(Connection {
        inode,
        is_within_node: own == peer || peer.to_canonical().is_loopback(),
        bytes_sent: info.bytes_acked,
        bytes_received: info.bytes_received,
    })
}

/// The program's descriptors that are sockets, with their inodes.
fn sockets() -> impl Iterator<Item = (i32, u64)> {
    thread_io::descriptors().into_iter().filter_map(|descriptor| {
        let target = thread_io::target_of(descriptor)?;
        let inode = str::from_utf8(target.as_os_str().as_bytes().strip_prefix(b"socket:[")?).ok()?;
        Some((descriptor as i32, inode.strip_suffix(']')?.parse().ok()?))
    })
}

/// The connections, for a thread that shares the program's descriptors.
pub fn connections() -> Vec<Connection> {
    // SAFETY: the descriptor is only asked about, and is not closed.
    let borrow = |descriptor| ManuallyDrop::new(unsafe { TcpStream::from_raw_fd(descriptor) });
    sockets().filter_map(|(descriptor, inode)| describe(&borrow(descriptor), inode)).collect()
}

/// The same for a thread with descriptors of its own, which holds a copy of each socket for a moment. Before Linux 5.6,
/// and under a filter of system calls, it finds none.
pub fn connections_from_outside() -> Vec<Connection> {
    if super::sampling::is_filtered() {
        return Vec::new();
    }
    let Ok(process) = pidfd_open(getpid(), PidfdFlags::empty()) else { return Vec::new() };
    let copy = |descriptor| pidfd_getfd(&process, descriptor, PidfdGetfdFlags::empty()).ok().map(TcpStream::from);
    sockets().filter_map(|(descriptor, inode)| describe(&copy(descriptor)?, inode)).collect()
}

/// The name of an RDMA device that has an active port.
pub fn active_rdma_device() -> Option<Vec<u8>> {
    let directory = fs::File::open("/sys/class/infiniband").ok()?;
    let entries = rustix::fs::Dir::new(directory).ok()?.map_while(Result::ok);
    let mut names = entries.filter_map(|entry| entry.file_name().to_str().ok().map(str::to_owned));
    let is_active = |name: &String, port: u32| {
        let state = fs::read_to_string(format!("/sys/class/infiniband/{name}/ports/{port}/state"));
        state.is_ok_and(|state| state.trim_end().ends_with(": ACTIVE"))
    };
    names.find(|name| (1..=2).any(|port| is_active(name, port))).map(String::into_bytes)
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::io::{Read, Write};
    use std::net::TcpListener;

    #[test]
    fn both_ends_of_a_connection_have_its_bytes() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let mut client = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
        client.write_all(&[1; 4321]).unwrap();
        let (mut server, _) = listener.accept().unwrap();
        server.read_exact(&mut [0; 4321]).unwrap();
        // The answer acknowledges them, and the opening counts as one more.
        server.write_all(&[1]).unwrap();
        client.read_exact(&mut [0]).unwrap();
        let found = connections();
        assert!(found.iter().any(|end| (end.bytes_sent, end.is_within_node) == (4322, true)));
        assert!(found.iter().any(|end| end.bytes_received == 4321));
    }
}
