//! One healthy sink, beside more sinks that hang than the server has connections for.

use std::time::{Duration, Instant};

use anyhow::Result;
use serde_json::json;
use tokio::net::TcpListener;
use tokio::sync::mpsc;
use tokio::time::{sleep, timeout_at};

use super::api::{Api, for_each};
use super::figure::Figure;
use super::setup::Setup;
use crate::systems::Doggedly;

const HANGING_QUEUES: usize = 1500;
const MESSAGES_IN_EACH: usize = 10;
const HEALTHY_MESSAGES: usize = 341;
/// Time for the sinks that hang to take all the connections that they can get.
const HEAD_START: Duration = Duration::from_secs(2);
const LONGEST_WAIT: Duration = Duration::from_secs(35);

/// Gives a queue a sink that pushes to a listener.
async fn push_to(api: &Api, queue: &str, listener: &TcpListener) -> Result<()> {
    api.put(queue, json!({ "sink": { "url": format!("http://{}", listener.local_addr()?) } })).await
}

pub(super) async fn run(setup: Setup<'_>) -> Result<Vec<Figure>> {
    let server = Doggedly::start(setup.program, "").await?;
    let api = Api::of(&server)?;

    let healthy = TcpListener::bind("127.0.0.1:0").await?;
    push_to(&api, "healthy", &healthy).await?;
    let (arrival, mut arrivals) = mpsc::unbounded_channel();
    let receiver = axum::Router::new().fallback(async move || _ = arrival.send(()));
    let receiving = tokio::spawn(axum::serve(healthy, receiver).into_future());

    // The kernel takes connections and requests for these, and nobody ever reads them.
    let mut silent = Vec::new();
    for _ in 0..setup.count(HANGING_QUEUES) {
        silent.push(TcpListener::bind("127.0.0.1:0").await?);
    }
    for_each(silent.len(), async |number| {
        let queue = format!("hanging-{number}");
        push_to(&api, &queue, &silent[number]).await?;
        api.send(&queue, MESSAGES_IN_EACH).await
    })
    .await?;
    sleep(HEAD_START).await;

    let began = Instant::now();
    api.send("healthy", HEALTHY_MESSAGES).await?;
    let mut arrived_after = Vec::new();
    while arrived_after.len() < HEALTHY_MESSAGES
        && let Ok(Some(())) = timeout_at((began + LONGEST_WAIT).into(), arrivals.recv()).await
    {
        arrived_after.push(began.elapsed());
    }
    receiving.abort();
    let name = format!(
        "Beside {} sinks that hang: messages of {HEALTHY_MESSAGES} that a healthy one gets in {LONGEST_WAIT:?}",
        silent.len()
    );
    Ok(vec![
        Figure::count(name, arrived_after.len()),
        Figure::seconds("… seconds until the first", arrived_after.first().copied()),
        Figure::seconds("… seconds until all", arrived_after.get(HEALTHY_MESSAGES - 1).copied()),
    ])
}
