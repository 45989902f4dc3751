/* Moves bodies that pull on each other. Each pair is worked out once, so the first bodies cost far more than the
 * last, and equal shares would leave ranks idle. Instead rank 0 hands out small tasks to whichever rank is free. */
#include <math.h>
#include <mpi.h>
#include <stdio.h>
#include <string.h>

enum { BODIES = 3000, TASK_BODIES = 50, STEPS = 20, NO_MORE = -1 };
static const double TIME_STEP = 0.01, SOFTENING = 0.01;
static double place[BODIES][2], speed[BODIES][2], pull[BODIES][2];

/* Adds the pulls between the task's bodies and all later ones. */
static void work_on(int first) {
    for (int i = first; i < first + TASK_BODIES; i++)
        for (int j = i + 1; j < BODIES; j++) {
            double dx = place[j][0] - place[i][0];
            double dy = place[j][1] - place[i][1];
            double square = dx * dx + dy * dy + SOFTENING;
            double strength = 1 / (BODIES * square * sqrt(square));
            pull[i][0] += dx * strength;
            pull[i][1] += dy * strength;
            pull[j][0] -= dx * strength;
            pull[j][1] -= dy * strength;
        }
}

/* Answers each empty message with the next task. Every worker is told once that there are no more. */
static void hand_out(int workers) {
    for (int next = 0; workers > 0; next += TASK_BODIES) {
        MPI_Status asker;
        int task = next < BODIES ? next : NO_MORE;
        MPI_Recv(NULL, 0, MPI_INT, MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, &asker);
        MPI_Send(&task, 1, MPI_INT, asker.MPI_SOURCE, 0, MPI_COMM_WORLD);
        if (task == NO_MORE)
            workers--;
    }
}

/* Asks rank 0 for tasks until there are no more. Returns how many it got. */
static int ask_for_work(void) {
    for (int tasks = 0;; tasks++) {
        int task;
        MPI_Sendrecv(NULL, 0, MPI_INT, 0, 0, &task, 1, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        if (task == NO_MORE)
            return tasks;
        work_on(task);
    }
}

static void work_alone(void) {
    memset(pull, 0, sizeof pull);
    for (int first = 0; first < BODIES; first += TASK_BODIES)
        work_on(first);
}

int main(int argc, char **argv) {
    static double shared[BODIES][2];
    int rank, size, tasks = 0, is_wrong = 0;

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    /* The bodies start in a spiral, like the seeds of a sunflower. */
    for (int i = 0; i < BODIES; i++) {
        place[i][0] = sqrt((double)i / BODIES) * cos(2.4 * i);
        place[i][1] = sqrt((double)i / BODIES) * sin(2.4 * i);
    }

    for (int step = 0; step < STEPS; step++) {
        for (int i = 0; i < BODIES; i++)
            for (int axis = 0; axis < 2; axis++) {
                speed[i][axis] += shared[i][axis] * TIME_STEP;
                place[i][axis] += speed[i][axis] * TIME_STEP;
                pull[i][axis] = 0;
            }
        if (size == 1)
            work_alone();
        else if (rank == 0)
            hand_out(size - 1);
        else
            tasks += ask_for_work();
        MPI_Allreduce(pull, shared, 2 * BODIES, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    }

    if (rank == 0) {
        /* One rank alone must find the same pulls for the last step. */
        work_alone();
        for (int i = 0; i < BODIES; i++)
            is_wrong |= !(hypot(pull[i][0] - shared[i][0], pull[i][1] - shared[i][1]) < 1e-9);
        printf("The pulls after %d steps: %s\n", STEPS, is_wrong ? "WRONG" : "correct");
    } else {
        printf("Rank %d did %d tasks\n", rank, tasks);
    }

    MPI_Finalize();
    return is_wrong;
}
