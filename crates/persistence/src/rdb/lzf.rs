//! LZF decompression. The `lzf` crate would allocate the claimed length for every string; this
//! reuses one buffer, which grows only with the bytes produced.

/// Fills the empty `out`. Fails unless `input` is valid and gives exactly `expected` bytes.
pub fn expand(mut input: &[u8], expected: usize, out: &mut Vec<u8>) -> Option<()> {
    while let Some(&control) = input.split_off_first() {
        let (high, low) = (usize::from(control >> 5), usize::from(control & 0x1f));
        if high == 0 {
            out.extend_from_slice(input.split_off(..=low)?);
        } else {
            let extra = if high == 7 { *input.split_off_first()? } else { 0 };
            let end = out.len() + high + usize::from(extra) + 2;
            let distance = (low << 8) + usize::from(*input.split_off_first()?) + 1;
            let source = out.len().checked_sub(distance)?;
            // A match may overlap its own output, and then repeats.
            while out.len() < end {
                let count = (end - out.len()).min(out.len() - source);
                out.extend_from_within(source..source + count);
            }
        }
        if out.len() > expected {
            return None;
        }
    }
    (out.len() == expected).then_some(())
}
