//! What a profile says of programs whose figures are known, and how settings and calls of the program change it.

mod applications;
mod as_users_run;
mod communicators;
mod header;
mod layout;
mod neighbours;
mod outputs;
mod pcontrol;
mod ports;
mod programs;
mod raw_ledgers;
mod regions;
mod settings;
mod timeline;
mod waiting;
