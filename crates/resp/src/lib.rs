//! The RESP2 and RESP3 wire codec.
//!
//! A server reads with [`RequestParser`] and answers through [`Replies`]; neither allocates per
//! request. A client writes with [`encode_command`] and reads a [`Value`].

mod double;
mod inline;
mod integer;
mod parser;
mod replies;
mod request;
mod value;

pub use double::{DoubleText, format_double};
pub use inline::split_words;
pub use integer::parse_integer;
pub use parser::{Limits, ProtocolError, RequestParser, for_each_request};
pub use replies::{Protocol, Replies};
pub use request::{Args, Batch, OwnedRequest, encode_command};
pub use value::{InvalidReply, Value};
