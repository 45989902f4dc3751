# Both must be of the same Debian release. The first has Rust 1.95 or later.
ARG BUILD_IMAGE=rust:1.95-bookworm
ARG BASE_IMAGE=debian:bookworm-slim

FROM $BUILD_IMAGE AS build
WORKDIR /src
COPY . .
RUN make deb && cp target/debian/skep_*.deb /skep.deb

FROM $BASE_IMAGE
COPY --from=build /skep.deb /tmp/
RUN apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends /tmp/skep.deb curl ca-certificates \
        openmpi-bin libopenmpi-dev gcc g++ gfortran make cmake python3-mpi4py python3-pip gdb procps less nano \
    && rm -rf /tmp/skep.deb /var/lib/apt/lists/* \
    && install -d -o skep -g skep -m 700 /var/lib/skep /var/lib/skep/homes /var/lib/skep-worker /var/lib/skep-join /var/lib/skep-jobs
USER skep
EXPOSE 8080
CMD ["skep", "server", "--data", "/var/lib/skep", "--listen", "0.0.0.0:8080", "--no-worker"]
