//! Clients that cache under leases must see every change that has returned.

use std::fs;
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;

use super::{Account, UNLIMITED, connect, home, serve_task};
use crate::protocol::{EntryName, ROOT, Request};
use crate::tests::{Machines, model};
use crate::{HomeExport, Leases};

#[test]
#[cfg_attr(not(as_root), ignore = "mounting takes root")]
fn random_calls_from_caching_tasks_and_the_server_itself_match_a_local_directory() {
    let mut machines = Machines::new();
    // Without pauses, the tasks have leases all the time.
    let leases = Arc::new(Leases::with_max_pause(Duration::ZERO));
    let account = Account::new(UNLIMITED);
    for task in [1, 2] {
        let export = HomeExport {
            leases: Some(leases.clone()),
            ..home(&machines.views[0], &account)
        };
        serve_task(machines.top.path(), task, export, None);
        machines.mount_remote(connect(machines.top.path(), task), task == 2);
    }

    let local = tempfile::tempdir().unwrap();
    let mut open_on_machines: [model::OpenFiles; 3] = Default::default();
    let mut open_locally: [model::OpenFiles; 3] = Default::default();
    let mut random = Rng::with_seed(5);
    for turn in 0..60 {
        let machine = random.usize(..3);
        for step in 0..random.usize(1..80) {
            let choices = random.fork();
            let actual = model::call(
                choices.clone(),
                &machines.views[machine],
                &mut open_on_machines[machine],
            );
            let expected = model::call(choices, local.path(), &mut open_locally[machine]);
            assert_eq!(
                actual.map_err(|error| error.raw_os_error()),
                expected.map_err(|error| error.raw_os_error()),
                "turn {turn}, step {step}, machine {machine}"
            );
        }
        if machine == 0 {
            leases.wait_for_readers();
        }
    }
}

#[test]
fn a_leased_answer_is_given_again_without_the_server_until_leases_are_stopped() {
    let top = tempfile::tempdir().unwrap();
    let leases = Arc::new(Leases::default());
    let export = HomeExport {
        leases: Some(leases.clone()),
        ..home(top.path(), &Account::new(UNLIMITED))
    };
    serve_task(top.path(), 0, export, None);
    let remote = connect(top.path(), 0);

    // This makes a file behind the server's back, so only a cached answer can miss it.
    let misses_new_file = |name: String| {
        let lookup = Request::Lookup(EntryName {
            parent: ROOT,
            name: name.clone().into(),
        });
        assert!(remote.call(lookup.clone()).is_err());
        fs::write(top.path().join(name), "").unwrap();
        remote.call(lookup).is_err()
    };
    assert!((0..100).any(|number| misses_new_file(format!("early{number}"))));
    leases.stop();
    assert!(!(0..100).any(|number| misses_new_file(format!("late{number}"))));
}

#[test]
fn a_lease_is_renewed_until_somebody_else_changes_the_folder() {
    let leases = Leases::with_max_pause(Duration::ZERO);
    assert_eq!(leases.renew(1), None);

    // A lease is also lost if this thread stalls for a second, so there are several tries.
    let survives_own_change = || {
        let first = leases.grant(1);
        leases.wait_for_all_but(Some(1));
        first.is_some() && leases.renew(1) == first
    };
    assert!((0..20).any(|_| survives_own_change()));

    for changer in [Some(2), None] {
        let before = leases.grant(1).unwrap();
        leases.wait_for_all_but(changer);
        assert_eq!(leases.renew(1), None);
        assert_ne!(leases.grant(1).unwrap(), before);
    }
}
