//! Causes that need exact figures, or hardware which a test machine lacks, on made-up jobs.

use crate::assert_near;
use fpmpi_profile::analyze;
use fpmpi_profile::model::{FindingKind, IoUse, PhysicalCore, Profile, Rank, SampledTime, TcpUse, WarningKind};
use fpmpi_profile::synthetic::{Builder, Calls, profile};

/// Four ranks that each send 100,000 messages of 4 KiB in 4 of their 10 seconds.
fn job(change: impl Fn(&mut Rank)) -> Profile {
    let mut profile = profile((0..4).map(|rank| {
        let mut ledger = Builder::new(rank, 4, 10.0);
        ledger.calls(Calls { sent: 4096, ..Calls::new("MPI_Send", 5, 100_000, 4.0) });
        ledger
    }));
    for rank in &mut profile.ranks {
        change(rank);
    }
    analyze(&mut profile);
    profile
}

#[test]
fn tcp_between_nodes_is_a_cause_only_beside_an_rdma_device() {
    let transport = |bytes: u64, device: Option<&str>| {
        let rdma_device = device.map(str::to_owned);
        let tcp = TcpUse { bytes_sent_between_nodes: bytes, bytes_received: bytes, rdma_device, ..TcpUse::default() };
        let findings = job(|rank| rank.tcp = Some(Box::new(tcp.clone()))).analysis.findings;
        findings.into_iter().find(|finding| finding.kind == FindingKind::SlowTransport)
    };
    let all_bytes = 100_000 * (4096 + 16);
    let finding = transport(all_bytes, Some("mlx5_0")).unwrap();
    assert!(finding.summary.contains("beside the RDMA device mlx5_0"), "{finding:?}");
    assert_near(finding.seconds, 4.0 - 100_000.0 * (2e-6 + 4096.0 / 10e9));
    assert!(transport(all_bytes, None).is_none() && transport(all_bytes / 10, Some("mlx5_0")).is_none());
}

#[test]
fn pickling_takes_the_page_faults_of_its_copies_also_beside_other_computing() {
    let mut profile = profile((0..2).map(|rank| {
        let mut ledger = Builder::new(rank, 2, 10.0);
        ledger.calls(Calls { sent: 16 << 20, ..Calls::new("MPI_Send", 5, 100, 1.0) });
        ledger
    }));
    profile.sites[0].location.module = Some("/env/site-packages/mpi4py/MPI.so".into());
    for rank in &mut profile.ranks {
        rank.sampled = Some(Box::new(SampledTime { time_s: 5.0, mpi4py_s: 1.0, ..SampledTime::default() }));
        rank.io = Some(Box::new(IoUse { system_s: 4.0, ..IoUse::default() }));
    }
    analyze(&mut profile);
    assert_eq!(profile.analysis.findings[0].kind, FindingKind::Pickling);
    assert_near(profile.analysis.findings[0].seconds, 5.0);
}

#[test]
fn a_million_barriers_are_a_finding() {
    let profile = profile((0..4).map(|rank| {
        let mut ledger = Builder::new(rank, 4, 10.0);
        ledger.calls(Calls::new("MPI_Barrier", 5, 1_000_000, 6.0));
        ledger
    }));
    let finding = &profile.analysis.findings[0];
    assert!(finding.kind == FindingKind::TinyMessages && finding.summary.contains("many barriers"), "{finding:?}");
    assert_near(finding.seconds, 6.0);
}

#[test]
fn time_in_the_kernel_is_a_hot_spot() {
    let profile = job(|rank| {
        rank.cores = Some(Box::default());
        rank.sampled = Some(Box::new(SampledTime { time_s: 1.0, ..SampledTime::default() }));
        rank.io = Some(Box::new(IoUse { system_s: 7.0, ..IoUse::default() }));
    });
    let spots = fpmpi_profile::report::hot_spots::of(&profile);
    assert_near(spots.iter().find(|spot| spot.name == "system calls and page faults").unwrap().seconds, 5.0);
}

#[test]
fn ranks_that_share_a_physical_core_are_warned_of_only_beside_a_free_core() {
    let warnings = |ranks_per_core: u32, available: u32| {
        let profile = job(|rank| {
            rank.host = "node".into();
            rank.physical_core = Some(PhysicalCore { id: rank.rank / ranks_per_core, available });
        });
        Vec::from_iter(profile.analysis.warnings.into_iter().filter(|it| it.kind == WarningKind::SharedPhysicalCore))
    };
    assert_eq!(
        warnings(2, 4)[0].summary,
        "Ranks 0 and 1 share one physical core, while their node has 2 cores that no rank is bound to."
    );
    assert!(warnings(2, 2).is_empty() && warnings(1, 8).is_empty());
}
