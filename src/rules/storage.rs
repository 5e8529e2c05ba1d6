//! Data that goes to or comes from a file or a packed buffer.

use super::requests;
use super::{Data, Posting};
use crate::abi::arguments::Scope;
use crate::abi::status::StatusArgument;
use crate::objects::requests::{Pending, State};
use crate::os::lock::Mutex;
use crate::os::stack::on_own_stack;
use crate::record::{Done, Rule, ThreadState, Volume};
use std::collections::BTreeMap;

/// The size asked for by each file's split read, of which a file has at most one.
static SPLIT_READS: Mutex<BTreeMap<usize, u64>> = Mutex::new(BTreeMap::new());

#[derive(Clone, Copy)]
enum Direction {
    Out(Data),
    Unpack(Data),
    Read(Data),
    BeginRead(Data),
    EndRead,
}

#[derive(Clone, Copy)]
pub struct Transfer<'a> {
    file: Scope,
    direction: Direction,
    status: StatusArgument<'a>,
    posting: Posting<'a>,
}

fn transfer(file: Scope, direction: Direction) -> Transfer<'static> {
    Transfer { file, direction, status: StatusArgument::NONE, posting: Posting::Blocking }
}

pub fn pack(data: Data) -> Transfer<'static> {
    transfer(Scope::None, Direction::Out(data))
}

pub fn unpack(data: Data) -> Transfer<'static> {
    transfer(Scope::None, Direction::Unpack(data))
}

pub fn write(file: Scope, data: Data, posting: Posting<'_>) -> Transfer<'_> {
    Transfer { posting, ..transfer(file, Direction::Out(data)) }
}

pub fn read<'a>(file: Scope, room: Data, status: StatusArgument<'a>, posting: Posting<'a>) -> Transfer<'a> {
    Transfer { status, posting, ..transfer(file, Direction::Read(room)) }
}

pub fn begin_read(file: Scope, room: Data) -> Transfer<'static> {
    transfer(file, Direction::BeginRead(room))
}

pub fn end_read(file: Scope, status: StatusArgument<'_>) -> Transfer<'_> {
    Transfer { status, ..transfer(file, Direction::EndRead) }
}

impl Rule for Transfer<'_> {
    fn scope(&self, _: &ThreadState) -> Option<Scope> {
        Some(self.file)
    }

    fn statuses(&self) -> StatusArgument<'_> {
        self.status
    }

    fn after(&self, done: Done<'_>, (): ()) {
        if !done.succeeded() {
            return;
        }
        // A read may stop at the end of the file, and one of nothing may leave its status unset.
        let book_read =
            |room: u64| done.book(Volume::receiving(done.statuses.get(done.call.mpi(), 0).bytes().min(room)));
        match (self.direction, self.posting) {
            (Direction::Out(data), posting) => {
                let bytes = data.bytes(done);
                done.book(Volume::sending(bytes, 0));
                if let Posting::Started(request) = posting {
                    requests::begin(done.call, request, Pending { bytes, ..Pending::PLAIN });
                }
            }
            (Direction::Unpack(data), _) => done.book(Volume::receiving(data.bytes(done))),
            (Direction::Read(room), Posting::Started(request)) => {
                requests::begin(
                    done.call,
                    request,
                    Pending { state: State::READ, bytes: room.bytes(done), ..Pending::PLAIN },
                );
            }
            (Direction::Read(room), _) => book_read(room.bytes(done)),
            (Direction::BeginRead(room), _) => {
                on_own_stack(|| SPLIT_READS.lock().insert(self.file.handle(), room.bytes(done)));
            }
            (Direction::EndRead, _) => {
                book_read(on_own_stack(|| SPLIT_READS.lock().remove(&self.file.handle())).unwrap_or(0))
            }
        }
    }
}
