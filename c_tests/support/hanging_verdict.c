/* Preloaded, it makes the file server go down for this process just when the roll call's verdict is asked for. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

static void hang_at_verdict(const char *path)
{
    while (strstr(path, "verdict"))
        sleep(1000);
}

ssize_t readlink(const char *path, char *content, size_t room)
{
    hang_at_verdict(path);
    return readlinkat(AT_FDCWD, path, content, room);
}

int symlink(const char *content, const char *path)
{
    hang_at_verdict(path);
    return symlinkat(content, AT_FDCWD, path);
}
