//! Folders in a tar.

use super::*;
use crate::Unpacker;

/// Returns the faults.
fn unpack(tar: &[u8], into: &std::path::Path) -> Vec<String> {
    let mut unpacker = Unpacker::new(into).unwrap();
    for entry in tar::Archive::new(tar).entries().unwrap() {
        unpacker.unpack(&mut entry.unwrap()).unwrap();
    }
    unpacker.finish().unwrap()
}

#[test]
fn a_restored_folder_is_the_same_and_its_backup_is_no_larger_than_what_it_stores() {
    const DESCRIBE: &str = r"find . -mindepth 1 \( -type l -printf '%p %U %l\n' \) -o \
        \( ! -type p -printf '%p %U %m %n %T@\n' \) -name closed -prune | sort | cat -v
        chmod -R u+rX closed; cat closed/file; stat -c %s holes; tail -c 3 holes; head -c 32M holes | cksum";

    for_each_kind_of_server(|fixture| {
        fixture.job(
            r"mkdir -p empty closed src/$(printf 'long%.0s' {1..50}); echo text >closed/file
            head -c 300K /dev/urandom >src/$'odd\n\xff'; chmod 751 src/odd*; ln src/odd* twin
            ln -s /etc/passwd whole; ln -s ./src//../x odd; ln -s src/long* long; mkfifo pipe
            for at in {1..30}; do echo $at | dd of=holes bs=1M seek=$at status=none; done
            truncate -s 100G holes; chmod 0 closed/file closed",
        );
        let mut tar = tar::Builder::new(Vec::new());
        fixture.root.pack_layout(&mut tar).unwrap();
        let omissions = fixture.root.pack(&HOME, &mut tar).unwrap();
        assert!(omissions.damaged.is_empty() && omissions.out_of_reach.is_empty());
        let tar = tar.into_inner().unwrap();
        assert!(tar.len() < 600 << 10, "{}", tar.len());
        let before = fixture.job(DESCRIBE);

        let scratch = tempfile::tempdir().unwrap();
        assert_eq!(unpack(&tar, scratch.path()), [""; 0]);
        for folder in [scratch.path(), &scratch.path().join("homes")] {
            fs::set_permissions(folder, fs::Permissions::from_mode(0o755)).unwrap();
        }
        let root = Root::set_up(&scratch.path().join("homes"), "id").unwrap();
        let restored = Fixture {
            scratch,
            root,
            account: Account::new(Amount::default(), 0, DiskRoom::default()),
        };
        restored.work(|_| Ok(())).unwrap();
        assert_eq!(restored.job(DESCRIBE), before);
    });
}

/// A job that swaps names during a backup can get one name into it as a link and as a folder.
#[test]
fn a_link_in_a_backup_leads_no_file_out_of_its_home() {
    let mut tar = tar::Builder::new(Vec::new());
    let header = |entry_type| {
        let mut header = tar::Header::new_gnu();
        header.set_entry_type(entry_type);
        header.set_mode(0o700);
        header.set_uid(0);
        header.set_gid(0);
        header.set_size(0);
        header
    };
    for folder in ["homes", "homes/users", "homes/users/7"] {
        tar.append_data(
            &mut header(tar::EntryType::Directory),
            folder,
            std::io::empty(),
        )
        .unwrap();
    }
    tar.append_link(
        &mut header(tar::EntryType::Symlink),
        "homes/users/7/up",
        "../../..",
    )
    .unwrap();
    tar.append_data(
        &mut header(tar::EntryType::Directory),
        "homes/users/7/up",
        std::io::empty(),
    )
    .unwrap();
    tar.append_data(
        &mut header(tar::EntryType::Regular),
        "homes/users/7/up/skep.db",
        std::io::empty(),
    )
    .unwrap();

    let data = tempfile::tempdir().unwrap();
    assert_eq!(unpack(&tar.into_inner().unwrap(), data.path()).len(), 1);
    assert!(!data.path().join("skep.db").exists());
}
