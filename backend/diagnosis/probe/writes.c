/* Marks the files and folders that a rank could not create. The sandbox refuses a write outside the
 * job's folders, and a program that does not check for that would leave its user guessing. */
#define _GNU_SOURCE
#undef _FORTIFY_SOURCE /* It would define open for itself. */
#include "probe.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MAX_MARKS = 20, MAX_PATH = 512 };

/* This must be called after a failure to create `path`. It leaves errno as it was. */
static void mark_refusal(const char *path) {
    static int marks;
    int error = errno;
    if (error != EROFS && error != ENOENT) {
        return;
    }

    int may_be_outside = path[0] == '/' || strstr(path, "..") || error == EROFS;
    char folder[MAX_PATH], line[2 * MAX_PATH];
    if (may_be_outside && marks < MAX_MARKS && !strchr(path, '\n') &&
        getcwd(folder, sizeof folder)) {
        marks++;
        snprintf(line, sizeof line, "unwritable %s\t%s", folder, path);
        mark(line, 0);
    }
    errno = error;
}

/* Returns the path that is to be opened for writing in place of `path`. A trial run of strict mode
 * works in a copy of the job's folder, and an absolute path would lead out of that to real results.
 * So the first run marks that it uses such a path, and then gets no trial runs. */
static const char *path_to_write(const char *path) {
    static const char *const NODES_OWN[] = {"/dev/", "/proc/", "/run/", "/sys/", "/tmp/"};
    static int is_marked;
    if (!path || path[0] != '/' || !getenv("SKEP_STRICT")) {
        return path;
    }
    for (size_t i = 0; i < sizeof NODES_OWN / sizeof *NODES_OWN; i++) {
        if (strncmp(path, NODES_OWN[i], strlen(NODES_OWN[i])) == 0) {
            return path;
        }
    }

    if (!is_marked) {
        is_marked = 1;
        mark("absolute", 0);
    }
    return getenv("SKEP_SENDER_ORDER") ? "/dev/null" : path;
}

/* The probe opens its marks as it loads, so `open` has been looked up before any signal handler
 * calls it. */
#define OPEN(name)                                                                    \
    int name(const char *path, int flags, ...) {                                      \
        static int (*real)(const char *, int, ...);                                   \
        if (!real)                                                                    \
            real = dlsym(RTLD_NEXT, #name);                                           \
        va_list rest;                                                                 \
        va_start(rest, flags);                                                        \
        int has_mode = (flags & O_CREAT) || (flags & O_TMPFILE) == O_TMPFILE;         \
        mode_t mode = has_mode ? va_arg(rest, mode_t) : 0;                            \
        va_end(rest);                                                                 \
        int64_t began = begin_file_call();                                            \
        int file = real(flags & O_ACCMODE ? path_to_write(path) : path, flags, mode); \
        end_file_call(began, file);                                                   \
        if (file < 0 && (flags & O_CREAT))                                            \
            mark_refusal(path);                                                       \
        return file;                                                                  \
    }
OPEN(open)
OPEN(open64)

#define FOPEN(name)                                                                 \
    FILE *name(const char *path, const char *mode) {                                \
        static FILE *(*real)(const char *, const char *);                           \
        if (!real)                                                                  \
            real = dlsym(RTLD_NEXT, #name);                                         \
        int64_t began = begin_file_call();                                          \
        FILE *file = real(strpbrk(mode, "wa+") ? path_to_write(path) : path, mode); \
        end_file_call(began, file ? fileno(file) : -1);                             \
        if (!file && mode[0] != 'r')                                                \
            mark_refusal(path);                                                     \
        return file;                                                                \
    }
FOPEN(fopen)
FOPEN(fopen64)

int mkdir(const char *path, mode_t mode) {
    static int (*real)(const char *, mode_t);
    if (!real) {
        real = dlsym(RTLD_NEXT, "mkdir");
    }
    int status = real(path, mode);
    if (status < 0) {
        mark_refusal(path);
    }
    return status;
}
