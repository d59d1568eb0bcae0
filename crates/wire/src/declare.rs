//! How words and shapes are declared, so that all of them can grow without breaking a program.

/// Declares an enum whose variants are fixed words in JSON, on the command line and in metrics.
///
/// Parsing and deserializing take the known words only, as a server must. A reply's fields are read with
/// [`Word::in_reply`](crate::word::Word::in_reply), which also takes a word that a later server has added.
macro_rules! words {
    (#[doc = $about:literal] $name:ident { $($(#[$doc:meta])* $variant:ident = $word:literal,)* }) => {
        #[doc = $about]
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[cfg_attr(not(feature = "internal"), non_exhaustive)]
        pub enum $name {
            $($(#[$doc])* $variant,)*
            /// A word that a later server has added. [`Self::as_str`] gives its text.
            Other($crate::OtherWord),
        }

        impl $name {
            /// Every variant that this release knows.
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            /// The word itself.
            pub fn as_str(self) -> &'static str {
                match self {
                    $(Self::$variant => $word,)*
                    Self::Other(word) => word.as_str(),
                }
            }

            /// Its place in [`Self::ALL`]. Another word's is past the end.
            pub const fn index(self) -> usize {
                enum Place { $($variant,)* }
                match self {
                    $(Self::$variant => Place::$variant as usize,)*
                    Self::Other(_) => Self::ALL.len(),
                }
            }
        }

        impl $crate::word::Word for $name {
            fn other(word: $crate::OtherWord) -> Self {
                Self::Other(word)
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(self.as_str())
            }
        }

        impl std::str::FromStr for $name {
            type Err = String;

            fn from_str(text: &str) -> Result<Self, String> {
                let known = Self::ALL.iter().find(|word| word.as_str().eq_ignore_ascii_case(text));
                known.copied().ok_or_else(|| format!("{text:?} is not one of: {}", [$($word),*].join(", ")))
            }
        }

        impl serde::Serialize for $name {
            fn serialize<S: serde::Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
                to.serialize_str(self.as_str())
            }
        }

        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
                from.deserialize_str($crate::word::KnownWord(std::marker::PhantomData))
            }
        }

        #[cfg(feature = "internal")]
        impl utoipa::PartialSchema for $name {
            fn schema() -> utoipa::openapi::RefOr<utoipa::openapi::Schema> {
                let schema = serde_json::json!({ "type": "string", "description": $about.trim(), "enum": [$($word),*] });
                serde_json::from_value(schema).expect("it is a schema")
            }
        }

        #[cfg(feature = "internal")]
        impl utoipa::ToSchema for $name {}
    };
}

/// Declares JSON objects. Fields after `optional` are `Option`s, left out of the JSON when `None`.
macro_rules! shapes {
    ($(
        $(#[$meta:meta])* $name:ident {
            $($(#[$field_meta:meta])* $field:ident: $type:ty,)*
        } $(+ optional {
            $($(#[$optional_meta:meta])* $optional:ident: $optional_type:ty,)*
        })?
    )*) => {$(
        #[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
        #[cfg_attr(feature = "internal", derive(utoipa::ToSchema))]
        $(#[$meta])*
        #[cfg_attr(not(feature = "internal"), non_exhaustive)]
        pub struct $name {
            $($(#[$field_meta])* pub $field: $type,)*
            $($(
                $(#[$optional_meta])*
                #[serde(default, skip_serializing_if = "Option::is_none")]
                pub $optional: Option<$optional_type>,
            )*)?
        }
    )*};
}
