/* Keeps a failing rank alive until the watcher has read its variables.
 *
 * This runs in a signal handler, after any damage, so it takes no lock and no memory. */
#include "registers.h"
#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <time.h>
#include <ucontext.h>
#include <unistd.h>

enum { MAX_WAIT_MS = 1500 };

/* The function that crashed may keep a variable in any register. */
static void save_context(FrameRegisters *saved, const ucontext_t *context) {
#ifdef __x86_64__
    static const int IN_DWARF_ORDER[] = {REG_RAX, REG_RDX, REG_RCX, REG_RBX, REG_RSI, REG_RDI,
                                         REG_RBP, REG_RSP, REG_R8,  REG_R9,  REG_R10, REG_R11,
                                         REG_R12, REG_R13, REG_R14, REG_R15};

    enum { FIRST_XMM = 17 };

    const mcontext_t *machine = &context->uc_mcontext;
    saved->known = machine->fpregs ? 0xffff | (Number)0xffff << FIRST_XMM : 0xffff;
    saved->pc = machine->gregs[REG_RIP];
    for (int i = 0; i < 16; i++) {
        saved->values[i] = machine->gregs[IN_DWARF_ORDER[i]];
        if (machine->fpregs) {
            const uint32_t *xmm = machine->fpregs->_xmm[i].element;
            saved->values[FIRST_XMM + i] = (uint64_t)xmm[1] << 32 | xmm[0];
        }
    }
#else
    (void)saved;
    (void)context;
#endif
}

static Number milliseconds(void) {
    return read_clock(CLOCK_MONOTONIC) / 1000000;
}

/* A connection that says nothing asks the watcher to look for failing ranks. The watcher closes it
 * when it has read them. */
static void wait_for_watcher(Number deadline) {
    static struct sockaddr_un address = {.sun_family = AF_UNIX};
    const char *path = getenv("SKEP_WATCHER");
    if (!path || strlen(path) >= sizeof address.sun_path) {
        return;
    }
    strcpy(address.sun_path, path);

    struct pollfd watcher = {
        .fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0), .events = POLLIN};
    if (connect(watcher.fd, (struct sockaddr *)&address, sizeof address) == 0 &&
        shutdown(watcher.fd, SHUT_WR) == 0) {
        Number left = deadline - milliseconds();
        while (left > 0 && poll(&watcher, 1, left) < 0 && errno == EINTR) {
            left = deadline - milliseconds();
        }
    }
    close(watcher.fd);
}

int watch_failure(const void *context) {
    if (!record) {
        return 0;
    }
    Number began = milliseconds();
    if (context) {
        save_context(&record->failure_registers, context);
    } else {
        save_registers(&record->failure_registers);
    }
    atomic_thread_fence(memory_order_release);
    record->header.is_failing = true;
    wait_for_watcher(began + MAX_WAIT_MS);
    record->header.is_failing = false;
    return milliseconds() - began;
}
