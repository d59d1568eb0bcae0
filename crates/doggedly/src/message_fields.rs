//! The options that `send` and `schedule set` share: a message's fields, but for those about time and duplicates.

use clap::Args;
use doggedly_client::{MaxFailures, Message, Size};

#[derive(Args)]
pub(crate) struct MessageFields {
    /// What kind of message it is, such as order.paid
    #[arg(long = "type", value_name = "TYPE")]
    message_type: Option<String>,
    /// From -10 to 10; the highest goes first [default: 0]
    #[arg(long, allow_negative_numbers = true)]
    priority: Option<i32>,
    /// How many failures make it dead, or "unlimited" [default: the queue's]
    #[arg(long, value_name = "N")]
    max_failures: Option<MaxFailures>,
    /// A header for the receiver, as 'NAME: VALUE'; may be repeated
    #[arg(long = "header", short = 'H', value_name = "HEADER", value_parser = header)]
    headers: Vec<(String, String)>,
    /// The unit of fairness and of limits, such as a tenant
    #[arg(long)]
    lane: Option<String>,
    /// Messages that share this go one at a time, in the order sent
    #[arg(long, value_name = "KEY")]
    order_key: Option<String>,
    /// A label by which to list, cancel, replay or erase
    #[arg(long)]
    tag: Option<String>,
    /// What it counts against in_flight limits [default: 1]
    #[arg(long)]
    weight: Option<u32>,
    /// What it counts against in_flight_bytes limits [default: the body's length]
    #[arg(long)]
    size: Option<Size>,
}

fn header(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text.split_once([':', '=']).ok_or("expected 'NAME: VALUE'")?;
    Ok((name.trim().into(), value.trim().into()))
}

impl MessageFields {
    pub(crate) fn message(&self, body: Vec<u8>) -> Message {
        Message {
            r#type: self.message_type.clone(),
            priority: self.priority,
            max_failures: self.max_failures,
            headers: (!self.headers.is_empty()).then(|| self.headers.iter().cloned().collect()),
            lane: self.lane.clone(),
            order_key: self.order_key.clone(),
            tag: self.tag.clone(),
            weight: self.weight,
            size: self.size,
            ..Message::new(body)
        }
    }
}
