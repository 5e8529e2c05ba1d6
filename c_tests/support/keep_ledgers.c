/* Preloaded, this keeps a rank's node-local ledger from being removed, so that a test can read it as the rank left it. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fnmatch.h>
#include <unistd.h>

int unlinkat(int directory, const char *name, int flags)
{
    if (fnmatch("*.ledger", name, 0) == 0)
        return 0;
    return ((__typeof__(&unlinkat))dlsym(RTLD_NEXT, "unlinkat"))(directory, name, flags);
}
