//! What the user asks for: settings from the environment, and levels from `MPI_Pcontrol`.

mod collectors;
mod control;
mod log;
pub mod masks;
mod settings;
mod trace;

pub use collectors::{CollectorSettings, PathSetting, SamplingSetting};
pub use control::{CONTROL, Features, Level};
pub use log::LogSettings;
pub use settings::Settings;
pub use trace::{TraceScope, TraceSettings};
