//! Every kind of sink.

mod amqp;
mod http;
mod kafka;
mod nats;
mod redis;

use std::sync::LazyLock;

pub use self::http::{Rotated, rotate_secret};
use crate::kind::Kind;

/// The first is the one that a table is taken for if nothing in it says otherwise.
pub(crate) static KINDS: LazyLock<Vec<Kind>> = LazyLock::new(|| {
    vec![
        Kind::of::<http::HttpSink>(),
        Kind::of::<redis::RedisSink>(),
        Kind::of::<kafka::KafkaSink>(),
        Kind::of::<nats::NatsSink>(),
        Kind::of::<amqp::AmqpSink>(),
    ]
});
