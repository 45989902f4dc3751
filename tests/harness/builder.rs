//! Starts a server with the settings that a test needs.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use super::{Cluster, Daemon, SKEP, SmallDisk, User, shell_in};

#[derive(Default)]
pub struct Builder {
    args: Vec<String>,
    config: String,
    env: Vec<(&'static str, String)>,
    data: Option<PathBuf>,
    listen: Option<String>,
    small_disk: Option<&'static str>,
}

impl Builder {
    /// Adds arguments to `skep server`.
    pub fn args(mut self, args: &[&str]) -> Self {
        self.args.extend(args.iter().map(|arg| arg.to_string()));
        self
    }

    /// Sets the text of the server's configuration file.
    pub fn config(mut self, toml: &str) -> Self {
        self.config = toml.into();
        self
    }

    /// Sets environment variables of the server.
    pub fn env(mut self, env: Vec<(&'static str, String)>) -> Self {
        self.env = env;
        self
    }

    /// Makes the server start on a copy of this data folder.
    pub fn data(mut self, folder: PathBuf) -> Self {
        self.data = Some(folder);
        self
    }

    /// Sets the server's address, which is otherwise a free port on loopback.
    pub fn listen(mut self, address: &str) -> Self {
        self.listen = Some(address.into());
        self
    }

    /// Puts this subfolder of the cluster on a [`SmallDisk`]. It works only within
    /// [`super::with_own_mounts`].
    pub fn small_disk(mut self, folder: &'static str) -> Self {
        self.small_disk = Some(folder);
        self
    }

    /// Starts the server, and waits until it is healthy.
    pub fn start(self) -> Cluster {
        let folder = tempfile::Builder::new()
            .prefix("skep-test-")
            .tempdir()
            .unwrap();
        // A worker under another user id has to pass through the folder.
        fs::set_permissions(folder.path(), Permissions::from_mode(0o755)).unwrap();
        fs::write(folder.path().join("skep.toml"), &self.config).unwrap();
        let disk = self
            .small_disk
            .map(|name| SmallDisk::at(&folder.path().join(name)));
        if let Some(data) = &self.data {
            shell_in(
                folder.path(),
                &format!("cp -r --preserve=timestamps {data:?} server"),
            );
        }

        let address = self.listen.as_deref().unwrap_or("127.0.0.1:0");
        let command = self.server_command(folder.path(), address);
        let mut server = Daemon::start(command, folder.path().join("server.log"));
        let announcement = server.announced("Skep is serving at ");
        let url = announcement
            .split(' ')
            .next()
            .unwrap()
            .trim_end_matches('/');
        let setup_path = if self.data.is_some() {
            String::new()
        } else {
            server.announced(&format!("{url}/setup"))
        };
        assert!(
            !self.config.contains("public_url") || url.starts_with("http://127."),
            "tests stay on loopback"
        );

        // When the server is started again, workers must find it where it was.
        let bound_address = url.trim_start_matches("http://");
        let address = self.listen.as_deref().unwrap_or(bound_address);
        let log = File::options().append(true).open(&server.output).unwrap();
        server.command = self.server_command(folder.path(), address);
        server.command.stdout(Stdio::null()).stderr(log);

        let admin = User::with_token(url, &admin_token(&folder.path().join("server")));
        let cluster = Cluster {
            url: url.into(),
            setup_path: format!("/setup{setup_path}"),
            admin,
            workers: Vec::new(),
            server,
            disk,
            folder,
        };
        cluster.wait_until_healthy();
        cluster
    }

    fn server_command(&self, folder: &Path, address: &str) -> Command {
        let mut command = Command::new(SKEP);
        command.current_dir(folder).envs(self.env.clone());
        command.args(["server", "--data", "server", "--config", "skep.toml"]);
        command
            .args(["--listen", address, "--quick-start"])
            .args(&self.args);
        command
    }
}

fn admin_token(data: &Path) -> String {
    let mut command = Command::new(SKEP);
    command.args(["admin", "token", "--data"]).arg(data);
    let stdout = command.output().unwrap().stdout;
    String::from_utf8(stdout).unwrap().trim().to_owned()
}
