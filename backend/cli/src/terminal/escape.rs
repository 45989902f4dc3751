//! Finds the keys that leave a shell running. As in ssh, they are `~` and `.` at a line's start.

#[derive(Default, Clone, Copy, PartialEq)]
pub(super) enum EscapeFilter {
    #[default]
    AtLineStart,
    /// A tilde is held back until the next key shows what it means.
    AfterTilde,
    WithinLine,
}

impl EscapeFilter {
    /// Returns the keys to pass on, or `None` if the user wants to leave.
    pub fn pass(&mut self, keys: &[u8]) -> Option<Vec<u8>> {
        let mut passed = Vec::with_capacity(keys.len() + 1);
        for &key in keys {
            match (*self, key) {
                (Self::AtLineStart, b'~') => {
                    *self = Self::AfterTilde;
                    continue;
                }
                (Self::AfterTilde, b'.') => return None,
                (Self::AfterTilde, b'~') => passed.push(key),
                (Self::AfterTilde, _) => passed.extend([b'~', key]),
                _ => passed.push(key),
            }
            *self = if matches!(key, b'\r' | b'\n') {
                Self::AtLineStart
            } else {
                Self::WithinLine
            };
        }
        Some(passed)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tilde_and_a_dot_leave_only_at_the_start_of_a_line() {
        let mut filter = EscapeFilter::default();
        assert_eq!(filter.pass(b"ls ~.\r~").unwrap(), b"ls ~.\r");
        assert_eq!(filter.pass(b"."), None);
    }

    #[test]
    fn any_other_key_brings_the_tilde_along() {
        let passed = EscapeFilter::default().pass(b"~/run\r~~.");
        assert_eq!(passed.unwrap(), b"~/run\r~.");
    }
}
