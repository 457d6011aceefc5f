//! A HyperLogLog in either encoding.
//!
//! ```text
//! "HYLL"  encoding (1)  unused (3)  cached count (8, little-endian)  registers
//! ```

use super::estimate::{self, Histogram};
use super::{dense, sparse};
use crate::Error;

pub const REGISTER_COUNT: usize = 1 << 14;
pub type Registers = [u8; REGISTER_COUNT];

pub const ENCODING_AT: usize = 4;
pub const DENSE: u8 = 0;
const SPARSE: u8 = 1;
pub const CACHE_AT: usize = 8;
/// The top bit of the cached count says that it is out of date.
pub const STALE_AT: usize = 15;
pub const STALE: u8 = 0x80;
pub const HEADER_BYTES: usize = 16;

/// A string with a valid header and, if it is dense, the right length.
#[derive(Clone, Copy)]
pub struct Sketch<'a> {
    pub bytes: &'a [u8],
}

impl<'a> Sketch<'a> {
    pub const EMPTY: Self = Self { bytes: b"HYLL\x01\0\0\0\0\0\0\0\0\0\0\0\x7f\xff" };

    #[inline]
    pub fn parse(bytes: &'a [u8]) -> Result<Self, Error> {
        match (bytes, bytes.len()) {
            ([b'H', b'Y', b'L', b'L', DENSE, ..], dense::STRING_BYTES)
            | ([b'H', b'Y', b'L', b'L', SPARSE, ..], HEADER_BYTES..) => Ok(Self { bytes }),
            _ => Err(Error::fixed("WRONGTYPE Key is not a valid HyperLogLog string value.")),
        }
    }

    #[inline]
    pub fn is_dense(self) -> bool {
        self.bytes[ENCODING_AT] == DENSE
    }

    pub fn cached_count(self) -> Option<i64> {
        self.bytes[CACHE_AT..]
            .first_chunk()
            .map(|cache| i64::from_le_bytes(*cache))
            .filter(|&count| count >= 0)
    }

    /// Raises each of `registers` to this one's.
    pub fn merge_into(self, registers: &mut Registers) -> Result<(), Error> {
        if self.is_dense() {
            dense::merge_into(self.bytes, registers);
            return Ok(());
        }
        sparse::for_each_run(self.bytes, |run, value| {
            // Whether a run is of zeros is hard to predict, but few others are longer than one.
            registers[run.start] = value.max(registers[run.start]);
            if usize::from(value) * (run.len() - 1) > 0 {
                registers[run].iter_mut().for_each(|register| *register = value.max(*register));
            }
        })
    }

    fn registers(self) -> Result<Box<Registers>, Error> {
        let mut registers = Box::new([0; _]);
        self.merge_into(&mut registers)?;
        Ok(registers)
    }

    pub fn histogram(self) -> Result<Histogram, Error> {
        if self.is_dense() {
            return Ok(estimate::histogram(&*self.registers()?));
        }
        let mut histogram = [0; _];
        sparse::for_each_run(self.bytes, |run, value| {
            histogram[usize::from(value)] += run.len() as u32
        })?;
        Ok(histogram)
    }

    /// A copy of a sparse string after [`raise`], unless that would change nothing.
    #[inline]
    pub fn raised(
        self,
        (register, rank): (usize, u8),
        limit: usize,
    ) -> Result<Option<Vec<u8>>, Error> {
        let place = sparse::locate(self.bytes, register)?;
        if place.value() >= rank {
            return Ok(None);
        }
        let mut string = Vec::with_capacity(self.bytes.len() + sparse::MAX_GROWTH_BYTES);
        string.extend_from_slice(self.bytes);
        raise_sparse(&mut string, &place, rank, limit)?;
        Ok(Some(string))
    }

    /// A copy of a sparse string in which each register in turn is raised to that of `registers`,
    /// none of which is lower.
    pub fn raised_to(self, registers: &Registers, limit: usize) -> Result<Vec<u8>, Error> {
        let (mut string, old) = (self.bytes.to_vec(), self.registers()?);
        const BLOCK: usize = 32;
        let blocks =
            registers.as_chunks::<BLOCK>().0.iter().zip(old.as_chunks::<BLOCK>().0).enumerate();
        let changed = blocks
            .filter(|(_, (new, old))| new != old)
            .flat_map(|(block, _)| block * BLOCK..(block + 1) * BLOCK);
        for register in changed.filter(|&at| registers[at] > old[at]) {
            let place = sparse::locate(&string, register)?;
            if !sparse::try_set(&mut string, &place, registers[register], limit) {
                return Ok(dense::encode(&string, registers));
            }
        }
        Ok(string)
    }
}

/// Raises a register of the sketch in `string` to a rank. A sparse string that cannot hold the rank,
/// or would grow past `limit` bytes, becomes dense.
pub fn raise(
    string: &mut Vec<u8>,
    (register, rank): (usize, u8),
    limit: usize,
) -> Result<(), Error> {
    if !(Sketch { bytes: string }).is_dense() {
        let place = sparse::locate(string, register)?;
        if place.value() < rank {
            raise_sparse(string, &place, rank, limit)?;
        }
    } else if let Some((at, group)) = dense::raised(string, (register, rank)) {
        string[at..at + group.len()].copy_from_slice(&group);
    }
    Ok(())
}

#[inline]
fn raise_sparse(
    string: &mut Vec<u8>,
    place: &sparse::Place,
    rank: u8,
    limit: usize,
) -> Result<(), Error> {
    if !sparse::try_set(string, place, rank, limit) {
        let mut registers = Sketch { bytes: string }.registers()?;
        registers[place.register] = rank;
        *string = dense::encode(string, &registers);
    }
    Ok(())
}
