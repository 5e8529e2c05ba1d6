/* GNU ld script
   -lfpmpi makes a program load libfpmpi.so.1 ahead of its MPI. To preload
   the library, name libfpmpi.so.1 and not this file. */
INPUT(fpmpi/keep.o fpmpi/stub.so)
