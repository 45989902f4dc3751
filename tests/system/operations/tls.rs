//! TLS that the server does itself.

use std::path::Path;
use std::process::Command;

use crate::harness::*;

/// Returns the server, and its URL.
fn serve(folder: &Path, listen: &str, config: &str) -> (Daemon, String) {
    write_files(
        folder,
        &[
            (
                "skep.toml",
                &format!("data = 'server'\nlisten = '{listen}'\n{config}"),
            ),
            ("server.log", ""),
        ],
    );
    let mut server = Daemon::start(
        skep(folder, "server --config skep.toml"),
        folder.join("server.log"),
    );
    let url = server
        .announced("Skep is serving at ")
        .split("/ ")
        .next()
        .unwrap()
        .to_owned();
    (server, url)
}

fn skep(folder: &Path, line: &str) -> Command {
    let mut command = Command::new(SKEP);
    command
        .args(line.split(' '))
        .current_dir(folder)
        .env("XDG_CONFIG_HOME", folder);
    command
}

#[track_caller]
fn prints(folder: &Path, line: &str) -> String {
    let (code, printed, said) = outcome(&mut skep(folder, line));
    assert_eq!(code, 0, "{line}: {said}");
    printed.trim().into()
}

#[test]
fn a_generated_certificate_is_pinned_by_the_join_token_and_by_a_login() {
    let folder = tempfile::tempdir().unwrap();
    let here = folder.path();
    let config = "own_worker = false\n[tls]";
    let (mut server, url) = serve(here, "127.0.0.1:0", config);
    let pin = server.announced("fingerprint is ");
    let token = prints(here, "admin token --data server");
    assert_has(
        outcome(&mut skep(here, &format!("login {url} --token {token}"))).2,
        "no authority",
    );
    shell_in(here, &format!(
        "pin=$(openssl x509 -in server/tls/certificate.pem -noout -fingerprint -sha256)
         XDG_CONFIG_HOME=$PWD {SKEP} login {url} --token {token} --pin ${{pin#*=}}
         curl -sf --cacert server/tls/certificate.pem -H 'Authorization: Bearer {token}' -d '' {url}/api/v1/join-tokens | grep {pin}"
    ));

    let plain = url.replace("https", "http");
    assert_has(
        outcome(&mut skep(here, &format!("login {plain} --token {token}"))).2,
        "Try https://",
    );
    assert_has(
        outcome(&mut skep(
            here,
            &format!("login {plain} --token {token} --pin {pin}"),
        ))
        .2,
        "must begin with https://",
    );

    let join = prints(here, "admin join-token --data server");
    let joining = |token: &str| {
        skep(
            here,
            &format!("worker --data bee --name bee --server {url} --join {token}"),
        )
    };
    assert_has(
        outcome(&mut joining(&join.replace(&pin, &"0".repeat(64)))).2,
        "not the one that was pinned",
    );
    assert_has(
        outcome(&mut joining(&join[..join.len() - 1])).2,
        "not whole",
    );
    Daemon::start(joining(&join), here.join("first.log")).announced("Connected to");
    // It remembers both the server and the pin.
    let mut worker = Daemon::start(skep(here, "worker --data bee"), here.join("bee.log"));
    assert_has(
        prints(
            here,
            &format!("run {}/examples/hello.c -np 2", env!("CARGO_MANIFEST_DIR")),
        ),
        "bee",
    );
    assert!(here.join("bee/connected").exists());

    drop(server);
    std::fs::remove_dir_all(here.join("server/tls")).unwrap();
    let _server = serve(here, url.trim_start_matches("https://"), config);
    worker.announced("not the one that was pinned");
    assert!(!here.join("bee/connected").exists());
    drop(worker);
    Daemon::start(
        joining(&prints(here, "admin join-token --data server")),
        here.join("again.log"),
    )
    .announced("Connected to");
}

#[test]
fn the_sites_certificate_serves_browsers_and_is_not_pinned() {
    let folder = tempfile::tempdir().unwrap();
    let here = folder.path();
    shell_in(
        here,
        "new='openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes'
        $new -subj /CN=ca -keyout ca.key -out ca.pem
        $new -subj /CN=head -keyout key.pem -out head.pem -CA ca.pem -CAkey ca.key \\
            -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE",
    );
    write_files(
        here,
        &[(
            "wrong.toml",
            "listen = '127.0.0.1:0'\n[tls]\ncertificate = 'head.pem'\nkey = 'ca.key'",
        )],
    );
    assert_has(
        outcome(&mut skep(here, "server --data server --config wrong.toml")).2,
        "ca.key is not the key",
    );

    let (mut server, url) = serve(
        here,
        "127.0.0.1:0",
        "[tls]\ncertificate = 'head.pem'\nkey = 'key.pem'",
    );
    let link = server.announced("\n    ");
    shell_in(here, &format!(
        "curl -si --cacert ca.pem -d 'name=ada&password=long+enough&repeat=long+enough' {link} | grep -i 'set-cookie.*Secure'
         export SSL_CERT_FILE=ca.pem SKEP_URL={url} SKEP_TOKEN=$({SKEP} admin token --data server)
         {SKEP} run --command 'echo over tls' | grep 'over tls'"
    ));
    assert!(!prints(here, "admin join-token --data server").contains('.'));
}
