//! `queue set`.

use anyhow::Result;
use clap::Args;
use serde_json::{Value, json};

use super::show::show;
use crate::options::Remote;
use crate::output;

#[derive(Args)]
pub(crate) struct Set {
    /// The queue
    queue: String,
    /// Settings such as lease=1m, retry.failed.max=10m or 'pool.members=["a","b"]'; a value of null restores the default
    #[arg(value_name = "KEY=VALUE", value_parser = setting)]
    settings: Vec<Value>,
    /// Push its messages to this URL
    #[arg(long, value_name = "URL")]
    http: Option<String>,
    /// Sign pushes with this Standard Webhooks secret; may be repeated
    #[arg(long = "secret", value_name = "SECRET")]
    secrets: Vec<String>,
    /// Settings as a JSON object, such as those of a lane with dots in its name
    #[arg(long, value_name = "JSON", value_parser = |text: &str| serde_json::from_str::<Value>(text))]
    policy: Option<Value>,
    /// Drop all settings that are not given here
    #[arg(long)]
    replace: bool,
}

impl Set {
    pub(super) async fn run(self, remote: &Remote) -> Result<()> {
        let mut policy = self.policy.unwrap_or(json!({}));
        if let Some(url) = self.http {
            combine(&mut policy, json!({ "sink": { "type": "http", "url": url } }));
        }
        if !self.secrets.is_empty() {
            combine(&mut policy, json!({ "sink": { "secrets": self.secrets } }));
        }
        for setting in self.settings {
            combine(&mut policy, setting);
        }
        let queue = remote.queue(&self.queue)?;
        let info = if self.replace {
            queue.set_policy(&policy).await?
        } else {
            queue.patch_policy(&policy).await?
        };
        output::either(remote.json, &info, |info| show(info, &info.policy))
    }
}

/// Reads `a.b=c` as `{"a": {"b": "c"}}`. A value that is not JSON is text.
fn setting(text: &str) -> Result<Value, &'static str> {
    let (path, written) = text.split_once('=').ok_or("expected KEY=VALUE, such as lease=1m")?;
    // These settings are text even where they look like numbers.
    let is_text = (path.starts_with("sink.headers.") || path == "pool.me") && written != "null";
    let mut value = match serde_json::from_str(written) {
        Ok(value) if !is_text => value,
        _ => json!(written),
    };
    for key in path.rsplit('.') {
        value = json!({ key: value });
    }
    Ok(value)
}

/// Merges objects key by key. Unlike a merge patch, this keeps `null`, which is for the server to apply.
fn combine(into: &mut Value, more: Value) {
    match (into, more) {
        (Value::Object(into), Value::Object(more)) => {
            for (key, value) in more {
                combine(into.entry(key).or_insert(Value::Null), value);
            }
        }
        (into, more) => *into = more,
    }
}
