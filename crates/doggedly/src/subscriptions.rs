//! `subscribe`, `unsubscribe` and `subscriptions`.

use anyhow::Result;
use clap::Args;
use doggedly_client::{Code, Filter, Page, Subscription, SubscriptionPage};
use serde_json::json;

use crate::options::{Remote, label};
use crate::output;

#[derive(Args)]
pub(crate) struct Subscribe {
    /// The topic
    topic: String,
    /// The queue that is to get copies of its messages
    queue: String,
    /// Only those of these types, such as 'order.*'; with commas between, or repeated
    #[arg(long, alias = "type", value_name = "PATTERN", value_delimiter = ',', value_parser = list_entry)]
    types: Vec<String>,
    /// Only those in these lanes
    #[arg(long, alias = "lane", value_name = "PATTERN", value_delimiter = ',', value_parser = list_entry)]
    lanes: Vec<String>,
    /// Only those with these tags
    #[arg(long, alias = "tag", value_name = "PATTERN", value_delimiter = ',', value_parser = list_entry)]
    tags: Vec<String>,
    /// Only those with this header, such as 'region=eu-*'; may be repeated, and all must match
    #[arg(long = "header", alias = "headers", value_name = "NAME=PATTERN", value_parser = header)]
    headers: Vec<(String, String)>,
    /// All messages. Without this or a filter, a subscription that exists keeps its filter
    #[arg(long, conflicts_with_all = ["types", "lanes", "tags", "headers"])]
    all: bool,
    /// Have that queue push its messages to this URL
    #[arg(long, value_name = "URL")]
    http: Option<String>,
    /// Sign those pushes with this Standard Webhooks secret; may be repeated
    #[arg(long = "secret", value_name = "SECRET", requires = "http")]
    secrets: Vec<String>,
}

/// People type a space after a comma.
fn list_entry(text: &str) -> Result<String, &'static str> {
    label(text.trim())
}

fn header(text: &str) -> Result<(String, String), &'static str> {
    let (name, pattern) =
        text.split_once(['=', ':']).ok_or("expected NAME=PATTERN, such as region=eu-*")?;
    Ok((name.trim().into(), pattern.trim().into()))
}

impl Subscribe {
    pub(crate) async fn run(self, remote: &Remote) -> Result<()> {
        let client = remote.client()?;
        let topic = client.queue(&self.topic);
        let given = |entries: Vec<String>| (!entries.is_empty()).then_some(entries);
        let mut filter = Filter {
            types: given(self.types),
            lanes: given(self.lanes),
            tags: given(self.tags),
            headers: (!self.headers.is_empty()).then(|| self.headers.into_iter().collect()),
        };
        let earlier = match topic.subscription(&self.queue).await {
            Ok(Subscription { types, lanes, tags, headers, .. }) => {
                Some(Filter { types, lanes, tags, headers })
            }
            Err(error) if error.is(Code::NotFound) => None,
            Err(error) => return Err(error.into()),
        };
        // Whoever only gives a customer a new URL must not send them everyone's messages.
        if filter == Filter::default() && !self.all {
            filter = earlier.clone().unwrap_or_default();
        }
        let subscription = topic.subscribe(&self.queue, &filter).await?;

        if let Some(url) = self.http {
            let mut sink = json!({ "type": "http", "url": url });
            if !self.secrets.is_empty() {
                sink["secrets"] = self.secrets.into();
            }
            if let Err(error) =
                client.queue(&self.queue).patch_policy(&json!({ "sink": sink })).await
            {
                // Copies would pile up in a queue that pushes nowhere.
                match earlier {
                    Some(filter) => drop(topic.subscribe(&self.queue, &filter).await?),
                    None => topic.unsubscribe(&self.queue).await?,
                }
                return Err(error.into());
            }
        }
        output::either(remote.json, &subscription, |subscription| {
            output::say(format!(
                "{} gets from {}: {}",
                self.queue,
                self.topic,
                describe(subscription)
            ))
        })
    }
}

fn describe(subscription: &Subscription) -> String {
    let Subscription { types, lanes, tags, headers, .. } = subscription;
    let mut parts = Vec::new();
    for (field, entries) in [("type", types), ("lane", lanes), ("tag", tags)] {
        if let Some(entries) = entries {
            parts.push(format!("{field} {}", entries.join(" or ")));
        }
    }
    for (name, pattern) in headers.iter().flatten() {
        parts.push(format!("header {name}: {pattern}"));
    }
    if parts.is_empty() { "everything".into() } else { parts.join(", and ") }
}

#[derive(Args)]
pub(crate) struct Unsubscribe {
    /// The topic
    topic: String,
    /// The queue that is to get no more copies
    queue: String,
}

impl Unsubscribe {
    pub(crate) async fn run(self, remote: &Remote) -> Result<()> {
        remote.queue(&self.topic)?.unsubscribe(&self.queue).await?;
        output::either(remote.json, &json!({}), |_| {
            output::say(format!(
                "{} gets no more from {}, and keeps what it has",
                self.queue, self.topic
            ))
        })
    }
}

#[derive(Args)]
pub(crate) struct Subscriptions {
    /// The topic
    topic: String,
}

impl Subscriptions {
    pub(crate) async fn run(self, remote: &Remote) -> Result<()> {
        let topic = remote.queue(&self.topic)?;
        let mut subscriptions = Vec::new();
        let mut page = Page::largest();
        loop {
            let found = topic.subscriptions(&page).await?;
            subscriptions.extend(found.subscriptions);
            page.cursor = found.cursor;
            if page.cursor.is_none() {
                break;
            }
        }
        if remote.json {
            return output::json(&SubscriptionPage { subscriptions, cursor: None });
        }
        if subscriptions.is_empty() {
            return output::say(format!("no queue subscribes to {}", self.topic));
        }
        let row = |subscription: &Subscription| {
            let set_by = if subscription.from_config { "config" } else { "API" };
            vec![
                subscription.queue.clone(),
                set_by.into(),
                output::excerpt(&describe(subscription), 200),
            ]
        };
        output::headed("QUEUE SET_BY GETS", subscriptions.iter().map(row))
    }
}
