//! From the addresses that the probe marked, and what `addr2line` says of them, to the user's own frames.

use skep_model::{Frame, Stack};

/// One call, as the probe saw it.
#[derive(Debug, PartialEq, Eq)]
pub struct StackCall<'a> {
    pub address: u64,
    /// Only an exported one.
    pub symbol: Option<&'a str>,
    pub module: &'a str,
}

/// The last stack in `marks`, if it was marked for this signal; 0 is for none.
pub(crate) fn sites(marks: &str, signal: i32) -> Vec<StackCall<'_>> {
    let (_, last) = marks.rsplit_once("\nstack ").unwrap_or_default();
    let mut lines = last.lines();
    if lines.next() != Some(&signal.to_string()) {
        return Vec::new();
    }
    let sites = lines.filter_map(|line| {
        let (address, rest) = line.strip_prefix("frame ")?.split_once(' ')?;
        let (symbol, module) = rest.split_once(' ')?;
        let symbol = Some(symbol).filter(|symbol| *symbol != "-");
        Some(StackCall {
            address: u64::from_str_radix(address, 16).ok()?,
            symbol,
            module,
        })
    });
    sites.take(64).collect()
}

/// Reads the output of `addr2line --addresses --functions --inlines`: each address's frames, the innermost first.
pub fn read_addr2line(output: &str) -> Vec<Vec<Frame>> {
    let frame = |pair: &[&str]| {
        let place = pair[1].split(" (discriminator").next().unwrap_or_default();
        let (file, line) = place.rsplit_once(':').unwrap_or_default();
        let line = line.parse().ok().filter(|&line| line > 0);
        let function = Some(pair[0].to_owned()).filter(|name| name != "??");
        Frame {
            function,
            file: line.map(|_| file.to_owned()),
            line,
            source: None,
        }
    };
    let lines: Vec<&str> = output.lines().collect();
    lines
        .split(|line| line.starts_with("0x"))
        .skip(1)
        .map(|pairs| pairs.chunks_exact(2).map(frame).collect())
        .collect()
}

/// `frames_at` gives those of a site in the user's own modules, and none for a library's.
pub fn own_stack(sites: &[StackCall], frames_at: impl Fn(&StackCall) -> Vec<Frame>) -> Stack {
    let mut stack = Stack::default();
    for site in sites {
        let frames = frames_at(site);
        if frames.is_empty() && stack.frames.is_empty() {
            stack.call = site
                .symbol
                .filter(|_| !site.module.ends_with("/probe.so") || site.symbol.is_some_and(is_mpi))
                .map(plain_name);
        }
        for frame in frames {
            let name = frame.function.as_deref();
            let is_in_a_header = frame
                .file
                .as_ref()
                .is_some_and(|file| file.starts_with("/usr/"));
            // gfortran's own main only calls the user's program.
            let is_start = name == Some("_start")
                || (name == Some("main") && stack.frames.last().is_some_and(is_fortran));
            if is_in_a_header && stack.frames.is_empty() {
                stack.call = frame.function;
            } else if !is_in_a_header && !is_start && (name.is_some() || frame.line.is_some()) {
                stack.frames.push(frame);
            }
        }
    }
    stack.frames.dedup();
    if stack.frames.is_empty() {
        Stack::default()
    } else {
        stack.tidied()
    }
}

fn is_fortran(frame: &Frame) -> bool {
    frame.function.as_deref() == Some("MAIN__")
}

fn is_mpi(symbol: &str) -> bool {
    plain_name(symbol).starts_with("MPI_")
}

/// An MPI function as the standard writes it, whichever binding's symbol this is.
fn plain_name(symbol: &str) -> String {
    let lower = symbol.to_ascii_lowercase();
    let binding = lower
        .strip_prefix("ompi_")
        .filter(|name| name.ends_with("_f"));
    let Some(name) = binding
        .or(lower.strip_prefix("mpi_"))
        .or(lower.strip_prefix("pmpi_"))
    else {
        return symbol
            .trim_start_matches("__libc")
            .trim_start_matches('_')
            .to_owned();
    };
    let name = name.trim_end_matches('_');
    let mut name = ["_f08ts", "_f08", "_f"]
        .iter()
        .find_map(|end| name.strip_suffix(end))
        .unwrap_or(name)
        .to_owned();
    if let Some(first) = name.get_mut(..1) {
        first.make_ascii_uppercase();
    }
    format!("MPI_{name}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_last_stack_counts_and_only_for_its_own_signal() {
        let marks = "loaded 0\nstack 11\nframe 1 - /a\nstack 6\nframe zz - /a\nframe 2f f /my lib.so\nframe 3";
        assert_eq!(
            sites(marks, 6),
            [StackCall {
                address: 0x2f,
                symbol: Some("f"),
                module: "/my lib.so"
            }]
        );
        assert!(sites(marks, 11).is_empty() && sites("", 0).is_empty());
    }

    #[test]
    fn inlined_library_code_is_the_call_and_a_recursion_is_one_frame() {
        let said = "0x1\nat()\n/usr/include/v.h:9\ncell\n/job/a.c:5 (discriminator 1)\n0x2\ncell\n/job/a.c:5\n0x3\n??\n??:0\n";
        let frames = read_addr2line(said);
        let sites: Vec<_> = (0..3)
            .map(|address| StackCall {
                address,
                symbol: None,
                module: "/job/a",
            })
            .collect();
        let stack = own_stack(&sites, |site| frames[site.address as usize].clone());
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
        assert!(!is_mpi("ompi_errhandler_invoke"));
        assert_eq!(
            [
                plain_name("mpi_"),
                plain_name("mpi_é"),
                plain_name("__libc_free")
            ],
            ["MPI_", "MPI_é", "free"]
        );
    }
}
