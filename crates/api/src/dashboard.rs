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
        "text/javascript":
            "actions.js", "addresses.js", "api.js", "app.js", "dialog.js", "dom.js", "format.js",
            "polling.js", "redraw.js", "rights.js", "routes.js", "states.js", "text.js",
            "words.js", "pages/lanes.js", "pages/message.js", "pages/messages.js",
            "pages/nodes.js", "pages/outboxes.js", "pages/overview.js", "pages/queue.js",
            "pages/schedules.js", "pages/search.js", "pages/subscribers.js", "pages/token.js",
            "parts/body.js", "parts/bulk-actions.js", "parts/charts.js", "parts/dead-letters.js",
            "parts/filters.js", "parts/history.js", "parts/lane-table.js",
            "parts/message-rows.js", "parts/narrowing.js", "parts/paging.js",
            "parts/queue-heading.js", "parts/state-tiles.js", "parts/waits.js";
    };
    let mut router = Router::new();
    for (path, kind, text) in files.into_iter().chain([page]) {
        let headers = [
            (CONTENT_TYPE, kind),
            (CONTENT_SECURITY_POLICY, POLICY),
            (X_CONTENT_TYPE_OPTIONS, "nosniff"),
            (CACHE_CONTROL, "no-cache"),
        ];
        router = router.route(path, get(async move || (headers.clone(), text)));
    }
    router
}
