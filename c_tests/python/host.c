/* `host WORD...` knows nothing of MPI, like an interpreter. A word with a slash is a plug-in to open with local scope.
 * Any other names a function to call: of the latest plug-in that has it, or of the program if linked with -rdynamic. */
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

int main(int argc, char **argv) {
    void *modules[argc];
    int count = 0;
    modules[count++] = dlopen(NULL, RTLD_NOW);
    for (int i = 1; i < argc; i++) {
        void *found = NULL;
        if (strchr(argv[i], '/')) {
            found = modules[count++] = dlopen(argv[i], RTLD_NOW | RTLD_LOCAL);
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
