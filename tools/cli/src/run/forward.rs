//! Gets the library and the settings to the ranks on other nodes.
//!
//! Hydra and srun pass on the whole environment, but Open MPI does not. It ends a job that uses both `-x` (or a tune
//! file) and `mca_base_env_list`, and a script may use either, so this module uses neither. Everything here is itself
//! an environment variable, which reaches a launcher inside a script and every part of an MPMD command line.

use super::{library, preload};
use crate::message::warn;
use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::{env, fs};
use tempfile::NamedTempFile;

pub type Variables = BTreeMap<String, OsString>;

/// The parameter that names the command which starts the daemon of another node.
struct Agent {
    /// What makes the parameter an environment variable.
    prefix: &'static str,
    parameter: &'static str,
    /// Its default.
    daemon: &'static str,
}

/// The ranks inherit this daemon's environment.
const OPEN_MPI_4: Agent = Agent { prefix: "OMPI_MCA_", parameter: "orte_launch_agent", daemon: "orted" };
/// Unless this one is set, some releases of Open MPI 5 take Open MPI 4's for it, and then try to start `orted`.
const OPEN_MPI_5: Agent = Agent { prefix: "PRTE_MCA_", parameter: "prte_launch_agent", daemon: "prted" };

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
        Some(setter) => {
            let own = OPEN_MPI_4.configured();
            let later = OPEN_MPI_5.configured().or_else(|| own.clone().filter(|own| !own.contains(OPEN_MPI_4.daemon)));
            variables.insert(OPEN_MPI_4.variable(), agent(&setter, own.as_deref().unwrap_or(OPEN_MPI_4.daemon)).into());
            variables.insert(OPEN_MPI_5.variable(), later.unwrap_or(OPEN_MPI_5.daemon.into()).into());
        }
        None => warn("no cache directory can be written, so Open MPI 4 will not profile ranks on other nodes"),
    }
    let included = env::var(INCLUDE).unwrap_or("OMPI_*,OPAL_*".into());
    let settings = SETTING_PREFIXES.map(|prefix| format!("{prefix}*")).join(",");
    variables.insert(INCLUDE.into(), format!("{included},{},{settings}", preload::EXTENDED.join(",")).into());
    Forwarding { variables, _script: script }
}

/// Open MPI splits an agent at spaces and hands it to the login shell of each node, once or twice, without quoting.
fn is_plain(value: &OsStr) -> bool {
    value.as_bytes().iter().all(|byte| byte.is_ascii_alphanumeric() || b"%+,-./:=@_".contains(byte))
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

impl Agent {
    fn variable(&self) -> String {
        [self.prefix, self.parameter].concat()
    }

    /// The agent that the user or the site has chosen.
    fn configured(&self) -> Option<String> {
        let in_file = |file: &PathBuf| self.value_in(&fs::read_to_string(file).ok()?);
        env::var(self.variable()).ok().or_else(|| self.parameter_files().iter().find_map(in_file))
    }

    /// The user's, and then those of the installation whose daemon is in `PATH`.
    fn parameter_files(&self) -> Vec<PathBuf> {
        if let Ok(files) = env::var(format!("{}mca_base_param_files", self.prefix)) {
            return files.split([',', ':']).map(PathBuf::from).collect();
        }
        let path = env::var_os("PATH").unwrap_or_default();
        let bin = env::split_paths(&path).find(|bin| bin.join(self.daemon).exists());
        let site = bin.into_iter().flat_map(|bin| {
            ["prte", "openmpi"].map(|project| {
                let etc = match bin.parent() {
                    Some(prefix) if prefix != Path::new("/usr") && prefix != Path::new("/") => prefix.join("etc"),
                    _ => Path::new("/etc").join(project),
                };
                etc.join(format!("{project}-mca-params.conf"))
            })
        });
        let own = |home: PathBuf| [".prte", ".openmpi"].map(|project| home.join(project).join("mca-params.conf"));
        env::var_os("HOME").map(PathBuf::from).into_iter().flat_map(own).chain(site).collect()
    }

    fn value_in(&self, parameters: &str) -> Option<String> {
        let mut assignments = parameters.lines().rev().filter_map(|line| line.split_once('='));
        assignments.find(|(name, _)| name.trim() == self.parameter).map(|(_, value)| value.trim().into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::process::Command;

    #[test]
    fn a_site_agent_is_kept() {
        let own =
            OPEN_MPI_4.value_in("# orte_launch_agent = no\nbtl = self\n orte_launch_agent = box run image orted\r\n");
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
}
