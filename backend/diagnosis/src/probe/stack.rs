//! Turns the addresses that the probe marked, and what `addr2line` says of them, into the frames of
//! the user's own code.

use skep_model::{Frame, Stack};

use crate::findings::capitalized;

const MAX_CALLS: usize = 64;

/// One call of a stack, as the probe saw it.
#[derive(Debug, PartialEq, Eq)]
pub struct StackCall<'a> {
    pub address: u64,
    /// The probe can name only the functions that a module exports.
    pub symbol: Option<&'a str>,
    pub module: &'a str,
}

/// Returns the last stack in `marks`, if that was marked for `signal`. Signal 0 stands for an exit.
pub(super) fn last_stack(marks: &str, signal: i32) -> Vec<StackCall<'_>> {
    let (_, last) = marks.rsplit_once("\nstack ").unwrap_or_default();
    let mut lines = last.lines();
    if lines.next() != Some(&signal.to_string()) {
        return Vec::new();
    }
    lines.filter_map(parse_call).take(MAX_CALLS).collect()
}

/// Parses a line `frame ADDRESS SYMBOL MODULE`.
fn parse_call(line: &str) -> Option<StackCall<'_>> {
    let (address, rest) = line.strip_prefix("frame ")?.split_once(' ')?;
    let (symbol, module) = rest.split_once(' ')?;
    Some(StackCall {
        address: u64::from_str_radix(address, 16).ok()?,
        symbol: (symbol != "-").then_some(symbol),
        module,
    })
}

/// Reads the output of `addr2line --addresses --functions --inlines`. Returns the frames of each
/// address, the innermost first.
pub fn read_addr2line(output: &str) -> Vec<Vec<Frame>> {
    let lines: Vec<&str> = output.lines().collect();
    let lines_by_address = lines.split(|line| line.starts_with("0x")).skip(1);
    lines_by_address
        .map(|lines| {
            lines
                .chunks_exact(2)
                .map(|pair| parse_frame(pair[0], pair[1]))
                .collect()
        })
        .collect()
}

/// Parses the two lines that `addr2line` prints for a frame.
fn parse_frame(function: &str, place: &str) -> Frame {
    let place = place.split(" (discriminator").next().unwrap_or_default();
    let (file, line) = place.rsplit_once(':').unwrap_or_default();
    let line = line.parse().ok().filter(|&line| line > 0);
    Frame {
        function: (function != "??").then(|| function.to_owned()),
        file: line.is_some().then(|| file.to_owned()),
        line,
        source: None,
    }
}

/// Returns the user's own frames, and the library function that the innermost of them had called.
/// `frames_at` must give the frames of a call in the user's own modules, and none for a library's.
pub fn user_stack(calls: &[StackCall], frames_at: impl Fn(&StackCall) -> Vec<Frame>) -> Stack {
    let mut stack = Stack::default();
    for call in calls {
        let frames = frames_at(call);
        if frames.is_empty() && stack.frames.is_empty() {
            stack.call = library_function(call);
        }
        for frame in frames {
            add_frame(&mut stack, frame);
        }
    }

    stack.frames.dedup();
    if stack.frames.is_empty() {
        Stack::default()
    } else {
        stack.tidied()
    }
}

/// The probe's own functions are named only if they stand in for MPI's or for those of stdio.
fn library_function(call: &StackCall) -> Option<String> {
    let symbol = call.symbol?;
    if call.module.ends_with("/probe.so") && !is_mpi(symbol) && !is_stdio(symbol) {
        return None;
    }
    Some(plain_name(symbol))
}

/// Adds the next outer frame, unless it is inlined library code, start-up code or unknown.
fn add_frame(stack: &mut Stack, frame: Frame) {
    let is_in_system_header = frame
        .file
        .as_ref()
        .is_some_and(skep_model::is_installed_path);
    if is_in_system_header {
        if stack.frames.is_empty() {
            stack.call = frame.function;
        }
        return;
    }

    let is_users = match frame.function.as_deref() {
        Some("_start") => false,
        // gfortran's own main only calls the user's program.
        Some("main") => !stack.frames.last().is_some_and(is_fortran_program),
        Some(_) => true,
        None => frame.line.is_some(),
    };
    if is_users {
        stack.frames.push(frame);
    }
}

fn is_fortran_program(frame: &Frame) -> bool {
    frame.function.as_deref() == Some("MAIN__")
}

fn is_stdio(symbol: &str) -> bool {
    const NAMES: [&str; 8] = [
        "fclose", "fflush", "fgets", "fprintf", "fputs", "fread", "fscanf", "fwrite",
    ];
    NAMES.iter().any(|name| symbol.contains(name))
}

fn is_mpi(symbol: &str) -> bool {
    plain_name(symbol).starts_with("MPI_")
}

/// Returns a function's name as a user knows it. An MPI function is written as in the standard,
/// whichever binding the symbol is from.
fn plain_name(symbol: &str) -> String {
    let lowercase = symbol.to_ascii_lowercase();
    let open_mpi_binding = lowercase
        .strip_prefix("ompi_")
        .filter(|name| name.ends_with("_f"));
    let mpi_name = open_mpi_binding
        .or(lowercase.strip_prefix("mpi_"))
        .or(lowercase.strip_prefix("pmpi_"));
    let Some(name) = mpi_name else {
        return symbol
            .trim_start_matches("__libc")
            .trim_start_matches("__isoc99")
            .trim_start_matches('_')
            .to_owned();
    };

    let name = name.trim_end_matches('_');
    let name = ["_f08ts", "_f08", "_f"]
        .iter()
        .find_map(|suffix| name.strip_suffix(suffix))
        .unwrap_or(name);
    format!("MPI_{}", capitalized(name.to_owned()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_last_stack_counts_and_only_for_its_own_signal() {
        let marks = "loaded 0\nstack 11\nframe 1 - /a\n\
            stack 6\nframe zz - /a\nframe 2f f /my lib.so\nframe 3";
        assert_eq!(
            last_stack(marks, 6),
            [StackCall {
                address: 0x2f,
                symbol: Some("f"),
                module: "/my lib.so"
            }]
        );
        assert_eq!(last_stack(marks, 11), []);
        assert_eq!(last_stack("", 0), []);
    }

    #[test]
    fn inlined_library_code_is_the_call_and_a_recursion_is_one_frame() {
        let output = "0x1\nat()\n/usr/include/v.h:9\ncell\n/job/a.c:5 (discriminator 1)\n\
            0x2\ncell\n/job/a.c:5\n0x3\n??\n??:0\n";
        let frames = read_addr2line(output);
        let sites: Vec<_> = (0..3)
            .map(|address| StackCall {
                address,
                symbol: None,
                module: "/job/a",
            })
            .collect();
        let stack = user_stack(&sites, |site| frames[site.address as usize].clone());
        assert_eq!(stack.call.as_deref(), Some("at()"));
        assert_eq!(
            stack.frames.iter().map(Frame::place).collect::<Vec<_>>(),
            [Some("/job/a.c:5".into())]
        );
    }

    #[test]
    fn every_bindings_symbol_gives_the_standards_name() {
        for symbol in [
            "PMPI_Comm_rank",
            "mpi_comm_rank_",
            "pmpi_comm_rank__",
            "ompi_comm_rank_f",
            "mpi_comm_rank_f08ts_",
        ] {
            assert_eq!(plain_name(symbol), "MPI_Comm_rank");
        }
    }

    #[test]
    fn other_symbols_are_not_taken_for_mpi_functions() {
        assert_eq!(plain_name("__libc_free"), "free");
        assert!(!is_mpi("ompi_errhandler_invoke"));
    }

    #[test]
    fn odd_symbols_keep_their_endings() {
        assert_eq!(plain_name("mpi_"), "MPI_");
        assert_eq!(plain_name("mpi_é"), "MPI_é");
    }
}
