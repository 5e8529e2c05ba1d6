//! The 29 message-size bins and the latency buckets.

/// The number of size bins.
pub const BINS: usize = 29;

/// The base-2 logarithm of each inclusive upper edge, after the bin of empty messages. There is no 2K or 2M edge.
const EDGE_POWERS: [u8; BINS - 2] =
    [2, 3, 4, 5, 6, 7, 8, 9, 10, 12, 13, 14, 15, 16, 17, 18, 19, 20, 22, 23, 24, 25, 26, 27, 28, 29, 30];

/// The bin of a length, by the highest set bit of `4 * length - 1`, less one. An empty message comes out as 63.
const BIN_BY_POWER: [u8; 64] = {
    let mut table = [0; 64];
    let (mut power, mut bin) = (0, 0);
    while power < 63 {
        if bin < EDGE_POWERS.len() && power > EDGE_POWERS[bin] as usize {
            bin += 1;
        }
        table[power] = bin as u8 + 1;
        power += 1;
    }
    table
};

/// The bin of a message of `bytes`. A float's exponent finds the highest bit; AMD's instruction for that is slow.
#[inline(always)]
pub fn bin_of(bytes: u64) -> usize {
    let scaled = bytes.min(1 << 31) as i64 * 4 - 1;
    usize::from(BIN_BY_POWER[((scaled as f64).to_bits() >> 52) as usize % 64])
}

/// The inclusive upper edge of a bin in bytes; the last bin has none.
pub fn upper_edge(bin: usize) -> Option<u64> {
    match bin {
        0 => Some(0),
        _ => EDGE_POWERS.get(bin - 1).map(|power| 1 << power),
    }
}

/// The number of latency buckets: sixteen for each power of two. With ticks of 3 GHz, the last begins at a day.
pub const LATENCY_BUCKETS: usize = 767;

/// The exponent of a float of 1, and the first four bits of its fraction.
const FIRST_LATENCY_BITS: usize = 1023 << 4;

/// The bucket of a duration: its exponent as a float, and the first four bits of its fraction. Buckets go on past
/// [`LATENCY_BUCKETS`]. The conversion is exact for weeks of ticks, and so sets none of the program's flags.
#[inline(always)]
pub fn latency_bucket(duration: u64) -> usize {
    (((duration | 1) as i64 as f64).to_bits() as usize >> 48).wrapping_sub(FIRST_LATENCY_BITS)
}

/// 1 plus the bucket of a duration, up to [`LATENCY_BUCKETS`]; 0 for a duration of 0.
#[inline(always)]
pub(crate) fn latency_index(duration: u64) -> usize {
    #[cold]
    #[inline(always)]
    fn out_of_range(duration: u64) -> usize {
        if duration == 0 { 0 } else { LATENCY_BUCKETS }
    }
    let index = ((duration as i64 as f64).to_bits() as usize >> 48).wrapping_sub(FIRST_LATENCY_BITS - 1);
    if index <= LATENCY_BUCKETS { index } else { out_of_range(duration) }
}

/// The shortest duration that falls in a bucket, in the unit given to [`latency_bucket`].
pub fn latency_floor(bucket: usize) -> f64 {
    f64::from_bits(((bucket + FIRST_LATENCY_BITS) as u64) << 48)
}
