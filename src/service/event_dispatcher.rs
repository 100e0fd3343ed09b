//! The task that applies each event in the queue to the ranker and to the card cache.

use std::sync::Arc;
use std::time::Duration;

use tokio_util::sync::CancellationToken;

use crate::cards::CardCache;
use crate::cluster::{DeliveryScope, Event, EventQueue, Role, RoleWatch};
use crate::ranker::{CommandQueue, RankerCommand};

pub struct EventDispatcher {
    pub fingerprint: String,
    /// `live.recheck_after`.
    pub recheck_after: Duration,
    pub queue: Arc<EventQueue>,
    pub roles: RoleWatch,
    /// The role before any task of this generation ran, so that no change of role is missed.
    pub initial_role: Role,
    pub commands: Arc<CommandQueue>,
    pub cards: Option<Arc<CardCache>>,
}

impl EventDispatcher {
    /// Runs until `stop` is cancelled. It never stops in the middle of an event.
    pub async fn run(self: Arc<Self>, stop: CancellationToken) {
        let mut role = self.initial_role.clone();
        loop {
            tokio::select! {
                biased;
                () = stop.cancelled() => return,
                () = self.roles.wait_for_change(&role) => {
                    role = self.roles.current();
                    if role.is_ranker() {
                        // The previous ranker may have failed before it applied these.
                        self.commands.push_changed_ids(&self.queue.get_recently_changed_ids());
                    }
                }
                (event, scope) = self.queue.pop(self.recheck_after) => self.apply_event(event, scope).await,
            }
        }
    }

    async fn apply_event(&self, event: Event, scope: DeliveryScope) {
        // A follower also queues an event that no other node has, in case it becomes solo.
        if self.roles.current().is_ranker() || scope == DeliveryScope::ThisNode {
            match &event {
                Event::Changed(ids) => self.commands.push_changed_ids(ids),
                Event::Rescan => self.commands.push_command(RankerCommand::Rescan),
                Event::Refresh { fingerprint } if *fingerprint == self.fingerprint => {
                    self.commands.push_command(RankerCommand::Refresh);
                }
                Event::Refresh { .. } | Event::ExpireCards | Event::Published { .. } => {}
            }
        }
        let Some(cards) = &self.cards else { return };
        if let Event::Changed(ids) = &event {
            cards.invalidate_cards(ids).await;
        } else if event.invalidates_all_cards() {
            cards.local_cache().invalidate_all();
        }
    }
}
