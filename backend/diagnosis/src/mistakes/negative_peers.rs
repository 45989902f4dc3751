//! Finds a neighbour such as `rank - 1` that is negative on a rank at the edge.
//!
//! MPI does not refuse -1 and -2. Open MPI takes -1 for `MPI_ANY_SOURCE` and -2 for
//! `MPI_PROC_NULL`, and MPICH has them the other way round. The record cannot show whether a program
//! named the constant or computed the number, but the call's text and the other ranks' peers can.

use std::sync::LazyLock;

use regex_lite::Regex;
use skep_model::{CallSite, Finding, FindingKind, OperationKind, SpecialPeer};

use crate::findings::{Observation, single_finding};
use crate::world::{Rank, World};

/// Each suspect costs a pass over the tallies of all ranks.
const MAX_SUSPECTS: usize = 16;

const ADVICE: &str = "For a ring, write (rank + size - 1) % size. If the rank at the edge has no \
                      neighbour, pass MPI_PROC_NULL by its name.";

/// This matches `rank - 1` and `(rank - 1) % size`, which is -1 on rank 0 too.
static SUBTRACTION: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^\(?\s*\w+\s*-\s*\w+\s*\)?(\s*%\s*\w+)?$").expect("a valid pattern")
});

/// A rank that would get -1 or -2 if it computed its peer as all the others at its line do.
pub(crate) struct NegativePeer<'a> {
    rank: Rank<'a>,
    site: &'a CallSite,
    taken_for: SpecialPeer,
    value: i64,
    /// The argument as the program has it.
    text: &'a str,
}

impl<'a> NegativePeer<'a> {
    pub fn suspect(
        world: &World<'a>,
        rank: Rank<'a>,
        site: &'a CallSite,
        taken_for: SpecialPeer,
    ) -> Option<Self> {
        let is_sent = taken_for == SpecialPeer::NullDestination;
        let text = peer_argument(site, is_sent)?;
        if text.to_ascii_uppercase().contains("MPI_") {
            return None;
        }

        let others = world
            .ranks
            .values()
            .filter(|other| other.number() != rank.number());
        let mut offsets = others.flat_map(|&other| offsets_at(other, site, is_sent));
        let offset = offsets.next()?;
        let value = i64::from(rank.number()) + offset;
        let is_suspect = matches!(value, -1 | -2) && offsets.all(|other| other == offset);
        is_suspect.then_some(Self {
            rank,
            site,
            taken_for,
            value,
            text,
        })
    }

    /// Returns the rank that the peer would be in a ring.
    pub fn wrapped(&self, world_size: u32) -> u32 {
        self.value.rem_euclid(world_size.into()) as u32
    }

    fn is_certain(&self) -> bool {
        SUBTRACTION.is_match(self.text)
    }

    fn message(&self) -> String {
        let Self { value, text, .. } = self;
        let number = self.rank.number();
        let call = &self.site.call;
        let location = self.site.location();
        let (argument, constant) = match self.taken_for {
            SpecialPeer::NullDestination => ("destination", "MPI_PROC_NULL and sends nothing"),
            SpecialPeer::NullSource => ("source", "MPI_PROC_NULL and receives nothing"),
            SpecialPeer::AnySource => ("source", "MPI_ANY_SOURCE"),
        };

        if self.is_certain() {
            return format!(
                "On rank {number}, the {argument} \"{text}\" of {call}{location} is {value}, which \
                 this MPI takes for {constant}."
            );
        }
        let distance = i64::from(number) - value;
        format!(
            "On the other ranks, the {argument} \"{text}\" of {call}{location} is their own number \
             minus {distance}. On rank {number} that would be {value}, which this MPI takes for \
             {constant}."
        )
    }

    /// Returns the sentences for a deadlock that this may have caused.
    pub fn as_cause(&self) -> String {
        format!("{} {ADVICE}", self.message())
    }
}

/// Finds the negative peers that a run has survived. Only a subtraction in the call itself is
/// certain, since a variable may have been set to the constant on another line.
pub(super) fn negative_peers(world: &World) -> Vec<Finding> {
    let named = world.ranks_with_records().flat_map(|(rank, records)| {
        let special_peers = records.special_peers.iter();
        special_peers.map(move |&(site, special)| (rank, rank.site(site), special))
    });
    let computed = named.filter(|&(_, site, special)| {
        peer_argument(site, special == SpecialPeer::NullDestination)
            .is_some_and(|text| SUBTRACTION.is_match(text))
    });

    let mut findings = Vec::new();
    for (rank, site, special) in computed.take(MAX_SUSPECTS) {
        if let Some(negative) = NegativePeer::suspect(world, rank, site, special) {
            let observation = Observation {
                ranks: vec![rank],
                site,
                message: negative.message(),
            };
            findings.push(single_finding(
                FindingKind::InvalidArgument,
                observation,
                ADVICE,
            ));
        }
    }
    findings
}

/// Returns how far from the rank the peers of its sends, or of its receives, at a site have been.
fn offsets_at<'a>(rank: Rank<'a>, site: &'a CallSite, is_sent: bool) -> impl Iterator<Item = i64> {
    let tallies = rank
        .snapshot
        .records
        .iter()
        .flat_map(|records| records.tallies.iter().flatten());
    let counted = tallies
        .filter(move |tally| tally.is_sent == is_sent)
        .map(|tally| (tally.site, tally.peer));

    let receives = rank.snapshot.operations.iter().filter(move |operation| {
        !is_sent
            && matches!(
                operation.kind,
                OperationKind::Receive | OperationKind::Probe
            )
    });
    let pending = receives.filter_map(|receive| Some((receive.site, receive.peer?)));

    counted
        .chain(pending)
        .filter(move |&(index, _)| rank.site(index) == site)
        .map(move |(_, peer)| i64::from(peer) - i64::from(rank.number()))
}

/// Returns the text of a call's destination or source, if that is on the call's first line.
fn peer_argument(site: &CallSite, is_sent: bool) -> Option<&str> {
    let position = match site.call.as_str() {
        "MPI_Probe" | "MPI_Mprobe" | "MPI_Improbe" => 0,
        "MPI_Sendrecv" | "MPI_Isendrecv" if !is_sent => 8,
        "MPI_Sendrecv_replace" | "MPI_Isendrecv_replace" if !is_sent => 5,
        _ => 3,
    };

    // Fortran ignores case. Changing that of ASCII letters leaves every offset as it is.
    let line = site.frame.as_ref()?.source.as_deref()?;
    let name = site.call.to_ascii_lowercase();
    let lowered = line.to_ascii_lowercase();
    let start = lowered.find(&name)?;
    if lowered.rfind(&name) != Some(start) {
        return None;
    }
    let arguments = line[start + name.len()..].trim_start().strip_prefix('(')?;
    nth_argument(arguments, position)
}

/// `arguments` begins just after a call's opening bracket. The argument must not be the last.
fn nth_argument(arguments: &str, position: usize) -> Option<&str> {
    let mut depth = 0u32;
    let mut start = 0;
    let mut index = 0;
    for (offset, character) in arguments.char_indices() {
        match character {
            '(' | '[' | '{' => depth += 1,
            ')' | ']' | '}' => depth = depth.checked_sub(1)?,
            '"' | '\'' => return None,
            ',' if depth == 0 && index == position => return Some(arguments[start..offset].trim()),
            ',' if depth == 0 => {
                index += 1;
                start = offset + 1;
            }
            _ => {}
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use skep_model::Frame;

    use super::*;

    fn source_in(call: &str, line: &str) -> Option<String> {
        let frame = Frame {
            function: None,
            file: None,
            line: None,
            source: Some(line.into()),
        };
        let site = CallSite {
            call: call.into(),
            frame: Some(frame),
            library: None,
        };
        peer_argument(&site, false).map(String::from)
    }

    #[test]
    fn the_source_is_found_among_nested_brackets_and_in_fortran() {
        let exchange = "MPI_Sendrecv(&a[f(1, 2)], 1, T, up, 0, b, 1, T, (me - 1) % n, 0,";
        assert_eq!(source_in("MPI_Sendrecv", exchange).unwrap(), "(me - 1) % n");
        let fortran = "call MPI_RECV (a(1,2), 1, T, me-1, 0, comm, status, error)";
        assert_eq!(source_in("MPI_Recv", fortran).unwrap(), "me-1");
    }

    #[test]
    fn a_line_that_could_mislead_gives_no_source() {
        for line in [
            "MPI_Recv(a, 1, T,",
            "if (x) MPI_Recv(a, 1, T, me - 1, 0, c, s); else MPI_Recv(a, 1, T, none, 0, c, s);",
            "RECEIVE(a, 1, T, me - 1, 0, c, s);",
        ] {
            assert_eq!(source_in("MPI_Recv", line), None, "{line}");
        }
    }

    #[test]
    fn only_a_plain_subtraction_is_certain() {
        for text in ["me-1", "(rank - 1) % size", "rank - width"] {
            assert!(SUBTRACTION.is_match(text), "{text}");
        }
        for text in [
            "left",
            "peers[i - 1]",
            "left(me - 1)",
            "me ? me - 1 : none",
            "grid->left",
        ] {
            assert!(!SUBTRACTION.is_match(text), "{text}");
        }
    }
}
