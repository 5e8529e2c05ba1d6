//! Gets the library and the settings to the ranks on other nodes.
//!
//! Hydra and srun pass on the whole environment, but Open MPI does not. It ends a job that uses both `-x` (or a tune
//! file) and `mca_base_env_list`, and a script may use either, so this module uses neither. Everything here is itself
//! an environment variable, which reaches a launcher inside a script and every part of an MPMD command line.

use super::library;
use crate::message::warn;
use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::io::Write;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::{env, fs};
use tempfile::NamedTempFile;

pub type Variables = BTreeMap<String, OsString>;

/// Open MPI 4: the command that starts the daemon of another node, whose environment the ranks inherit.
const LAUNCH_AGENT: &str = "orte_launch_agent";

/// Open MPI 5: patterns of the variables to pass on. Its launch agent is cut short at an equals sign.
const INCLUDE: &str = "PMIX_MCA_pmdl_ompi_include_envars";

/// The names of the library's settings begin with these.
pub const SETTING_PREFIXES: [&str; 2] = ["FPMPI_", "MPI_PROFILE_"];

pub struct Forwarding {
    pub variables: Variables,
    /// Needed until the job ends.
    _script: Option<NamedTempFile>,
}

/// Adds to `variables` those that make Open MPI pass them on.
pub fn through_open_mpi(mut variables: Variables) -> Forwarding {
    let mut script = None;
    let setter = if variables.values().all(|value| is_plain(value)) {
        let assignments = variables.iter().map(|(name, value)| format!(" {name}={}", value.display()));
        Some(format!("/usr/bin/env{}", assignments.collect::<String>()))
    } else {
        script = library::shared_file("environment-", |cache| is_plain(cache.as_os_str()))
            .filter(|script| script.as_file().write_all(&setting_script(&variables)).is_ok());
        script.as_ref().map(|script| format!("/bin/sh {}", script.path().display()))
    };
    match setter {
        Some(setter) => _ = variables.insert(format!("OMPI_MCA_{LAUNCH_AGENT}"), agent(&setter, &own_agent()).into()),
        None => warn("no cache directory can be written, so Open MPI 4 will not profile ranks on other nodes"),
    }
    let included = env::var(INCLUDE).unwrap_or("OMPI_*,OPAL_*".into());
    let settings = SETTING_PREFIXES.map(|prefix| format!("{prefix}*")).join(",");
    variables.insert(INCLUDE.into(), format!("{included},LD_PRELOAD,{settings}").into());
    Forwarding { variables, _script: script }
}

/// Open MPI splits an agent at spaces and hands it to the login shell of each node, once or twice, without quoting.
fn is_plain(value: &OsStr) -> bool {
    value.as_bytes().iter().all(|byte| byte.is_ascii_alphanumeric() || b"%+,-./:@_".contains(byte))
}

fn setting_script(variables: &Variables) -> Vec<u8> {
    let mut script = Vec::new();
    for (name, value) in variables {
        let pieces: Vec<_> = value.as_bytes().split(|&byte| byte == b'\'').collect();
        script.extend([b"export ", name.as_bytes(), b"='", &pieces.join(&b"'\\''"[..]), b"'\n"].concat());
    }
    script.extend(b"exec \"$@\"\n");
    script
}

/// The setter goes last before the daemon, so that it runs inside whatever the site wraps around that.
fn agent(setter: &str, own_agent: &str) -> String {
    let mut words: Vec<_> = own_agent.split_whitespace().collect();
    words.insert(words.iter().position(|&word| word == "orted").unwrap_or(0), setter);
    words.join(" ")
}

/// The agent that Open MPI 4 would use without us.
fn own_agent() -> String {
    let configured = || parameter_files().iter().find_map(|file| agent_in(&fs::read_to_string(file).ok()?));
    env::var(format!("OMPI_MCA_{LAUNCH_AGENT}")).ok().or_else(configured).unwrap_or("orted".into())
}

fn parameter_files() -> Vec<PathBuf> {
    if let Ok(files) = env::var("OMPI_MCA_mca_base_param_files") {
        return files.split([',', ':']).map(PathBuf::from).collect();
    }
    let user = env::var_os("HOME").map(|home| Path::new(&home).join(".openmpi/mca-params.conf"));
    let path = env::var_os("PATH").unwrap_or_default();
    let site = env::split_paths(&path).find(|bin| bin.join("orted").exists()).map(|bin| match bin.parent() {
        Some(prefix) if prefix != Path::new("/usr") && prefix != Path::new("/") => prefix.join("etc"),
        _ => "/etc/openmpi".into(),
    });
    user.into_iter().chain(site.map(|etc| etc.join("openmpi-mca-params.conf"))).collect()
}

fn agent_in(parameters: &str) -> Option<String> {
    let mut assignments = parameters.lines().rev().filter_map(|line| line.split_once('='));
    assignments.find(|(name, _)| name.trim() == LAUNCH_AGENT).map(|(_, value)| value.trim().into())
}

/// `library` in front of an existing value of `LD_PRELOAD`. It comes first because it passes each call on to the next
/// tool, which most tools do not.
pub fn preload(library: &Path, existing: &[u8]) -> OsString {
    let library = library.as_os_str().as_bytes();
    let others = existing.split(|byte| b" :".contains(byte)).filter(|other| !other.is_empty() && other != &library);
    OsString::from_vec([library].into_iter().chain(others).collect::<Vec<_>>().join(&b':'))
}

/// Adds `library` wherever the command line gives the ranks an `LD_PRELOAD` of their own, which would replace ours.
pub fn keep_preload_in(command: &mut [OsString], library: &Path) {
    for at in 1..command.len() {
        let before = |back: usize| at.checked_sub(back).and_then(|at| command[at].to_str()).unwrap_or("");
        let word = command[at].as_bytes();
        if let Some(value) = word.strip_prefix(b"LD_PRELOAD=")
            && ["-x", "--x", "-env", "-genv", "env", "/usr/bin/env"].contains(&before(1))
        {
            command[at] = [OsStr::new("LD_PRELOAD="), &preload(library, value)].into_iter().collect();
        } else if before(1) == "LD_PRELOAD" && ["-env", "-genv"].contains(&before(2)) {
            command[at] = preload(library, word);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::process::Command;

    #[test]
    fn a_site_agent_is_kept() {
        let own = agent_in("# orte_launch_agent = no\nbtl = self\n orte_launch_agent = box run image orted\r\n");
        assert_eq!(agent("env A=1", &own.unwrap()), "box run image env A=1 orted");
        assert_eq!(agent("env A=1", "/site/daemon -v"), "env A=1 /site/daemon -v");
    }

    #[test]
    fn the_script_keeps_any_value_as_text() {
        let value = b"it's \"$(echo x)\" `y` \\ \n\xff;";
        let script = setting_script(&[("FPMPI_FILENAME".into(), OsStr::from_bytes(value).into())].into());
        let mut shell = Command::new("sh");
        shell.arg("-c").arg(OsStr::from_bytes(&script)).args(["sh", "printenv", "-0", "FPMPI_FILENAME"]);
        assert_eq!(shell.output().unwrap().stdout, [&value[..], b"\0"].concat());
    }

    #[test]
    fn a_preload_on_the_command_line_gains_the_library() {
        for (given, expected) in [
            ("mpirun -x LD_PRELOAD=a.so app LD_PRELOAD=b", "mpirun -x LD_PRELOAD=/l.so:a.so app LD_PRELOAD=b"),
            ("mpirun -x LD_PRELOAD app", "mpirun -x LD_PRELOAD app"),
            ("mpiexec -genv LD_PRELOAD a.so:/l.so app", "mpiexec -genv LD_PRELOAD /l.so:a.so app"),
            ("srun env LD_PRELOAD= app", "srun env LD_PRELOAD=/l.so app"),
        ] {
            let mut command: Vec<_> = given.split(' ').map(OsString::from).collect();
            keep_preload_in(&mut command, Path::new("/l.so"));
            assert_eq!(command.join(OsStr::new(" ")), expected);
        }
    }
}
