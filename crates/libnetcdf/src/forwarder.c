/* A small library that loads Esker's libnetcdf, and adds what programs also find through a stock one: names that 4.10
   dropped, and one of libhdf5's. It is installed as libnetcdf.so.19, and `esker run` loads it for any version. */

#define _GNU_SOURCE
#include <dlfcn.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>

extern int NC__testurl(const char *path, char **stem, int *is_file);
extern int ncsetloglevel(int level);

int nc__testurl(const char *path, char **stem) { return NC__testurl(path, stem, NULL); }

int ncsetlogging(int on) { return ncsetloglevel(on ? 3 : 0) != 0; }

/* NC_ENOTBUILT, as from ncaux_dump_data. */
int nc_dump_data(int ncid, int type, const void *values, size_t count, char **text) { return -128; }

/* It converts paths only on Windows. */
char *NCpathcvt(const char *path) { return path ? strdup(path) : NULL; }

/* netCDF-C exported its own where the C library had none, so programs came to depend on that. */
size_t strlcat(char *target, const char *source, size_t room) {
    size_t used = strnlen(target, room);
    if (used < room) strncat(target, source, room - used - 1);
    return used + strlen(source);
}

/* netCDF4-python calls this without linking libhdf5. A libhdf5 that is there still answers for itself. */
int H5get_libversion(unsigned *major, unsigned *minor, unsigned *release) {
    int (*next)(unsigned *, unsigned *, unsigned *) = dlsym(RTLD_NEXT, __func__);
    if (next) return next(major, minor, release);
    if (major) *major = 2;
    if (minor) *minor = 2;
    if (release) *release = 0;
    return 0;
}

#ifdef NETCDF_4_8
/* 4.9 changed these two to return a status, and kept the soname. */
size_t ncaux_class_alignment(int type_class) {
    size_t bytes = 0;
    ((int (*)(int, size_t *))dlsym(RTLD_NEXT, __func__))(type_class, &bytes);
    return bytes;
}

size_t ncaux_type_alignment(int type, int ncid) {
    size_t bytes = 0;
    ((int (*)(int, int, size_t *))dlsym(RTLD_NEXT, __func__))(type, ncid, &bytes);
    return bytes;
}
#endif
