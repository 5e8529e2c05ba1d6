//! From a file's bytes to a profile, however an editor or a script has saved it again.

use super::quoted;
use anyhow::{Result, anyhow, bail};
use fpmpi_profile::model::{FORMAT, Profile};
use std::borrow::Cow;

const UTF8_MARK: &[u8] = b"\xef\xbb\xbf";

/// The most digits in a 64-bit count.
const COUNT_DIGITS: usize = 20;

/// Refuses, from its first bytes alone, a file that cannot be a profile.
pub fn recognize(head: &[u8]) -> Result<()> {
    if head.starts_with(b"\x1f\x8b") {
        bail!("it is compressed; unpack it with gunzip first");
    }
    if head.starts_with(b"MPI Routine Statistics") {
        bail!("it is a text report, and the JSON file that the job wrote beside it is missing");
    }
    // The marks and the zero bytes of every encoding are skipped alike.
    let is_filler = |byte: &u8| byte.is_ascii_whitespace() || b"\0\xef\xbb\xbf\xfe\xff".contains(byte);
    match head.iter().find(|byte| !is_filler(byte)) {
        Some(b'{') => Ok(()),
        None if head.contains(&0) => bail!("it holds zero bytes where the profile should begin"),
        None => bail!("it is empty"),
        Some(_) => bail!("it is not an fpmpi profile, which is JSON and begins with `{{`"),
    }
}

pub fn profile(bytes: &[u8]) -> Result<Profile> {
    let text = unicode(bytes)?;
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

fn unicode(bytes: &[u8]) -> Result<Cow<'_, str>> {
    // JSON begins with an ASCII character, so a zero byte gives UTF-16 away even without a mark.
    match bytes {
        [0xff, 0xfe, 0, 0, ..] | [0, 0, ..] | [_, 0, 0, 0, ..] => bail!("it is in UTF-32; save it as UTF-8"),
        [0xff, 0xfe, rest @ ..] | rest @ [_, 0, ..] => utf16(rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] | rest @ [0, _, ..] => utf16(rest, u16::from_be_bytes),
        _ => utf8(bytes.strip_prefix(UTF8_MARK).unwrap_or(bytes)),
    }
}

fn utf8(bytes: &[u8]) -> Result<Cow<'_, str>> {
    str::from_utf8(bytes).map(Cow::Borrowed).map_err(|error| {
        let line = 1 + bytes[..error.valid_up_to()].iter().filter(|&&byte| byte == b'\n').count();
        match error.error_len() {
            None => anyhow!("it is cut short, at line {line}"),
            Some(_) => anyhow!("line {line} is not in UTF-8; save the file as UTF-8"),
        }
    })
}

fn utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> Result<Cow<'static, str>> {
    let units = bytes.chunks_exact(2).map(|pair| unit([pair[0], pair[1]]));
    char::decode_utf16(units).collect::<Result<_, _>>().map_err(|error| anyhow!("it is not valid UTF-16: {error}"))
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
