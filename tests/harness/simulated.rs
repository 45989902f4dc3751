//! A node that speaks the real protocol and runs nothing, for what real machines cannot be made to
//! report.

use std::time::SystemTime;

use serde_json::json;
use skep_model::{Health, Machine, Mpi, Resources, TaskId, TaskUse, Timestamp, Toolchain};
use skep_protocol::worker::{Sample, ToServer, ToWorker};
use tungstenite::Message;

use super::User;
use super::socket::Socket;

pub struct SimulatedNode {
    socket: Socket,
    tasks: Vec<TaskId>,
    pub health: Health,
    pub clock_ahead_s: u32,
}

impl SimulatedNode {
    /// Joins the cluster with this join token, and connects.
    pub fn join(stranger: &User, token: &str) -> Self {
        let request = json!({"token": token, "name": "sim", "may_rename": true});
        let identity = stranger.post("/worker/v2/join", request).expect(200).json();
        let credential = identity["credential"].as_str().unwrap();
        let user = stranger.with_header("authorization", &format!("Bearer {credential}"));

        let health = Health {
            cpu: 0.5,
            load: 16.0,
            memory_used_mb: 9000,
            memory_total_mb: 128_000,
            disk_used_mb: 1000,
            disk_total_mb: 100_000,
            temperature_c: Some(55.0),
            ..Health::default()
        };
        let mut node = Self {
            socket: user.socket("/worker/v2/connect").unwrap(),
            tasks: Vec::new(),
            health,
            clock_ahead_s: 0,
        };
        let machine = describe_machine(identity["name"].to_string());
        node.send(ToServer::Hello {
            machine: machine.into(),
            tasks: Vec::new(),
            sample: node.sample().into(),
        });
        node.socket.0.get_ref().set_nonblocking(true).unwrap();
        node
    }

    fn sample(&self) -> Sample {
        let tasks = self
            .tasks
            .iter()
            .map(|&task| TaskUse {
                task,
                cores: 30.0,
                memory_mb: 4000,
                gpus: Vec::new(),
            })
            .collect();
        Sample {
            at: Timestamp::from(SystemTime::now()).plus_seconds(self.clock_ahead_s),
            health: self.health,
            tasks,
            gpus: Vec::new(),
        }
    }

    fn send(&mut self, message: ToServer) {
        let text = serde_json::to_string(&message).unwrap();
        self.socket.0.send(Message::text(text)).unwrap();
    }

    /// Takes what the server has sent, and answers with a sample.
    pub fn report(&mut self) {
        while let Ok(message) = self.socket.0.read() {
            if let Ok(ToWorker::Start { task, .. }) = serde_json::from_slice(&message.into_data()) {
                self.tasks.push(task.id);
            }
        }
        self.send(ToServer::Sample(self.sample()));
    }
}

/// Returns the hardware and software that every simulated node claims to have.
fn describe_machine(boot_id: String) -> Machine {
    let mpis = vec![Mpi {
        name: "openmpi/4.1.4".into(),
        prefix: None,
        mpi4py: true,
    }];
    let toolchain = Toolchain {
        arch: "x86_64".into(),
        mpis,
        c: Some("gcc (Debian 12.2.0-14) 12.2.0".into()),
        ..Toolchain::default()
    };
    Machine {
        resources: Resources::new(32, 126_000),
        boot_id,
        cpus: (0..32).collect(),
        sharing: skep_model::FolderSharing::MOUNTING,
        reaches_homes: true,
        can_extend: true,
        environments: None,
        cards: Vec::new(),
        has_terminals: false,
        toolchain,
        ..Machine::default()
    }
}
