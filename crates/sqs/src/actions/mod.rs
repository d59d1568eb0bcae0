//! Each action reads its parameters, makes calls on a queue, and writes its output.

mod handles;
mod listing;
mod purge;
mod queues;
mod receive;
mod send;
mod tags;

use doggedly_engine::CallTable;

use crate::caller::Caller;
use crate::fault::{Kind, Result};
use crate::reply::Output;

/// Adds the calls that SQS's actions make on another node's queues.
pub fn add_calls(calls: &mut CallTable) {
    calls
        .add::<handles::ChangeVisibility>()
        .add::<listing::ReadDeadQueue>()
        .add::<purge::EndCancelledLeases>()
        .add::<receive::ReadDefaults>()
        .add::<send::SendMessages>();
}

pub(crate) async fn perform(action: &str, caller: Caller<'_>, json: &[u8]) -> Result<Output> {
    let unsupported = |way_out: &str| {
        Err(Kind::UnsupportedOperation.because(format!("Doggedly has no {action}; {way_out}")))
    };
    match action {
        "SendMessage" => send::one(caller, json).await,
        "SendMessageBatch" => send::batch(caller, json).await,
        "ReceiveMessage" => receive::receive(caller, json).await,
        "DeleteMessage" => handles::delete_one(caller, json).await,
        "DeleteMessageBatch" => handles::delete_batch(caller, json).await,
        "ChangeMessageVisibility" => handles::change_one(caller, json).await,
        "ChangeMessageVisibilityBatch" => handles::change_batch(caller, json).await,
        "CreateQueue" => queues::create(caller, json).await,
        "DeleteQueue" => queues::delete(caller, json).await,
        "GetQueueUrl" => queues::url(caller, json).await,
        "GetQueueAttributes" => queues::get_attributes(caller, json).await,
        "SetQueueAttributes" => queues::set_attributes(caller, json).await,
        "PurgeQueue" => purge::purge(caller, json).await,
        "ListQueues" => listing::queues(caller, json).await,
        "ListDeadLetterSourceQueues" => listing::sources(caller, json).await,
        "TagQueue" => tags::add(caller, json).await,
        "UntagQueue" => tags::remove(caller, json).await,
        "ListQueueTags" => tags::list(caller, json).await,
        "StartMessageMoveTask" | "CancelMessageMoveTask" | "ListMessageMoveTasks" => {
            unsupported("receive from the dead-letter queue, and send to its source")
        }
        "AddPermission" | "RemovePermission" => {
            unsupported("give tokens scopes and queues in the config file")
        }
        _ => Err(Kind::InvalidAction.because(format!("SQS has no action {action:?}"))),
    }
}
