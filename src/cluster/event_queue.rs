//! The queue of the events and rechecks that this node has yet to apply.
//!
//! A change is dequeued twice: at once, and again after `live.recheck_after`. This *recheck* covers
//! a replica that lagged, and a load that was in flight the first time.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::mpsc;
use tokio::time::Instant;

use super::event::{DeliveryScope, Event};
use crate::ranking::id::Id;
use crate::runtime::sleep_until_optional;

const CAPACITY: usize = 256;
/// If the pending rechecks hold more ids than this, one rescan replaces them.
const MAX_RECHECK_IDS: usize = 200_000;

type Delivery = (Event, DeliveryScope);

pub struct EventQueue {
    sender: QueueSender,
    receiver: tokio::sync::Mutex<mpsc::Receiver<Delivery>>,
    /// The last queue that was forked from this one.
    fork_sender: Mutex<Option<QueueSender>>,
}

/// The sending side of a queue. It does not keep the receiving side alive.
#[derive(Clone)]
struct QueueSender {
    channel: mpsc::Sender<Delivery>,
    rechecks: Arc<Mutex<Rechecks>>,
}

/// The pending rechecks, oldest first, each with the time of its first delivery.
#[derive(Clone, Default)]
struct Rechecks {
    entries: VecDeque<(Instant, Delivery)>,
    id_count: usize,
}

impl Default for EventQueue {
    fn default() -> Self {
        Self::with_rechecks(Rechecks::default())
    }
}

impl EventQueue {
    fn with_rechecks(rechecks: Rechecks) -> Self {
        let (channel, receiver) = mpsc::channel(CAPACITY);
        let sender = QueueSender { channel, rechecks: Arc::new(Mutex::new(rechecks)) };
        Self { sender, receiver: receiver.into(), fork_sender: Mutex::default() }
    }

    /// Creates a queue that has the pending rechecks of this one, and gets a copy of every event
    /// that is pushed to this one from now on. It is for a reload during which two configs run,
    /// which may not share a Redis.
    pub fn fork(&self) -> Self {
        let mut fork_sender = self.fork_sender.lock();
        let fork = Self::with_rechecks(self.sender.rechecks.lock().clone());
        *fork_sender = Some(fork.sender.clone());
        fork
    }

    /// Enqueues `event`, and schedules its recheck. Waits while the queue is full.
    pub async fn push(&self, event: Event, scope: DeliveryScope) {
        let senders: Vec<QueueSender> = {
            let mut fork_sender = self.fork_sender.lock();
            fork_sender.take_if(|sender| sender.channel.is_closed());
            let senders = fork_sender.iter().chain([&self.sender]);
            senders
                .inspect(|sender| sender.rechecks.lock().schedule(&event, scope))
                .cloned()
                .collect()
        };
        for sender in senders {
            let _ = sender.channel.send((event.clone(), scope)).await;
        }
    }

    /// Waits for the next event, or for a recheck that is `recheck_after` old. It is safe to
    /// cancel.
    pub async fn pop(&self, recheck_after: Duration) -> Delivery {
        let mut receiver = self.receiver.lock().await;
        loop {
            let oldest_recheck = self.sender.rechecks.lock().entries.front().map(|(time, _)| *time);
            tokio::select! {
                Some(delivery) = receiver.recv() => return delivery,
                () = sleep_until_optional(oldest_recheck.map(|time| time + recheck_after)) => {
                    if let Some(delivery) = self.sender.rechecks.lock().pop_due(recheck_after) {
                        return delivery;
                    }
                }
            }
        }
    }

    /// Returns the ids whose rechecks are pending.
    pub fn get_recently_changed_ids(&self) -> Vec<Id> {
        let rechecks = self.sender.rechecks.lock();
        rechecks.entries.iter().flat_map(|(_, (event, _))| event.ids()).cloned().collect()
    }
}

impl Rechecks {
    /// Adds the recheck of `event`, if its kind needs one.
    fn schedule(&mut self, event: &Event, scope: DeliveryScope) {
        let recheck = match event {
            Event::Changed(ids) if self.id_count + ids.len() > MAX_RECHECK_IDS => {
                *self = Self::default();
                Event::Rescan
            }
            Event::Changed(_) => event.clone(),
            Event::Rescan | Event::ExpireCards => Event::ExpireCards,
            Event::Refresh { .. } | Event::Published { .. } => return,
        };
        self.id_count += recheck.ids().len();
        self.entries.push_back((Instant::now(), (recheck, scope)));
    }

    /// Removes the oldest recheck, if it was scheduled at least `recheck_after` ago.
    fn pop_due(&mut self, recheck_after: Duration) -> Option<Delivery> {
        let (_, delivery) =
            self.entries.pop_front_if(|(time, _)| time.elapsed() >= recheck_after)?;
        self.id_count -= delivery.0.ids().len();
        Some(delivery)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const RECHECK_AFTER: Duration = Duration::from_secs(2);

    fn new_change(id: &str) -> Event {
        Event::Changed(vec![id.into()])
    }

    /// Pops until the queue stays empty. Returns each event with the seconds waited since the call.
    async fn drain_queue(queue: &EventQueue) -> Vec<(u64, Event)> {
        let (started_at, mut events) = (Instant::now(), Vec::new());
        while let Ok((event, _)) =
            tokio::time::timeout(5 * RECHECK_AFTER, queue.pop(RECHECK_AFTER)).await
        {
            events.push((started_at.elapsed().as_secs(), event));
        }
        events
    }

    #[tokio::test(start_paused = true)]
    async fn changes_are_rechecked_once_and_refreshes_are_not() {
        let (queue, refresh) = (EventQueue::default(), Event::Refresh { fingerprint: "f".into() });
        for event in [new_change("1"), Event::Rescan, refresh.clone()] {
            queue.push(event, DeliveryScope::AllNodes).await;
        }
        let first_deliveries = [(0, new_change("1")), (0, Event::Rescan), (0, refresh)];
        let rechecks = [(2, new_change("1")), (2, Event::ExpireCards)];
        assert_eq!(drain_queue(&queue).await, [&first_deliveries[..], &rechecks].concat());
    }

    #[tokio::test(start_paused = true)]
    async fn fork_gets_pending_rechecks_and_later_events() {
        let queue = EventQueue::default();
        queue.push(new_change("1"), DeliveryScope::ThisNode).await;
        let fork = queue.fork();
        queue.push(new_change("2"), DeliveryScope::ThisNode).await;
        let expected = [(0, new_change("2")), (2, new_change("1")), (2, new_change("2"))];
        assert_eq!(drain_queue(&fork).await, expected);
    }

    #[tokio::test(start_paused = true)]
    async fn dropped_fork_does_not_block_the_queue() {
        let queue = EventQueue::default();
        drop(queue.fork());
        for _ in 0..2 * CAPACITY {
            queue.push(new_change("1"), DeliveryScope::ThisNode).await;
            assert_eq!(queue.pop(RECHECK_AFTER).await.0, new_change("1"));
        }
    }

    #[tokio::test(start_paused = true)]
    async fn too_many_rechecks_become_one_rescan() {
        let queue = EventQueue::default();
        let change = Event::Changed(vec!["1".into(); MAX_RECHECK_IDS / 2]);
        for _ in 0..3 {
            queue.push(change.clone(), DeliveryScope::AllNodes).await;
        }
        assert_eq!(drain_queue(&queue).await[3..], [(2, Event::Rescan)]);
    }
}
