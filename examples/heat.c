/* Heat spreads over a plate whose opposite edges are joined. Each rank has a band of rows, and swaps its outer
 * rows with its neighbours at every step. Rank 0 writes pictures, which appear while the job runs. */
#include <math.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

enum { SIDE = 240, PICTURES = 8 };
/* A band lies in rows 1 to `rows`. Row 0 and row `rows + 1` are copies of the neighbours' outer rows. */
static double bands[2][SIDE + 2][SIDE], plate[SIDE][SIDE];

/* At the start, two discs and a bar are hot, and the rest of the plate is cold. */
static double heat_at_start(int y, int x) {
    return hypot(y - 80, x - 70) < 36 || hypot(y - 160, x - 170) < 48 || (abs(y - 50) < 8 && x > 140 && x < 220);
}

/* Writes the plate as a PPM image. Rising heat goes from black through red and yellow to white. */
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

/* Each rank sends its outer rows to its neighbours, and receives theirs. */
static void swap_edges(double band[][SIDE], int rows, int above, int below) {
    MPI_Sendrecv(band[1], SIDE, MPI_DOUBLE, above, 0, band[rows + 1], SIDE, MPI_DOUBLE, below, 0, MPI_COMM_WORLD,
                 MPI_STATUS_IGNORE);
    MPI_Sendrecv(band[rows], SIDE, MPI_DOUBLE, below, 1, band[0], SIDE, MPI_DOUBLE, above, 1, MPI_COMM_WORLD,
                 MPI_STATUS_IGNORE);
}

/* Moves each cell's heat a little towards that of the four cells around it. */
static void spread(double now[][SIDE], double next[][SIDE], int rows) {
    for (int y = 1; y <= rows; y++)
        for (int x = 0; x < SIDE; x++) {
            int left = x > 0 ? x - 1 : SIDE - 1;
            int right = x + 1 < SIDE ? x + 1 : 0;
            double around = now[y - 1][x] + now[y + 1][x] + now[y][left] + now[y][right];
            next[y][x] = now[y][x] + 0.004 * (around - 4 * now[y][x]);
        }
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
    int steps = argc > 1 ? atoi(argv[1]) : 15000;

    /* These say how many cells each rank's band has, and where in the plate it begins. */
    int counts[SIDE] = {0}, starts[SIDE] = {0};
    for (int each = 0; each < size; each++) {
        starts[each] = each * SIDE / size * SIDE;
        counts[each] = (each + 1) * SIDE / size * SIDE - starts[each];
    }
    int rows = counts[rank] / SIDE;
    int above = (rank + size - 1) % size;
    int below = (rank + 1) % size;

    double(*now)[SIDE] = bands[0];
    double(*next)[SIDE] = bands[1];
    for (int y = 1; y <= rows; y++)
        for (int x = 0; x < SIDE; x++)
            now[y][x] = heat_at_start(starts[rank] / SIDE + y - 1, x);

    for (int picture = 1; picture <= PICTURES; picture++) {
        for (int step = 0; step < steps; step++) {
            swap_edges(now, rows, above, below);
            spread(now, next, rows);

            /* The new band becomes the present one, and the old one is written over in the next step. */
            double(*old)[SIDE] = now;
            now = next;
            next = old;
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
