//! One rank's paths and functions, from its ledger.

use super::estimate::{Group, OffCpu, Unevenness, limit_queueing, share_out};
use super::frames::{FrameTable, Key, NO_CALLER, key_of};
use super::shares::{CallSums, ComputingSums, FunctionSums, Heaviest, Shares};
use crate::ledger::code::numbered;
use crate::ledger::code_layout::{Path, Weights};
use crate::ledger::layout::Word;
use crate::ledger::units::{Nanos, Ticks};
use crate::ledger::{Ledger, code_layout::omission};
use crate::merge::calls::{SiteFigures, Sums};
use crate::merge::rows::{Row, Sides, add};
use crate::model::SampleKind;
use std::collections::BTreeMap;

/// A site that is called less often, such as one that reads the input, has no say in the rank's role.
const REPEATED_CALLS: u64 = 4;

/// What a path has beside its [`CallSums`].
#[derive(Default)]
pub struct PathExtras {
    pub site: Key,
    pub node: Key,
    pub time_sampled_ns: Nanos,
    pub compute_sampled_ns: Nanos,
    pub previous: Heaviest,
}

#[derive(Default)]
pub struct RankCode {
    pub frame_table: FrameTable,
    pub shares: Shares,
    pub extras: BTreeMap<Key, PathExtras>,
    /// Of each of `shares.computing`: its kind, and how often the rank was found blocked there.
    pub kinds: BTreeMap<Key, (SampleKind, u64)>,
    pub role: u32,
}

/// A [`Path`] record with what follows from it.
struct Found<'a> {
    record: &'a Path,
    site: Key,
    node: Key,
    intervals: f64,
    intervals_ns: f64,
    off_cpu: OffCpu,
    unevenness: Option<Unevenness>,
}

pub fn site_key(frame: Key, routine: &str) -> Key {
    key_of((frame, routine))
}

pub fn path_key(site: Key, node: Key) -> Key {
    key_of((site, node))
}

impl RankCode {
    pub fn of(ledger: &Ledger, figures: &[SiteFigures], omissions: u64) -> Self {
        let mut rank = Self::default();
        let mut frames = BTreeMap::new();
        let mut frame = |frame_table: &mut FrameTable, module: &Word, offset: &Word| -> Key {
            let place = (module.get(), offset.get());
            *frames.entry(place).or_insert_with(|| frame_table.add_frame(ledger.frame(place.0, place.1)))
        };

        let mut sites = BTreeMap::<Key, (Key, Sums)>::new();
        for SiteFigures { counters, routine, sums, .. } in figures {
            let frame = frame(&mut rank.frame_table, &counters.module, &counters.offset);
            let site = sites.entry(site_key(frame, &routine.name)).or_insert((frame, Sums::default()));
            site.1.absorb(*sums, Sides::NONE);
        }
        let repeated = sites.iter().filter(|(_, (_, sums))| sums.calls >= REPEATED_CALLS).map(|(key, _)| key);
        rank.role = key_of(repeated.collect::<Vec<_>>()) as u32;

        let code = &ledger.records.code;
        let mut nodes = Vec::with_capacity(code.callers.len());
        let caller_of = |nodes: &[Key], number: &Word| numbered(nodes, number.get()).copied().unwrap_or(NO_CALLER);
        for caller in &code.callers {
            let frame = frame(&mut rank.frame_table, &caller.module, &caller.offset);
            nodes.push(rank.frame_table.add_node(caller_of(&nodes, &caller.caller), frame));
        }
        let mut groups = intervals_by_path(ledger);
        let off_cpu_of = |path: &Path| OffCpu {
            queued_ns: ledger.clock.ns(path.queued_ticks.get()),
            blocked_ns: ledger.clock.ns(path.blocked_ticks.get()),
        };
        let mut off_cpu = Vec::from_iter(code.paths.iter().map(off_cpu_of));
        limit_queueing(&mut off_cpu, ledger.most_queued_ns());
        let found: Vec<_> = ((1..).zip(&code.paths).zip(off_cpu))
            .map(|((number, record), off_cpu)| {
                let frame = frame(&mut rank.frame_table, &record.module, &record.offset);
                let groups = groups.remove(&number).unwrap_or_default();
                Found {
                    record,
                    site: site_key(frame, &ledger.routine(&record.routine).name),
                    node: rank.frame_table.add_node(caller_of(&nodes, &record.caller), frame),
                    intervals: groups.iter().map(|group| group.count).sum(),
                    intervals_ns: groups.iter().map(|group| group.ns).sum(),
                    off_cpu,
                    unevenness: Unevenness::of(&groups),
                }
            })
            .collect();

        let mut by_site = BTreeMap::<Key, Vec<&Found>>::new();
        for path in found.iter() {
            by_site.entry(path.site).or_default().push(path);
        }
        for (&site, &(frame, sums)) in &sites {
            let whole = CallSums {
                calls: sums.calls,
                time: sums.ns.into(),
                wait: sums.wait_ns.into(),
                compute: sums.compute_ns.into(),
                ..CallSums::default()
            };
            rank.shares.sites.insert(site, whole);
            match by_site.get(&site) {
                Some(paths) => rank.add_paths(ledger, sums, paths, &found),
                None if omissions & omission::PATHS_OFF != 0 => {}
                None => {
                    let node = rank.frame_table.add_node(NO_CALLER, frame);
                    rank.shares.paths.insert(path_key(site, node), CallSums { calls: 0, ..whole });
                    rank.extras.insert(path_key(site, node), PathExtras { site, node, ..PathExtras::default() });
                }
            }
        }

        let functions: Vec<_> =
            code.samples.iter().map(|at| frame(&mut rank.frame_table, &at.module, &at.offset)).collect();
        rank.add_functions(ledger, &functions, &found);
        for record in code.computing.iter().filter(|record| record.samples.get() > 0 || record.times_blocked.get() > 0)
        {
            let function = frame(&mut rank.frame_table, &record.module, &record.offset);
            let node = rank.frame_table.add_node(caller_of(&nodes, &record.caller), function);
            let (kind, times_blocked) = rank.kinds.entry(node).or_default();
            *kind = record.sample_kind().min(*kind);
            times_blocked.absorb(record.times_blocked.get(), Sides::NONE);
            let (time, other_threads) = (record.ns.get().into(), record.other_threads_ns.get().into());
            add(&mut rank.shares.computing, node, ComputingSums { time, other_threads, samples: record.samples.get() });
        }
        rank.shares.final_compute = ledger.final_compute_ns().into();
        let nodes = rank.extras.values().map(|path| path.node).chain(rank.shares.computing.keys().copied());
        rank.frame_table.keep(nodes, rank.shares.functions.keys().copied());
        rank
    }

    /// Shares one site's figures out among its `paths`.
    fn add_paths(&mut self, ledger: &Ledger, site: Sums, paths: &[&Found], all: &[Found]) {
        let each = |figure: &dyn Fn(&Path) -> u64| paths.iter().map(|path| figure(path.record)).collect::<Vec<_>>();
        let ns = |ticks: &Word<Ticks>| ledger.clock.ns(ticks.get());
        let divide = |total: Nanos, weights: fn(&Path) -> &Weights| {
            // With no sample, what is left of the total is less than a sample stands for.
            let sampled =
                Some(each(&|path| weights(path).sampled.get().0)).filter(|all| all.iter().any(|&one| one > 0));
            let sampled = sampled.unwrap_or_else(|| each(&|path| path.visits.get()));
            let seen: Vec<_> = paths.iter().map(|path| ns(&weights(path.record).seen)).collect();
            share_out(total, &seen, &sampled)
        };
        let (times, computes) = (divide(site.ns, |path| &path.time), divide(site.compute_ns, |path| &path.compute));

        // The library estimates each call's waiting. A measurement, or the time of failed polls, may add to that.
        let time_of = |index: usize| times[index].0 + times[index].1;
        let estimates: Vec<_> =
            (0..paths.len()).map(|index| ns(&paths[index].record.wait_ticks).min(time_of(index))).collect();
        let rest: Vec<_> = (0..paths.len()).map(|index| time_of(index) - estimates[index]).collect();
        let waits = share_out(site.wait_ns, &estimates, &rest);

        for (index, path) in paths.iter().enumerate() {
            let (time, compute) = (time_of(index), computes[index].0 + computes[index].1);
            let blocked = path.off_cpu.blocked_ns.min(compute);
            let parts = CallSums {
                queued: path.off_cpu.queued_ns.min(compute - blocked).into(),
                blocked: blocked.into(),
                uneven: Nanos(path.unevenness.map_or(0, |uneven| uneven.extra_ns as u64)).min(compute).into(),
                long_intervals: path.unevenness.map_or(0, |uneven| uneven.long_count.round() as u64),
                intervals: path.intervals.round() as u64,
                in_intervals: Nanos(path.intervals_ns as u64).min(compute).into(),
                ..CallSums::default()
            };
            add(&mut self.shares.sites, path.site, parts);
            let (key, wait) = (path_key(path.site, path.node), (waits[index].0 + waits[index].1).min(time));
            add(
                &mut self.shares.paths,
                key,
                CallSums {
                    calls: path.record.calls.get(),
                    time: time.into(),
                    wait: wait.into(),
                    compute: compute.into(),
                    ..parts
                },
            );

            let extras = self.extras.entry(key).or_default();
            (extras.site, extras.node) = (path.site, path.node);
            // A site with one known path may have others that no sample hit, so this too is an estimate.
            extras.time_sampled_ns += times[index].1;
            extras.compute_sampled_ns += computes[index].1;
            let previous =
                numbered(all, path.record.previous.get()).map(|path| (compute, path_key(path.site, path.node)));
            extras.previous.absorb(Heaviest(previous), Sides::NONE);
        }
    }

    /// `frames` has the key of each record of samples.
    fn add_functions(&mut self, ledger: &Ledger, frames: &[Key], paths: &[Found]) {
        #[derive(Default)]
        struct Function {
            ns: Nanos,
            samples: u64,
            by_path: BTreeMap<Key, Nanos>,
            uneven_ns: f64,
        }
        let code = &ledger.records.code;
        let mut functions = BTreeMap::<Key, Function>::new();
        for (record, &frame) in code.samples.iter().zip(frames).filter(|(record, _)| record.samples.get() > 0) {
            let (function, ns) = (functions.entry(frame).or_default(), record.ns.get());
            function.ns.absorb(ns, Sides::NONE);
            function.samples.absorb(record.samples.get(), Sides::NONE);
            let Some(path) = numbered(paths, record.path.get()) else { continue };
            add(&mut function.by_path, path_key(path.site, path.node), ns);
            function.uneven_ns += match (path.unevenness, record.bucket.get()) {
                (None, _) | (_, 0) => 0.0,
                (Some(uneven), bucket) if bucket >= uneven.first_long_bucket => ns.as_f64(),
                (Some(uneven), _) => -ns.as_f64() * uneven.long_count / uneven.other_count,
            };
        }
        let is_coarse = code.status.as_ref().is_some_and(|status| status.samples_coarse.get() != 0);
        for (frame, Function { ns, samples, by_path, uneven_ns }) in functions {
            // The samples that still had paths stand for the later ones.
            let with_path = by_path.values().copied().fold(Nanos::ZERO, Nanos::saturating_add);
            let scale = if is_coarse { ns.as_f64() / with_path.at_least_one().as_f64() } else { 1.0 };
            let uneven = Nanos((uneven_ns * scale) as u64).min(ns).into();
            let before =
                Heaviest(by_path.into_iter().map(|(path, ns)| (Nanos((ns.as_f64() * scale) as u64), path)).max());
            self.shares.functions.insert(frame, FunctionSums { time: ns.into(), samples, uneven, before });
        }
    }
}

fn intervals_by_path(ledger: &Ledger) -> BTreeMap<u64, Vec<Group>> {
    let mut groups = BTreeMap::<u64, Vec<Group>>::new();
    for record in ledger.records.code.intervals.iter().filter(|record| record.thousandths.get() > 0) {
        let (ns, count) = (ledger.clock.ns(record.ticks.get()).as_f64(), record.thousandths.get() as f64 / 1000.0);
        groups.entry(record.path.get()).or_default().push(Group { bucket: record.bucket.get(), ns, count });
    }
    groups
}
