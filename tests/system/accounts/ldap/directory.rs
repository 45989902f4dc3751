//! A real OpenLDAP server, for the tests to log in against.

use std::net::TcpStream;
use std::process::Command;

use tempfile::TempDir;

use crate::harness::{Daemon, PASSWORD, SERVERS, free_port, shell_in, wait_until, write_files};

/// A running `slapd`, with the people Ada, bob, eve, root and reader.
pub struct Directory {
    pub server: Daemon,
    folder: TempDir,
    /// The port on which a connection begins in the clear, and goes on with StartTLS.
    starttls_port: u16,
    /// The port that has TLS from the start.
    tls_port: u16,
}

const BASE: &str = "dc=example,dc=org";

/// The common name of Ada's entry, which has characters that need escaping.
const ADA: &str = "Lovelace\\, Ada (Dr*)";

fn libraries() -> String {
    format!("{SERVERS}/usr/lib/{}-linux-gnu", std::env::consts::ARCH)
}

/// Returns the directory's content as LDIF. `staff` is the common name of the one member of the
/// admins' group.
pub fn entries(staff: &str) -> String {
    let person = |(name, common_name): (&str, &str)| {
        let id = blake3::hash(common_name.as_bytes()).to_hex();
        format!(
            "dn: cn={common_name},{BASE}\n\
             entryUUID: {id:.8}-0000-4000-8000-000000000000\n\
             objectClass: inetOrgPerson\n\
             sn: x\n\
             uid: {name}\n\
             mail: {name}@example.org\n\
             userPassword: {PASSWORD}\n\n"
        )
    };
    let people = [
        ("Ada", ADA),
        ("bob", "Bob"),
        ("eve", "Eve"),
        ("root", "Root"),
        ("reader", "Reader"),
    ]
    .map(person)
    .concat();
    format!(
        "dn: {BASE}\n\
         objectClass: domain\n\n\
         {people}dn: cn=staff,{BASE}\n\
         objectClass: groupOfNames\n\
         member: cn={staff},{BASE}\n\n\
         dn: cn=hpc,{BASE}\n\
         objectClass: posixGroup\n\
         gidNumber: 1\n\
         memberUid: Ada\n\
         memberUid: bob\n\
         memberUid: root\n"
    )
}

impl Directory {
    /// Starts a server that, like many real ones, treats a name with no password as a successful
    /// anonymous login.
    pub fn start() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let starttls_port = free_port();
        let tls_port = free_port();
        let schemas = ["core", "cosine", "inetorgperson", "nis"]
            .map(|name| format!("include {SERVERS}/etc/ldap/schema/{name}.schema\n"))
            .concat();
        let config = format!(
            "{schemas}modulepath {SERVERS}/usr/lib/ldap\n\
             moduleload back_mdb\n\
             TLSCertificateFile server.pem\n\
             TLSCertificateKeyFile server.key\n\
             allow bind_anon_dn\n\
             security tls=1\n\
             database mdb\n\
             suffix {BASE}\n\
             directory db\n\
             access to * by users read by anonymous auth\n"
        );
        write_files(folder.path(), &[("slapd.conf", &config)]);
        shell_in(
            folder.path(),
            "make() { openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc \
             -subj /CN=$1 -keyout $1.key -out $1.pem \"${@:2}\"; }
             make ca; make other
             make server -CA ca.pem -CAkey ca.key -addext \
             subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE",
        );
        Self::load(&folder, &entries(ADA));

        let urls = format!("ldap://127.0.0.1:{starttls_port} ldaps://127.0.0.1:{tls_port}");
        let mut slapd = Command::new(format!("{SERVERS}/usr/sbin/slapd"));
        slapd
            .env("LD_LIBRARY_PATH", libraries())
            .current_dir(&folder);
        slapd.args(["-d0", "-f", "slapd.conf", "-h", &urls]);
        let directory = Self {
            server: Daemon::start(slapd, folder.path().join("log")),
            folder,
            starttls_port,
            tls_port,
        };
        directory.wait();
        directory
    }

    fn load(folder: &TempDir, entries: &str) {
        write_files(folder.path(), &[("all.ldif", entries)]);
        shell_in(
            folder.path(),
            &format!(
                "rm -rf db; mkdir db; LD_LIBRARY_PATH={} {SERVERS}/usr/sbin/slapd -T add -f \
                 slapd.conf -l all.ldif",
                libraries()
            ),
        );
    }

    /// Restarts the server with the original entries, in which each `old` text is replaced by the
    /// `new` one.
    pub fn edit(&mut self, replacements: &[(&str, &str)]) {
        let mut edited = entries(ADA);
        for (old, new) in replacements {
            edited = edited.replace(old, new);
        }
        self.restart_with(&edited);
    }

    pub fn restart_with(&mut self, entries: &str) {
        self.server.kill();
        Self::load(&self.folder, entries);
        self.server.start_again();
        self.wait();
    }

    fn wait(&self) {
        wait_until("slapd", || {
            TcpStream::connect(("127.0.0.1", self.tls_port)).is_ok()
        });
    }

    /// Returns Skep's settings for this directory. `authority` names the certificate authority to
    /// trust.
    pub fn settings(&self, scheme: &str, authority: &str) -> String {
        let port = if scheme == "ldaps" {
            self.tls_port
        } else {
            self.starttls_port
        };
        format!(
            "[ldap]\n\
             url = '{scheme}://127.0.0.1:{}'\n\
             ca_file = '{}/{authority}.pem'\n\
             bind_dn = 'cn=Reader,{BASE}'\n\
             bind_password = '{PASSWORD}'\n\
             base = '{BASE}'\n\
             user_groups = ['cn=hpc,{BASE}']\n\
             admin_groups = ['CN=Staff, {BASE}']\n\
             [ldap.groups]\n\
             'cn=staff,{BASE}' = 'tutors'\n\
             'cn=hpc,{BASE}' = 'hpc'\n\
             'cn=gone,{BASE}' = 'gone'",
            port,
            self.folder.path().display()
        )
    }
}
