//! The `fpmpi` command.

fn main() {}
