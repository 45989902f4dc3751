//! Connections on which nothing happens.

use std::io::{ErrorKind, Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use super::{capped_cluster, connect};
use crate::harness::wait_until;

fn is_closed(mut stream: &TcpStream) -> bool {
    stream
        .set_read_timeout(Some(Duration::from_millis(1)))
        .unwrap();
    stream.read(&mut [0]).is_ok_and(|length| length == 0)
}

fn is_answered(stream: &TcpStream) -> bool {
    stream.set_nonblocking(true).unwrap();
    let first_byte = stream.peek(&mut [0]);
    !first_byte.is_err_and(|error| error.kind() == ErrorKind::WouldBlock)
}

#[test]
fn idle_sockets_make_way_for_others_and_are_closed_in_the_end() {
    let maximum = getrlimit(Resource::Nofile).maximum;
    let raised = Rlimit {
        current: maximum,
        maximum,
    };
    setrlimit(Resource::Nofile, raised).unwrap();
    let cluster = capped_cluster(1, "");

    let idle: Vec<TcpStream> = (0..1100).map(|_| connect(&cluster)).collect();
    assert_eq!(cluster.user("ada").shell("echo in"), "in\n");
    assert!(is_closed(&idle[0]));

    wait_until("the newest to be closed too", || is_closed(&idle[1099]));
    assert_eq!(cluster.nodes()[0]["state"], "up");
}

#[test]
fn one_users_stalled_uploads_are_limited_and_hold_up_nobody() {
    let cluster = capped_cluster(1, "");
    let ada = cluster.user("ada");
    let stall = |number: u32| {
        let mut stream = connect(&cluster);
        let headers = format!(
            "Host: x\r\nAuthorization: Bearer {}\r\nContent-Length: 1000",
            ada.token
        );
        write!(
            stream,
            "PUT /api/v1/home/files/{number} HTTP/1.1\r\n{headers}\r\n\r\nhalf"
        )
        .unwrap();
        stream
    };
    let stalled: Vec<TcpStream> = (0..300).map(stall).collect();

    // A request of hers could take the last place from the uploads, and free it when all the others
    // had been refused. So she asks only once an upload has been refused.
    wait_until("an upload to be refused", || {
        stalled.iter().any(is_answered)
    });
    ada.get("/api/v1/me").expect(429);
    cluster
        .user("bob")
        .put("/api/v1/home/files/notes", b"in")
        .expect(200);

    drop(stalled);
    wait_until("her connections to be freed", || {
        ada.get("/api/v1/me").status == 200
    });
}
