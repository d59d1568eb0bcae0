//! A queue's attributes. Some are settings of its policy. The others are kept in the policy's `annotations.sqs`.

mod given;
mod kept;
mod shown;

pub(crate) use self::given::Given;
pub(crate) use self::kept::{Kept, lease_for};
pub(crate) use self::shown::{check_name, show};
