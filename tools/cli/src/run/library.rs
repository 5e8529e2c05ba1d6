//! Finds a path for the library that `LD_PRELOAD` can hold and that other nodes are likely to see.

use crate::input::shown;
use crate::message::say;
use crate::{embedded, files};
use anyhow::{Context, Result, bail, ensure};
use nix::sys::statvfs::{FsFlags, statvfs};
use std::fs::{self, DirBuilder};
use std::hash::{DefaultHasher, Hasher};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::DirBuilderExt;
use std::path::{self, Path, PathBuf};
use std::{env, io};
use tempfile::NamedTempFile;

/// The library to preload: `chosen`, or else the one that the command embeds.
pub fn locate(chosen: Option<&Path>) -> Result<PathBuf> {
    let Some(chosen) = chosen else {
        return installed().map_or_else(|| cached(&embedded::SHARED_LIBRARY), Ok);
    };
    let read = || -> Result<_> {
        ensure!(chosen.metadata()?.is_file(), "it is not a file");
        let bytes = fs::read(chosen)?;
        ensure!(bytes.starts_with(b"\x7fELF"), "it is not a shared library; an installed one is {}", embedded::SONAME);
        Ok(bytes)
    };
    let bytes = read().with_context(|| format!("cannot preload {}", shown(chosen)))?;
    let path = path::absolute(chosen)?;
    if check_loadable(&path).is_ok() { Ok(path) } else { cached(&bytes) }
}

/// A new private file, where other nodes can probably read it, which is removed when it is dropped.
pub fn shared_file(prefix: &str, accept: impl Fn(&Path) -> bool) -> Option<NamedTempFile> {
    caches().into_iter().filter(|cache| accept(cache)).find_map(|cache| {
        make_cache(&cache).ok()?;
        tempfile::Builder::new().prefix(prefix).tempfile_in(cache).ok()
    })
}

/// The same library in the tree that this command was installed into.
fn installed() -> Option<PathBuf> {
    let path = env::current_exe().ok()?.parent()?.parent()?.join("lib").join(embedded::SONAME);
    (check_loadable(&path).is_ok() && holds(&path, &embedded::SHARED_LIBRARY)).then_some(path)
}

/// A copy named after its contents, so that an upgrade leaves queued and running jobs their own.
fn cached(library: &[u8]) -> Result<PathBuf> {
    let mut hasher = DefaultHasher::new();
    hasher.write(library);
    let name = format!("libfpmpi-{:016x}.so", hasher.finish());
    let mut refusals = Vec::new();
    for cache in caches() {
        let path = cache.join(&name);
        match store(&cache, &path, library) {
            Ok(()) if refusals.is_empty() => return Ok(path),
            Ok(()) => {
                say(format!(
                    "the library is in {}, which every node must see ({})",
                    shown(&cache),
                    refusals.join("; ")
                ));
                return Ok(path);
            }
            Err(error) => refusals.push(format!("{}: {error}", shown(&cache))),
        }
    }
    bail!("there is no place for the library; set XDG_CACHE_HOME to one ({})", refusals.join("; "))
}

fn store(cache: &Path, path: &Path, library: &[u8]) -> Result<()> {
    check_name(cache)?;
    make_cache(cache)?;
    check_loadable(cache)?;
    if !holds(path, library) {
        files::replace(path, library, 0o755)?;
    }
    Ok(())
}

/// Best first. Home and working directories are usually shared between nodes, and temporary ones are not.
fn caches() -> Vec<PathBuf> {
    let absolute = |name| env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute());
    let own = format!("fpmpi-cache-{}", nix::unistd::geteuid());
    let mut caches: Vec<_> = [
        absolute("XDG_CACHE_HOME").map(|cache| cache.join("fpmpi")),
        absolute("HOME").map(|home| home.join(".cache/fpmpi")),
        env::current_dir().ok().map(|directory| directory.join(format!(".{own}"))),
        absolute("TMPDIR").map(|directory| directory.join(&own)),
        Some(Path::new("/tmp").join(&own)),
    ]
    .into_iter()
    .flatten()
    .collect();
    caches.dedup();
    caches
}

/// Code is loaded from a cache, so nobody else may be able to write to it.
fn make_cache(cache: &Path) -> Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(cache)?;
    files::check_own_directory(cache)
}

/// The loader splits `LD_PRELOAD` at spaces and colons and expands names after `$`; nothing escapes them.
fn check_name(path: &Path) -> Result<()> {
    let awkward = path.as_os_str().as_bytes().iter().any(|byte| b" :$".contains(byte));
    ensure!(!awkward, "LD_PRELOAD cannot hold a path with a space, a colon or a dollar sign");
    Ok(())
}

fn check_loadable(path: &Path) -> Result<()> {
    check_name(path)?;
    let mount = statvfs(path).map_err(io::Error::from)?;
    ensure!(!mount.flags().contains(FsFlags::ST_NOEXEC), "it is mounted noexec");
    Ok(())
}

fn holds(path: &Path, library: &[u8]) -> bool {
    fs::read(path).is_ok_and(|bytes| bytes == library)
}
