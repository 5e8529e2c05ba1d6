//! Regions and phases.

use fpmpi_tests::model::Region;
use fpmpi_tests::{Figures, Profile, each_mpi};

/// Each region's path, with how many ranks entered it, their visits and their barriers.
fn outline(profile: &Profile) -> Vec<(String, u32, u64, u64)> {
    let path =
        |region: &Region| region.parents.iter().map(|parent| format!("{parent}/")).collect::<String>() + &region.name;
    let barriers = |region: &Region| region.routines.get("MPI_Barrier").map_or(0, |routine| routine.calls.sum);
    let mut outline: Vec<_> = profile
        .regions
        .iter()
        .map(|region| (path(region), region.ranks, region.visits.sum, barriers(region)))
        .collect();
    outline.sort();
    outline
}

fn named<'a>(profile: &'a Profile, name: &str) -> &'a Region {
    profile
        .regions
        .iter()
        .find(|region| region.name == name)
        .unwrap_or_else(|| panic!("no {name}: {:?}", outline(profile)))
}

each_mpi! {
    fn nested_regions_include_what_is_inside_them(mpi) {
        let steps = "barrier repeat 3 [ begin step barrier repeat 2 [ begin halo barrier sleep 10 end ] end ] \
                     begin halo barrier end";
        let run = mpi.script(2, steps).run_unharmed();
        let profile = run.profile();
        assert_eq!(
            outline(&profile),
            [("halo".into(), 2, 2, 2), ("step".into(), 2, 6, 18), ("step/halo".into(), 2, 12, 12)]
        );
        assert_eq!(profile.calls("MPI_Barrier"), 22);
        let step = named(&profile, "step");
        assert!(step.wall_s.min >= 0.059 && step.wall_s.sum - step.mpi_s.sum >= 0.118, "{step:?}");
        assert!(step.wall_s.sum <= profile.ranks.iter().map(|rank| rank.wall_s).sum());
        assert!(run.report().rest.contains("halo"));
    }

    fn ranks_may_have_different_regions(mpi) {
        let steps = "on 0 [ begin write send 1 400 end ] on 1 [ begin read irecv 0 wait end begin write end ]";
        let profile = mpi.script(3, steps).run().profile();
        assert_eq!(outline(&profile), [("read".into(), 1, 1, 0), ("write".into(), 2, 2, 0)]);
        assert_eq!(named(&profile, "write").routines["MPI_Send"].bytes_sent.sum, 400);
        assert_eq!(named(&profile, "read").routines["MPI_Irecv"].bytes_received.sum, 400);
    }

    fn an_end_without_a_beginning_is_a_warning(mpi) {
        let run = mpi.script(1, "begin first end repeat 3 end begin second barrier end").run_with_warnings();
        assert!(run.only_warning().contains("fpmpi_region_end"), "{run}");
        assert_eq!(outline(&run.profile()), [("first".into(), 1, 1, 0), ("second".into(), 1, 1, 1)]);
    }

    fn a_region_left_open_ends_at_finalize(mpi) {
        let profile = mpi.script(2, "begin open barrier sleep 20").run_with_warnings().profile();
        assert_eq!(outline(&profile), [("open".into(), 2, 2, 2)]);
        assert!(named(&profile, "open").wall_s.min >= 0.019);
    }

    fn names_stay_text(mpi) {
        let name = "<b>\"é\"</b>\x1b[31m\nDetails for each MPI routine";
        let job = mpi.job("sh", 1).args(["-c", r#""$0" begin "$NAME" barrier end"#]).arg(mpi.compile("script.c"));
        let run = job.env("NAME", name).run();
        assert_eq!(outline(&run.profile()), [(name.into(), 1, 1, 1)]);
        assert!(!run.text().contains('\x1b') && run.text().matches("\nDetails for each").count() == 1);
    }

    fn past_the_limit_regions_share_a_row_and_the_profile_says_so(mpi) {
        let steps = r#""$0" $(for name in $(seq 1500); do echo begin $name barrier end; done)"#;
        let profile = mpi.job("sh", 1).args(["-c", steps]).arg(mpi.compile("script.c")).run_with_warnings().profile();
        assert!(profile.regions.len() <= 1025 && named(&profile, "(other)").visits.sum > 0);
        assert_eq!(outline(&profile).iter().map(|region| region.3).sum::<u64>(), 1500);
        assert!(profile.notes.concat().contains("region"), "{:?}", profile.notes);
    }

    fn a_phase_holds_the_calls_since_the_one_before(mpi) {
        let steps = "barrier phase setup repeat 2 [ begin inner repeat 2 barrier end \
                     on 0 send 1 40 on 1 recv 0 pcontrol_phase solve ]";
        let run = mpi.script(2, steps).run_unharmed();
        let profile = run.profile();
        let (setup, solve) = (named(&profile, "setup"), named(&profile, "solve"));
        assert!(setup.phase && solve.phase && !named(&profile, "inner").phase);
        assert_eq!((setup.routines.len(), setup.routines["MPI_Barrier"].calls.sum), (1, 2));
        assert_eq!((solve.visits.sum, solve.routines["MPI_Barrier"].calls.sum), (4, 8));
        assert_eq!(solve.routines["MPI_Send"].bytes_sent.sum, 80);
        assert_eq!(profile.calls("MPI_Barrier"), 10);
        assert!(run.report().rest.contains("setup"));
    }

    fn ranks_may_have_different_phases(mpi) {
        let profile = mpi.script(2, "barrier on 1 phase alone repeat 2000 barrier").run().profile();
        assert_eq!(
            (named(&profile, "alone").ranks, named(&profile, "alone").routines["MPI_Barrier"].calls.sum),
            (1, 1)
        );
    }
}
