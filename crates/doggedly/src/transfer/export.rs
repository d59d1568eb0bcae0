//! `export`.

use anyhow::Result;
use doggedly_client::{Code, Timestamp};

use super::format::{Header, Line, VERSION};
use crate::options::Remote;
use crate::{output, queues};

pub(crate) async fn export(remote: &Remote) -> Result<()> {
    output::keep_private()?;
    let client = remote.client()?;
    let queues = queues::all(&client).await?;
    let bar = output::progress(None, "exporting");
    let id = format!("{}-{}", Timestamp::now(), std::process::id());
    output::json(&Header { doggedly_export: VERSION, id })?;

    let mut number = 0;
    for info in &queues {
        let queue = client.queue(&info.name);
        let mut cursor = None;
        loop {
            let page = match queue.export(cursor).await {
                // The queue has been deleted since it was listed.
                Err(error) if error.is(Code::NotFound) => break,
                page => page?,
            };
            let mut text = Vec::new();
            for item in &page.items {
                number += 1;
                serde_json::to_writer(&mut text, &Line::new(number, Some(&info.name), Some(item)))?;
                text.push(b'\n');
            }
            output::bytes(&text)?;
            bar.set_message(format!("{number} items exported"));
            cursor = page.cursor;
            if cursor.is_none() {
                break;
            }
        }
    }
    output::json(&Line::new(number + 1, None, None))
}
