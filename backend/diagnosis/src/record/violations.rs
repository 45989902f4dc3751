//! Reads the table of the rules that a rank has broken.

use skep_model::{FindingKind, Violation};

use super::layout;
use super::tables::{TableReader, clamped, printable, table};

impl TableReader<'_> {
    pub fn violations(&mut self) -> Vec<Violation> {
        let mut violations = Vec::new();
        for raw in table!(self.file, violations, self.header.violations) {
            violations.extend(self.violation(&raw));
        }
        violations.extend(self.suspicion(layout::CERTAIN));
        violations
    }

    /// Returns the suspected argument, if the suspicion is of this kind.
    pub fn suspicion(&mut self, kind: i64) -> Option<Violation> {
        let rows = table!(
            self.file,
            suspicion,
            i64::from(self.header.suspicion == kind)
        );
        self.violation(rows.first()?)
    }

    fn violation(&mut self, raw: &layout::Violation) -> Option<Violation> {
        Some(Violation {
            kind: kind_of(raw.rule)?,
            site: self.site(raw.site),
            other_site: (raw.other_site != layout::UNKNOWN).then(|| self.site(raw.other_site)),
            count: clamped(raw.count),
            message: printable(&raw.message),
            advice: printable(&raw.advice),
        })
    }
}

fn kind_of(rule: i64) -> Option<FindingKind> {
    Some(match rule {
        layout::INVALID_ARGUMENT => FindingKind::InvalidArgument,
        layout::BUFFER_TYPE => FindingKind::BufferType,
        layout::BUFFER_OVERRUN => FindingKind::BufferOverrun,
        layout::BUFFER_IN_USE => FindingKind::BufferInUse,
        layout::OVERLAPPING_BUFFERS => FindingKind::OverlappingBuffers,
        layout::DATATYPE_LAYOUT => FindingKind::DatatypeLayout,
        layout::REQUEST_MISUSE => FindingKind::RequestMisuse,
        layout::LEAKED_HANDLE => FindingKind::LeakedHandle,
        layout::WINDOW_EPOCH => FindingKind::WindowEpoch,
        layout::WINDOW_ACCESS => FindingKind::WindowAccess,
        layout::WINDOW_RACE => FindingKind::WindowRace,
        layout::MESSAGE_RACE => FindingKind::MessageRace,
        layout::THREAD_MISUSE => FindingKind::ThreadMisuse,
        layout::UNRECEIVED_MESSAGE => FindingKind::UnreceivedMessage,
        layout::TYPE_MISMATCH => FindingKind::TypeMismatch,
        _ => return None,
    })
}
