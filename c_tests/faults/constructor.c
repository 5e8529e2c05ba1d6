/* A library that says when its constructor runs. */
#include <stdio.h>

__attribute__((constructor)) static void announce(void)
{
    puts("constructed");
    fflush(stdout);
}
