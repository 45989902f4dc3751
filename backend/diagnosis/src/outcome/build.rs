//! Says why a build failed, from its result and the compilers' output.

use std::sync::LazyLock;

use regex_lite::Regex;
use skep_model::words::seconds;
use skep_model::{Cause, Exit, NodeName, Outcome, TaskEnd, TaskResult};

use super::limits::describe_limit;

const MAX_MESSAGE_CHARS: usize = 300;
const MAX_PLACE_CHARS: usize = 200;

/// Each pattern captures a place, which may be empty, and a message.
static ERROR_PATTERNS: LazyLock<[Regex; 6]> = LazyLock::new(|| {
    [
        // This matches GCC and make.
        r"(?m)^(?:/job/)?(?:\./)?([^/\s].*?:\d+)(?::\d+)?: (?:(?:fatal )?error:|\*\*\*) (.+?)(?:\.  Stop\.)?$",
        // This matches gfortran.
        r"(?m)^(?:/job/)?(?:\./)?([^/\s].*?:\d+):\d+(?:-\d+)?:\n(?:[ \d]*(?:\|.*)?\n|\.+\n)*(?:Fatal )?Error: (.+?)(?: at \(1\))?$",
        // This matches nvcc.
        r"(?m)^(?:/job/)?(?:\./)?([^/\s].*?\(\d+\)): (?:catastrophic )?error(?: #[\w-]+)?: (.+)$",
        // This matches the linker.
        r"(?m)^(?:.*ld: )?/job/(?:\./)?(.+?:\d+): ((?:undefined reference|multiple definition) [^;\n]+)",
        // This matches CMake.
        r"(?m)^CMake Error at (\S+:\d+) .*\n\s*(.+)$",
        // This matches errors of any tool that name no line.
        r"(?m)()((?:undefined reference to|multiple definition of|cannot find -l|Fatal Error: |error: |No rule to make target)[^;\n]+?|\S+: command not found|[^:\s]+: No such file or directory)(?:\.  Stop\.|;.*)?$",
    ]
    .map(|pattern| Regex::new(pattern).expect("a valid pattern"))
});

/// This matches a line that only a failing compiler, linker or build tool prints.
static BUILD_TOOL_FAILED: LazyLock<Regex> = LazyLock::new(|| {
    let signs = [
        r"\S+\.(?i:c|cc|cpp|cxx|h|hh|hpp|f|f90):\d+:\d+: (?:fatal )?error: ",
        r"(?:collect2|cc1|cc1plus|f951|gcc|g\+\+|gfortran): (?i:fatal )?[Ee]rror: ",
        r"(?:Fatal )?Error: .* at \(1\)",
        r"make(?:\[\d+\])?: \*\*\* No rule",
        r"\S*[Mm]akefile\S*:\d+: \*\*\* ",
        r"CMake Error at ",
        r"\S+\.cuh?\(\d+\): error",
    ];
    Regex::new(&format!("(?m)^(?:{})", signs.join("|"))).expect("a valid pattern")
});

/// Finds a build's first error in output that may be any program's. The result follows the word
/// "failed" in a sentence.
pub fn find_build_error(output: &str) -> Option<String> {
    if !BUILD_TOOL_FAILED.is_match(output) {
        return None;
    }
    explained_error(output)
}

/// Returns the outcome of a job whose build failed, or `None` if the build succeeded.
pub fn build_failure(
    node: &NodeName,
    result: &TaskResult,
    time_limit_s: u32,
    output: &str,
) -> Option<Outcome> {
    let failed = |message: String| Outcome::new(Cause::BuildFailed, message);
    let outcome = match &result.ending {
        TaskEnd::Exited(Exit::Code(0)) => return None,
        _ if result.out_of_memory => failed(format!(
            "The build used more than its {} MiB of memory.",
            result.memory_limit_mb
        )),
        _ if let Some(limit) = result.excess => {
            failed(format!("The build {}.", describe_limit(limit, node)))
        }
        TaskEnd::Exited(_) if let Some(reason) = &result.why_not_run => failed(reason.clone()),
        TaskEnd::Exited(exit) => {
            let message = match explained_error(output) {
                Some(error) => format!("The build failed{error}"),
                None => format!("The build failed with exit code {}.", exit.code()),
            };
            failed(message).with_code(exit.code())
        }
        TaskEnd::TimeLimit => failed(format!(
            "The build took longer than {} and was stopped.",
            seconds(time_limit_s)
        )),
        TaskEnd::Stopped => failed("The build was stopped.".into()),
        TaskEnd::DamagedFile(message) => Outcome::new(Cause::LaunchFailed, message),
        TaskEnd::Fault(fault) => Outcome::new(
            Cause::LaunchFailed,
            format!("Node {node} could not build the job: {fault}."),
        ),
    };
    Some(outcome)
}

/// Returns a note on a missing `return`. That is only a warning, but it is as bad as an error once
/// the compiler optimises.
pub fn build_note(output: &str) -> Option<String> {
    const WARNING: &str = "warning: no return statement in function returning non-void";

    let line = output.lines().find(|line| line.contains(WARNING))?;
    let place_and_column = line.split(": warning").next()?;
    let (place, _column) = place_and_column.rsplit_once(':')?;
    let place: String = place.chars().take(MAX_PLACE_CHARS).collect();
    Some(format!(
        "The function that ends at {place} lacks its return. \
         Optimised C++ then crashes or loops; add one, or make it void."
    ))
}

/// Returns the first error as the end of a sentence, followed by any advice on it.
fn explained_error(output: &str) -> Option<String> {
    let error = first_error(output)?;
    Some(match advice(output) {
        Some(advice) => format!("{error}. {advice}"),
        None => format!("{error}."),
    })
}

fn first_error(output: &str) -> Option<String> {
    let captures = ERROR_PATTERNS
        .iter()
        .find_map(|pattern| pattern.captures(output))?;
    let message = captures[2].trim_end_matches(['.', '\r']);
    let message: String = message.chars().take(MAX_MESSAGE_CHARS).collect();
    Some(match &captures[1] {
        "" => format!(": {message}"),
        place => format!(" at {place}: {message}"),
    })
}

/// Says how to fix some errors whose own messages do not.
fn advice(output: &str) -> Option<&'static str> {
    if output.contains("relocation truncated to fit") {
        Some("Its static arrays pass 2 GiB: add -mcmodel=medium to the build command.")
    } else if output.contains("stray ‘\\342’") {
        Some("That is a typographic quote or dash, as from a PDF: type it again.")
    } else if [
        "nvcc: command not found",
        "nvcc: No such file",
        "nvcc: not found",
    ]
    .iter()
    .any(|sign| output.contains(sign))
    {
        Some("It needs nvcc, the CUDA compiler, which is not there. Ask the admin to install it.")
    } else if output.contains("mpi.h: No such file") {
        Some("It must be compiled with mpicc: give a build command such as \"make CC=mpicc\".")
    } else {
        None
    }
}

#[cfg(test)]
mod tests {
    use super::first_error;

    #[test]
    fn gccs_first_error_is_found_among_warnings() {
        let gcc =
            "a b.c:3:1: warning: x\n./a b.c:11:5: error: 'n' undeclared\na b.c:12:1: error: y\n";
        assert_eq!(first_error(gcc).unwrap(), " at a b.c:11: 'n' undeclared");
    }

    #[test]
    fn gfortrans_first_error_is_found_among_warnings() {
        let gfortran = "m.f90:2:3:\n\n    2 | x\n      | 1\nWarning: old\n\
            m.f90:4:9:\n\n    4 |   call\n      |      1\nError: Syntax error at (1)\n";
        assert_eq!(first_error(gfortran).unwrap(), " at m.f90:4: Syntax error");
    }

    #[test]
    fn an_error_in_a_system_header_gives_way_to_one_in_the_users_file() {
        let output = "/usr/include/v.h:9:1: error: deep\nmain.cpp:5:2: error: no match\n";
        assert_eq!(first_error(output).unwrap(), " at main.cpp:5: no match");
    }

    #[test]
    fn nvccs_first_error_is_found() {
        let nvcc =
            "k.cu(3): warning #177-D: unused\nk.cu(7): error: identifier \"x\" is undefined\n";
        assert_eq!(
            first_error(nvcc).unwrap(),
            " at k.cu(7): identifier \"x\" is undefined"
        );
    }

    #[test]
    fn a_missing_return_gets_a_note() {
        let note = super::build_note(
            "a.cpp:4:1: warning: no return statement in function returning non-void \
             [-Wreturn-type]",
        );
        assert!(note.unwrap().contains("ends at a.cpp:4 lacks"));
    }

    #[test]
    fn linker_errors_name_the_symbol() {
        let output = "/usr/bin/ld: /tmp/c.o: in function `main':\n\
            /job/./m.c:7: undefined reference to `f'\n\
            collect2: error: ld returned 1 exit status\n";
        assert_eq!(
            first_error(output).unwrap(),
            " at m.c:7: undefined reference to `f'"
        );
    }
}
