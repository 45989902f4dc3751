//! Says what a sanitizer, or Fortran's check of bounds, has stopped a rank for.

use skep_model::RankEnd;

const MAX_NAME_CHARS: usize = 80;
const MAX_DETAIL_CHARS: usize = 400;

pub(super) struct FailedCheck {
    /// The usual name of the fault, such as `heap buffer overflow`.
    name: String,
    /// These are whole sentences on what the rank did.
    details: Vec<String>,
}

impl FailedCheck {
    /// Returns `None` for any other failure. A sanitizer's `SEGV` is a plain crash.
    pub fn of(end: &RankEnd) -> Option<Self> {
        if let Some(check) = end.check.as_deref().and_then(Self::parse) {
            return Some(check);
        }
        let is_fortran_error = end.stack.call.as_deref() == Some("gfortran_runtime_error_at");
        is_fortran_error.then(|| Self {
            name: "a Fortran run-time error, such as an index out of bounds".into(),
            details: Vec::new(),
        })
    }

    /// Reads the probe's mark: the sanitizer's name for the fault, and then perhaps a sentence.
    fn parse(mark: &str) -> Option<Self> {
        let (kind, detail) = mark.split_once(' ').unwrap_or((mark, ""));
        if kind == "SEGV" {
            return None;
        }
        let name = printable(kind, MAX_NAME_CHARS).replace('-', " ");
        let detail = printable(detail, MAX_DETAIL_CHARS);

        // UBSan's sentence may begin with the name again.
        let detail = match detail.split_once(": ") {
            Some((opening, rest)) if opening.eq_ignore_ascii_case(&name) => rest,
            _ => &detail,
        };
        let detail = detail.trim().trim_end_matches('.');
        let mut details = Vec::new();
        if !detail.is_empty() {
            details.push(format!("{detail}."));
        }
        details.extend(meaning(kind).map(String::from));
        Some(Self { name, details })
    }

    /// `place` has words such as ` in MPI_Recv at ring.c:9`.
    pub fn message(&self, rank: &str, place: &str) -> String {
        let mut sentences = vec![format!(
            "{rank} was stopped by a check{place}: {}.",
            self.name
        )];
        sentences.extend(self.details.iter().cloned());
        sentences.push("Its output has the details.".into());
        sentences.join(" ")
    }
}

fn printable(text: &str, max_chars: usize) -> String {
    text.chars()
        .filter(|character| !character.is_control())
        .take(max_chars)
        .collect()
}

/// Explains the faults whose names say little to a beginner.
fn meaning(kind: &str) -> Option<&'static str> {
    Some(match kind {
        "signed-integer-overflow" => {
            "The result is too large for its type. Use a wider one, such as long long."
        }
        "integer-divide-by-zero" => "A whole number was divided by 0, with / or with %.",
        "out-of-bounds-index" => "The indices of an array of n elements are 0 to n - 1.",
        "null-pointer-use" => "The pointer was never given any memory, or its allocation failed.",
        "invalid-null-argument" => "A function got a null pointer where it needs memory.",
        "misaligned-pointer-use" => {
            "The address is not a multiple of the size that its type needs. Copy such data with memcpy."
        }
        "invalid-shift-exponent" => {
            "A shift must be by at least 0 bits, and by fewer than its type has."
        }
        "invalid-shift-base" => "Shift an unsigned or a wider type, as in 1ULL << n.",
        "non-positive-vla-index" => "An array needs at least one element.",
        "missing-return" => "A function that has a result ended without a return.",
        "invalid-bool-load" | "invalid-enum-load" => {
            "The variable was never set, or was overwritten."
        }
        "double-free" => "The same memory was freed twice.",
        "bad-free" => "Only the very pointer that malloc or new has returned may be freed.",
        "alloc-dealloc-mismatch" => {
            "Memory from malloc needs free, from new needs delete, and from new[] needs delete[]."
        }
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::FailedCheck;

    #[test]
    fn a_sanitizers_sentence_does_not_repeat_the_name() {
        let mark = "signed-integer-overflow Signed integer overflow: 2 * 9 cannot be represented";
        let message = FailedCheck::parse(mark)
            .unwrap()
            .message("Rank 0", " at a.c:3");
        let expected = "Rank 0 was stopped by a check at a.c:3: signed integer overflow. \
                        2 * 9 cannot be represented. The result is too large";
        assert!(message.starts_with(expected), "{message}");
    }

    #[test]
    fn a_sanitizers_segv_is_no_failed_check() {
        assert!(FailedCheck::parse("SEGV ").is_none());
    }
}
