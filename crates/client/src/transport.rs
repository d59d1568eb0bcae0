//! HTTP to one server: making requests, and turning what goes wrong into an [`Error`].

use std::time::Duration;

use doggedly_wire::Refusal;
use reqwest::header::{AUTHORIZATION, CONTENT_TYPE, HeaderValue};
use reqwest::{Method, RequestBuilder, Response, StatusCode, Url};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::error::Error;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// Shorter than the server keeps an idle connection.
const IDLE_TIMEOUT: Duration = Duration::from_secs(20);
/// How long a request may take beyond any wait that it asks for. A request whose work has no bound has no timeout.
pub(crate) const REQUEST_TIMEOUT: Duration = Duration::from_secs(60);

/// A server's URL, the token for it, and the connections to it, which clones share.
#[derive(Clone, Debug)]
pub(crate) struct Transport {
    http: reqwest::Client,
    server: String,
    authorization: Option<HeaderValue>,
}

impl Transport {
    pub(crate) fn new(url: &str) -> Result<Self, Error> {
        let url = match Url::parse(url) {
            Ok(url) if matches!(url.scheme(), "http" | "https") && url.password().is_none() => url,
            _ => {
                return Err(Error::Setup(
                    "the server's URL must be like http://127.0.0.1:7733".into(),
                ));
            }
        };
        let mut builder = reqwest::Client::builder()
            .redirect(reqwest::redirect::Policy::none())
            .no_proxy()
            .connect_timeout(CONNECT_TIMEOUT)
            .pool_idle_timeout(IDLE_TIMEOUT);
        if url.scheme() == "http" {
            // Loading the machine's certificates takes time, and fails on a machine that has none.
            builder = builder.tls_certs_only([]);
        }
        let http = builder.build().map_err(|error| Error::Setup(root_cause(&error)))?;
        Ok(Self { http, server: url.as_str().trim_end_matches('/').into(), authorization: None })
    }

    pub(crate) fn set_token(&mut self, token: &str) -> Result<(), Error> {
        let Ok(mut value) = HeaderValue::try_from(format!("Bearer {}", token.trim())) else {
            return Err(Error::Setup("the token has a control character".into()));
        };
        value.set_sensitive(true);
        self.authorization = Some(value);
        Ok(())
    }

    pub(crate) fn request(&self, method: Method, path: &str) -> RequestBuilder {
        let request = self.http.request(method, format!("{}{path}", self.server));
        match &self.authorization {
            Some(value) => request.header(AUTHORIZATION, value),
            None => request,
        }
    }

    /// Sends a request, and reads the JSON of its reply.
    pub(crate) async fn send<T: DeserializeOwned>(
        &self,
        request: RequestBuilder,
    ) -> Result<T, Error> {
        let response = request.send().await.map_err(|error| self.network_error(&error))?;
        if !response.status().is_success() {
            return Err(self.read_refusal(response).await);
        }
        let body = response.bytes().await.map_err(|error| self.network_error(&error))?;
        serde_json::from_slice(&body).map_err(|error| self.unexpected(error.to_string()))
    }

    async fn read_refusal(&self, response: Response) -> Error {
        let status = response.status();
        let body = response.bytes().await.unwrap_or_default();
        if let Ok(Refusal { error, .. }) = serde_json::from_slice(&body) {
            if !error.has_known_code() && says_to_try_again(status) {
                return Error::TryLater(error);
            }
            return Error::Refused(error);
        }
        let cause = format!("HTTP {status}");
        match status.as_u16() {
            // A proxy answers so in front of a server that is restarting.
            502..=504 => Error::Interrupted { server: self.server.clone(), cause },
            _ => self.unexpected(cause),
        }
    }

    /// Checks that a reply has a result for each entry of its request.
    pub(crate) fn check_count(&self, results: usize, entries: usize) -> Result<(), Error> {
        if results != entries {
            return Err(self.unexpected(format!("{results} results for {entries} entries")));
        }
        Ok(())
    }

    pub(crate) fn unexpected(&self, cause: String) -> Error {
        Error::Unexpected { server: self.server.clone(), cause }
    }

    fn network_error(&self, error: &reqwest::Error) -> Error {
        let server = self.server.clone();
        let cause = root_cause(error);
        if error.is_connect() {
            Error::Unreachable { server, cause }
        } else {
            Error::Interrupted { server, cause }
        }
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
