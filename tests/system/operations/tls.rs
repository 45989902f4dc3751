//! TLS that the server does itself.

use std::fs;
use std::path::Path;
use std::process::Command;

use crate::harness::{Daemon, SKEP, assert_has, outcome, program, shell_in, write_files};

/// Starts a server in `folder`, and returns it with its URL.
fn serve(folder: &Path, listen: &str, config: &str) -> (Daemon, String) {
    let settings = format!("data = 'server'\nlisten = '{listen}'\n{config}");
    write_files(folder, &[("skep.toml", &settings), ("server.log", "")]);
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
    let (code, stdout, stderr) = outcome(&mut skep(folder, line));
    assert_eq!(code, 0, "{line}: {stderr}");
    stdout.trim().into()
}

/// Runs a command, and checks that its standard error contains `words`.
#[track_caller]
fn assert_says(mut command: Command, words: &str) {
    let (_, _, stderr) = outcome(&mut command);
    assert_has(stderr, words);
}

fn joining_worker(folder: &Path, url: &str, token: &str) -> Command {
    let line = format!("worker --data bee --name bee --server {url} --join {token}");
    skep(folder, &line)
}

#[test]
fn a_generated_certificate_is_pinned_by_the_join_token_and_by_a_login() {
    let folder = tempfile::tempdir().unwrap();
    let here = folder.path();
    let config = "own_worker = false\n[tls]";
    let (mut server, url) = serve(here, "127.0.0.1:0", config);
    let pin = server.announced("fingerprint is ");

    a_login_needs_https_and_the_pin(here, &url, &pin);
    a_worker_joins_only_with_the_right_pin(here, &url, &pin);

    // The worker remembers both the server and the pin.
    let mut worker = Daemon::start(skep(here, "worker --data bee"), here.join("bee.log"));
    let run = format!("run {}/examples/hello.c -np 2", env!("CARGO_MANIFEST_DIR"));
    assert_has(prints(here, &run), "bee");
    assert!(here.join("bee/connected").exists());

    // It does not trust a new certificate until it joins again.
    drop(server);
    fs::remove_dir_all(here.join("server/tls")).unwrap();
    let _server = serve(here, url.trim_start_matches("https://"), config);
    worker.announced("not the one that was pinned");
    assert!(!here.join("bee/connected").exists());

    drop(worker);
    let token = prints(here, "admin join-token --data server");
    let rejoining = joining_worker(here, &url, &token);
    Daemon::start(rejoining, here.join("again.log")).announced("Connected to");
}

fn a_login_needs_https_and_the_pin(here: &Path, url: &str, pin: &str) {
    let token = prints(here, "admin token --data server");
    let without_pin = skep(here, &format!("login {url} --token {token}"));
    assert_says(without_pin, "no authority");

    let script = format!(
        "pin=$(openssl x509 -in server/tls/certificate.pem -noout -fingerprint -sha256)
         XDG_CONFIG_HOME=$PWD {SKEP} login {url} --token {token} --pin \
         ${{pin#*=}}
         curl -sf --cacert server/tls/certificate.pem -H 'Authorization: Bearer \
         {token}' -d '' {url}/api/v1/join-tokens | grep {pin}"
    );
    shell_in(here, &script);

    let plain = url.replace("https", "http");
    let without_tls = format!("login {plain} --token {token}");
    assert_says(skep(here, &without_tls), "Try https://");
    let pinned_without_tls = skep(here, &format!("{without_tls} --pin {pin}"));
    assert_says(pinned_without_tls, "must begin with https://");
}

fn a_worker_joins_only_with_the_right_pin(here: &Path, url: &str, pin: &str) {
    let token = prints(here, "admin join-token --data server");
    let joining = |token: &str| joining_worker(here, url, token);

    let wrong_pin = token.replace(pin, &"0".repeat(64));
    assert_says(joining(&wrong_pin), "not the one that was pinned");
    assert_says(joining(&token[..token.len() - 1]), "not whole");

    Daemon::start(joining(&token), here.join("first.log")).announced("Connected to");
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
    let wrong = "listen = '127.0.0.1:0'\n[tls]\ncertificate = 'head.pem'\nkey = 'ca.key'";
    write_files(here, &[("wrong.toml", wrong)]);
    let with_wrong_key = skep(here, "server --data server --config wrong.toml");
    assert_says(with_wrong_key, "ca.key is not the key");

    let (mut server, url) = serve(
        here,
        "127.0.0.1:0",
        "[tls]\ncertificate = 'head.pem'\nkey = 'key.pem'",
    );
    let link = server.announced("\n    ");
    shell_in(
        here,
        &format!(
            "curl -si --cacert ca.pem -d 'name=ada&password=long+enough&repeat=long+enough' \
         {link} | grep -i 'set-cookie.*Secure'
         export SSL_CERT_FILE=ca.pem SKEP_URL={url} SKEP_TOKEN=$({SKEP} admin \
         token --data server)
         {SKEP} run --command 'echo over tls' | grep 'over tls'"
        ),
    );
    assert!(!prints(here, "admin join-token --data server").contains('.'));
}

#[test]
fn a_notebooks_port_has_the_portals_certificate_and_both_have_protected_cookies() {
    let folder = tempfile::tempdir().unwrap();
    let here = folder.path();
    let (mut server, url) = serve(here, "127.0.0.1:0", "[tls]\n[worker]\nquick_start = true");
    let setup_link = server.announced("\n    ");
    let stand_in = program("hostile_jupyter.py");

    let script = format!(
        r#"curl() {{ command curl -sS --noproxy '*' --cacert server/tls/certificate.pem "$@"; }}
        curl -c cookies -d 'name=ada&password=long+enough&repeat=long+enough' {setup_link}
        grep __Host-skep_session cookies
        export SKEP_URL={url} SKEP_PIN=$(cat server/tls/pin) SKEP_TOKEN=$({SKEP} admin token --data server)
        api() {{ curl -H "Authorization: Bearer $SKEP_TOKEN" {url}/api/v1/"$@"; }}
        curl -f --retry 90 --retry-delay 1 {url}/healthz
        api home/files/jupyter -T {stand_in:?}
        {SKEP} run --in-place --command 'chmod +x jupyter; touch ready'

        trap 'api jobs/2/cancel -X POST; api jobs/2?wait=90' EXIT
        api jobs -d '{{"notebook": true, "environment": "none", "env": {{"PATH": "/home/ada"}}}}'
        ticket=$(api jobs/2/notebook/ticket -X POST | grep -o 'https://[^"]*')
        curl -L -b cookies -c cookies $ticket | grep "The job's page"
        grep __Host-skep_notebook_2 cookies"#
    );
    shell_in(here, &script);
}
