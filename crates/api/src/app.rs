use std::sync::Arc;

use doggedly_engine::Service;
use parking_lot::RwLock;

use crate::outbox_source::OutboxSource;
use crate::tokens::Tokens;

/// What every handler has at hand.
#[derive(Clone, Debug)]
pub(crate) struct App {
    pub(crate) service: Service,
    pub(crate) tokens: Arc<RwLock<Tokens>>,
    pub(crate) outboxes: Arc<dyn OutboxSource>,
}
