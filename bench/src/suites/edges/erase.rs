//! An erase of one message in a long queue, in every block of which some messages have ended.

use anyhow::{Result, ensure};
use reqwest::Method;
use serde_json::json;

use super::api::Api;
use super::figure::Figure;
use super::probe::timed;
use super::setup::Setup;
use crate::load::System;
use crate::systems::{Doggedly, QUEUE};

const MESSAGES: usize = 1_000_000;

pub(super) async fn run(setup: Setup<'_>) -> Result<Vec<Figure>> {
    let messages = setup.count(MESSAGES);
    let mut server = Doggedly::start(setup.program, "").await?;
    server.fields = |number| format!(r#""lane":"tenant-{}","tag":"job-{number}","#, number % 1000);
    server.fill(messages).await?;
    let api = Api::of(&server)?;
    api.call(Method::POST, &format!("{QUEUE}/cancel"), json!({ "lane": "tenant-0" })).await?;

    let mut figures = Vec::new();
    let first =
        format!("{messages} messages, of which one in 1,000 has ended: seconds to erase one");
    for (name, tag) in [(first.as_str(), "job-1"), ("Seconds to erase another", "job-2")] {
        let written_before = server.process.written()?;
        let erase = async {
            let reply =
                api.call(Method::POST, &format!("{QUEUE}/erase"), json!({ "tag": tag })).await?;
            Ok(ensure!(reply["count"] == 1, "the server said {reply}"))
        };
        figures.push(Figure::seconds(name, timed(erase).await?));
        let written = server.process.written()? - written_before;
        figures.push(Figure::new("… MB sent to the disk", written / 1e6));
    }
    Ok(figures)
}
