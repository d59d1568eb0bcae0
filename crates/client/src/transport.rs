//! HTTP to a server, or to any node of a cluster: making requests, and turning what goes wrong into an [`Error`].

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::Duration;

use doggedly_wire::{ApiError, Refusal, Results};
use reqwest::header::{AUTHORIZATION, CONTENT_TYPE, HeaderValue};
use reqwest::{Method, Request, RequestBuilder, Response, StatusCode, Url};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::error::Error;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// Shorter than the server keeps an idle connection.
const IDLE_TIMEOUT: Duration = Duration::from_secs(20);
/// How long a request may take beyond any wait that it asks for. A request whose work has no bound has no timeout.
pub(crate) const REQUEST_TIMEOUT: Duration = Duration::from_secs(60);
/// How long one try may take, beyond any wait, of a request that is repeated. The next try goes to another node.
pub(crate) const ATTEMPT_TIMEOUT: Duration = Duration::from_secs(10);

/// The servers' URLs, the token for them, and the connections to them, which clones share.
#[derive(Clone, Debug)]
pub(crate) struct Transport {
    http: reqwest::Client,
    servers: Arc<Servers>,
    authorization: Option<HeaderValue>,
}

#[derive(Debug)]
struct Servers {
    /// At least one. None ends with a slash.
    urls: Vec<String>,
    /// The one that gets requests, until it fails.
    current: AtomicUsize,
    any_was_reached: AtomicBool,
    /// Whether Doggedly itself has answered. From then on, a page from anything else is most likely a proxy's.
    any_has_answered: AtomicBool,
}

impl Servers {
    fn current(&self) -> usize {
        self.current.load(Ordering::Relaxed)
    }

    /// Moves on from a server that has failed, unless another request has done so already.
    fn leave(&self, failed: usize) {
        let next = (failed + 1) % self.urls.len();
        let _moved =
            self.current.compare_exchange(failed, next, Ordering::Relaxed, Ordering::Relaxed);
    }
}

fn parse_url(text: &str) -> Result<String, Error> {
    let is_plain = |url: &Url| {
        let has_login = !url.username().is_empty() || url.password().is_some();
        !has_login && url.query().is_none() && url.fragment().is_none()
    };
    match Url::parse(text.trim()) {
        Ok(url) if matches!(url.scheme(), "http" | "https") && is_plain(&url) => {
            Ok(url.as_str().trim_end_matches('/').into())
        }
        _ => Err(Error::Setup("the server's URL must be like http://127.0.0.1:7733".into())),
    }
}

impl Transport {
    /// `urls` are separated by commas.
    pub(crate) fn new(urls: &str) -> Result<Self, Error> {
        let urls = urls.split(',').map(parse_url).collect::<Result<Vec<_>, _>>()?;
        let mut builder = reqwest::Client::builder()
            .redirect(reqwest::redirect::Policy::none())
            .no_proxy()
            .connect_timeout(CONNECT_TIMEOUT)
            .pool_idle_timeout(IDLE_TIMEOUT);
        if urls.iter().all(|url| url.starts_with("http:")) {
            // Loading the machine's certificates takes time, and fails on a machine that has none.
            builder = builder.tls_certs_only([]);
        }
        let http = builder.build().map_err(|error| Error::Setup(root_cause(&error)))?;
        let servers = Servers {
            urls,
            current: AtomicUsize::new(0),
            any_was_reached: AtomicBool::new(false),
            any_has_answered: AtomicBool::new(false),
        };
        Ok(Self { http, servers: Arc::new(servers), authorization: None })
    }

    /// Whether any request has had a connection. Until then, a URL is more likely wrong than its server is restarting.
    pub(crate) fn has_reached_a_server(&self) -> bool {
        self.servers.any_was_reached.load(Ordering::Relaxed)
    }

    pub(crate) fn set_token(&mut self, token: &str) -> Result<(), Error> {
        let Ok(mut value) = HeaderValue::try_from(format!("Bearer {}", token.trim())) else {
            return Err(Error::Setup("the token has a control character".into()));
        };
        value.set_sensitive(true);
        self.authorization = Some(value);
        Ok(())
    }

    /// A request to the first server. [`Transport::send`] aims it at the one whose turn it is.
    pub(crate) fn request(&self, method: Method, path: &str) -> RequestBuilder {
        let request = self.http.request(method, format!("{}{path}", self.servers.urls[0]));
        match &self.authorization {
            Some(value) => request.header(AUTHORIZATION, value),
            None => request,
        }
    }

    /// Sends a request, and reads the JSON of its reply. Where there is no connection, it tries each other server once.
    pub(crate) async fn send<T: DeserializeOwned>(
        &self,
        request: RequestBuilder,
    ) -> Result<T, Error> {
        let request = request.build().map_err(|error| Error::Setup(root_cause(&error)))?;
        let urls = &self.servers.urls;
        let path = request.url().as_str().strip_prefix(&urls[0]).unwrap_or(request.url().path());
        let first = self.servers.current();
        let mut index = first;
        loop {
            let mut attempt = request.try_clone().expect("no body is a stream");
            *attempt.url_mut() =
                format!("{}{path}", urls[index]).parse().expect("both parts are of URLs");
            let result = self.send_to(&urls[index], attempt).await;
            if result.as_ref().is_err_and(Error::is_passing) {
                self.servers.leave(index);
            }
            if !matches!(result, Err(Error::Unreachable { .. })) {
                self.servers.any_was_reached.store(true, Ordering::Relaxed);
                return result;
            }
            index = (index + 1) % urls.len();
            if index == first {
                return result;
            }
        }
    }

    async fn send_to<T: DeserializeOwned>(
        &self,
        server: &str,
        request: Request,
    ) -> Result<T, Error> {
        let response =
            self.http.execute(request).await.map_err(|error| network_error(server, &error))?;
        if !response.status().is_success() {
            let has_answered = self.servers.any_has_answered.load(Ordering::Relaxed);
            return Err(read_refusal(server, response, has_answered).await);
        }
        let body = response.bytes().await.map_err(|error| network_error(server, &error))?;
        let reply = serde_json::from_slice(&body).map_err(|error| Error::Unexpected {
            server: server.into(),
            cause: error.to_string(),
        })?;
        self.servers.any_has_answered.store(true, Ordering::Relaxed);
        Ok(reply)
    }

    /// Gives a call up after a time that is shorter than its own limit, and leaves its server for the next.
    pub(crate) async fn within<T>(
        &self,
        time_limit: Duration,
        call: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, Error> {
        let index = self.servers.current();
        tokio::time::timeout(time_limit, call).await.unwrap_or_else(|_| {
            self.servers.leave(index);
            Err(Error::Interrupted {
                server: self.servers.urls[index].clone(),
                cause: "it took too long".into(),
            })
        })
    }

    /// Sends a request of so many entries, and gives a result for each.
    pub(crate) async fn batch<T: DeserializeOwned>(
        &self,
        request: RequestBuilder,
        body: &impl Serialize,
        entries: usize,
    ) -> Result<Vec<Result<T, ApiError>>, Error> {
        let reply: Results<T> =
            self.send(with_json(request, body).timeout(REQUEST_TIMEOUT)).await?;
        self.check_count(reply.results.len(), entries)?;
        Ok(reply.results.into_iter().map(Into::into).collect())
    }

    /// Checks that a reply has a result for each entry of its request.
    pub(crate) fn check_count(&self, results: usize, entries: usize) -> Result<(), Error> {
        if results != entries {
            return Err(self.unexpected(format!("{results} results for {entries} entries")));
        }
        Ok(())
    }

    fn server(&self) -> String {
        self.servers.urls[self.servers.current()].clone()
    }

    pub(crate) fn unexpected(&self, cause: String) -> Error {
        Error::Unexpected { server: self.server(), cause }
    }

    pub(crate) fn interrupted(&self, cause: String) -> Error {
        Error::Interrupted { server: self.server(), cause }
    }
}

async fn read_refusal(server: &str, response: Response, has_answered: bool) -> Error {
    let status = response.status();
    let body = response.bytes().await.unwrap_or_default();
    if let Ok(Refusal { error, .. }) = serde_json::from_slice(&body) {
        if !error.has_known_code() && says_to_try_again(status) {
            return Error::TryLater(error);
        }
        return Error::Refused(error);
    }
    let server = server.into();
    let cause = format!("HTTP {status}");
    match status.as_u16() {
        // A proxy answers so in front of a server that is restarting.
        502..=504 => Error::Interrupted { server, cause },
        404 | 408 | 429 | 500.. if has_answered => Error::Interrupted { server, cause },
        _ => Error::Unexpected { server, cause },
    }
}

fn network_error(server: &str, error: &reqwest::Error) -> Error {
    let server = server.into();
    let cause = root_cause(error);
    if error.is_connect() {
        Error::Unreachable { server, cause }
    } else {
        Error::Interrupted { server, cause }
    }
}

fn says_to_try_again(status: StatusCode) -> bool {
    matches!(
        status,
        StatusCode::TOO_MANY_REQUESTS
            | StatusCode::BAD_GATEWAY
            | StatusCode::SERVICE_UNAVAILABLE
            | StatusCode::GATEWAY_TIMEOUT
            | StatusCode::INSUFFICIENT_STORAGE
    )
}

pub(crate) fn with_json(request: RequestBuilder, body: &impl Serialize) -> RequestBuilder {
    let body = serde_json::to_vec(body).expect("every request is JSON");
    request.header(CONTENT_TYPE, "application/json").body(body)
}

pub(crate) fn query(fields: &impl Serialize) -> String {
    serde_urlencoded::to_string(fields).expect("every query is a flat list of fields")
}

/// The text of an error's innermost cause. The outer errors say only that a request failed.
fn root_cause(error: &reqwest::Error) -> String {
    let mut cause: &dyn std::error::Error = error;
    while let Some(source) = cause.source() {
        cause = source;
    }
    cause.to_string()
}
