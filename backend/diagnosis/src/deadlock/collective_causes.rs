//! Guesses why some members are missing from a collective.

use skep_model::{CallSite, CollectiveLog, CommunicatorId, OperationKind};

use super::causes::{Cause, Deadlock, Wait};
use crate::contexts::{Context, ContextKind};
use crate::findings::{rank_names, subject};
use crate::world::Rank;

impl<'a> Deadlock<'_, 'a> {
    /// The same call on another communicator is the surest evidence. After that comes a member that
    /// has finished without the collective, and then one that is only elsewhere.
    pub fn skipped_collective(&self) -> Option<Cause> {
        let mut waits: Vec<Wait> = self.waits(&[OperationKind::Collective]).collect();
        // A leader that is still in MPI_Intercomm_create keeps its side waiting, but is not missing.
        for Wait {
            rank,
            operation,
            peers,
        } in &mut waits
        {
            peers.retain(|peer| {
                peer.current_site().call != rank.site(operation.site).call
                    || peer
                        .awaited_operations()
                        .all(|theirs| theirs.communicator != operation.communicator)
            });
        }
        waits.retain(|wait| !wait.peers.is_empty());

        let skipped = |wait: &Wait| {
            let mut finished = wait.peers.clone();
            finished.retain(|peer| peer.has_finalized());
            (!finished.is_empty()).then(|| absence(wait, &finished, "skipped"))
        };
        let unreached = |wait: &Wait| {
            let verb = if wait.peers.len() == 1 {
                "has not reached"
            } else {
                "have not reached"
            };
            let mut cause = absence(wait, &wait.peers, verb);
            if wait
                .peers
                .iter()
                .any(|&peer| is_sending_to(peer, wait.rank))
            {
                cause.advice += " A send may wait until its receive begins, so receive the message \
                                 before that call, or use MPI_Isend.";
            }
            cause
        };
        (waits.iter().find_map(meeting_with_other_arguments))
            .or_else(|| waits.iter().find_map(|wait| other_context(wait, &waits)))
            .or_else(|| waits.iter().find_map(skipped))
            .or_else(|| waits.first().map(unreached))
    }
}

impl<'a> Wait<'a> {
    fn site(&self) -> &'a CallSite {
        self.rank.site(self.operation.site)
    }

    fn context(&self) -> Context<'a> {
        Context::of(self.rank, self.operation.communicator)
    }

    /// Whether the call makes a communicator, and only the new one's members or leaders take part.
    fn is_meeting(&self) -> bool {
        self.operation.ordinal == 0
    }

    fn is_meeting_of_leaders(&self) -> bool {
        self.is_meeting() && self.site().call == "MPI_Intercomm_create"
    }
}

fn is_sending_to(sender: Rank, receiver: Rank) -> bool {
    sender.current_site().call == "MPI_Send"
        && sender
            .awaited_operations()
            .any(|send| send.peer == Some(receiver.number()))
}

fn absence(wait: &Wait, absent: &[Rank], verb: &str) -> Cause {
    let context = wait.context();
    let is_in_a_collective = |rank: &Rank| {
        rank.awaited_operations()
            .any(|operation| operation.kind == OperationKind::Collective)
    };
    let callers = if wait.is_meeting_of_leaders() {
        "the leaders of both sides".into()
    } else if wait.is_meeting() {
        "every rank of the group".into()
    } else if context.kind() == ContextKind::File {
        "every rank that opened the file".into()
    } else if context.is_world() && !absent.iter().any(is_in_a_collective) {
        "every rank of the communicator".into()
    } else {
        format!("every rank of {}", context.name())
    };
    format!(
        "{} {verb} {}, which {callers} must call.",
        subject(absent),
        wait.site().call
    )
    .into()
}

fn meeting_with_other_arguments(wait: &Wait) -> Option<Cause> {
    let call = &wait.site().call;
    let peer = wait
        .peers
        .iter()
        .find(|peer| wait.is_meeting() && peer.current_site().call == *call)?;
    let rule = if wait.is_meeting_of_leaders() {
        "Each leader must name the other as the remote leader, with the same peer communicator and tag."
    } else {
        "All ranks of the group must pass the same communicator, group and tag."
    };
    let advice = format!(
        "Ranks {} and {} both called {call}, but with arguments that do not match. {rule}",
        wait.rank.number(),
        peer.number()
    );
    Some(advice.into())
}

/// Finds the context on which `peer` has made the call that `wait` lacks, and the site of that call.
fn same_call_elsewhere<'a>(
    wait: &Wait<'a>,
    peer: Rank<'a>,
) -> Option<(CommunicatorId, &'a CallSite)> {
    // This is the first of the peer's collectives on the context that the waiter has no part in.
    let unanswered = |log: &CollectiveLog| match wait.rank.collective_log(log.communicator) {
        Some(own) => Some(own.count.saturating_add(1)),
        None => peer
            .awaited_operations()
            .find(|theirs| {
                theirs.kind == OperationKind::Collective && theirs.communicator == log.communicator
            })
            .map(|theirs| theirs.ordinal),
    };

    let logs = &peer.snapshot.records.as_ref()?.collectives;
    logs.iter().find_map(|log| {
        let ordinal = unanswered(log)?;
        let site = peer.site(log.steps.iter().find(|step| step.ordinal == ordinal)?.site);
        let is_elsewhere = log.communicator != wait.operation.communicator;
        (is_elsewhere && site.call == wait.site().call).then_some((log.communicator, site))
    })
}

fn other_context<'a>(wait: &Wait<'a>, waits: &[Wait<'a>]) -> Option<Cause> {
    /// Only this many absent members are searched, since each may have hundreds of logs.
    const MAX_SEARCHED_PEERS: usize = 4;

    let mut searched = wait.peers.iter().take(MAX_SEARCHED_PEERS);
    let (peer, (other_id, site)) =
        searched.find_map(|&peer| Some((peer, same_call_elsewhere(wait, peer)?)))?;

    let waiters_on = |id: CommunicatorId, known: Rank<'a>| {
        let waiting = waits
            .iter()
            .filter(|other| other.operation.communicator == id);
        let mut ranks: Vec<Rank> = waiting.map(|other| other.rank).chain([known]).collect();
        ranks.sort_by_key(|rank| rank.number());
        ranks.dedup_by_key(|rank| rank.number());
        ranks
    };
    let noun = wait.context().noun();
    let own_name = wait.context().name();
    let mut other_name = Context::of(peer, other_id).name();
    if other_name == own_name {
        other_name = format!("another {noun} from that line");
    }

    let call = &site.call;
    let advice = format!(
        "{} called {call} on {own_name}, but {} called it on {other_name}. Calls match only if they \
         are on the same {noun}.",
        subject(&waiters_on(wait.operation.communicator, wait.rank)),
        rank_names(&waiters_on(other_id, peer)),
    );
    Some(if site == peer.current_site() {
        advice.into()
    } else {
        Cause::at(peer, &format!("called {call}"), site, advice)
    })
}
