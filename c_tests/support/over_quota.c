/* Preloaded, this makes every directory named `quota` act like NFS past its quota: each write succeeds, the data is
 * lost, and the error comes later. QUOTA_SHOWS_AT says whether at `fsync` or at `close`. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Empties the file if it is one that has been written there, and tells whether it was. */
static int lose_data(int file)
{
    int saved = errno;
    char link[48], path[4096] = "";
    snprintf(link, sizeof link, "/proc/thread-self/fd/%d", file);
    int is_there = readlink(link, path, sizeof path - 1) > 0 && strstr(path, "/quota/") != NULL;
    int is_lost = is_there && lseek(file, 0, SEEK_CUR) > 0 && ftruncate(file, 0) == 0;
    errno = saved;
    return is_lost;
}

static int forward(const char *name, const char *stage, int file)
{
    const char *shows_at = getenv("QUOTA_SHOWS_AT");
    int fails = lose_data(file) && shows_at != NULL && strcmp(shows_at, stage) == 0;
    int result = ((int (*)(int))dlsym(RTLD_NEXT, name))(file);
    if (fails)
        errno = EDQUOT;
    return fails ? -1 : result;
}

int fsync(int file) { return forward("fsync", "fsync", file); }
int fdatasync(int file) { return forward("fdatasync", "fsync", file); }
int close(int file) { return forward("close", "close", file); }
