//! Tests of quotas, and of whose files a mount makes.

use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{FileExt, MetadataExt, PermissionsExt, chown, symlink};
use std::sync::Arc;

use fastrand::Rng;

use super::{Account, EXPORT, UNLIMITED, USER, connect, home, measure, serve_task, wait_until};
use crate::tests::{Machines, model};
use crate::{Amount, HomeExport, HomeServer, Quota};

const SMALL: Amount = Amount {
    bytes: 10_240,
    files: 4,
};

/// Mounts the served folder for one more task.
fn mount(machines: &mut Machines, account: &Arc<Account>) -> Arc<HomeServer> {
    let task = machines.views.len();
    let top = machines.top.path();
    chown(&machines.views[0], Some(USER), Some(USER)).unwrap();
    let server = serve_task(top, task, home(&machines.views[0], account), Some(USER));
    machines.mount_remote(connect(top, task), false);
    server
}

#[track_caller]
fn assert_over_quota<T>(result: io::Result<T>) {
    assert_eq!(
        result.err().and_then(|error| error.raw_os_error()),
        Some(libc::EDQUOT)
    );
}

#[test]
#[cfg_attr(not(as_root), ignore = "mounting takes root")]
fn every_kind_of_growth_past_the_quota_fails_and_df_shows_the_quota() {
    let mut machines = Machines::new();
    mount(&mut machines, &Account::new(SMALL));
    let path = |name: &str| machines.views[1].join(name);

    let file = File::create(path("data")).unwrap();
    file.write_all_at(&[1; 8192], 0).unwrap();
    let disk = rustix::fs::statvfs(path("")).unwrap();
    assert_eq!(
        [
            disk.f_blocks * disk.f_frsize,
            disk.f_bavail * disk.f_frsize,
            disk.f_ffree
        ],
        [10_240, 2048, 3]
    );
    assert_over_quota(file.write_at(b"x", 10_240));
    assert_over_quota(file.set_len(10_241));
    assert_over_quota(
        File::options()
            .append(true)
            .open(path("data"))
            .unwrap()
            .write(&[1; 2049]),
    );
    file.set_len(10_240).unwrap();
    file.write_all_at(&[2; 10_240], 0).unwrap();

    for name in ["a", "b", "c"] {
        fs::create_dir(path(name)).unwrap();
    }
    assert_over_quota(File::create(path("new")));
    assert_over_quota(fs::create_dir(path("new")));
    assert_over_quota(symlink("data", path("new")));
    assert_over_quota(fs::hard_link(path("data"), path("new")));
    fs::write(path("data"), [3; 10_240]).unwrap();
}

#[test]
#[cfg_attr(not(as_root), ignore = "mounting takes root")]
fn a_deleted_file_counts_until_it_is_closed() {
    let mut machines = Machines::new();
    let account = Account::new(SMALL);
    let server = mount(&mut machines, &account);
    mount(&mut machines, &account);
    let other = machines.views[2].join("other");

    // The file is deleted first as the Files page does it, and then by each of the two tasks.
    for (view, folder) in machines.views.iter().enumerate() {
        let file = File::create(machines.views[1].join("scratch")).unwrap();
        file.set_len(6000).unwrap();
        fs::remove_file(folder.join("scratch")).unwrap();
        if view == 0 {
            account.shrink(Amount {
                bytes: 6000,
                files: 1,
            });
            server.close_idle_descriptors();
        }

        assert_eq!(file.metadata().unwrap().nlink(), 0);
        assert_over_quota(fs::write(&other, [0; 6000]));
        file.set_len(10_000).unwrap();
        assert_over_quota(file.set_len(11_000));
        drop(file);
        wait_until(|| fs::write(&other, [0; 10_240]).is_ok());
        fs::remove_file(&other).unwrap();
        wait_until(|| rustix::fs::statvfs(&machines.views[1]).unwrap().f_bavail == 10);
    }
}

#[test]
#[cfg_attr(not(as_root), ignore = "mounting takes root")]
fn the_count_is_exact_after_random_calls_from_two_tasks_at_once() {
    let mut machines = Machines::new();
    let account = Account::new(Amount {
        bytes: 60_000,
        files: 9,
    });
    mount(&mut machines, &account);
    mount(&mut machines, &account);

    for round in 0..4 {
        std::thread::scope(|scope| {
            for (task, view) in (0..).zip(&machines.views[1..]) {
                scope.spawn(move || {
                    let mut random = Rng::with_seed(2 * round + task);
                    let mut open = model::OpenFiles::default();
                    for _ in 0..400 {
                        let _ = model::call(random.fork(), view, &mut open);
                    }
                });
            }
        });
        assert_ne!(account.used(), Amount::default());
        assert_eq!(account.used(), measure(&machines.views[0]), "round {round}");
    }
}

#[test]
#[cfg_attr(not(as_root), ignore = "mounting takes root")]
fn members_of_a_group_can_change_each_others_files_until_they_are_shut_out() {
    const GROUP: u32 = 2_009_999_999;
    let mut machines = Machines::new();
    let served = machines.views[0].clone();
    chown(&served, None, Some(GROUP)).unwrap();
    fs::set_permissions(&served, Permissions::from_mode(0o2770)).unwrap();
    let account = Account::new(UNLIMITED);
    let servers = [1, 2].map(|task| {
        let export = HomeExport {
            is_group: true,
            ..home(&served, &account)
        };
        let server = serve_task(machines.top.path(), task, export, Some(USER + task as u32));
        machines.mount_remote(connect(machines.top.path(), task), false);
        server
    });

    let first = &machines.views[1];
    fs::create_dir(first.join("notes")).unwrap();
    fs::set_permissions(first.join("notes"), Permissions::from_mode(0o700)).unwrap();
    fs::write(first.join("notes/plan"), "first").unwrap();
    fs::set_permissions(first.join("notes/plan"), Permissions::from_mode(0o6700)).unwrap();
    let mut plan = File::create(machines.views[2].join("notes/plan")).unwrap();
    plan.write_all(b"second").unwrap();

    let stored = served.join("notes/plan").metadata().unwrap();
    assert_eq!(
        [stored.uid(), stored.gid(), stored.mode() & 0o7777],
        [USER + 1, GROUP, 0o770]
    );
    servers[1].revoke(EXPORT);
    assert_eq!(
        plan.write(b"late").unwrap_err().raw_os_error(),
        Some(libc::EACCES)
    );
    assert_eq!(fs::read(first.join("notes/plan")).unwrap(), b"second");
}
