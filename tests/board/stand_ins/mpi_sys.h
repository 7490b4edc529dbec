#include "mpi_nnie.h"
