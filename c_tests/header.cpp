// The same program, compiled as C++.
#include "header.c"
