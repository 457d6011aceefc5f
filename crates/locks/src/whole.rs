//! Encodes [`Bytes`] in one copy. serde would go byte by byte, to the same result.

use serde::{Deserialize, Deserializer, Serializer};

use crate::Bytes;

pub fn serialize<S: Serializer>(bytes: &Bytes, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_bytes(bytes)
}

pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Bytes, D::Error> {
    <&[u8]>::deserialize(deserializer).map(Bytes::from)
}
