//! The name by which people know a program: for an interpreter, that of its script or module.

use crate::words::file_name;

/// Python modules that run the script or module which follows them, and their options that take a value.
const PYTHON_RUNNERS: [(&str, &[&str]); 6] = [
    ("mpi4py", &["-rc", "--rc", "-p", "--profile"]),
    ("mpi4py.run", &["-rc", "--rc", "-p", "--profile"]),
    ("mpi4py.futures", &[]),
    ("cProfile", &["-o", "--outfile", "-s", "--sort"]),
    ("profile", &["-o", "--outfile", "-s", "--sort"]),
    ("pdb", &["-c", "--command"]),
];

const JULIA_OPTIONS_WITH_VALUE: [&str; 11] =
    ["-t", "--threads", "-p", "--procs", "-J", "--sysimage", "-L", "--load", "-C", "--cpu-target", "--machine-file"];

/// The program of a command line, without its directory.
pub fn name(command: &[String]) -> &str {
    let Some((executable, arguments)) = command.split_first() else { return "" };
    let executable = file_name(executable);
    let script = match executable.split(|mark: char| mark.is_ascii_digit() || mark == '-').next() {
        Some("python" | "pypy") => python(arguments),
        Some("julia") => first_operand(arguments, &JULIA_OPTIONS_WITH_VALUE, &["-e", "--eval", "-E", "--print"]),
        Some("perl" | "ruby") => first_operand(arguments, &["-I", "-r"], &["-e", "-E"]),
        Some("java") => first_operand(arguments, &["-cp", "-classpath", "--class-path", "-p", "--module-path"], &[]),
        // Rscript becomes `R --file=SCRIPT`.
        Some("R") => arguments.iter().find_map(|argument| argument.strip_prefix("--file=")),
        _ => None,
    };
    script.map(|script| file_name(script.trim_end_matches('/'))).filter(|name| !name.is_empty()).unwrap_or(executable)
}

/// `None` where the code is given on the command line or on standard input.
fn first_operand<'a>(arguments: &'a [String], with_value: &[&str], with_code: &[&str]) -> Option<&'a str> {
    let mut arguments = arguments.iter().map(String::as_str);
    loop {
        match arguments.next()? {
            option if option == "-" || with_code.contains(&option) => return None,
            option if with_value.contains(&option) => _ = arguments.next(),
            option if option.starts_with('-') => {}
            operand => return Some(operand),
        }
    }
}

fn python(arguments: &[String]) -> Option<&str> {
    let mut rest = arguments.iter();
    let module = loop {
        let argument = rest.next()?.as_str();
        match argument.strip_prefix('-') {
            None => return Some(argument),
            Some("") => return None,
            Some("-check-hash-based-pycs") => _ = rest.next(),
            Some(long) if long.starts_with('-') => {}
            // Letters may be joined, as in `-um pkg` and `-Wignore`. The first that takes a value ends them.
            Some(letters) => {
                let Some(at) = letters.find(['c', 'm', 'W', 'X']) else { continue };
                let joined = Some(&letters[at + 1..]).filter(|value| !value.is_empty());
                let value = joined.or_else(|| rest.next().map(String::as_str))?;
                match &letters[at..=at] {
                    "c" => return None,
                    "m" => break value,
                    _ => {}
                }
            }
        }
    };
    Some(behind_runners(module, rest.as_slice()))
}

/// What `python -m MODULE ARGUMENTS` runs in the end.
fn behind_runners<'a>(mut module: &'a str, mut arguments: &'a [String]) -> &'a str {
    while let Some((_, with_value)) = PYTHON_RUNNERS.iter().find(|(runner, _)| *runner == module) {
        let Some(operand) = first_operand(arguments, with_value, &["-c"]) else { break };
        let position = arguments.iter().position(|argument| std::ptr::eq(argument.as_str(), operand));
        (module, arguments) = (operand, position.map_or(&[][..], |position| &arguments[position + 1..]));
    }
    module
}

#[cfg(test)]
mod tests {
    #[test]
    fn an_interpreter_is_named_after_what_it_runs() {
        let cases = [
            ("/opt/bin/solver in.py", "solver"),
            ("./pythonic in.py", "pythonic"),
            ("Rmats --file=a", "Rmats"),
            ("python3 runs/train.py -m 3", "train.py"),
            ("/usr/bin/python3.13t -u -W ignore -Xdev train.py", "train.py"),
            ("python3-dbg --check-hash-based-pycs never -- app/", "app"),
            ("python -um ocean.model x.py", "ocean.model"),
            ("python -mocean", "ocean"),
            ("python -m mpi4py -rc threads=no train.py", "train.py"),
            ("python -m mpi4py -m cProfile -o out -m ocean x.py", "ocean"),
            ("python -m mpi4py.bench helloworld", "mpi4py.bench"),
            ("python -m mpi4py -c pass", "mpi4py"),
            ("python3 -c secret x.py", "python3"),
            ("python3 - x.py", "python3"),
            ("python3 -m", "python3"),
            ("python3 -é", "python3"),
            ("julia --project=. -t 4 heat.jl", "heat.jl"),
            ("julia -e secret", "julia"),
            ("/usr/lib/R/bin/exec/R --no-echo --file=fit/glm.R", "glm.R"),
            ("java -cp lib -Xmx4g -jar sim.jar", "sim.jar"),
            ("", ""),
        ];
        for (line, expected) in cases {
            let command: Vec<_> = line.split_whitespace().map(String::from).collect();
            assert_eq!(super::name(&command), expected, "{line}");
        }
    }
}
