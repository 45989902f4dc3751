//! Adding, moving and counting.

use super::*;
use crate::Error;

#[test]
fn a_save_keeps_the_mode_and_needs_the_tag_of_what_a_job_last_wrote() {
    for_each_kind_of_server(|fixture| {
        fixture.job("printf one >run; chmod 750 run; ln -s run link");
        let tag = || {
            fixture
                .work(|folder| folder.tag_of(&folder.open(&path("run"))?))
                .unwrap()
        };
        let first = tag();
        assert_eq!(first, blake3::hash(b"one").to_string());

        fixture.job("touch -r run time; printf two >run; touch -r time run");
        let stale = fixture.add(&[("run", "mine")], IfPresent::ReplaceTagged(first));
        assert!(matches!(stale, Err(Error::Exists(_))));

        fixture
            .add(&[("link", "mine")], IfPresent::ReplaceTagged(tag()))
            .unwrap();
        assert_eq!(
            fixture.job("test -O run -a -L link; stat -c %a run; cat run"),
            "750\nmine"
        );
    });
}

#[test]
fn uploads_that_need_the_same_new_folder_at_once_all_arrive() {
    const UPLOADS: usize = 4;
    const FOLDERS: usize = 50;
    let fixture = Fixture::new(false);
    let upload = |name: usize| {
        for folder in 0..FOLDERS {
            let file = format!("{folder}/a/b/c/{name}");
            fixture
                .add(&[(&file, &name.to_string())], IfPresent::Refuse)
                .unwrap();
        }
    };

    std::thread::scope(|scope| {
        for name in 0..UPLOADS {
            scope.spawn(move || upload(name));
        }
    });
    assert_eq!(fixture.paths().len(), UPLOADS * FOLDERS);
}

#[test]
fn files_that_do_not_all_fit_or_would_clash_change_nothing() {
    for_each_kind_of_server(|fixture| {
        fixture
            .add(&[("a/old", "kept")], IfPresent::Refuse)
            .unwrap();
        let before = fixture.account.used();
        let large = "x".repeat(QUOTA_BYTES as usize);

        let add = |name, text| fixture.add(&[("0/new", ""), (name, text)], IfPresent::Refuse);
        assert!(matches!(add("large", &large), Err(Error::OverQuota)));
        assert!(matches!(add("a/old", "other"), Err(Error::Exists(_))));
        for both in ["a", "a/old/inner", "0", "0/new/inner"] {
            assert!(
                matches!(add(both, ""), Err(Error::FileAndFolder(_))),
                "{both}"
            );
        }
        assert_eq!(fixture.job("find . -mindepth 1"), "./a\n./a/old\n");
        assert_eq!(fixture.account.used(), before);
    });
}

#[test]
fn the_running_count_agrees_with_a_measurement() {
    for_each_kind_of_server(|fixture| {
        let files = [
            ("a/b/1", "one"),
            ("a/b/2", "two"),
            ("c/b/1", "other"),
            ("gone/x", "x"),
        ];
        fixture.add(&files, IfPresent::Refuse).unwrap();
        fixture
            .add(
                &[("a/b/2", "longer"), ("e/.skep-folder", "")],
                IfPresent::Replace,
            )
            .unwrap();
        fixture
            .work(|folder| {
                folder.rename(&path("a"), &path("c"), true)?;
                folder.delete(&path("gone"))
            })
            .unwrap();

        assert_eq!(fixture.paths(), ["c/b/1", "c/b/2", "e/.skep-folder"]);
        assert_eq!(fixture.account.used(), Amount { bytes: 9, files: 5 });
        assert_eq!(fixture.measured(), Amount { bytes: 9, files: 5 });
    });
}

#[test]
fn pages_of_a_listing_have_each_file_once_in_the_order_of_paths() {
    let fixture = Fixture::new(false);
    fixture.job("mkdir -p a/b a-/c empty; touch a.txt a0 a/b/1 a/b.c a/z a-/c/2 B");

    let mut paged: Vec<String> = Vec::new();
    let mut has_more = true;
    while has_more {
        let after = paged.last().cloned().unwrap_or_default();
        let page = fixture
            .work(|folder| {
                folder.tree(
                    "",
                    &Selection {
                        after: &after,
                        ..Selection::first(1)
                    },
                )
            })
            .unwrap();
        paged.extend(page.files.iter().map(|file| file.path.to_string()));
        has_more = page.has_more;
    }
    assert_eq!(
        paged,
        [
            "B",
            "a-/c/2",
            "a.txt",
            "a/b.c",
            "a/b/1",
            "a/z",
            "a0",
            "empty/.skep-folder"
        ]
    );
}

#[test]
fn members_change_each_others_files_and_a_new_group_does_not_get_them() {
    for_each_kind_of_server(|fixture| {
        let name: skep_model::Name = "lab".parse().unwrap();
        let lab = Place::Group(name.clone());
        for (user, text) in [(ADA, "first"), (UserId(8), "second")] {
            let files = [fixture.new_file("data/notes", text)];
            fixture
                .root
                .work(&lab, user, &fixture.account, |folder| {
                    folder.add(&files, &IfPresent::Replace)
                })
                .unwrap();
        }

        let aside = fixture.root.set_group_aside(&name).unwrap().unwrap();
        assert_eq!(
            fs::read_to_string(aside.join("data/notes")).unwrap(),
            "second"
        );
        let page = fixture.root.work(&lab, ADA, &fixture.account, |folder| {
            folder.entries("", 0, 9)
        });
        assert_eq!(page.unwrap().total, 0);
    });
}

#[test]
fn a_measurement_of_a_busy_folder_forgives_nothing() {
    let account = Account::new(
        Amount {
            bytes: 900,
            files: 1,
        },
        1000,
        DiskRoom::default(),
    );
    let finish = |bytes, was_disturbed| {
        account.finish_measuring(crate::measure::Measurement {
            amount: Amount { bytes, files: 1 },
            was_disturbed,
            ..Default::default()
        });
        account.used().bytes
    };
    assert_eq!(finish(0, true), 900);
    assert_eq!(finish(950, true), 950);

    // The walk has missed a write that was reported while it ran.
    account.begin_measuring();
    assert!(account.try_grow(Amount {
        bytes: 50,
        files: 0
    }));
    assert!(!account.try_grow(Amount { bytes: 1, files: 0 }));
    assert_eq!(finish(100, false), 150);
}
