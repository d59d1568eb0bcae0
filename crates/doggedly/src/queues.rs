//! `queues`, `queue` and `nodes`.

use anyhow::Result;
use clap::{Args, Subcommand};
use doggedly_client::{Client, Page, QueueInfo, QueuePage, limits};
use serde_json::{Value, json};

use crate::options::Remote;
use crate::output::{self, duration};

#[derive(Subcommand)]
pub(crate) enum QueueCommand {
    /// Show its figures and its policy
    Show(Named),
    /// Change its policy, and create it if need be
    Set(Set),
    /// Delete it with all of its messages
    Delete(Named),
    /// Stop handing its messages out
    Pause(Named),
    /// Hand its messages out again
    Resume(Named),
}

#[derive(Args)]
pub(crate) struct Named {
    /// The queue
    queue: String,
}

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

/// `a.b=c` as `{"a": {"b": "c"}}`. A value that is not JSON is text.
fn setting(text: &str) -> Result<Value, &'static str> {
    let (path, value) = text.split_once('=').ok_or("expected KEY=VALUE, such as lease=1m")?;
    let is_text = (path.starts_with("sink.headers.") || path == "pool.me") && value != "null";
    let value = serde_json::from_str(value).ok().filter(|_| !is_text).unwrap_or(json!(value));
    Ok(path.rsplit('.').fold(value, |value, key| json!({ key: value })))
}

/// Merges objects key by key. Unlike a merge patch it keeps `null`, which is for the server to apply.
fn combine(into: &mut Value, more: Value) {
    match (into, more) {
        (Value::Object(into), Value::Object(more)) => more
            .into_iter()
            .for_each(|(key, value)| combine(into.entry(key).or_insert(Value::Null), value)),
        (into, more) => *into = more,
    }
}

impl QueueCommand {
    pub(crate) async fn run(self, remote: &Remote) -> Result<()> {
        let (named, done) = match self {
            Self::Show(named) => {
                return output::either(
                    remote.json,
                    &remote.queue(&named.queue)?.info().await?,
                    |info| show(info, &info.effective_policy),
                );
            }
            Self::Set(set) => return set.run(remote).await,
            Self::Delete(named) => {
                (remote.queue(&named.queue)?.delete().await.map(|()| named)?, "deleted")
            }
            Self::Pause(named) => {
                (remote.queue(&named.queue)?.pause().await.map(|()| named)?, "paused")
            }
            Self::Resume(named) => {
                (remote.queue(&named.queue)?.resume().await.map(|()| named)?, "resumed")
            }
        };
        output::either(remote.json, &json!({}), |_| output::say(format!("{done} {}", named.queue)))
    }
}

impl Set {
    async fn run(self, remote: &Remote) -> Result<()> {
        let mut policy = self.policy.unwrap_or(json!({}));
        let http = self.http.map(|url| json!({ "sink": { "type": "http", "url": url } }));
        let secrets =
            (!self.secrets.is_empty()).then(|| json!({ "sink": { "secrets": self.secrets } }));
        http.into_iter()
            .chain(secrets)
            .chain(self.settings)
            .for_each(|more| combine(&mut policy, more));
        let queue = remote.queue(&self.queue)?;
        let info = if self.replace {
            queue.set_policy(&policy).await?
        } else {
            queue.patch_policy(&policy).await?
        };
        output::either(remote.json, &info, |info| show(info, &info.policy))
    }
}

pub(crate) async fn all(client: &Client) -> Result<Vec<QueueInfo>> {
    let mut queues = Vec::new();
    let mut page = Page { cursor: None, limit: Some(limits::ENTRIES as u32) };
    loop {
        let found = client.queues(&page).await?;
        queues.extend(found.queues);
        page.cursor = found.cursor;
        if page.cursor.is_none() {
            return Ok(queues);
        }
    }
}

pub(crate) async fn nodes(remote: &Remote) -> Result<()> {
    output::either(
        remote.json,
        &doggedly_wire::Nodes { nodes: remote.client()?.nodes().await? },
        |all| {
            let rows = all.nodes.iter().map(|node| {
                let lease = node.lease_expires_at.map_or("-".into(), output::relative);
                let status = if node.leaving { "leaving" } else { "serving" };
                vec![
                    node.address.clone(),
                    status.into(),
                    lease,
                    node.queues.len().to_string(),
                    output::excerpt(&node.queues.join(" "), 200),
                ]
            });
            output::headed("NODE STATUS LEASE_ENDS QUEUES NAMES", rows)
        },
    )
}

pub(crate) async fn list(remote: &Remote) -> Result<()> {
    let queues = all(&remote.client()?).await?;
    output::either(remote.json, &QueuePage { queues, cursor: None }, |page| {
        if page.queues.is_empty() {
            return output::say("no queues yet; `doggedly send QUEUE BODY` makes one");
        }
        let rows = page.queues.iter().map(|queue| {
            let counts = queue
                .counts
                .iter()
                .filter(|(state, _)| state.is_live())
                .map(|(_, count)| count)
                .chain([queue.counts.dead]);
            let oldest = if queue.oldest_age_seconds > 0.0 {
                duration(queue.oldest_age_seconds)
            } else {
                "-".into()
            };
            [queue.name.clone()]
                .into_iter()
                .chain(counts.map(|count| count.to_string()))
                .chain([oldest, status(queue).into()])
                .collect()
        });
        output::headed(
            "QUEUE SCHEDULED BLOCKED READY LEASED RETRYING ACCEPTED DEAD OLDEST STATUS",
            rows,
        )
    })
}

fn status(queue: &QueueInfo) -> &'static str {
    match &queue.sink {
        _ if queue.paused => "paused",
        Some(sink) if !sink.up => "sink down",
        Some(_) => "pushing",
        None => "for workers",
    }
}

fn show(queue: &QueueInfo, policy: &Value) -> Result<()> {
    let counts: Vec<_> = queue
        .counts
        .iter()
        .filter(|(_, count)| *count > 0)
        .map(|(state, count)| format!("{count} {state}"))
        .collect();
    let if_any = |seconds: f64| (seconds > 0.0).then(|| duration(seconds));
    let rows = [
        (
            "queue",
            Some(format!(
                "{}{}",
                queue.name,
                if queue.from_config { " (set in the config file)" } else { "" }
            )),
        ),
        ("status", Some(status(queue).into())),
        ("messages", Some(if counts.is_empty() { "none".into() } else { counts.join(", ") })),
        (
            "in flight",
            (queue.in_flight > 0).then(|| {
                format!("weight {}, {}", queue.in_flight, bytesize::ByteSize(queue.in_flight_bytes))
            }),
        ),
        ("oldest", if_any(queue.oldest_age_seconds)),
        ("oldest accepted", if_any(queue.oldest_accepted_seconds)),
        ("re-send lag", if_any(queue.resend_lag_seconds)),
        ("sink's last error", queue.sink.as_ref().and_then(|sink| sink.last_error.clone())),
        (
            "retries last",
            Some(
                queue
                    .retry_span_seconds
                    .map_or("without end".into(), |seconds| format!("about {}", duration(seconds))),
            ),
        ),
    ];
    output::table(rows.into_iter().filter_map(|(name, value)| Some([name.into(), value?])))?;
    let mut settings = Vec::new();
    flatten("", policy, &mut settings);
    if settings.is_empty() {
        return Ok(());
    }
    output::say("")?;
    output::table(settings)
}

/// Each setting under the name that `queue set` takes.
fn flatten(path: &str, value: &Value, rows: &mut Vec<[String; 2]>) {
    match value {
        Value::Object(table) => table.iter().for_each(|(key, value)| {
            flatten(format!("{path}.{key}").trim_start_matches('.'), value, rows)
        }),
        Value::String(text) => rows.push([path.into(), text.clone()]),
        value => rows.push([path.into(), value.to_string()]),
    }
}
