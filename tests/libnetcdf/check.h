/* Most of these programs print what each call gives, and must print the same on netCDF-C as on Esker. */

#include <netcdf.h>
#include <netcdf_aux.h>
#include <netcdf_filter.h>
#include <netcdf_mem.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define COUNT(array) ((int)(sizeof(array) / sizeof *(array)))
#define SIZES(...) ((size_t[]){__VA_ARGS__})
#define STEPS(...) ((ptrdiff_t[]){__VA_ARGS__})
#define INTS(...) ((int[]){__VA_ARGS__})

#define IS(call, expected) is(call, expected, #call, __LINE__)
#define OK(call) is(call, NC_NOERR, #call, __LINE__)
#define SHOW(...) printf("%s -> %d\n", #__VA_ARGS__, __VA_ARGS__)

__attribute__((constructor)) static void keep_output_in_order(void) {
    setvbuf(stdout, NULL, _IOLBF, 0);
}

static inline void is(long found, long expected, const char *call, int line) {
    if (found != expected) {
        fprintf(stderr, "line %d: %s gave %ld, not %ld\n", line, call, found, expected);
        exit(1);
    }
}

/* The mode that makes each NC_FORMAT_*. */
static const int MODES[] = {0, 0, NC_64BIT_OFFSET, NC_NETCDF4, NC_NETCDF4 | NC_CLASSIC_MODEL, NC_64BIT_DATA};
