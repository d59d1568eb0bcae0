//! The dashboard, in a browser.

mod acting;
mod finding;
mod pages;
mod refreshing;
mod routes;
mod text;
mod truth;

use std::ops::Deref;

use serde_json::{Value, json};

use crate::harness::*;

/// The server that a test talks to, and that its browser opens.
///
/// With `TEST_SECOND_NODE` set, that is a node of a cluster whose other node owns the queue `q`.
enum Site {
    Alone(Box<Server>),
    Cluster { cluster: Box<Nodes>, asked: usize },
}

impl Site {
    async fn start() -> Self {
        if std::env::var_os("TEST_SECOND_NODE").is_none() {
            let server = Server::with("").await;
            server.put("q", json!({})).await;
            return Self::Alone(Box::new(server));
        }
        let cluster = Nodes::start(2, "30s", "").await;
        cluster.nodes[0].put("q", json!({})).await;
        let asked = 1 - cluster.owner(0, "q").await;
        Self::Cluster { cluster: Box::new(cluster), asked }
    }

    fn address(&self, page: &str) -> String {
        format!("{}/#/{page}", self.url)
    }

    async fn browse(&self, page: &str) -> Browser {
        Browser::at(&self.address(page)).await
    }
}

impl Deref for Site {
    type Target = Server;

    fn deref(&self) -> &Server {
        match self {
            Self::Alone(server) => server,
            Self::Cluster { cluster, asked } => &cluster.nodes[*asked],
        }
    }
}

/// Has as many messages die as there are errors, each of one of them.
async fn reject(server: &Server, queue: &str, errors: &[&str]) {
    let claimed = server.claim(queue, json!({ "max": errors.len(), "worker": "<i>w</i>" })).await;
    let result = |(delivery, error): (&Value, _)| json!({ "receipt": delivery["receipt"], "outcome": "rejected", "error": error });
    let results: Vec<_> = list(&claimed).iter().zip(errors).map(result).collect();
    assert_eq!(results.len(), errors.len());
    server.post(&format!("{queue}/settle"), json!({ "results": results })).await;
}

/// Clicks the button with these words, outside any dialog.
async fn press_button(browser: &Browser, label: &str) {
    browser.click(&format!("//main//button[.='{label}']")).await;
}

async fn answer(browser: &Browser, label: &str) {
    browser.click(&format!("//dialog//button[.='{label}']")).await;
}

/// An expression for how many rows the page's tables have.
const ROWS: &str = "document.querySelectorAll('tbody tr').length";
