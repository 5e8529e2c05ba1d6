/* Preloaded, it makes a directory called "hanging" act like one whose file server is down: mkdir there never returns. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

int mkdir(const char *path, mode_t mode)
{
    while (strstr(path, "/hanging/"))
        sleep(1000);
    return mkdirat(AT_FDCWD, path, mode);
}
