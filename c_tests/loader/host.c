/* `host WORD...` knows nothing of MPI. A word is a function to call, of the latest plug-in that has it, or it is
 * `now`, `lazy`, `global` or `deep`, and then the next word is a plug-in to open in that way. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

static int mode_of(const char *word)
{
    if (strcmp(word, "now") == 0)
        return RTLD_NOW;
    if (strcmp(word, "lazy") == 0)
        return RTLD_LAZY;
    if (strcmp(word, "global") == 0)
        return RTLD_NOW | RTLD_GLOBAL;
    return strcmp(word, "deep") == 0 ? RTLD_LAZY | RTLD_DEEPBIND : 0;
}

int main(int argc, char **argv)
{
    void *modules[argc];
    int count = 0;
    setvbuf(stdout, NULL, _IOLBF, 0);
    modules[count++] = dlopen(NULL, RTLD_NOW);
    for (int i = 1; i < argc; i++) {
        void *found = NULL;
        int mode = mode_of(argv[i]);
        if (mode != 0) {
            found = modules[count++] = dlopen(argv[++i], mode);
        } else {
            for (int module = count - 1; module >= 0 && !found; module--)
                found = dlsym(modules[module], argv[i]);
            if (found)
                ((void (*)(void))found)();
        }
        if (!found) {
            fprintf(stderr, "host: %s\n", dlerror());
            return 1;
        }
    }
    return 0;
}
