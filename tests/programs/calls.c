/* Names the calls that the filter has refused. Their arguments are such that none could do anything. */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

static void note(const char *name, long result) {
    if (result < 0 && errno == EOPNOTSUPP)
        printf(" %s", name);
}

int main(void) {
    printf("refused:");
    note("keyctl", syscall(SYS_keyctl, -1, 0, 0, 0, 0));
    note("io_uring", syscall(SYS_io_uring_setup, 0, NULL));
    note("userfaultfd", syscall(SYS_userfaultfd, -1));
    note("bpf", syscall(SYS_bpf, -1, NULL, 0));
    note("vsock", socket(AF_VSOCK, -1, 0));
    note("tcp", socket(AF_INET, SOCK_STREAM, 0));
    note("fallocate", fallocate(-1, 0, 0, 1));
    printf("\n");
    return posix_fallocate(open("/tmp/room", O_CREAT | O_RDWR, 0644), 0, 4096);
}
