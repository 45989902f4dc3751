//! Recognises what MPI's launchers print when a rank has failed. It only repeats what a finding
//! says better, so it can be folded away.

/// Open MPI puts each of its messages between two of these lines.
const OPEN_MPI_RULE: &str =
    "--------------------------------------------------------------------------\n";

const OPEN_MPI_OPENINGS: [&str; 5] = [
    "Primary job  terminated normally, but",
    "detected that one or more processes exited with non-zero status",
    "noticed that process rank",
    "has exited due to process rank",
    "MPI_ABORT was invoked on rank",
];

/// Each line that Hydra prints about a failed rank begins in one of these ways.
const HYDRA_OPENINGS: [&str; 9] = [
    "===================================================================================",
    "=   BAD TERMINATION OF ONE OF YOUR APPLICATION PROCESSES",
    "=   PID ",
    "=   EXIT CODE: ",
    "=   CLEANING UP REMAINING PROCESSES",
    "=   YOU CAN IGNORE THE BELOW CLEANUP MESSAGES",
    "YOUR APPLICATION TERMINATED WITH THE EXIT STRING",
    "This typically refers to a problem with your application.",
    "Please see the FAQ page for debugging suggestions",
];

/// Whether a piece of output is a launcher's report of a failed rank, and nothing else.
pub fn is_boilerplate(text: &str) -> bool {
    is_from_open_mpi(text) || is_from_hydra(text)
}

fn is_from_open_mpi(text: &str) -> bool {
    let Some(inside) = text
        .strip_prefix(OPEN_MPI_RULE)
        .and_then(|rest| rest.strip_suffix(OPEN_MPI_RULE))
    else {
        return false;
    };
    let is_known = |message: &str| {
        let first_line = message.lines().next().unwrap_or_default();
        OPEN_MPI_OPENINGS
            .iter()
            .any(|opening| first_line.contains(opening))
    };
    inside
        .split(&OPEN_MPI_RULE.repeat(2))
        .all(|message| is_known(message) && !message.contains(OPEN_MPI_RULE))
}

fn is_from_hydra(text: &str) -> bool {
    let is_known = |line: &str| {
        HYDRA_OPENINGS
            .iter()
            .any(|opening| line.starts_with(opening))
    };
    // A script may print a rule of its own.
    let has_words = || text.contains(char::is_alphabetic);
    text.lines().filter(|line| !line.is_empty()).all(is_known) && has_words()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_but_a_launchers_report_is_boilerplate() {
        let block = |words: &str| format!("{OPEN_MPI_RULE}{words}\n{OPEN_MPI_RULE}");
        let report = block("mpirun noticed that process rank 1 exited on signal 11.");
        assert!(is_boilerplate(&report.repeat(2)));
        assert!(is_boilerplate(&format!(
            "\n{}\n=   EXIT CODE: 9\n",
            HYDRA_OPENINGS[0]
        )));

        assert!(!is_boilerplate(&block(
            "There are not enough slots available."
        )));
        assert!(!is_boilerplate(&format!(
            "{report}the script goes on\n{report}"
        )));
        assert!(!is_boilerplate(HYDRA_OPENINGS[0]));
        assert!(!is_boilerplate("\n"));
    }
}
