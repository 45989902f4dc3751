//! Random file calls from three machines over a link that keeps breaking. Each call must give
//! what the same call gives in a plain local directory.

use std::fs::{self, File};
use std::io::{self, Seek, SeekFrom, Write};
use std::os::unix::fs::{FileExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use fastrand::Rng;

use super::{Machines, unreliable_link};

const SLOTS: usize = 4;

/// The files that one machine keeps open from call to call.
pub(super) type OpenFiles = [Option<File>; SLOTS];

fn random_path(random: &mut Rng, top: &Path) -> PathBuf {
    let mut path = top.to_owned();
    for _ in 0..random.usize(1..=2) {
        path.push(["a", "b", "c", "d"][random.usize(..4)]);
    }
    path
}

fn digest(bytes: &[u8]) -> String {
    format!("{} bytes, {}", bytes.len(), blake3::hash(bytes))
}

/// Linux can refuse to rename a directory that another machine has moved while it was in use here,
/// until something has looked at it under its new name. NFS has the same limit, and `mv` looks
/// first.
fn rename(from: &Path, to: &Path) -> io::Result<()> {
    match fs::rename(from, to) {
        Err(error) if error.kind() == io::ErrorKind::StaleNetworkFileHandle => {
            let _ = fs::symlink_metadata(from);
            let _ = fs::symlink_metadata(to);
            fs::rename(from, to)
        }
        other => other,
    }
}

/// Makes one random call, and describes its result.
pub(super) fn call(mut random: Rng, top: &Path, open: &mut OpenFiles) -> io::Result<String> {
    let path = random_path(&mut random, top);
    let other = random_path(&mut random, top);
    let offset = random.u64(..20_000);
    let data = vec![random.u8(..); random.usize(1..9000)];
    let slot = &mut open[random.usize(..SLOTS)];
    let done = |()| String::new();
    let describe = |metadata: fs::Metadata| {
        let size = if metadata.is_dir() { 0 } else { metadata.len() };
        format!("{:o} {} {size}", metadata.mode(), metadata.nlink())
    };

    match (random.u32(..26), slot.as_mut()) {
        (0, _) => fs::create_dir(path).map(done),
        (1, _) => fs::remove_dir(path).map(done),
        (2 | 3, _) => fs::remove_file(path).map(done),
        (4, _) => rename(&path, &other).map(done),
        (5, _) => fs::hard_link(path, other).map(done),
        (6, _) => std::os::unix::fs::symlink(other.file_name().unwrap(), path).map(done),
        (7, _) => fs::read_link(path).map(|target| target.display().to_string()),
        (8, _) => fs::write(path, data).map(done),
        (9, _) => File::create_new(path).map(drop).map(done),
        (10, _) => File::options()
            .append(true)
            .open(path)?
            .write_all(&data)
            .map(done),
        (11, _) => fs::read(path).map(|bytes| digest(&bytes)),
        (12, _) => fs::symlink_metadata(path).map(describe),
        (13, _) => {
            fs::set_permissions(path, PermissionsExt::from_mode(0o700 | random.u32(..0o100)))
                .map(done)
        }
        (14, _) => {
            let entries = fs::read_dir(path.parent().unwrap())?;
            let mut names: Vec<_> = entries.map(|entry| entry.unwrap().file_name()).collect();
            names.sort();
            Ok(format!("{names:?}"))
        }
        (15, _) | (_, None) => {
            let mut options = File::options();
            options
                .read(true)
                .write(true)
                .create(true)
                .append(random.u32(..4) == 0);
            *slot = Some(options.open(path)?);
            Ok(String::new())
        }
        (16..=18, Some(file)) => file.write_all_at(&data, offset).map(done),
        (19, Some(file)) => file.set_len(offset).map(done),
        (20, Some(file)) => file.metadata().map(describe),
        (21, Some(file)) => file.seek(SeekFrom::End(0)).map(|end| end.to_string()),
        (_, Some(file)) => {
            let mut bytes = data;
            let count = file.read_at(&mut bytes, offset)?;
            Ok(digest(&bytes[..count]))
        }
    }
}

#[test]
#[cfg_attr(not(as_root), ignore = "mounting takes root")]
fn random_calls_from_several_machines_over_a_breaking_link_match_a_local_directory() {
    for seed in 0..4 {
        let machines = Machines::three(|server| unreliable_link(server, seed));
        let model = tempfile::tempdir().unwrap();
        let mut open_on_machines: [OpenFiles; 3] = Default::default();
        let mut open_in_model: [OpenFiles; 3] = Default::default();
        let mut random = Rng::with_seed(seed);
        let mut successes = 0;

        for step in 0..3000 {
            let machine = random.usize(..3);

            let choices = random.fork();
            let actual = call(
                choices.clone(),
                &machines.views[machine],
                &mut open_on_machines[machine],
            );
            let expected = call(choices, model.path(), &mut open_in_model[machine]);
            successes += u32::from(expected.is_ok());
            assert_eq!(
                actual.map_err(|error| error.raw_os_error()),
                expected.map_err(|error| error.raw_os_error()),
                "seed {seed}, step {step}, machine {machine}"
            );
        }
        assert!(
            successes > 1000,
            "seed {seed} tried too little: {successes}"
        );
    }
}
