//! The one allocation that holds a key, its expiry and its value.
//!
//! ```text
//! short   note, flags and key length (1), value length (1)        [expiry (8)]  key  value
//! long    note, flags, value length (2), key length (4)           [expiry (8)]  [stamp (8)]  key  value
//! shared  note, flags, zero (2), key length (4), pointer (16)     [expiry (8)]  [stamp (8)]  key
//! ```
//!
//! Invariant: a `Block` alone owns an allocation of `capacity(shape.len())` bytes, of which the
//! first `shape.len()` are initialised and laid out as above, where `shape` is what its header
//! says. Bits of its address that are always zero carry its owner's data instead: a tag in the top
//! 16, and marks in the bottom 4. The note is one more byte for the owner, and so is the label,
//! five bits among the flags that only the long forms have room for.
#![allow(unsafe_code)]

use std::alloc::{self, Layout};
use std::num::NonZero;
use std::ops::Range;
use std::ptr::{self, NonNull};
use std::slice;

use super::Outside;
use crate::size_class::capacity;

const LONG: u8 = 0x80;
const EXPIRES: u8 = 0x40;
/// Only with `LONG`: a short header has its key length in the bits below `EXPIRES`.
const SHARED: u8 = 0x20;
const LABEL_MASK: u8 = SHARED - 1;
/// A bit of the label that makes room for a number before the key. Its value is that room.
pub const STAMPED: u8 = size_of::<u64>() as u8;
const MAX_SHORT_KEY_BYTES: u8 = EXPIRES - 1;

const SHORT_HEADER_BYTES: usize = 3;
const LONG_HEADER_BYTES: usize = 8;
const EXPIRY_BYTES: usize = 8;
const ALIGN: usize = 16;
const ADDRESS_BITS: u32 = 48;
const ADDRESS_MASK: usize = (1 << ADDRESS_BITS) - ALIGN;
const MARKS_MASK: usize = ALIGN - 1;

/// The longest value that a block holds in itself.
pub const MAX_INLINE_BYTES: usize = u16::MAX as usize;

#[derive(Clone, Copy)]
struct Shape {
    flags: u8,
    key_len: usize,
    value_len: usize,
}

impl Shape {
    #[inline]
    fn inline(key_len: usize, value_len: usize, expires: bool) -> Self {
        assert!(value_len <= MAX_INLINE_BYTES && key_len <= u32::MAX as usize);
        let short = key_len <= MAX_SHORT_KEY_BYTES.into() && value_len <= u8::MAX.into();
        let form = if short { 0 } else { LONG };
        Self { flags: form | if expires { EXPIRES } else { 0 }, key_len, value_len }
    }

    #[inline]
    fn expiry_at(self) -> usize {
        match self.flags & (LONG | SHARED) {
            0 => SHORT_HEADER_BYTES,
            LONG => LONG_HEADER_BYTES,
            _ => LONG_HEADER_BYTES + size_of::<Outside>(),
        }
    }

    #[inline]
    fn key_at(self) -> usize {
        self.stamp_at() + usize::from(self.flags & STAMPED)
    }

    #[inline]
    fn stamp_at(self) -> usize {
        self.expiry_at() + if self.flags & EXPIRES == 0 { 0 } else { EXPIRY_BYTES }
    }

    #[inline]
    fn value_at(self) -> usize {
        self.key_at() + self.key_len
    }

    #[inline]
    fn len(self) -> usize {
        self.value_at() + self.value_len
    }

    #[inline]
    fn layout(self) -> Layout {
        Layout::from_size_align(capacity(self.len()), ALIGN).expect("lengths fit in 32 bits")
    }
}

#[inline]
fn allocated(start: *mut u8, shape: Shape) -> NonNull<u8> {
    assert!(start.addr() <= ADDRESS_MASK, "addresses must fit in 48 bits");
    NonNull::new(start).unwrap_or_else(|| alloc::handle_alloc_error(shape.layout()))
}

/// A value as a block holds it.
pub enum Contents<'a> {
    Inline(&'a [u8]),
    Shared(&'a Outside),
}

/// Packed, so that a table's cell can be 10 bytes.
#[repr(C, packed(2))]
pub struct Block(NonNull<u8>);

// SAFETY: a block owns its bytes, and an `Outside` is `Send` and `Sync`.
unsafe impl Send for Block {}
// SAFETY: nothing changes through `&Block`.
unsafe impl Sync for Block {}

impl Block {
    #[inline]
    pub fn new(key: &[u8], label: u8, contents: Contents<'_>, expiry: Option<u64>) -> Self {
        let (mut shape, value) = match contents {
            Contents::Inline(value) => {
                (Shape::inline(key.len(), value.len(), expiry.is_some()), value)
            }
            Contents::Shared(_) => {
                let shape = Shape::inline(key.len(), 0, expiry.is_some());
                (Shape { flags: shape.flags | LONG | SHARED, ..shape }, &[][..])
            }
        };
        if label != 0 {
            shape.flags |= LONG | label & LABEL_MASK;
        }
        // SAFETY: the layout's size is not zero.
        let start = allocated(unsafe { alloc::alloc(shape.layout()) }, shape);
        let mut block = Self(start);
        // SAFETY: each part is written where `shape` puts it, inside the allocation. The pointer's
        // offset is a multiple of its alignment. Together the writes establish the invariant.
        unsafe {
            block.set_note(0);
            block.write_header(shape);
            if let Contents::Shared(shared) = contents {
                start.add(LONG_HEADER_BYTES).cast().write(shared.clone());
            }
            if let Some(expiry) = expiry {
                block.write(shape.expiry_at(), &expiry.to_ne_bytes());
            }
            if label & STAMPED != 0 {
                block.set_stamp(0);
            }
            block.write(shape.key_at(), key);
            block.write(shape.value_at(), value);
        }
        block
    }

    #[inline]
    pub fn tag(&self) -> u16 {
        ({ self.0 }.addr().get() >> ADDRESS_BITS) as u16
    }

    #[inline]
    pub fn set_tag(&mut self, tag: u16) {
        self.set_spare_bits(usize::MAX << ADDRESS_BITS, usize::from(tag) << ADDRESS_BITS);
    }

    #[inline]
    pub fn marks(&self) -> u8 {
        ({ self.0 }.addr().get() & MARKS_MASK) as u8
    }

    #[inline]
    pub fn set_marks(&mut self, marks: u8) {
        self.set_spare_bits(MARKS_MASK, marks.into());
    }

    #[inline]
    fn set_spare_bits(&mut self, mask: usize, bits: usize) {
        self.0 = { self.0 }.map_addr(|address| {
            NonZero::new(address.get() & !mask | bits & mask)
                .expect("the address itself is not null")
        });
    }

    #[inline]
    pub fn note(&self) -> u8 {
        // SAFETY: every shape starts with the note.
        unsafe { self.address().read() }
    }

    #[inline]
    pub fn set_note(&mut self, note: u8) {
        // SAFETY: every shape starts with the note, and any value is valid.
        unsafe { self.address().write(note) }
    }

    #[inline]
    pub fn label(&self) -> u8 {
        self.shape().flags & LABEL_MASK
    }

    #[inline]
    pub fn address(&self) -> *mut u8 {
        { self.0 }.as_ptr().map_addr(|address| address & ADDRESS_MASK)
    }

    /// The bytes in use, not counting a shared value.
    #[inline]
    pub fn size(&self) -> usize {
        self.shape().len()
    }

    #[inline]
    pub fn key(&self) -> &[u8] {
        if let Some((key, _)) = self.short() {
            return key;
        }
        let shape = self.shape();
        // SAFETY: the invariant puts the key there.
        unsafe { self.read(shape.key_at(), shape.key_len) }
    }

    /// The key and the value, if the block has the short form. Most do, and this is much less work.
    #[inline(always)]
    pub fn short(&self) -> Option<(&[u8], &[u8])> {
        // SAFETY: every shape starts with three bytes of header, and the invariant puts a short
        // block's key and value after that and any expiry.
        unsafe {
            let [_, flags, value_len] = self.address().cast::<[u8; 3]>().read();
            if flags & LONG != 0 {
                return None;
            }
            let key_at = SHORT_HEADER_BYTES + usize::from(flags / EXPIRES) * EXPIRY_BYTES;
            let key_len = usize::from(flags & MAX_SHORT_KEY_BYTES);
            Some((self.read(key_at, key_len), self.read(key_at + key_len, value_len.into())))
        }
    }

    #[inline]
    pub fn contents(&self) -> Contents<'_> {
        let shape = self.shape();
        // SAFETY: the invariant puts the value, or the pointer to it, there.
        unsafe {
            if shape.flags & SHARED == 0 {
                Contents::Inline(self.read(shape.value_at(), shape.value_len))
            } else {
                Contents::Shared(&*self.address().add(LONG_HEADER_BYTES).cast())
            }
        }
    }

    #[inline]
    pub fn shared_mut(&mut self) -> Option<&mut Outside> {
        // SAFETY: the invariant puts the pointer there, and `&mut self` makes the borrow unique.
        (self.shape().flags & SHARED != 0)
            .then(|| unsafe { &mut *self.address().add(LONG_HEADER_BYTES).cast() })
    }

    #[inline]
    pub fn expiry(&self) -> Option<u64> {
        let shape = self.shape();
        // SAFETY: the invariant puts the expiry there when the flag is set.
        (shape.flags & EXPIRES != 0).then(|| unsafe {
            self.address().add(shape.expiry_at()).cast::<u64>().read_unaligned()
        })
    }

    #[inline]
    pub fn stamp(&self) -> Option<u64> {
        let shape = self.shape();
        // SAFETY: the invariant puts the stamp there when the flag is set.
        (shape.flags & STAMPED != 0)
            .then(|| unsafe { self.address().add(shape.stamp_at()).cast::<u64>().read_unaligned() })
    }

    pub fn set_stamp(&mut self, stamp: u64) {
        let shape = self.shape();
        assert!(shape.flags & STAMPED != 0);
        // SAFETY: the flag is set, so the block has room for a stamp there.
        unsafe { self.write(shape.stamp_at(), &stamp.to_ne_bytes()) };
    }

    /// Changes the expiry, unless that would add or remove one.
    #[inline]
    #[must_use]
    pub fn try_set_expiry(&mut self, expiry: Option<u64>) -> bool {
        let shape = self.shape();
        let fits = (shape.flags & EXPIRES != 0) == expiry.is_some();
        if let Some(expiry) = expiry.filter(|_| fits) {
            // SAFETY: the flag is set, so the block has room for an expiry there.
            unsafe { self.write(shape.expiry_at(), &expiry.to_ne_bytes()) };
        }
        fits
    }

    /// Writes `bytes` over an inline value from `offset` on and gives the value the length
    /// `value_len`, unless that needs another allocation or would leave a byte unwritten.
    #[inline]
    #[must_use]
    pub fn try_write_value(&mut self, offset: usize, bytes: &[u8], value_len: usize) -> bool {
        let old = self.shape();
        let written =
            offset <= old.value_len && value_len <= old.value_len.max(offset + bytes.len());
        if !written || offset + bytes.len() > value_len || value_len > MAX_INLINE_BYTES {
            return false;
        }
        let new = Shape::inline(old.key_len, value_len, old.flags & EXPIRES != 0);
        let same_room = value_len == old.value_len || capacity(new.len()) == capacity(old.len());
        if new.flags != old.flags || !same_room {
            return false;
        }
        // SAFETY: equal flags keep every offset, and equal capacity keeps the allocation's size.
        // `bytes` ends within the new length, and every byte below that is old or in `bytes`.
        unsafe {
            self.write_header(new);
            self.write(new.value_at() + offset, bytes);
        }
        true
    }

    /// The value, if it is inline.
    #[inline]
    pub fn inline_mut(&mut self) -> &mut [u8] {
        let shape = self.shape();
        // SAFETY: the invariant puts the value there, and `&mut self` makes the borrow unique.
        unsafe { slice::from_raw_parts_mut(self.address().add(shape.value_at()), shape.value_len) }
    }

    /// Puts `parts` in the place of `range` of a value that is inline in the long form.
    #[inline]
    pub fn splice(&mut self, range: Range<usize>, parts: &[&[u8]]) {
        let old = self.shape();
        assert!(old.flags & (LONG | SHARED) == LONG);
        assert!(range.start <= range.end && range.end <= old.value_len);
        let added = parts.iter().fold(0usize, |sum, part| sum.saturating_add(part.len()));
        let value_len = (old.value_len - range.len()).saturating_add(added);
        assert!(value_len <= MAX_INLINE_BYTES);
        let new = Shape { value_len, ..old };
        let (old_room, new_room) = (capacity(old.len()), capacity(new.len()));
        let mut at = old.value_at() + range.start;
        // SAFETY: while bytes move, the allocation is the larger of the two, so it holds both the old
        // and the new value. `parts` fill the gap exactly, and the header ends up describing the rest.
        unsafe {
            if new_room > old_room {
                self.reallocate(old, new);
            }
            if added != range.len() {
                let tail = self.address().add(at + range.len());
                ptr::copy(tail, self.address().add(at + added), old.value_len - range.end);
            }
            for part in parts {
                self.write(at, part);
                at += part.len();
            }
            if new_room < old_room {
                self.reallocate(old, new);
            }
            self.write_header(new);
        }
    }

    /// # Safety
    /// The allocation is that of `old`, and the caller goes on to make the contents agree with `new`.
    unsafe fn reallocate(&mut self, old: Shape, new: Shape) {
        let (tag, marks) = (self.tag(), self.marks());
        // SAFETY: as the caller promises; the new size is that of a valid layout, and not zero.
        let start = unsafe { alloc::realloc(self.address(), old.layout(), new.layout().size()) };
        self.0 = allocated(start, new);
        self.set_tag(tag);
        self.set_marks(marks);
    }

    #[inline]
    fn shape(&self) -> Shape {
        // SAFETY: the invariant puts a header first, and its flags tell its length.
        unsafe {
            let [_, flags, value_len] = self.address().cast::<[u8; 3]>().read();
            if flags & LONG == 0 {
                let key_len = (flags & MAX_SHORT_KEY_BYTES).into();
                return Shape { flags: flags & EXPIRES, key_len, value_len: value_len.into() };
            }
            let header = u64::from_le(self.address().cast::<u64>().read());
            Shape {
                flags,
                key_len: (header >> 32) as usize,
                value_len: (header as u32 >> 16) as usize,
            }
        }
    }

    /// # Safety
    /// The allocation is that of `shape`, and the caller leaves its contents agreeing with it.
    #[inline]
    unsafe fn write_header(&mut self, Shape { flags, key_len, value_len }: Shape) {
        let long = u64::from(flags) << 8 | (value_len as u64) << 16 | (key_len as u64) << 32;
        // SAFETY: every shape starts with its header.
        unsafe {
            if flags & LONG == 0 {
                self.write(1, &[flags | key_len as u8, value_len as u8]);
            } else {
                self.write(1, &long.to_le_bytes()[1..]);
            }
        }
    }

    /// # Safety
    /// The range is inside the allocation and initialised.
    #[inline]
    unsafe fn read(&self, at: usize, len: usize) -> &[u8] {
        // SAFETY: as the caller promises.
        unsafe { slice::from_raw_parts(self.address().add(at), len) }
    }

    /// # Safety
    /// The range is inside the allocation.
    #[inline]
    unsafe fn write(&mut self, at: usize, bytes: &[u8]) {
        // SAFETY: as the caller promises; `&mut self` keeps `bytes` from being part of the block.
        unsafe { ptr::copy_nonoverlapping(bytes.as_ptr(), self.address().add(at), bytes.len()) }
    }
}

impl Drop for Block {
    #[inline]
    fn drop(&mut self) {
        let layout = self.shape().layout();
        // SAFETY: the block owns both the pointer and the allocation, and is not used again.
        unsafe {
            if let Some(shared) = self.shared_mut() {
                ptr::read(shared).release();
            }
            alloc::dealloc(self.address(), layout);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::SharedString;

    fn random_bytes(rng: &mut fastrand::Rng) -> Vec<u8> {
        let near = *rng.choice(&[0, 12, 28, 58, 250, 1020]).unwrap();
        (0..near + rng.usize(..12)).map(|_| rng.u8(..)).collect()
    }

    #[test]
    fn a_block_keeps_what_was_written_to_it() {
        let mut writes_in_place = 0;
        for seed in 0..1000 {
            let rng = &mut fastrand::Rng::with_seed(seed);
            let (key, mut value) = (random_bytes(rng), random_bytes(rng));
            let mut expiry = rng.bool().then(|| rng.u64(..));
            let shared = rng.bool().then(|| SharedString::from(value.clone()));
            let outside = shared.clone().map(Outside::String);
            let contents = outside.as_ref().map_or(Contents::Inline(&value), Contents::Shared);
            let label = if rng.bool() { 0 } else { rng.u8(..=LABEL_MASK) };
            let mut block = Block::new(&key, label, contents, expiry);
            for _ in 0..12 {
                let (tag, marks, note) = (rng.u16(..), rng.u8(..16), rng.u8(..));
                block.set_tag(tag);
                block.set_marks(marks);
                block.set_note(note);
                let stamp = (label & STAMPED != 0).then(|| rng.u64(..));
                stamp.inspect(|&stamp| block.set_stamp(stamp));
                let new_expiry = rng.bool().then(|| rng.u64(..));
                if block.try_set_expiry(new_expiry) {
                    expiry = new_expiry;
                }
                let bytes = vec![rng.u8(..); rng.usize(..6)];
                let [offset, len] =
                    [(); 2].map(|()| (value.len() + rng.usize(..8)).saturating_sub(4));
                if block.try_write_value(offset, &bytes, len) {
                    assert!(shared.is_none() && offset <= value.len(), "seed {seed}");
                    value.splice(offset..value.len().min(offset + bytes.len()), bytes);
                    value.truncate(len);
                    writes_in_place += 1;
                }
                if label != 0 && shared.is_none() {
                    let start = rng.usize(..=value.len());
                    let range = start..rng.usize(start..=value.len());
                    let parts = [random_bytes(rng), random_bytes(rng)];
                    let parts = &[&parts[0][..], &parts[1]][..rng.usize(..3)];
                    block.splice(range.clone(), parts);
                    value.splice(range, parts.concat());
                    block.inline_mut().reverse();
                    value.reverse();
                }
                let held = match block.contents() {
                    Contents::Inline(bytes) => bytes,
                    Contents::Shared(Outside::String(shared)) => shared.as_ref(),
                    Contents::Shared(Outside::Large(_)) => panic!("it was a string"),
                };
                assert!(block.short().is_none_or(|parts| parts == (&key[..], held)), "seed {seed}");
                let owners_bits = (block.marks(), block.note(), block.label(), block.stamp());
                assert_eq!(owners_bits, (marks, note, label, stamp), "seed {seed}");
                let expected = (tag, &key[..], &value[..], expiry);
                assert_eq!(
                    (block.tag(), block.key(), held, block.expiry()),
                    expected,
                    "seed {seed}"
                );
            }
            drop((block, outside));
            assert!(shared.is_none_or(|shared| shared.into_buffer().is_ok()));
        }
        assert!(writes_in_place > 250);
    }
}
