use std::time::Duration;

use doggedly_wire::{Node, Nodes, Page, QueuePage, Refusal};
use reqwest::header::{CONTENT_TYPE, HeaderValue};
use reqwest::{Method, RequestBuilder, Response, Url};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{Error, Queue};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// Shorter than the server keeps an idle connection.
const IDLE_TIMEOUT: Duration = Duration::from_secs(20);
/// How long a request may take beyond any wait that it asks for, unless its work has no bound.
pub(crate) const PATIENCE: Duration = Duration::from_secs(60);

/// A server. Clones share their connections.
#[derive(Clone, Debug)]
pub struct Client {
    http: reqwest::Client,
    server: String,
    authorization: Option<HeaderValue>,
}

impl Client {
    /// A client for the server at `url`, such as `http://127.0.0.1:7733`. It connects on first use.
    pub fn new(url: &str) -> Result<Self, Error> {
        let parsed = url.parse().ok().filter(|url: &Url| {
            ["http", "https"].contains(&url.scheme()) && url.password().is_none()
        });
        let url = parsed.ok_or_else(|| {
            Error::Setup("the server's URL must be like http://127.0.0.1:7733".into())
        })?;
        let builder = reqwest::Client::builder()
            .redirect(reqwest::redirect::Policy::none())
            .no_proxy()
            .connect_timeout(CONNECT_TIMEOUT)
            .pool_idle_timeout(IDLE_TIMEOUT);
        // Loading the machine's certificates takes time, and fails where it has none.
        let builder = if url.scheme() == "http" { builder.tls_certs_only([]) } else { builder };
        let http = builder.build().map_err(|error| Error::Setup(cause(&error)))?;
        Ok(Self { http, server: url.as_str().trim_end_matches('/').into(), authorization: None })
    }

    /// The same, with a token for each request.
    pub fn with_token(self, token: &str) -> Result<Self, Error> {
        let value = HeaderValue::try_from(format!("Bearer {}", token.trim()));
        let mut value =
            value.map_err(|_| Error::Setup("the token has a control character".into()))?;
        value.set_sensitive(true);
        Ok(Self { authorization: Some(value), ..self })
    }

    /// The queue of this name, whether or not it exists yet.
    pub fn queue(&self, name: &str) -> Queue {
        Queue { client: self.clone(), name: name.into() }
    }

    /// A page of queues, by name.
    pub async fn queues(&self, page: &Page) -> Result<QueuePage, Error> {
        self.json(
            self.request(Method::GET, &format!("/v1/queues?{}", query(page))).timeout(PATIENCE),
        )
        .await
    }

    /// The servers that share this one's store, and which queues each owns.
    pub async fn nodes(&self) -> Result<Vec<Node>, Error> {
        Ok(self
            .json::<Nodes>(self.request(Method::GET, "/v1/nodes").timeout(PATIENCE))
            .await?
            .nodes)
    }

    pub(crate) fn request(&self, method: Method, path: &str) -> RequestBuilder {
        let request = self.http.request(method, format!("{}{path}", self.server));
        self.authorization
            .iter()
            .fold(request, |request, value| request.header("authorization", value))
    }

    /// The reply to a request that succeeded, with its body yet to be read.
    pub(crate) async fn response(&self, request: RequestBuilder) -> Result<Response, Error> {
        let response = request.send().await.map_err(|error| self.transport_error(&error))?;
        let status = response.status();
        if status.is_success() {
            return Ok(response);
        }
        let (server, cause) = (self.server.clone(), format!("HTTP {status}"));
        match serde_json::from_slice::<Refusal>(&response.bytes().await.unwrap_or_default()) {
            Ok(refusal) => Err(refusal.error.into()),
            // A proxy in front of a server that is restarting.
            Err(_) if (502..=504).contains(&status.as_u16()) => {
                Err(Error::Interrupted { server, cause })
            }
            Err(_) => Err(Error::Unexpected { server, cause }),
        }
    }

    pub(crate) async fn json<T: DeserializeOwned>(
        &self,
        request: RequestBuilder,
    ) -> Result<T, Error> {
        let body = self
            .response(request)
            .await?
            .bytes()
            .await
            .map_err(|error| self.transport_error(&error))?;
        serde_json::from_slice(&body).map_err(|error| self.unexpected(error.to_string()))
    }

    pub(crate) fn unexpected(&self, cause: String) -> Error {
        Error::Unexpected { server: self.server.clone(), cause }
    }

    pub(crate) fn transport_error(&self, error: &reqwest::Error) -> Error {
        let (server, cause) = (self.server.clone(), cause(error));
        if error.is_connect() {
            Error::Unreachable { server, cause }
        } else {
            Error::Interrupted { server, cause }
        }
    }
}

pub(crate) fn with_json(request: RequestBuilder, body: &impl Serialize) -> RequestBuilder {
    request
        .header(CONTENT_TYPE, "application/json")
        .body(serde_json::to_vec(body).expect("every request is JSON"))
}

pub(crate) fn query(fields: &impl Serialize) -> String {
    serde_urlencoded::to_string(fields).expect("every query is a flat list of fields")
}

/// The innermost cause, which is the one that says something.
fn cause(error: &reqwest::Error) -> String {
    let causes =
        std::iter::successors(Some(error as &dyn std::error::Error), |error| error.source());
    causes.last().map(ToString::to_string).unwrap_or_default()
}
