//! Finds the source lines of stacks and of calls. This runs in the sandbox, since it reads the
//! job's programs.

use std::collections::{BTreeSet, HashMap};
use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use skep_diagnosis::{PythonFrame, RawSite, SampledCode, StackCall, read_addr2line, user_stack};
use skep_model::home::is_kept_path;
use skep_model::{CallSite, Frame, Stack};
use skep_sandbox::WORK_DIR;

/// The job ends only after its lookups, so a huge program goes without its lines.
const LOOKUP_TIMEOUT: Duration = Duration::from_secs(2);
const SMALL_MODULE_BYTES: u64 = 16 << 20;
const MAX_MODULES: usize = 4;
const MAX_SOURCE_BYTES: u64 = 16 << 20;
const MAX_LIBRARY_NAME_CHARS: usize = 60;

/// Returns the part of a stack that is in the user's own code, with its source lines.
pub(super) fn locate_stack(calls: &[StackCall], program: &Path) -> Stack {
    let table = FrameTable::look_up(calls, program, None);
    let mut stack = user_stack(calls, |call| table.frames_at(call.module, call.address));
    for frame in &mut stack.frames {
        add_source(frame);
    }
    stack.tidied()
}

/// Returns the part of a Python traceback that is in the user's own code, with its source lines.
pub(super) fn locate_python_stack<'a>(traceback: impl Iterator<Item = PythonFrame<'a>>) -> Stack {
    let is_own = |frame: &PythonFrame| {
        let is_installed =
            skep_model::is_installed_path(frame.file) || frame.file.contains("-packages/");
        !is_installed && Path::new(frame.file).is_file()
    };
    let mut frames: Vec<Frame> = traceback
        .filter(is_own)
        .map(|frame| Frame {
            // Python calls the code outside any function `<module>`.
            function: (!["", "<module>"].contains(&frame.function)).then(|| frame.function.into()),
            file: Some(frame.file.into()),
            line: Some(frame.line),
            source: None,
        })
        .collect();
    frames.dedup();
    frames.truncate(Stack::MAX_FRAMES);
    for frame in &mut frames {
        add_source(frame);
    }
    Stack { call: None, frames }.tidied()
}

/// Returns a site for each of `sites`. The watcher does not run in the ranks' `folder`, where their
/// relative paths begin. Samples that have not been looked up by `samples_deadline` get no line.
pub(super) fn locate_calls(
    sites: &[RawSite],
    program: &Path,
    folder: &Path,
    samples_deadline: Instant,
) -> Vec<CallSite> {
    let modules: Vec<String> = sites
        .iter()
        .map(|site| folder.join(&site.module).to_string_lossy().into_owned())
        .collect();

    // A site in an interpreted program comes with its line, and needs no lookup.
    let look_up = |is_wanted: fn(&RawSite) -> bool, deadline| {
        let compiled_calls: Vec<StackCall> = sites
            .iter()
            .zip(&modules)
            .filter(|(site, _)| is_wanted(site) && site.line.is_none() && !site.module.is_empty())
            .map(|(site, module)| stack_call(site, module))
            .collect();
        FrameTable::look_up(&compiled_calls, program, deadline)
    };
    // Samples are many, and must not use up the time that the lookup of calls has.
    let calls = look_up(|site| site.sampled.is_none(), None);
    let samples = look_up(
        |site| matches!(site.sampled, Some(SampledCode::UsersOwn { .. })),
        Some(samples_deadline),
    );

    sites
        .iter()
        .zip(&modules)
        .map(|(site, module)| match &site.sampled {
            Some(code) => locate_sample(site, code, module, &samples),
            None => locate_call(site, module, &calls),
        })
        .collect()
}

fn locate_sample(site: &RawSite, code: &SampledCode, module: &str, table: &FrameTable) -> CallSite {
    let mut located = locate_call(site, module, table);
    match (&mut located.frame, code) {
        (Some(frame), SampledCode::UsersOwn { function }) if !function.is_empty() => {
            frame.function = Some(function.clone());
        }
        // The compiler has made a function of its own from a system header, as for `std::sort`.
        (None, _) if located.call.is_empty() => {
            let frames = table
                .frames_at(module, site.address)
                .pop()
                .into_iter()
                .collect();
            let outermost = Stack { call: None, frames }.tidied().frames.pop();
            located.call = outermost
                .and_then(|frame| frame.function)
                .unwrap_or_default();
        }
        _ => {}
    }
    located
}

fn stack_call<'a>(site: &RawSite, module: &'a str) -> StackCall<'a> {
    StackCall {
        address: site.address,
        symbol: None,
        module,
    }
}

fn locate_call(site: &RawSite, module: &str, table: &FrameTable) -> CallSite {
    let frames = match site.line {
        Some(line) => vec![Frame {
            function: None,
            file: Some(module.to_owned()),
            line: Some(line),
            source: None,
        }],
        None => table.frames_at(module, site.address),
    };
    let mut stack = user_stack(&[stack_call(site, module)], |_| frames.clone());
    stack.frames.truncate(1);
    if let Some(frame) = stack.frames.first_mut() {
        add_source(frame);
    }

    let frame = stack.tidied().frames.pop();
    let library = if frame.is_none() {
        library_name(&site.module)
    } else {
        None
    };
    CallSite {
        call: site.call.clone(),
        library,
        frame,
    }
}

fn library_name(module: &str) -> Option<String> {
    let name = Path::new(module).file_name()?.to_string_lossy();
    Some(name.chars().take(MAX_LIBRARY_NAME_CHARS).collect())
}

/// Returns a test of whether a program or a library is the user's own, and not an installed one.
pub(super) fn own_modules(program: &Path) -> impl Fn(&Path) -> bool + Send + use<> {
    let own_program = program
        .canonicalize()
        .ok()
        .filter(|path| !skep_model::is_installed_path(path));
    move |path| {
        path.is_relative()
            || path.starts_with(WORK_DIR)
            || is_kept_path(path)
            || path.starts_with("/tmp")
            || Some(path) == own_program.as_deref()
    }
}

/// The frames at addresses in the user's own modules, by module and address. Inlining can put
/// several frames at one address.
struct FrameTable<'a>(HashMap<(&'a str, u64), Vec<Frame>>);

impl<'a> FrameTable<'a> {
    fn look_up(calls: &[StackCall<'a>], program: &Path, deadline: Option<Instant>) -> Self {
        let is_own = own_modules(program);
        let modules: BTreeSet<&str> = calls
            .iter()
            .map(|call| call.module)
            .filter(|module| is_own(Path::new(module)))
            .collect();

        let mut table = HashMap::new();
        for module in modules.into_iter().take(MAX_MODULES) {
            let addresses: BTreeSet<u64> = calls
                .iter()
                .filter(|call| call.module == module)
                .map(|call| call.address)
                .collect();
            let output = run_addr2line(module, &addresses, deadline);
            for (address, frames) in addresses.into_iter().zip(read_addr2line(&output)) {
                table.insert((module, address), frames);
            }
        }
        Self(table)
    }

    fn frames_at(&self, module: &str, address: u64) -> Vec<Frame> {
        self.0.get(&(module, address)).cloned().unwrap_or_default()
    }
}

fn run_addr2line(module: &str, addresses: &BTreeSet<u64>, deadline: Option<Instant>) -> String {
    let run = || {
        let time_left = deadline.map_or(LOOKUP_TIMEOUT, |deadline| {
            deadline.saturating_duration_since(Instant::now())
        });
        // A limit of 0 would mean none.
        if time_left.is_zero() {
            return Vec::new();
        }
        let limit_s = time_left.min(LOOKUP_TIMEOUT).as_secs_f64().to_string();
        Command::new("timeout")
            .args(["--signal=KILL", "--foreground", &limit_s, "addr2line"])
            .args(["--addresses", "--functions", "--inlines", "--demangle"])
            .args(["--exe", module])
            .args(addresses.iter().map(|address| format!("{address:x}")))
            .stdin(Stdio::null())
            .output()
            .map(|output| output.stdout)
            .unwrap_or_default()
    };

    let mut stdout = run();
    // On a busy node a lookup now and then stalls until its limit, although a small program takes
    // milliseconds.
    let is_small = fs::metadata(module).is_ok_and(|file| file.len() < SMALL_MODULE_BYTES);
    if stdout.is_empty() && is_small {
        stdout = run();
    }
    String::from_utf8_lossy(&stdout).into_owned()
}

/// Makes the frame's file a path in the job and adds the text of its line, as far as that can be
/// done.
fn add_source(frame: &mut Frame) {
    let Some(path) = frame
        .file
        .as_ref()
        .and_then(|file| fs::canonicalize(file).ok())
    else {
        return;
    };
    if !path.is_file() {
        return;
    }
    let shown = match path.strip_prefix(WORK_DIR) {
        Ok(path_in_job) => path_in_job,
        Err(_) if is_kept_path(&path) => &path,
        Err(_) => return,
    };
    frame.file = Some(shown.to_string_lossy().into_owned());
    if let Some(text) = frame.line.and_then(|number| source_line(&path, number)) {
        frame.source = Some(text);
    }
}

fn source_line(path: &Path, number: u32) -> Option<String> {
    let source = File::open(path).ok()?.take(MAX_SOURCE_BYTES);
    let mut lines = BufReader::new(source).split(b'\n');
    let line = lines.nth(number.checked_sub(1)? as usize)?.ok()?;
    Some(String::from_utf8_lossy(&line).into_owned())
}
