/* Has the kernel copy the rank's own memory, so that a wrong address gives an error and no crash.
 */
#include "copies.h"
#include <errno.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

/* The system call is made directly, since a sanitizer would check the library's function. */
size_t copy_readable(void *to, Word from, size_t bytes) {
    int saved_errno = errno;
    struct iovec local = {to, bytes};
    struct iovec remote = {(void *)from, bytes};
    long copied = syscall(SYS_process_vm_readv, getpid(), &local, 1, &remote, 1, 0);
    errno = saved_errno;
    return copied > 0 ? copied : 0;
}
