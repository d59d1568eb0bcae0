//! JSON Schemas for the types that have a syntax of their own.

use serde_json::json;
use utoipa::openapi::{RefOr, Schema};

use crate::{Base64, Body, MaxFailures, RawJson, Seconds, Size, Span};

macro_rules! schemas {
    ($($type:ty: $schema:tt,)*) => {$(
        impl utoipa::PartialSchema for $type {
            fn schema() -> RefOr<Schema> {
                serde_json::from_value(json!($schema)).expect("it is a schema")
            }
        }

        impl utoipa::ToSchema for $type {}
    )*};
}

schemas! {
    Base64: { "type": "string", "contentEncoding": "base64" },
    Body: {
        "type": ["string", "object", "array", "number", "boolean", "null"],
        "description": "A string stands for its text, and any other JSON value for its bytes as typed.",
    },
    MaxFailures: { "type": ["integer", "string"], "minimum": 1, "examples": [3, "unlimited"] },
    RawJson: {
        "type": ["string", "object", "array", "number", "boolean", "null"],
        "description": "Any JSON, kept as typed.",
    },
    Seconds: { "type": "number", "minimum": 0 },
    Size: { "type": ["integer", "string"], "minimum": 0, "description": "Bytes.", "examples": [4096, "8MiB"] },
    Span: { "type": ["string", "number"], "minimum": 0, "description": "A duration, or seconds.", "examples": ["250ms", "7d", 30] },
}
