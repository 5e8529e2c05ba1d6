//! Charts of the sizes of messages and the durations of calls.

use super::axis::Axis;
use super::bars::{self, Bar};
use super::scale::{Scale, round_bytes};
use fpmpi_profile::analysis::share;
use fpmpi_profile::bins::{self, BINS};
use fpmpi_profile::model::{LatencyBucket, Profile, Routine};
use fpmpi_profile::report::figures::{self, Sizes};
use fpmpi_profile::words::{self, percent, seconds};
use maud::{Markup, html};
use std::collections::BTreeMap;

/// How many routines have charts of their own.
const HISTOGRAMS: usize = 60;

/// Latency bars lie between 2 to these powers of seconds: from under a nanosecond to weeks.
const OCTAVES: (i32, i32) = (-31, 21);

pub fn histograms(profile: &Profile) -> Option<Markup> {
    let routines = figures::routines_by_time(profile);
    let all = panel(&Sizes::of_job(profile), routines.iter().map(|&(_, routine)| routine));
    let each =
        routines.iter().take(HISTOGRAMS).map(|&(name, routine)| (name, panel(&Sizes::of_routine(routine), [routine])));
    let panels = [("all routines", all)].into_iter().chain(each);
    let panels: Vec<_> = panels.filter_map(|(name, panel)| Some((words::safe(name), panel?))).collect();
    if panels.is_empty() {
        return None;
    }
    Some(html! {
        label {
            "Of "
            select data-panels="histograms" autocomplete="off" { @for (name, _) in &panels { option { (name) } } }
        }
        div #histograms { @for (index, (_, panel)) in panels.iter().enumerate() { div.charts hidden[index > 0] { (panel) } } }
    })
}

fn panel<'a>(sizes: &Sizes, routines: impl IntoIterator<Item = &'a Routine>) -> Option<Markup> {
    let buckets = routines.into_iter().flat_map(|routine| &routine.latency).flat_map(|latency| &latency.buckets);
    let charts = [
        ("Messages by size", by_size(sizes, &sizes.messages)),
        ("Bytes by message size", by_size(sizes, &sizes.bytes)),
        ("Calls by duration", by_duration(buckets)),
    ];
    charts.iter().any(|(_, chart)| chart.is_some()).then(|| {
        html! { @for (title, chart) in &charts { @if let Some(chart) = chart { figure { h3 { (title) } (chart) } } } }
    })
}

fn by_size(sizes: &Sizes, amounts: &[u64; BINS]) -> Option<Markup> {
    let first = sizes.messages.iter().position(|&messages| messages > 0)?.saturating_sub(1);
    let last = (sizes.messages.iter().rposition(|&messages| messages > 0)? + 1).min(BINS - 1);
    let total = Some(amounts.iter().sum::<u64>()).filter(|&total| total > 0)?;
    let bar = |bin: usize| {
        let (messages, bytes) =
            (words::counted(sizes.messages[bin], "message"), words::counted(sizes.bytes[bin], "byte"));
        let part = share(amounts[bin] as f64, total as f64);
        Bar {
            parts: vec![("transfer", part)],
            tip: format!("{}: {}\n{messages}\n{bytes}", words::bin(bin), percent(part)),
        }
    };
    let bars: Vec<_> = (first..=last).map(bar).collect();
    let upper_edge = |index| bins::upper_edge(first + index).map_or("more".into(), round_bytes);
    Some(bars::chart(&bars, &Axis::of_cells("size, up to", bars.len(), 5, upper_edge), Scale::of_shares))
}

/// A bar for each doubling of the duration.
fn by_duration<'a>(buckets: impl Iterator<Item = &'a LatencyBucket>) -> Option<Markup> {
    let mut octaves = BTreeMap::new();
    for bucket in buckets.filter(|bucket| bucket.calls > 0) {
        let octave = (bucket.from_s.log2().floor() as i32).clamp(OCTAVES.0, OCTAVES.1);
        let joined = octaves.entry(octave).or_insert(LatencyBucket { calls: 0, ..*bucket });
        joined.from_s = joined.from_s.min(bucket.from_s);
        joined.to_s = joined.to_s.max(bucket.to_s);
        joined.calls += bucket.calls;
    }
    let (first, last) = (octaves.first_key_value()?.0 - 1, octaves.last_key_value()?.0 + 1);
    let total: u64 = octaves.values().map(|octave| octave.calls).sum();
    let bar = |octave| match octaves.get(&octave) {
        Some(&LatencyBucket { from_s, to_s, calls }) => {
            let part = share(calls as f64, total as f64);
            let tip = format!(
                "{} to {}: {}\n{}",
                seconds(from_s),
                seconds(to_s),
                percent(part),
                words::counted(calls, "call")
            );
            Bar { parts: vec![("transfer", part)], tip }
        }
        None => Bar { parts: Vec::new(), tip: String::new() },
    };
    let bars: Vec<_> = (first..=last).map(bar).collect();
    let decades = (-9..2).map(|power| 10_f64.powi(power)).chain([120.0, 1200.0, 10_800.0, 108_000.0]);
    let ticks = decades.map(|time_s| ((time_s.log2() - f64::from(first)) / bars.len() as f64, time_s));
    let ticks = ticks.filter(|(place, _)| (0.0..=1.0).contains(place)).step_by(bars.len().div_ceil(18));
    let ticks = ticks.map(|(place, time_s)| (place, Scale::of_seconds(time_s).label(time_s))).collect();
    Some(bars::chart(&bars, &Axis { title: "duration of one call".into(), ticks }, Scale::of_shares))
}
