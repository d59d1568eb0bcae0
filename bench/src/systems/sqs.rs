//! Doggedly in the SQS protocol, over HTTP that is written and read by hand. Requests are not signed.

use std::fmt::Write;

use anyhow::{Result, ensure};

use super::doggedly::{Doggedly, QUEUE, finish_request, values};
use crate::load::{Connection, System, body};
use crate::socket::Socket;

pub(crate) struct Sqs(Doggedly);

impl Sqs {
    pub(crate) async fn on(server: Doggedly) -> Result<Self> {
        let sqs = Self(server);
        let mut session = sqs.connect().await?;
        session.request = format!(r#"{{"QueueName":"{QUEUE}"}}"#);
        session.ask("CreateQueue").await?;
        Ok(sqs)
    }
}

impl System for Sqs {
    type Connection = Session;

    async fn connect(&self) -> Result<Session> {
        let socket = Socket::connect(self.0.process.port).await?;
        Ok(Session { socket, request: String::new(), handles: Vec::new() })
    }
}

pub(crate) struct Session {
    socket: Socket,
    /// The body of the next request.
    request: String,
    /// Those of the messages that were received last.
    handles: Vec<String>,
}

impl Session {
    async fn ask(&mut self, action: &str) -> Result<&str> {
        write!(self.socket, "POST / HTTP/1.1\r\nx-amz-target: AmazonSQS.{action}\r\n");
        finish_request(&mut self.socket, &self.request).await
    }

    /// Each entry has one field beside its id.
    async fn batch(
        &mut self,
        action: &str,
        field: &str,
        values: impl Iterator<Item = &str>,
    ) -> Result<()> {
        self.request.clear();
        write!(self.request, r#"{{"QueueUrl":"{QUEUE}","Entries":["#)?;
        for (id, value) in values.enumerate() {
            write!(self.request, r#"{{"Id":"{id}","{field}":"{value}"}},"#)?;
        }
        self.request.replace_range(self.request.len() - 1.., "]}");
        let reply = self.ask(action).await?;
        ensure!(reply.ends_with(r#""Failed":[]}"#), "the server said {reply}");
        Ok(())
    }
}

impl Connection for Session {
    async fn send(&mut self, count: usize) -> Result<()> {
        self.batch("SendMessageBatch", "MessageBody", (0..count).map(|_| body())).await
    }

    async fn claim(&mut self, count: usize) -> Result<usize> {
        self.request.clear();
        write!(self.request, r#"{{"QueueUrl":"{QUEUE}","MaxNumberOfMessages":{count}}}"#)?;
        let reply = self.ask("ReceiveMessage").await?;
        self.handles = values(reply, r#""ReceiptHandle":""#).map(String::from).collect();
        Ok(self.handles.len())
    }

    async fn settle(&mut self) -> Result<()> {
        let handles = std::mem::take(&mut self.handles);
        self.batch("DeleteMessageBatch", "ReceiptHandle", handles.iter().map(String::as_str)).await
    }
}
