//! The engine's own calls. Each is one step; `service` makes requests out of them.

mod act;
mod await_end;
mod cause_text;
mod causes;
mod claim;
mod export_import;
mod look;
mod manage;
mod moves;
mod records;
mod schedules;
mod send;
mod settle;
mod stored_message;
mod subscriptions;

pub use self::act::Filter;
pub(crate) use self::act::{Act, EndRests, FreeDedupKeys, Match, ReplayAsCopies, Scrub, Select};
pub(crate) use self::await_end::{AwaitEnd, Awaited};
pub(crate) use self::causes::CountCauses;
pub(crate) use self::claim::{ClaimMessages, Deliveries, Portion, no_turn_to_wait};
pub(crate) use self::export_import::{Export, ImportItems, read_items};
pub(crate) use self::look::{Describe, ListLanes, ReadTrend, Summarize};
pub use self::manage::PolicyChange;
pub(crate) use self::manage::{
    Delete, PrepareDeletion, RotateSecret, SetPaused, SetPolicy, checked_policy,
};
pub(crate) use self::moves::{
    EraseTransfers, FindNeighbours, LISTED_LINKS, ListLinks, SetHold, TransferSelection,
};
pub use self::records::Listing;
pub(crate) use self::records::{CountMessages, GetMessage, HasMatch, ListMessages};
pub(crate) use self::schedules::{
    DeleteSchedule, GetSchedule, ListSchedules, PauseSchedule, RunSchedule, SetSchedule,
};
pub(crate) use self::send::SendMessages;
pub(crate) use self::settle::{ConfirmMessages, ExtendLeases, SettleMessages};
pub use self::stored_message::RecordForm;
pub(crate) use self::subscriptions::{
    CheckSubscription, FindUncopied, ForgetSubscriber, GetSubscription, ListSubscriptions,
    Subscribe, Unsubscribe, policy_as_topic,
};
use crate::call::CallTable;
use crate::queue::Receive;

/// Lets other nodes make each of them.
pub(crate) fn add_all(table: &mut CallTable) {
    table.add::<SendMessages>().add::<ClaimMessages>();
    table.add::<SettleMessages>().add::<ExtendLeases>().add::<ConfirmMessages>();
    table.add::<Describe>().add::<Summarize>().add::<ListLanes>().add::<CountCauses>();
    table.add::<GetMessage>().add::<AwaitEnd>().add::<ListMessages>().add::<HasMatch>();
    table.add::<ReadTrend>().add::<CountMessages>();
    table.add::<SetSchedule>().add::<GetSchedule>().add::<ListSchedules>();
    table.add::<PauseSchedule>().add::<DeleteSchedule>().add::<RunSchedule>();
    table.add::<Select>().add::<Act>().add::<EndRests>().add::<FreeDedupKeys>().add::<Scrub>();
    table.add::<ReplayAsCopies>().add::<EraseTransfers>();
    table.add::<Receive>().add::<FindNeighbours>().add::<ListLinks>().add::<SetHold>();
    table.add::<CheckSubscription>().add::<Subscribe>().add::<Unsubscribe>().add::<FindUncopied>();
    table.add::<GetSubscription>().add::<ListSubscriptions>().add::<ForgetSubscriber>();
    table.add::<SetPolicy>().add::<SetPaused>().add::<RotateSecret>();
    table.add::<PrepareDeletion>().add::<Delete>();
    table.add::<Export>().add::<ImportItems>();
}
