//! The dashboard's files. They hold no data: the page gets all of that from the API, with its user's token.

use axum::Router;
use axum::routing::get;
use http::header::{CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE, X_CONTENT_TYPE_OPTIONS};

use crate::app::App;

/// No outside host, no frame around it, and no way to turn text into markup.
const POLICY: &str = "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'";

macro_rules! files {
    ($($kind:literal: $($name:literal),*;)*) => {
        [$($((concat!("/dashboard/", $name), $kind, include_str!(concat!("../dashboard/", $name))),)*)*]
    };
}

pub(crate) fn routes() -> Router<App> {
    let page = ("/", "text/html; charset=utf-8", include_str!("../dashboard/index.html"));
    let files = files! {
        "image/svg+xml": "icon.svg";
        "text/css": "style.css";
        "text/javascript": "actions.js", "api.js", "app.js", "chart.js", "dom.js", "format.js", "message.js",
            "messages.js", "overview.js", "queue.js", "words.js";
    };
    files.into_iter().chain([page]).fold(Router::new(), |router, (path, kind, text)| {
        let headers = [
            (CONTENT_TYPE, kind),
            (CONTENT_SECURITY_POLICY, POLICY),
            (X_CONTENT_TYPE_OPTIONS, "nosniff"),
            (CACHE_CONTROL, "no-cache"),
        ];
        router.route(path, get(async move || (headers.clone(), text)))
    })
}
