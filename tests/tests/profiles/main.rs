//! What a profile says of programs whose figures are known, and how settings and calls of the program change it.

mod applications;
mod communicators;
mod header;
mod layout;
mod outputs;
mod pcontrol;
mod ports;
mod programs;
mod regions;
mod settings;
mod timeline;
mod waiting;
