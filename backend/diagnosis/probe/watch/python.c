/* Finds the line of Python from which mpi4py was called. It uses only Python's stable interface. */
#include "watch.h"
#include <dlfcn.h>

static struct {
    int (*Py_IsInitialized)(void);
    int (*PyGILState_Ensure)(void);
    void (*PyGILState_Release)(int);
    void *(*PyErr_Occurred)(void);
    void *(*PyEval_GetFrame)(void);
    int (*PyFrame_GetLineNumber)(void *);
    void *(*PyFrame_GetCode)(void *);
    void *(*PyObject_GetAttrString)(void *, const char *);
    const char *(*PyUnicode_AsUTF8AndSize)(void *, ptrdiff_t *);
    void (*PyErr_Clear)(void);
    void (*Py_DecRef)(void *);
} python;

static bool find_python(void) {
#define FIND(name) (python.name = dlsym(RTLD_DEFAULT, #name))
    return python.Py_DecRef ||
           (FIND(Py_IsInitialized) && FIND(PyGILState_Ensure) && FIND(PyGILState_Release) &&
            FIND(PyErr_Occurred) && FIND(PyEval_GetFrame) && FIND(PyFrame_GetLineNumber) &&
            FIND(PyFrame_GetCode) && FIND(PyObject_GetAttrString) &&
            FIND(PyUnicode_AsUTF8AndSize) && FIND(PyErr_Clear) && FIND(Py_DecRef));
}

static CallSite *site_of_frame(void *frame, const Function *function) {
    void *code = python.PyFrame_GetCode(frame);
    int line = python.PyFrame_GetLineNumber(frame);
    CallSite *site = line > 0 ? known_site(function, code, line) : NULL;
    if (!site && line > 0) {
        void *name = python.PyObject_GetAttrString(code, "co_filename");
        const char *file = name ? python.PyUnicode_AsUTF8AndSize(name, NULL) : NULL;
        python.PyErr_Clear();
        site = file ? add_site(function, code, line, file, 0) : NULL;
        python.Py_DecRef(name);
        /* The reference to the code is kept, so that no other code gets its address. */
        if (site && site->key == code) {
            return site;
        }
    }
    python.Py_DecRef(code);
    return site;
}

COLD CallSite *python_site(const Function *function) {
    if (!find_python() || !python.Py_IsInitialized()) {
        return NULL;
    }
    int gil_state = python.PyGILState_Ensure();
    void *frame = python.PyErr_Occurred() ? NULL : python.PyEval_GetFrame();
    CallSite *site = frame ? site_of_frame(frame, function) : NULL;
    python.PyGILState_Release(gil_state);
    return site;
}
