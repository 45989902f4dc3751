/* A stand-in for NVIDIA's libcuda.so.1. Like the real one, it needs the control devices and a part
 * of /sys, and counts only the cards that it can open. */
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

enum { SUCCESS = 0, OPERATING_SYSTEM = 304, UNKNOWN = 999 };

static int opens(const char *path) {
    int file = open(path, O_RDWR);
    return file >= 0 && close(file) == 0;
}

int cuInit(unsigned flags) {
    if (flags != 0 || !opens("/dev/nvidiactl") || !opens("/dev/nvidia-uvm")) return UNKNOWN;
    return access("/sys/devices/virtual", R_OK) == 0 ? SUCCESS : OPERATING_SYSTEM;
}

int cuDeviceGetCount(int *count) {
    *count = 0;
    for (int minor = 0; minor < 8; minor++) {
        char path[32];
        snprintf(path, sizeof path, "/dev/nvidia%d", minor);
        *count += opens(path);
    }
    return SUCCESS;
}
