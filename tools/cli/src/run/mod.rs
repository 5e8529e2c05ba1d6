//! `fpmpi run`: starts a job with the library preloaded, and shows what came of it.

mod child;
mod forward;
mod library;
mod preload;
mod results;
mod witness;

pub use witness::serve_if_witness;

use crate::files;
use crate::input::shown;
use crate::message::say;
use anyhow::Result;
use clap::{Args, ValueHint};
use forward::{SETTING_PREFIXES, Variables};
use results::Run;
use std::ffi::OsString;
use std::hash::{BuildHasher, RandomState};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::{self, Path, PathBuf};
use std::process::{Command, ExitCode};
use std::time::SystemTime;
use std::{env, io};

#[derive(Args)]
pub struct RunArgs {
    /// Write the text report to FILE, and the JSON beside it [default: fpmpi_profile.txt]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Preload this library in place of the one that the command embeds
    #[arg(long, value_name = "FILE")]
    library: Option<PathBuf>,
    /// Print no summary
    #[arg(short, long)]
    quiet: bool,
    /// The launcher and its arguments, or a script that calls one
    #[arg(required = true, trailing_var_arg = true, value_hint = ValueHint::CommandWithArguments)]
    command: Vec<OsString>,
}

pub fn run(mut args: RunArgs) -> Result<ExitCode> {
    if is_disabled() {
        say("FPMPI_DISABLE is set, so the command runs without fpmpi");
        let error = Command::new(&args.command[0]).args(&args.command[1..]).exec();
        return Ok(cannot_run(Path::new(&args.command[0]), &error));
    }
    let library = library::locate(args.library.as_deref())?;
    // The standard library seeds each of these hashers from the system's randomness.
    let id = format!("{:016x}", RandomState::new().hash_one(SystemTime::now()));
    let log = library::shared_file("run-", |_| true);

    let mut variables = settings();
    for name in preload::EXTENDED {
        let existing = env::var_os(name).unwrap_or_default();
        variables.insert(name.into(), preload::extended(name, existing.as_bytes(), &library));
    }
    for name in preload::FOR_CONTAINERS {
        if let Some(existing) = env::var_os(name) {
            variables.insert(name.into(), preload::extended("LD_PRELOAD", existing.as_bytes(), &library));
        }
    }
    variables.insert("FPMPI_RUN_ID".into(), id.clone().into());
    variables.extend(log.as_ref().map(|log| ("FPMPI_RUN_LOG".into(), log.path().into())));
    if let Some(output) = &args.output {
        // The ranks may start in another directory.
        variables.insert("FPMPI_FILENAME".into(), path::absolute(files::with_home(output.clone()))?.into());
    }
    preload::extend_in(&mut args.command, &library);
    let run = Run::begin(id, log, &variables);
    let forwarding = forward::through_open_mpi(variables);

    let program = Path::new(&args.command[0]);
    let (status, stopped_by) =
        match child::run(Command::new(program).args(&args.command[1..]).envs(&forwarding.variables)) {
            Ok(end) => end,
            Err(error) => return Ok(cannot_run(program, &error)),
        };
    drop(forwarding);
    // A fault in reading the results must not replace the job's status.
    let _ = std::panic::catch_unwind(move || run.conclude(status, stopped_by, args.quiet));
    Ok(child::pass_on(status))
}

fn is_disabled() -> bool {
    let value = env::var("FPMPI_DISABLE").unwrap_or_default().to_ascii_lowercase();
    ["yes", "true", "on", "1"].contains(&value.trim_matches(|mark: char| !mark.is_ascii_alphanumeric()))
}

/// The status is the one that a shell would give.
fn cannot_run(program: &Path, error: &io::Error) -> ExitCode {
    say(format!("cannot run {}: {error}", shown(program)));
    ExitCode::from(if error.kind() == io::ErrorKind::NotFound { 127 } else { 126 })
}

fn settings() -> Variables {
    let is_setting = |name: &str| {
        SETTING_PREFIXES.iter().any(|prefix| name.starts_with(prefix))
            && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
    };
    env::vars_os()
        .filter_map(|(name, value)| Some((name.into_string().ok().filter(|name| is_setting(name))?, value)))
        .collect()
}
