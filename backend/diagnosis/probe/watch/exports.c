/* These are the symbols that stand in for MPI's own. Each is here under its PMPI name too, since
 * some Fortran bindings call only that. */
#include "checks/allocators.h"
#include "polls.h"
#include "windows/windows.h"

/* EACH_n(PARAMETER) declares n parameters, and EACH_n(ARGUMENT) passes them on. */
#define EACH_1(as) as(a)
#define EACH_2(as) EACH_1(as), as(b)
#define EACH_3(as) EACH_2(as), as(c)
#define EACH_4(as) EACH_3(as), as(d)
#define EACH_5(as) EACH_4(as), as(e)
#define EACH_6(as) EACH_5(as), as(f)
#define EACH_7(as) EACH_6(as), as(g)
#define EACH_8(as) EACH_7(as), as(h)
#define EACH_9(as) EACH_8(as), as(i)
#define EACH_10(as) EACH_9(as), as(j)
#define EACH_11(as) EACH_10(as), as(k)
#define EACH_12(as) EACH_11(as), as(l)
#define EACH_13(as) EACH_12(as), as(m)
#define EACH_14(as) EACH_13(as), as(n)
#define EACH_15(as) EACH_14(as), as(o)
#define EACH_16(as) EACH_15(as), as(p)
#define PARAMETER(name) Word name
#define ARGUMENT(name) name

/* Defines a function that packs its arguments into a Call, and dispatches that. */
#define EXPORT(exported, function, arity, has_large_counts)                                     \
    int exported(EACH_##arity(PARAMETER)) {                                                     \
        static Symbol symbol = {#exported, &function, has_large_counts, arity > 7, NULL, NULL}; \
        const Word args[] = {EACH_##arity(ARGUMENT)};                                           \
        Call call;                                                                              \
        call.symbol = &symbol;                                                                  \
        call.caller = __builtin_return_address(0);                                              \
        __builtin_memcpy(call.args, args, sizeof args);                                         \
        return dispatch(&call);                                                                 \
    }

/* Defines a test, which first tries the fast path of polls.h. */
#define EXPORT_TEST(exported, function, arity, which)                                         \
    static Symbol exported##_symbol = {#exported, &function};                                 \
    static __attribute__((noinline)) int exported##_dispatch(EACH_##arity(PARAMETER),         \
                                                             const void *caller) {            \
        return dispatch(                                                                      \
            &(Call){&exported##_symbol, .caller = caller, .args = {EACH_##arity(ARGUMENT)}}); \
    }                                                                                         \
    int exported(EACH_##arity(PARAMETER)) {                                                   \
        const void *caller = __builtin_return_address(0);                                     \
        Word args[5] = {EACH_##arity(ARGUMENT)};                                              \
        const CallSite *site = repeated_site(&exported##_symbol, caller, which, args);        \
        return site ? test_quickly(&exported##_symbol, site, which, arity, args)              \
                    : exported##_dispatch(EACH_##arity(ARGUMENT), caller);                    \
    }

/* A Fortran binding calls the C function, which would take the binding for its caller. Sixteen
 * words cover the most arguments that any has, with the hidden lengths of its strings. */
typedef void Binding(EACH_16(PARAMETER));

#define BINDING(exported)                                                          \
    void exported(EACH_16(PARAMETER)) {                                            \
        static Binding *real;                                                      \
        const void *outer = fortran_caller, *caller = __builtin_return_address(0); \
        if (!real)                                                                 \
            real = find_real(#exported, caller);                                   \
        fortran_caller = outer ? outer : caller;                                   \
        real(EACH_16(ARGUMENT));                                                   \
        fortran_caller = outer;                                                    \
    }

#define BINDINGS(name) BINDING(mpi_##name##_) BINDING(mpi_##name##_f08_)

#define IN_C(Name, arity, handler, traits)                               \
    static const Function Name = {"MPI_" #Name, arity, handler, traits}; \
    EXPORT(MPI_##Name, Name, arity, false)                               \
    EXPORT(PMPI_##Name, Name, arity, false)

#define PLAIN(Name, name, arity, handler, traits) IN_C(Name, arity, handler, traits) BINDINGS(name)

#define TEST(Name, name, arity, handler, which)                     \
    static const Function Name = {"MPI_" #Name, arity, handler, 0}; \
    EXPORT_TEST(MPI_##Name, Name, arity, which)                     \
    EXPORT_TEST(PMPI_##Name, Name, arity, which)                    \
    BINDINGS(name)

/* Some programs use the large forms if they find them, so they are here only for the MPI that has
 * them. */
#ifdef OPEN_MPI
#define COUNTED(Name, name, ...) PLAIN(Name, name, __VA_ARGS__) BINDING(mpi_##name##_f08ts_)
#else
#define COUNTED(Name, name, arity, handler, traits) \
    PLAIN(Name, name, arity, handler, traits)       \
    BINDING(mpi_##name##_f08ts_)                    \
    EXPORT(MPI_##Name##_c, Name, arity, true)       \
    EXPORT(PMPI_##Name##_c, Name, arity, true)
#endif

#include "functions.h"
#include "local_functions.h"

BINDINGS(finalize)

/* The bindings have further names for these functions, which take a buffer or a C pointer. */
BINDING(mpi_win_allocate_cptr_)
BINDING(mpi_win_allocate_shared_cptr_)
BINDING(mpi_win_attach_f08ts_)
BINDING(mpi_win_detach_f08ts_)
BINDING(mpi_fetch_and_op_f08ts_)
BINDING(mpi_compare_and_swap_f08ts_)
