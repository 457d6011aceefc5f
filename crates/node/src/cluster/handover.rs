//! Passes connections and questions from the control thread to the one that serves them.

use tokio::sync::{Mutex, mpsc, oneshot};

pub struct Handover<T>(mpsc::Sender<T>, Mutex<mpsc::Receiver<T>>);

/// For questions that need a slot lock, which the control thread never takes.
pub type Questions<Q, A> = Handover<(Q, oneshot::Sender<A>)>;

impl<T> Handover<T> {
    pub fn new(most_queued: usize) -> Self {
        let (sender, receiver) = mpsc::channel(most_queued);
        Self(sender, receiver.into())
    }

    /// Drops `item` if too many are queued.
    pub fn offer(&self, item: T) {
        self.0.try_send(item).ok();
    }

    pub async fn next(&self) -> T {
        self.1.lock().await.recv().await.expect("it holds the sender too")
    }
}

impl<Q, A> Questions<Q, A> {
    /// `None` if the question was dropped.
    pub async fn ask(&self, question: Q) -> Option<A> {
        let (sender, answer) = oneshot::channel();
        self.offer((question, sender));
        answer.await.ok()
    }
}
