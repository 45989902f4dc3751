# This starts a server and three workers. Run it with: docker compose up --build
# docs/admin/other-installs.md explains it.
name: skep

x-skep: &skep
  image: skep
  pull_policy: never
  cap_drop: [ALL]
  security_opt: [no-new-privileges:true]
  init: true

x-worker: &worker
  <<: *skep
  # A container cannot mount FUSE without more privileges, so jobs keep their folders in a volume
  # that all workers have. For the same reason they have the home folders, at the server's path.
  command:
    [skep, worker, --server, "http://server:8080", --data, /var/lib/skep-worker, --join-file, /var/lib/skep-join/token,
     --shared-storage, /var/lib/skep-jobs]
  # The sandbox makes user namespaces, mounts in them, and needs a /proc of its own.
  security_opt: [no-new-privileges:true, seccomp=unconfined, apparmor=unconfined, systempaths=unconfined]
  restart: unless-stopped
  depends_on:
    invite: { condition: service_completed_successfully }
  healthcheck:
    test: [CMD, test, -e, /var/lib/skep-worker/connected]
    interval: 10s
    start_period: 30s

services:
  server:
    <<: *skep
    build:
      context: .
      args: [BUILD_IMAGE, BASE_IMAGE]
    command: [skep, server, --data, /var/lib/skep, --listen, "0.0.0.0:8080", --no-worker]
    restart: unless-stopped
    ports: ["127.0.0.1:8080:8080"]
    volumes: [server:/var/lib/skep, homes:/var/lib/skep/homes]
    healthcheck:
      test: [CMD, curl, --silent, --fail, "http://127.0.0.1:8080/healthz"]
      interval: 5s
      start_period: 30s

  # This service leaves a short-lived join token where the workers find it. They need the token only
  # at their first start.
  invite:
    <<: *skep
    command: [sh, -c, "skep admin join-token --data /var/lib/skep --uses 3 --expires 10m >/var/lib/skep-join/token"]
    network_mode: none
    depends_on:
      server: { condition: service_healthy }
    volumes: [server:/var/lib/skep, homes:/var/lib/skep/homes, join:/var/lib/skep-join]

  bee1:
    <<: *worker
    hostname: bee1
    volumes: [bee1:/var/lib/skep-worker, jobs:/var/lib/skep-jobs, homes:/var/lib/skep/homes, "join:/var/lib/skep-join:ro"]
  bee2:
    <<: *worker
    hostname: bee2
    volumes: [bee2:/var/lib/skep-worker, jobs:/var/lib/skep-jobs, homes:/var/lib/skep/homes, "join:/var/lib/skep-join:ro"]
  bee3:
    <<: *worker
    hostname: bee3
    volumes: [bee3:/var/lib/skep-worker, jobs:/var/lib/skep-jobs, homes:/var/lib/skep/homes, "join:/var/lib/skep-join:ro"]

volumes:
  server:
  join:
  jobs:
  homes:
  bee1:
  bee2:
  bee3:
