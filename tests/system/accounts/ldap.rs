//! Logins through a real OpenLDAP.

use std::process::Command;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::harness::{
    Cluster, Daemon, PASSWORD, SERVERS, SKEP, User, assert_has, free_port, outcome, shell_in,
    wait_until, write_files,
};

struct Directory {
    server: Daemon,
    folder: TempDir,
    /// For StartTLS, and for TLS from the start.
    ports: [u16; 2],
}

const BASE: &str = "dc=example,dc=org";

fn libraries() -> String {
    format!("{SERVERS}/usr/lib/{}-linux-gnu", std::env::consts::ARCH)
}

fn entries(staff: &str) -> String {
    let person = |(name, more): (&str, &str)| {
        let id = blake3::hash(more.as_bytes()).to_hex();
        format!(
            "dn: cn={more},{BASE}\nentryUUID: {id:.8}-0000-4000-8000-000000000000\nobjectClass: inetOrgPerson\nsn: x\nuid: {name}\nmail: {name}@example.org\nuserPassword: {PASSWORD}\n\n"
        )
    };
    let people = [
        ("Ada", "Lovelace\\, Ada (Dr*)"),
        ("bob", "Bob"),
        ("eve", "Eve"),
        ("root", "Root"),
        ("reader", "Reader"),
    ]
    .map(person)
    .concat();
    format!(
        "dn: {BASE}\nobjectClass: domain\n\n{people}dn: cn=staff,{BASE}\nobjectClass: groupOfNames\nmember: cn={staff},{BASE}\n\n\
         dn: cn=hpc,{BASE}\nobjectClass: posixGroup\ngidNumber: 1\nmemberUid: Ada\nmemberUid: bob\nmemberUid: root\n"
    )
}

impl Directory {
    /// Like many real ones, it takes a name with no password for an anonymous login that succeeds.
    fn start() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let ports = [free_port(), free_port()];
        let schemas = ["core", "cosine", "inetorgperson", "nis"]
            .map(|name| format!("include {SERVERS}/etc/ldap/schema/{name}.schema\n"))
            .concat();
        let config = format!(
            "{schemas}modulepath {SERVERS}/usr/lib/ldap\nmoduleload back_mdb\nTLSCertificateFile server.pem\nTLSCertificateKeyFile server.key\n\
             allow bind_anon_dn\nsecurity tls=1\ndatabase mdb\nsuffix {BASE}\ndirectory db\naccess to * by users read by anonymous auth\n"
        );
        write_files(folder.path(), &[("slapd.conf", &config)]);
        shell_in(
            folder.path(),
            "make() { openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -subj /CN=$1 -keyout $1.key -out $1.pem \"${@:2}\"; }
             make ca; make other
             make server -CA ca.pem -CAkey ca.key -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE",
        );
        Self::fill(&folder, "Lovelace\\, Ada (Dr*)");
        let mut slapd = Command::new(format!("{SERVERS}/usr/sbin/slapd"));
        slapd
            .env("LD_LIBRARY_PATH", libraries())
            .args([
                "-d0",
                "-f",
                "slapd.conf",
                "-h",
                &format!(
                    "ldap://127.0.0.1:{} ldaps://127.0.0.1:{}",
                    ports[0], ports[1]
                ),
            ])
            .current_dir(&folder);
        let directory = Self {
            server: Daemon::start(slapd, folder.path().join("log")),
            folder,
            ports,
        };
        directory.wait();
        directory
    }

    fn fill(folder: &TempDir, staff: &str) {
        Self::load(folder, &entries(staff));
    }

    fn load(folder: &TempDir, entries: &str) {
        write_files(folder.path(), &[("all.ldif", entries)]);
        shell_in(
            folder.path(),
            &format!(
                "rm -rf db; mkdir db; LD_LIBRARY_PATH={} {SERVERS}/usr/sbin/slapd -T add -f slapd.conf -l all.ldif",
                libraries()
            ),
        );
    }

    /// Starts it again with each `old` text of its entries replaced by the `new` one.
    fn edit(&mut self, replacements: &[(&str, &str)]) {
        self.server.kill();
        let all = replacements
            .iter()
            .fold(entries("Lovelace\\, Ada (Dr*)"), |all, (old, new)| {
                all.replace(old, new)
            });
        Self::load(&self.folder, &all);
        self.server.start_again();
        self.wait();
    }

    fn wait(&self) {
        wait_until("slapd", || {
            std::net::TcpStream::connect(("127.0.0.1", self.ports[1])).is_ok()
        });
    }

    fn settings(&self, scheme: &str, authority: &str) -> String {
        format!(
            "[ldap]\nurl = '{scheme}://127.0.0.1:{}'\nca_file = '{}/{authority}.pem'\nbind_dn = 'cn=Reader,{BASE}'\nbind_password = '{PASSWORD}'\n\
             base = '{BASE}'\nuser_groups = ['cn=hpc,{BASE}']\nadmin_groups = ['CN=Staff, {BASE}']\n\
             [ldap.groups]\n'cn=staff,{BASE}' = 'tutors'\n'cn=hpc,{BASE}' = 'hpc'\n'cn=gone,{BASE}' = 'gone'",
            self.ports[usize::from(scheme == "ldaps")],
            self.folder.path().display()
        )
    }
}

#[track_caller]
fn log_in(cluster: &Cluster, name: &str) -> Value {
    let token = cluster
        .anonymous()
        .try_password(name, PASSWORD)
        .expect(201)
        .json();
    let me = User::with_token(&cluster.url, token["token"].as_str().unwrap())
        .get("/api/v1/me")
        .json();
    json!([
        me["name"],
        me["role"],
        me["source"],
        me["email"],
        me["groups"]
    ])
}

#[test]
fn accounts_are_made_at_the_first_login_and_follow_the_directorys_groups() {
    let mut directory = Directory::start();
    let cluster = Cluster::with_workers(0, &directory.settings("ldap", "ca"));
    cluster
        .admin
        .post(
            "/api/v1/users",
            json!({"name": "root", "password": "a local password", "role": "admin"}),
        )
        .expect(201);
    let stranger = cluster.anonymous();
    for (name, password) in [
        ("ada", ""),
        ("ada", "wrong"),
        ("", PASSWORD),
        ("*", PASSWORD),
        ("ad*", PASSWORD),
        ("ada)(uid=*", PASSWORD),
        ("ada\0", PASSWORD),
        ("\\61da", PASSWORD),
        ("root", PASSWORD),
    ] {
        stranger
            .try_password(name, password)
            .refusal(401, "unauthenticated");
    }
    assert_has(
        stranger
            .try_password("eve", PASSWORD)
            .refusal(403, "forbidden"),
        "none of the directory's groups",
    );
    // The directory takes these wide letters for plain ones.
    stranger
        .try_password("ａｄａ", PASSWORD)
        .refusal(401, "unauthenticated");
    assert_eq!(cluster.admin.list("users").len(), 2);

    assert_eq!(
        log_in(&cluster, " ADA"),
        json!([
            "Ada",
            "admin",
            "directory",
            "Ada@example.org",
            ["hpc", "tutors"]
        ])
    );
    let list = cluster.path("class.csv");
    std::fs::write(&list, "username,group\nbob,class\neve,class").unwrap();
    cluster
        .admin
        .prints(&format!("users import {}", list.display()));
    assert_eq!(
        log_in(&cluster, "bob"),
        json!([
            "bob",
            "user",
            "directory",
            "bob@example.org",
            ["class", "hpc"]
        ])
    );
    let eve = User::with_token(
        &cluster.url,
        cluster.admin.prints("tokens --user eve add left").trim(),
    );
    stranger
        .try_password("eve", PASSWORD)
        .refusal(403, "forbidden");
    eve.get("/api/v1/me").expect(401);
    assert_has(
        cluster.admin.run("users reset bob", "").2,
        "is the directory's",
    );
    cluster.admin.prints("users disable bob");
    stranger
        .try_password("bob", PASSWORD)
        .refusal(403, "forbidden");

    directory.server.kill();
    stranger
        .try_password("ada", PASSWORD)
        .refusal(503, "directory_down");
    stranger
        .try_password("root", "a local password")
        .expect(201);
    Directory::fill(&directory.folder, "Bob");
    directory.server.start_again();
    directory.wait();
    assert_eq!(
        log_in(&cluster, "ada"),
        json!(["Ada", "user", "directory", "Ada@example.org", ["hpc"]])
    );
}

#[test]
fn no_password_goes_to_a_server_that_is_not_trusted() {
    let directory = Directory::start();
    assert_eq!(
        log_in(
            &Cluster::with_workers(0, &directory.settings("ldaps", "ca")),
            "bob"
        )[0],
        "bob"
    );
    for scheme in ["ldap", "ldaps"] {
        let cluster = Cluster::with_workers(0, &directory.settings(scheme, "other"));
        cluster
            .anonymous()
            .try_password("bob", PASSWORD)
            .refusal(503, "directory_down");
        assert_has(cluster.server.output(), "certificate");
    }
}

#[test]
fn a_bad_setting_is_refused_with_its_line() {
    let folder = tempfile::tempdir().unwrap();
    for (config, cause) in [
        ("[ldap]\nbase = ''\nurl = 'https://host'", "ldaps://host"),
        (
            "[ldap]\nbase = ''\nfilter = '(uid={name}'",
            "an LDAP filter",
        ),
        ("[ldap]\nbase = ''\nca_file = 'absent.pem'", "No such file"),
        (
            "[mail]\nfrom = 'a@example.org'\nurl = 'host:25'",
            "smtp://host:25",
        ),
        (
            "[mail]\n\nurl = 'smtp://ada:secret@host'",
            "a password needs",
        ),
        ("[mail]\n\nfrom = 'nobody'", "skep@example.org"),
        ("[health]\n\nmin_free_disk = 1", "unknown field"),
    ] {
        write_files(folder.path(), &[("c.toml", config)]);
        let said = outcome(
            Command::new(SKEP)
                .args([
                    "server",
                    "--data",
                    "d",
                    "--config",
                    "c.toml",
                    "--listen",
                    "127.0.0.1:0",
                ])
                .current_dir(&folder),
        )
        .2;
        assert!(said.contains("line 3") && said.contains(cause), "{said}");
    }
}

fn with_new_token(cluster: &Cluster, name: &str) -> User {
    let token = cluster
        .anonymous()
        .try_password(name, PASSWORD)
        .expect(201)
        .json();
    User::with_token(&cluster.url, token["token"].as_str().unwrap())
}

#[test]
fn an_account_follows_its_entry_and_not_its_name() {
    let mut directory = Directory::start();
    let cluster = Cluster::with_workers(0, &directory.settings("ldap", "ca"));
    with_new_token(&cluster, "bob")
        .put("/api/v1/home/files/diary", b"private")
        .expect(200);

    let bob_renamed = ("uid: bob", "uid: robert");
    let eve_gets_his_name = ("uid: eve", "uid: bob");
    directory.edit(&[
        bob_renamed,
        eve_gets_his_name,
        ("memberUid: root", "memberUid: robert"),
    ]);

    let successor = with_new_token(&cluster, "bob");
    assert_eq!(successor.get("/api/v1/me").json()["name"], "bob-2");
    successor.get("/api/v1/home/files/diary").expect(404);
    with_new_token(&cluster, "robert")
        .get("/api/v1/home/files/diary")
        .expect(200);

    for name in ["bob", "bob-2"] {
        cluster.admin.prints(&format!("users unlink {name}"));
    }
    assert_eq!(log_in(&cluster, "bob")[0], "bob");
}

#[test]
fn somebody_who_leaves_the_directory_is_shut_out_without_logging_in() {
    let mut directory = Directory::start();
    let settings = directory
        .settings("ldap", "ca")
        .replace("[ldap]", "[ldap]\nrecheck_s = 1");
    let cluster = Cluster::with_workers(0, &settings);
    let bob = with_new_token(&cluster, "bob");
    let browser = cluster.anonymous().log_in("bob");
    let ada = with_new_token(&cluster, "ada");
    let status = |user: &User| user.get("/api/v1/me").status;

    directory.server.kill();
    wait_until("a recheck to fail", || {
        cluster.server.output().contains("The directory at")
    });
    assert_eq!(status(&bob), 200);
    directory.server.start_again();

    let bobs_id = format!("{:.8}", blake3::hash(b"Bob").to_hex());
    for leaving in [("memberUid: bob\n", ""), (&*bobs_id, "00000000")] {
        directory.edit(&[leaving]);
        wait_until("bob to be shut out", || status(&bob) == 401);
        assert_eq!([status(&browser), status(&ada)], [401, 200]);
        assert_has(cluster.admin.prints("users"), "left");

        directory.edit(&[]);
        wait_until("bob to be let in again", || status(&bob) == 200);
    }
}

#[test]
fn users_keep_their_accounts_when_another_attribute_becomes_the_id() {
    let directory = Directory::start();
    let settings = directory.settings("ldap", "ca");
    let mut cluster = Cluster::with_workers(0, &settings);
    assert_eq!(log_in(&cluster, "bob")[0], "bob");

    cluster.restart_server_with(&settings.replace("[ldap]", "[ldap]\nid_attribute = 'mail'"));
    assert_eq!(log_in(&cluster, "bob")[0], "bob");
}
