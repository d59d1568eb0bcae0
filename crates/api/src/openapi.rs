//! `/openapi.json`: what the handlers say of themselves, and what holds for all of them.

use axum::Router;
use axum::routing::get;
use doggedly_wire::Refusal;
use serde_json::{Value, json};
use utoipa::openapi::{OpenApi, RefOr, Schema};
use utoipa::{OpenApi as _, PartialSchema, ToSchema};

use crate::app::App;
use crate::reply::Json;

/// Stands for the policy in a request, which is read key by key on top of the defaults.
pub(crate) struct Policy;

impl PartialSchema for Policy {
    fn schema() -> RefOr<Schema> {
        let defaults = doggedly_core::Policy::new(&json!({})).expect("the defaults are valid");
        let description = "Any of the keys of the example, which has the defaults, and `sink`, `pool`, `notify`, `dead_queue` and `annotations`. The manual describes them.";
        serde_json::from_value(
            json!({ "type": "object", "description": description, "examples": [defaults] }),
        )
        .expect("it is a schema")
    }
}

impl ToSchema for Policy {}

#[derive(utoipa::OpenApi)]
#[openapi(
    info(
        title = "Doggedly",
        description = "Takes a message that must not be lost, and keeps delivering it until it is confirmed."
    ),
    components(schemas(Refusal))
)]
struct Frame;

pub(crate) fn route(handlers: OpenApi) -> Router<App> {
    let mut document = json!(Frame::openapi().merge_from(handlers));
    document["components"]["securitySchemes"] =
        json!({ "token": { "type": "http", "scheme": "bearer" } });
    for (path, item) in document["paths"].as_object_mut().into_iter().flatten() {
        item.as_object_mut().into_iter().flatten().for_each(|(_, operation)| complete(operation));
        if path.contains("{queue}") {
            let name = json!({ "type": "string", "pattern": "^[A-Za-z0-9][A-Za-z0-9._-]{0,127}$" });
            item["parameters"] = json!([{ "name": "queue", "in": "path", "required": true, "schema": name, "example": "orders" }]);
        }
    }
    let document = serde_json::value::to_raw_value(&document).expect("it is JSON");
    Router::new().route("/openapi.json", get(async move || Json(document.clone())))
}

fn complete(operation: &mut Value) {
    let refusal =
        json!({ "application/json": { "schema": { "$ref": "#/components/schemas/Refusal" } } });
    let responses = &mut operation["responses"];
    responses["200"]["description"] = "Success.".into();
    responses["4XX"] = json!({ "description": "Refused, with no effect.", "content": refusal });
    responses["5XX"] = json!({ "description": "The store can't take a write. Try again after `Retry-After`.", "content": refusal });
    if let Some(security) = operation["security"].as_array_mut() {
        security.push(json!({})); // A server may have no tokens.
    } else {
        operation["security"] = json!([]);
    }
}
