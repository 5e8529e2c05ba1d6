//! The value of `LD_PRELOAD`, and what a sanitizer needs to start behind it.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;

/// AddressSanitizer ends a program unless its runtime is the first library, for fear that an earlier one defines
/// `malloc`. fpmpi does not, so the check can go.
const ASAN_OPTION: &str = "verify_asan_link_order=0";

/// The file names of sanitizers' runtimes begin with these.
const RUNTIMES: [&str; 6] = ["libasan.", "libhwasan.", "liblsan.", "libtsan.", "libubsan.", "libclang_rt."];

/// The variables that the command adds to, and does not replace.
pub const EXTENDED: [&str; 2] = ["LD_PRELOAD", "ASAN_OPTIONS"];

/// Where one of these is set, as by a centre's task prolog, it takes the place of `LD_PRELOAD` inside a container.
pub const FOR_CONTAINERS: [&str; 2] = ["APPTAINERENV_LD_PRELOAD", "SINGULARITYENV_LD_PRELOAD"];

/// The value of one of [`EXTENDED`] for a profiled job.
pub fn extended(name: &str, existing: &[u8], library: &Path) -> OsString {
    let parts = match name {
        "LD_PRELOAD" => preloads(existing, library.as_os_str().as_bytes()),
        // Later options win, so the user's own choice stands.
        _ => [ASAN_OPTION.as_bytes(), existing].into_iter().filter(|part| !part.is_empty()).collect(),
    };
    OsString::from_vec(parts.join(&b':'))
}

/// Sanitizers' runtimes must load first. Then comes `library`, because it passes each call on to the next tool, which
/// most tools do not.
fn preloads<'a>(existing: &'a [u8], library: &'a [u8]) -> Vec<&'a [u8]> {
    let others = existing.split(|byte| b" :".contains(byte)).filter(|other| !other.is_empty() && *other != library);
    let (runtimes, tools): (Vec<_>, Vec<_>) = others.partition(|other| {
        let name = Path::new(OsStr::from_bytes(other)).file_name().unwrap_or_default();
        RUNTIMES.iter().any(|runtime| name.as_bytes().starts_with(runtime.as_bytes()))
    });
    [runtimes, vec![library], tools].concat()
}

/// Extends the values that the command line itself gives the ranks, which would replace ours.
pub fn extend_in(command: &mut [OsString], library: &Path) {
    for (at, name) in (1..command.len()).flat_map(|at| EXTENDED.map(|name| (at, name))) {
        let before = |back: usize| at.checked_sub(back).and_then(|at| command[at].to_str()).unwrap_or("");
        let is_assignment = |word: &&OsString| word.as_bytes().contains(&b'=');
        let introducer = before(1 + command[..at].iter().rev().take_while(is_assignment).count());
        let sets = ["-x", "--x", "-env", "-genv"].contains(&before(1)) || ["env", "/usr/bin/env"].contains(&introducer);
        let word = command[at].as_bytes();
        if let Some(value) = word.strip_prefix(format!("{name}=").as_bytes()).filter(|_| sets) {
            command[at] = [name.as_ref(), &*extended(name, value, library)].join(OsStr::new("="));
        } else if before(1) == name && ["-env", "-genv"].contains(&before(2)) {
            command[at] = extended(name, word, library);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_on_the_command_line_are_extended() {
        for (given, expected) in [
            ("mpirun -x LD_PRELOAD=a.so app LD_PRELOAD=b", "mpirun -x LD_PRELOAD=/l.so:a.so app LD_PRELOAD=b"),
            ("mpirun -x LD_PRELOAD app", "mpirun -x LD_PRELOAD app"),
            ("mpiexec -genv LD_PRELOAD a.so:/l.so app", "mpiexec -genv LD_PRELOAD /l.so:a.so app"),
            ("srun env A=1 LD_PRELOAD= app", "srun env A=1 LD_PRELOAD=/l.so app"),
            ("srun env LD_PRELOAD=a.so:/x/libasan.so.8 app", "srun env LD_PRELOAD=/x/libasan.so.8:/l.so:a.so app"),
            ("mpirun -x ASAN_OPTIONS=a=1 app", "mpirun -x ASAN_OPTIONS=verify_asan_link_order=0:a=1 app"),
        ] {
            let mut command: Vec<_> = given.split(' ').map(OsString::from).collect();
            extend_in(&mut command, Path::new("/l.so"));
            assert_eq!(command.join(OsStr::new(" ")), expected);
        }
    }
}
