//! Turns the warnings of a build's checks into findings.
//!
//! A warning becomes a finding only if a rank has made the call that it is about. A build may well
//! make other programs than the one that ran, and a program may have code that no run reaches.

use std::path::Path;

use skep_model::{CallSite, Finding, FindingKind, Frame};

use crate::build_checks::BuildWarning;
use crate::findings::{Observation, finding};
use crate::world::{Rank, World};

/// A warning about a call that the run has made.
pub(crate) struct BuildMistake {
    pub finding: Finding,
    /// The file and the line of that call.
    call_place: Option<String>,
}

pub(crate) fn build_mistake(world: &World, warning: &BuildWarning) -> Option<BuildMistake> {
    let mut ranks = Vec::new();
    let mut first_site = None;
    for &rank in world.ranks.values() {
        if let Some(site) = site_of(rank, warning) {
            ranks.push(rank);
            first_site = first_site.or(Some(site));
        }
    }
    let call = first_site?;
    let call_frame = call.frame.as_ref()?;

    // A buffer is used at another line than the call's, and that line's text is not at hand.
    let mut site = call.clone();
    if warning.line != warning.call_line {
        site.frame = Some(Frame {
            line: Some(warning.line),
            source: None,
            ..call_frame.clone()
        });
    }
    let sentence = format!("At {}, {}", site.frame.as_ref()?.place()?, warning.message);
    let message = format!("{sentence} {}", warning.advice);
    let observation = Observation {
        ranks,
        site: &site,
        message: sentence,
    };
    Some(BuildMistake {
        finding: finding(
            warning.kind,
            message,
            vec![observation],
            Some(warning.advice.clone()),
        ),
        call_place: call_frame.place(),
    })
}

/// The compiler has named the file from a folder that is not known here, so only its name counts.
fn site_of<'a>(rank: Rank<'a>, warning: &BuildWarning) -> Option<&'a CallSite> {
    let file_name = Path::new(&warning.file).file_name();
    let is_at_call = |frame: &Frame| {
        frame.line == Some(warning.call_line)
            && frame
                .file
                .as_ref()
                .is_some_and(|file| Path::new(file).file_name() == file_name)
    };
    let mut sites = rank.snapshot.costs.iter().map(|cost| rank.site(cost.site));
    sites.find(|site| site.call == warning.call && site.frame.as_ref().is_some_and(is_at_call))
}

impl BuildMistake {
    fn is_at_call(&self, other: &Finding) -> bool {
        other.lines().any(|place| place == self.call_place)
    }

    /// Whether a finding of the run is only what comes of this mistake.
    pub fn causes(&self, other: &Finding) -> bool {
        self.finding.kind == FindingKind::BufferType
            && other.kind == FindingKind::BufferOverrun
            && self.is_at_call(other)
    }

    /// Whether a finding of the run says the same of this call, or what it did to another rank.
    pub fn is_repeated_by(&self, other: &Finding) -> bool {
        let is_alike = match (self.finding.kind, other.kind) {
            (
                FindingKind::BufferType,
                FindingKind::TypeMismatch
                | FindingKind::CollectiveMismatch
                | FindingKind::DatatypeLayout,
            )
            | (
                FindingKind::BufferInUse,
                FindingKind::WindowRace | FindingKind::UnfinishedRequest,
            ) => true,
            (own, other) => own == other,
        };
        is_alike && self.is_at_call(other)
    }
}
