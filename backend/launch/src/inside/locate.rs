//! Finds the source lines of a failed rank's stack. It runs in the sandbox, since it reads the job's programs.

use std::collections::{BTreeSet, HashMap};
use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;
use std::process::{Command, Stdio};

use skep_diagnosis::{Site, own_stack, read_addr2line};
use skep_model::{Frame, Stack};
use skep_sandbox::WORK_DIR;

/// The job ends only after this, so a huge program goes without its lines.
const PATIENCE_S: &str = "2";
const MAX_MODULES: usize = 3;
const MAX_SOURCE_BYTES: u64 = 16 << 20;

pub(super) fn locate(sites: &[Site], program: &Path) -> Stack {
    let program = program.canonicalize().ok().filter(|path| !path.starts_with("/usr"));
    let is_own = |module: &&str| {
        let path = Path::new(module);
        path.is_relative() || path.starts_with(WORK_DIR) || path.starts_with("/tmp") || Some(path) == program.as_deref()
    };
    let modules: BTreeSet<&str> = sites.iter().map(|site| site.module).filter(is_own).collect();
    let mut known = HashMap::new();
    for module in modules.into_iter().take(MAX_MODULES) {
        let addresses: BTreeSet<u64> =
            sites.iter().filter(|site| site.module == module).map(|site| site.address).collect();
        let output = Command::new("timeout")
            .args([
                "--signal=KILL",
                PATIENCE_S,
                "addr2line",
                "--addresses",
                "--functions",
                "--inlines",
                "--demangle",
                "--exe",
                module,
            ])
            .args(addresses.iter().map(|address| format!("{address:x}")))
            .stdin(Stdio::null())
            .output();
        let said = output.map(|output| output.stdout).unwrap_or_default();
        known.extend(
            addresses.into_iter().map(|address| (module, address)).zip(read_addr2line(&String::from_utf8_lossy(&said))),
        );
    }
    let mut stack = own_stack(sites, |site| known.get(&(site.module, site.address)).cloned().unwrap_or_default());
    for frame in &mut stack.frames {
        add_source(frame);
    }
    stack.tidied()
}

/// Also makes its file a path in the job.
fn add_source(frame: &mut Frame) -> Option<()> {
    let file = Path::new(frame.file.as_ref()?).canonicalize().ok().filter(|file| file.is_file())?;
    frame.file = Some(file.strip_prefix(WORK_DIR).ok()?.to_str()?.to_owned());
    let mut lines = BufReader::new(File::open(file).ok()?.take(MAX_SOURCE_BYTES)).split(b'\n');
    frame.source = Some(String::from_utf8_lossy(&lines.nth(frame.line? as usize - 1)?.ok()?).into_owned());
    Some(())
}
