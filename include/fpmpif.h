! fpmpi's levels for MPI_Pcontrol, for fixed and free source form.
      integer, parameter :: FPMPI_PROF_ON = 1
      integer, parameter :: FPMPI_PROF_COLLSYNC = 2
      integer, parameter :: FPMPI_PROF_DESTS = 4
      integer, parameter :: FPMPI_PROF_WAITTIME = 8
      integer, parameter :: FPMPI_PROF_WAITTIME_SIZE = 16
      integer, parameter :: FPMPI_PROF_COLLSYNC_ALT = 32
      integer, parameter :: FPMPI_PROF_DESTVOL = 64
      integer, parameter :: FPMPI_PROF_DESTVOL_DETAIL = 128
      integer, parameter :: FPMPI_PROF_END_PHASE = 65535
