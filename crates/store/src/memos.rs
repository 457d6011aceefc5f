//! What a shard must remember of the last transfer of keys in each open slot.
//!
//! Memos are stored and replicated as keys are, but no command sees or flushes them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use parking_lot::Mutex;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Memo {
    /// The opening of the slot that it belongs to.
    pub opened_at: u64,
    pub ticket: u64,
    /// The keys that the sender is in doubt about. A memo without any is the receiver's receipt.
    pub keys: BTreeSet<Vec<u8>>,
}

impl Memo {
    pub fn is_receipt(&self) -> bool {
        self.keys.is_empty()
    }

    /// The stored form of a slot's memo, or of its having none. Numbers are little-endian: the slot
    /// in 16 bits, then the opening and the ticket in 64, then each key after its length in 64.
    pub fn encode(slot: u16, memo: Option<&Self>) -> Vec<u8> {
        let mut bytes = slot.to_le_bytes().to_vec();
        if let Some(Self { opened_at, ticket, keys }) = memo {
            bytes.extend([opened_at, ticket].into_iter().flat_map(|number| number.to_le_bytes()));
            for key in keys {
                bytes.extend((key.len() as u64).to_le_bytes());
                bytes.extend(key);
            }
        }
        bytes
    }

    fn decode(mut bytes: &[u8]) -> Option<Self> {
        let number =
            |bytes: &mut &[u8]| Some(u64::from_le_bytes(bytes.split_off(..8)?.try_into().ok()?));
        let (opened_at, ticket) = (number(&mut bytes)?, number(&mut bytes)?);
        let mut keys = BTreeSet::new();
        while !bytes.is_empty() {
            let len = usize::try_from(number(&mut bytes)?).ok()?;
            keys.insert(bytes.split_off(..len)?.to_vec());
        }
        Some(Self { opened_at, ticket, keys })
    }
}

/// On a master, a slot's memo changes only under that slot's lock.
#[derive(Default)]
pub struct Memos(Mutex<BTreeMap<u16, Arc<Memo>>>);

impl Memos {
    pub fn get(&self, slot: u16) -> Option<Arc<Memo>> {
        self.0.lock().get(&slot).cloned()
    }

    pub fn all(&self) -> BTreeMap<u16, Arc<Memo>> {
        self.0.lock().clone()
    }

    pub fn set(&self, slot: u16, memo: Option<Memo>) {
        match memo {
            Some(memo) => self.0.lock().insert(slot, memo.into()),
            None => self.0.lock().remove(&slot),
        };
    }

    /// Takes what [`Memo::encode`] made. Returns `None` if it is anything else.
    pub fn apply(&self, encoded: &[u8]) -> Option<()> {
        let (&slot, rest) = encoded.split_first_chunk()?;
        let slot = Some(u16::from_le_bytes(slot))
            .filter(|&slot| usize::from(slot) < mortise_slot_map::SLOT_COUNT)?;
        self.set(slot, if rest.is_empty() { None } else { Some(Memo::decode(rest)?) });
        Some(())
    }

    pub fn encode(&self) -> Vec<Vec<u8>> {
        self.all().iter().map(|(&slot, memo)| Memo::encode(slot, Some(memo))).collect()
    }

    /// Keeps only the memos of a snapshot.
    pub fn load(&self, encoded: &[Vec<u8>]) -> Option<()> {
        self.0.lock().clear();
        encoded.iter().try_for_each(|memo| self.apply(memo))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const STORED: &[u8] = b"\x02\x01\x07\0\0\0\0\0\0\0\x09\0\0\0\0\0\0\0\x02\0\0\0\0\0\0\0ab";

    #[test]
    fn a_memo_keeps_its_bytes() {
        let (memos, keys) = (Memos::default(), [b"ab".to_vec()].into());
        memos.apply(STORED).unwrap();
        assert_eq!(*memos.get(258).unwrap(), Memo { opened_at: 7, ticket: 9, keys });
        assert_eq!(memos.encode(), [STORED]);
        memos.apply(&STORED[..2]).unwrap();
        assert_eq!(memos.get(258), None);
    }

    #[test]
    fn a_memo_that_is_cut_short_or_has_no_slot_is_refused() {
        let accepted =
            (0..STORED.len()).filter(|&n| Memos::default().apply(&STORED[..n]).is_some());
        assert_eq!(accepted.collect::<Vec<_>>(), [2, 18]);
        assert_eq!(Memos::default().apply(b"\0\x40"), None);
    }
}
