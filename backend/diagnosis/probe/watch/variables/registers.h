/* Publishes a thread's registers, from which the watcher finds its frames and their variables. */
#pragma once
#include "../watch.h"
#pragma GCC visibility push(hidden)

/* Saves the registers that a function keeps for its caller. They describe the stack for as long as
 * the function that this is inlined into has not returned. The indices are DWARF's numbers. */
static inline __attribute__((always_inline)) void save_registers(FrameRegisters *saved) {
#ifdef __x86_64__
    Number *values = saved->values;
    __asm__ volatile("lea 0(%%rip), %%rax; mov %%rax, %0; mov %%rbx, %1; mov %%rbp, %2;"
                     "mov %%rsp, %3; mov %%r12, %4; mov %%r13, %5; mov %%r14, %6; mov %%r15, %7"
                     : "=m"(saved->pc), "=m"(values[3]), "=m"(values[6]), "=m"(values[7]),
                       "=m"(values[12]), "=m"(values[13]), "=m"(values[14]), "=m"(values[15])
                     :
                     : "rax");
    saved->known = 1 << 3 | 1 << 6 | 1 << 7 | 0xf << 12;
#else
    (void)saved;
#endif
}

#pragma GCC visibility pop
