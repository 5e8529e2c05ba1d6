/* Says of each FACT(left, right) whether the two are equal with this MPI's header. The compiler's command line
 * gives a list of facts for each ABI, and the header shows which list applies. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <mpi.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

#if defined(OPEN_MPI)
#define FACTS OPEN_MPI_FACTS
#elif defined(MPICH_VERSION)
#define FACTS MPICH_FACTS
#else
#define FACTS STANDARD_FACTS
#endif

#define VALUE(constant) ((uintptr_t)(constant))
#define SYMBOL(name) VALUE(dlsym(RTLD_DEFAULT, name))
#define FACT(left, right) judge(#left, VALUE(left), VALUE(right));

static void judge(const char *name, uintmax_t real, uintmax_t ours)
{
    printf("%s: %s is %#jx, and we say %#jx\n", real == ours ? "right" : "wrong", name, real, ours);
}

int main(void)
{
    FACTS
    return 0;
}
