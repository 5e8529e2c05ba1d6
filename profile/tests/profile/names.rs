//! Short names of functions, and the choice of the frame that a report names.

use fpmpi_profile::model::{CallPath, CallerNode, Location, Profile, Site, StackFrame};
use fpmpi_profile::names::Names;
use fpmpi_profile::words;
use proptest::prelude::*;

#[test]
fn names_are_the_ones_that_the_programmer_wrote() {
    let table = "std::map<std::basic_string<char, std::char_traits<char> >, int, std::less<int> >";
    let mesh = format!("(anonymous namespace)::Mesh<float, {table} >");
    let cases = [
        ("LAMMPS_NS::PairLJCut::compute(int, int)".into(), "PairLJCut::compute"),
        ("Comm::send(std::function<void (int)>, int) const".into(), "Comm::send"),
        ("Foam::fvMatrix<Foam::Vector<double> >::solve(Foam::dictionary const&)".into(), "fvMatrix<Vector>::solve"),
        (
            "Foam::tmp<Foam::Field<double> > Foam::operator*<double>(Foam::UList<double> const&)".into(),
            "Foam::operator*<double>",
        ),
        ("void ns::Pair::eval<1, 0, 1>(int)".into(), "Pair::eval<1, 0, 1>"),
        (format!("{mesh}::refine({table} const&)"), "Mesh<float, map>::refine"),
        (format!("{mesh}::operator<<(double)"), "Mesh<float, map>::operator<<"),
        (format!("{mesh}::operator()(int) const"), "Mesh<float, map>::operator()"),
        (format!("{mesh}::refine(int)::{{lambda(int)#2}}::operator()(int) const"), "lambda 2 in Mesh::refine"),
        (
            format!("int k::each<{table}, {mesh}::coarsen(int)::{{lambda(int)#1}}>(int)"),
            "k::each<lambda in Mesh::coarsen>",
        ),
        (format!("each<{table}, {mesh}::operator<(int)::<lambda(int)> >"), "each<lambda in Mesh::operator<>"),
        ("main::$_0::operator()() const".into(), "lambda in main"),
        ("Grid::~Grid()".into(), "Grid::~Grid"),
        ("{virtual override thunk({offset(-24)}, a::Patch::write(a::Out&) const)}".into(), "Patch::write"),
        ("non-virtual thunk to Patch::write()".into(), "Patch::write"),
        ("Grid::name[abi:cxx11]() const".into(), "Grid::name"),
        ("<heat::Grid as core::fmt::Display>::fmt".into(), "Grid::fmt"),
        ("heat::solve::{{closure}}".into(), "closure in heat::solve"),
        ("relax._omp_fn.0".into(), "OpenMP region in relax"),
        ("a::Grid::relax(int) [clone ._omp_fn.2]".into(), "OpenMP region in Grid::relax"),
        ("relax.omp_outlined_debug__".into(), "OpenMP region in relax"),
        ("MAIN__._omp_fn.1".into(), "OpenMP region in main program"),
        (".omp_outlined..3".into(), "OpenMP region"),
        ("ocean::step::mix".into(), "step::mix"),
        ("mix.0".into(), "mix"),
        ("_QQmain".into(), "main program"),
        ("__pyx_pw_4heat_1diffuse".into(), "heat.diffuse"),
        ("__pyx_pf_4heat_4edge_rows".into(), "heat.edge_rows"),
        ("__pyx_pf_4heat_4Grid_step".into(), "Grid.step"),
        ("__pyx_pw_6mpi4py_3MPI_4Comm_211allreduce".into(), "Comm.allreduce"),
        ("__pyx_fuse_1__pyx_f_4heat_inner".into(), "heat.inner"),
        ("<module>".into(), "<module>"),
        ("__memset_avx512_unaligned_erms".into(), "memset"),
        ("__GI___libc_free".into(), "free"),
        ("___sprintf_chk".into(), "sprintf"),
        ("dgemm_".into(), "dgemm_"),
    ];
    for (full, short) in cases {
        assert_eq!(words::function(&full), short, "{full}");
    }
}

proptest! {
    #![proptest_config(crate::seeded(2000))]

    #[test]
    fn any_name_gives_a_short_one(name in "(operator|[<>(){}\\[\\]:,. *é]|::|lambda|\\$_|__pyx_pw_|[0-9]|_|abcdefghij){1,60}") {
        let short = words::function(&name);
        prop_assert!((1..=48).contains(&short.chars().count()), "{short}");
    }
}

/// A frame as `module function file:line`, with `-` for what is unknown. Python's have the module `py`.
fn frame(text: &str) -> StackFrame {
    let [module, function, source] = text.split(' ').collect::<Vec<_>>()[..] else { panic!("{text}") };
    let known = |word: &str| (word != "-" && word != "py").then(|| word.to_owned());
    let (file, line) = source.split_once(':').map_or((None, None), |(file, line)| (known(file), line.parse().ok()));
    let location =
        Location { module: known(module), offset: 16, function: known(function), file, line, ..Location::default() };
    StackFrame { location, python: module == "py" }
}

/// Paths of one site, each with its innermost frame first.
fn with_paths(stacks: &[&[&str]]) -> Profile {
    let mut profile = Profile { sites: vec![Site::default()], ..Profile::default() };
    let code = &mut profile.code;
    for stack in stacks {
        let mut caller = None;
        for row in stack.iter().rev().map(|text| frame(text)) {
            let index = code.frames.iter().position(|known| *known == row).unwrap_or(code.frames.len());
            if index == code.frames.len() {
                code.frames.push(row);
            }
            code.nodes.push(CallerNode { caller, frame: index as u32 });
            caller = Some(code.nodes.len() as u32 - 1);
        }
        code.paths.push(CallPath { node: caller.unwrap(), ..CallPath::default() });
    }
    profile
}

fn call(stacks: &[&[&str]]) -> String {
    Names::new(&with_paths(stacks)).of_path(0).unwrap().call("MPI_Allreduce")
}

fn sample(stack: &[&str]) -> String {
    let profile = with_paths(&[stack]);
    Names::new(&profile).of_sample(profile.code.paths[0].node).unwrap().code()
}

const MAIN: &str = "/home/a/heat main heat.c:60";
const LIBC: &str = "/lib/libc.so.6 __libc_start_main -";

#[test]
fn a_call_is_named_after_the_innermost_frame_of_the_users_code() {
    let petsc = ["/home/a/libpetsc.so VecNorm norm.c:7", "/home/a/libpetsc.so KSPSolve ksp.c:9", MAIN, LIBC];
    assert_eq!(call(&[&petsc]), "MPI_Allreduce in KSPSolve, called from main (heat.c:60)");
    assert_eq!(call(&[&["/usr/lib/libgomp.so.1 GOMP_parallel -", MAIN]]), "MPI_Allreduce at heat.c:60");

    let wrapper = "/home/a/heat sum sum.c:9";
    let callers: [&[&str]; 2] = [&[wrapper, "/home/a/heat energy heat.c:20", MAIN], &[wrapper, MAIN]];
    assert_eq!(call(&callers), "MPI_Allreduce at sum.c:9, called from energy (heat.c:20)");

    let installed = ["/usr/lib/libmd.so - -", "/usr/lib/libmd.so md::Comm::sum() -", "/usr/bin/md - -", LIBC];
    assert_eq!(call(&[&installed]), "MPI_Allreduce in Comm::sum");

    let binding = "/usr/lib/python3/dist-packages/mpi4py/MPI.so - -";
    let script = "py <module> /home/a/run.py:12";
    assert_eq!(call(&[&[binding, "/usr/bin/python3.11 - -", script]]), "MPI_Allreduce at run.py:12");
    let package = "py close /usr/lib/python3/dist-packages/h5py/files.py:5";
    assert_eq!(call(&[&[binding, package, script]]), "MPI_Allreduce in close, called from run.py:12");
}

#[test]
fn a_sample_in_a_library_rolls_up_to_its_caller() {
    let printing = ["/lib/libc.so.6 __mpn_mul -", "/lib/libc.so.6 - -", "/lib/libc.so.6 fprintf -", MAIN, LIBC];
    assert_eq!(sample(&printing), "fprintf, called from main (heat.c:60)");
    assert_eq!(sample(&["/lib/libstdc++.so.6 std::ostream::_M_insert<double> -", MAIN]), "main (heat.c:60)");
    assert_eq!(
        sample(&["/usr/lib/libopenblas.so.0 - -", MAIN]),
        "unnamed code in libopenblas.so.0, called from main (heat.c:60)"
    );
    assert_eq!(sample(&["/usr/bin/python3.11 _PyEval_EvalFrameDefault -", "py step run.py:3"]), "step (run.py:3)");
    let numpy = "/env/lib/python3.12/site-packages/numpy/core/_umath.cpython-312-x86_64-linux-gnu.so - -";
    assert_eq!(sample(&[numpy, "py step run.py:3"]), "unnamed code in numpy, called from step (run.py:3)");
    assert_eq!(sample(&["- - -"]), "code in no file, such as a JIT compiler's");
    assert_eq!(
        sample(&["/proc/self/fd/3 - -", MAIN]),
        "unnamed code in a library without a file name, called from main (heat.c:60)"
    );
    assert_eq!(sample(&["/home/a/stripped - -", LIBC]), "stripped+0x10");
}
