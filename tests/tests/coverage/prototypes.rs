//! Holds the table's parameters against an installed mpi.h. A wrong count would corrupt the arguments that are passed
//! on, and a wrong position would make the library read one argument as another.

use super::symbols::{c_routines, rows};
use fpmpi_tests::{Job, Mpi};
use std::collections::BTreeMap;
use std::fs;

#[derive(Debug)]
struct Parameter {
    /// Without qualifiers or spaces, and with `*` for `[]`.
    c_type: String,
    name: String,
}

impl Parameter {
    fn parse(text: &str) -> Self {
        let stars = "*".repeat(text.matches(['*', '[']).count());
        let declarator = text.split('[').next().unwrap_or_default();
        let mut words = declarator.split([' ', '*']).filter(|word| !["", "const"].contains(word));
        let base = words.next().expect("a parameter has a type");
        Self { c_type: format!("{base}{stars}"), name: words.next_back().unwrap_or_default().into() }
    }
}

/// By name, without `MPI_`.
fn prototypes(mpi: &Mpi) -> BTreeMap<String, Vec<Parameter>> {
    let preprocess = Job::command(&mpi.cc).args(["-E", "-P", "header.c"]);
    fs::write(preprocess.scratch().work().join("header.c"), "#include <mpi.h>\n").expect("a file to preprocess");
    let text = preprocess.run().stdout.replace(['\n', '\t'], " ");
    let prototype = |declaration: &str| {
        let (name, rest) = declaration.split_once('(')?;
        let parameters = rest.split_once(')')?.0.split(',').filter(|text| text.trim() != "void");
        Some((name.trim().to_owned(), parameters.map(Parameter::parse).collect()))
    };
    let is_routine = |declaration: &&str| {
        declaration
            .split_once('(')
            .is_some_and(|(name, _)| name.trim().chars().all(|c| c == '_' || c.is_alphanumeric()))
    };
    text.split("int MPI_").skip(1).filter(is_routine).filter_map(prototype).collect()
}

/// The C type that the library takes a parameter to have, if it reads it.
fn type_of(name: &str, large: bool) -> Option<&'static str> {
    let (count, counts) = if large { ("MPI_Count", "MPI_Count*") } else { ("int", "int*") };
    Some(match name {
        "flag" | "index" | "outcount" | "indices" | "keyval" => "int*",
        "dest" | "source" | "root" | "target" | "tag" | "sendtag" | "recvtag" | "length" | "partitions" | "code" => {
            "int"
        }
        "bytes" => count,
        "position" => counts,
        "items" => "MPI_Count",
        "displs" | "rdispls" if large => "MPI_Aint*",
        "displs" | "rdispls" => "int*",
        "sendbuf" | "recvbuf" => "void*",
        "op" => "MPI_Op",
        "comm" => "MPI_Comm",
        "newcomm" | "oldcomm" => "MPI_Comm*",
        "win" => "MPI_Win",
        "newwin" | "oldwin" => "MPI_Win*",
        "fh" => "MPI_File",
        "newfh" | "oldfh" => "MPI_File*",
        "newsession" | "oldsession" => "MPI_Session*",
        "held" => "MPI_Request",
        "request" | "requests" => "MPI_Request*",
        "message" => "MPI_Message*",
        "status" | "statuses" => "MPI_Status*",
        _ if name.ends_with("count") => count,
        _ if name.ends_with("counts") => counts,
        _ if name.ends_with("type") => "MPI_Datatype",
        _ if name.ends_with("types") => "MPI_Datatype*",
        _ => return None,
    })
}

/// Where types cannot tell two parameters apart, these words in their names do.
const TELLING_WORDS: [&str; 9] = ["send", "recv", "dest", "source", "tag", "root", "target", "result", "flag"];

fn agrees(name: &str, declared: &Parameter, large: bool) -> bool {
    // The wrappers pass every argument on in an integer register.
    let Some(c_type) = type_of(name, large) else { return !["float", "double"].contains(&declared.c_type.as_str()) };
    let says_the_same = |word: &&str| !name.contains(word) || declared.name.contains(word);
    declared.c_type == c_type && TELLING_WORDS.iter().all(says_the_same)
}

pub fn check(mpi: &Mpi) {
    let (prototypes, offered) = (prototypes(mpi), c_routines(mpi));
    let (mut faults, mut checked) = (Vec::new(), 0);
    for row in rows() {
        for (routine, large) in [(row.name.clone(), false), (format!("{}_c", row.name), true)] {
            if !offered.contains(&routine) {
                continue;
            }
            checked += 1;
            let declared = prototypes.get(&routine).unwrap_or_else(|| panic!("mpi.h does not declare MPI_{routine}"));
            if declared.len() != row.parameters.len() {
                faults.push(format!("MPI_{routine} has {} parameters, not {}", declared.len(), row.parameters.len()));
            }
            let wrong = row.parameters.iter().zip(declared).filter(|(name, declared)| !agrees(name, declared, large));
            // MPICH's header calls this routine's source `dest`.
            let wrong = wrong.filter(|(name, declared)| {
                (routine.as_str(), name.as_str(), declared.name.as_str()) != ("Precv_init", "source", "dest")
            });
            faults.extend(wrong.map(|(name, declared)| format!("MPI_{routine}: `{name}` is {declared:?}")));
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
    assert!(checked > 150, "only {checked} routines were checked");
}
