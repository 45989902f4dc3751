//! What a job can do to its own folder.

use std::sync::atomic::{AtomicBool, Ordering};

use rustix::fs::{CWD, RenameFlags};

use super::*;
use crate::walk::open_folder;
use crate::{Error, Kind};

/// Makes a folder beside the homes that anybody could change, with the file `secret` in it.
fn outside(fixture: &Fixture) -> PathBuf {
    let outside = fixture.scratch.path().join("outside");
    fs::create_dir(&outside).unwrap();
    fs::write(outside.join("secret"), "not hers").unwrap();
    fs::set_permissions(&outside, fs::Permissions::from_mode(0o777)).unwrap();
    outside
}

#[track_caller]
fn assert_untouched(outside: &std::path::Path) {
    assert_eq!(fs::read_dir(outside).unwrap().count(), 1);
    assert_eq!(
        fs::read_to_string(outside.join("secret")).unwrap(),
        "not hers"
    );
}

#[test]
fn links_are_followed_only_within_the_folder_and_a_pipe_holds_nothing_up() {
    for_each_kind_of_server(|fixture| {
        let outside = outside(fixture);
        fixture.job(&format!(
            "echo mine >file; ln -s file inner; ln -s . loop; ln -s self self; mkfifo pipe
             ln -s {outside:?} whole; ln -s ../../../outside up; ln -s up/secret secret"
        ));

        assert_eq!(fixture.read("loop/inner").unwrap(), "mine\n");
        assert!(matches!(fixture.read("pipe"), Err(Error::Special(_))));
        for name in ["whole/secret", "up/secret", "secret", "self"] {
            assert!(
                matches!(fixture.read(name), Err(Error::Unreachable(_))),
                "{name}"
            );
        }
        assert_eq!(fixture.paths(), ["file", "inner"]);
        assert_eq!(
            fixture.work(|folder| folder.entry("up")).unwrap().kind,
            Kind::Other
        );

        fixture
            .add(&[("up/new", "")], IfPresent::Replace)
            .unwrap_err();
        fixture
            .add(&[("secret", "mine"), ("pipe", "")], IfPresent::Replace)
            .unwrap();
        fixture
            .work(|folder| {
                assert!(
                    folder
                        .rename(&path("file"), &path("whole/file"), true)
                        .is_err()
                );
                assert!(
                    folder
                        .rename(&path("up/secret"), &path("taken"), true)
                        .is_err()
                );
                assert!(folder.delete(&path("up/secret")).is_err());
                folder.delete(&path("up"))
            })
            .unwrap();
        fixture.root.remove_home(ADA).unwrap();
        assert_untouched(&outside);
    });
}

#[test]
fn swapping_a_folder_with_a_link_and_a_file_with_a_pipe_leads_nowhere() {
    for_each_kind_of_server(|fixture| {
        let outside = outside(fixture);
        fixture.job(
            "mkdir -p top/dir; ln -s ../../../../outside top/link; touch top/file; mkfifo top/pipe",
        );
        let top = fixture.home().join("top");
        let is_done = AtomicBool::new(false);

        let mut seen = Vec::new();
        std::thread::scope(|scope| {
            scope.spawn(|| {
                while !is_done.load(Ordering::Relaxed) {
                    for (one, other) in [("dir", "link"), ("file", "pipe")] {
                        let _ = rustix::fs::renameat_with(
                            CWD,
                            top.join(one),
                            CWD,
                            top.join(other),
                            RenameFlags::EXCHANGE,
                        );
                    }
                }
            });
            // Any of these may be refused. None may panic, or the other thread would never end.
            for _ in 0..40 {
                seen.extend(fixture.read("top/dir/secret").unwrap_or_default().bytes());
                let _ = fixture.read("top/file");
                let _ = fixture.work(|folder| folder.delete(&path("top/dir/secret")));
                let _ = fixture.add(&[("top/dir/new", "")], IfPresent::Replace);
                let mut tar = tar::Builder::new(&mut seen);
                let _ = fixture.root.pack(&HOME, &mut tar);
            }
            is_done.store(true, Ordering::Relaxed);
        });
        assert!(!String::from_utf8_lossy(&seen).contains("not hers"));
        assert_untouched(&outside);
    });
}

#[test]
fn any_name_is_listed_and_can_be_used_as_it_is_shown() {
    let fixture = Fixture::new(false);
    fixture.job(
        r"mkdir $'a\nb'; echo 1 >$'a\nb/\xff'; echo 2 >$'e\xcc\x81'
          echo 3 >$(printf '\1%.0s' {1..200})",
    );

    let paths = fixture.paths();
    assert_eq!(paths[1..], ["a%0Ab/%FF", "é"]);
    let texts: Vec<String> = paths
        .iter()
        .map(|name| fixture.read(name).unwrap())
        .collect();
    assert_eq!(texts, ["3\n", "1\n", "2\n"]);
    for name in [&paths[0], "a%0Ab", "é"] {
        fixture.work(|folder| folder.delete(&path(name))).unwrap();
    }
    assert_eq!(fixture.job("ls -A"), "");
}

#[test]
fn deep_and_closed_folders_are_counted_and_deleted() {
    const DEPTH: u64 = 2500;
    for_each_kind_of_server(|fixture| {
        fixture.job(
            "mkdir -p top/closed; echo 1234 >top/closed/file; ln top/closed/file top/twin
             chmod 0 top/closed/file top/closed",
        );
        fixture
            .work(|_| {
                let mut dir = open_folder(CWD, fixture.home().join("top"))?;
                for _ in 0..DEPTH {
                    dir.create_dir("deep")?;
                    dir = open_folder(&dir, "deep")?;
                }
                Ok(dir.write("bottom", "12")?)
            })
            .unwrap();

        assert_eq!(
            fixture.measured(),
            Amount {
                bytes: 7,
                files: DEPTH + 5
            }
        );
        assert_eq!(fixture.job("stat -c %a top/closed"), "0\n");
        assert_eq!(fixture.paths(), ["top/twin"]);
        let omissions = fixture
            .root
            .pack(&HOME, &mut tar::Builder::new(std::io::sink()))
            .unwrap();
        assert_eq!(omissions.out_of_reach.len(), 1);

        fixture.job("chmod 0 .");
        fixture.work(|folder| folder.delete(&path("top"))).unwrap();
        assert_eq!(fixture.account.used(), Amount::default());
    });
}

#[test]
fn a_huge_sparse_file_is_counted_and_tagged_without_being_read() {
    let fixture = Fixture::new(false);
    fixture.job("truncate -s 1T huge");
    let tag = || {
        fixture
            .work(|folder| folder.tag_of(&folder.open(&path("huge"))?))
            .unwrap()
    };

    let before = tag();
    fixture.job("truncate -s +1 huge");
    assert_ne!(tag(), before);
    assert_eq!(fixture.measured().bytes, (1 << 40) + 1);
    fixture
        .add(&[("huge", "small")], IfPresent::ReplaceTagged(tag()))
        .unwrap();
    assert_eq!(fixture.account.used().bytes, 5);
}
