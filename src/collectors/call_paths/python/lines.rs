//! Finds the line of an instruction in a code object's table, whose formats CPython describes in
//! `Objects/lnotab_notes.txt` and `InternalDocs/code_objects.md`.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LineFormat {
    /// 3.9: pairs of how far the offset and the line move on.
    Increments,
    /// 3.10: pairs of a range's length, and how far the line moves before it.
    Ranges,
    /// From 3.11: entries of varying length, which also hold columns.
    Locations,
}

impl LineFormat {
    /// The line of the instruction `offset` bytes into the code, if it has one.
    pub fn line(self, table: &[u8], first_line: i32, offset: usize) -> Option<u32> {
        let (mut line, mut end) = (i64::from(first_line), 0);
        let pairs = table.as_chunks().0.iter().map(|&[bytes, lines]| (usize::from(bytes), lines as i8));
        match self {
            Self::Increments => {
                for (bytes, lines) in pairs {
                    end += bytes;
                    line += if end <= offset { i64::from(lines) } else { break };
                }
                line.try_into().ok()
            }
            Self::Ranges => {
                let ranges = pairs.map(|(bytes, lines)| (bytes, (lines != i8::MIN).then_some(lines.into())));
                line_in(ranges, line, offset)
            }
            // Only the first byte of an entry has its highest bit set.
            Self::Locations => line_in(table.chunk_by(|_, next| next & 0x80 == 0).map(location), line, offset),
        }
    }
}

/// Each range has its length in bytes, and how far the line moves before it unless it has no line.
fn line_in(ranges: impl Iterator<Item = (usize, Option<i64>)>, mut line: i64, offset: usize) -> Option<u32> {
    let mut end = 0;
    for (bytes, lines) in ranges {
        (end, line) = (end + bytes, line + lines.unwrap_or(0));
        if offset < end {
            return lines.and(line.try_into().ok());
        }
    }
    None
}

fn location(entry: &[u8]) -> (usize, Option<i64>) {
    let lines = match entry[0] >> 3 & 15 {
        0..=9 => Some(0),
        code @ 10..=12 => Some(i64::from(code) - 10),
        13 | 14 => {
            // Six bits to a byte, lowest first, while the seventh is set. The lowest of all is the sign.
            let length = entry[1..].iter().take(6).position(|byte| byte & 64 == 0).map_or(0, |last| last + 1);
            let value = entry[1..=length].iter().rev().fold(0, |value, byte| value << 6 | i64::from(byte & 63));
            Some(if value & 1 == 1 { -(value >> 1) } else { value >> 1 })
        }
        _ => None,
    };
    (2 * (usize::from(entry[0] & 7) + 1), lines)
}

#[cfg(test)]
mod tests {
    use super::LineFormat::*;

    #[test]
    fn increments_take_effect_at_their_offset() {
        let line = |offset| Increments.line(&[0, 1, 8, 127, 0, 73, 6, 0xfe], 10, offset).unwrap();
        assert_eq!([0, 6, 8, 12, 14, 900].map(line), [11, 11, 211, 211, 209, 209]);
    }

    #[test]
    fn a_range_may_have_no_line() {
        let line = |offset| Ranges.line(&[4, 1, 2, 0x80, 0, 127, 6, 3], 10, offset);
        assert_eq!([2, 4, 6, 10, 12].map(line), [Some(11), None, Some(141), Some(141), None]);
    }

    #[test]
    fn locations_of_every_form_move_the_line() {
        // Short; two lines on; 100 lines on without columns; none; three lines back in the long form.
        let table = [0x80, 0x05, 0xe1, 4, 9, 0xe8, 0x48, 3, 0xf8, 0xf0, 7, 0, 1, 1];
        let line = |offset| Locations.line(&table, 10, offset);
        assert_eq!([0, 2, 4, 6, 8, 10, 12].map(line), [Some(10), Some(12), Some(12), Some(112), None, Some(109), None]);
        assert_eq!(Locations.line(&[0xe8], 10, 0), Some(10), "a table that is cut short is still read safely");
    }
}
