//! Each of these turns one list of fields into both the writing and the reading of a type, so that the two
//! can't disagree. `layouts.rs` has the lists.

/// A struct, as its fields in this order.
macro_rules! fixed_struct {
    ($type:ident { $($field:ident),* }) => {
        impl Encoded for $type {
            fn put(&self, out: &mut Vec<u8>) {
                $(self.$field.put(out);)*
            }

            fn take(bytes: &mut &[u8]) -> Option<Self> {
                Some(Self { $($field: Encoded::take(bytes)?),* })
            }
        }
    };
}

/// A struct, as the fields `before`, then its tagged fields, then the fields `after`. The first field
/// of `after` must be an option or an enum.
macro_rules! growing_struct {
    ($type:ident {
        before: [$($before:ident),*],
        tagged: [$($tag:literal: $tagged:ident),* $(,)?],
        after: [$($after:ident),*],
    }) => {
        impl Encoded for $type {
            fn put(&self, out: &mut Vec<u8>) {
                $(self.$before.put(out);)*
                TagWriter::new(out)$(.field($tag, &self.$tagged))*.finish();
                $(self.$after.put(out);)*
            }

            fn take(bytes: &mut &[u8]) -> Option<Self> {
                $(let $before = Encoded::take(bytes)?;)*
                #[allow(unused_variables, reason = "a type may have no tagged field yet")]
                let tagged = Tagged::take(bytes)?;
                Some(Self {
                    $($before,)*
                    $($tagged: tagged.field($tag)?,)*
                    $($after: Encoded::take(bytes)?,)*
                })
            }
        }
    };
}

/// An enum, as a variant's number and then the one value that the variant may hold.
macro_rules! fixed_enum {
    ($type:ident { $($number:literal: $variant:ident $(($inner:ident))?),* $(,)? }) => {
        impl Encoded for $type {
            fn put(&self, out: &mut Vec<u8>) {
                match self {
                    $(Self::$variant $(($inner))? => {
                        out.push($number);
                        $($inner.put(out);)?
                    })*
                    #[allow(unreachable_patterns, reason = "only the API's words have another variant")]
                    _ => unreachable!("a server refuses each word that it doesn't know"),
                }
            }

            fn take(bytes: &mut &[u8]) -> Option<Self> {
                match bytes.split_off_first()? {
                    $($number => {
                        $(let $inner = Encoded::take(bytes)?;)?
                        Some(Self::$variant $(($inner))?)
                    })*
                    _ => None,
                }
            }
        }
    };
}

/// An enum, as a variant's tagged fields, then its number, then its other fields.
macro_rules! growing_enum {
    ($type:ident {
        $($number:literal: $variant:ident { $($field:ident),* } tagged [$($tag:literal: $tagged:ident),*],)*
    }) => {
        impl Encoded for $type {
            fn put(&self, out: &mut Vec<u8>) {
                match self {
                    $(Self::$variant { $($field,)* $($tagged,)* } => {
                        TagWriter::new(out)$(.field($tag, $tagged))*.finish();
                        out.push($number);
                        $($field.put(out);)*
                    })*
                }
            }

            fn take(bytes: &mut &[u8]) -> Option<Self> {
                #[allow(unused_variables, reason = "a type may have no tagged field yet")]
                let tagged = Tagged::take(bytes)?;
                match bytes.split_off_first()? {
                    $($number => Some(Self::$variant {
                        $($field: Encoded::take(bytes)?,)*
                        $($tagged: tagged.field($tag)?,)*
                    }),)*
                    _ => None,
                }
            }
        }
    };
}

pub(super) use {fixed_enum, fixed_struct, growing_enum, growing_struct};
