//! Numbers in FPMPI-2's forms.

use crate::bins::BINS;

/// Each bin's share of the whole: `0` for nothing, `.` for under 10%, `*` for all, or else the nearest tenth, up to 9.
pub fn digit_string(bins: &[u64; BINS]) -> String {
    let total: u128 = bins.iter().map(|&amount| u128::from(amount)).sum();
    let digit = |&amount: &u64| match u128::from(amount) {
        0 => '0',
        amount if amount == total => '*',
        amount if amount * 10 < total => '.',
        amount => char::from(b'0' + ((amount * 20 + total) / (total * 2)).min(9) as u8),
    };
    bins.iter().map(digit).collect()
}

/// At least `digits` significant digits, with no exponent and no zeros at the end of a fraction.
pub fn significant(value: f64, digits: i32) -> String {
    // The exponent comes from the formatter, which is the same everywhere; a logarithm need not be.
    let exponent = format!("{value:e}").rsplit('e').next().and_then(|text| text.parse::<i32>().ok()).unwrap_or(0);
    let decimals = (digits - 1 - exponent).clamp(0, 12) as usize;
    let text = format!("{value:.decimals$}");
    if text.contains('.') { text.trim_end_matches('0').trim_end_matches('.').into() } else { text }
}

/// `sum / count` with six decimals, exact at any size.
pub fn exact_mean(sum: u64, count: usize) -> String {
    let count = count.max(1) as u128;
    let millionths = (u128::from(sum) * 2_000_000 + count) / (2 * count);
    format!("{}.{:06}", millionths / 1_000_000, millionths % 1_000_000)
}
