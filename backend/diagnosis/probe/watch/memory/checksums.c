/* Takes checksums. A fault while it reads ends the reading, and not the rank. */
#include "checksums.h"
#include <setjmp.h>
#include <signal.h>
#include <sys/syscall.h>
#include <unistd.h>

/* A sample consists of pieces of this many bytes. */
enum { PIECE = 64 };

/* The sanitizer watches memcpy, so memory is read through this type. */
typedef uint64_t __attribute__((may_alias, aligned(1))) Chunk;

static uint64_t hash_bytes(uint64_t hash, Word address, Number length) {
    const Chunk *chunks = (const Chunk *)address;
    Number whole = length / sizeof(Chunk);
    Number i = 0;
    if (whole >= 4) {
        /* The processor works on four independent hashes at once. */
        uint64_t lanes[4] = {hash, hash + 1, hash + 2, hash + 3};
        for (; i + 4 <= whole; i += 4) {
#pragma GCC unroll 4
            for (int lane = 0; lane < 4; lane++) {
                lanes[lane] = mix(lanes[lane], chunks[i + lane]);
            }
        }
        hash = mix(mix(mix(mix(SEED, lanes[0]), lanes[1]), lanes[2]), lanes[3]);
    }
    for (; i < whole; i++) {
        hash = mix(hash, chunks[i]);
    }

    uint64_t rest = 0;
    for (Number byte = whole * sizeof(Chunk); byte < length; byte++) {
        rest = rest << 8 | ((const unsigned char *)address)[byte];
    }
    return mix(hash, rest);
}

/* Half of the allowance goes to the edges of a long run, and half to pieces between them. */
static uint64_t hash_run(uint64_t hash, Run run, Number allowance) {
    if (run.length <= allowance) {
        return hash_bytes(hash, run.offset, run.length);
    }
    Number edge = allowance / 4;
    hash = hash_bytes(hash, run.offset, edge);
    hash = hash_bytes(hash, run.offset + run.length - edge, edge);

    Number pieces = allowance / 2 / PIECE;
    for (Number piece = 0; piece < pieces; piece++) {
        hash = hash_bytes(hash, run.offset + run.length / pieces * piece, PIECE);
    }
    return hash;
}

static __attribute__((noinline)) uint64_t hash_footprint(const Footprint *footprint,
                                                         Number allowance) {
    enum { BYTES_PER_RUN = 32 };

    if (!footprint->layout) {
        return hash_run(SEED, run_at(footprint, 0), allowance);
    }
    Number runs = run_count_of(footprint);
    Number stride = (runs - 1) / (allowance / BYTES_PER_RUN) + 1;
    Number share = allowance / ((runs - 1) / stride + 1);
    uint64_t hash = SEED;
    for (Number i = 0; i < runs - 1; i += stride) {
        hash = hash_run(hash, run_at(footprint, i), share);
    }
    return hash_run(hash, run_at(footprint, runs - 1), share);
}

static THREAD_LOCAL sigjmp_buf *volatile escape;

void watch_on_fault(void) {
    if (escape) {
        siglongjmp(*escape, 1);
    }
}

/* The kernel ends a process whose thread faults while it blocks the signal. The system call is made
 * directly, since a sanitizer would check the library's function. */
static bool can_survive_fault(void) {
    uint64_t blocked = 0;
    return catches_faults &&
           syscall(SYS_rt_sigprocmask, SIG_BLOCK, NULL, &blocked, sizeof blocked) == 0 &&
           !(blocked >> (SIGSEGV - 1) & 1);
}

__attribute__((noinline)) uint64_t checksum_of(const Footprint *footprint, Number allowance) {
    if (!can_survive_fault()) {
        return NOT_SUMMED;
    }
    sigjmp_buf here;
    if (sigsetjmp(here, false)) {
        escape = NULL;
        return UNREADABLE;
    }
    escape = &here;
    atomic_signal_fence(memory_order_seq_cst);
    volatile uint64_t hash = hash_footprint(footprint, allowance);
    escape = NULL;
    return hash > UNREADABLE ? hash : SEED;
}
