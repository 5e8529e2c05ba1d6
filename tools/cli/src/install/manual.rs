//! Manual pages and shell completions, made from the definition of the command line.

use clap::Command;
use clap_complete::Shell;
use clap_mangen::Man;
use std::io;

const COMPLETIONS: [(Shell, &str); 3] = [
    (Shell::Bash, "share/bash-completion/completions/fpmpi"),
    (Shell::Zsh, "share/zsh/site-functions/_fpmpi"),
    (Shell::Fish, "share/fish/vendor_completions.d/fpmpi.fish"),
];

/// Paths below the prefix, and their contents.
pub fn files(command: Command) -> io::Result<Vec<(String, Vec<u8>)>> {
    let mut command = command.disable_help_subcommand(true);
    command.build();
    let mut files = Vec::new();
    for page in [&command].into_iter().chain(command.get_subcommands()) {
        let man = Man::new(page.clone()).source(concat!("fpmpi ", env!("CARGO_PKG_VERSION")));
        let mut text = Vec::new();
        man.render(&mut text)?;
        files.push((format!("share/man/man1/{}", man.get_filename()), text));
    }
    for (shell, name) in COMPLETIONS {
        let mut script = Vec::new();
        clap_complete::generate(shell, &mut command, "fpmpi", &mut script);
        files.push((name.into(), script));
    }
    Ok(files)
}
