//! `export`.

use anyhow::Result;
use doggedly_client::{Client, Code, Timestamp};

use super::format::{Header, Line, VERSION};
use super::holds::ExportHolds;
use crate::options::Remote;
use crate::output;

pub(crate) async fn export(remote: &Remote) -> Result<()> {
    output::keep_private()?;
    let client = remote.client()?;
    let id = format!("{}-{}", Timestamp::now(), std::process::id());
    let mut holds = ExportHolds::new(client.clone(), id.clone());
    let written = write(&client, id, &mut holds).await;
    written.and(holds.end_all().await)
}

async fn write(client: &Client, id: String, holds: &mut ExportHolds) -> Result<()> {
    let bar = output::progress(None, "exporting");
    // All are held before any is read, so that no message can move from a queue that is read late to one read early.
    let names = holds.hold_all().await?;
    output::json(&Header { doggedly_export: VERSION, id })?;

    let mut number = 0;
    for name in &names {
        let queue = client.queue(name);
        let mut cursor = None;
        loop {
            let page = match queue.export(cursor).await {
                // The queue has been deleted since it was listed.
                Err(error) if error.is(Code::NotFound) => break,
                page => page?,
            };
            holds.renew_if_due().await?;
            let mut text = Vec::new();
            for item in &page.items {
                number += 1;
                serde_json::to_writer(&mut text, &Line::new(number, Some(name), Some(item)))?;
                text.push(b'\n');
            }
            output::bytes(&text)?;
            bar.set_message(format!("{number} items exported"));
            cursor = page.cursor;
            if cursor.is_none() {
                break;
            }
        }
        holds.end(name).await?;
    }
    output::json(&Line::new(number + 1, None, None))
}
