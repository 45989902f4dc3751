/* Marks the exception that ends a Python program: a line "exception TEXT 0", and then a line
 * "python LINE FUNCTION<tab>FILE 0" for each frame, the outermost first.
 *
 * An audit hook sees the exception however Python was started, and before the script is even
 * compiled. */
#define _GNU_SOURCE
#include "probe.h"
#include <dlfcn.h>
#include <fcntl.h>
#include <unistd.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef void Object;

/* The depth at which Python gives up a recursion is 1000, unless the program has changed it. */
enum { MAX_FRAMES = 2000 };

static struct {
    int (*PySys_AddAuditHook)(int (*)(const char *, Object *, void *), void *);
    Object *(*PyTuple_GetItem)(Object *, ptrdiff_t);
    Object *(*PyObject_GetAttrString)(Object *, const char *);
    Object *(*PyObject_Str)(Object *);
    const char *(*PyUnicode_AsUTF8AndSize)(Object *, ptrdiff_t *);
    void (*PyErr_Clear)(void);
} python;

/* Returns NULL if there is no such attribute. The program is about to end, so no reference is ever
 * given back. */
static Object *attribute(Object *object, const char *name) {
    Object *value = object ? python.PyObject_GetAttrString(object, name) : NULL;
    python.PyErr_Clear();
    return value;
}

static const char *text_of(Object *object) {
    Object *string = object ? python.PyObject_Str(object) : NULL;
    const char *text = string ? python.PyUnicode_AsUTF8AndSize(string, NULL) : NULL;
    python.PyErr_Clear();
    return text ? text : "";
}

static void mark_as_one_line(char *text) {
    for (char *end = strchr(text, '\n'); end; end = strchr(end, '\n')) {
        *end = ' ';
    }
    mark(text, 0);
}

static void mark_frame(Object *line_number, const char *function, Object *file) {
    char line[1500];
    snprintf(line, sizeof line, "python %d %.200s\t%.1200s", atoi(text_of(line_number)), function,
             text_of(file));
    mark_as_one_line(line);
}

static void mark_exception(Object *type, Object *exception, Object *traceback) {
    /* A syntax error has a place of its own, and its `msg` does not repeat that. */
    bool is_syntax_error = attribute(exception, "print_file_and_line") != NULL;
    const char *message = text_of(is_syntax_error ? attribute(exception, "msg") : exception);

    char line[500];
    snprintf(line, sizeof line, "exception %.80s%s%.300s", text_of(attribute(type, "__name__")),
             *message ? ": " : "", message);
    mark_as_one_line(line);

    for (int i = 0; i < MAX_FRAMES && attribute(traceback, "tb_lineno"); i++) {
        Object *code = attribute(attribute(traceback, "tb_frame"), "f_code");
        mark_frame(attribute(traceback, "tb_lineno"), text_of(attribute(code, "co_name")),
                   attribute(code, "co_filename"));
        traceback = attribute(traceback, "tb_next");
    }
    if (is_syntax_error) {
        mark_frame(attribute(exception, "lineno"), "", attribute(exception, "filename"));
    }
}

static int on_audit_event(const char *event, Object *arguments, void *unused) {
    enum { HOOK, TYPE, EXCEPTION, TRACEBACK };

    (void)unused;
    if (strcmp(event, "sys.excepthook") == 0 && is_the_rank()) {
        mark_exception(python.PyTuple_GetItem(arguments, TYPE),
                       python.PyTuple_GetItem(arguments, EXCEPTION),
                       python.PyTuple_GetItem(arguments, TRACEBACK));
    }
    return 0;
}

/* Python's development mode brings in a checking allocator once the hook has been added. That one
 * would abort the program when it frees the hook, whose memory came from another. */
static bool may_check_allocations(void) {
    const char *allocator = getenv("PYTHONMALLOC");
    if (getenv("PYTHONDEVMODE") || (allocator && strstr(allocator, "debug"))) {
        return true;
    }

    /* Each argument ends in a zero byte here, so "-X dev" has one in the middle. */
    char arguments[4096];
    int file = open("/proc/self/cmdline", O_RDONLY | O_CLOEXEC);
    ssize_t length = read(file, arguments, sizeof arguments);
    close(file);
    return length > 0 &&
           (memmem(arguments, length, "Xdev", 4) || memmem(arguments, length, "X\0dev", 5));
}

__attribute__((constructor)) static void on_load(void) {
#define FIND(name) (python.name = dlsym(RTLD_DEFAULT, #name))
    if (FIND(PySys_AddAuditHook) && FIND(PyTuple_GetItem) && FIND(PyObject_GetAttrString) &&
        FIND(PyObject_Str) && FIND(PyUnicode_AsUTF8AndSize) && FIND(PyErr_Clear) &&
        !may_check_allocations()) {
        python.PySys_AddAuditHook(on_audit_event, NULL);
    }
}
