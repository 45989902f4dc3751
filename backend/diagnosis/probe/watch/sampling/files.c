/* Times the calls that use regular files outside MPI. Fortran, C++ and Python call read and write,
 * but stdio has private versions of those, so its own functions are timed. */
#undef _FORTIFY_SOURCE /* It would define some of these functions for itself. */
#include "sampler.h"
#include <dlfcn.h>
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/uio.h>

enum { KNOWN_FILES = 1024, CALLS_PER_CHECK = 200, SLOW_CALL_NS = 20000 };

bool is_timing_files;
THREAD_LOCAL volatile bool is_in_file_call, has_used_file;

/* A descriptor's kind is remembered for a while, since asking costs more than a quick call. Its
 * number may have gone to another file, so a slow call always asks. */
static bool is_regular(int file, bool must_ask) {
    static struct {
        volatile bool is_regular;
        volatile uint8_t calls_left;
    } known[KNOWN_FILES];

    if (file < 0) {
        return false;
    }
    __typeof__(&known[0]) entry = &known[file % KNOWN_FILES];
    if (must_ask || entry->calls_left == 0) {
        int error = errno;
        struct stat info;
        entry->is_regular = fstat(file, &info) == 0 && S_ISREG(info.st_mode);
        entry->calls_left = CALLS_PER_CHECK;
        errno = error;
    }
    entry->calls_left--;
    return entry->is_regular;
}

int64_t begin_file_call(void) {
    if (!is_timing_files || depth) {
        return 0;
    }
    is_in_file_call = true;
    return now();
}

static void count_file_call(Number time) {
    has_used_file = true;
    add_atomically(&record->sampling.file_time, time);
}

void end_file_call(int64_t began, int file) {
    if (began) {
        Number time = now() - began;
        if (is_regular(file, time > SLOW_CALL_NS)) {
            count_file_call(time);
        }
        is_in_file_call = false;
    }
}

bool is_stream_function(const char *symbol) {
    static const char *const PREFIXES[] = {
        "fread", "fwrite", "fgetc", "fputc", "getc", "putc", "_gfortran_st_", "_gfortran_transfer_",
        /* These are the symbols of the streams in C++. */
        "_ZNSi", "_ZNSo", "_ZSt16__ostream_insert", "_ZSt4endl", "_ZSt7getline"};
    for (size_t i = 0; i < sizeof PREFIXES / sizeof *PREFIXES; i++) {
        if (strncmp(symbol, PREFIXES[i], strlen(PREFIXES[i])) == 0) {
            return true;
        }
    }
    return false;
}

static int file_of(const FILE *stream) {
    return stream ? stream->_fileno : -1;
}

/* A call that only copies to or from a stream's buffer is too quick to time, and is left to the
 * samples. */
static bool has_room(const FILE *stream, size_t bytes) {
    return stream && stream->_IO_write_end - stream->_IO_write_ptr > (ptrdiff_t)bytes;
}

static bool has_data(const FILE *stream, size_t bytes) {
    return stream && stream->_IO_read_end - stream->_IO_read_ptr > (ptrdiff_t)bytes;
}

/* Declares timed_NAME, which is exported as NAME, and the pointer real_NAME. That is looked up
 * early, since a later lookup would free the text that dlerror has returned. */
#define STAND_IN(Result, name, parameters)                       \
    static Result(*real_##name) parameters;                      \
    __attribute__((constructor)) static void find_##name(void) { \
        real_##name = dlsym(RTLD_NEXT, #name);                   \
    }                                                            \
    Result timed_##name parameters __asm__(#name);

#define TIMED_UNLESS(is_quick, Result, name, file, parameters, arguments) \
    STAND_IN(Result, name, parameters)                                    \
    Result timed_##name parameters {                                      \
        if (!real_##name)                                                 \
            find_##name();                                                \
        if (is_quick)                                                     \
            return real_##name arguments;                                 \
        int descriptor = file;                                            \
        Number began = begin_file_call();                                 \
        Result result = real_##name arguments;                            \
        end_file_call(began, descriptor);                                 \
        return result;                                                    \
    }

#define TIMED(...) TIMED_UNLESS(false, __VA_ARGS__)

/* Defines a function with variable arguments through the one that takes them as a list. */
#define FORWARDED(name, target, parameters, arguments) \
    int timed_##name parameters __asm__(#name);        \
    int timed_##name parameters {                      \
        va_list rest;                                  \
        va_start(rest, format);                        \
        int result = timed_##target arguments;         \
        va_end(rest);                                  \
        return result;                                 \
    }

// clang-format off
TIMED(ssize_t, pread, file, (int file, void *data, size_t size, off_t at), (file, data, size, at))
TIMED(ssize_t, pread64, file, (int file, void *data, size_t size, off64_t at),
      (file, data, size, at))
TIMED(ssize_t, pwrite, file, (int file, const void *data, size_t size, off_t at),
      (file, data, size, at))
TIMED(ssize_t, pwrite64, file, (int file, const void *data, size_t size, off64_t at),
      (file, data, size, at))
TIMED(ssize_t, readv, file, (int file, const struct iovec *parts, int count), (file, parts, count))
TIMED(ssize_t, writev, file, (int file, const struct iovec *parts, int count), (file, parts, count))
TIMED(int, fsync, file, (int file), (file))
TIMED(int, fdatasync, file, (int file), (file))

TIMED_UNLESS(has_data(stream, size * count), size_t, fread, file_of(stream),
             (void *data, size_t size, size_t count, FILE *stream), (data, size, count, stream))
TIMED_UNLESS(has_room(stream, size * count), size_t, fwrite, file_of(stream),
             (const void *data, size_t size, size_t count, FILE *stream),
             (data, size, count, stream))
TIMED(int, fflush, file_of(stream), (FILE *stream), (stream))
TIMED(int, fputs, file_of(stream), (const char *text, FILE *stream), (text, stream))
TIMED(char *, fgets, file_of(stream), (char *text, int size, FILE *stream), (text, size, stream))
TIMED(int, vfprintf, file_of(stream), (FILE *stream, const char *format, va_list rest),
      (stream, format, rest))
TIMED(int, __vfprintf_chk, file_of(stream),
      (FILE *stream, int level, const char *format, va_list rest), (stream, level, format, rest))
TIMED(int, __isoc99_vfscanf, file_of(stream), (FILE *stream, const char *format, va_list rest),
      (stream, format, rest))

FORWARDED(fprintf, vfprintf, (FILE *stream, const char *format, ...), (stream, format, rest))
FORWARDED(__fprintf_chk, __vfprintf_chk, (FILE *stream, int level, const char *format, ...),
          (stream, level, format, rest))
FORWARDED(__isoc99_fscanf, __isoc99_vfscanf, (FILE *stream, const char *format, ...),
          (stream, format, rest))
// clang-format on

/* Closing writes what is left, and afterwards the descriptor has no kind. */
STAND_IN(int, fclose, (FILE * stream))

int timed_fclose(FILE *stream) {
    if (!real_fclose) {
        find_fclose();
    }
    Number began = is_timing_files && is_regular(file_of(stream), true) ? begin_file_call() : 0;
    int result = real_fclose(stream);
    if (began) {
        count_file_call(now() - began);
        is_in_file_call = false;
    }
    return result;
}
