//! From a file's bytes to a profile, however an editor or a script has saved it again.

use super::quoted;
use anyhow::{Result, anyhow, bail, ensure};
use encoding_rs::{UTF_8, UTF_16BE, UTF_16LE};
use fpmpi_profile::model::{FORMAT, Profile};
use std::borrow::Cow;

/// How a text report begins, and how one of FPMPI-2 does.
const TEXT_REPORT: &str = "MPI Routine Statistics";
const FPMPI2_REPORT: &str = "MPI Routine Statistics (FPMPI2";

pub const OF_FPMPI2: &str = "it is a report of FPMPI-2, which fpmpi cannot read; run the job again under fpmpi";

/// The most digits in a 64-bit count.
const COUNT_DIGITS: usize = 20;

/// Refuses, from its first bytes alone, a file that cannot be a profile.
pub fn recognize(head: &[u8]) -> Result<()> {
    if head.starts_with(b"\x1f\x8b") {
        bail!("it is compressed; unpack it with gunzip first");
    }
    let (text, _) = text(head);
    match text.trim_start() {
        "" => bail!("it is empty"),
        start if start.starts_with(FPMPI2_REPORT) => bail!(OF_FPMPI2),
        start if start.starts_with(TEXT_REPORT) => {
            bail!("it is a text report, and the JSON file that the job wrote beside it is missing")
        }
        start if start.trim_matches('\0').is_empty() => bail!("it holds zero bytes where the profile should begin"),
        start if start.starts_with('\0') || start.starts_with("{\0") => {
            bail!("it has zero bytes in its text, as UTF-32 does; save it as UTF-8")
        }
        start if start.starts_with('{') => Ok(()),
        _ => bail!("it is not an fpmpi profile, which is JSON and begins with `{{`"),
    }
}

pub fn is_of_fpmpi2(head: &[u8]) -> bool {
    text(head).0.trim_start().starts_with(FPMPI2_REPORT)
}

/// The text, and whether any bytes had to be replaced. A byte-order mark decides the encoding. JSON may also be in
/// UTF-16 without one, and then has a zero byte in its first character (RFC 4627, section 3).
fn text(bytes: &[u8]) -> (Cow<'_, str>, bool) {
    let unmarked = match bytes {
        [_, 0, ..] => UTF_16LE,
        [0, ..] => UTF_16BE,
        _ => UTF_8,
    };
    let (text, _, replaced) = unmarked.decode(bytes);
    (text, replaced)
}

pub fn profile(bytes: &[u8]) -> Result<Profile> {
    let (text, replaced) = text(bytes);
    if let Some((sound, rest)) = replaced.then(|| text.split_once(char::REPLACEMENT_CHARACTER)).flatten() {
        let line = 1 + sound.matches('\n').count();
        ensure!(!rest.is_empty(), "it is cut short, at line {line}");
        bail!("line {line} is not in UTF-8; save the file as UTF-8");
    }
    // A file as the job wrote it takes one pass. Only another pays for repairs and for a precise error.
    let profile: Profile = match serde_json::from_str(&text) {
        Ok(profile) => profile,
        Err(_) => carefully(&with_plain_integers(&text))?,
    };
    supported(profile.format.into())?;
    Ok(profile)
}

fn supported(format: u64) -> Result<()> {
    match format {
        0 => bail!("there is no format 0"),
        _ if format > FORMAT.into() => {
            bail!("it has format {format}, and this fpmpi reads up to format {FORMAT}; use a newer fpmpi")
        }
        _ => Ok(()),
    }
}

fn carefully(text: &str) -> Result<Profile> {
    #[derive(serde::Deserialize)]
    struct Version {
        format: Option<serde_json::Value>,
    }
    // The version comes first, because a newer format may have changed any other field.
    match serde_json::from_str::<Version>(text) {
        // The parser takes a file that ends inside a number for one with a wrong number.
        Err(error) if error.is_eof() || text.ends_with(['.', 'e', 'E', '+', '-']) => {
            bail!("it is cut short, at line {} column {}", error.line(), error.column())
        }
        Err(error) => bail!("it is not valid JSON: {}", quoted(&error.to_string())),
        Ok(Version { format: None }) => bail!("it is not an fpmpi profile: it has no `format` field"),
        Ok(Version { format: Some(format) }) => format.as_u64().map_or(Ok(()), supported)?,
    }
    serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(text))
        .map_err(|error| anyhow!("it is not a valid profile: {}", quoted(&error.to_string())))
}

/// Respells whole numbers such as `4.0` and `1.5e3` as integers, which serde asks for in counts and takes for times.
fn with_plain_integers(text: &str) -> String {
    let bytes = text.as_bytes();
    let mut plain = String::with_capacity(text.len());
    let (mut at, mut copied) = (0, 0);
    while let Some(&byte) = bytes.get(at) {
        let start = at;
        at += 1;
        if byte == b'"' {
            while bytes.get(at).is_some_and(|&byte| byte != b'"') {
                at += if bytes[at] == b'\\' { 2 } else { 1 };
            }
            at += 1;
        } else if byte == b'-' || byte.is_ascii_digit() {
            while bytes.get(at).is_some_and(|byte| byte.is_ascii_digit() || b".eE+-".contains(byte)) {
                at += 1;
            }
            if let Some(whole) = whole_number(&text[start..at]) {
                plain.push_str(&text[copied..start]);
                // Padding keeps the columns of later errors true.
                plain.push_str(&format!("{whole:<0$}", at - start));
                copied = at;
            }
        }
    }
    plain.push_str(&text[copied..]);
    plain
}

/// The value of a number with a fraction or an exponent, if it is whole. Digits are moved as text, because a float
/// would round counts above 2^53.
fn whole_number(number: &str) -> Option<u64> {
    let (mantissa, exponent) = match number.split_once(['e', 'E']) {
        Some((mantissa, exponent)) => (mantissa, exponent.parse::<i16>().ok()?),
        None if number.contains('.') => (number, 0),
        None => return None,
    };
    let (units, fraction) = mantissa.split_once('.').unwrap_or((mantissa, "0"));
    let point = units.len().checked_add_signed(exponent.into()).filter(|&point| point <= COUNT_DIGITS)?;
    let digits = format!("{:0<point$}", [units, fraction].concat());
    let (whole, rest) = digits.split_at(point);
    if fraction.is_empty() || rest.bytes().any(|digit| digit != b'0') {
        return None;
    }
    whole.parse().ok()
}
