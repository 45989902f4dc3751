/* Uses more and more of one thing, up to a bound that is harmless, and then waits to be stopped. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static char block[1 << 20];

int main(int argc, char **argv) {
    const char *way = argv[1];
    memset(block, '\n', sizeof block);
    if (!strcmp(way, "forks")) {
        for (int tries = 0; tries < 1500; tries++)
            if (fork() == 0)
                break;
    } else if (!strcmp(way, "memory")) {
        for (int taken = 0; taken < 400; taken++)
            memset(malloc(sizeof block), 1, sizeof block);
    } else if (!strcmp(way, "output")) {
        for (int line = 0; line < 20000; line++)
            printf("%04000d\n", line);
    } else if (!strcmp(way, "files")) {
        for (int made = 0; made < 35000; made++) {
            sprintf(block, "file-%d", made);
            close(creat(block, 0644));
            if (made % 100 == 0)
                usleep(2000);
        }
    } else {
        int file = creat("large", 0644);
        if (!strcmp(way, "deleted"))
            unlink("large");
        for (int written = 0; written < 150 && write(file, block, sizeof block) > 0; written++)
            usleep(20000);
    }
    sleep(80);
    return 0;
}
