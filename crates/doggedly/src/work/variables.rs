//! The `DOGGEDLY_MESSAGE_*` variables, which tell a command about its message.

use doggedly_client::{Delivery, RawJson};
use tokio::process::Command;

pub(super) fn set_all(command: &mut Command, delivery: &Delivery) {
    let headers = delivery.headers.clone().unwrap_or_default();
    set(command, "QUEUE", delivery.queue.as_ref());
    set(command, "ID", Some(&delivery.id));
    set(command, "RECEIPT", Some(&delivery.receipt));
    set(command, "TYPE", delivery.r#type.as_ref());
    set(command, "PRIORITY", Some(delivery.priority.unwrap_or(0)));
    set(command, "PROGRESS", delivery.progress.as_ref().map(RawJson::as_str));
    set(command, "DELIVERIES", Some(delivery.deliveries));
    set(command, "FAILURES", Some(delivery.failures));
    set(command, "HEADERS", serde_json::to_string(&headers).ok());
    set(command, "LANE", Some(delivery.lane.as_deref().unwrap_or_default()));
    set(command, "ORDER_KEY", delivery.order_key.as_ref());
    set(command, "DEDUP_KEY", delivery.dedup_key.as_ref());
    set(command, "TAG", delivery.tag.as_ref());
    set(command, "RUN_AT", delivery.run_at);
    set(command, "EXPIRES_AT", delivery.expires_at);
    set(command, "ACCEPTED_AT", delivery.accepted_at);
    set(command, "WEIGHT", delivery.weight);
    set(command, "SIZE", delivery.size.map(|size| size.0));
}

/// A variable that has no value is removed, so that the command can't inherit it from this process.
fn set(command: &mut Command, name: &str, value: Option<impl ToString>) {
    let name = format!("DOGGEDLY_MESSAGE_{name}");
    match value {
        Some(value) => command.env(name, value.to_string()),
        None => command.env_remove(name),
    };
}
