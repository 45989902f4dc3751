//! Says why a build failed, from its result and the compilers' output.

use std::sync::LazyLock;

use regex_lite::Regex;
use skep_model::words::seconds;
use skep_model::{Cause, Exit, NodeName, Outcome, TaskEnd, TaskResult};

/// Each captures a place and a message: GCC or make, gfortran, the linker, CMake, and any without a line.
static ERRORS: LazyLock<[Regex; 5]> = LazyLock::new(|| {
    [
        r"(?m)^(?:/job/)?(?:\./)?([^/\s].*?:\d+)(?::\d+)?: (?:(?:fatal )?error:|\*\*\*) (.+?)(?:\.  Stop\.)?$",
        r"(?m)^(?:/job/)?(?:\./)?([^/\s].*?:\d+):\d+(?:-\d+)?:\n(?:[ \d]*(?:\|.*)?\n|\.+\n)*(?:Fatal )?Error: (.+?)(?: at \(1\))?$",
        r"(?m)^(?:.*ld: )?/job/(?:\./)?(.+?:\d+): ((?:undefined reference|multiple definition) [^;\n]+)",
        r"(?m)^CMake Error at (\S+:\d+) .*\n\s*(.+)$",
        r"(?m)()((?:undefined reference to|multiple definition of|cannot find -l|Fatal Error: |error: |No rule to make target)[^;\n]+?|\S+: command not found|[^:\s]+: No such file or directory)(?:\.  Stop\.|;.*)?$",
    ]
    .map(|pattern| Regex::new(pattern).expect("a valid pattern"))
});

/// Matches a line that only a failing compiler, linker or build tool prints.
static BUILD_TOOL_FAILED: LazyLock<Regex> = LazyLock::new(|| {
    let signs = [
        r"\S+\.(?i:c|cc|cpp|cxx|h|hh|hpp|f|f90):\d+:\d+: (?:fatal )?error: ",
        r"(?:collect2|cc1|cc1plus|f951|gcc|g\+\+|gfortran): (?i:fatal )?[Ee]rror: ",
        r"(?:Fatal )?Error: .* at \(1\)",
        r"make(?:\[\d+\])?: \*\*\* No rule",
        r"\S*[Mm]akefile\S*:\d+: \*\*\* ",
        r"CMake Error at ",
    ];
    Regex::new(&format!("(?m)^(?:{})", signs.join("|"))).expect("a valid pattern")
});

/// Finds a build's first error in output that may be any program's. The result follows the word "failed".
pub fn build_error_among(output: &str) -> Option<String> {
    if !BUILD_TOOL_FAILED.is_match(output) {
        return None;
    }
    Some(format!("{}.{}", first_error(output)?, advice(output)))
}

/// `None` if the build succeeded.
pub fn build_failure(
    node: &NodeName,
    result: &TaskResult,
    time_limit_s: u32,
    output: &str,
) -> Option<Outcome> {
    let failed = |message: String| Outcome::new(Cause::BuildFailed, message);
    Some(match &result.ending {
        TaskEnd::Exited(Exit::Code(0)) => return None,
        _ if result.out_of_memory => failed(format!(
            "The build used more than its {} MiB of memory.",
            result.memory_limit_mb
        )),
        _ if let Some(excess) = result.excess => failed(format!(
            "The build {}.",
            crate::outcome::limits::passed(excess, node).1
        )),
        TaskEnd::Exited(exit) => failed(match first_error(output) {
            Some(error) => format!("The build failed{error}.{}", advice(output)),
            None => format!("The build failed with exit code {}.", exit.code()),
        })
        .with_code(exit.code()),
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
    })
}

/// For errors whose cure the message does not give.
fn advice(output: &str) -> &'static str {
    let cures = [
        (
            "relocation truncated to fit",
            " Its static arrays pass 2 GiB: add -mcmodel=medium to the build command.",
        ),
        (
            "stray ‘\\342’",
            " That is a typographic quote or dash, as from a PDF: type it again.",
        ),
        (
            "mpi.h: No such file",
            " It must be compiled with mpicc: give a build command such as \"make CC=mpicc\".",
        ),
    ];
    cures
        .into_iter()
        .find(|(sign, _)| output.contains(sign))
        .map_or("", |(_, cure)| cure)
}

/// For a warning that is as good as an error once the compiler optimises.
pub fn build_note(output: &str) -> Option<String> {
    let line = output.lines().find(|line| {
        line.contains("warning: no return statement in function returning non-void")
    })?;
    let place: String = line
        .split(": warning")
        .next()?
        .rsplit_once(':')?
        .0
        .chars()
        .take(200)
        .collect();
    Some(format!(
        "The function that ends at {place} lacks its return. Optimised C++ then crashes or loops; add one, or make it void."
    ))
}

fn first_error(output: &str) -> Option<String> {
    let found = ERRORS.iter().find_map(|pattern| pattern.captures(output))?;
    let message: String = found[2]
        .trim_end_matches(['.', '\r'])
        .chars()
        .take(300)
        .collect();
    Some(match &found[1] {
        "" => format!(": {message}"),
        place => format!(" at {place}: {message}"),
    })
}

#[cfg(test)]
mod tests {
    use super::first_error;

    #[test]
    fn the_first_error_is_found_among_warnings() {
        let gcc =
            "a b.c:3:1: warning: x\n./a b.c:11:5: error: 'n' undeclared\na b.c:12:1: error: y\n";
        assert_eq!(first_error(gcc).unwrap(), " at a b.c:11: 'n' undeclared");
        let gfortran = "m.f90:2:3:\n\n    2 | x\n      | 1\nWarning: old\nm.f90:4:9:\n\n    4 |   call\n      |      1\nError: Syntax error at (1)\n";
        assert_eq!(first_error(gfortran).unwrap(), " at m.f90:4: Syntax error");
    }

    #[test]
    fn an_error_in_a_system_header_gives_way_to_one_in_the_users_file() {
        let output = "/usr/include/v.h:9:1: error: deep\nmain.cpp:5:2: error: no match\n";
        assert_eq!(first_error(output).unwrap(), " at main.cpp:5: no match");
    }

    #[test]
    fn a_missing_return_gets_a_note() {
        let note = super::build_note(
            "a.cpp:4:1: warning: no return statement in function returning non-void [-Wreturn-type]",
        );
        assert!(note.unwrap().contains("ends at a.cpp:4 lacks"));
    }

    #[test]
    fn linker_errors_name_the_symbol() {
        let output = "/usr/bin/ld: /tmp/c.o: in function `main':\n/job/./m.c:7: undefined reference to `f'\ncollect2: error: ld returned 1 exit status\n";
        assert_eq!(
            first_error(output).unwrap(),
            " at m.c:7: undefined reference to `f'"
        );
    }
}
