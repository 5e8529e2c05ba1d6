/* Preloaded, this makes every directory named `full` act like a full disk: files can be made there, not grown. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

static int is_full(int descriptor)
{
    char link[32], path[4096] = "";
    snprintf(link, sizeof link, "/proc/self/fd/%d", descriptor);
    if (readlink(link, path, sizeof path - 1) < 0 || strstr(path, "/full/") == NULL)
        return 0;
    errno = ENOSPC;
    return 1;
}

#define UNLESS_FULL(failure, name, ...) \
    (is_full(file) ? failure : ((__typeof__(&name))dlsym(RTLD_NEXT, #name))(file, __VA_ARGS__))

ssize_t write(int file, const void *data, size_t bytes) { return UNLESS_FULL(-1, write, data, bytes); }
ssize_t writev(int file, const struct iovec *parts, int count) { return UNLESS_FULL(-1, writev, parts, count); }
ssize_t pwrite(int file, const void *data, size_t bytes, off_t at) { return UNLESS_FULL(-1, pwrite, data, bytes, at); }
ssize_t pwrite64(int file, const void *data, size_t n, off64_t at) { return UNLESS_FULL(-1, pwrite64, data, n, at); }
int fallocate(int file, int mode, off_t at, off_t bytes) { return UNLESS_FULL(-1, fallocate, mode, at, bytes); }
int posix_fallocate(int file, off_t at, off_t bytes) { return UNLESS_FULL(ENOSPC, posix_fallocate, at, bytes); }
