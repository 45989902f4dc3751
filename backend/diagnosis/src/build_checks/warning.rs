//! A warning of the build's checks, and the line of text in which it is printed and read back.

use std::fmt;

use skep_model::FindingKind;

use super::calls::MpiCall;

const MAX_LINE_CHARS: usize = 700;
const TAGS: [(FindingKind, &str); 3] = [
    (FindingKind::BufferType, "buffer-type"),
    (FindingKind::BufferOverrun, "buffer-overrun"),
    (FindingKind::BufferInUse, "buffer-in-use"),
];

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct BuildWarning {
    /// The file as the compiler names it.
    pub(crate) file: String,
    pub(crate) line: u32,
    pub(crate) kind: FindingKind,
    /// This is one sentence, which begins as a compiler's messages do, without a capital.
    pub(crate) message: String,
    pub(crate) advice: String,
    /// The MPI function, and the line of the same file that calls it.
    pub(crate) call: String,
    pub(crate) call_line: u32,
}

impl BuildWarning {
    pub(super) fn at_call(
        kind: FindingKind,
        call: &MpiCall,
        message: String,
        advice: String,
    ) -> Self {
        Self {
            file: call.location.file.clone(),
            line: call.location.line,
            kind,
            // The first full stop before a space must be the sentence's own.
            message: message.replace(". ", "."),
            advice,
            call: call.signature.name.clone(),
            call_line: call.location.line,
        }
    }

    /// Reads a line that was printed for a warning. A job can print any such line itself.
    pub fn parse(line: &str) -> Option<Self> {
        let (rest, tag) = line.trim_end().strip_suffix(']')?.rsplit_once(" [")?;
        let (name, call) = tag.split_once(' ')?;
        let (kind, _) = TAGS.into_iter().find(|(_, known)| *known == name)?;
        let (call, call_line) = call.split_once(':')?;

        let (place, sentences) = rest.split_once(": warning: ")?;
        let (file, number) = place.rsplit_once(':')?;
        let (message, advice) = sentences.split_once(". ")?;
        let is_printable = line.len() <= MAX_LINE_CHARS && !rest.contains(char::is_control);
        is_printable.then_some(Self {
            file: file.to_owned(),
            line: number.parse().ok()?,
            kind,
            message: format!("{message}."),
            advice: advice.to_owned(),
            call: call.to_owned(),
            call_line: call_line.parse().ok()?,
        })
    }
}

impl fmt::Display for BuildWarning {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let Self {
            file,
            line,
            message,
            advice,
            call,
            call_line,
            ..
        } = self;
        let tag = TAGS
            .iter()
            .find(|(kind, _)| *kind == self.kind)
            .map_or("", |(_, tag)| tag);
        write!(
            formatter,
            "{file}:{line}: warning: {message} {advice} [{tag} {call}:{call_line}]"
        )
    }
}
