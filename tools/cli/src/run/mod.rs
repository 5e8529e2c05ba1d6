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
    let library = library::locate(args.library.as_deref())?;
    // The standard library seeds each of these hashers from the system's randomness.
    let id = format!("{:016x}", RandomState::new().hash_one(SystemTime::now()));
    let log = library::shared_file("run-", |_| true);

    let mut variables = settings();
    for name in preload::EXTENDED {
        let existing = env::var_os(name).unwrap_or_default();
        variables.insert(name.into(), preload::extended(name, existing.as_bytes(), &library));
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
    let status = match child::run(Command::new(program).args(&args.command[1..]).envs(&forwarding.variables)) {
        Ok(status) => status,
        Err(error) => {
            say(format!("cannot run {}: {error}", shown(program)));
            // As a shell does.
            return Ok(ExitCode::from(if error.kind() == io::ErrorKind::NotFound { 127 } else { 126 }));
        }
    };
    drop(forwarding);
    // A fault in reading the results must not replace the job's status.
    let _ = std::panic::catch_unwind(move || run.conclude(status, args.quiet));
    Ok(child::pass_on(status))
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
