//! Tests on real directories. Under root, each runs once for every way in which a server can own
//! them.

mod backups;
mod changes;
mod hostile;

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;

use skep_files::Quota;
use skep_model::{Digest, FilePath, JobFile, UserId};

use crate::{
    Account, Amount, DiskRoom, Folder, IfPresent, NewFile, Place, Result, Root, Selection,
};

const ADA: UserId = UserId(7);
const HOME: Place = Place::Home(ADA);
const NOBODY: u32 = 65534;
const QUOTA_BYTES: u64 = 1 << 20;

struct Fixture {
    /// The folder of homes is `homes` in this.
    scratch: tempfile::TempDir,
    root: Root,
    account: Account,
}

fn for_each_kind_of_server(test: impl Fn(&Fixture) + Sync) {
    test(&Fixture::new(false));
    if crate::ownership::can_take_users_ids() {
        test(&Fixture::new(true));
        crate::ownership::run_as(Some(NOBODY), |_| test(&Fixture::new(false))).unwrap();
    }
}

fn path(text: &str) -> FilePath {
    text.parse().unwrap()
}

impl Fixture {
    /// With `spurns_root`, the folder is laid out as on a file system that gives root no rights.
    fn new(spurns_root: bool) -> Self {
        let scratch = tempfile::tempdir().unwrap();
        let homes = scratch.path().join("homes");
        fs::set_permissions(&scratch, fs::Permissions::from_mode(0o755)).unwrap();
        fs::create_dir(&homes).unwrap();
        let mut root = Root::set_up(&homes, "id").unwrap();
        if spurns_root {
            for name in ["users", "groups"] {
                fs::set_permissions(homes.join(name), fs::Permissions::from_mode(0o1733)).unwrap();
            }
            root = Root::open(&homes, "id").unwrap();
        }

        let account = Account::new(Amount::default(), QUOTA_BYTES, DiskRoom::default());
        let fixture = Self {
            scratch,
            root,
            account,
        };
        fixture.work(|_| Ok(())).unwrap();
        fixture
    }

    fn home(&self) -> PathBuf {
        self.root.path().join(HOME.stored_path())
    }

    fn work<T: Send>(&self, work: impl FnOnce(&Folder) -> Result<T> + Send) -> Result<T> {
        self.root.work(&HOME, ADA, &self.account, work)
    }

    /// Runs a script in the home folder as its owner, as a job would, and returns what it prints.
    #[track_caller]
    fn job(&self, script: &str) -> String {
        let mut shell = std::process::Command::new("bash");
        shell.args(["-ec", script]).current_dir(self.home());
        if self.root.uses_users_ids() {
            let owner = self.home().metadata().unwrap();
            shell.uid(owner.uid()).gid(owner.gid());
        }
        let output = shell.output().unwrap();
        assert!(
            output.status.success(),
            "{}",
            String::from_utf8_lossy(&output.stderr)
        );
        String::from_utf8(output.stdout).unwrap()
    }

    fn new_file(&self, name: &str, text: &str) -> NewFile {
        let digest = Digest::from(*blake3::hash(text.as_bytes()).as_bytes());
        let content = self.scratch.path().join(digest.as_str());
        fs::write(&content, text).unwrap();
        // Only the server may read its own files.
        fs::set_permissions(&content, fs::Permissions::from_mode(0o600)).unwrap();
        let file = JobFile {
            path: path(name),
            digest,
            size: text.len() as u64,
            executable: false,
            modified_at: None,
        };
        NewFile {
            file,
            content,
            is_mode_given: false,
        }
    }

    fn add(&self, files: &[(&str, &str)], if_present: IfPresent) -> Result<()> {
        let files: Vec<NewFile> = files
            .iter()
            .map(|(name, text)| self.new_file(name, text))
            .collect();
        self.work(|folder| folder.add(&files, &if_present))
    }

    fn read(&self, name: &str) -> Result<String> {
        self.work(|folder| Ok(std::io::read_to_string(folder.open(&path(name))?.file)?))
    }

    fn paths(&self) -> Vec<String> {
        let tree = self
            .work(|folder| folder.tree("", &Selection::first(1000)))
            .unwrap();
        tree.files
            .iter()
            .map(|file| file.path.to_string())
            .collect()
    }

    /// Measures the folder until its last change is long enough ago for the result to be sure.
    fn measured(&self) -> Amount {
        let is_sure = (0..100_000).any(|_| self.root.measure(&HOME, &self.account).unwrap());
        assert!(is_sure);
        self.account.used()
    }
}
