//! Clients that stop halfway through a request or a response.

use std::fs;
use std::io::{Read, Write};
use std::net::{Shutdown, TcpStream};

use serde_json::json;

use crate::harness::{Cluster, assert_has, wait_until};

#[test]
fn a_half_finished_upload_makes_no_job_replaces_no_file_and_leaves_nothing() {
    let cluster = Cluster::with_workers(0, "");
    let user = &cluster.admin;
    user.put("/api/v1/home/files/notes", b"kept").expect(200);
    let incoming = || {
        fs::read_dir(cluster.path("server/incoming"))
            .unwrap()
            .count()
    };
    let part = "--cut\r\nContent-Disposition: form-data; name=\"file\"; filename=\"a.c\"\r\n\r\n";
    for (request, start) in [
        ("POST /api/v1/jobs", part),
        ("PUT /api/v1/home/files/notes", ""),
    ] {
        let mut stream = TcpStream::connect(cluster.url.trim_start_matches("http://")).unwrap();
        let headers = format!(
            "Host: x\r\n\
             Authorization: Bearer {}\r\n\
             Content-Type: multipart/form-data; boundary=cut",
            user.token
        );
        let half = "x".repeat(100_000);
        write!(
            stream,
            "{request} HTTP/1.1\r\n{headers}\r\nContent-Length: 200000\r\n\r\n{start}{half}"
        )
        .unwrap();
        wait_until("the upload to begin", || incoming() == 1);
        stream.shutdown(Shutdown::Write).unwrap();
        let mut answer = String::new();
        stream.read_to_string(&mut answer).unwrap();
        assert_has(answer, "cut short");
        wait_until("its file to go", || incoming() == 0);
    }
    assert_eq!(user.list("jobs").len(), 0);
    assert_eq!(user.get("/api/v1/home/files/notes").text(), "kept");
}

#[test]
fn a_viewer_that_stops_reading_holds_up_nobody_and_then_misses_nothing() {
    let cluster = Cluster::start();
    let user = &cluster.admin;
    // The job prints more than the sockets' buffers hold.
    let id = user.submit_spec(json!({"command": "seq -f %0200.0f 60000", "hold": true}));
    let [stalled, reading] =
        [(); 2].map(|()| user.socket(&format!("/api/v1/jobs/{id}/live")).unwrap());
    user.act(id, "release").expect(200);
    for viewer in [reading, stalled] {
        let text: String = viewer
            .filter_map(|frame| Some(frame["text"].as_str()?.to_owned()))
            .collect();
        let numbers = text.lines().map(|line| line.parse::<u32>().unwrap());
        assert!(numbers.eq(1..=60_000));
        assert_eq!(user.job(id)["state"], "succeeded");
    }
}
