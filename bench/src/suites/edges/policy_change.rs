//! A change of `on_dead` places every message of a queue anew. What does a quiet queue notice of that?

use std::time::Duration;

use anyhow::Result;
use reqwest::Method;
use serde_json::json;
use tokio::time::sleep;

use super::api::Api;
use super::figure::Figure;
use super::probe::{slowest_during, timed};
use super::setup::Setup;
use crate::load::System;
use crate::systems::{Doggedly, QUEUE, database};

const MESSAGES: usize = 500_000;
/// The quiet queue is watched for this long before the change, and after it, in case work goes on behind the reply.
const MARGIN: Duration = Duration::from_secs(3);

async fn measure(setup: Setup<'_>, store: &str, mut server: Doggedly) -> Result<[Figure; 4]> {
    let messages = setup.count(MESSAGES);
    server.fields = |number| format!(r#""order_key":"order-{number}","#);
    server.fill(messages).await?;
    let api = Api::of(&server)?;
    let probe = async || api.send("quiet", 1).await;
    probe().await?;

    let ((), slowest_before) = slowest_during(async { Ok(sleep(MARGIN).await) }, 1, probe).await?;
    let change = async {
        let took = timed(api.call(Method::PATCH, QUEUE, json!({ "on_dead": "continue" }))).await?;
        sleep(MARGIN).await;
        Ok(took)
    };
    let (took, slowest) = slowest_during(change, 1, probe).await?;
    Ok([
        Figure::seconds(
            format!("{store}, {messages} keyed messages: seconds for the change"),
            took,
        ),
        Figure::seconds("… slowest send to a quiet queue meanwhile, seconds", slowest),
        Figure::seconds("… and before the change", slowest_before),
        Figure::count("… tries that got a 503 or no answer", api.failed_tries()),
    ])
}

pub(super) async fn run(setup: Setup<'_>) -> Result<Vec<Figure>> {
    let mut figures = Vec::new();
    figures
        .extend(measure(setup, "Embedded log", Doggedly::start(setup.program, "").await?).await?);
    let postgres = database().await;
    figures
        .extend(measure(setup, "PostgreSQL", Doggedly::on(setup.program, &postgres).await?).await?);
    Ok(figures)
}
