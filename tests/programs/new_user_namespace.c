/* Tries each way of making a user namespace, and prints those that work. */
#define _GNU_SOURCE
#include <linux/sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

static void report(const char *call, long child) {
    if (child == 0)
        _exit(0);
    printf("%s %s\n", call, child > 0 ? "works" : "is refused");
}

int main(void) {
    struct clone_args arguments = {.flags = CLONE_NEWUSER, .exit_signal = SIGCHLD};
    report("clone", syscall(SYS_clone, CLONE_NEWUSER | SIGCHLD, 0, 0, 0, 0));
    report("clone3", syscall(SYS_clone3, &arguments, sizeof arguments));
    printf("unshare %s\n", syscall(SYS_unshare, CLONE_NEWUSER) == 0 ? "works" : "is refused");
}
