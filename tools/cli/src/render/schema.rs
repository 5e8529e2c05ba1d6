//! The JSON Schema of a profile, from the types of the model.

use super::output::Destination;
use anyhow::Result;
use fpmpi_profile::model::{FORMAT, Profile};
use std::process::ExitCode;

/// Prints the schema.
pub fn schema() -> Result<ExitCode> {
    Destination::default().write(text().as_bytes())?;
    Ok(ExitCode::SUCCESS)
}

fn text() -> String {
    let mut schema = schemars::schema_for!(Profile).to_value();
    schema["title"] = "fpmpi profile".into();
    schema["properties"]["format"]["const"] = FORMAT.into();
    format!("{schema:#}\n")
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_published_schema_is_current() {
        let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../schema/fpmpi_profile.schema.json");
        let parsed = |text: &str| serde_json::from_str::<serde_json::Value>(text).unwrap();
        assert!(
            parsed(&std::fs::read_to_string(path).unwrap()) == parsed(&super::text()),
            "the model has changed; run `cargo run -p fpmpi-cli -- schema > schema/fpmpi_profile.schema.json`"
        );
    }
}
