//! Tests of serving homes. Each task has a server of its own, and a Unix socket.

mod confinement;
mod leases;
mod quota;
mod restarts;

use std::collections::{HashMap, HashSet};
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::UnixListener;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use crate::{Amount, HomeExport, HomeServer, Quota, Remote, lock};

const EXPORT: &str = "home";
const USER: u32 = 2_010_000_001;
const UNLIMITED: Amount = Amount {
    bytes: 1 << 40,
    files: 1 << 40,
};

struct Account {
    used: Mutex<Amount>,
    limit: Amount,
}

impl Account {
    fn new(limit: Amount) -> Arc<Self> {
        Arc::new(Self {
            used: Mutex::default(),
            limit,
        })
    }
}

impl Quota for Account {
    fn try_grow(&self, amount: Amount) -> bool {
        let mut used = lock(&self.used);
        let grown = Amount {
            bytes: used.bytes + amount.bytes,
            files: used.files + amount.files,
        };
        let fits = grown.bytes <= self.limit.bytes && grown.files <= self.limit.files;
        if fits {
            *used = grown;
        }
        fits
    }

    fn shrink(&self, amount: Amount) {
        let mut used = lock(&self.used);
        used.bytes = used.bytes.saturating_sub(amount.bytes);
        used.files = used.files.saturating_sub(amount.files);
    }

    fn used(&self) -> Amount {
        *lock(&self.used)
    }

    fn limit(&self) -> Amount {
        self.limit
    }
}

fn everything_in(folder: &Path) -> Vec<fs::Metadata> {
    let mut found = Vec::new();
    for entry in fs::read_dir(folder).unwrap().map(Result::unwrap) {
        let metadata = entry.metadata().unwrap();
        if metadata.is_dir() {
            found.extend(everything_in(&entry.path()));
        }
        found.push(metadata);
    }
    found
}

fn measure(folder: &Path) -> Amount {
    let found = everything_in(folder);
    let mut seen = HashSet::new();
    let files = found
        .iter()
        .filter(|entry| entry.is_file() && seen.insert(entry.ino()));
    Amount {
        bytes: files.map(fs::Metadata::len).sum(),
        files: found.len() as u64,
    }
}

fn home(folder: &Path, account: &Arc<Account>) -> HomeExport {
    HomeExport {
        folder: folder.into(),
        quota: account.clone(),
        is_group: false,
        leases: None,
    }
}

fn socket(top: &Path, task: usize) -> PathBuf {
    top.join(format!("socket{task}"))
}

fn connect(top: &Path, task: usize) -> Arc<Remote> {
    Remote::over_socket(EXPORT, socket(top, task))
        .unwrap()
        .into()
}

/// Serves one task, with its socket and its journal in `top`.
fn serve_task(
    top: &Path,
    task: usize,
    export: HomeExport,
    host_uid: Option<u32>,
) -> Arc<HomeServer> {
    let exports = HashMap::from([(EXPORT.into(), export)]);
    let journal = top.join(format!("journals/{task}"));
    let server = Arc::new(HomeServer::new(exports, host_uid, journal).unwrap());

    let _ = fs::remove_file(socket(top, task));
    let listener = UnixListener::bind(socket(top, task)).unwrap();
    let accepting = server.clone();
    std::thread::spawn(move || {
        for stream in listener.incoming().map(Result::unwrap) {
            let server = accepting.clone();
            std::thread::spawn(move || server.serve(stream));
        }
    });
    server
}

#[track_caller]
fn wait_until(mut is_true: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(15);
    while !is_true() {
        assert!(Instant::now() < deadline, "the condition never came true");
        std::thread::sleep(Duration::from_millis(2));
    }
}
