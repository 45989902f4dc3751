/* Heat spreads over a plate whose opposite edges are joined. Each rank has a band of rows, and swaps its outer
 * rows with its neighbours at every step. Rank 0 writes pictures, which appear while the job runs. */
#include <math.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

enum { SIDE = 240, PICTURES = 8 };
/* A band lies in rows 1 to `rows`. Rows 0 and rows + 1 are copies of the neighbours'. */
static double bands[2][SIDE + 2][SIDE], plate[SIDE][SIDE];

static double heat_at_start(int y, int x) {
    return hypot(y - 80, x - 70) < 36 || hypot(y - 160, x - 170) < 48 || (abs(y - 50) < 8 && x > 140 && x < 220);
}

/* From black through red and yellow to white, in the plainest of image formats. */
static void write_picture(int number) {
    char name[32];
    snprintf(name, sizeof name, "heat-%d.ppm", number);
    FILE *file = fopen(name, "wb");
    if (!file)
        return;
    fprintf(file, "P6 %d %d 255\n", SIDE, SIDE);
    for (int y = 0; y < SIDE; y++)
        for (int x = 0; x < SIDE; x++)
            for (int colour = 0; colour < 3; colour++)
                fputc((int)(255 * fmin(1, fmax(0, 3 * plate[y][x] - colour))), file);
    fclose(file);
}

int main(int argc, char **argv) {
    int rank, size, is_wrong = 0;

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    if (size > SIDE) {
        fprintf(stderr, "Each rank needs a row, so it can use at most %d.\n", SIDE);
        MPI_Abort(MPI_COMM_WORLD, 1);
    }
    int steps = argc > 1 ? atoi(argv[1]) : 15000, counts[SIDE] = {0}, starts[SIDE] = {0};
    for (int each = 0; each < size; each++) {
        starts[each] = each * SIDE / size * SIDE;
        counts[each] = (each + 1) * SIDE / size * SIDE - starts[each];
    }
    int rows = counts[rank] / SIDE, above = (rank + size - 1) % size, below = (rank + 1) % size;
    double(*now)[SIDE] = bands[0], (*next)[SIDE] = bands[1];
    for (int y = 1; y <= rows; y++)
        for (int x = 0; x < SIDE; x++)
            now[y][x] = heat_at_start(starts[rank] / SIDE + y - 1, x);

    for (int picture = 1; picture <= PICTURES; picture++) {
        for (int step = 0; step < steps; step++) {
            MPI_Sendrecv(now[1], SIDE, MPI_DOUBLE, above, 0, now[rows + 1], SIDE, MPI_DOUBLE, below, 0, MPI_COMM_WORLD,
                         MPI_STATUS_IGNORE);
            MPI_Sendrecv(now[rows], SIDE, MPI_DOUBLE, below, 1, now[0], SIDE, MPI_DOUBLE, above, 1, MPI_COMM_WORLD,
                         MPI_STATUS_IGNORE);
            for (int y = 1; y <= rows; y++)
                for (int x = 0; x < SIDE; x++) {
                    double around = now[y - 1][x] + now[y + 1][x] + now[y][x ? x - 1 : SIDE - 1] + now[y][x + 1 < SIDE ? x + 1 : 0];
                    next[y][x] = now[y][x] + 0.004 * (around - 4 * now[y][x]);
                }
            double(*spare)[SIDE] = now;
            now = next, next = spare;
        }
        MPI_Gatherv(now[1], counts[rank], MPI_DOUBLE, plate, counts, starts, MPI_DOUBLE, 0, MPI_COMM_WORLD);
        if (rank == 0) {
            write_picture(picture);
            printf("Picture %d of %d\n", picture, PICTURES);
        }
    }

    if (rank == 0) {
        /* Heat only moves, so none may be lost between the bands. */
        double change = 0;
        for (int y = 0; y < SIDE; y++)
            for (int x = 0; x < SIDE; x++)
                change += plate[y][x] - heat_at_start(y, x);
        is_wrong = !(fabs(change) < 1e-6);
        printf("The total heat changed by %.1e: %s\n", change, is_wrong ? "WRONG" : "correct");
    }

    MPI_Finalize();
    return is_wrong;
}
