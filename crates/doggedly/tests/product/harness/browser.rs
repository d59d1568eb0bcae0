use std::process::{Command, Stdio};

use base64::Engine;
use serde_json::{Value, json};

use super::{Process, eventually, free_port, text, until};

const FLAGS: [&str; 8] = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--remote-debugging-pipe", // So that the browser ends with its driver.
];

/// Headless Chromium, over WebDriver.
pub(crate) struct Browser {
    session: String,
    http: reqwest::Client,
    _driver: Process,
    _profile: tempfile::TempDir,
}

impl Browser {
    pub(crate) async fn at(url: &str) -> Self {
        let (port, profile) = (free_port(), tempfile::tempdir().unwrap());
        let mut driver = Command::new("chromedriver");
        driver.arg(format!("--port={port}")).env("TMPDIR", profile.path()).stdout(Stdio::null());
        let http = reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
        let mut browser = Self {
            session: format!("http://127.0.0.1:{port}/session"),
            http,
            _driver: Process::spawn(&mut driver),
            _profile: profile,
        };
        let flags: Vec<_> = FLAGS
            .into_iter()
            .chain(rustix::process::geteuid().is_root().then_some("--no-sandbox"))
            .collect();
        let wanted = json!({ "capabilities": { "alwaysMatch": { "goog:chromeOptions": { "args": flags } } } });
        eventually("the driver", async || {
            tokio::net::TcpStream::connect(("127.0.0.1", port)).await.is_ok()
        })
        .await;
        browser.session +=
            &format!("/{}", text(&browser.call("", wanted).await.unwrap()["sessionId"]));
        browser.looks(1280, "light").await;
        browser.open(url).await;
        browser
    }

    async fn call(&self, path: &str, body: Value) -> Result<Value, Value> {
        let response = self
            .http
            .post(format!("{}{path}", self.session))
            .body(body.to_string())
            .send()
            .await
            .unwrap();
        let wrap = if response.status().is_success() { Ok } else { Err };
        wrap(
            serde_json::from_slice::<Value>(&response.bytes().await.unwrap()).unwrap()["value"]
                .take(),
        )
    }

    async fn devtools(&self, command: &str, parameters: Value) -> Value {
        self.call("/goog/cdp/execute", json!({ "cmd": command, "params": parameters }))
            .await
            .unwrap()
    }

    pub(crate) async fn open(&self, url: &str) {
        self.call("/url", json!({ "url": url })).await.unwrap();
    }

    /// Sets the window's width, and the colours that its user prefers.
    pub(crate) async fn looks(&self, width: u32, colours: &str) {
        self.devtools(
            "Emulation.setDeviceMetricsOverride",
            json!({ "width": width, "height": 900, "deviceScaleFactor": 1, "mobile": false }),
        )
        .await;
        self.devtools(
            "Emulation.setEmulatedMedia",
            json!({ "features": [{ "name": "prefers-color-scheme", "value": colours }] }),
        )
        .await;
    }

    pub(crate) async fn value(&self, expression: &str) -> Value {
        self.call("/execute/sync", json!({ "script": format!("return {expression}"), "args": [] }))
            .await
            .unwrap()
    }

    /// All text on the page, once it has `words`.
    pub(crate) async fn shows(&self, words: &str) -> String {
        until(words, async || {
            Some(text(&self.value("document.body.innerText").await).to_string())
                .filter(|page| page.contains(words))
        })
        .await
    }

    /// Finds an element, unless the page is still being drawn. A click on one that moves would miss it.
    async fn find_at_rest(&self, xpath: &str) -> Option<Value> {
        let found =
            self.call("/element", json!({ "using": "xpath", "value": xpath })).await.ok()?;
        let is_busy = self.value("document.querySelector('[aria-busy=true]') !== null").await;
        (is_busy == false).then_some(found)
    }

    /// The page may replace an element between finding and clicking it.
    pub(crate) async fn click(&self, xpath: &str) {
        until(xpath, async || {
            let found = self.find_at_rest(xpath).await?;
            let element = text(found.as_object()?.values().next()?);
            self.call(&format!("/element/{element}/click"), json!({})).await.ok()
        })
        .await;
    }

    /// Waits until the page no longer has `words`.
    pub(crate) async fn drops(&self, words: &str) {
        eventually(&format!("{words} to go"), async || {
            !text(&self.value("document.body.innerText").await).contains(words)
        })
        .await;
    }

    /// Waits until a script's expression has this value.
    pub(crate) async fn finds(&self, expression: &str, expected: Value) {
        eventually(&format!("{expression} to be {expected}"), async || {
            self.value(expression).await == expected
        })
        .await;
    }

    /// Moves the mouse to an element, and then takes steps such as `pointerDown` and `pointerUp` there.
    pub(crate) async fn mouse_at(&self, xpath: &str, steps: &[&str]) {
        let origin = until(xpath, async || self.find_at_rest(xpath).await).await;
        self.move_mouse(json!([{ "type": "pointerMove", "origin": origin, "x": 0, "y": 0 }])).await;
        self.mouse(steps).await;
    }

    /// Takes steps with the mouse where it is.
    pub(crate) async fn mouse(&self, steps: &[&str]) {
        self.move_mouse(steps.iter().map(|step| json!({ "type": step, "button": 0 })).collect())
            .await;
    }

    async fn move_mouse(&self, actions: Value) {
        let mouse = json!({ "type": "pointer", "id": "mouse", "actions": actions });
        self.call("/actions", json!({ "actions": [mouse] })).await.unwrap();
    }

    pub(crate) async fn saves_downloads_in(&self, folder: &std::path::Path) {
        let wish = json!({ "behavior": "allow", "downloadPath": folder });
        self.devtools("Browser.setDownloadBehavior", wish).await;
    }

    /// Presses keys, with `\t` for Tab and `\n` for Enter.
    pub(crate) async fn press(&self, keys: &str) {
        let keys = keys.replace('\t', "\u{e004}").replace('\n', "\u{e007}");
        let actions: Vec<_> = keys
            .chars()
            .flat_map(|key| ["keyDown", "keyUp"].map(|kind| json!({ "type": kind, "value": key })))
            .collect();
        self.call(
            "/actions",
            json!({ "actions": [{ "type": "key", "id": "keys", "actions": actions }] }),
        )
        .await
        .unwrap();
    }

    /// Keeps a picture of the whole page in `target/tmp`, for people to look at.
    pub(crate) async fn picture(&self, name: &str) {
        let size = self.value("[innerWidth, document.documentElement.scrollHeight]").await;
        let clip = json!({ "x": 0, "y": 0, "width": size[0], "height": size[1], "scale": 1 });
        let wish = json!({ "captureBeyondViewport": true, "clip": clip });
        let picture = self.devtools("Page.captureScreenshot", wish).await;
        let bytes =
            base64::engine::general_purpose::STANDARD.decode(text(&picture["data"])).unwrap();
        std::fs::write(format!("{}/{name}.png", env!("CARGO_TARGET_TMPDIR")), bytes).unwrap();
    }
}
