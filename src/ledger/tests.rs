use super::*;
use fpmpi_profile::ledger::layout::{Partner, Process, ending};
use fpmpi_profile::ledger::units::Peer;
use fpmpi_profile::ledger::{self as reader, places};
use std::path::Path;

impl Ledger {
    /// That of rank 0 of a large job, in a file under `directory` or else in memory.
    pub fn for_tests(directory: Option<&Path>) -> Self {
        let places = Vec::from_iter(directory.and_then(|directory| LedgerPath::new(directory, 1, 0)));
        let ledger = Self::create(places, |_, error| panic!("{error}")).unwrap();
        ledger.header.ranks.set(1 << 20);
        set_instant(&ledger.header.origin, Reading::now());
        ledger.append_fact(&Fact::Process(Process::default()));
        set_instant(&ledger.header.start, Reading::now());
        ledger.stamp();
        ledger.header.magic.set(layout::MAGIC);
        ledger
    }

    pub fn read_back(&self) -> reader::Ledger {
        let mut bytes = Vec::new();
        self.copy_to(&mut bytes, ending::FINALIZE, 0).unwrap();
        reader::Ledger::parse(&bytes).unwrap()
    }

    fn add_partners(&self, count: u64) {
        for peer in 0..count {
            self.append(|partner: &Partner| partner.peer.set(Peer(peer))).messages.add(peer);
        }
    }
}

#[test]
fn records_of_many_threads_and_segments_are_all_in_the_file_and_in_a_copy() {
    let directory = tempfile::tempdir().unwrap();
    let ledger = Ledger::for_tests(Some(&directory.path().join("live")));
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| ledger.add_partners(5000));
        }
    });
    assert!(ledger.header.used.get() > 4 * SMALLEST_SEGMENT);
    let file = directory.path().join("live").join(places::file_name(1, 0, std::process::id()));
    for read in [reader::Ledger::open(&file).unwrap(), ledger.read_back()] {
        assert_eq!(read.totals().messages, 4 * (0..5000).sum::<u64>());
    }
}

#[test]
fn a_file_that_cannot_grow_leaves_the_copy_whole() {
    let directory = tempfile::tempdir().unwrap();
    let ledger = Ledger::for_tests(Some(&directory.path().join("live")));
    ledger.file.as_ref().unwrap().remove();
    ledger.add_partners(5000);
    assert_ne!(ledger.header.flags.get() & flag::FILE_SHORT, 0);
    let copy = ledger.read_back();
    assert_eq!((copy.totals().messages, copy.facts.flags & flag::FILE_SHORT), ((0..5000).sum(), 0));
}

#[test]
fn a_copy_has_its_own_ending() {
    let ledger = Ledger::for_tests(None);
    assert_eq!((ledger.read_back().facts.ending, ledger.header.ending.get()), (None, ending::NONE));
}

#[test]
fn an_address_has_one_module_and_its_offset() {
    let (ledger, address) = (Ledger::for_tests(None), set_instant as *const () as usize);
    let (module, offset) = ledger.locate(address);
    assert_eq!((module, ledger.locate(address + 1)), (1, (1, offset + 1)));
    assert_eq!((ledger.locate(0), ledger.locate(UNKNOWN_CALLERS)), ((0, 0), (0, 1)));
}
