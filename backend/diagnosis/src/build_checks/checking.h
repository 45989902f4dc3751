/* This stands in for mpi.h in the compile that only checks. It passes each buffer through
 * skep_buffer, so that the compiler's dump shows the buffer's type, its room and its words in the
 * source. header.rs defines the codes of the elements before this text, and adds a macro for each
 * MPI function after it. */
#include_next <mpi.h>

#ifdef __cplusplus
extern "C" {
#endif
void *skep_buffer(const volatile void *address, int element, __SIZE_TYPE__ room, const char *words)
    __attribute__((const, nothrow));
void skep_constant(const char *name, ...);
#ifdef __cplusplus
}
#endif

#ifdef __cplusplus
extern "C++" {
/* A std::vector or a std::string keeps its elements elsewhere. */
template <class T> char (&skep_container(char (*)[sizeof(((T *)0)->capacity(), ((T *)0)->data())]))[2];
template <class T> char (&skep_container(...))[1];

template <class T> struct skep_element {
    enum { code = sizeof(skep_container<T>(0)) == 2 ? SKEP_CONTAINER : SKEP_OTHER };
};
template <class T> struct skep_element<T *> { enum { code = SKEP_POINTER }; };
template <class T, __SIZE_TYPE__ n> struct skep_element<T[n]> : skep_element<T> {};
#define SKEP_SPECIALIZE(type, number) \
    template <> struct skep_element<type> { enum { code = number }; };
#define SKEP_BOOL bool
SKEP_ELEMENTS(SKEP_SPECIALIZE)

template <class T> char (&skep_code(const volatile T *))[skep_element<T>::code + 1];
char (&skep_code(...))[SKEP_OTHER + 1];
}
#define SKEP_BUFFER(x) skep_buffer(x, sizeof(skep_code(x)) - 1, __builtin_object_size((const void *)(x), 0), #x)

#else
struct skep_other { char unused; };
/* An enum is compatible with an integer type, but not with another enum. */
enum skep_unsigned { SKEP_UNSIGNED = 1 };
enum skep_signed { SKEP_SIGNED = -1 };

#define SKEP_BOOL _Bool
#define SKEP_HOLDS(p, type) __builtin_types_compatible_p(__typeof__(*p), type)
#define SKEP_IS_POINTER(x) (__builtin_classify_type(x) == __builtin_classify_type((char *)0))
#define SKEP_IS_ENUM(p) \
    (SKEP_HOLDS(p, unsigned) != SKEP_HOLDS(p, enum skep_unsigned) || SKEP_HOLDS(p, int) != SKEP_HOLDS(p, enum skep_signed))
/* A pointer to an array becomes a pointer to that array's first element. */
#define SKEP_PEEL(p) __builtin_choose_expr(SKEP_HOLDS(p, __typeof__((void)0, *p)), p, *p)
#define SKEP_CHOOSE(type, number) SKEP_HOLDS(skep_5, type) ? number:

#define SKEP_BUFFER(x) \
    __extension__({ \
        __auto_type skep_0 = (x); \
        __auto_type skep_1 = __builtin_choose_expr(SKEP_IS_POINTER(skep_0), skep_0, (void *)0); \
        __auto_type skep_2 = __builtin_choose_expr(SKEP_HOLDS(skep_1, void), (struct skep_other *)0, skep_1); \
        __auto_type skep_3 = SKEP_PEEL(skep_2); \
        __auto_type skep_4 = SKEP_PEEL(skep_3); \
        __auto_type skep_5 = SKEP_PEEL(skep_4); \
        skep_buffer((const void *)skep_0, \
                    SKEP_IS_ENUM(skep_5) ? SKEP_OTHER : SKEP_ELEMENTS(SKEP_CHOOSE) \
                    SKEP_IS_POINTER(*skep_5) && SKEP_HOLDS(skep_5, __typeof__((void)0, *skep_5)) ? SKEP_POINTER : SKEP_OTHER, \
                    __builtin_object_size((const void *)(x), 0), #x); \
    })
#endif

/* A call whose arguments have commas of their own, as in a compound literal, seems to have too
 * many. This picks the plain call for it, and the checked one for any other. */
#define SKEP_PICK(a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r, s, t, u, v, w, x, picked, ...) picked
