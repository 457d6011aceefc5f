//! The RESP2 and RESP3 wire codec.
