//! A link that this member opens: one round of looking for the partner, and then the stream for as long as it lasts.

use std::time::Duration;

use futures_util::stream::{self, BoxStream};
use futures_util::{FutureExt, StreamExt};
use keelmq_framing::Incoming;
use keelmq_model::channel_frame::Body;
use keelmq_model::{ChannelFrame, End, Reason, Standing, WatchResponse};
use keelmq_proto::{Dialer, root_cause};
use tokio::sync::oneshot;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use super::search::{Search, Way};
use super::{Inlet, Outlet};
use crate::door::Inbound;

/// How often a round starts again because the partner's active member has changed.
const SEARCHES: usize = 4;
/// The partner logs its answer first. A dead connection is noticed much sooner, by its pings.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(30);
/// How long the last frames have to get through, once the engine has closed the link.
const LINGER: Duration = Duration::from_secs(10);

pub(crate) struct Dial {
    pub(crate) dialer: Dialer,
    pub(crate) addresses: Vec<String>,
    pub(crate) learned: Vec<String>,
    pub(crate) first: ChannelFrame,
    /// How the last link to these addresses ended.
    pub(crate) succession: Option<Succession>,
}

/// The partner's active member was replaced.
pub(crate) struct Succession {
    lost: String,
    /// Empty if it is not known.
    successor: String,
}

/// A stream whose first frame has been answered.
struct Answered {
    address: String,
    active: WatchResponse,
    answer: ChannelFrame,
    rest: Incoming<ChannelFrame>,
    /// Takes the frames that follow the first.
    sequel: oneshot::Sender<BoxStream<'static, ChannelFrame>>,
}

enum Miss {
    Failed(String),
    Replaced(String),
}

impl Dial {
    pub(crate) async fn run(mut self, mut inlet: Inlet, Outlet { frames, mut unwanted }: Outlet) {
        let found = tokio::select! { found = self.find() => found, _ = &mut unwanted => return };
        let Answered { address, mut active, mut answer, rest, sequel } = match found {
            Ok(answered) => answered,
            Err(cause) => return inlet.cause = cause,
        };
        // If the stream has ended already, reading it will say why.
        let _ = sequel.send(frames);
        // A standby that was asked to relay may have won an election meanwhile.
        active.term = answer.term;
        let members = match &answer.body {
            Some(Body::Agreement(agreement)) => &agreement.members[..],
            Some(Body::Offer(offer)) => offer.caller.as_ref().map_or(&[][..], |caller| &caller.members),
            _ => &[],
        };
        // On a task of its own, so that it is not polled with every frame.
        let mut watcher = JoinSet::new();
        if !members.is_empty() {
            watcher.spawn(self.await_successor(members, &address, &active));
        }
        answer.peer.clone_from(&address);
        tokio::select! {
            biased;
            () = inlet.take_in(answer, rest) => {}
            Some(Ok(successor)) = watcher.join_next() => {
                inlet.cause = format!("{address} is no longer the active member");
                inlet.succession = Some(Succession { lost: address, successor });
            }
            () = unwanted.then(|_| sleep(LINGER)) => {}
        }
    }

    /// Only one first frame is on its way at a time, because at the partner a late one would replace its successor.
    async fn find(&mut self) -> Result<Answered, String> {
        let (mut stranger, mut failures) = (None, Vec::new());
        for _ in 0..SEARCHES {
            let mut search = Search::new(self.dialer.clone(), self.chosen(), self.learned.clone());
            self.succession = None;
            while self.succession.is_none()
                && let Some(way) = search.next().await
            {
                let address = way.address.clone();
                match self.attempt(way).await {
                    Ok(answered) if is_from_a_stranger(&answered.answer) => {
                        search.rule_out(&answered.active);
                        stranger.get_or_insert(answered);
                    }
                    Ok(answered) => return Ok(answered),
                    Err(Miss::Failed(cause)) => search.failures.push(format!("{address}: {cause}")),
                    Err(Miss::Replaced(successor)) => {
                        search.failures.push(format!("{address}: it is not the active member"));
                        self.succession = Some(Succession { lost: address, successor });
                    }
                }
            }
            failures = search.failures;
            if self.succession.is_none() {
                break;
            }
        }
        stranger.ok_or_else(|| format!("found no active member ({})", failures.join("; ")))
    }

    /// The addresses to try first. A member that was replaced may be frozen, so it comes last.
    fn chosen(&self) -> Vec<String> {
        let mut chosen = self.addresses.clone();
        if let Some(Succession { lost, successor }) = &self.succession {
            let is_given = chosen.contains(successor);
            if !is_given && !successor.is_empty() {
                chosen.push(successor.clone());
            }
            chosen.sort_by_key(|address| (!(is_given && address == successor), address == lost));
        }
        chosen
    }

    async fn attempt(&self, Way { address, connection, active }: Way) -> Result<Answered, Miss> {
        let first = ChannelFrame { unreachable: active.address.clone(), ..self.first.clone() };
        let (sequel, later) = oneshot::channel::<BoxStream<'static, ChannelFrame>>();
        let later = later.map(|frames| frames.unwrap_or_else(|_| stream::empty().boxed())).flatten_stream();
        let call = ChannelFrame::call(connection.clone(), stream::iter([first]).chain(later)).boxed();
        let exchange = async {
            let mut rest = call.await?;
            Ok::<_, tonic::Status>((rest.message().await?, rest))
        };
        let outcome = tokio::select! {
            biased;
            outcome = timeout(ANSWER_TIMEOUT, exchange) => outcome,
            // A standby that relays follows an election by itself.
            successor = self.await_successor(&self.learned, &address, &active), if active.address.is_empty() => {
                return Err(Miss::Replaced(successor));
            }
        };
        match outcome.map_err(|_| Miss::Failed("no answer in time".into()))? {
            Ok((Some(ChannelFrame { body: Some(Body::Redirect(redirect)), .. }), _)) => {
                Err(Miss::Replaced(redirect.address))
            }
            Ok((Some(mut answer), rest)) => {
                let standing = if self.dialer.tls().is_some() { Standing::Stranger } else { Standing::Local };
                answer.proof = Some(Box::new(crate::port::proof(standing, connection.peer().as_deref())));
                Ok(Answered { address, active, answer, rest, sequel })
            }
            Ok((None, _)) => Err(Miss::Replaced(String::new())),
            Err(status) => Err(Miss::Failed(root_cause(&status))),
        }
    }

    fn await_successor(
        &self,
        members: &[String],
        reached: &str,
        active: &WatchResponse,
    ) -> impl Future<Output = String> + use<> {
        let mut addresses = self.addresses.clone();
        addresses.extend(members.iter().filter(|member| !self.addresses.contains(member)).cloned());
        // A standby that relays is the one member that we are sure to reach.
        let is_relayed = !active.address.is_empty();
        addresses.sort_by_key(|address| (address == reached) != is_relayed);
        let (dialer, queue_manager, term) = (self.dialer.clone(), active.queue_manager.clone(), active.term);
        async move { dialer.await_successor(addresses, queue_manager, term).await }
    }
}

fn is_from_a_stranger(answer: &ChannelFrame) -> bool {
    let Some(Body::End(End { refusal: Some(refusal), .. })) = &answer.body else { return false };
    refusal.reason() == Reason::Q_MGR_NAME_ERROR
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_successor_comes_before_the_member_that_it_replaced_but_after_other_given_addresses() {
        let order = |given: &str, successor: &str| {
            let succession = Some(Succession { lost: "a".into(), successor: successor.into() });
            let addresses = given.chars().map(String::from).collect();
            let (dialer, learned, first) = Default::default();
            Dial { dialer, addresses, learned, first, succession }.chosen().concat()
        };
        assert_eq!(
            [order("abc", "c"), order("abc", "x"), order("a", "b"), order("abc", "")],
            ["cba", "bcxa", "ba", "bca"]
        );
    }
}
