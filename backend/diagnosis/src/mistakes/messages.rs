//! Every message must be received, as the type that it was sent as and with room for it, and every request completed.

use std::collections::BTreeMap;

use skep_model::words::count;
use skep_model::{CallSite, Finding, FindingKind, MessageCount, Operation, OperationKind};

use crate::messages::{Channel, Envelope, Mail, Unreceived, has_tallies, likeliest, total};
use crate::world::{Deed, Rank, World, finding, subject};

/// Findings about the same lines are one, for all the ranks that they hold for.
struct Alike<'a, T> {
    ranks: Vec<Rank<'a>>,
    count: u64,
    example: T,
}

fn gather<'a, K: Ord, T>(
    cases: impl Iterator<Item = (K, Rank<'a>, u64, T)>,
) -> impl Iterator<Item = (K, Alike<'a, T>)> {
    let mut groups = BTreeMap::new();
    for (key, rank, count, example) in cases {
        let group = groups.entry(key).or_insert(Alike {
            ranks: Vec::new(),
            count: 0,
            example,
        });
        group.count = group.count.saturating_add(count);
        if group
            .ranks
            .last()
            .is_none_or(|last| last.number() != rank.number())
        {
            group.ranks.push(rank);
        }
    }
    groups.into_iter()
}

fn single(kind: FindingKind, deed: Deed, advice: &str) -> Finding {
    finding(
        kind,
        format!("{} {advice}", deed.message),
        vec![deed],
        Some(advice.into()),
    )
}

/// Each sender with each rank that it has sent to, in order.
fn pairs<'w, 'a>(world: &'w World<'a>) -> impl Iterator<Item = (Rank<'a>, Rank<'a>)> + 'w {
    world.with_books().flat_map(move |(from, _)| {
        let receivers = from
            .view
            .links
            .iter()
            .filter(|link| link.sent > 0)
            .filter_map(|link| world.ranks.get(&link.peer));
        receivers
            .filter(|to| to.view.records.is_some())
            .map(move |&to| (from, to))
    })
}

pub(super) fn unreceived<'a>(world: &World<'a>, mail: &Mail<'a>) -> impl Iterator<Item = Finding> {
    let cases = pairs(world).flat_map(|(from, to)| {
        let receives = || {
            to.view
                .operations
                .iter()
                .filter(|posted| posted.kind == OperationKind::Receive)
        };
        let Some(unreceived) = mail.unreceived(from, to) else {
            let left = from
                .link(to.number())
                .sent
                .saturating_sub(to.link(from.number()).received);
            let left = left.saturating_sub(receives().count() as u64);
            return vec![(from.site(u32::MAX), from, left, (to.number(), None))];
        };
        let case = |(envelope, messages): (Envelope, Unreceived)| {
            // Those that an unfinished receive has taken are told of there.
            let taken = receives()
                .filter(|receive| envelope.suits(from.number(), receive))
                .count() as u64;
            (
                from.site(messages.site),
                from,
                messages.count.saturating_sub(taken),
                (to.number(), Some(envelope.tag)),
            )
        };
        unreceived.into_iter().map(case).collect()
    });
    let cases: Vec<_> = cases.filter(|&(_, _, left, _)| left > 0).collect();
    gather(cases.into_iter()).map(|(site, Alike { ranks, count: left, example: (to, tag) })| {
        let tag = tag.map(|tag| format!(" (tag {tag})")).unwrap_or_default();
        let who = subject(&ranks);
        let at = site.location();
        let message = match left {
            1 => format!("{who} sent a message to rank {to}{tag}{at} that was never received."),
            _ => format!("{who} sent {left} messages{at} that were never received, such as one to rank {to}{tag}."),
        };
        single(
            FindingKind::UnreceivedMessage,
            Deed { ranks, site, message },
            "With a larger message the send would hang.",
        )
    })
}

pub(super) fn unfinished(world: &World) -> impl Iterator<Item = Finding> {
    let cases = world.with_books().flat_map(|(rank, _)| {
        rank.view
            .operations
            .iter()
            .map(move |operation| (rank.site(operation.site), rank, 1, ()))
    });
    gather(cases.collect::<Vec<_>>().into_iter()).map(
        |(
            site,
            Alike {
                ranks, count: left, ..
            },
        )| {
            let what = if left == 1 {
                "the request".into()
            } else {
                count(left, "request")
            };
            let message = format!(
                "{} never completed {what} from {}{}.",
                subject(&ranks),
                site.call,
                site.location()
            );
            let advice =
                "Until MPI_Wait or MPI_Test completes a request, its buffer is not safe to use.";
            single(
                FindingKind::UnfinishedRequest,
                Deed {
                    ranks,
                    site,
                    message,
                },
                advice,
            )
        },
    )
}

/// A send and a receive whose types cannot agree.
fn clash<'a>(
    channel: &Channel<'a>,
    is_ordered: bool,
) -> Option<(&'a MessageCount, &'a MessageCount)> {
    const ENOUGH: usize = 64;
    let is_ordered = is_ordered && channel.received.iter().all(|tally| !tally.is_disordered);
    let typed = || {
        channel
            .received
            .iter()
            .filter(|tally| tally.datatype.is_some())
            .take(ENOUGH)
            .copied()
    };
    let senders = |receive: &MessageCount| -> (Vec<&MessageCount>, Vec<&MessageCount>) {
        channel
            .sent
            .iter()
            .partition(|sent| sent.datatype.is_none() || sent.datatype == receive.datatype)
    };
    let by_place = |receive: &'a MessageCount| {
        let (fitting, others) = senders(receive);
        let ordinal = [receive.first, receive.last]
            .into_iter()
            .find(|&ordinal| likeliest(&fitting, ordinal).is_none())?;
        Some((likeliest(&others, ordinal)?, receive))
    };
    let by_count = |receive: &'a MessageCount| {
        let (fitting, others) = senders(receive);
        let alike: Vec<_> = typed()
            .filter(|other| other.datatype == receive.datatype)
            .collect();
        (total(&alike) > total(&fitting)).then_some((*others.first()?, receive))
    };
    typed()
        .filter(|_| is_ordered)
        .find_map(by_place)
        .or_else(|| typed().find_map(by_count))
}

/// Each side's words begin with its rank's number.
fn both_sides<'a>(
    kind: FindingKind,
    sides: [(Vec<Rank<'a>>, &'a CallSite, String); 2],
    advice: &str,
) -> Finding {
    let [(_, _, sent), (_, _, received)] = &sides;
    let message = format!("Rank {sent}, but rank {received}. {advice}");
    let deeds = sides.map(|(ranks, site, said)| Deed {
        ranks,
        site,
        message: format!("Rank {said}."),
    });
    finding(kind, message, deeds.into(), Some(advice.into()))
}

pub(super) fn type_mismatches<'a>(
    world: &World<'a>,
    mail: &Mail<'a>,
) -> impl Iterator<Item = Finding> {
    let cases = pairs(world)
        .filter(|&(from, to)| has_tallies(from) && has_tallies(to))
        .flat_map(|(from, to)| {
            let is_ordered = !from.view.may_have_threads && !to.view.may_have_threads;
            let channels = mail
                .channels
                .get(&(from.number(), to.number()))
                .into_iter()
                .flat_map(BTreeMap::values);
            channels
                .filter_map(move |channel| clash(channel, is_ordered))
                .map(move |(sent, received)| {
                    (
                        (from.site(sent.site), to.site(received.site)),
                        from,
                        1,
                        (to, sent, received),
                    )
                })
        });
    gather(cases.collect::<Vec<_>>().into_iter()).map(
        |(
            (send, receive),
            Alike {
                ranks,
                example: (to, sent, received),
                ..
            },
        )| {
            let [sent_as, received_as] =
                [sent, received].map(|tally| tally.datatype.as_deref().unwrap_or_default());
            let from = ranks[0].number();
            let tag = sent.tag;
            let sides = [
                (
                    ranks,
                    send,
                    format!("{from} sent {sent_as} (tag {tag}){}", send.location()),
                ),
                (
                    vec![to],
                    receive,
                    format!(
                        "{} received it as {received_as}{}",
                        to.number(),
                        receive.location()
                    ),
                ),
            ];
            both_sides(
                FindingKind::TypeMismatch,
                sides,
                "MPI does not convert between types.",
            )
        },
    )
}

/// For a rank that ended inside a receive: the message that was too long for it.
pub(crate) fn truncation<'a>(world: &World<'a>, mail: &Mail<'a>, to: Rank<'a>) -> Option<Finding> {
    let too_long = |receive: &Operation, from: Rank<'a>| {
        let mut unreceived = mail
            .unreceived(from, to)?
            .into_iter()
            .filter(|(envelope, _)| envelope.suits(from.number(), receive));
        unreceived.find_map(|(_, messages)| {
            messages
                .first
                .filter(|tally| Some(tally.last_bytes) > receive.bytes)
        })
    };
    let receives = to
        .awaited()
        .filter(|awaited| awaited.kind == OperationKind::Receive && awaited.bytes.is_some());
    let senders = |receive: &Operation| {
        world
            .ranks
            .range(receive.peer.map_or(0..=u32::MAX, |peer| peer..=peer))
    };
    let (receive, from, sent) = receives.take(64).find_map(|receive| {
        senders(receive).find_map(|(_, &from)| Some((receive, from, too_long(receive, from)?)))
    })?;
    let send = from.site(sent.site);
    let site = to.site(receive.site);
    let bytes = count(sent.last_bytes, "byte");
    let room = count(receive.bytes?, "byte");
    let sides = [
        (
            vec![from],
            send,
            format!(
                "{} sent {bytes} (tag {}){}",
                from.number(),
                sent.tag,
                send.location()
            ),
        ),
        (
            vec![to],
            site,
            format!(
                "{} had room for only {room} in {}{}",
                to.number(),
                site.call,
                site.location()
            ),
        ),
    ];
    Some(both_sides(
        FindingKind::Truncation,
        sides,
        "MPI ends the job when a message would be truncated.",
    ))
}
