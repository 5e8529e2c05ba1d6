//! Ledgers and profiles as earlier and later versions write them.

use crate::samples::varied;
use crate::text_of;
use fpmpi_profile::ledger::Ledger;
use fpmpi_profile::ledger::layout::{FACT, Header, Partner, Record, SiteCounters, record_word};
use fpmpi_profile::merge::Partial;
use fpmpi_profile::model::{Ending, Finding, FindingKind, Gather, Kind, Profile, SyncMethod, VolumeLayout};
use fpmpi_profile::synthetic::{Builder, profile};
use serde_json::json;
use std::mem::offset_of;

/// A ledger taken apart.
struct Parts {
    header: Vec<u8>,
    /// Kinds and payloads.
    records: Vec<(u32, Vec<u8>)>,
}

impl Parts {
    fn of(ledger: Builder) -> Self {
        let bytes = ledger.bytes();
        let (header, mut rest) = bytes.split_at(size_of::<Header>());
        let mut records = Vec::new();
        while let Some((word, after)) = rest.split_first_chunk() {
            let word = u64::from_ne_bytes(*word);
            let (payload, after) = after.split_at(word as u32 as usize);
            records.push(((word >> 32) as u32, payload.to_vec()));
            rest = after;
        }
        Self { header: header.to_vec(), records }
    }

    fn set(&mut self, offset: usize, value: usize) {
        self.header[offset..offset + 8].copy_from_slice(&(value as u64).to_ne_bytes());
    }

    fn payloads(&mut self, wanted: impl Fn(u32) -> bool) -> impl Iterator<Item = &mut Vec<u8>> {
        self.records.iter_mut().filter(move |(kind, _)| wanted(*kind)).map(|(_, payload)| payload)
    }

    fn replace_in_facts(&mut self, old: &str, new: &str) {
        for json in self.payloads(|kind| kind == FACT) {
            *json = str::from_utf8(json).unwrap().replace(old, new).into_bytes();
        }
    }

    fn read(mut self) -> Partial {
        for json in self.payloads(|kind| kind == FACT) {
            json.resize(json.len().next_multiple_of(8), b' ');
        }
        let framed = |(kind, payload): &(u32, Vec<u8>)| {
            [&record_word(*kind, payload.len() as u32).to_ne_bytes(), &payload[..]].concat()
        };
        let records: Vec<u8> = self.records.iter().flat_map(framed).collect();
        self.set(offset_of!(Header, used), self.header.len() + records.len());
        Partial::from_ledger(&Ledger::parse(&[self.header, records].concat()).unwrap())
    }
}

#[test]
fn words_records_and_facts_of_a_later_version_change_nothing() {
    let mut ledger = varied(0);
    ledger.record(|partner: &Partner| {
        partner.route.set(99);
        partner.messages.set(5);
    });
    let mut parts = Parts::of(ledger);
    parts.header.extend([0xee; 24]);
    parts.set(offset_of!(Header, header_bytes), parts.header.len());
    for payload in parts.payloads(|kind| kind != FACT) {
        payload.extend([0xee; 16]);
    }
    parts.replace_in_facts(r#""id":"#, r#""colour":[1,{}],"id":"#);
    parts.records.insert(1, (FACT, br#"{"weather":{"rain":true}}"#.to_vec()));
    parts.records.insert(1, (4000, vec![0xee; 40]));
    assert_eq!(parts.read(), varied(0).partial());
}

#[test]
fn words_that_an_earlier_version_lacks_are_zero() {
    let cut = offset_of!(SiteCounters, bytes_sent);
    let (mut short, mut zeroed) = (Parts::of(varied(0)), Parts::of(varied(0)));
    for payload in short.payloads(|kind| kind == SiteCounters::KIND) {
        payload.truncate(cut);
    }
    for payload in zeroed.payloads(|kind| kind == SiteCounters::KIND) {
        payload[cut..].fill(0);
    }
    let short = short.read();
    assert_eq!(short, zeroed.read());
    assert_ne!(short, varied(0).partial());
}

#[test]
fn unknown_values_in_a_ledger_read_as_other() {
    let mut parts = Parts::of(varied(0));
    parts.set(offset_of!(Header, ending), 99);
    parts.replace_in_facts(r#""kind":"synchronizing""#, r#""kind":"telepathic""#);
    parts.replace_in_facts(r#""sync_method":"batch""#, r#""sync_method":"oracle""#);
    let profile = parts.read().finish();
    assert_eq!(profile.ranks[0].unfinished.as_ref().unwrap().ending, Ending::Other);
    assert_eq!((profile.routines["MPI_Barrier"].kind, profile.routines["MPI_Barrier"].calls.sum), (Kind::Other, 2));
    assert_eq!((profile.complete, profile.job.options.sync_method), (false, SyncMethod::Other));
}

#[test]
fn a_profile_of_a_later_version_is_read() {
    let mut known = profile((0..4).map(varied));
    known.analysis.findings = vec![Finding { summary: "The moon was full.".into(), ..Finding::default() }];
    let mut json = serde_json::to_value(&known).unwrap();
    json["weather"] = json!({"rain": true});
    json["ranks"][0]["weather"] = json!([1, 2]);
    json["analysis"]["findings"][0]["kind"] = json!("full_moon");
    json["job"]["options"]["gather"] = json!("pigeon");
    json["job"]["options"]["volume_layout"] = json!("spiral");
    let later: Profile = serde_json::from_value(json).unwrap();
    assert_eq!(later.analysis.findings[0].kind, FindingKind::Other);
    assert_eq!((later.job.options.gather, later.job.options.volume_layout), (Gather::Other, VolumeLayout::Other));
    assert_eq!((&later.ranks, &later.routines), (&known.ranks, &known.routines));
    assert!(text_of(&later).contains("The moon was full."));
}
