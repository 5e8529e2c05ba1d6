//! One thread's copy of the communicators that it uses, and of their ranks, so that it needs no lock to find them.

use crate::abi::arguments::Scope;
use crate::objects::{COMMUNICATORS, Comm, EPOCHS, EpochSeen};
use crate::os::stack::on_own_stack;
use fpmpi_profile::ledger::layout::Partner;
use fpmpi_profile::ledger::units::Peer;
use rustc_hash::FxHashMap;
use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

/// What one rank argument stands for.
#[derive(Clone, Copy)]
pub struct KnownPeer {
    /// As a peer of the ledger.
    pub peer: Peer,
    /// The record of sends to it or, on a window, of one-sided calls with it as their target.
    pub partner: Option<&'static Partner>,
}

/// The ranks that a thread has named on one communicator, window or file.
pub struct Peers {
    pub comm: Arc<Comm>,
    by_rank: RefCell<FxHashMap<i32, KnownPeer>>,
}

impl Peers {
    #[inline]
    pub fn get(&self, rank: i32) -> KnownPeer {
        if let Some(known) = self.by_rank.borrow().get(&rank) {
            return *known;
        }
        if self.comm.is_like_world {
            return KnownPeer { peer: self.comm.peer_of(rank), partner: None };
        }
        self.translate(rank)
    }

    #[cold]
    fn translate(&self, rank: i32) -> KnownPeer {
        on_own_stack(|| {
            let known = KnownPeer { peer: self.comm.peer_of(rank), partner: None };
            self.set(rank, known);
            known
        })
    }

    /// This may allocate, so it needs the library's own stack.
    pub fn set(&self, rank: i32, known: KnownPeer) {
        self.by_rank.borrow_mut().insert(rank, known);
    }
}

#[derive(Default)]
pub struct KnownComms(RefCell<FxHashMap<Scope, (EpochSeen, Rc<Peers>)>>);

impl KnownComms {
    /// The communicator behind a tidied handle, if we saw it made and it has not been freed.
    pub fn get(&self, scope: Scope) -> Option<Rc<Peers>> {
        if scope == Scope::None {
            return None;
        }
        match self.0.borrow().get(&scope) {
            Some((epoch, peers)) if epoch.is_current() => return Some(peers.clone()),
            _ => {}
        }
        on_own_stack(|| self.look_up(scope))
    }

    fn look_up(&self, scope: Scope) -> Option<Rc<Peers>> {
        let (epoch, known) = (EPOCHS.of(scope.handle()).seen(), &mut *self.0.borrow_mut());
        let earlier = known.remove(&scope).map(|(_, peers)| peers);
        if known.len() == known.capacity() {
            // Lets go of freed communicators before the table grows.
            known.retain(|_, (epoch, _)| epoch.is_current());
        }
        let comm = COMMUNICATORS.known(scope)?;
        let peers = match earlier {
            Some(peers) if Arc::ptr_eq(&peers.comm, &comm) => peers,
            _ => Rc::new(Peers { comm, by_rank: RefCell::default() }),
        };
        known.insert(scope, (epoch, peers.clone()));
        Some(peers)
    }
}
