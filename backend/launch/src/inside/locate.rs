//! Finds the source lines of stacks and of calls. It runs in the sandbox, since it reads the job's programs.

use std::collections::{BTreeSet, HashMap};
use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;
use std::process::{Command, Stdio};

use skep_diagnosis::{RawSite, StackCall, own_stack, read_addr2line};
use skep_model::{CallSite, Frame, Stack};
use skep_sandbox::WORK_DIR;

/// The job ends only after this, so a huge program goes without its lines.
const PATIENCE_S: &str = "2";
const SMALL_MODULE_BYTES: u64 = 16 << 20;
const MAX_MODULES: usize = 4;
const MAX_SOURCE_BYTES: u64 = 16 << 20;

/// The frames at each of these addresses that is in one of the user's own modules.
fn frames_of<'a>(sites: &[StackCall<'a>], program: &Path) -> HashMap<(&'a str, u64), Vec<Frame>> {
    let program = program
        .canonicalize()
        .ok()
        .filter(|path| !path.starts_with("/usr"));
    let is_own = |module: &&str| {
        let path = Path::new(module);
        path.is_relative()
            || path.starts_with(WORK_DIR)
            || path.starts_with("/tmp")
            || Some(path) == program.as_deref()
    };
    let modules: BTreeSet<&str> = sites
        .iter()
        .map(|site| site.module)
        .filter(is_own)
        .collect();
    let mut known = HashMap::new();
    for module in modules.into_iter().take(MAX_MODULES) {
        let addresses: BTreeSet<u64> = sites
            .iter()
            .filter(|site| site.module == module)
            .map(|site| site.address)
            .collect();
        let mut lookup = Command::new("timeout");
        lookup
            .args([
                "--signal=KILL",
                "--foreground",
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
            .stdin(Stdio::null());
        let mut look_up = || {
            lookup
                .output()
                .map(|output| output.stdout)
                .unwrap_or_default()
        };
        let mut said = look_up();
        // On a busy node a lookup now and then stalls until its limit, although a small program takes milliseconds.
        let is_small = std::fs::metadata(module).is_ok_and(|file| file.len() < SMALL_MODULE_BYTES);
        if said.is_empty() && is_small {
            said = look_up();
        }
        known.extend(
            addresses
                .into_iter()
                .map(|address| (module, address))
                .zip(read_addr2line(&String::from_utf8_lossy(&said))),
        );
    }
    known
}

pub(super) fn locate(sites: &[StackCall], program: &Path) -> Stack {
    let known = frames_of(sites, program);
    let mut stack = own_stack(sites, |site| {
        known
            .get(&(site.module, site.address))
            .cloned()
            .unwrap_or_default()
    });
    for frame in &mut stack.frames {
        add_source(frame);
    }
    stack.tidied()
}

/// One for each of `calls`. The watcher does not run in the ranks' folder, where their relative paths begin.
pub(super) fn locate_calls(calls: &[RawSite], program: &Path, folder: &Path) -> Vec<CallSite> {
    let paths: Vec<String> = calls
        .iter()
        .map(|call| folder.join(&call.module).to_string_lossy().into_owned())
        .collect();
    let native = calls
        .iter()
        .zip(&paths)
        .filter(|(call, _)| call.line.is_none() && !call.module.is_empty());
    let native: Vec<_> = native
        .map(|(call, module)| StackCall {
            address: call.address,
            symbol: None,
            module,
        })
        .collect();
    let known = frames_of(&native, program);
    let locate = |(call, module): (&RawSite, &String)| {
        let frames = match call.line {
            Some(line) => vec![Frame {
                function: None,
                file: Some(module.clone()),
                line: Some(line),
                source: None,
            }],
            None => known
                .get(&(&**module, call.address))
                .cloned()
                .unwrap_or_default(),
        };
        let mut stack = own_stack(
            &[StackCall {
                address: call.address,
                symbol: None,
                module,
            }],
            |_| frames.clone(),
        );
        stack.frames.truncate(1);
        stack.frames.first_mut().and_then(add_source);
        let frame = stack.tidied().frames.pop();
        let library = Path::new(&call.module)
            .file_name()
            .filter(|_| frame.is_none());
        CallSite {
            call: call.call.clone(),
            library: library.map(|name| name.to_string_lossy().chars().take(60).collect()),
            frame,
        }
    };
    calls.iter().zip(&paths).map(locate).collect()
}

/// Also makes its file a path in the job.
fn add_source(frame: &mut Frame) -> Option<()> {
    let file = Path::new(frame.file.as_ref()?)
        .canonicalize()
        .ok()
        .filter(|file| file.is_file())?;
    frame.file = Some(file.strip_prefix(WORK_DIR).ok()?.to_str()?.to_owned());
    let mut lines = BufReader::new(File::open(file).ok()?.take(MAX_SOURCE_BYTES)).split(b'\n');
    frame.source =
        Some(String::from_utf8_lossy(&lines.nth(frame.line? as usize - 1)?.ok()?).into_owned());
    Some(())
}
