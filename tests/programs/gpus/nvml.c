/* A stand-in for NVIDIA's libnvidia-ml.so.1, with only the functions that every driver has.
 *
 * It has three cards, whose device files are not numbered as the cards are. Card 1 is busy and the
 * others are idle. Files in the folder STATE make card 2 vanish, and make the driver hang. */
#include <stdio.h>
#include <unistd.h>

enum { SUCCESS = 0, INVALID_ARGUMENT = 2, GPU_IS_LOST = 15 };

struct card {
    unsigned index, minor, busy_percent;
};
struct utilization {
    unsigned gpu, memory;
};
struct memory {
    unsigned long long total, free, used;
};

static struct card cards[] = {{0, 1, 0}, {1, 2, 80}, {2, 0, 0}};

int nvmlInit_v2(void) { return SUCCESS; }

int nvmlDeviceGetCount_v2(unsigned *count) {
    while (access(STATE "/hang", F_OK) == 0) usleep(100000);
    *count = 3;
    return SUCCESS;
}

int nvmlDeviceGetHandleByIndex_v2(unsigned index, struct card **card) {
    if (index > 2) return INVALID_ARGUMENT;
    if (index == 2 && access(STATE "/vanish", F_OK) == 0) return GPU_IS_LOST;
    *card = &cards[index];
    return SUCCESS;
}

int nvmlDeviceGetUUID(struct card *card, char *uuid, unsigned size) {
    snprintf(uuid, size, "GPU-card%u", card->index);
    return SUCCESS;
}

int nvmlDeviceGetName(struct card *card, char *name, unsigned size) {
    snprintf(name, size, "%s", card->index == 2 ? "Tesla T4" : "NVIDIA A100");
    return SUCCESS;
}

int nvmlDeviceGetMinorNumber(struct card *card, unsigned *minor) {
    *minor = card->minor;
    return SUCCESS;
}

int nvmlDeviceGetUtilizationRates(struct card *card, struct utilization *rates) {
    *rates = (struct utilization){card->busy_percent, 0};
    return SUCCESS;
}

int nvmlDeviceGetMemoryInfo(struct card *card, struct memory *memory) {
    unsigned long long used = (unsigned long long)card->index << 30;
    *memory = (struct memory){16ULL << 30, (16ULL << 30) - used, used};
    return SUCCESS;
}
