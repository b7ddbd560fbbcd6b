/* What the tests of libhdf5 share. Each program runs in an empty folder, and passes on HDF5's own library too. */

#include <hdf5.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CHECK(condition)                                              \
    do {                                                              \
        if (!(condition)) {                                           \
            fprintf(stderr, "%s:%d: %s\n", __FILE__, __LINE__, #condition); \
            exit(1);                                                  \
        }                                                             \
    } while (0)

#define OK(call) CHECK((call) >= 0)

/* The call fails, and says why on the error stack. */
#define FAILS(call)                                           \
    do {                                                      \
        long long result_;                                    \
        H5E_BEGIN_TRY { result_ = (long long)(call); }        \
        H5E_END_TRY                                           \
        CHECK(result_ < 0 && H5Eget_num(H5E_DEFAULT) > 0 && #call); \
    } while (0)

/* For the few checks of what only Esker does. */
#define ON_ESKER (getenv("ON_ESKER") != NULL)
