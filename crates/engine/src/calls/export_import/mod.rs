//! A queue's contents in a form that another server can take in.

mod export;
mod import;
mod item;

pub(crate) use self::export::Export;
pub(crate) use self::import::{ImportItems, read_items};
