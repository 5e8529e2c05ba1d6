/* Preloaded, this makes the MPI say that it is HPE's. */
#include <string.h>

int PMPI_Get_library_version(char *version, int *length)
{
    *length = (int)strlen(strcpy(version, "HPE HMPT 2.23"));
    return 0;
}
