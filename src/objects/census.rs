//! Counts the communicators, windows and datatypes that each call site has made and nobody has freed.

use crate::abi::Handle;
use crate::collectors::{self, OwnFrame};
use crate::guard::unnoticed;
use crate::ledger::Ledger;
use crate::os::clock;
use crate::os::lock::Mutex;
use crate::routines::RoutineId;
use fpmpi_profile::ledger::checks::HandlePile;
use rustc_hash::{FxBuildHasher, FxHashMap};

/// Past these, further handles and sites are not counted, which bounds the memory.
const MAX_HANDLES: usize = 1 << 16;
const MAX_PILES: usize = 1 << 10;

/// One site may serve many of the user's lines, as those of mpi4py and of Fortran's bindings do. So while a pile of at
/// least this size grows, the call path of each new handle is looked up.
const NOTABLE_PILE: u64 = 16;
/// It counts as growing for this many handles after each new record, and until it has cost this many look-ups.
const GROWING_FOR: u32 = 8;
const MAX_LOOK_UPS: u32 = 2000;

pub static CENSUS: Census = Census(Mutex::new(Tables {
    piles: Vec::new(),
    by_caller: FxHashMap::with_hasher(FxBuildHasher),
    live: FxHashMap::with_hasher(FxBuildHasher),
}));

pub struct Census(Mutex<Tables>);

/// A handle, with one of `handle_kind`.
pub type Object = (u64, Handle);

/// The call that has made a handle, and has not yet returned to `caller`.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Maker {
    pub routine: RoutineId,
    pub caller: usize,
}

struct Tables {
    piles: Vec<Pile>,
    by_caller: FxHashMap<Maker, usize>,
    /// Each with its pile, and its call path or 0.
    live: FxHashMap<Object, (usize, u32)>,
}

struct Pile {
    record: &'static HandlePile,
    live_by_path: FxHashMap<u32, u64>,
    growing_for: u32,
    look_ups: u32,
}

impl Tables {
    fn forget(&mut self, (pile, path): (usize, u32)) {
        let pile = &mut self.piles[pile];
        pile.record.live.set(pile.record.live.get() - 1);
        if let Some(live) = pile.live_by_path.get_mut(&path) {
            *live -= 1;
        }
    }

    fn enter(&mut self, object: Object, index: usize, path: u32) {
        // A datatype may be committed twice, and a handle may have been freed out of our sight.
        if let Some(earlier) = self.live.insert(object, (index, path)) {
            self.forget(earlier);
        }
        let pile = &mut self.piles[index];
        let record = pile.record;
        record.live.add(1);
        pile.growing_for = pile.growing_for.saturating_sub(1);
        if record.live.get() > record.most.get() {
            record.most.set(record.live.get());
            record.most_ticks.set(clock::ticks());
            pile.growing_for = GROWING_FOR;
        }
        if path != 0 {
            pile.look_ups += 1;
            *pile.live_by_path.entry(path).or_default() += 1;
            let leader = pile.live_by_path.iter().max_by_key(|(_, live)| **live);
            record.path.set(leader.map_or(path, |(path, _)| *path).into());
        }
    }
}

impl Pile {
    fn wants_path(&self) -> bool {
        self.growing_for > 0 && self.record.live.get() >= NOTABLE_PILE && self.look_ups < MAX_LOOK_UPS
    }
}

impl Census {
    /// This must be called on the program's stack, which it may walk.
    #[inline(never)]
    pub fn made(&self, ledger: &Ledger, object: Object, maker: Maker) {
        {
            let mut tables = self.0.lock();
            let known = tables.by_caller.get(&maker).copied();
            if tables.live.len() >= MAX_HANDLES || (known.is_none() && tables.piles.len() >= MAX_PILES) {
                return;
            }
            let has_room = tables.live.len() < tables.live.capacity();
            if let Some(index) = known.filter(|&index| has_room && !tables.piles[index].wants_path()) {
                return tables.enter(object, index, 0);
            }
        }
        let frame = OwnFrame::here();
        unnoticed(|| self.made_slowly(ledger, object, maker, &frame));
    }

    /// Locating code takes the loader's lock, which comes before ours.
    fn made_slowly(&self, ledger: &Ledger, object: Object, maker: Maker, frame: &OwnFrame) {
        let known = self.0.lock().by_caller.get(&maker).copied();
        let index = known.unwrap_or_else(|| {
            let (module, offset) = ledger.locate(maker.caller);
            ledger.describe_routine(maker.routine);
            let record = ledger.append(|record: &HandlePile| {
                record.kind.set(object.0);
                record.routine.set(maker.routine as u64);
                record.module.set(module);
                record.offset.set(offset);
            });
            let mut tables = self.0.lock();
            tables.piles.push(Pile { record, live_by_path: FxHashMap::default(), growing_for: 0, look_ups: 0 });
            let index = tables.piles.len() - 1;
            *tables.by_caller.entry(maker).or_insert(index)
        });
        let wanting = Some(&self.0.lock().piles[index]).filter(|pile| pile.wants_path()).map(|pile| pile.record);
        let path = wanting.and_then(|record| {
            let site = [&record.routine, &record.module, &record.offset].map(|word| word.get());
            collectors::get()?.path_above(frame, site, maker.caller)
        });
        self.0.lock().enter(object, index, path.unwrap_or(0));
    }

    pub fn freed(&self, object: Object) {
        let mut tables = self.0.lock();
        if let Some(entry) = tables.live.remove(&object) {
            tables.forget(entry);
        }
    }
}
