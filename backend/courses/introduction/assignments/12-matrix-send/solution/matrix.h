/* The parts of the matrix exercises that need no MPI. You do not need to change this file.
 *
 * A matrix has n columns, and is stored row after row. So row i starts at index i * n, and a block
 * of rows is one stretch of memory. */
#ifndef MATRIX_H
#define MATRIX_H

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

/* Returns a matrix of zeros, which the caller frees. */
static inline double *new_matrix(int rows, int n) {
    /* The spare element gives even a block of no rows an address. */
    double *matrix = calloc((size_t)rows * n + 1, sizeof(double));
    if (matrix == NULL) {
        fprintf(stderr, "There is no memory for a matrix of %d by %d.\n", rows, n);
        exit(1);
    }
    return matrix;
}

/* Fills A and B with whole numbers from 0 to 9, which depend on the seed. */
static inline void fill_matrices(double *a, double *b, int n, uint32_t seed) {
    for (int i = 0; i < n * n; i++) {
        seed = seed * 1664525u + 1013904223u;
        a[i] = (seed >> 20) % 10;
        b[i] = (seed >> 8) % 10;
    }
}

/* Returns the first row of a rank's block. The blocks' heights differ by 1 at most. */
static inline int first_row(int rank, int n, int size) {
    return rank * n / size;
}

/* Returns the number of rows in a rank's block. */
static inline int row_count(int rank, int n, int size) {
    return first_row(rank + 1, n, size) - first_row(rank, n, size);
}

/* Multiplies a block of A's rows by all of B. The same block of C must hold zeros before. */
static inline void multiply_rows(const double *a, const double *b, double *c, int rows, int n) {
    /* B is used a strip at a time, so that the strip stays in the processor's cache. */
    const int strip = 16;
    for (int top = 0; top < n; top += strip)
        for (int i = 0; i < rows; i++)
            for (int k = top; k < top + strip && k < n; k++) {
                double factor = a[i * n + k];
                for (int j = 0; j < n; j++)
                    c[i * n + j] += factor * b[k * n + j];
            }
}

/* Prints a number that depends on every element of C, and on its place. */
static inline void print_checksum(const double *c, int n) {
    uint32_t checksum = 0;
    for (int i = 0; i < n * n; i++)
        checksum = (checksum ^ (uint32_t)c[i]) * 16777619u;
    printf("Checksum of the %d x %d product: %lu\n", n, n, (unsigned long)checksum);
}

#endif
