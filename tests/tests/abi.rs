//! The library's constants against each MPI's real header.

use fpmpi_tests::{Job, each_mpi};

#[allow(dead_code, reason = "the fields are read through Debug")]
#[path = "../../src/abi/constants.rs"]
mod constants;

const HANDLES: [&str; 9] = ["Comm", "Datatype", "Errhandler", "Group", "Info", "Message", "Op", "Request", "Win"];

/// The facts for c_tests/abi.c. They come from the Debug form, so that a new field is checked without a change here.
fn facts(constants: &constants::Constants) -> String {
    let fields = format!("{constants:?}");
    let fields = fields.trim_start_matches("Constants { ").trim_end_matches(" }").split(", ");
    let mut facts = vec!["FACT(sizeof(MPI_File), sizeof(void *))".to_string()];
    for (field, value) in fields.map(|field| field.split_once(": ").unwrap()) {
        let expressions = match field {
            "family" => vec![],
            "handle_bytes" => HANDLES.map(|handle| format!("sizeof(MPI_{handle})")).to_vec(),
            "status_bytes" => vec!["sizeof(MPI_Status)".into()],
            "status_source_offset" => ["MPI_SOURCE)", "MPI_TAG) - 4", "MPI_ERROR) - 8"]
                .map(|member| format!("offsetof(MPI_Status, {member}"))
                .to_vec(),
            "status_ignore" => vec!["MPI_STATUS_IGNORE".into(), "MPI_STATUSES_IGNORE".into()],
            _ => vec![format!("MPI_{}", field.to_uppercase())],
        };
        let value = value.replace("Value(", "VALUE(").replace("Symbol(", "SYMBOL(");
        let suffix = if value.parse::<u64>().is_ok() { "u" } else { "" };
        facts.extend(expressions.iter().map(|expression| format!("FACT({expression}, {value}{suffix})")));
    }
    facts.concat()
}

each_mpi! {
    fn the_constants_are_those_of_the_header(mpi) {
        let build = mpi.build("abi.c").link("-Wl,--no-as-needed");
        let build = build.flag(format!("-DOPEN_MPI_FACTS={}", facts(&constants::OPEN_MPI)));
        let build = build.flag(format!("-DMPICH_FACTS={}", facts(&constants::MPICH)));
        let build = build.flag(format!("-DSTANDARD_FACTS={}", facts(&constants::STANDARD)));
        let run = Job::command(build.finish()).run();
        assert!(run.stdout.contains("right: MPI_COMM_WORLD") && !run.stdout.contains("wrong"), "{}", run.stdout);
    }
}
